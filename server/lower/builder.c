/* Makes symbols, and keeps the builder's failures and limits. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kernels/base/text.h"
#include "server/lower/symbols.h"

enum { SYMBOL_NS = 2000 };
static const int64_t max_work_ns = 2000000000;

bool td_ok(const td_builder *b) { return b->status == TD_OK; }

bool td_check(td_builder *b, td_status status) {
  if (td_ok(b)) b->status = status;
  return td_ok(b);
}

static void fail(td_builder *b, td_status status, const char *format, va_list arguments) {
  if (!td_ok(b)) return;
  char text[sizeof b->err->text];
  vsnprintf(text, sizeof text, format, arguments);
  b->status = td_fail(b->err, status, "%s", text);
}

void td_reject(td_builder *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(b, TD_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
}

void td_decline(td_builder *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fail(b, TD_UNIMPLEMENTED, format, arguments);
  va_end(arguments);
}

bool td_spend(td_builder *b, int64_t ns) {
  if (td_ok(b) && (b->work_ns += ns) > max_work_ns)
    b->status = td_refuse(b->err, TOO_LARGE, "working out the graph's shapes takes too many steps");
  return td_ok(b);
}

bool td_builder_take(td_builder *b, size_t bytes) {
  if (bytes > b->limit - b->used) {
    if (td_ok(b))
      b->status = td_refuse(b->err, TOO_LARGE, "working out the graph's shapes takes more than %s",
                            td_format_size(b->limit).text);
    return false;
  }
  b->used += bytes;
  return true;
}

static bool may_take(void *owner, size_t bytes) { return td_builder_take(owner, bytes); }

void td_builder_open_arena(td_builder *b, td_arena *arena, void *first, size_t first_bytes) {
  td_arena_init(arena, first, first_bytes, SIZE_MAX);
  arena->may_take = may_take;
  arena->owner = b;
}

void td_builder_close_arena(td_builder *b, td_arena *arena) {
  b->used -= arena->taken;
  td_arena_free(arena);
}

void *td_builder_alloc(td_builder *b, td_arena *arena, size_t count, size_t item_bytes) {
  if (!td_ok(b)) return NULL;
  void *memory = td_arena_alloc(arena, count, item_bytes);
  if (!memory && td_ok(b)) b->status = td_refuse(b->err, OUT_OF_MEMORY, "out of memory");
  return memory && td_spend(b, (int64_t)(count * item_bytes)) ? memory : NULL;
}

static void *keep(td_builder *b, const void *items, size_t count, size_t item_bytes) {
  void *kept = td_builder_alloc(b, &b->arena, count, item_bytes);
  if (kept && count) memcpy(kept, items, count * item_bytes);
  return kept;
}

void td_builder_start(td_builder *b) {
  static td_definition nothing = {TD_IS_CONSTANT, .operand.type.dtype = TD_F32};
  static td_definition *only_nothing[] = {&nothing};
  td_builder_open_arena(b, &b->arena, NULL, 0);
  b->definitions = only_nothing;
  b->count = b->capacity = 1;
}

td_status td_builder_finish(td_builder *b) {
  td_builder_close_arena(b, &b->arena);
  return b->status;
}

static td_symbol add(td_builder *b, td_definition definition) {
  if (b->count == b->capacity) {
    td_definition **grown = td_builder_alloc(b, &b->arena, 4 * b->count, sizeof(td_definition *));
    if (!grown) return TD_NO_SYMBOL;
    b->definitions = memcpy(grown, b->definitions, b->count * sizeof(td_definition *));
    b->capacity *= 4;
  }
  definition.order = b->rewriting ? td_definition_of(b, b->rewriting)->order : (td_symbol)b->count;
  b->definitions[b->count] = keep(b, &definition, 1, sizeof definition);
  return td_spend(b, SYMBOL_NS) ? (td_symbol)b->count++ : TD_NO_SYMBOL;
}

const td_type *td_type_of(const td_builder *b, td_symbol symbol) {
  return &td_definition_of(b, symbol)->operand.type;
}

bool td_is_known(const td_builder *b, td_symbol symbol) {
  return td_ok(b) && td_definition_of(b, symbol)->data;
}

static td_symbol weak(td_builder *b, td_scalar scalar) {
  td_dtype dtype = scalar.kind == TD_KIND_FLOAT      ? TD_F64
                   : scalar.kind == TD_KIND_UNSIGNED ? TD_U64
                                                     : TD_I64;
  td_symbol symbol =
      add(b, (td_definition){TD_IS_WEAK, .operand = {true, scalar, .type.dtype = dtype}});
  td_definition *made = td_definition_of(b, symbol);
  if (symbol) made->data = &made->operand.scalar.i;
  return symbol;
}

td_symbol td_weak_int(td_builder *b, int64_t value) { return weak(b, td_scalar_int(value)); }
td_symbol td_weak_float(td_builder *b, double value) { return weak(b, td_scalar_float(value)); }

td_symbol td_constant(td_builder *b, td_dtype dtype, const int64_t *extents, size_t rank,
                      const void *elements) {
  td_type type;
  if (!td_ok(b) || !td_check(b, td_type_make(dtype, extents, rank, &type, b->err)))
    return TD_NO_SYMBOL;
  return add(b, (td_definition){TD_IS_CONSTANT, .operand.type = type,
                                .data = keep(b, elements, td_type_bytes(&type), 1)});
}

td_symbol td_argument_symbol(td_builder *b, size_t argument, const td_type *type) {
  return add(b, (td_definition){TD_IS_ARGUMENT, .operand.type = *type, .argument = argument});
}

td_symbol td_sequence_symbol(td_builder *b, td_symbols items) {
  return add(b, (td_definition){TD_IS_SEQUENCE, .input_count = items.count,
                                .inputs = keep(b, items.items, items.count, sizeof(td_symbol))});
}

bool td_is_sequence(const td_builder *b, td_symbol symbol) {
  return td_definition_of(b, symbol)->kind == TD_IS_SEQUENCE;
}

td_symbol td_tensor_symbol(td_builder *b, td_onnx_tensor *tensor) {
  static const int64_t no_elements;
  const void *data = NULL;
  if (!td_shape_count(&tensor->type.shape))
    data = &no_elements;
  else if (td_stays_on_host(tensor))
    data = tensor->buffer->data;
  td_symbol x = add(b, (td_definition){TD_IS_TENSOR, .operand.type = tensor->type, .data = data,
                                       .tensor = tensor});
  if (tensor->narrowed) x = TD_APPLY_WITH(b, "cast", TD_ATTRS(td_string_attr("dtype", "f32")), x);
  if (!tensor->last_axis_was) return x;
  int64_t axes[TD_MAX_RANK];
  int rank = tensor->type.shape.rank, was = tensor->last_axis_was - 1;
  for (int i = 0; i < rank; i++) axes[i] = i == was ? rank - 1 : i - (i > was);
  return TD_APPLY_WITH(b, "permute_dims", TD_ATTRS(td_list_attr(b, "axes", axes, (size_t)rank)), x);
}

td_attr td_list_attr(td_builder *b, const char *name, const int64_t *items, size_t count) {
  td_scalar *list = td_builder_alloc(b, &b->arena, count, sizeof *list);
  for (size_t i = 0; list && i < count; i++) list[i] = td_scalar_int(items[i]);
  return (td_attr){name, TD_VALUE_LIST, .list = list, .list_count = list ? count : 0};
}

static bool is_single(const td_definition *x) {
  return x->data && td_shape_count(&x->operand.type.shape) == 1;
}

/* A constant of one element goes into the launch as a scalar, so that it needs no buffer. */
static void weaken(td_builder *b, td_definition *node) {
  if (node->op->kind != TD_OP_ELEMENTWISE ||
      node->input_count != 2u + (node->op->id == TD_OP_where))
    return;
  td_symbol *pair = &node->inputs[node->input_count - 2];
  for (int i = 0; i < 2; i++) {
    const td_definition *x = td_definition_of(b, pair[i]), *other = td_definition_of(b, pair[!i]);
    td_dtype dtype = x->operand.type.dtype;
    if (x->kind == TD_IS_WEAK || other->kind == TD_IS_WEAK || !is_single(x) || dtype == TD_BOOL ||
        dtype != other->operand.type.dtype ||
        x->operand.type.shape.rank > other->operand.type.shape.rank)
      continue;
    pair[i] = weak(b, td_scalar_read(dtype, x->data));
    return;
  }
}

/* Gives something simpler for a reshape or a permutation, or TD_NO_SYMBOL. */
static td_symbol simplify_view(td_builder *b, const td_definition *node) {
  int id = node->op->id;
  if (id != TD_OP_reshape && id != TD_OP_permute_dims) return TD_NO_SYMBOL;
  const td_definition *x = td_definition_of(b, node->inputs[0]);
  const td_shape *shape = &node->operand.type.shape;
  bool same = x->kind != TD_IS_WEAK && td_shape_equal(shape, &x->operand.type.shape);
  for (int i = 0; id == TD_OP_permute_dims && i < shape->rank; i++)
    same &= node->signature->selection.axes[i] == i;
  if (same) return node->inputs[0];
  if (x->kind != TD_IS_NODE || x->op != node->op) return TD_NO_SYMBOL;
  int64_t items[TD_MAX_RANK];
  for (int i = 0; i < shape->rank; i++)
    items[i] = id == TD_OP_reshape
                   ? shape->extents[i]
                   : x->signature->selection.axes[node->signature->selection.axes[i]];
  td_attr list =
      td_list_attr(b, id == TD_OP_reshape ? "shape" : "axes", items, (size_t)shape->rank);
  return TD_APPLY_WITH(b, node->op->name, TD_ATTRS(list), x->inputs[0]);
}

static bool resolve(td_builder *b, td_definition *node) {
  const td_operand *few[TD_MAX_OP_INPUTS], **operands = few;
  if (node->input_count > TD_MAX_OP_INPUTS)
    operands = td_builder_alloc(b, &b->arena, node->input_count, sizeof(td_operand *));
  td_signature *signature = td_builder_alloc(b, &b->arena, 1, sizeof *signature);
  if (!operands || !signature) return false;
  for (size_t i = 0; i < node->input_count; i++)
    operands[i] = node->inputs[i] ? &td_definition_of(b, node->inputs[i])->operand : NULL;
  node->signature = signature;
  td_check(b, td_op_resolve(node->op, operands, node->input_count, node->attrs, node->attr_count,
                            signature, b->err));
  node->operand.type = signature->result;
  return td_ok(b);
}

/* An attribute's name is a literal, and its string a literal or the model's. */
td_symbol td_apply(td_builder *b, const char *op, const td_symbol *inputs, size_t input_count,
                   const td_attr *attrs, size_t attr_count) {
  td_definition node = {TD_IS_NODE, .input_count = input_count, .attr_count = attr_count};
  node.inputs = keep(b, inputs, input_count, sizeof *inputs);
  node.attrs = keep(b, attrs, attr_count, sizeof *attrs);
  if (!node.attrs || !td_check(b, td_op_find(op, &node.op, b->err)) || !resolve(b, &node))
    return TD_NO_SYMBOL;
  td_symbol simpler = simplify_view(b, &node);
  if (simpler) return simpler;
  weaken(b, &node);
  td_symbol symbol = add(b, node);
  if (symbol) td_fold(b, symbol);
  return td_ok(b) ? symbol : TD_NO_SYMBOL;
}

td_symbol td_at_full_precision(td_builder *b, td_symbol node) {
  if (node) td_definition_of(b, node)->at_full_precision = true;
  return node;
}
