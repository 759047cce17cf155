/* What the planner makes of a program. tests/fusion checks that such plans compute the right bits.
 */
#include "kernels/program/plan.h"
#include "tests/harness/check.h"
#include "tests/harness/nodes.h"

#define F32(...)                                   \
  {                                                \
    .operand.type = { TD_F32, {2, {__VA_ARGS__}} } \
  }
#define WEAK(x)                                                     \
  {                                                                 \
    .operand = {.weak = true, .scalar = {TD_KIND_FLOAT, .f = (x)} } \
  }

enum { A, B, COLUMN, HALF, OTHER_HALF, THIRD, N0, N1, N2, N3, N4, N5 };
enum { MATRIX_BYTES = 6 * 4 * 4 };

static const td_program_input inputs[] = {F32(6, 4), F32(6, 4), F32(6, 1),
                                          WEAK(0.5), WEAK(0.5), WEAK(0.3)};
static td_arena arena;
static td_error err;

static td_graph graph_of(const td_program *program) {
  td_graph graph;
  assert_ok(td_program_validate(program, &arena, &graph, &err));
  return graph;
}

static td_plan plan_of(const td_program *program) {
  td_graph graph = graph_of(program);
  td_plan plan;
  assert_ok(td_plan_build(&graph, &arena, &plan, NULL, &err));
  return plan;
}

static size_t temporary_bytes(const td_plan *plan) {
  return td_plan_bytes(plan, plan->input_count + plan->output_count, plan->slot_count);
}

static size_t count_applied(const td_plan *plan, const char *op) {
  size_t count = 0;
  for (const td_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    for (int i = 0; i < step->group.instr_count; i++)
      count += step->group.instrs[i].op && !strcmp(step->group.instrs[i].op->name, op);
  return count;
}

static void groups_and_temporaries(void **state) {
  (void)state;
  const td_attr flat = LIST("shape", -1), backward = LIST("step", -1), rows = LIST("axis", 1);
  const struct {
    const char *name;
    td_node nodes[6];
    td_value_id also; /* An output beside the last value, or A. */
    size_t groups, temporary_bytes, muls;
  } cases[] = {
      {"a chain into its reduction",
       {NODE("mul", A, HALF), NODE("add", N0, B), NODE("tanh", N1), NODE("mul", N2, B),
        NODE("sum", N3)},
       A,
       1,
       0,
       2},
      {"a dead node", {NODE("mul", A, B), NODE("add", A, B)}, A, 1, 0, 0},
      {"a repeat",
       {NODE("mul", A, HALF), NODE("mul", A, OTHER_HALF), NODE("add", N0, N1)},
       A,
       1,
       0,
       1},
      {"another scalar",
       {NODE("mul", A, HALF), NODE("mul", A, THIRD), NODE("add", N0, N1)},
       A,
       1,
       0,
       2},
      {"two outputs of one chain", {NODE("mul", A, B), NODE("relu", N0)}, N0, 1, 0, 1},
      {"what is broadcast is computed once",
       {NODE("mul", COLUMN, HALF), NODE("add", A, N0)},
       A,
       2,
       6 * 4,
       1},
      {"used before and after a reduction",
       {NODE("mul", A, B), NODE("max", N0), NODE("sub", N0, N1)},
       A,
       3,
       MATRIX_BYTES + 4,
       1},
      {"views of an input",
       {NODE_WITH("slice", &backward, A), NODE("permute_dims", N0), NODE_WITH("sum", &rows, N1)},
       A,
       1,
       0,
       0},
      {"a reshaped result is computed in place",
       {NODE("mul", A, B), NODE_WITH("reshape", &flat, N0)},
       A,
       1,
       0,
       1},
      {"a reshape that strides cannot express",
       {NODE("permute_dims", A), NODE_WITH("reshape", &flat, N0), NODE("relu", N1)},
       A,
       2,
       MATRIX_BYTES,
       0},
      {"temporaries take turns",
       {NODE("mul", A, B), NODE("permute_dims", N0), NODE("tanh", N1), NODE("permute_dims", N2),
        NODE("tanh", N3), NODE("permute_dims", N4)},
       A,
       4,
       2 * MATRIX_BYTES,
       1},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    size_t count = 0;
    while (count < TD_COUNTOF(cases[i].nodes) && cases[i].nodes[count].op) count++;
    td_value_id outputs[] = {(td_value_id)(N0 + count - 1), cases[i].also};
    td_plan plan = plan_of(&(td_program){inputs, N0, cases[i].nodes, count, outputs,
                                         .output_count = cases[i].also == A ? 1 : 2});
    if (plan.step_count != cases[i].groups || temporary_bytes(&plan) != cases[i].temporary_bytes ||
        count_applied(&plan, "mul") != cases[i].muls)
      fail_msg("%s: %zu groups, %zu bytes of temporaries, %zu muls", cases[i].name, plan.step_count,
               temporary_bytes(&plan), count_applied(&plan, "mul"));
  }
}

static void the_longest_chain_needs_two_temporaries(void **state) {
  (void)state;
  static td_node nodes[TD_MAX_NODES + 1];
  static td_value_id ids[TD_MAX_NODES + 1][2];
  for (td_value_id i = 0; i <= TD_MAX_NODES; i++) {
    ids[i][0] = i ? N0 + i - 1 : A;
    ids[i][1] = i % 2 ? B : HALF;
    nodes[i] = (td_node){"mul", ids[i], .input_count = 2};
  }
  td_value_id last = N0 + TD_MAX_NODES - 1;
  td_program program = {inputs, N0, nodes, TD_MAX_NODES, &last, .output_count = 1};
  td_plan plan = plan_of(&program);
  assert_int_equal(temporary_bytes(&plan), 2 * MATRIX_BYTES);
  assert_int_equal(count_applied(&plan, "mul"), TD_MAX_NODES);
  assert_in_range(plan.step_count, 1, TD_MAX_NODES / 40);

  td_graph graph;
  program.node_count++;
  assert_int_equal(td_program_validate(&program, &arena, &graph, &err), TD_RESOURCE_EXHAUSTED);
  assert_mentions(err.text, "65537 nodes, and the limit is 65536");
}

static void only_integer_division_trusts_its_elements(void **state) {
  (void)state;
  for (int integers = 0; integers < 2; integers++) {
    td_program_input x = {.operand.type = {integers ? TD_I64 : TD_F64, {1, {3}}}};
    td_program program = {
        &x, 1, &(td_node)NODE("remainder", 0, 0), 1, &(td_value_id){1}, .output_count = 1};
    assert_int_equal(plan_of(&program).trusts_elements, integers);
  }
}

/* (x[start:] * first) + (x[start:] * second), with x of so many rows. */
typedef struct {
  int64_t rows, start;
  double first, second;
  bool unfused;
} variant;

static td_plan_key key_of(variant given, const td_plan *plan, td_plan *out_plan, float *out_sum) {
  const td_program_input own[] = {F32(given.rows, 4), WEAK(given.first), WEAK(given.second)};
  const td_attr attrs[] = {LIST("start", given.start), LIST("stop", given.start + 2)};
  const td_node nodes[] = {{"slice", &(td_value_id){0}, 1, attrs, 2},
                           NODE("mul", 3, 1),
                           NODE("mul", 3, 2),
                           NODE("add", 4, 5)};
  td_program program = {own, 3, nodes, 4, &(td_value_id){6}, 1, .unfused = given.unfused};
  td_graph graph = graph_of(&program);
  td_plan_key key;
  assert_ok(td_plan_key_make(&graph, &arena, &key, &err));
  if (out_plan) *out_plan = plan_of(&program);
  const td_element *scalars;
  assert_ok(td_plan_scalars(plan, &graph, &arena, &scalars, &err));
  *out_sum = 0;
  for (size_t i = 0; i < plan->scalar_count; i++)
    *out_sum += (float)td_scalar_read(TD_F32, &scalars[i]).f;
  return key;
}

static void a_key_has_all_but_the_scalars(void **state) {
  (void)state;
  static const struct {
    const char *name;
    variant given;
    bool same;
  } cases[] = {
      {"other scalars", {6, 1, 8, 16, false}, true},
      {"equal scalars, so a node is shared", {6, 1, 2, 2, false}, false},
      {"another shape", {7, 1, 2, 3, false}, false},
      {"another slice", {6, 2, 2, 3, false}, false},
      {"unfused", {6, 1, 2, 3, true}, false},
  };
  td_plan plan = {0};
  float sum;
  td_plan_key first = key_of((variant){6, 1, 2, 3, false}, &plan, &plan, &sum);
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_plan_key key = key_of(cases[i].given, &plan, NULL, &sum);
    bool same = key.length == first.length && !memcmp(key.bytes, first.bytes, key.length);
    if (same != cases[i].same || (key.hash == first.hash) != same ||
        (same && sum != cases[i].given.first + cases[i].given.second))
      fail_msg("%s: same %d, scalars add up to %g", cases[i].name, same, sum);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(groups_and_temporaries),
      cmocka_unit_test(the_longest_chain_needs_two_temporaries),
      cmocka_unit_test(only_integer_division_trusts_its_elements),
      cmocka_unit_test(a_key_has_all_but_the_scalars),
  };
  td_arena_init(&arena, NULL, 0, TD_GIB);
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  td_arena_free(&arena);
  return failed;
}
