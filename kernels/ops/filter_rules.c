/* The rules of the ops in filters.def. A shape has the bound of the extent that is not known. */
#include "kernels/ops/rules.h"

static td_status where_true(const td_use *use, td_signature *signature, td_error *err) {
  (void)use, (void)err;
  signature->operand_dtype = signature->compute_dtype = TD_BOOL;
  signature->result.dtype = TD_I64;
  return TD_OK;
}

static td_status masked(const td_use *use, td_signature *signature, td_error *err) {
  td_dtype dtype = use->operands[1]->type.dtype;
  if (dtype == TD_BOOL) return td_type_rule_promote.apply(use, signature, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the mask must be bool, got %s; compare it with 0, or use take for indices",
                 td_dtype_name(dtype));
}

static td_status nonzero(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape;
  if (!x->rank) return td_fail(err, TD_INVALID_ARGUMENT, "x must have rank 1 or more, got rank 0");
  td_append_axis(signature, x->rank);
  td_append_axis(signature, td_shape_count(x));
  return TD_OK;
}

static td_status compress(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = &use->operands[0]->type.shape, *mask = &use->operands[1]->type.shape;
  td_shape leading = *x;
  leading.rank = TD_MIN(x->rank, mask->rank);
  if (!td_shape_equal(&leading, mask))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the mask has shape %s, and x's shape %s does not begin with that",
                   td_format_shape(mask).text, td_format_shape(x).text);
  int rank = 1 + x->rank - mask->rank;
  if (rank > TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "rank %d is over the limit of %d", rank, TD_MAX_RANK);
  td_append_axis(signature, td_shape_count(mask));
  for (int axis = mask->rank; axis < x->rank; axis++) td_append_axis(signature, x->extents[axis]);
  return TD_OK;
}

static td_status unique(const td_use *use, td_signature *signature, td_error *err) {
  (void)err;
  td_append_axis(signature, td_shape_count(&use->operands[0]->type.shape));
  return TD_OK;
}

const td_type_rule td_type_rule_nonzero = {"nonzero", .apply = where_true};
const td_type_rule td_type_rule_masked = {"masked", .apply = masked};
const td_shape_rule td_shape_rule_nonzero = {"nonzero", nonzero};
const td_shape_rule td_shape_rule_compress = {"compress", compress};
const td_shape_rule td_shape_rule_unique = {"unique", unique};
