/* The shape rules of the routine ops that work along an axis, or move elements about. */
#include <inttypes.h>

#include "kernels/ops/rules.h"

static td_status set_axis(const td_use *use, int64_t absent, td_signature *signature,
                          td_error *err) {
  int64_t axis = td_use_integer(use, "axis", absent);
  uint32_t taken = 0;
  signature->result.shape = use->operands[0]->type.shape;
  TD_TRY(td_axis_take(&axis, &signature->result.shape, &taken, err));
  signature->settings.axis = (int8_t)axis;
  return TD_OK;
}

static td_status lengthen(td_signature *signature, int axis, int64_t more, td_error *err) {
  int64_t *extent = &signature->result.shape.extents[axis];
  if (!__builtin_add_overflow(*extent, more, extent)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "the result's axis %d overflows 64 bits", axis);
}

static td_status along_axis(const td_use *use, td_signature *signature, td_error *err) {
  signature->settings.descending = td_use_flag(use, "descending", false);
  return set_axis(use, -1, signature, err);
}

static td_status topk(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(set_axis(use, -1, signature, err));
  signature->settings.descending = td_use_flag(use, "largest", true);
  td_shape *shape = &signature->result.shape;
  int64_t k = td_use_integer(use, "k", 0), *extent = &shape->extents[signature->settings.axis];
  if (k < 0 || k > *extent)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "k must be from 0 to %" PRId64 " along axis %d of shape %s, got %" PRId64,
                   *extent, signature->settings.axis, td_format_shape(shape).text, k);
  *extent = k;
  return TD_OK;
}

static td_status search(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *sorted = &use->operands[0]->type.shape;
  signature->result.shape = use->operands[1]->type.shape;
  signature->settings.choice = td_use_choice(use, "side");
  if (sorted->rank == 1) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "input x1 must be a vector, got shape %s",
                 td_format_shape(sorted).text);
}

static td_status scan(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape;
  if (x->rank > 1 && !td_use_attr(use, "axis"))
    return td_fail(err, TD_INVALID_ARGUMENT, "attribute axis is required for shape %s",
                   td_format_shape(x).text);
  TD_TRY(set_axis(use, 0, signature, err));
  return lengthen(signature, signature->settings.axis, td_use_flag(use, "include_initial", false),
                  err);
}

/* The result's shape is that of the elements that are picked, each from so many. */
static td_status check_picks(const td_use *use, int64_t extent, td_signature *signature,
                             td_error *err) {
  td_type *picks = &signature->result;
  if (extent) return TD_OK;
  TD_TRY(td_type_make(picks->dtype, picks->shape.extents, (size_t)picks->shape.rank, picks, err));
  if (!td_shape_count(&picks->shape)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "every index is outside the empty axis of shape %s",
                 td_format_shape(&use->operands[0]->type.shape).text);
}

static td_status take(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape, *indices = &use->operands[1]->type.shape;
  td_shape *shape = &signature->result.shape;
  if (!td_use_attr(use, "axis")) {
    signature->settings.axis = TD_FLATTENED;
    *shape = *indices;
    return check_picks(use, td_shape_count(x), signature, err);
  }
  TD_TRY(set_axis(use, 0, signature, err));
  int8_t axis = signature->settings.axis;
  int rank = x->rank - 1 + indices->rank;
  if (rank > TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "rank %d is over the limit of %d", rank, TD_MAX_RANK);
  shape->rank = (uint8_t)axis;
  for (int i = 0; i < indices->rank; i++) shape->extents[shape->rank++] = indices->extents[i];
  for (int i = axis + 1; i < x->rank; i++) shape->extents[shape->rank++] = x->extents[i];
  return check_picks(use, x->extents[axis], signature, err);
}

static td_status take_along_axis(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape, *indices = &use->operands[1]->type.shape;
  TD_TRY(set_axis(use, -1, signature, err));
  td_shape *shape = &signature->result.shape;
  shape->extents[signature->settings.axis] = 1;
  if (indices->rank != x->rank || td_shape_broadcast(shape, indices, shape, err) != TD_OK)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "shapes %s and %s must have one rank, and broadcast except along axis %d",
                   td_format_shape(x).text, td_format_shape(indices).text,
                   signature->settings.axis);
  return check_picks(use, x->extents[signature->settings.axis], signature, err);
}

/* Follows the rule of the matching take, whose shape is checked here since it does not stay. */
static td_status take_updates(const td_use *use, td_signature *signature, td_error *err) {
  td_type *picks = &signature->result;
  TD_TRY(td_type_make(picks->dtype, picks->shape.extents, (size_t)picks->shape.rank, picks, err));
  TD_TRY(td_check_broadcasts(use, 2, &picks->shape, err));
  signature->result.shape = use->operands[0]->type.shape;
  signature->settings.choice = td_use_choice(use, "combine");
  return TD_OK;
}

static td_status scatter(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(take(use, signature, err));
  return take_updates(use, signature, err);
}

static td_status scatter_along_axis(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(take_along_axis(use, signature, err));
  return take_updates(use, signature, err);
}

static td_status concat(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(set_axis(use, 0, signature, err));
  const td_shape *first = &use->operands[0]->type.shape;
  int8_t axis = signature->settings.axis;
  for (int i = 1; i < use->operand_count; i++) {
    const td_shape *part = &use->operands[i]->type.shape;
    bool fits = part->rank == first->rank;
    for (int k = 0; fits && k < first->rank; k++)
      fits = k == axis || part->extents[k] == first->extents[k];
    if (!fits)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "input 0 has shape %s and input %d has %s, but only axis %d may differ",
                     td_format_shape(first).text, i, td_format_shape(part).text, axis);
    TD_TRY(lengthen(signature, axis, part->extents[axis], err));
  }
  return TD_OK;
}

static td_status pad_side(const td_use *use, const char *name, int64_t *out_amounts,
                          td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape;
  const td_attr_value *side = td_use_attr(use, name);
  if (!side) return TD_OK;
  if (side->axes.count != x->rank)
    return td_fail(err, TD_INVALID_ARGUMENT, "attribute %s has %d items, and shape %s has %d axes",
                   name, side->axes.count, td_format_shape(x).text, x->rank);
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t amount = out_amounts[axis] = side->axes.items[axis];
    if (amount < 0)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "attribute %s must not be negative, got %" PRId64 "; slice removes elements",
                     name, amount);
    if (amount && !x->extents[axis] && signature->settings.choice != TD_PAD_CONSTANT)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "axis %d of shape %s is empty, so only a constant can pad it", axis,
                     td_format_shape(x).text);
    TD_TRY(lengthen(signature, axis, amount, err));
  }
  return TD_OK;
}

static td_status pad(const td_use *use, td_signature *signature, td_error *err) {
  signature->result.shape = use->operands[0]->type.shape;
  signature->settings.choice = td_use_choice(use, "mode");
  if (use->operand_count > 1 && use->operands[1] && signature->settings.choice != TD_PAD_CONSTANT)
    return td_fail(err, TD_INVALID_ARGUMENT, "input value is only for the constant mode");
  TD_TRY(td_check_broadcasts(use, 1, &(td_shape){0}, err));
  int64_t after[TD_MAX_RANK];
  TD_TRY(pad_side(use, "before", signature->settings.before, signature, err));
  return pad_side(use, "after", after, signature, err);
}

const td_shape_rule td_shape_rule_along_axis = {"along_axis", along_axis};
const td_shape_rule td_shape_rule_topk = {"topk", topk};
const td_shape_rule td_shape_rule_search = {"search", search};
const td_shape_rule td_shape_rule_scan = {"scan", scan};
const td_shape_rule td_shape_rule_take = {"take", take};
const td_shape_rule td_shape_rule_take_along_axis = {"take_along_axis", take_along_axis};
const td_shape_rule td_shape_rule_scatter = {"scatter", scatter};
const td_shape_rule td_shape_rule_scatter_along_axis = {"scatter_along_axis", scatter_along_axis};
const td_shape_rule td_shape_rule_concat = {"concat", concat};
const td_shape_rule td_shape_rule_pad = {"pad", pad};
