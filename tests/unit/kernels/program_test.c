#include "kernels/cpu/cpu.h"
#include "kernels/ref/ref.h"
#include "tests/harness/check.h"
#include "tests/harness/nodes.h"

/* Values 0 and 1 are the inputs, an i32 [2,3] and a weak 4. */
static const td_program_input inputs[] = {
    {.operand.type = {TD_I32, {2, {2, 3}}}},
    {.operand = {.weak = true, .scalar = {TD_KIND_SIGNED, .i = 4}}},
};
static const td_attr last_axis = {"axis", .scalar = {TD_KIND_SIGNED, .i = -1}};

static td_status run(const td_program *program, bool on_cpu, td_buffer *const *buffers,
                     td_error *err) {
  td_host_pool *memory;
  td_backend *backend;
  TD_TRY(td_host_pool_create(0, &memory, err));
  TD_TRY(on_cpu ? td_cpu_open(&(td_cpu_options){2, NULL}, memory, &backend, err)
                : td_ref_open(memory, &backend, err));
  td_arena arena;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  td_graph graph;
  td_plan plan;
  const td_element *scalars;
  td_status status = td_program_validate(program, &arena, &graph, err);
  if (status == TD_OK) status = td_plan_build(&graph, &arena, &plan, &scalars, err);
  if (status == TD_OK) status = td_backend_execute(backend, &plan, buffers, scalars, err);
  td_arena_free(&arena);
  backend->vtable->destroy(backend);
  td_host_pool_destroy(memory);
  return status;
}

static void nodes_chain_through_temporaries(void **state) {
  (void)state;
  const td_node nodes[] = {
      NODE("sub", 0, 1),
      NODE("relu", 2),
      NODE("mul", 3, 0),
      {"sum", (const td_value_id[]){4, TD_NO_VALUE}, 2, &last_axis, 1},
  };
  td_program program = {
      inputs, 2, nodes, 4, (const td_value_id[]){5, 3}, 2, .require = TD_CONTRACT_EXACT};
  for (int on_cpu = 0; on_cpu < 2; on_cpu++) {
    int32_t x[] = {1, 5, 6, 7, 2, 10}, clipped[6] = {0};
    int64_t sums[2] = {0};
    td_buffer *buffers[] = {&(td_buffer){.data = x, .bytes = sizeof x}, NULL,
                            &(td_buffer){.data = sums, .bytes = sizeof sums},
                            &(td_buffer){.data = clipped, .bytes = sizeof clipped}};
    td_error err;
    assert_ok(run(&program, on_cpu, buffers, &err));
    assert_memory_equal(clipped, ((int32_t[]){0, 1, 2, 3, 0, 6}), sizeof clipped);
    assert_memory_equal(sums, ((int64_t[]){17, 81}), sizeof sums);
  }
}

static void an_error_names_the_node(void **state) {
  (void)state;
  const struct {
    td_node second;
    td_value_id output;
    td_status want;
    const char *mentions;
  } cases[] = {
      {NODE("add", 0, 3), 3, TD_INVALID_ARGUMENT, "node 1: add: input 1 is value 3"},
      {NODE("add", 0, TD_NO_VALUE), 3, TD_INVALID_ARGUMENT, "node 1: add: input b is required"},
      {NODE("add", 0, 0, 0, 0, 9), 3, TD_INVALID_ARGUMENT, "takes 2 inputs, got 5"},
      {NODE("sum", 0, 2), 3, TD_INVALID_ARGUMENT, "node 1: sum: the axis input"},
      {NODE("nope", 0), 3, TD_NOT_FOUND, "node 1: unknown op"},
      {NODE("tanh", 2), 3, TD_FAILED_PRECONDITION, "node 1: tanh: the request requires exact"},
      {NODE("relu", 2), 1, TD_INVALID_ARGUMENT, "output 0 is value 1, a weak scalar"},
      {NODE("relu", 2), 4, TD_INVALID_ARGUMENT, "output 0 is value 4, but"},
      {NODE("remainder", 0, 2), 3, TD_INVALID_ARGUMENT,
       "node 1: remainder: integer division by zero"},
  };
  for (size_t i = 0; i < 2 * TD_COUNTOF(cases); i++) {
    const td_node nodes[] = {NODE("sub", 0, 1), cases[i / 2].second};
    td_program program = {
        inputs, 2, nodes, 2, &cases[i / 2].output, 1, .require = TD_CONTRACT_EXACT};
    int32_t x[] = {1, 2, 3, 4, 5, 6}, out[6];
    td_buffer *buffers[] = {&(td_buffer){.data = x, .bytes = sizeof x}, NULL,
                            &(td_buffer){.data = out, .bytes = sizeof out}};
    td_error err;
    assert_int_equal(run(&program, i % 2, buffers, &err), cases[i / 2].want);
    assert_mentions(err.text, cases[i / 2].mentions);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(nodes_chain_through_temporaries),
      cmocka_unit_test(an_error_names_the_node),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
