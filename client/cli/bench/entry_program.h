/* An entry of a scenario as a program that has passed validation, and then its random inputs. */
#ifndef TD_BENCH_ENTRY_PROGRAM_H
#define TD_BENCH_ENTRY_PROGRAM_H

#include "client/cli/bench/scenario.h"
#include "client/cli/expr/expression.h"
#include "kernels/program/validate.h"

/* It points into itself, so it cannot be moved. */
typedef struct {
  td_program program; /* Has one output, which is its last node's. */
  td_graph graph;
  td_program_input *inputs; /* The program's. A tensor's elements are at its constant. */
  td_tensor_spec *specs;    /* By input, with nothing left to inherit. */
  td_type result;
  bool keeps_result;
  size_t bytes_sent;
  const char *description; /* "add(f32 [1024], f32 [1024])" */
  td_expression expression;
  td_arena arena;
} td_entry_program;

/* shape is NULL, or takes the place of the scenario's. An error begins with the entry's origin. The
 * scenario must outlive the program. Free it whether or not this succeeds. */
TD_MUST_USE td_status td_entry_program_make(const td_scenario *scenario, const td_entry *entry,
                                            const td_shape *shape, td_entry_program *out_program,
                                            td_error *err);
void td_entry_program_free(td_entry_program *program);

/* Makes the elements. The same seed gives the same ones. */
TD_MUST_USE td_status td_entry_program_fill(td_entry_program *program, uint64_t seed,
                                            td_error *err);

/* The same for one tensor that has a range. out_data is for the caller to free(). */
TD_MUST_USE td_status td_random_elements(const td_tensor_spec *spec, uint64_t seed, void **out_data,
                                         td_error *err);

/* Refuses a range that the dtype cannot hold. */
TD_MUST_USE td_status td_check_range(const td_tensor_spec *spec, td_error *err);

/* Refuses more data than a call carries. */
TD_MUST_USE td_status td_check_sendable(size_t bytes, td_error *err);

/* Puts the entry's origin in front of the message, if status is a failure. Returns status. */
static inline td_status td_entry_blame(const td_entry *entry, td_status status, td_error *err) {
  if (status != TD_OK && entry->origin) td_error_prefix(err, "%s", entry->origin);
  return status;
}

#endif
