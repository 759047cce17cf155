/* The few named rules that give every op's result type and shape. A client that knows them by name
 * can type any op without a round trip. Private to kernels/ops. */
#ifndef TD_OPS_RULES_H
#define TD_OPS_RULES_H

#include "kernels/ops/attrs.h"

/* One use of an op, with its arity checked and its attributes read. */
typedef struct {
  const td_op *op;
  const td_operand *operands[TD_MAX_OP_INPUTS]; /* Without those that fix a shape. */
  int operand_count;
  td_attr_value attrs[TD_MAX_OP_ATTRS];
} td_use;

/* Sets the signature's three dtypes. */
typedef struct td_type_rule {
  const char *name;
  td_status (*apply)(const td_use *use, td_signature *signature, td_error *err);
  /* A weak scalar rounds to f16 or bf16 before the op sees it. In arithmetic it stays f32. */
  bool narrows_scalars;
} td_type_rule;

/* Sets the result's shape, and the reduced axes or the view. The dtypes are already set. */
typedef struct td_shape_rule {
  const char *name;
  td_status (*apply)(const td_use *use, td_signature *signature, td_error *err);
} td_shape_rule;

extern const td_type_rule td_type_rule_promote, td_type_rule_arithmetic, td_type_rule_float,
    td_type_rule_cast, td_type_rule_accumulate, td_type_rule_average, td_type_rule_index,
    td_type_rule_truth, td_type_rule_compare, td_type_rule_select, td_type_rule_bitwise,
    td_type_rule_integer;

extern const td_shape_rule td_shape_rule_broadcast, td_shape_rule_tensor_scalar,
    td_shape_rule_scalars, td_shape_rule_reduce, td_shape_rule_reduce_one, td_shape_rule_reshape,
    td_shape_rule_permute_dims, td_shape_rule_slice, td_shape_rule_broadcast_to;

/* Turns an axis as written into one of shape, and adds it to a mask that must not have it yet. */
TD_MUST_USE td_status td_axis_take(int64_t *axis, const td_shape *shape, uint32_t *mask,
                                   td_error *err);

/* The attribute's value, or NULL if the op has no such attribute or it was left out. */
static inline const td_attr_value *td_use_attr(const td_use *use, const char *name) {
  int index = td_attr_index(use->op, name);
  return index >= 0 && use->attrs[index].given ? &use->attrs[index] : NULL;
}

#endif
