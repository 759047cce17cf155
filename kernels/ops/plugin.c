#include "kernels/ops/plugin.h"

#include <stdio.h>

#include "kernels/ops/rules.h"

static const td_op *added[TD_MAX_PLUGIN_OPS];
static int added_count;

const td_op *td_op_at(int id) {
  if (id < TD_OP_COUNT) return &td_ops[id];
  return id < td_op_count() ? added[id - TD_OP_COUNT] : NULL;
}

int td_op_count(void) { return TD_OP_COUNT + added_count; }

static td_status check_loop(const td_use *use, const td_signature *signature, td_error *err) {
  const td_plugin_op *row = td_as_plugin(use->op);
  if (row->loops[signature->compute_dtype]) return TD_OK;
  char taken[TD_DTYPE_COUNT * sizeof ", bf16"] = "";
  int length = 0;
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
    if (row->loops[td_working_dtype(dtype)])
      length += snprintf(taken + length, sizeof taken - (size_t)length, "%s%s", length ? ", " : "",
                         td_dtype_name(dtype));
  return td_fail(err, TD_INVALID_ARGUMENT, "the result would be %s, and it computes only in %s",
                 td_dtype_name(signature->result.dtype), taken);
}

static td_status arithmetic(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(td_type_rule_arithmetic.apply(use, signature, err));
  return check_loop(use, signature, err);
}

static td_status to_float(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(td_type_rule_float.apply(use, signature, err));
  return check_loop(use, signature, err);
}

void td_plugin_op_add(td_plugin_op *row, bool gives_floats) {
  /* They keep the names that clients know, and ListOps says which dtypes are left. */
  static const td_type_rule rules[] = {{"arithmetic", .apply = arithmetic},
                                       {"float", .apply = to_float}};
  TD_ASSERT(added_count < TD_MAX_PLUGIN_OPS);
  row->op.id = td_op_count();
  row->op.type_rule = &rules[gives_floats];
  row->op.shape_rule = &td_shape_rule_broadcast;
  added[added_count++] = &row->op;
}
