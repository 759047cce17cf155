/* Reads a node's attributes against its row. Private to kernels/ops. */
#ifndef TD_OPS_ATTRS_H
#define TD_OPS_ATTRS_H

#include "kernels/ops/resolve.h"

typedef struct {
  bool given;
  union {
    td_scalar number; /* The default, if not given. */
    bool flag;
    td_dtype dtype;
    int64_t integer; /* Or the place of a choice. */
    struct {
      int count;
      int64_t items[TD_MAX_RANK]; /* As written: maybe negative, repeated or out of range. */
    } axes;                       /* Or other integers. */
  };
} td_attr_value;

/* Fills one value for each of op's attributes, in the row's order. */
TD_MUST_USE td_status td_attrs_read(const td_op *op, const td_attr *attrs, size_t attr_count,
                                    td_attr_value out_values[TD_MAX_OP_ATTRS], td_error *err);

/* Reads an input that stands in for an attribute of axes. */
TD_MUST_USE td_status td_axes_from_input(const td_operand *input, td_attr_value *out_value,
                                         td_error *err);

/* The place of the attribute in the row, or -1. */
int td_attr_index(const td_op *op, const char *name);

#endif
