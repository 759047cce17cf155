#include <inttypes.h>

#include "client/cli/fuzz/coverage.h"
#include "client/cli/fuzz/features.h"
#include "client/cli/fuzz/flaws.h"
#include "kernels/ops/rules.h"
#include "tests/unit/client/cases.h"

static td_status validate(td_case *c, td_graph *graph, td_error *err) {
  return td_program_validate(&c->program, &c->arena, graph, err);
}

static int height(const td_program *program, td_value_id id) {
  int heights[TD_DRAFT_LEAVES + TD_DRAFT_NODES] = {0};
  for (size_t i = 0; i < program->node_count; i++) {
    int *own = &heights[program->input_count + i];
    for (size_t k = 0; k < program->nodes[i].input_count; k++)
      *own = TD_MAX(*own, heights[program->nodes[i].inputs[k]] + 1);
  }
  return heights[id];
}

static void check_valid(td_case *c, const td_draw_options *options) {
  td_graph graph;
  td_error err;
  assert_ok(validate(c, &graph, &err));
  const td_program *program = &c->program;
  assert_int_equal(program->outputs[0], graph.value_count - 1);
  assert_in_range(height(program, program->outputs[0]), 1, options->depth);
  bool used[TD_DRAFT_LEAVES + TD_DRAFT_NODES] = {0};
  for (size_t i = 0; i < program->node_count; i++) {
    for (size_t k = 0; k < program->nodes[i].input_count; k++)
      used[program->nodes[i].inputs[k]] = true;
    if (!strncmp(graph.nodes[i].op->name, "scalar_", 7))
      assert_int_not_equal(graph.nodes[i].signature.result.dtype, TD_BOOL);
  }
  for (size_t i = 0; i < graph.value_count; i++) {
    assert_true(used[i] || i == program->outputs[0]);
    assert_in_range(td_shape_count(&graph.values[i].type.shape), 0, options->max_elements);
  }
}

static void valid_programs_keep_to_the_options(void **state) {
  (void)state;
  static const td_draw_options rows[] = {{.depth = 6, .max_elements = 300000},
                                         {.depth = 1, .max_elements = 1},
                                         {.depth = 3, .max_elements = 1000},
                                         {.depth = TD_DRAW_MAX_DEPTH, .max_elements = 7}};
  for (size_t row = 0; row < TD_COUNTOF(rows); row++) {
    td_drawer *drawer = new_drawer(rows[row]);
    for (uint64_t i = 0; i < 2000; i++) {
      td_case c = drawn(drawer, row, i);
      check_valid(&c, &rows[row]);
      td_case_free(&c);
    }
    td_drawer_destroy(drawer);
  }
}

/* A fault shows only in a run, which the tests of the scripts make. */
static void invalid_programs_get_the_stated_error(void **state) {
  (void)state;
  td_draw_options options = TD_DRAW_DEFAULTS;
  options.invalid_percent = 100;
  td_drawer *drawer = new_drawer(options);
  for (uint64_t i = 0; i < 4000; i++) {
    td_case c = drawn(drawer, 1, i);
    td_graph graph;
    td_error err = {0};
    td_status status = validate(&c, &graph, &err);
    bool right = td_is_fault(c.error.reason)
                     ? status == TD_OK
                     : status && status == c.error.code && err.reason == c.error.reason &&
                           strstr(err.text, c.error.mention);
    if (!right) fail_msg("%s gives \"%s\"", json_of(&c), err.text);
    td_case_free(&c);
  }
  td_drawer_destroy(drawer);
}

static json_int_t count_at(const json_t *json, const char *section, const char *key) {
  return json_integer_value(json_object_get(json_object_get(json, section), key));
}

static void cover(td_coverage *coverage, const td_drawer *drawer, uint64_t first, uint64_t end) {
  for (uint64_t i = first; i < end; i++) {
    td_case c = drawn(drawer, 1, i);
    td_coverage_add(coverage, &c);
    td_case_free(&c);
  }
}

static char *table_of(const td_coverage *coverage) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  td_coverage_print(coverage, out);
  assert_int_equal(fclose(out), 0);
  return text;
}

static bool covers_all_pairs(const json_t *json) {
  return json_equal(json_object_get(json, "pairs"), json_object_get(json, "pairs_covered"));
}

static void every_op_dtype_feature_and_flaw_is_drawn(void **state) {
  (void)state;
  td_drawer *drawer = new_drawer(TD_DRAW_DEFAULTS);
  td_coverage *coverage = td_coverage_create(drawer);
  json_t *json = NULL;
  /* A new row changes every draw, and the rarest pair may then come late. */
  for (uint64_t first = 0; first < 150000 && !(json && covers_all_pairs(json)); first += 30000) {
    cover(coverage, drawer, first, first + 30000);
    json_decref(json);
    json = td_coverage_json(coverage);
  }
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    for (td_dtype dtype = 0, result; !op->internal && dtype < TD_DTYPE_COUNT; dtype++) {
      td_contracts contracts;
      if (td_op_describe(op, dtype, &result, &contracts) &&
          !count_at(json_object_get(json, "ops"), op->name, td_dtype_name(dtype)))
        fail_msg("%s was never drawn with %s", op->name, td_dtype_name(dtype));
    }
  }
  assert_true(covers_all_pairs(json));
  for (td_feature feature = 0; feature < TD_FEATURE_COUNT; feature++)
    if (count_at(json, "features", td_feature_name(feature)) < 5)
      fail_msg("%s is too rare", td_feature_name(feature));
  for (int flaw = 0; flaw < TD_FLAW_COUNT; flaw++)
    if (count_at(json, "invalid", td_flaw_name(flaw)) < 5)
      fail_msg("%s is too rare", td_flaw_name(flaw));
  json_decref(json);
  td_coverage_destroy(coverage);
  td_drawer_destroy(drawer);
}

/* Three inputs, with a rule and attributes that no row of the registry has together. */
static const td_op blend = {
    .name = "blend",
    .id = TD_OP_COUNT,
    .inputs = (const td_input_spec[]){{.name = "a"}, {.name = "b"}, {.name = "c"}, {0}},
    .attrs = (const td_attr_spec[]){{"bias", .type = TD_ATTR_NUMBER, .required = true},
                                    {"clamp", .type = TD_ATTR_BOOL},
                                    {0}},
    .type_rule = &td_type_rule_float,
    .shape_rule = &td_shape_rule_broadcast,
};

static void a_new_elementwise_row_is_drawn(void **state) {
  (void)state;
  const td_op *ops[] = {&blend};
  td_drawer *drawer =
      new_drawer((td_draw_options){.depth = 1, .max_elements = 64, .ops = ops, .op_count = 1});
  uint32_t sorts[3] = {0};
  for (uint64_t i = 0; i < 1000; i++) {
    td_case c = drawn(drawer, 1, i);
    const td_node *node = c.program.nodes;
    assert_string_equal(node->op, "blend");
    assert_int_equal(node->input_count, 3);
    const td_operand *inputs[3];
    for (int k = 0; k < 3; k++) {
      inputs[k] = &c.program.inputs[node->inputs[k]].operand;
      sorts[k] |= 1u << (inputs[k]->weak ? TD_DTYPE_COUNT : inputs[k]->type.dtype);
    }
    td_signature signature;
    td_error err;
    assert_ok(td_op_resolve(&blend, inputs, 3, node->attrs, node->attr_count, &signature, &err));
    td_case_free(&c);
  }
  /* The row has not asked for complex numbers. */
  uint32_t real_sorts = (2u << TD_DTYPE_COUNT) - 1 - (1u << TD_C64) - (1u << TD_C128);
  for (int k = 0; k < 3; k++) assert_int_equal(sorts[k], real_sorts);
  td_drawer_destroy(drawer);
}

static void an_op_of_an_unknown_shape_rule_is_skipped_and_named(void **state) {
  (void)state;
  td_op strange = blend;
  strange.shape_rule = &(td_shape_rule){.name = "contraction"};
  const td_op *ops[] = {&strange, &td_ops[TD_OP_abs]};
  td_draw_options options = {.depth = 2, .max_elements = 64, .ops = ops, .op_count = 1};
  td_drawer *drawer;
  td_error err;
  assert_int_equal(td_drawer_create(&options, &drawer, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "none of the ops");

  options.op_count = 2;
  drawer = new_drawer(options);
  td_coverage *coverage = td_coverage_create(drawer);
  cover(coverage, drawer, 0, 300);
  char *table = table_of(coverage);
  assert_mentions(table, "Covered 14 of 14 pairs");
  assert_mentions(table, "Skipped blend");
  json_t *json = td_coverage_json(coverage);
  assert_string_equal(json_string_value(json_array_get(json_object_get(json, "skipped_ops"), 0)),
                      "blend");
  json_decref(json);
  free(table);
  td_coverage_destroy(coverage);
  td_drawer_destroy(drawer);
}

static void each_op_can_be_drawn_alone(void **state) {
  (void)state;
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    if (op->internal) continue;
    td_drawer *drawer = new_drawer((td_draw_options){3, 100, 10, &op, 1});
    for (uint64_t i = 0; i < 20; i++) {
      td_case c = drawn(drawer, 1, i);
      const td_op *found = op;
      td_error err;
      if (!c.error.code) assert_ok(td_op_find(c.program.nodes[0].op, &found, &err));
      assert_ptr_equal(found, op);
      td_case_free(&c);
    }
    td_drawer_destroy(drawer);
  }
}

static uint64_t digest(const td_drawer *drawer, uint64_t seed, uint64_t index) {
  td_case c = drawn(drawer, seed, index);
  c.seed = c.index = 0;
  char *text = json_of(&c);
  uint64_t hash = 0;
  for (const char *at = text; *at; at++) hash = (hash ^ (uint8_t)*at) * 0x100000001b3;
  free(text);
  td_case_free(&c);
  return hash;
}

/* Tests are built by two compilers, which evaluate arguments in opposite orders. The ops are fixed,
 * so the figure changes only when the drawing does. */
static void a_seed_means_the_same_everywhere(void **state) {
  (void)state;
  const td_op *ops[] = {&td_ops[TD_OP_div],          &td_ops[TD_OP_where],
                        &td_ops[TD_OP_less],         &td_ops[TD_OP_fused_scale_add],
                        &td_ops[TD_OP_sum],          &td_ops[TD_OP_argmax],
                        &td_ops[TD_OP_cast],         &td_ops[TD_OP_slice],
                        &td_ops[TD_OP_reshape],      &td_ops[TD_OP_permute_dims],
                        &td_ops[TD_OP_broadcast_to], &td_ops[TD_OP_scalar_div]};
  td_drawer *drawer = new_drawer((td_draw_options){6, 1200, 20, ops, TD_COUNTOF(ops)});
  uint64_t alone = digest(drawer, 7, 999), total = 0;
  for (uint64_t i = 0; i < 1000; i++) total += digest(drawer, 7, i);
  assert_int_equal(total, 0x1e42ef7a6474b475);
  assert_int_equal(digest(drawer, 7, 999), alone);
  assert_int_not_equal(digest(drawer, 8, 999), alone);
  assert_int_not_equal(digest(drawer, 8, 998), alone);
  td_drawer_destroy(drawer);
}

static void options_out_of_range_are_refused(void **state) {
  (void)state;
  static const struct {
    td_draw_options options;
    const char *mention;
  } rows[] = {
      {{.depth = 0, .max_elements = 1}, "depth"},
      {{.depth = TD_DRAW_MAX_DEPTH + 1, .max_elements = 1}, "depth"},
      {{.depth = 1, .max_elements = 0}, "elements"},
      {{.depth = 1, .max_elements = 1, .invalid_percent = 101}, "percent"},
  };
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    td_drawer *drawer;
    td_error err;
    assert_int_equal(td_drawer_create(&rows[i].options, &drawer, &err), TD_INVALID_ARGUMENT);
    assert_mentions(err.text, rows[i].mention);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(valid_programs_keep_to_the_options),
      cmocka_unit_test(invalid_programs_get_the_stated_error),
      cmocka_unit_test(every_op_dtype_feature_and_flaw_is_drawn),
      cmocka_unit_test(a_new_elementwise_row_is_drawn),
      cmocka_unit_test(an_op_of_an_unknown_shape_rule_is_skipped_and_named),
      cmocka_unit_test(each_op_can_be_drawn_alone),
      cmocka_unit_test(a_seed_means_the_same_everywhere),
      cmocka_unit_test(options_out_of_range_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
