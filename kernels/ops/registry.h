/* Finding and describing the rows of ops.def. Any thread may call. */
#ifndef TD_OPS_REGISTRY_H
#define TD_OPS_REGISTRY_H

#include "kernels/ops/op.h"

typedef enum {
#define TD_ROW(name) TD_OP_##name,
#include "kernels/ops/rows.h"
  TD_OP_COUNT
} td_op_id;

/* Every row, the internal ones too, in the order in which they are documented. */
extern const td_op td_ops[TD_OP_COUNT];

/* Finds a public op by its name or an alias. The error suggests the nearest name. */
TD_MUST_USE td_status td_op_find(const char *name, const td_op **out_op, td_error *err);

/* "number", "bool", "dtype", "axes", "integers", "integer" or "choice". */
const char *td_attr_type_name(td_attr_type type);

#endif
