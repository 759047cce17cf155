/* One program of the fuzzer's, with its input data and, if it is invalid, the error that is due.
 * One thread at a time may use a case. */
#ifndef TD_CLI_FUZZ_CASE_H
#define TD_CLI_FUZZ_CASE_H

#include <stdio.h>

#include "kernels/base/arena.h"
#include "kernels/program/program.h"

typedef struct {
  td_status code; /* TD_OK for a valid program, and then the rest is unset. */
  td_reason reason;
  const char *flaw;    /* What is wrong with the program, such as "unknown op". */
  const char *mention; /* Text that the message must hold, or NULL. */
} td_case_error;

typedef struct {
  /* Tensor inputs are dense, with their elements in operand.constant, which is never NULL and is
   * aligned to 16 bytes. No node has TD_NO_VALUE as an input. A valid program may still meet a
   * fault, such as an integer divisor of zero. */
  td_program program;
  td_case_error error;
  uint64_t seed, index; /* Where it was drawn. */
  const char *device;   /* Where it failed, or NULL. */
  const char *note;     /* How it failed, for people, or NULL. */
  td_arena arena;       /* Holds whatever the functions below allocate. */
} td_case;

/* Whether only a run finds an error of this reason, since it lies in the elements. */
static inline bool td_is_fault(td_reason reason) {
  return reason == TD_REASON_ARITHMETIC || reason == TD_REASON_BAD_INDEX;
}

/* Makes an empty case. */
void td_case_init(td_case *out_case);

/* Also takes a case that is all zeros, or that a failed call left. */
void td_case_free(td_case *c);

/* Copies everything that from points to, but not its arena. So from may be put together by hand,
 * from parts of other cases. A tensor without elements gets zeros. */
TD_MUST_USE td_status td_case_copy(const td_case *from, td_case *out_case, td_error *err);

/* Writes JSON that reads back as the same case, to the bit. The caller checks ferror(out). */
void td_case_write(const td_case *c, FILE *out);

/* Checks the form alone, since the program may be invalid on purpose. A message names the key. */
TD_MUST_USE td_status td_case_parse(const char *text, size_t length, td_case *out_case,
                                    td_error *err);

/* The same for a file. A message begins with the path. */
TD_MUST_USE td_status td_case_load(const char *path, td_case *out_case, td_error *err);

#endif
