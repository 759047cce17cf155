/* The shape rules of the views, which also say which elements each shows. */
#include <inttypes.h>
#include <string.h>

#include "kernels/ops/rules.h"

static td_shape as_shape(const td_attr_value *list) {
  td_shape shape = {.rank = list->axes.count};
  memcpy(shape.extents, list->axes.items, (size_t)shape.rank * sizeof *shape.extents);
  return shape;
}

static td_status reshape(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *input = &use->operands[0]->type.shape;
  td_shape asked = as_shape(td_use_attr(use, "shape")), shape = asked;
  int open = -1;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.extents[axis] != -1) continue;
    if (open >= 0)
      return td_fail(err, TD_INVALID_ARGUMENT, "shape %s has more than one -1",
                     td_format_shape(&asked).text);
    shape.extents[open = axis] = 1;
  }
  td_type *result = &signature->result;
  TD_TRY(td_type_make(result->dtype, shape.extents, (size_t)shape.rank, result, err));
  int64_t count = td_shape_count(input), known = td_shape_count(&shape);
  if (open >= 0 && count == 0 && known == 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "the -1 in shape %s could stand for any extent",
                   td_format_shape(&asked).text);
  if (open < 0 ? count != known : known == 0 || count % known != 0)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "shape %s has %" PRId64 " elements, and cannot become %s",
                   td_format_shape(input).text, count, td_format_shape(&asked).text);
  if (open >= 0) result->shape.extents[open] = count / known;
  return TD_OK;
}

static void show_axis(td_signature *signature, int axis, int from, int64_t extent, int64_t step) {
  signature->result.shape.extents[axis] = extent;
  signature->selection.axes[axis] = (int8_t)from;
  signature->selection.steps[axis] = extent > 1 ? step : 0;
}

static td_status permute_dims(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *input = &use->operands[0]->type.shape;
  const td_attr_value *axes = td_use_attr(use, "axes");
  if (axes && axes->axes.count != input->rank)
    return td_fail(err, TD_INVALID_ARGUMENT, "axes lists %d axes, and shape %s has %d",
                   axes->axes.count, td_format_shape(input).text, input->rank);
  uint32_t taken = 0;
  signature->result.shape.rank = input->rank;
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t from = axes ? axes->axes.items[axis] : input->rank - 1 - axis;
    TD_TRY(td_axis_take(&from, input, &taken, err));
    show_axis(signature, axis, (int)from, input->extents[from], 1);
  }
  return TD_OK;
}

static td_status broadcast_to(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *input = &use->operands[0]->type.shape;
  td_shape shape = as_shape(td_use_attr(use, "shape"));
  int added = shape.rank - input->rank;
  bool fits = added >= 0;
  signature->result.shape.rank = shape.rank;
  for (int axis = 0; fits && axis < shape.rank; axis++) {
    bool repeats = axis < added || input->extents[axis - added] == 1;
    fits = repeats || input->extents[axis - added] == shape.extents[axis];
    show_axis(signature, axis, repeats ? 0 : axis - added, shape.extents[axis], !repeats);
  }
  if (fits) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "shape %s does not broadcast to %s",
                 td_format_shape(input).text, td_format_shape(&shape).text);
}

/* Going backward, the ends are the last element and the place before the first. */
static int64_t clamp_index(int64_t index, int64_t extent, int64_t step) {
  int64_t low = step < 0 ? -1 : 0;
  if (index < 0) index += extent;
  return TD_MIN(TD_MAX(index, low), extent + low);
}

enum { START, STOP, STEP, AXIS, SLICE_ATTRS }; /* In the row's order. */

static td_status count_slices(const td_use *use, int *out_count, td_error *err) {
  int first = -1;
  *out_count = 0;
  for (int i = 0; i < SLICE_ATTRS; i++) {
    if (!use->attrs[i].given) continue;
    int count = use->attrs[i].axes.count;
    if (first >= 0 && count != *out_count)
      return td_fail(err, TD_INVALID_ARGUMENT, "%s has %d items and %s has %d",
                     use->op->attrs[first].name, *out_count, use->op->attrs[i].name, count);
    first = i;
    *out_count = count;
  }
  return TD_OK;
}

static int64_t item(const td_use *use, int attr, int i, int64_t otherwise) {
  return use->attrs[attr].given ? use->attrs[attr].axes.items[i] : otherwise;
}

static td_status slice(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *input = &use->operands[0]->type.shape;
  int count;
  TD_TRY(count_slices(use, &count, err));
  int64_t strides[TD_MAX_RANK];
  td_dense_strides(input, strides);
  signature->result.shape.rank = input->rank;
  for (int axis = 0; axis < input->rank; axis++)
    show_axis(signature, axis, axis, input->extents[axis], 1);

  uint32_t taken = 0;
  for (int i = 0; i < count; i++) {
    int64_t axis = item(use, AXIS, i, i), step = TD_MAX(item(use, STEP, i, 1), -INT64_MAX);
    TD_TRY(td_axis_take(&axis, input, &taken, err));
    if (!step)
      return td_fail(err, TD_INVALID_ARGUMENT, "the step along axis %" PRId64 " is 0", axis);
    int64_t extent = input->extents[axis];
    int64_t start = clamp_index(item(use, START, i, step < 0 ? INT64_MAX : 0), extent, step);
    int64_t stop = clamp_index(item(use, STOP, i, step < 0 ? INT64_MIN : INT64_MAX), extent, step);
    int64_t span = step < 0 ? start - stop : stop - start;
    int64_t shown = span > 0 ? td_ceil_div(span, step < 0 ? -step : step) : 0;
    show_axis(signature, (int)axis, (int)axis, shown, step);
    if (shown && td_shape_count(input)) signature->selection.first += start * strides[axis];
  }
  return TD_OK;
}

const td_shape_rule td_shape_rule_reshape = {"reshape", reshape};
const td_shape_rule td_shape_rule_permute_dims = {"permute_dims", permute_dims};
const td_shape_rule td_shape_rule_slice = {"slice", slice};
const td_shape_rule td_shape_rule_broadcast_to = {"broadcast_to", broadcast_to};
