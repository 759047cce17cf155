/* The steps of the gathers, the scatters, concat, pad, the scans, the sorts and searchsorted. */
#include "kernels/base/convert.h"
#include "kernels/ops/registry.h"
#include "kernels/program/staging.h"

/* Merges the axes of a routine's result and operands, which have one shape, but leaves one. */
static uint32_t merge_axes(td_routine *routine, uint32_t marks) {
  td_array *arrays[] = {&routine->result, &routine->operands[0], &routine->operands[1]};
  int count = routine->operands[1].given ? 3 : 2;
  marks = td_arrays_merge_axes(arrays, count, routine->result.type.shape.rank, marks);
  for (int i = 0; i < count; i++)
    if (!arrays[i]->type.shape.rank) td_array_insert_axis(arrays[i], 0, 1);
  return marks;
}

/* Gives x and the indices the shape of what is picked. x no longer steps along the indexed axis. */
static void align_with_indices(const td_stage *stage, td_array *x, td_array *indices,
                               td_routine *routine) {
  int axis = TD_MAX(stage->settings->axis, 0);
  routine->indexed.extent = x->type.shape.extents[axis];
  routine->indexed.stride = x->strides[axis];
  td_array_remove_axis(x, axis);
  td_shape shape = indices->type.shape;
  if (stage->op->id == TD_OP_take || stage->op->id == TD_OP_scatter) {
    for (int i = axis; i < x->type.shape.rank; i++)
      td_array_insert_axis(indices, indices->type.shape.rank, 1);
    for (int i = 0; i < shape.rank; i++) td_array_insert_axis(x, axis + i, shape.extents[i]);
    shape = x->type.shape;
  } else {
    td_array_insert_axis(x, axis, 1);
    for (int i = 0; i < shape.rank; i++)
      if (shape.extents[i] == 1) shape.extents[i] = x->type.shape.extents[i];
  }
  td_array_broadcast(x, &shape);
  td_array_broadcast(indices, &shape);
}

static void flatten(td_stage *stage, td_array *x) {
  td_shape flat = {1, {td_shape_count(&x->type.shape)}};
  if (td_array_reshape(x, &flat)) return;
  td_stage_dense(stage, x);
  td_array_redraw(x, &flat);
}

void td_plan_take(td_stage *stage) {
  td_routine routine = {TD_ROUTINE_GATHER, .result = stage->result};
  td_array *x = &routine.operands[0], *indices = &routine.operands[1];
  *x = td_stage_input(stage, 0);
  if (stage->settings->axis == TD_FLATTENED) flatten(stage, x);
  td_stage_strided(stage, x);
  *indices = td_stage_indices(stage, 1);
  align_with_indices(stage, x, indices, &routine);
  merge_axes(&routine, 0);
  td_stage_add(stage, &routine);
}

void td_plan_scatter(td_stage *stage) {
  td_array x = td_stage_input(stage, 0);
  td_stage_copy(stage, &stage->result, &x);
  const td_graph *graph = stage->planner->graph;
  td_value_id given = graph->program->nodes[stage->node].inputs[1];
  if (!td_shape_count(&graph->values[given].type.shape)) return;

  td_routine routine = {TD_ROUTINE_SCATTER, .result = stage->result};
  td_array *updates = &routine.operands[0], *indices = &routine.operands[1];
  if (stage->settings->axis == TD_FLATTENED) flatten(stage, &routine.result);
  *indices = td_stage_indices(stage, 1);
  align_with_indices(stage, &routine.result, indices, &routine);
  const td_shape *shape = &routine.result.type.shape;
  *updates = td_stage_input(stage, 2);
  td_stage_strided(stage, updates);
  td_array_broadcast(updates, shape);
  uint32_t colliding = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    colliding |= (uint32_t)!routine.result.strides[axis] << axis;
  routine.indexed.colliding_axes = merge_axes(&routine, colliding);
  routine.indexed.combine = stage->settings->choice;
  td_stage_add(stage, &routine);
}

/* Puts x into the result, so many elements on from its start. */
static void paste(td_stage *stage, td_array x, int64_t offset) {
  td_routine routine = {TD_ROUTINE_PASTE, .operands = {x}, .result = stage->result};
  td_stage_strided(stage, &routine.operands[0]);
  routine.result.type.shape = x.type.shape;
  routine.result.offset = offset;
  if (stage->channels_last) {
    td_array_move_axis(&routine.operands[0], 1, x.type.shape.rank - 1);
    td_array_move_axis(&routine.result, 1, x.type.shape.rank - 1);
  }
  merge_axes(&routine, 0);
  td_stage_add(stage, &routine);
}

void td_plan_concat(td_stage *stage) {
  size_t count = stage->planner->graph->program->nodes[stage->node].input_count;
  int axis = (uint8_t)stage->settings->axis;
  int64_t start = 0;
  for (size_t i = 0; i < count; i++) {
    td_array part = td_stage_input(stage, i);
    if (!part.type.shape.extents[axis]) continue;
    paste(stage, part, start * stage->result.strides[axis]);
    start += part.type.shape.extents[axis];
    td_stage_release(stage);
  }
}

/* Where the value is in memory or x is nothing, the result is filled and x is pasted over that. */
static void fill_and_paste(td_stage *stage, td_array x) {
  td_array value = td_stage_input(stage, 1);
  if (value.given) {
    td_array_broadcast(&value, &stage->result.type.shape);
    td_stage_copy(stage, &stage->result, &value);
  } else {
    td_stage_fill(stage, &stage->result, td_scalar_int(0));
  }
  if (!td_shape_count(&x.type.shape)) return;
  int64_t offset = 0;
  for (int axis = 0; axis < x.type.shape.rank; axis++)
    offset += stage->settings->before[axis] * stage->result.strides[axis];
  paste(stage, x, offset);
}

void td_plan_pad(td_stage *stage) {
  td_array x = td_stage_input(stage, 0);
  int rank = x.type.shape.rank;
  if (stage->planner->graph->nodes[stage->node].reads[1] != TD_NO_VALUE || !rank ||
      !td_shape_count(&x.type.shape)) {
    fill_and_paste(stage, x);
    return;
  }
  td_stage_strided(stage, &x);
  td_routine routine = {TD_ROUTINE_PAD, .operands = {x}, .result = stage->result,
                        .pad.mode = stage->settings->choice};
  for (int axis = 0; axis < rank; axis++) routine.pad.before[axis] = stage->settings->before[axis];
  if (stage->channels_last) {
    td_array_move_axis(&routine.operands[0], 1, rank - 1);
    td_array_move_axis(&routine.result, 1, rank - 1);
    td_move_item(routine.pad.before, 1, rank - 1);
  }
  /* A value that was left out reads as 0 too. */
  routine.scalar = td_stage_scalar(stage, (td_scalar_source){TD_SCALAR_INPUT, .index = 1});
  td_stage_add(stage, &routine);
}

static void split_around(td_array *array, int axis) {
  const td_shape *shape = &array->type.shape;
  td_shape split = {3, {1, 1, 1}};
  for (int i = 0; i < shape->rank; i++)
    split.extents[(i >= axis) + (i > axis)] *= shape->extents[i];
  td_array_redraw(array, &split);
}

void td_plan_scan(td_stage *stage) {
  td_routine routine = {TD_ROUTINE_SCAN, .operands = {td_stage_input(stage, 0)},
                        .result = stage->result,
                        .scan.multiplies = stage->op->id == TD_OP_cumulative_prod};
  td_array *x = &routine.operands[0];
  if (!td_shape_count(&x->type.shape)) {
    td_stage_fill(stage, &stage->result, td_scalar_int(routine.scan.multiplies));
    return;
  }
  /* Narrow integers are cut down from 64 bits afterwards, which wraps alike. */
  bool widens = td_is_integer(stage->dtype) && stage->dtype != stage->signature->compute_dtype;
  if (widens) {
    if (!td_converts_losslessly(stage->dtype, x->type.dtype)) td_stage_strided(stage, x);
    stage->dtype = stage->signature->compute_dtype;
    routine.result = td_stage_borrow(stage, stage->dtype, &stage->result.type.shape);
  }
  td_stage_dense(stage, x);
  split_around(x, stage->settings->axis);
  split_around(&routine.result, stage->settings->axis);
  td_stage_add(stage, &routine);
  if (widens) td_stage_copy(stage, &stage->result, &routine.result);
}

void td_plan_search(td_stage *stage) {
  td_routine routine = {TD_ROUTINE_SEARCH, .operands = {td_stage_input(stage, 0)},
                        .result = stage->result, .search.right = stage->settings->choice};
  if (!td_shape_count(&routine.operands[0].type.shape)) {
    td_stage_fill(stage, &stage->result, td_scalar_int(0));
    return;
  }
  td_stage_strided(stage, &routine.operands[0]);
  routine.operands[1] = td_stage_input(stage, 1);
  td_stage_dense(stage, &routine.operands[1]);
  td_shape flat = {1, {td_shape_count(&stage->result.type.shape)}};
  td_array_redraw(&routine.operands[1], &flat);
  td_array_redraw(&routine.result, &flat);
  td_stage_add(stage, &routine);
}

void td_plan_sort(td_stage *stage) {
  bool gives_positions = stage->op->id == TD_OP_argsort || stage->op->id == TD_OP_argtopk;
  td_routine routine = {TD_ROUTINE_SORT, .operands = {td_stage_input(stage, 0)},
                        .result = stage->result,
                        .sort = {stage->settings->descending, gives_positions}};
  td_stage_rows(stage, &routine.operands[0], stage->settings->axis, stage->dtype);
  td_stage_rows(stage, &routine.result, stage->settings->axis, stage->result.type.dtype);
  td_stage_add(stage, &routine);
}
