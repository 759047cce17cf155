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

/* Quicker than a call to strcmp(), for a short name. The linker gives equal literals one address.
 */
static inline bool td_same_name(const char *a, const char *b) {
  if (a == b) return true;
  for (; *a == *b; a++, b++)
    if (!*a) return true;
  return false;
}

/* The place of the attribute in the row, or -1. */
static inline int td_attr_index(const td_op *op, const char *name) {
  for (int i = 0; op->attrs && op->attrs[i].name; i++)
    if (td_same_name(op->attrs[i].name, name)) return i;
  return -1;
}

#endif
