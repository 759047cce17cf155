#include "tests/harness/one_op.h"

td_status td_one_op_plan(const char *op, const td_program_input *inputs, size_t input_count,
                         const td_attr *attrs, size_t attr_count, td_one_op *out_planned,
                         td_error *err) {
  static const td_value_id ids[] = {0, 1, 2, 3, 4};
  TD_ASSERT(input_count < TD_COUNTOF(ids));
  td_node node = {op, ids, input_count, attrs, attr_count};
  td_program program = {inputs, input_count, &node, 1, &ids[input_count], .output_count = 1};
  td_graph graph;
  td_arena_init(&out_planned->arena, NULL, 0, TD_MIB);
  TD_TRY(td_program_validate(&program, &out_planned->arena, &graph, err));
  out_planned->signature = graph.nodes[0].signature;
  return td_plan_build(&graph, &out_planned->arena, &out_planned->plan, &out_planned->scalars, err);
}

void td_one_op_free(td_one_op *planned) { td_arena_free(&planned->arena); }
