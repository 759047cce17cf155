#include "server/engine/self_check.h"

#include <string.h>

#include "kernels/ops/plugin.h"

/* Several blocks and a tail. */
enum { COUNT = 4099 };
enum { INPUT, EXPECTED, GOT, BUFFER_COUNT };

/* The inputs are small whole numbers, so no result rounds and the order of a sum has no effect. */
static const struct {
  const char *op;
  size_t input_count;
} checks[] = {{"mul", 2}, {"sum", 1}};

static const td_value_id operands[TD_MAX_ARITY] = {0};

/* For one node over one input. */
static td_status plan_node(const td_node *node, td_dtype dtype, td_arena *arena, td_plan *out_plan,
                           const td_element **out_scalars, td_error *err) {
  td_program_input input = {.operand = {.type = {dtype, {.rank = 1, .extents = {COUNT}}}}};
  static const td_value_id result = 1;
  td_program program = {&input, 1, node, 1, &result, .output_count = 1};
  td_graph graph;
  TD_TRY(td_program_validate(&program, arena, &graph, err));
  return td_plan_build(&graph, arena, out_plan, out_scalars, err);
}

static td_status compare(size_t check, td_backend *suspect, td_backend *judge,
                         td_buffer *const *buffers, td_arena *arena, td_error *err) {
  td_node node = {checks[check].op, operands, checks[check].input_count, NULL, 0};
  td_plan plan;
  const td_element *scalars;
  TD_TRY(plan_node(&node, TD_F32, arena, &plan, &scalars, err));

  size_t bytes = td_type_bytes(plan.output_types);
  memset(buffers[GOT]->data, 0xff, bytes);
  td_buffer *bound[] = {buffers[INPUT], buffers[EXPECTED]};
  TD_TRY(td_backend_execute(judge, &plan, bound, scalars, err));
  bound[1] = buffers[GOT];
  TD_TRY(td_backend_execute(suspect, &plan, bound, scalars, err));
  if (memcmp(buffers[EXPECTED]->data, buffers[GOT]->data, bytes) != 0)
    return td_fail(err, TD_FAILED_PRECONDITION, "%s gave another result than on %s", node.op,
                   judge->name);
  return TD_OK;
}

static td_status run_checks(td_backend *suspect, td_backend *judge, td_host_pool *pool,
                            td_buffer **buffers, td_arena *arena, td_error *err) {
  for (int i = 0; i < BUFFER_COUNT; i++)
    TD_TRY(td_host_pool_alloc(pool, COUNT * sizeof(float), &buffers[i], err));
  float *values = buffers[INPUT]->data;
  for (int i = 0; i < COUNT; i++) values[i] = (float)(i * 37 % 251 - 100);
  for (size_t i = 0; i < TD_COUNTOF(checks); i++)
    TD_TRY(compare(i, suspect, judge, buffers, arena, err));
  return TD_OK;
}

td_status td_self_check(td_backend *suspect, td_backend *judge, td_host_pool *pool, td_error *err) {
  td_buffer *buffers[BUFFER_COUNT] = {NULL};
  td_arena arena;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  td_status status = run_checks(suspect, judge, pool, buffers, &arena, err);
  if (status != TD_OK) td_error_prefix(err, "it failed the self-check");
  td_arena_free(&arena);
  for (int i = 0; i < BUFFER_COUNT; i++) td_buffer_release(buffers[i]);
  return status;
}

static td_status compile(td_backend *gpu, const td_op *op, td_dtype dtype, td_arena *arena,
                         td_error *err) {
  td_attr attrs[TD_MAX_ARITY];
  td_node node = {op->name, operands, .attrs = attrs};
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++)
    attrs[node.attr_count++] = (td_attr){spec->name, .scalar = td_scalar_int(1)};
  node.input_count = (size_t)op->arity - node.attr_count;
  td_plan plan;
  td_run *run;
  TD_TRY(plan_node(&node, dtype, arena, &plan, NULL, err));
  TD_TRY(gpu->vtable->prepare(gpu, &plan, &run, err));
  gpu->vtable->discard(gpu, run);
  return TD_OK;
}

td_status td_check_plugins_compile(td_backend *gpu, td_error *err) {
  for (int id = TD_OP_COUNT; id < td_op_count(); id++) {
    const td_plugin_op *row = td_as_plugin(td_op_at(id));
    for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++) {
      if (!row->cuda[dtype]) continue;
      td_arena arena;
      td_arena_init(&arena, NULL, 0, TD_MIB);
      td_status status = compile(gpu, &row->op, dtype, &arena, err);
      td_arena_free(&arena);
      if (status == TD_OK) continue;
      if (status != TD_INTERNAL) return status;
      td_error_prefix(err, "plugin %s: op '%s': its CUDA expression for %s cannot be used",
                      row->file, row->op.name, td_dtype_name(dtype));
      return TD_INVALID_ARGUMENT;
    }
  }
  return TD_OK;
}
