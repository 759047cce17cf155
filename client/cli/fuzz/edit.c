#include "client/cli/fuzz/edit.h"

#include <string.h>

/* Gives room for capacity items, the first count of which are copied, or NULL. */
static void *copy(td_edit *edit, const void *items, size_t count, size_t capacity,
                  size_t item_bytes) {
  void *room = edit->failed ? NULL : td_arena_alloc(&edit->arena, capacity, item_bytes);
  edit->failed = !room;
  if (room && count) memcpy(room, items, count * item_bytes);
  return room;
}

#define COPY(edit, items, count) copy((edit), (items), (count), (count), sizeof *(items))

void td_edit_begin(const td_program *program, td_edit *out_draft) {
  td_edit *edit = out_draft;
  *edit = (td_edit){.program = *program};
  td_arena_init(&edit->arena, NULL, 0, SIZE_MAX);
  edit->program.inputs = edit->inputs = COPY(edit, program->inputs, program->input_count);
  edit->program.nodes = edit->nodes = COPY(edit, program->nodes, program->node_count);
  edit->program.outputs = edit->outputs = COPY(edit, program->outputs, program->output_count);
  for (size_t i = 0; !edit->failed && i < program->node_count; i++) {
    td_node *node = &edit->nodes[i];
    node->inputs = COPY(edit, node->inputs, node->input_count);
    node->attrs = COPY(edit, node->attrs, node->attr_count);
  }
}

void td_edit_free(td_edit *edit) { td_arena_free(&edit->arena); }

static size_t value_count(const td_edit *edit) {
  return edit->program.input_count + edit->program.node_count;
}

/* A table from each value to itself, or NULL. */
static td_value_id *new_numbering(td_edit *edit) {
  td_value_id *ids = copy(edit, NULL, 0, value_count(edit), sizeof *ids);
  for (td_value_id id = 0; ids && id < value_count(edit); id++) ids[id] = id;
  return ids;
}

static void renumber(td_edit *edit, const td_value_id *ids) {
  for (size_t i = 0; i < edit->program.node_count; i++) {
    td_value_id *inputs = (td_value_id *)edit->nodes[i].inputs;
    for (size_t k = 0; k < edit->nodes[i].input_count; k++) inputs[k] = ids[inputs[k]];
  }
  for (size_t i = 0; i < edit->program.output_count; i++) edit->outputs[i] = ids[edit->outputs[i]];
  edit->changed = true;
}

void td_edit_prune(td_edit *edit) {
  td_program *program = &edit->program;
  size_t inputs = program->input_count, count = value_count(edit);
  td_value_id *ids = new_numbering(edit);
  bool *needed = copy(edit, NULL, 0, count, sizeof *needed);
  if (!ids || !needed) return;
  for (size_t i = 0; i < program->output_count; i++) needed[edit->outputs[i]] = true;
  for (size_t i = program->node_count; i-- > 0;)
    for (size_t k = 0; needed[inputs + i] && k < edit->nodes[i].input_count; k++)
      needed[edit->nodes[i].inputs[k]] = true;

  program->input_count = program->node_count = 0;
  for (size_t id = 0; id < count; id++) {
    if (!needed[id]) continue;
    ids[id] = (td_value_id)value_count(edit);
    if (id < inputs)
      edit->inputs[program->input_count++] = edit->inputs[id];
    else
      edit->nodes[program->node_count++] = edit->nodes[id - inputs];
  }
  if (value_count(edit) < count) renumber(edit, ids);
}

void td_edit_keep_output(td_edit *edit, td_value_id id) {
  if (edit->failed || !edit->program.output_count) return;
  edit->changed |= edit->program.output_count > 1 || edit->outputs[0] != id;
  edit->outputs[0] = id;
  edit->program.output_count = 1;
}

void td_edit_redirect(td_edit *edit, td_value_id from, td_value_id to) {
  td_value_id *ids = new_numbering(edit);
  if (!ids) return;
  ids[from] = to;
  renumber(edit, ids);
}

void td_edit_cut(td_edit *edit, td_value_id id, const td_operand *input) {
  size_t count = edit->program.input_count;
  td_value_id *ids = new_numbering(edit);
  td_program_input *inputs = copy(edit, edit->inputs, count, count + 1, sizeof *inputs);
  if (!ids || !inputs) return;
  for (size_t later = count; later < value_count(edit); later++) ids[later]++;
  ids[id] = (td_value_id)count;
  renumber(edit, ids);
  inputs[count].operand = *input;
  edit->program.inputs = edit->inputs = inputs;
  edit->program.input_count++;
}

void td_edit_drop_attr(td_edit *edit, size_t node, size_t attr) {
  if (edit->failed) return;
  td_attr *attrs = (td_attr *)edit->nodes[node].attrs;
  memmove(&attrs[attr], &attrs[attr + 1], (--edit->nodes[node].attr_count - attr) * sizeof *attrs);
  edit->changed = true;
}

void td_edit_drop_last_input(td_edit *edit, size_t node) {
  if (edit->failed || edit->nodes[node].input_count < 2) return;
  edit->nodes[node].input_count--;
  edit->changed = true;
}

void td_edit_shorten(td_edit *edit, size_t input, int axis, int64_t first, int64_t count) {
  if (edit->failed) return;
  td_operand *operand = &edit->inputs[input].operand;
  td_shape *shape = &operand->type.shape;
  size_t item = td_dtype_size(operand->type.dtype), bytes = td_type_bytes(&operand->type);
  for (int inner = axis + 1; inner < shape->rank; inner++) item *= (size_t)shape->extents[inner];
  size_t row = (size_t)shape->extents[axis] * item, head = (size_t)first * item;
  size_t gap = (size_t)count * item;
  shape->extents[axis] -= count;
  const char *from = operand->constant;
  char *to = copy(edit, NULL, 0, td_type_bytes(&operand->type), 1);
  operand->constant = to;
  for (size_t at = 0; to && at < bytes; at += row, to += row - gap) {
    memcpy(to, from + at, head);
    memcpy(to + head, from + at + head + gap, row - head - gap);
  }
  edit->changed = true;
}

/* Gives the integers of an attribute as the edit's own, or NULL. */
static td_scalar *own_integers(td_edit *edit, td_attr *attr, size_t *out_count) {
  *out_count = attr->form == TD_VALUE_LIST ? attr->list_count : attr->form == TD_VALUE_SCALAR;
  if (attr->form != TD_VALUE_LIST) return &attr->scalar;
  td_scalar *list = COPY(edit, attr->list, attr->list_count);
  attr->list = list;
  return list;
}

void td_edit_shorten_all(td_edit *edit, int64_t extent, int64_t first, int64_t count) {
  for (size_t i = 0; !edit->failed && i < edit->program.input_count; i++) {
    const td_operand *input = &edit->inputs[i].operand;
    for (int axis = 0; !input->weak && axis < input->type.shape.rank; axis++)
      if (input->type.shape.extents[axis] == extent) td_edit_shorten(edit, i, axis, first, count);
  }
  for (size_t i = 0; !edit->failed && i < edit->program.node_count; i++) {
    td_attr *attrs = (td_attr *)edit->nodes[i].attrs;
    for (size_t k = 0, length; k < edit->nodes[i].attr_count; k++) {
      if (strcmp(attrs[k].name, "shape") != 0) continue;
      td_scalar *extents = own_integers(edit, &attrs[k], &length);
      for (size_t axis = 0; extents && axis < length; axis++) {
        if (extents[axis].i != extent) continue;
        extents[axis].i -= count;
        edit->changed = true;
      }
    }
  }
}

void td_edit_reshape(td_edit *edit, size_t input, const td_shape *shape) {
  if (edit->failed) return;
  td_shape *own = &edit->inputs[input].operand.type.shape;
  edit->changed |= !td_shape_equal(own, shape);
  *own = *shape;
}

void td_edit_renumber_axes(td_edit *edit, int lost, int rank) {
  for (size_t i = 0; !edit->failed && i < edit->program.node_count; i++) {
    td_attr *attrs = (td_attr *)edit->nodes[i].attrs;
    for (size_t k = 0, length; k < edit->nodes[i].attr_count; k++) {
      if (strcmp(attrs[k].name, "axis") != 0 && strcmp(attrs[k].name, "axes") != 0) continue;
      td_scalar *axes = own_integers(edit, &attrs[k], &length);
      size_t kept = 0;
      for (size_t at = 0; axes && at < length; at++) {
        int64_t axis = axes[at].i < 0 ? axes[at].i + rank : axes[at].i;
        if (axis != lost) axes[kept++] = td_scalar_int(axis - (axis > lost));
      }
      if (attrs[k].form == TD_VALUE_LIST) attrs[k].list_count = kept;
    }
  }
}

/* So that filling comes to an end, 1 never replaces 0. */
static bool is_simpler(int value, td_scalar old) {
  if (old.imag != 0) return true;
  if (old.u == 0) return false;
  return value == 0 || (old.kind >= TD_KIND_FLOAT ? old.f != 1 : old.i != 1);
}

void td_edit_fill(td_edit *edit, size_t input, int64_t first, int64_t count, int value) {
  if (edit->failed) return;
  td_operand *operand = &edit->inputs[input].operand;
  if (operand->weak) {
    td_scalar *x = &operand->scalar;
    if (!is_simpler(value, *x)) return;
    *x = x->kind >= TD_KIND_FLOAT ? (td_scalar){x->kind, .f = value}
                                  : (td_scalar){x->kind, .i = value};
    edit->changed = true;
    return;
  }
  td_dtype dtype = operand->type.dtype;
  size_t size = td_dtype_size(dtype);
  char *data = COPY(edit, (const char *)operand->constant, td_type_bytes(&operand->type));
  operand->constant = data;
  td_element element = td_scalar_cast(td_scalar_int(value), dtype);
  for (size_t i = (size_t)first; data && i < (size_t)(first + count); i++) {
    if (!is_simpler(value, td_scalar_read(dtype, data + i * size))) continue;
    memcpy(data + i * size, &element, size);
    edit->changed = true;
  }
}
