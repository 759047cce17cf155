#include "kernels/program/group.h"

#include <string.h>

#include "kernels/program/array.h"

void td_group_begin(td_group_builder *builder, const td_shape *shape, uint32_t reduced_axes) {
  builder->group = (td_group){.shape = *shape, .reduced_axes = reduced_axes, .reduce_at = -1};
}

static uint8_t add(td_group_builder *builder, td_instr instr) {
  TD_ASSERT(builder->group.instr_count < TD_GROUP_MAX_INSTRS);
  instr.node = builder->node;
  builder->instrs[builder->group.instr_count] = instr;
  return (uint8_t)builder->group.instr_count++;
}

uint8_t td_group_load(td_group_builder *builder, const td_place *place) {
  td_group *group = &builder->group;
  const td_shape *shape = &place->type->shape;
  int64_t dense[TD_MAX_RANK];
  const int64_t *strides = place->strides;
  if (!strides) {
    td_dense_strides(shape, dense);
    strides = dense;
  }

  TD_ASSERT(group->load_count < TD_GROUP_MAX_LOADS);
  td_view *view = &builder->loads[group->load_count];
  *view = (td_view){.slot = place->slot, .dtype = place->type->dtype, .offset = place->offset};
  int missing = group->shape.rank - shape->rank;
  for (int axis = 0; axis < shape->rank; axis++)
    view->strides[missing + axis] = shape->extents[axis] == 1 ? 0 : strides[axis];
  return add(builder, (td_instr){TD_INSTR_LOAD, view->dtype, .index = group->load_count++});
}

uint8_t td_group_position(td_group_builder *builder) {
  for (int i = 0; i < builder->group.instr_count; i++) {
    const td_instr *done = &builder->instrs[i];
    if (done->code == TD_INSTR_LOAD && builder->loads[done->index].slot == TD_POSITIONS)
      return (uint8_t)i;
  }
  return td_group_load(builder,
                       &(td_place){TD_POSITIONS, .type = &(td_type){TD_U64, builder->group.shape}});
}

uint8_t td_group_constant(td_group_builder *builder, td_dtype dtype, td_scalar value) {
  return td_group_scalar(builder, dtype,
                         (td_scalar_source){.constant = td_scalar_cast(value, dtype)});
}

uint8_t td_group_scalar(td_group_builder *builder, td_dtype dtype, td_scalar_source source) {
  source.node = builder->node;
  builder->scalars[builder->scalar_count] = source;
  return add(builder, (td_instr){TD_INSTR_SCALAR, dtype, .index = builder->scalar_count++});
}

uint8_t td_group_cast(td_group_builder *builder, uint8_t value, td_dtype dtype) {
  const td_instr *from = &builder->instrs[value];
  /* A stored bool may be any byte, and every other bool value is 0 or 1. */
  bool raw_bool = dtype == TD_BOOL && from->code == TD_INSTR_LOAD;
  if (from->dtype == dtype && !raw_bool) return value;
  for (int i = value + 1; i < builder->group.instr_count; i++) {
    const td_instr *done = &builder->instrs[i];
    if (done->code == TD_INSTR_CAST && done->args[0] == value && done->dtype == dtype)
      return (uint8_t)i;
  }
  return add(builder, (td_instr){TD_INSTR_CAST, dtype, .args = {value}});
}

uint8_t td_group_apply(td_group_builder *builder, const td_op *op, const uint8_t *args) {
  td_instr instr = {TD_INSTR_APPLY, builder->instrs[args[0]].dtype, .op = op};
  memcpy(instr.args, args, (size_t)op->arity);
  return add(builder, instr);
}

uint8_t td_group_reduce(td_group_builder *builder, const td_op *op, uint8_t value) {
  td_dtype dtype = op->picks_index ? TD_I64 : builder->instrs[value].dtype;
  builder->group.reduce_at = builder->group.instr_count;
  return add(builder, (td_instr){TD_INSTR_REDUCE, dtype, .args = {value}, .op = op});
}

void td_group_store(td_group_builder *builder, uint8_t value, uint32_t slot) {
  TD_ASSERT(builder->group.store_count < TD_GROUP_MAX_STORES);
  builder->group.stores[builder->group.store_count++] = (td_store){slot, value};
}

void td_group_put_channels_last(td_group_builder *builder) {
  td_shape *shape = &builder->group.shape;
  td_move_item(shape->extents, 1, shape->rank - 1);
  for (int i = 0; i < builder->group.load_count; i++)
    td_move_item(builder->loads[i].strides, 1, shape->rank - 1);
}

/* Drops axes of extent 1, and joins neighbours that are both kept or both reduced and that every
 * load steps through as one. Row-major order stays as it was. */
static void merge_axes(td_group *group, td_view *loads) {
  td_shape *shape = &group->shape;
  uint32_t reduced_axes = 0;
  int rank = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t extent = shape->extents[axis];
    if (extent == 1) continue;
    uint32_t reduced = group->reduced_axes >> axis & 1;
    bool joins = rank > 0 && (reduced_axes >> (rank - 1) & 1) == reduced;
    for (int i = 0; joins && i < group->load_count; i++)
      joins = loads[i].strides[rank - 1] == loads[i].strides[axis] * extent;
    if (!joins) shape->extents[rank++] = 1;
    shape->extents[rank - 1] *= extent;
    reduced_axes |= reduced << (rank - 1);
    for (int i = 0; i < group->load_count; i++) loads[i].strides[rank - 1] = loads[i].strides[axis];
  }
  shape->rank = rank;
  group->reduced_axes = reduced_axes;
}

td_status td_group_finish(td_group_builder *builder, td_arena *arena, td_group *out_group,
                          td_error *err) {
  td_group *group = &builder->group;
  merge_axes(group, builder->loads);
  td_instr *instrs = TD_ARENA_NEW(arena, td_instr, group->instr_count);
  td_view *loads = TD_ARENA_NEW(arena, td_view, group->load_count);
  if (!instrs || !loads) return td_out_of_memory(err, sizeof *instrs * group->instr_count);
  group->instrs = memcpy(instrs, builder->instrs, sizeof *instrs * group->instr_count);
  group->loads = memcpy(loads, builder->loads, sizeof *loads * group->load_count);
  *out_group = *group;
  return TD_OK;
}

td_split td_group_split(const td_group *group) {
  td_split split = {1, 1, 1};
  for (int axis = 0; axis < group->shape.rank; axis++) {
    int64_t extent = group->shape.extents[axis];
    if (group->reduced_axes >> axis & 1)
      split.reduced *= extent;
    else if (group->reduced_axes >> axis)
      split.outer *= extent;
    else
      split.inner *= extent;
  }
  return split;
}
