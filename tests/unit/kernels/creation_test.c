/* What tests/conform cannot see of the ops that read no tensor: far positions, and their plans. */
#include "kernels/cpu/loops.h"
#include "kernels/ops/philox.h"
#include "kernels/program/plan.h"
#include "tests/harness/check.h"
#include "tests/harness/nodes.h"

static td_error err;

/* The answers are those that Philox's authors publish with Random123. */
static void philox_gives_the_known_answers_on_every_instruction_set(void **state) {
  (void)state;
  static const struct {
    uint64_t seed, stream, position, low, high;
  } cases[] = {
      {0, 0, 0, 0xe169c58d6627e8d5, 0x9b00dbd8bc57ac4c},
      {UINT64_MAX, UINT64_MAX, UINT64_MAX, 0x41c83b0e408f276d, 0x6d5451fda20bc7c6},
      {0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88, 0x94fdccebd16cfe09,
       0x24126ea15001e420},
  };
  static const char *const levels[] = {TD_LEVELS};
  static td_loops loops;
  enum { COUNT = 35 }; /* Whole vectors, and a tail. */
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    assert_ok(td_loops_select(levels[level], &loops, &err));
    for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
      uint64_t args[3][COUNT], low[COUNT], high[COUNT];
      for (int k = 0; k < COUNT; k++)
        args[0][k] = cases[i].seed, args[1][k] = cases[i].stream, args[2][k] = cases[i].position;
      loops.apply[TD_OP_philox_low][TD_U64](low, args[0], args[1], args[2], COUNT);
      loops.apply[TD_OP_philox_high][TD_U64](high, args[0], args[1], args[2], COUNT);
      for (int k = 0; k < COUNT; k++)
        if (low[k] != cases[i].low || high[k] != cases[i].high)
          fail_msg("%s: case %zu, element %d", loops.isa, i, k);
    }
  }
}

static void the_lower_half_of_a_fraction_carries(void **state) {
  (void)state;
  const uint64_t third = UINT64_MAX / 3;
  assert_int_equal(td_share_of_span(third, third, 3), 0);
  assert_int_equal(td_share_of_span(third, third + 1, 3), 1);
  assert_int_equal(td_share_of_span(UINT64_MAX, UINT64_MAX, UINT64_MAX), UINT64_MAX - 1);
}

/* The sum of two tensors or more, and then of arange and random_uniform. */
static size_t groups_with(uint32_t tensors) {
  enum { SEED = TD_GROUP_MAX_LOADS, FIRST_NODE, LENGTH = 1000 };
  td_program_input inputs[FIRST_NODE] = {[SEED].operand = {true, .scalar = td_scalar_int(1)}};
  for (int i = 0; i < SEED; i++) inputs[i].operand.type = (td_type){TD_F64, {1, {LENGTH}}};
  const td_attr count = {"count", .scalar = td_scalar_int(LENGTH)}, shape = LIST("shape", LENGTH);
  td_node nodes[SEED + 4];
  td_value_id pairs[SEED][2], total = 0;
  uint32_t used = 0;
  for (; used + 1 < tensors; total = FIRST_NODE + used++) {
    pairs[used][0] = total, pairs[used][1] = used + 1;
    nodes[used] = (td_node){"add", pairs[used], .input_count = 2};
  }
  nodes[used++] = (td_node)NODE_WITH("arange", &count, SEED, SEED);
  nodes[used++] = (td_node)NODE_WITH("random_uniform", &shape, SEED, SEED);
  nodes[used++] = (td_node)NODE("add", total + 1, total + 2);
  nodes[used++] = (td_node)NODE("add", total, total + 3);
  nodes[used++] = (td_node)NODE("sum", total + 4);
  td_value_id output = total + 5;
  td_program program = {inputs, FIRST_NODE, nodes, used, &output, .output_count = 1};
  td_arena arena;
  td_graph graph;
  td_plan plan;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  assert_ok(td_program_validate(&program, &arena, &graph, &err));
  assert_ok(td_plan_build(&graph, &arena, &plan, NULL, &err));
  td_arena_free(&arena);
  return plan.step_count;
}

static void they_fuse_and_share_one_load(void **state) {
  (void)state;
  assert_int_equal(groups_with(2), 1);
  assert_int_equal(groups_with(TD_GROUP_MAX_LOADS - 1), 1);
  assert_true(groups_with(TD_GROUP_MAX_LOADS) > 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(philox_gives_the_known_answers_on_every_instruction_set),
      cmocka_unit_test(the_lower_half_of_a_fraction_carries),
      cmocka_unit_test(they_fuse_and_share_one_load),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
