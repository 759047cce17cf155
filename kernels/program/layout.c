#include "kernels/program/layout.h"

#include "kernels/ops/registry.h"

/* Each new axis must lie inside one run of the old axes that a single stride steps through. */
static bool reshape_strides(const td_shape *from, const int64_t *strides, const td_shape *to,
                            int64_t *out_strides) {
  int64_t run = 1, stride = 0;
  int next = from->rank - 1;
  for (int axis = to->rank - 1; axis >= 0; axis--) {
    int64_t extent = to->extents[axis];
    for (; run % extent != 0; next--) {
      if (from->extents[next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return false;
      run *= from->extents[next];
    }
    out_strides[axis] = stride;
    stride *= extent;
    run /= extent;
  }
  return true;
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

static td_status place_view(const td_typed_node *node, td_place *places, td_arena *arena,
                            td_error *err) {
  const td_place *source = &places[node->reads[0]];
  td_place *place = &places[node->first_output];
  const td_shape *from = &source->type->shape, *to = &place->type->shape;
  int64_t dense[TD_MAX_RANK], offset = source->offset;
  td_dense_strides(from, dense);
  const int64_t *old = source->strides ? source->strides : dense;
  int64_t *strides = TD_ARENA_NEW(arena, int64_t, (size_t)to->rank);
  if (!strides) return td_out_of_memory(err, sizeof dense);
  if (node->op->id != TD_OP_reshape)
    offset += select_strides(from, old, &node->signature, strides);
  else if (!reshape_strides(from, old, to, strides))
    return TD_OK;
  *place = (td_place){source->slot, place->type, strides, offset};
  return TD_OK;
}

td_status td_lay_out(const td_graph *graph, td_arena *arena, const td_place **out_places,
                     td_error *err) {
  const td_program *program = graph->program;
  td_place *places = TD_ARENA_NEW(arena, td_place, graph->value_count);
  if (!places) return td_out_of_memory(err, graph->value_count * sizeof *places);
  for (td_value_id id = 0; id < graph->value_count; id++) {
    places[id] = (td_place){.slot = id, .type = &graph->values[id].type};
    if (id >= program->input_count) continue;
    places[id].strides = program->inputs[id].strides;
    places[id].offset = program->inputs[id].offset;
  }
  for (const td_typed_node *node = graph->nodes; node < graph->nodes + program->node_count; node++)
    if (node->needed && node->op->kind == TD_OP_VIEW && node->reads[0] != TD_NO_VALUE)
      TD_TRY(place_view(node, places, arena, err));
  *out_places = places;
  return TD_OK;
}

bool td_place_is_whole(const td_graph *graph, const td_place *place) {
  const td_shape *shape = &place->type->shape;
  int64_t dense[TD_MAX_RANK];
  td_dense_strides(shape, dense);
  for (int axis = 0; place->strides && axis < shape->rank; axis++)
    if (shape->extents[axis] > 1 && place->strides[axis] != dense[axis]) return false;
  return td_shape_count(shape) == td_shape_count(&graph->values[place->slot].type.shape);
}
