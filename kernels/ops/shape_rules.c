#include <inttypes.h>
#include <math.h>

#include "kernels/ops/rules.h"

static td_status broadcast(const td_use *use, td_signature *signature, td_error *err) {
  td_shape *shape = &signature->result.shape;
  *shape = use->operands[0]->type.shape;
  for (int i = 1; i < use->operand_count; i++) {
    const td_shape *other = &use->operands[i]->type.shape;
    if (other->rank && !td_shape_equal(shape, other))
      TD_TRY(td_shape_broadcast(shape, other, shape, err));
  }
  return TD_OK;
}

static td_status need_scalar(const td_use *use, int index, td_error *err) {
  const td_shape *shape = &use->operands[index]->type.shape;
  if (shape->rank == 0) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "input %s must be a scalar (rank 0 or an untyped number), got shape %s",
                 use->op->inputs[index].name, td_format_shape(shape).text);
}

static td_status tensor_scalar(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(need_scalar(use, 1, err));
  return broadcast(use, signature, err);
}

static td_status scalars(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(need_scalar(use, 0, err));
  return tensor_scalar(use, signature, err);
}

td_status td_check_broadcasts(const td_use *use, int input, const td_shape *shape, td_error *err) {
  if (input >= use->operand_count || !use->operands[input]) return TD_OK;
  const td_shape *given = &use->operands[input]->type.shape;
  td_shape both;
  if (td_shape_broadcast(shape, given, &both, err) == TD_OK && td_shape_equal(&both, shape))
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "input %s has shape %s, which does not broadcast to %s",
                 use->op->inputs[input].name, td_format_shape(given).text,
                 td_format_shape(shape).text);
}

td_status td_axis_take(int64_t *axis, const td_shape *shape, uint32_t *mask, td_error *err) {
  if (*axis < -shape->rank || *axis >= shape->rank)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "axis %" PRId64 " is out of range for rank %d (shape %s)", *axis, shape->rank,
                   td_format_shape(shape).text);
  if (*axis < 0) *axis += shape->rank;
  if (*mask >> *axis & 1)
    return td_fail(err, TD_INVALID_ARGUMENT, "axis %" PRId64 " is repeated", *axis);
  *mask |= 1u << *axis;
  return TD_OK;
}

static td_status axis_mask(const td_attr_value *axes, const td_shape *shape, uint32_t *out_mask,
                           td_error *err) {
  *out_mask = axes ? 0 : (1u << shape->rank) - 1;
  for (int i = 0; axes && i < axes->axes.count; i++) {
    int64_t axis = axes->axes.items[i];
    TD_TRY(td_axis_take(&axis, shape, out_mask, err));
  }
  return TD_OK;
}

static td_status reduce(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *input = &use->operands[0]->type.shape;
  TD_TRY(axis_mask(td_use_attr(use, "axis"), input, &signature->reduced_axes, err));

  const td_attr_value *keepdims = td_use_attr(use, "keepdims");
  bool needs_element =
      use->op->needs_element || (use->op->averages && !td_is_floating(signature->compute_dtype));
  td_shape *shape = &signature->result.shape;
  shape->rank = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    if (!(signature->reduced_axes >> axis & 1))
      shape->extents[shape->rank++] = input->extents[axis];
    else if (input->extents[axis] == 0 && needs_element)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "axis %d of shape %s is empty, and there is no %s result over nothing", axis,
                     td_format_shape(input).text, td_dtype_name(signature->result.dtype));
    else if (keepdims && keepdims->flag)
      shape->extents[shape->rank++] = 1;
  }
  return TD_OK;
}

static td_status reduce_one(const td_use *use, td_signature *signature, td_error *err) {
  const td_attr_value *axes = td_use_attr(use, "axis");
  if (axes && axes->axes.count != 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "takes one axis or no axis attribute, got a list of %d", axes->axes.count);
  return reduce(use, signature, err);
}

static td_status spread(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(reduce(use, signature, err));
  const td_shape *input = &use->operands[0]->type.shape;
  double count = 1;
  for (int axis = 0; axis < input->rank; axis++)
    if (signature->reduced_axes >> axis & 1) count *= (double)input->extents[axis];
  double divisor =
      count - td_scalar_read(TD_F64, td_scalar_cast(use->attrs[0].number, TD_F64).bytes).f;
  signature->number_attrs[TD_SPREAD_DIVISOR] =
      td_scalar_cast(td_scalar_float(divisor > 0 ? divisor : NAN), signature->compute_dtype);
  return TD_OK;
}

const td_shape_rule td_shape_rule_spread = {"reduce", spread};
const td_shape_rule td_shape_rule_broadcast = {"broadcast", broadcast};
const td_shape_rule td_shape_rule_tensor_scalar = {"tensor_scalar", tensor_scalar};
const td_shape_rule td_shape_rule_scalars = {"scalars", scalars};
const td_shape_rule td_shape_rule_reduce = {"reduce", reduce};
const td_shape_rule td_shape_rule_reduce_one = {"reduce_one", reduce_one};
