/* The few named rules that give every op's result type and shape. A client that knows them by name
 * can type any op without a round trip. Private to kernels/ops. */
#ifndef TD_OPS_RULES_H
#define TD_OPS_RULES_H

#include "kernels/ops/attrs.h"

/* One use of an op, with its arity checked and its attributes read. */
typedef struct {
  const td_op *op;
  /* Without those that fix a shape. Only a routine op has NULL among them, for one left out. */
  const td_operand *const *operands;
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
    td_type_rule_truth, td_type_rule_compare, td_type_rule_select, td_type_rule_attention,
    td_type_rule_indexed, td_type_rule_bitwise, td_type_rule_integer;

extern const td_type_rule td_type_rule_part, td_type_rule_complex;

extern const td_shape_rule td_shape_rule_broadcast, td_shape_rule_tensor_scalar,
    td_shape_rule_scalars, td_shape_rule_reduce, td_shape_rule_reduce_one, td_shape_rule_reshape,
    td_shape_rule_permute_dims, td_shape_rule_slice, td_shape_rule_broadcast_to;

extern const td_shape_rule td_shape_rule_matmul, td_shape_rule_conv, td_shape_rule_pool,
    td_shape_rule_norm, td_shape_rule_attention, td_shape_rule_along_axis, td_shape_rule_topk,
    td_shape_rule_scan, td_shape_rule_take, td_shape_rule_take_along_axis, td_shape_rule_scatter,
    td_shape_rule_scatter_along_axis, td_shape_rule_concat, td_shape_rule_pad;

extern const td_type_rule td_type_rule_nonzero, td_type_rule_masked;
extern const td_shape_rule td_shape_rule_nonzero, td_shape_rule_compress, td_shape_rule_unique;

extern const td_type_rule td_type_rule_narrow_float, td_type_rule_progression,
    td_type_rule_random_float, td_type_rule_random_integer;
extern const td_shape_rule td_shape_rule_count, td_shape_rule_shape, td_shape_rule_spread,
    td_shape_rule_search;

static inline __int128 td_whole_number(td_scalar scalar) {
  return scalar.kind == TD_KIND_UNSIGNED ? (__int128)scalar.u : (__int128)scalar.i;
}

/* A shape rule finds the result with rank 0, and its size is checked afterwards. */
static inline void td_append_axis(td_signature *signature, int64_t extent) {
  td_shape *shape = &signature->result.shape;
  shape->extents[shape->rank++] = extent;
}

/* Refuses an input that does not broadcast to shape. It may have been left out. */
TD_MUST_USE td_status td_check_broadcasts(const td_use *use, int input, const td_shape *shape,
                                          td_error *err);

/* Turns an axis as written into one of shape, and adds it to a mask that must not have it yet. */
TD_MUST_USE td_status td_axis_take(int64_t *axis, const td_shape *shape, uint32_t *mask,
                                   td_error *err);

/* The attribute's value, or NULL if the op has no such attribute or it was left out. */
static inline const td_attr_value *td_use_attr(const td_use *use, const char *name) {
  int index = td_attr_index(use->op, name);
  return index >= 0 && use->attrs[index].given ? &use->attrs[index] : NULL;
}

static inline bool td_use_flag(const td_use *use, const char *name, bool absent) {
  const td_attr_value *value = td_use_attr(use, name);
  return value ? value->flag : absent;
}

static inline int64_t td_use_integer(const td_use *use, const char *name, int64_t absent) {
  const td_attr_value *value = td_use_attr(use, name);
  return value ? value->integer : absent;
}

static inline uint8_t td_use_choice(const td_use *use, const char *name) {
  return (uint8_t)td_use_integer(use, name, 0);
}

/* The operand, or NULL if it was left out or is not data. */
static inline const td_operand *td_use_data(const td_use *use, int input) {
  return td_op_input(use->op, (size_t)input)->role == TD_ROLE_DATA ? use->operands[input] : NULL;
}

/* Whether a scatter adds or multiplies. */
static inline bool td_use_combines_arithmetically(const td_use *use) {
  td_combine combine = td_use_choice(use, "combine");
  return combine == TD_COMBINE_ADD || combine == TD_COMBINE_MUL;
}

#endif
