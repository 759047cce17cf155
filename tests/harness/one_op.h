/* Plans a program of one node, for tests and benchmarks. */
#ifndef TD_HARNESS_ONE_OP_H
#define TD_HARNESS_ONE_OP_H

#include "kernels/program/plan.h"

typedef struct {
  td_arena arena;
  td_signature signature;
  td_plan plan; /* Its slots are the inputs, and then the one output. */
  const td_element *scalars;
} td_one_op;

/* Call td_one_op_free() whether or not it succeeds. */
TD_MUST_USE td_status td_one_op_plan(const char *op, const td_program_input *inputs,
                                     size_t input_count, const td_attr *attrs, size_t attr_count,
                                     td_one_op *out_planned, td_error *err);
void td_one_op_free(td_one_op *planned);

/* SplitMix64. */
static inline uint64_t td_test_random(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

/* Uniform in [0, 1). */
static inline double td_test_uniform(uint64_t *state) {
  return (double)(td_test_random(state) >> 11) * 0x1p-53;
}

#endif
