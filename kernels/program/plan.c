#include "kernels/program/plan.h"

#include "kernels/program/lower.h"

/* The plan's arrays while they can still be written. */
typedef struct {
  td_step *steps;
  size_t *slot_bytes;
  td_type *output_types;
  const char **node_names;
  td_element *scalars;
  td_place *places; /* By td_value_id. */
} arrays;

static bool allocate(const td_graph *graph, td_arena *arena, arrays *out) {
  const td_program *program = graph->program;
  *out = (arrays){
      TD_ARENA_NEW(arena, td_step, program->node_count),
      TD_ARENA_NEW(arena, size_t, graph->value_count),
      TD_ARENA_NEW(arena, td_type, program->output_count),
      TD_ARENA_NEW(arena, const char *, program->node_count),
      TD_ARENA_NEW(arena, td_element, program->node_count * TD_MAX_NODE_SCALARS),
      TD_ARENA_NEW(arena, td_place, graph->value_count),
  };
  return out->steps && out->slot_bytes && out->output_types && out->node_names && out->scalars &&
         out->places;
}

/* Gives every value a slot of its own. An input's size is left for its loads to set. */
static void place_values(const td_graph *graph, const arrays *made) {
  const td_program *program = graph->program;
  uint32_t slot = 0;
  for (; slot < program->input_count; slot++) {
    const td_program_input *input = &program->inputs[slot];
    made->places[slot] = (td_place){slot, &graph->values[slot].type, input->strides, input->offset};
  }
  for (size_t i = 0; i < program->output_count; i++) {
    const td_type *type = &graph->values[program->outputs[i]].type;
    made->places[program->outputs[i]] = (td_place){.slot = slot++, .type = type};
    made->output_types[i] = *type;
  }
  for (size_t id = program->input_count; id < graph->value_count; id++) {
    td_place *place = &made->places[id];
    if (!place->type) *place = (td_place){.slot = slot++, .type = &graph->values[id].type};
    made->slot_bytes[place->slot] = td_type_bytes(place->type);
  }
}

static void cover_loads(const td_group *group, size_t *slot_bytes) {
  for (int i = 0; i < group->load_count; i++) {
    const td_view *view = &group->loads[i];
    int64_t last = view->offset;
    for (int axis = 0; axis < group->shape.rank; axis++)
      if (view->strides[axis] > 0) last += view->strides[axis] * (group->shape.extents[axis] - 1);
    size_t bytes = (size_t)(last + 1) * td_dtype_size(view->dtype);
    slot_bytes[view->slot] = TD_MAX(slot_bytes[view->slot], bytes);
  }
}

td_status td_plan_build(const td_graph *graph, td_arena *arena, td_plan *out_plan,
                        const td_element **out_scalars, td_error *err) {
  const td_program *program = graph->program;
  arrays made;
  if (!allocate(graph, arena, &made))
    return td_out_of_memory(err, program->node_count * sizeof(td_step));
  place_values(graph, &made);

  td_group_builder builder;
  builder.scalars = made.scalars;
  builder.scalar_count = 0;
  size_t step_count = 0;
  for (size_t i = 0; i < program->node_count; i++) {
    const td_typed_node *node = &graph->nodes[i];
    made.node_names[i] = node->op->name;
    if (td_shape_count(&node->signature.result.shape) == 0) continue;
    uint8_t value = td_lower_node(&builder, graph, i, made.places);
    td_group_store(&builder, value, made.places[node->first_output].slot);
    td_step *step = &made.steps[step_count++];
    step->kind = TD_STEP_GROUP;
    TD_TRY(td_group_finish(&builder, arena, &step->group, err));
    cover_loads(&step->group, made.slot_bytes);
  }

  *out_plan = (td_plan){
      .steps = made.steps,
      .step_count = step_count,
      .input_count = program->input_count,
      .output_count = program->output_count,
      .slot_count = graph->value_count,
      .slot_bytes = made.slot_bytes,
      .output_types = made.output_types,
      .scalar_count = builder.scalar_count,
      .node_names = made.node_names,
      .node_count = program->node_count,
  };
  *out_scalars = made.scalars;
  return TD_OK;
}

size_t td_plan_bytes(const td_plan *plan, size_t first, size_t end) {
  size_t bytes = 0;
  for (size_t slot = first; slot < end; slot++)
    bytes = td_add_saturating(bytes, plan->slot_bytes[slot]);
  return bytes;
}

td_status td_plan_fault(const td_plan *plan, const td_instr *instr, td_error *err) {
  td_status status =
      td_refuse(err, ARITHMETIC, "%s: %s", plan->node_names[instr->node], instr->op->fault);
  if (plan->node_count > 1) td_error_prefix(err, "node %u", instr->node);
  return status;
}
