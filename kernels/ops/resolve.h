/* Checks one use of an op against its row, and works out the types, the shapes and the contracts.
 * Nothing here allocates or keeps state, so any thread may call. */
#ifndef TD_OPS_RESOLVE_H
#define TD_OPS_RESOLVE_H

#include "kernels/ops/contract.h"
#include "kernels/ops/op.h"
#include "kernels/ops/settings.h"

/* What is known about a value before anything runs. */
typedef struct {
  bool weak; /* An untyped number. Then only scalar is set, and type has rank 0. */
  td_scalar scalar;
  td_type type;
  /* The row-major elements, if they are at hand; no alignment is needed. An input that fixes a
   * shape (an axis) must have them, so a front end gives them for every inline tensor of up to
   * TD_MAX_RANK elements. */
  const void *constant;
} td_operand;

typedef struct {
  const char *name;
  enum { TD_VALUE_SCALAR, TD_VALUE_STRING, TD_VALUE_LIST } form;
  td_scalar scalar;
  const char *string;
  const td_scalar *list;
  size_t list_count;
} td_attr;

enum {
  TD_MAX_OP_INPUTS = 4, /* Of a row. One that is variadic stands for up to TD_MAX_VARIADIC. */
  TD_MAX_VARIADIC = 65536,
  TD_MAX_OP_ATTRS = 7,
  TD_MAX_NUMBER_ATTRS = 2, /* They come first in a row. */
};

/* Which elements of its input a view shows. A reshape shows them all in order, and leaves this 0.
 */
typedef struct {
  int64_t first;              /* The row-major position of its first element. */
  int8_t axes[TD_MAX_RANK];   /* For each of its axes, the input's axis that it steps along, */
  int64_t steps[TD_MAX_RANK]; /* and by how much. 0 repeats an element. */
} td_selection;

typedef struct {
  td_type result;
  td_dtype operand_dtype; /* Tensor operands are first converted to this, */
  td_dtype compute_dtype; /* and then to this, in which the arithmetic is done. */
  td_contracts contracts;
  uint32_t reduced_axes; /* Bit i is axis i of the first input. */
  union {
    td_selection selection; /* Of a view. */
    td_settings settings;   /* Of a routine op. */
  };
  /* Weak inputs and number attributes in compute_dtype, by their place in the row. A routine op
   * has its weak data in operand_dtype, and weak indices in i64. creation_rules.c binds its own. */
  td_element weak_inputs[TD_MAX_OP_INPUTS], number_attrs[TD_MAX_NUMBER_ATTRS];
} td_signature;

/* An input that was left out is NULL. Messages do not begin with the op's name: the caller knows
 * how the user wrote it. */
TD_MUST_USE td_status td_op_resolve(const td_op *op, const td_operand *const *inputs,
                                    size_t input_count, const td_attr *attrs, size_t attr_count,
                                    td_signature *out_signature, td_error *err);

/* What op gives when every input but a condition or indices has this dtype and attributes are left
 * out (required ones change nothing, and an op that creates a tensor is asked for this dtype).
 * Returns false if the op refuses the dtype. */
bool td_op_describe(const td_op *op, td_dtype dtype, td_dtype *out_result,
                    td_contracts *out_contracts);

/* The stable names of a row's rules, such as "promote" and "broadcast". */
const char *td_op_type_rule_name(const td_op *op);
const char *td_op_shape_rule_name(const td_op *op);

#endif
