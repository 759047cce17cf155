/* Makes a plan from what layout.c, fuse.c and slots.c decide. Every pass is linear in the nodes. */
#include "kernels/program/plan.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/program/lower.h"
#include "kernels/program/planner.h"

static uint8_t load(td_planner *at, td_value_id id) {
  td_place place = at->places[id];
  place.slot = at->slots.of[place.slot];
  return td_group_load(&at->builder, &place);
}

td_status td_planner_add_group(td_planner *at, td_error *err) {
  TD_ASSERT(at->step_count < at->most_steps);
  td_step *step = &at->steps[at->step_count++];
  step->kind = TD_STEP_GROUP;
  TD_TRY(td_group_finish(&at->builder, at->arena, &step->group, err));
  td_slots_cover(&at->slots, &step->group);
  for (int i = 0; i < step->group.instr_count; i++) {
    const td_instr *instr = &step->group.instrs[i];
    if (instr->code == TD_INSTR_APPLY && instr->op->fault && !td_is_floating(instr->dtype))
      at->trusts_elements = true;
  }
  return TD_OK;
}

static void add_member(td_planner *at, uint32_t node) {
  const td_typed_node *typed = &at->graph->nodes[node];
  uint8_t tensors[TD_MAX_OP_INPUTS] = {0};
  at->builder.node = node;
  for (int i = 0; i < TD_MAX_OP_INPUTS; i++) {
    td_value_id id = typed->reads[i];
    if (id == TD_NO_VALUE) continue;
    if (!at->in_group[id]) at->in_group[id] = load(at, id) + 1;
    tensors[i] = at->in_group[id] - 1;
  }
  td_value_id id = typed->first_output;
  uint8_t value = td_lower_node(&at->builder, at->graph, node, tensors);
  at->in_group[id] = value + 1;
  if (at->fusion.values[id].stored)
    td_group_store(&at->builder, value,
                   td_slots_take(&at->slots, id, td_type_bytes(&typed->signature.result)));
}

static td_status add_group(td_planner *at, uint32_t root, td_error *err) {
  const td_fused_node *nodes = at->fusion.nodes, *group = &nodes[root];
  uint32_t reduced_axes;
  const td_shape *shape = td_node_domain(at->graph, root, &reduced_axes);
  td_group_begin(&at->builder, shape, reduced_axes);
  for (uint32_t node = group->first; node != TD_NO_NODE; node = nodes[node].next)
    add_member(at, node);
  for (uint32_t node = group->first; node != TD_NO_NODE; node = nodes[node].next)
    at->in_group[at->graph->nodes[node].first_output] = 0;
  if (at->places[at->graph->nodes[root].first_output].channels_last)
    td_group_put_channels_last(&at->builder);
  /* Only now, so that no store takes the slot of one of the group's own loads. */
  for (int i = 0; i < group->load_count; i++) {
    td_value_id owner = at->places[group->loads[i]].slot;
    at->in_group[group->loads[i]] = 0;
    if (at->fusion.values[owner].last_user == root) td_slots_give_back(&at->slots, owner);
  }
  return td_planner_add_group(at, err);
}

/* An output is computed in place, unless it is an input, a repeat, or part of another value. */
static void claim_output(td_planner *at, size_t output) {
  const td_program *program = at->graph->program;
  const td_place *place = &at->places[at->graph->outputs[output]];
  uint32_t slot = (uint32_t)(program->input_count + output);
  at->slots.bytes[slot] = td_value_bytes(at->graph, at->graph->outputs[output]);
  if (at->slots.of[place->slot] == TD_NO_SLOT && td_place_is_whole(at->graph, place))
    at->slots.of[place->slot] = slot;
}

static td_status copy_output(td_planner *at, size_t output, td_error *err) {
  td_value_id id = at->graph->outputs[output];
  uint32_t slot = (uint32_t)(at->graph->program->input_count + output);
  size_t bytes = at->slots.bytes[slot];
  td_place from = at->places[id];
  from.slot = at->slots.of[from.slot];
  if (!bytes || from.slot == slot) return TD_OK;
  td_type words = {TD_U64, {1, {(int64_t)(bytes / sizeof(uint64_t))}}};
  if (td_unknown_axis(at->graph, id) >= 0) from.type = &words; /* So that the extent comes too. */
  td_group_begin(&at->builder, &from.type->shape, 0);
  uint8_t value = td_group_load(&at->builder, &from);
  td_group_store(&at->builder, td_group_cast(&at->builder, value, from.type->dtype), slot);
  return td_planner_add_group(at, err);
}

static td_status add_steps(td_planner *at, td_arena *scratch, td_error *err) {
  const td_graph *graph = at->graph;
  const td_program *program = graph->program;
  TD_TRY(td_lay_out(graph, at->in_planes, scratch, &at->places, err));
  TD_TRY(td_fuse(graph, at->places, scratch, &at->fusion, err));
  TD_TRY(td_slots_init(&at->slots, graph, at->fusion.routine_step_count, scratch, err));
  size_t most_steps = at->most_steps =
      at->fusion.group_count + at->fusion.routine_step_count + program->output_count;
  at->steps = TD_ARENA_NEW(scratch, td_step, most_steps);
  at->in_group = TD_ARENA_NEW(scratch, uint8_t, graph->value_count);
  const td_scalar_source *earlier = at->builder.scalars;
  size_t earlier_count = at->builder.scalar_count;
  at->builder.scalars =
      TD_ARENA_NEW(at->arena, td_scalar_source, earlier_count + at->fusion.scalar_count);
  if (!at->steps || !at->in_group || !at->builder.scalars)
    return td_out_of_memory(err, most_steps * sizeof(td_step));
  if (earlier_count) memcpy(at->builder.scalars, earlier, earlier_count * sizeof *earlier);

  for (size_t i = 0; i < program->output_count; i++) claim_output(at, i);
  for (uint32_t node = 0; node < program->node_count; node++) {
    if (!at->fusion.nodes[node].is_root) continue;
    bool is_routine = graph->nodes[node].op->kind == TD_OP_ROUTINE;
    TD_TRY(is_routine ? td_planner_add_routine(at, node, err) : add_group(at, node, err));
  }
  for (size_t i = 0; i < program->output_count; i++) TD_TRY(copy_output(at, i, err));
  return TD_OK;
}

static td_status list_unknown_axes(const td_planner *at, td_plan *plan, td_error *err) {
  int8_t *axes = NULL;
  for (size_t i = 0; i < plan->output_count; i++) {
    int axis = td_unknown_axis(at->graph, at->graph->outputs[i]);
    if (axis < 0) continue;
    if (!axes) {
      if (!(axes = TD_ARENA_NEW(at->arena, int8_t, plan->output_count)))
        return td_out_of_memory(err, plan->output_count);
      plan->unknown_axes = memset(axes, -1, plan->output_count);
    }
    axes[i] = (int8_t)axis;
  }
  return TD_OK;
}

/* Moves what was built to the plan's own arena. */
static td_status gather(const td_planner *at, td_plan *out_plan, td_error *err) {
  const td_program *program = at->graph->program;
  td_step *steps = TD_ARENA_NEW(at->arena, td_step, at->step_count);
  size_t *slot_bytes = TD_ARENA_NEW(at->arena, size_t, at->slots.count);
  td_type *output_types = TD_ARENA_NEW(at->arena, td_type, program->output_count);
  const char **node_names = TD_ARENA_NEW(at->arena, const char *, program->node_count);
  if (!steps || !slot_bytes || !output_types || !node_names)
    return td_out_of_memory(err, at->step_count * sizeof *steps);
  for (size_t i = 0; i < program->output_count; i++)
    output_types[i] = at->graph->values[at->graph->outputs[i]].type;
  for (size_t i = 0; i < program->node_count; i++) node_names[i] = at->graph->nodes[i].op->name;
  *out_plan = (td_plan){
      .steps = memcpy(steps, at->steps, at->step_count * sizeof *steps),
      .step_count = at->step_count,
      .input_count = program->input_count,
      .output_count = program->output_count,
      .slot_count = at->slots.count,
      .slot_bytes = memcpy(slot_bytes, at->slots.bytes, at->slots.count * sizeof *slot_bytes),
      .output_types = output_types,
      .scalar_sources = at->builder.scalars,
      .scalar_count = at->builder.scalar_count,
      .node_names = node_names,
      .node_count = program->node_count,
      .trusts_elements = at->trusts_elements,
  };
  return list_unknown_axes(at, out_plan, err);
}

/* Its scalars follow the plan's own in one list, which both then have. */
static td_status add_plan_in_planes(td_planner *at, td_arena *scratch, td_plan *plan,
                                    td_error *err) {
  bool wanted = false;
  for (td_value_id id = 0; id < at->graph->value_count; id++) wanted |= at->places[id].suits_planes;
  if (!wanted) return TD_OK;
  td_plan *other = TD_ARENA_NEW(at->arena, td_plan, 1);
  if (!other) return td_out_of_memory(err, sizeof *other);
  *at = (td_planner){at->graph, at->arena, .builder = at->builder, .in_planes = true};
  TD_TRY(add_steps(at, scratch, err));
  TD_TRY(gather(at, other, err));
  plan->scalar_sources = other->scalar_sources, plan->scalar_count = other->scalar_count;
  plan->in_planes = other;
  return TD_OK;
}

td_status td_plan_build(const td_graph *graph, td_arena *arena, td_plan *out_plan,
                        const td_element **out_scalars, td_error *err) {
  char first[4096];
  td_arena scratch;
  td_arena_init(&scratch, first, sizeof first, SIZE_MAX);
  scratch.may_take = arena->may_take;
  scratch.owner = arena->owner;
  td_planner at = {.graph = graph, .arena = arena};
  td_status status = add_steps(&at, &scratch, err);
  if (status == TD_OK) status = gather(&at, out_plan, err);
  if (status == TD_OK) status = add_plan_in_planes(&at, &scratch, out_plan, err);
  td_arena_free(&scratch);
  TD_TRY(status);
  return out_scalars ? td_plan_scalars(out_plan, graph, arena, out_scalars, err) : TD_OK;
}

td_status td_plan_scalars(const td_plan *plan, const td_graph *graph, td_arena *arena,
                          const td_element **out_scalars, td_error *err) {
  static const td_element none;
  *out_scalars = &none;
  if (!plan->scalar_count) return TD_OK;
  td_element *scalars = TD_ARENA_NEW(arena, td_element, plan->scalar_count);
  if (!scalars) return td_out_of_memory(err, plan->scalar_count * sizeof *scalars);
  for (size_t i = 0; i < plan->scalar_count; i++) {
    const td_scalar_source *source = &plan->scalar_sources[i];
    const td_signature *signature = &graph->nodes[source->node].signature;
    scalars[i] = source->from == TD_SCALAR_INPUT  ? signature->weak_inputs[source->index]
                 : source->from == TD_SCALAR_ATTR ? signature->number_attrs[source->index]
                                                  : source->constant;
  }
  *out_scalars = scalars;
  return TD_OK;
}

td_type td_plan_output_type(const td_plan *plan, size_t output, const void *slot) {
  td_type type = plan->output_types[output];
  int axis = td_plan_unknown_axis(plan, output);
  if (axis >= 0 && type.shape.extents[axis])
    memcpy(&type.shape.extents[axis], (const char *)slot + td_extent_offset(&type),
           sizeof(int64_t));
  return type;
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

td_status td_plan_index_fault(const td_plan *plan, const td_routine *routine, int64_t index,
                              td_error *err) {
  td_status status =
      td_refuse(err, BAD_INDEX, "%s: index %" PRId64 " is outside an axis of extent %" PRId64,
                plan->node_names[routine->node], index, routine->indexed.extent);
  if (plan->node_count > 1) td_error_prefix(err, "node %u", routine->node);
  return status;
}
