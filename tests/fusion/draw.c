#include "tests/fusion/draw.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/ref/expect.h"
#include "tests/harness/one_op.h"

enum { MOST_ELEMENTS = 300000 };

/* Extents beside the edges of vectors, tiles, blocks and chunks. */
static const td_shape shapes[] = {
    {1, {13}},       {1, {1030}},      {2, {6, 4}},       {2, {36, 36}},        {2, {3, 1100}},
    {3, {4, 6, 10}}, {3, {2, 34, 66}}, {4, {2, 3, 2, 5}}, {5, {2, 1, 3, 1, 4}}, {2, {0, 5}},
};
static const td_shape large_shapes[] = {{1, {270001}}, {2, {520, 520}}, {3, {2, 70001, 2}}};

static size_t below(drawn *at, size_t end) { return td_test_random(&at->random) % end; }
static int64_t between(drawn *at, int64_t low, int64_t high) {
  return low + (int64_t)below(at, (size_t)(high - low + 1));
}

td_buffer new_elements(const td_type *type) {
  size_t bytes = td_type_bytes(type);
  void *data = malloc(bytes ? bytes : 1);
  TD_ASSERT(data);
  return (td_buffer){.data = memset(data, 0xa5, bytes), .bytes = bytes};
}

static td_scalar draw_number(drawn *at) {
  return below(at, 2) ? td_scalar_int(between(at, 1, 3))
                      : td_scalar_float((double)between(at, -20, 20) / 7);
}

static td_element draw_element(drawn *at, td_dtype dtype) {
  static const double edges[] = {0, -0.0, INFINITY, -INFINITY, NAN, 1e-40, 65504, -100};
  if (td_is_complex(dtype)) {
    double real = td_scalar_read(TD_F64, draw_element(at, TD_F64).bytes).f;
    double imag = td_scalar_read(TD_F64, draw_element(at, TD_F64).bytes).f;
    return td_scalar_cast(td_scalar_complex(real, imag), dtype);
  }
  if (dtype == TD_BOOL) return (td_element){{(unsigned char)below(at, 3)}};
  if (!td_is_float(dtype)) return td_scalar_cast(td_scalar_int(between(at, -99, 99) | 1), dtype);
  double x = td_test_uniform(&at->random) * 6 - 3;
  if (!below(at, 5000)) x = edges[below(at, TD_COUNTOF(edges))];
  return td_scalar_cast(td_scalar_float(x), dtype);
}

/* Most inputs have the shape and the dtype of the first, so that chains are long. */
static void draw_input(drawn *at, const td_type *usual, size_t id) {
  td_operand *operand = &at->values[id].operand;
  if (id > 0 && !below(at, 4)) {
    *operand = (td_operand){.weak = true, .scalar = draw_number(at)};
    return;
  }
  td_type *type = &operand->type;
  *type = *usual;
  if (!below(at, 5)) type->dtype = (td_dtype)below(at, TD_DTYPE_COUNT);
  for (int axis = 0; id > 0 && axis < type->shape.rank; axis++)
    if (!below(at, 8)) type->shape.extents[axis] = 1;
  td_buffer *elements = &at->elements[id];
  *elements = new_elements(type);
  size_t size = td_dtype_size(type->dtype);
  for (size_t i = 0; i < elements->bytes; i += size)
    memcpy((char *)elements->data + i, draw_element(at, type->dtype).bytes, size);
}

static void shuffle(drawn *at, int64_t *items, int count) {
  for (int i = count - 1; i > 0; i--) {
    int64_t *other = &items[below(at, (size_t)i + 1)], item = items[i];
    items[i] = *other;
    *other = item;
  }
}

/* Returns the length of a list for an attribute of an op on x. It is often valid. */
static int draw_list(drawn *at, const td_op *op, const char *name, const td_shape *x, int slices,
                     int64_t *items) {
  int rank = x->rank;
  if (!strcmp(name, "shape")) {
    memcpy(items, x->extents, sizeof x->extents);
    if (op->form == TD_FORM_CREATION) return rank;
    if (op->id == TD_OP_broadcast_to) {
      for (int i = 0; i < rank; i++) items[i] = items[i] == 1 ? between(at, 1, 4) : items[i];
      return rank ? rank : (items[0] = 13, 1);
    }
    shuffle(at, items, rank);
    rank = (int)between(at, 1, TD_MIN(rank + 1, 6));
    for (int i = 0; i < rank; i++)
      items[i] = i >= x->rank || !below(at, 3) ? between(at, 1, 3) : items[i];
    items[below(at, (size_t)rank)] = -1;
    return rank;
  }
  if (!strncmp(name, "ax", 2)) {
    for (int i = 0; i < rank; i++) items[i] = below(at, 2) ? i : i - rank;
    shuffle(at, items, rank);
    return op->id == TD_OP_permute_dims ? rank : slices;
  }
  for (int i = 0; i < slices; i++) items[i] = between(at, -3, 3);
  return slices;
}

static void draw_attrs(drawn *at, const td_op *op, node_parts *parts, td_node *node) {
  const td_shape *x =
      &at->values[op->form == TD_FORM_CREATION ? 0 : parts->inputs[0]].operand.type.shape;
  int slices = (int)between(at, x->rank > 0, x->rank);
  for (const td_attr_spec *spec = op->attrs; spec && spec->name; spec++) {
    if (!spec->required && below(at, spec->type == TD_ATTR_AXES ? 4 : 2) == 0) continue;
    td_scalar *list = parts->lists[node->attr_count];
    td_attr *attr = &parts->attrs[node->attr_count++];
    *attr = (td_attr){.name = spec->name};
    if (spec->type == TD_ATTR_NUMBER) {
      attr->scalar = draw_number(at);
    } else if (spec->type == TD_ATTR_BOOL) {
      attr->scalar = td_scalar_bool(true);
    } else if (spec->type == TD_ATTR_INTEGER) {
      attr->scalar = td_scalar_int(x->rank ? x->extents[x->rank - 1] : 13);
    } else if (spec->type == TD_ATTR_DTYPE) {
      attr->form = TD_VALUE_STRING;
      attr->string = td_dtype_name((td_dtype)below(at, TD_DTYPE_COUNT));
    } else {
      int64_t items[TD_MAX_RANK] = {0};
      attr->form = TD_VALUE_LIST;
      attr->list = list;
      attr->list_count = (size_t)draw_list(at, op, spec->name, x, slices, items);
      for (size_t i = 0; i < attr->list_count; i++) list[i] = td_scalar_int(items[i]);
    }
  }
}

static const td_op *draw_op(drawn *at) {
  size_t dice = below(at, at->chain ? 50 : 10);
  td_op_kind kind = dice == 0 ? TD_OP_REDUCTION : dice <= 2 ? TD_OP_VIEW : TD_OP_ELEMENTWISE;
  for (;;) {
    const td_op *op = &td_ops[below(at, TD_OP_COUNT)];
    if (!op->internal && op->kind == kind) return op;
  }
}

static td_value_id draw_value(drawn *at, size_t count) {
  size_t dice = below(at, 4), inputs = at->program.input_count;
  return (td_value_id)(dice == 0   ? below(at, inputs)
                       : dice == 1 ? below(at, count)
                                   : count - 1 - below(at, TD_MIN(count, 2)));
}

/* Or any input, if none is found. */
static td_value_id draw_weak_input(drawn *at) {
  size_t id = 0;
  for (int i = 0; i < 20 && !at->values[id].operand.weak; i++)
    id = below(at, at->program.input_count);
  return (td_value_id)id;
}

/* Computes a node's value by itself. Returns false if it is invalid, too large, or divides by 0. */
static bool evaluate(drawn *at, td_backend *backend, const td_node *node, size_t id) {
  td_program_input inputs[TD_MAX_OP_INPUTS];
  td_buffer *buffers[TD_MAX_OP_INPUTS + 1];
  for (size_t i = 0; i < node->input_count; i++) {
    inputs[i] = at->values[node->inputs[i]];
    buffers[i] = &at->elements[node->inputs[i]];
  }
  td_one_op planned;
  td_error err;
  bool valid = td_one_op_plan(node->op, inputs, node->input_count, node->attrs, node->attr_count,
                              &planned, &err) == TD_OK &&
               td_shape_count(&planned.signature.result.shape) <= MOST_ELEMENTS;
  if (valid) {
    at->values[id].operand.type = planned.signature.result;
    at->elements[id] = new_elements(&planned.signature.result);
    buffers[node->input_count] = &at->elements[id];
    valid = td_backend_execute(backend, &planned.plan, buffers, planned.scalars, &err) == TD_OK;
    TD_ASSERT(valid || err.reason == TD_REASON_ARITHMETIC);
    if (!valid) free(at->elements[id].data);
  }
  td_one_op_free(&planned);
  return valid;
}

static bool draw_node(drawn *at, td_backend *backend) {
  size_t index = at->program.node_count, id = at->program.input_count + index;
  td_node *node = &at->nodes[index];
  node_parts *parts = &at->parts[index];
  if (index && !at->chain && !below(at, 12)) {
    *node = at->nodes[below(at, index)];
    return evaluate(at, backend, node, id);
  }
  const td_op *op = draw_op(at);
  *node = (td_node){op->name, parts->inputs, .attrs = parts->attrs};
  for (const td_input_spec *spec = op->inputs; spec->name && !spec->optional; spec++)
    parts->inputs[node->input_count++] =
        spec->role == TD_ROLE_NUMBER ? draw_weak_input(at) : draw_value(at, id);
  if (at->chain) parts->inputs[0] = (td_value_id)(id - 1);
  td_value_id last = parts->inputs[node->input_count - 1];
  td_operand computed = {.type = at->values[last].operand.type,
                         .constant = at->elements[last].data};
  if (last >= at->program.input_count && td_shows_sign_of_nan(op, &computed)) return false;
  draw_attrs(at, op, parts, node);
  return evaluate(at, backend, node, id);
}

void draw_program(uint64_t seed, td_backend *backend, drawn *out) {
  static const td_dtype dtypes[] = {TD_F32, TD_F32, TD_F16, TD_BF16, TD_F64, TD_I32, TD_U8, TD_I64};
  memset(out, 0, sizeof *out);
  out->random = seed;
  out->chain = seed % 3 == 0;
  td_program *program = &out->program;
  *program = (td_program){out->values, 1 + below(out, MOST_INPUTS), out->nodes,
                          .outputs = out->outputs, .output_count = 1 + below(out, MOST_OUTPUTS)};
  td_type usual = {dtypes[below(out, TD_COUNTOF(dtypes))], shapes[below(out, TD_COUNTOF(shapes))]};
  if (seed % 20 == 0) usual.shape = large_shapes[below(out, TD_COUNTOF(large_shapes))];
  for (size_t id = 0; id < program->input_count; id++) draw_input(out, &usual, id);

  size_t nodes = 1 + below(out, out->chain ? MOST_NODES : MOST_NODES / 3);
  while (program->node_count < nodes) program->node_count += draw_node(out, backend);
  size_t count = program->input_count + nodes;
  for (size_t i = 0; i < program->output_count; i++) {
    size_t id = i == 0 ? count - 1 : below(out, count);
    out->outputs[i] = out->values[id].operand.weak ? 0 : (td_value_id)id;
  }
}

void drawn_free(drawn *program) {
  for (size_t id = 0; id < program->program.input_count + program->program.node_count; id++)
    free(program->elements[id].data);
}
