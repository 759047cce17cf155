/* Brings the operands of a routine op's node into the forms that routine.h promises, with groups
 * that cast, copy and fill. A failure sticks, and after it no step is added. Private to
 * kernels/program. */
#ifndef TD_PROGRAM_STAGING_H
#define TD_PROGRAM_STAGING_H

#include "kernels/program/array.h"
#include "kernels/program/planner.h"

typedef struct {
  td_planner *planner;
  uint32_t node;
  const td_op *op;
  const td_signature *signature;
  const td_settings *settings;
  td_dtype dtype;     /* Of the operands that hold data. */
  td_array result;    /* Where layout.c has put it. */
  bool channels_last; /* As in its place. */
  uint32_t borrowed[2 * TD_MAX_OP_INPUTS];
  int borrowed_count;
  td_status status;
  td_error *err;
} td_stage;

/* The node's input as it lies. A weak one is first written to memory, and an empty one lies
 * nowhere. One that was left out is not given, and the functions below leave that alone. */
td_array td_stage_input(td_stage *stage, size_t input);

/* The same in i64. */
td_array td_stage_indices(td_stage *stage, size_t input);

/* A dense temporary, which lasts until td_stage_release(). */
td_array td_stage_borrow(td_stage *stage, td_dtype dtype, const td_shape *shape);
void td_stage_release(td_stage *stage);

/* A group of the node's own. Its last value is cast and fills the whole slot of to. */
td_group_builder *td_stage_begin_group(td_stage *stage, const td_shape *shape,
                                       uint32_t reduced_axes);
uint8_t td_stage_load(td_stage *stage, const td_array *from);
void td_stage_end_group(td_stage *stage, uint8_t value, const td_array *to);

/* Fills the whole slot of to. In a copy, that is row-major in the order of from's axes. */
void td_stage_fill(td_stage *stage, const td_array *to, td_scalar value);
void td_stage_copy(td_stage *stage, const td_array *to, const td_array *from);

/* The same copy in to's dtype, through a row of one operand. */
void td_stage_apply(td_stage *stage, const td_array *to, const td_op *op, const td_array *from);

td_array td_stage_zeros(td_stage *stage, const td_shape *shape);

/* Replaces array with a row-major copy, unless it fits and has the dtype already. In the copy,
 * those of the first may_repeat axes that have stride 0 keep it. */
void td_stage_convert(td_stage *stage, td_array *array, td_dtype dtype, bool fits, int may_repeat);

/* These give array the stage's dtype, with any strides or dense. */
void td_stage_strided(td_stage *stage, td_array *array);
void td_stage_dense(td_stage *stage, td_array *array);

/* Returns the launch's scalar. */
uint32_t td_stage_scalar(td_stage *stage, td_scalar_source source);

void td_stage_add(td_stage *stage, const td_routine *routine);

/* Each adds all the steps of a node of the ops that it is named for. */
void td_plan_matmul(td_stage *stage);
void td_plan_conv(td_stage *stage);
void td_plan_pool(td_stage *stage);
void td_plan_softmax(td_stage *stage);
void td_plan_norm(td_stage *stage);
void td_plan_attention(td_stage *stage);
void td_plan_nonzero(td_stage *stage);
void td_plan_compress(td_stage *stage);
void td_plan_unique(td_stage *stage);
void td_plan_take(td_stage *stage);
void td_plan_scatter(td_stage *stage);
void td_plan_concat(td_stage *stage);
void td_plan_pad(td_stage *stage);
void td_plan_spread(td_stage *stage);
void td_plan_search(td_stage *stage);
void td_plan_scan(td_stage *stage);
void td_plan_sort(td_stage *stage);

/* Puts an axis last, and gives the dense [rows, width] that the array then is. */
void td_stage_rows(td_stage *stage, td_array *array, int axis, td_dtype dtype);

#endif
