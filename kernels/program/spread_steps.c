/* The steps of var and std, which are groups alone: one pass for the mean, and one for the squares
 * around it.
 *
 * The first pass averages each element's distance from the first of its line, so its error goes
 * with the spread and not with the mean, and equal elements give exactly 0. The mean is then kept
 * as the sum of two floats, a centre and a rest, so that its own rounding does not count as spread.
 */
#include <math.h>

#include "kernels/ops/registry.h"
#include "kernels/program/simplify.h"
#include "kernels/program/staging.h"

static uint8_t load(td_stage *stage, const td_array *array) {
  td_group_builder *builder = &stage->planner->builder;
  uint8_t value = td_stage_load(stage, array);
  return td_group_cast(builder, value, stage->signature->compute_dtype);
}

/* Gives the centre and the rest of the mean of each line of count elements. */
static void find_means(td_stage *stage, const td_array *x, int64_t count, td_array out_parts[2]) {
  const td_signature *signature = stage->signature;
  td_array firsts = *x;
  td_shape *lines = &firsts.type.shape;
  for (int axis = 0; axis < lines->rank; axis++)
    if (signature->reduced_axes >> axis & 1) lines->extents[axis] = 1;
  td_array totals = td_stage_borrow(stage, signature->compute_dtype, lines);
  for (int i = 0; i < 2; i++) out_parts[i] = td_stage_borrow(stage, totals.type.dtype, lines);

  td_group_builder *builder = td_stage_begin_group(stage, &x->type.shape, signature->reduced_axes);
  uint8_t element = load(stage, x);
  uint8_t distance = TD_GROUP_APPLY(builder, sub, element, load(stage, &firsts));
  td_stage_end_group(stage, td_group_reduce(builder, &td_ops[TD_OP_sum], distance), &totals);

  td_stage_begin_group(stage, lines, 0);
  uint8_t first = load(stage, &firsts), total = load(stage, &totals);
  uint8_t shift = TD_GROUP_APPLY(
      builder, div, total, td_group_constant(builder, totals.type.dtype, td_scalar_int(count)));
  uint8_t centre = TD_GROUP_APPLY(builder, add, first, shift);
  td_group_store(builder, centre, out_parts[0].slot);
  uint8_t rest = TD_GROUP_APPLY(builder, add, TD_GROUP_APPLY(builder, sub, first, centre), shift);
  td_stage_end_group(stage, rest, &out_parts[1]);
}

void td_plan_spread(td_stage *stage) {
  const td_signature *signature = stage->signature;
  int64_t count = td_reduced_count(stage->planner->graph, stage->node);
  if (!count) {
    td_stage_fill(stage, &stage->result, td_scalar_float(NAN));
    return;
  }
  td_array x = td_stage_input(stage, 0), mean[2] = {x};
  if (count > 1) find_means(stage, &x, count, mean);

  td_group_builder *builder =
      td_stage_begin_group(stage, &x.type.shape, count > 1 ? signature->reduced_axes : 0);
  uint8_t value = load(stage, &x);
  for (int i = 0; i < 2 && mean[i].given; i++)
    value = TD_GROUP_APPLY(builder, sub, value, load(stage, &mean[i]));
  value = TD_GROUP_APPLY(builder, mul, value, value);
  if (count > 1) value = td_group_reduce(builder, &td_ops[TD_OP_sum], value);
  td_scalar_source divisor = {TD_SCALAR_ATTR, .index = TD_SPREAD_DIVISOR};
  value = TD_GROUP_APPLY(builder, div, value,
                         td_group_scalar(builder, signature->compute_dtype, divisor));
  if (stage->op->id == TD_OP_std) value = TD_GROUP_APPLY(builder, sqrt, value);
  td_stage_end_group(stage, value, &stage->result);
}
