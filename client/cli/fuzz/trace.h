/* Runs a program on one device of the daemon. Any thread may call. */
#ifndef TD_CLI_FUZZ_TRACE_H
#define TD_CLI_FUZZ_TRACE_H

#include "client/include/tensord.h"
#include "kernels/base/arena.h"
#include "kernels/program/program.h"

typedef struct {
  tensord_client *client;
  const char *device;
  double timeout; /* Of each call, in seconds. */
} td_target;

/* What came of one call. It holds memory until td_answer_free(). */
typedef struct {
  tensord_reply *reply;
  tensord_error *error; /* NULL if there is a reply. */
  td_operand *values;   /* In the reply's memory, or for inputs in the program's. */
  size_t value_count;
  td_arena arena;
} td_answer;

/* Sends the program as it is. The values are its outputs. The daemon's refusal is an answer, and a
 * malformed reply fails with TD_INTERNAL. */
TD_MUST_USE td_status td_ask_outputs(const td_target *target, const td_program *program,
                                     td_answer *out_answer, td_error *err);

/* The same for as many nodes as run without a fault. */
TD_MUST_USE td_status td_trace(const td_target *target, const td_program *program,
                               td_answer *out_answer, td_error *err);

bool td_answer_has_reason(const td_answer *answer, td_reason reason);

/* An integer divisor was zero, or an index outside its axis. */
bool td_answer_faulted(const td_answer *answer);

/* Also takes one that is all zeros, or that a failed call left. */
void td_answer_free(td_answer *answer);

#endif
