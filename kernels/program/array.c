#include "kernels/program/array.h"

#include <string.h>

bool td_array_is_dense(const td_array *array) {
  const td_shape *shape = &array->type.shape;
  int64_t dense[TD_MAX_RANK];
  td_dense_strides(shape, dense);
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->extents[axis] > 1 && array->strides[axis] != dense[axis]) return false;
  return true;
}

void td_array_redraw(td_array *array, const td_shape *shape) {
  array->type.shape = *shape;
  td_dense_strides(shape, array->strides);
}

/* Each new axis must lie inside one run of the old axes that a single stride steps through. */
bool td_array_reshape(td_array *array, const td_shape *shape) {
  const td_shape *from = &array->type.shape;
  int64_t strides[TD_MAX_RANK] = {0}, run = 1, stride = 0;
  int next = from->rank - 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    int64_t extent = shape->extents[axis];
    for (; run % extent != 0; next--) {
      if (from->extents[next] == 1) continue;
      if (run == 1) stride = array->strides[next];
      if (array->strides[next] != stride * run) return false;
      run *= from->extents[next];
    }
    strides[axis] = stride;
    stride *= extent;
    run /= extent;
  }
  array->type.shape = *shape;
  memcpy(array->strides, strides, sizeof strides);
  return true;
}

void td_array_broadcast(td_array *array, const td_shape *shape) {
  while (array->type.shape.rank < shape->rank) td_array_insert_axis(array, 0, 1);
  for (int axis = 0; axis < shape->rank; axis++)
    if (array->type.shape.extents[axis] != shape->extents[axis]) array->strides[axis] = 0;
  array->type.shape = *shape;
}

void td_move_item(int64_t *items, int from, int to) {
  int64_t moved = items[from];
  for (int step = from < to ? 1 : -1; from != to; from += step) items[from] = items[from + step];
  items[to] = moved;
}

void td_array_move_axis(td_array *array, int from, int to) {
  td_move_item(array->type.shape.extents, from, to);
  td_move_item(array->strides, from, to);
}

void td_array_insert_axis(td_array *array, int axis, int64_t extent) {
  int last = array->type.shape.rank++;
  TD_ASSERT(last < TD_MAX_RANK);
  array->type.shape.extents[last] = extent;
  array->strides[last] = 0;
  td_array_move_axis(array, last, axis);
}

void td_array_remove_axis(td_array *array, int axis) {
  td_array_move_axis(array, axis, --array->type.shape.rank);
}

void td_array_split_parts(td_array *array) {
  if (!td_is_complex(array->type.dtype)) return;
  int last = array->type.shape.rank - 1;
  array->type.dtype = td_part_dtype(array->type.dtype);
  array->type.shape.extents[last] *= 2;
  array->offset *= 2;
  for (int axis = 0; axis < last; axis++) array->strides[axis] *= 2;
  array->strides[last] = 1;
}

uint32_t td_arrays_merge_axes(td_array *const *arrays, int count, int end, uint32_t marks) {
  uint32_t kept_marks = 0;
  for (int axis = 0; end-- > 0; marks >>= 1) {
    int64_t extent = arrays[0]->type.shape.extents[axis];
    bool joins = extent > 1 && axis > 0 && (kept_marks >> (axis - 1) & 1) == (marks & 1);
    for (int i = 0; joins && i < count; i++)
      joins = arrays[i]->strides[axis - 1] == arrays[i]->strides[axis] * extent;
    if (extent > 1 && !joins) {
      kept_marks |= (marks & 1) << axis++;
      continue;
    }
    for (int i = 0; i < count; i++) {
      if (joins) arrays[i]->type.shape.extents[axis] *= arrays[i]->type.shape.extents[axis - 1];
      td_array_remove_axis(arrays[i], axis - joins);
    }
  }
  return kept_marks;
}
