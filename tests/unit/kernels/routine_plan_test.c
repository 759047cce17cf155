/* The steps and the memory that programs of routine ops take. tests/conform checks their results.
 */
#include <stdlib.h>

#include "kernels/base/panels.h"
#include "kernels/cpu/cpu.h"
#include "tests/harness/check.h"
#include "tests/harness/nodes.h"

#define INTEGERS(...) \
  (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

enum { MOST = 256, FIRST_NODE = MOST };

static td_arena arena;
static td_error err;
static td_backend *cpu;

/* A program as it is written. Inputs that were never added are weak, and unused. */
static td_program_input inputs[MOST];
static td_node nodes[MOST];
static size_t input_count, node_count;

static int begin(void **state) {
  (void)state;
  for (size_t i = 0; i < MOST; i++) inputs[i] = (td_program_input){.operand.weak = true};
  input_count = node_count = 0;
  return 0;
}

static td_value_id tensor(td_dtype dtype, const int64_t *extents, size_t rank) {
  inputs[input_count] = (td_program_input){0};
  assert_ok(td_type_make(dtype, extents, rank, &inputs[input_count].operand.type, &err));
  return (td_value_id)input_count++;
}

#define F32(...) tensor(TD_F32, INTEGERS(__VA_ARGS__))

static td_value_id in_panels(td_value_id weights) {
  inputs[weights].panel_width = 16;
  return weights;
}

static td_value_id add_node(const char *op, const td_value_id *ids, size_t count) {
  td_value_id *kept = TD_ARENA_NEW(&arena, td_value_id, count);
  memcpy(kept, ids, count * sizeof *ids);
  nodes[node_count] = (td_node){op, kept, count, TD_ARENA_NEW(&arena, td_attr, TD_MAX_OP_ATTRS), 0};
  return (td_value_id)(FIRST_NODE + node_count++);
}

#define OP(op, ...) add_node(op, VALUES(__VA_ARGS__))

static td_value_id with(td_value_id value, const char *name, const int64_t *items, size_t count) {
  td_scalar *list = TD_ARENA_NEW(&arena, td_scalar, count);
  for (size_t i = 0; i < count; i++) list[i] = td_scalar_int(items[i]);
  td_node *node = &nodes[value - FIRST_NODE];
  ((td_attr *)node->attrs)[node->attr_count++] =
      (td_attr){name, count > 1 ? TD_VALUE_LIST : TD_VALUE_SCALAR, list[0], .list = list,
                .list_count = count};
  return value;
}

#define WITH(value, name, ...) with(value, name, INTEGERS(__VA_ARGS__))

static td_plan plan_for(td_value_id output) {
  td_program program = {inputs, MOST, nodes, node_count, &output, .output_count = 1};
  td_graph graph;
  td_plan plan;
  assert_ok(td_program_validate(&program, &arena, &graph, &err));
  assert_ok(td_plan_build(&graph, &arena, &plan, NULL, &err));
  return plan;
}

/* A letter for each step: its op's initial, g for a group that computes, and = for a copy. */
static const char *steps_of(const td_plan *plan) {
  char *letters = TD_ARENA_NEW(&arena, char, plan->step_count + 1);
  for (size_t i = 0; i < plan->step_count; i++) {
    const td_step *step = &plan->steps[i];
    if (step->kind == TD_STEP_ROUTINE)
      letters[i] = *plan->node_names[step->routine->node];
    else
      letters[i] = step->group.instr_count > 1 ? 'g' : '=';
  }
  return letters;
}

static size_t temporary_bytes(const td_plan *plan) {
  return td_plan_bytes(plan, plan->input_count + plan->output_count, plan->slot_count);
}

enum { B = 3, S = 10, H = 4, D = 8, WIDTH = H * D };

static td_value_id linear(td_value_id x, int64_t from, int64_t to) {
  td_value_id weights = in_panels(F32(from, to));
  return OP("matmul", x, weights, F32(to));
}

static td_value_id heads(td_value_id x) {
  td_value_id split = WITH(OP("reshape", linear(x, WIDTH, WIDTH)), "shape", B, S, H, D);
  return WITH(OP("permute_dims", split), "axes", 0, 2, 1, 3);
}

static td_value_id encoder_layer(td_value_id x, td_value_id mask) {
  td_value_id q = heads(x), k = heads(x), v = heads(x), scale = F32(WIDTH);
  td_value_id mixed = WITH(OP("permute_dims", OP("attention", q, k, v, mask)), "axes", 0, 2, 1, 3);
  mixed = linear(WITH(OP("reshape", mixed), "shape", B, S, WIDTH), WIDTH, WIDTH);
  x = OP("layer_norm", mixed, scale, TD_NO_VALUE, x);
  return OP("layer_norm", linear(linear(x, WIDTH, 4 * WIDTH), 4 * WIDTH, WIDTH), scale, scale, x);
}

static void an_encoder_copies_nothing_and_reuses_its_memory(void **state) {
  (void)state;
  td_value_id mask = tensor(TD_BOOL, INTEGERS(B, 1, 1, S)), x = F32(B, S, WIDTH);
  td_plan plan = plan_for(x = encoder_layer(x, mask));
  assert_string_equal(steps_of(&plan), "mmmamlmml");
  const td_array *a = &plan.steps[0].routine->operands[0], *b = a + 1;
  assert_string_equal(td_format_shape(&a->type.shape).text, "[30,32]");
  assert_int_equal(b->panel_width, 16);
  assert_int_equal(plan.slot_bytes[b->slot], td_panels_count(WIDTH, WIDTH, 16) * sizeof(float));

  for (int layer = 1; layer < 6; layer++) x = encoder_layer(x, mask);
  plan = plan_for(x);
  assert_int_equal(plan.step_count, 6 * 9);
  /* The widest value is four times x, and five like x are alive during attention. */
  assert_in_range(temporary_bytes(&plan), 1, (4 + 5) * B * S * WIDTH * sizeof(float));
}

static td_value_id conv(td_value_id x, int64_t from, int64_t to) {
  return WITH(OP("conv", x, in_panels(F32(to, from, 3, 3))), "padding", 1);
}

static void images_change_their_order_only_at_the_ends(void **state) {
  (void)state;
  td_value_id x = WITH(OP("max_pool", OP("relu", conv(F32(2, 3, 16, 16), 3, 8))), "window", 2);
  x = OP("tanh", OP("add", conv(x, 8, 8), x));
  x = WITH(OP("concat", x, conv(x, 8, 4)), "axis", 1);
  x = conv(WITH(OP("pad", x), "after", 0, 0, 1, 1), 12, 8);
  td_plan plan = plan_for(x);
  assert_string_equal(steps_of(&plan), "=cgmcgcccpc=");
  plan = plan_for(linear(WITH(OP("mean", x), "axis", 2, 3), 8, 5));
  assert_string_equal(steps_of(&plan), "=cgmcgcccpcgm");
}

static td_value_id depthwise(td_value_id x) {
  return WITH(WITH(OP("conv", x, F32(8, 1, 3, 3)), "groups", 8), "padding", 1);
}

static void a_depthwise_convolution_may_leave_planes_as_they_lie(void **state) {
  (void)state;
  td_plan plan = plan_for(depthwise(OP("tanh", depthwise(F32(2, 8, 32, 32)))));
  assert_string_equal(steps_of(&plan), "=cgc=");
  assert_string_equal(steps_of(plan.in_planes), "cgc");
  plan = plan_for(depthwise(F32(2, 8, 32, 32)));
  assert_int_equal(cpu->vtable->estimate(cpu, &plan).workspace_bytes, 0);
  assert_null(plan_for(depthwise(conv(F32(2, 3, 32, 32), 3, 8))).in_planes);
  assert_null(plan_for(WITH(depthwise(F32(2, 8, 64, 64)), "stride", 2)).in_planes);
}

static void a_transposed_factor_is_read_in_place(void **state) {
  (void)state;
  td_value_id a = OP("permute_dims", F32(5, 7));
  td_plan plan = plan_for(OP("matmul", a, OP("permute_dims", F32(3, 5))));
  assert_string_equal(steps_of(&plan), "m");
}

static void parts_that_are_cast_share_one_temporary(void **state) {
  (void)state;
  td_value_id parts[100] = {F32(0, 7)};
  for (size_t i = 1; i < TD_COUNTOF(parts); i++) parts[i] = tensor(TD_I8, INTEGERS(2, 7));
  td_plan plan = plan_for(add_node("concat", parts, TD_COUNTOF(parts)));
  assert_int_equal(plan.step_count, 2 * 99);
  assert_int_equal(temporary_bytes(&plan), 2 * 7 * sizeof(float));
}

static void a_dry_run_and_a_fault_name_the_node(void **state) {
  (void)state;
  td_value_id table = F32(9, 4), indices = tensor(TD_I64, INTEGERS(2));
  td_plan plan = plan_for(linear(WITH(OP("take", OP("relu", table), indices), "axis", 0), 4, 3));
  assert_true(plan.trusts_elements);
  assert_int_equal(td_plan_index_fault(&plan, plan.steps[1].routine, -10, &err),
                   TD_INVALID_ARGUMENT);
  assert_int_equal(err.reason, TD_REASON_BAD_INDEX);
  assert_string_equal(err.text, "node 1: take: index -10 is outside an axis of extent 9");
  td_text text = {0};
  td_plan_print(&plan, &text);
  assert_mentions(text.data,
                  "routine 2 for matmul\n"
                  "  reads f32[2,4]: temporary 1, strides [4,1]\n"
                  "  reads f32[4,3]: input 2, in panels of 16\n"
                  "  reads f32[3]: input 3, strides [1]\n"
                  "  writes f32[2,3]: output 0, strides [3,1]\n");
  td_text_free(&text);
}

static double nanoseconds(td_value_id output) {
  td_plan plan = plan_for(output);
  return (double)cpu->vtable->estimate(cpu, &plan).ns;
}

/* Each pair has one size of result, and the second does 16 times the arithmetic. */
static void estimates_count_the_arithmetic(void **state) {
  (void)state;
  double ns[2][3];
  for (int64_t i = 0, n = 64; i < 2; i++, n *= 16) {
    td_value_id a = F32(256, n), keys = F32(n, 64), image = F32(1, 1, 32, n);
    ns[i][0] = nanoseconds(OP("matmul", a, F32(n, 256)));
    ns[i][1] = nanoseconds(OP("attention", F32(256, 64), keys, keys));
    ns[i][2] = nanoseconds(WITH(OP("conv", image, F32(64, 1, 3, n)), "channels_last", 1));
  }
  for (int op = 0; op < 3; op++) assert_in_range(ns[1][op] / ns[0][op], 6, 24);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(an_encoder_copies_nothing_and_reuses_its_memory, begin),
      cmocka_unit_test_setup(images_change_their_order_only_at_the_ends, begin),
      cmocka_unit_test_setup(a_depthwise_convolution_may_leave_planes_as_they_lie, begin),
      cmocka_unit_test_setup(a_transposed_factor_is_read_in_place, begin),
      cmocka_unit_test_setup(parts_that_are_cast_share_one_temporary, begin),
      cmocka_unit_test_setup(a_dry_run_and_a_fault_name_the_node, begin),
      cmocka_unit_test_setup(estimates_count_the_arithmetic, begin),
  };
  td_host_pool *memory;
  if (td_host_pool_create(0, &memory, &err) != TD_OK ||
      td_cpu_open(&(td_cpu_options){.threads = 1}, memory, &cpu, &err) != TD_OK)
    return EXIT_FAILURE;
  td_arena_init(&arena, NULL, 0, TD_GIB);
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  td_arena_free(&arena);
  cpu->vtable->destroy(cpu);
  td_host_pool_destroy(memory);
  return failed;
}
