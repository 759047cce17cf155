/* Computes symbols while a graph is translated, as programs on a backend of the host. So a folded
 * op has no second implementation. */
#include "kernels/base/convert.h"
#include "kernels/program/plan.h"
#include "server/lower/symbols.h"

enum { PROGRAM_NS = 10000, FOLD_NS = 5000000, READ_NS = 500000000 };

static td_status run(td_builder *b, td_backend *backend, td_arena *arena, td_symbol symbol,
                     void *out, int64_t *allowed_ns) {
  td_program program;
  td_symbols inputs;
  td_emit(b, arena, arena, (td_symbols){&symbol, 1}, &program, &inputs);
  td_buffer *buffers = td_builder_alloc(b, arena, inputs.count + 1, sizeof *buffers);
  td_buffer **bound = td_builder_alloc(b, arena, inputs.count + 1, sizeof(td_buffer *));
  if (!buffers || !bound) return b->status;
  for (size_t i = 0; i <= inputs.count; i++) {
    const td_definition *x = td_definition_of(b, i < inputs.count ? inputs.items[i] : symbol);
    void *data = i == inputs.count ? out : x->data ? (void *)x->data : x->tensor->buffer->data;
    buffers[i] = (td_buffer){data, td_type_bytes(&x->operand.type), .references = 1};
    bound[i] = &buffers[i];
  }

  td_graph graph;
  td_plan plan;
  const td_element *scalars;
  td_error err; /* The arena's own refusal is the better message. */
  td_status status = td_program_validate(&program, arena, &graph, &err);
  if (status == TD_OK) status = td_plan_build(&graph, arena, &plan, &scalars, &err);
  if (status == TD_OK) {
    td_cost cost = backend->vtable->estimate(backend, &plan);
    if (cost.ns > *allowed_ns || cost.workspace_bytes > b->limit - b->used)
      return td_fail(b->err, TD_UNIMPLEMENTED, "a shape depends on too long a computation");
    *allowed_ns -= cost.ns;
    status = td_backend_execute(backend, &plan, bound, scalars, &err);
  }
  if (td_ok(b) && status != TD_OK) *b->err = err;
  return td_ok(b) ? status : b->status;
}

td_status td_evaluate(td_builder *b, td_backend *backend, td_symbol symbol, void *out,
                      int64_t *allowed_ns) {
  if (!td_spend(b, PROGRAM_NS)) return b->status;
  char first[16384];
  td_arena arena;
  td_builder_open_arena(b, &arena, first, sizeof first);
  td_status status = run(b, backend, &arena, symbol, out, allowed_ns);
  td_builder_close_arena(b, &arena);
  if (status == TD_RESOURCE_EXHAUSTED) td_check(b, status);
  return status;
}

static td_status make_constant(td_builder *b, td_symbol symbol, int64_t allowed_ns) {
  td_definition *node = td_definition_of(b, symbol);
  size_t bytes = td_type_bytes(&node->operand.type);
  void *data = td_builder_alloc(b, &b->arena, bytes, 1);
  if (!data) return b->status;
  int64_t left_ns = allowed_ns;
  td_status status = bytes ? td_evaluate(b, b->backend, symbol, data, &left_ns) : TD_OK;
  td_spend(b, allowed_ns - left_ns);
  if (status != TD_OK) return status;
  node->kind = TD_IS_CONSTANT;
  node->data = data;
  return TD_OK;
}

void td_fold(td_builder *b, td_symbol symbol) {
  td_definition *node = td_definition_of(b, symbol);
  if (td_shape_count(&node->operand.type.shape) > TD_SMALL) return;
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] && !td_is_known(b, node->inputs[i])) return;
  const td_definition *x = td_definition_of(b, node->inputs[0]);
  if (node->op->id == TD_OP_reshape && x->kind != TD_IS_WEAK) {
    node->kind = TD_IS_CONSTANT;
    node->data = x->data;
    return;
  }
  /* What fails here stays a node, and fails the run only if an output needs it. */
  (void)make_constant(b, symbol, FOLD_NS);
}

static void make_readable(td_builder *b, td_definition *x) {
  const td_type *type = &x->operand.type;
  if (x->data) return;
  if (td_shape_count(&type->shape) > TD_MAX_READ || x->kind == TD_IS_TENSOR) {
    td_decline(b, "a shape depends on the elements of %s, which is too large to read in advance",
               td_format_type(type).text);
  } else if (x->kind == TD_IS_ARGUMENT && !b->read_argument) {
    td_check(b, td_fail(b->err, TD_ABORTED, "a shape depends on the elements of an input"));
  } else if (x->kind == TD_IS_ARGUMENT) {
    void *data = td_builder_alloc(b, &b->arena, td_type_bytes(type), 1);
    if (data) b->read_argument(b->context, x->argument, data);
    x->data = data;
  }
}

static void *read_as(td_builder *b, td_symbol symbol, td_dtype dtype, size_t *out_count) {
  *out_count = 0;
  const td_definition *x = td_definition_of(b, symbol);
  if (!symbol) td_reject(b, "an input is missing");
  if (td_ok(b) && !x->data) {
    td_arena arena;
    td_builder_open_arena(b, &arena, NULL, 0);
    td_symbols needed = td_collect(b, &arena, (td_symbols){&symbol, 1});
    for (size_t i = 0; i < needed.count && td_ok(b); i++)
      make_readable(b, td_definition_of(b, needed.items[i]));
    td_builder_close_arena(b, &arena);
    if (td_ok(b) && !x->data) td_check(b, make_constant(b, symbol, READ_NS));
  }
  size_t count = (size_t)td_shape_count(&x->operand.type.shape);
  char *items = td_scratch(b, count, td_dtype_size(dtype));
  if (!items) return NULL;
  td_dtype from = x->operand.type.dtype;
  for (size_t i = 0; i < count; i++)
    td_convert(dtype, items + i * td_dtype_size(dtype), from,
               (const char *)x->data + i * td_dtype_size(from));
  *out_count = count;
  return items;
}

td_integers td_read_integers(td_builder *b, td_symbol symbol) {
  if (symbol && td_is_float(td_dtype_of(b, symbol)))
    td_reject(b, "expected integers, got %s", td_format_type(td_type_of(b, symbol)).text);
  td_integers read;
  read.items = read_as(b, symbol, TD_I64, &read.count);
  return read;
}

td_numbers td_read_numbers(td_builder *b, td_symbol symbol) {
  td_numbers read;
  read.items = read_as(b, symbol, TD_F64, &read.count);
  return read;
}
