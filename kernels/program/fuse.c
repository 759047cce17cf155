#include "kernels/program/fuse.h"

#include "kernels/program/lower.h"

/* Lowers the node by itself, to count its instructions apart from the loads. */
static int measure(const td_graph *graph, uint32_t node, size_t *scalar_count) {
  td_scalar_source scalars[TD_MAX_NODE_SCALARS];
  td_group_builder builder;
  builder.scalars = scalars;
  builder.scalar_count = builder.node = 0;
  uint32_t reduced_axes;
  const td_shape *shape = td_node_domain(graph, node, &reduced_axes);
  td_group_begin(&builder, shape, reduced_axes);
  uint8_t tensors[TD_MAX_OP_INPUTS] = {0};
  for (int i = 0; i < TD_MAX_OP_INPUTS; i++) {
    td_value_id id = graph->nodes[node].reads[i];
    if (id != TD_NO_VALUE)
      tensors[i] = td_group_load(&builder, &(td_place){.type = &graph->values[id].type});
  }
  td_lower_node(&builder, graph, node, tensors);
  *scalar_count += builder.scalar_count;
  int count = builder.group.instr_count - builder.group.load_count;
  for (int i = 0; i < builder.group.instr_count; i++)
    count += builder.instrs[i].code == TD_INSTR_SCALAR && builder.instrs[i].dtype == TD_C128;
  return count;
}

static int find_load(const td_fused_node *group, td_value_id id) {
  int i = 0;
  while (i < group->load_count && group->loads[i] != id) i++;
  return i;
}

/* Adds a node before the group's others. Returns false, and leaves the group in no state to keep,
 * if that passes a limit. */
static bool add_first(td_fused_node *group, const td_typed_node *node, int instrs, bool stored) {
  int own = find_load(group, node->first_output);
  if (own < group->load_count) group->loads[own] = group->loads[--group->load_count];
  for (int i = 0; i < TD_MAX_OP_INPUTS; i++) {
    td_value_id id = node->reads[i];
    if (id == TD_NO_VALUE || find_load(group, id) < group->load_count) continue;
    if (group->load_count == TD_GROUP_MAX_LOADS) return false;
    group->loads[group->load_count++] = id;
  }
  group->has_positions |= node->op->form == TD_FORM_CREATION;
  int loads = group->load_count + group->has_positions;
  group->instr_count += instrs;
  group->store_count += stored;
  return loads <= TD_GROUP_MAX_LOADS && group->instr_count + loads <= TD_GROUP_MAX_INSTRS &&
         group->store_count <= TD_GROUP_MAX_STORES;
}

/* A group's stores all lie in the order of its root's axes. */
static bool lie_alike(const td_place *a, const td_place *b) {
  return a->channels_last == b->channels_last &&
         (!a->channels_last || a->type->shape.rank == b->type->shape.rank);
}

static bool may_join(const td_graph *graph, const td_place *places, const td_typed_node *node,
                     const td_fused_value *value) {
  bool is_elementwise = node->op->kind == TD_OP_ELEMENTWISE || node->reads[0] == TD_NO_VALUE;
  if (graph->program->unfused || !is_elementwise || value->viewed ||
      value->first_user == TD_NO_NODE)
    return false;
  const td_typed_node *root = &graph->nodes[value->first_user];
  if (root->op->kind == TD_OP_ROUTINE ||
      (value->stored && !lie_alike(&places[node->first_output], &places[root->first_output])))
    return false;
  uint32_t reduced_axes;
  const td_shape *shape = td_node_domain(graph, value->first_user, &reduced_axes);
  return td_shape_count(shape) == td_shape_count(&node->signature.result.shape) &&
         !(reduced_axes && value->stored);
}

/* The groups of all later nodes are settled. Returns the root of this one's. */
static uint32_t choose_group(const td_graph *graph, const td_place *places, uint32_t index,
                             td_fusion *fusion) {
  const td_typed_node *node = &graph->nodes[index];
  td_fused_value *value = &fusion->values[node->first_output];
  if (node->op->kind == TD_OP_ROUTINE) {
    fusion->nodes[index].is_root = true;
    /* An operand may be filled or cast, and then copied or pasted. The longest of the others,
     * unique_values of complex numbers, takes ten steps. */
    fusion->routine_step_count += 2 * node->read_count + 2;
    fusion->scalar_count += TD_MAX_NODE_SCALARS;
    return index;
  }
  int instrs = measure(graph, index, &fusion->scalar_count);
  value->stored |= value->first_user != value->last_user;
  if (may_join(graph, places, node, value)) {
    td_fused_node *group = &fusion->nodes[value->first_user], grown = *group;
    if (add_first(&grown, node, instrs, value->stored)) {
      fusion->nodes[index].next = grown.first;
      grown.first = index;
      *group = grown;
      return value->first_user;
    }
  }
  value->stored = true;
  fusion->nodes[index] = (td_fused_node){TD_NO_NODE, .is_root = true, .first = index};
  TD_ASSERT(add_first(&fusion->nodes[index], node, instrs, true));
  fusion->group_count++;
  return index;
}

td_status td_fuse(const td_graph *graph, const td_place *places, td_arena *arena,
                  td_fusion *out_fusion, td_error *err) {
  const td_program *program = graph->program;
  td_fusion fusion = {.nodes = TD_ARENA_NEW(arena, td_fused_node, program->node_count),
                      .values = TD_ARENA_NEW(arena, td_fused_value, graph->value_count)};
  if (!fusion.nodes || !fusion.values)
    return td_out_of_memory(err, program->node_count * sizeof *fusion.nodes);
  for (size_t id = 0; id < graph->value_count; id++) fusion.values[id].first_user = TD_NO_NODE;
  for (size_t i = 0; i < program->output_count; i++)
    fusion.values[places[graph->outputs[i]].slot] =
        (td_fused_value){TD_NO_NODE, TD_NO_NODE, .stored = true};

  for (uint32_t index = (uint32_t)program->node_count; index-- > 0;) {
    const td_typed_node *node = &graph->nodes[index];
    if (!node->needed || places[node->first_output].slot != node->first_output) continue;
    uint32_t root = choose_group(graph, places, index, &fusion);
    for (size_t i = 0; i < node->read_count; i++) {
      if (node->reads[i] == TD_NO_VALUE) continue;
      td_value_id owner = places[node->reads[i]].slot;
      td_fused_value *value = &fusion.values[owner];
      value->viewed |= owner != node->reads[i];
      value->first_user = TD_MIN(value->first_user, root);
      value->last_user = TD_MAX(value->last_user, root);
    }
  }
  *out_fusion = fusion;
  return TD_OK;
}
