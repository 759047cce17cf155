#include "kernels/program/layout.h"

#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/program/array.h"

td_array td_place_as_array(const td_place *place) {
  td_array array = {true, place->slot, *place->type, .offset = place->offset};
  td_dense_strides(&array.type.shape, array.strides);
  for (int axis = 0; place->strides && axis < array.type.shape.rank; axis++)
    array.strides[axis] = place->strides[axis];
  return array;
}

/* Returns the change of offset. */
static int64_t select_strides(const td_shape *from, const int64_t *strides,
                              const td_signature *signature, int64_t *out_strides) {
  const td_selection *selection = &signature->selection;
  for (int axis = 0; axis < signature->result.shape.rank; axis++) {
    int64_t step = selection->steps[axis];
    out_strides[axis] = step ? step * strides[selection->axes[axis]] : 0;
  }
  int64_t offset = 0, position = selection->first;
  for (int axis = from->rank - 1; axis >= 0; position /= from->extents[axis--])
    offset += position % from->extents[axis] * strides[axis];
  return offset;
}

static td_status keep_strides(td_place *place, const int64_t *strides, td_arena *arena,
                              td_error *err) {
  size_t rank = (size_t)place->type->shape.rank;
  int64_t *kept = TD_ARENA_NEW(arena, int64_t, rank);
  if (!kept) return td_out_of_memory(err, rank * sizeof *kept);
  place->strides = memcpy(kept, strides, rank * sizeof *kept);
  return TD_OK;
}

static td_status place_view(const td_typed_node *node, td_place *places, td_arena *arena,
                            td_error *err) {
  const td_place *source = &places[node->reads[0]];
  td_place *place = &places[node->first_output];
  td_array old = td_place_as_array(source), view = old;
  if (node->op->id != TD_OP_reshape)
    view.offset += select_strides(&old.type.shape, old.strides, &node->signature, view.strides);
  else if (!td_array_reshape(&view, &place->type->shape))
    return TD_OK;
  *place = (td_place){source->slot, place->type, .offset = view.offset,
                      .from_window = source->from_window};
  return keep_strides(place, view.strides, arena, err);
}

/* The value is dense once its axis from has been moved to be axis to. */
static td_status place_moved(td_place *place, int from, int to, td_arena *arena, td_error *err) {
  td_shape moved = place->type->shape;
  int64_t strides[TD_MAX_RANK];
  td_move_item(moved.extents, from, to);
  td_dense_strides(&moved, strides);
  td_move_item(strides, to, from);
  return keep_strides(place, strides, arena, err);
}

/* For a node that can write any layout. It keeps the channels last if a whole operand has them so.
 */
static td_status follow_operands(const td_typed_node *node, bool is_output, td_place *places,
                                 td_arena *arena, td_error *err) {
  td_place *place = &places[node->first_output];
  const td_shape *shape = &place->type->shape;
  for (size_t i = 0; i < node->read_count; i++) {
    if (node->reads[i] == TD_NO_VALUE || !places[node->reads[i]].from_window) continue;
    const td_place *operand = &places[node->reads[i]];
    bool whole = node->op->kind == TD_OP_ROUTINE ? operand->type->shape.rank == shape->rank
                                                 : td_shape_equal(&operand->type->shape, shape);
    place->from_window = true;
    place->channels_last |= !is_output && whole && shape->rank > 2 && operand->strides &&
                            operand->strides[1] == 1 && operand->type->shape.extents[1] > 1;
  }
  return place->channels_last ? place_moved(place, 1, shape->rank - 1, arena, err) : TD_OK;
}

/* Small planes, and those that are mostly margin, are quicker with their channels side by side. */
static bool suits_planes(const td_program *program, const td_typed_node *node,
                         const td_place *places) {
  enum { FEWEST_PIXELS = 384, FEWEST_COLUMNS = 8 };
  if (node->op->id != TD_OP_conv || node->signature.settings.channels_last) return false;
  const td_settings *settings = &node->signature.settings;
  const td_window *window = &settings->window;
  const td_shape *shape = &node->signature.result.shape;
  td_array x = td_place_as_array(&places[node->reads[0]]);
  td_value_id weight = node->reads[1];
  int last = shape->rank - 1;
  if (last > 3 || x.strides[last] != 1 || x.type.shape.extents[1] != settings->groups ||
      shape->extents[1] != settings->groups || window->strides[1] > 1 || window->strides[2] > 1 ||
      (weight < program->input_count && program->inputs[weight].panel_width))
    return false;
  int64_t rows = last == 3 ? shape->extents[2] : 1, columns = shape->extents[last];
  return (window->extents[1] - 1) * window->dilations[1] <= TD_MIN(rows, TD_PLANE_MAX_DOWN) &&
         (window->extents[2] - 1) * window->dilations[2] <= TD_MIN(columns, TD_PLANE_MAX_ACROSS) &&
         window->extents[1] * window->extents[2] <= TD_PLANE_MAX_TAPS &&
         columns >= FEWEST_COLUMNS && rows >= td_ceil_div(FEWEST_PIXELS, columns);
}

/* The result lies as its routine writes it. */
static td_status place_routine(const td_typed_node *node, bool is_output, td_place *places,
                               td_arena *arena, td_error *err) {
  td_place *place = &places[node->first_output];
  const td_settings *settings = &node->signature.settings;
  int last = place->type->shape.rank - 1;
  switch (node->op->id) {
    case TD_OP_conv:
    case TD_OP_max_pool:
    case TD_OP_avg_pool:
      place->from_window = true;
      return settings->channels_last ? TD_OK : place_moved(place, 1, last, arena, err);
    case TD_OP_softmax:
    case TD_OP_log_softmax:
    case TD_OP_sort:
    case TD_OP_argsort:
    case TD_OP_topk:
    case TD_OP_argtopk: return place_moved(place, settings->axis, last, arena, err);
    case TD_OP_attention: /* The heads are usually joined next. */
      return is_output || last < 2 ? TD_OK : place_moved(place, last - 2, last - 1, arena, err);
    case TD_OP_concat:
    case TD_OP_pad: return follow_operands(node, is_output, places, arena, err);
    default: return TD_OK;
  }
}

td_status td_lay_out(const td_graph *graph, bool in_planes, td_arena *arena,
                     const td_place **out_places, td_error *err) {
  const td_program *program = graph->program;
  td_place *places = TD_ARENA_NEW(arena, td_place, graph->value_count);
  bool *is_output = TD_ARENA_NEW(arena, bool, graph->value_count);
  if (!places || !is_output) return td_out_of_memory(err, graph->value_count * sizeof *places);
  for (td_value_id id = 0; id < graph->value_count; id++) {
    places[id] = (td_place){.slot = id, .type = &graph->values[id].type};
    if (id >= program->input_count) continue;
    places[id].strides = program->inputs[id].strides;
    places[id].offset = program->inputs[id].offset;
  }
  for (size_t i = 0; i < program->output_count; i++) is_output[graph->outputs[i]] = true;
  for (const td_typed_node *node = graph->nodes; node < graph->nodes + program->node_count;
       node++) {
    if (!node->needed) continue;
    places[node->first_output].suits_planes = suits_planes(program, node, places);
    if (in_planes && places[node->first_output].suits_planes) continue;
    if (node->op->kind == TD_OP_VIEW && node->reads[0] != TD_NO_VALUE)
      TD_TRY(place_view(node, places, arena, err));
    else if (node->op->kind == TD_OP_ELEMENTWISE)
      TD_TRY(follow_operands(node, is_output[node->first_output], places, arena, err));
    else if (node->op->kind == TD_OP_ROUTINE)
      TD_TRY(place_routine(node, is_output[node->first_output], places, arena, err));
  }
  *out_places = places;
  return TD_OK;
}

bool td_place_is_whole(const td_graph *graph, const td_place *place) {
  td_array array = td_place_as_array(place);
  return td_array_is_dense(&array) && td_shape_count(&array.type.shape) ==
                                          td_shape_count(&graph->values[place->slot].type.shape);
}
