/* The steps of nonzero, compress and unique_values, each of which ends with a filter. */
#include "kernels/ops/registry.h"
#include "kernels/program/staging.h"

static td_array mask_from(td_stage *stage, size_t input) {
  td_array mask = td_stage_input(stage, input);
  td_stage_convert(stage, &mask, TD_BOOL, td_array_is_dense(&mask), 0);
  td_array_redraw(&mask, &mask.type.shape);
  return mask;
}

static void filter_rows(td_stage *stage, td_array mask, td_array x) {
  const td_type *bound = &stage->result.type;
  td_stage_add(
      stage,
      &(td_routine){TD_ROUTINE_FILTER, .operands = {mask, x}, .result = stage->result,
                    .filter.row_bytes = (int64_t)td_type_bytes(bound) / bound->shape.extents[0]});
}

void td_plan_nonzero(td_stage *stage) {
  td_stage_add(stage, &(td_routine){TD_ROUTINE_FILTER, .operands = {mask_from(stage, 0)},
                                    .result = stage->result, .filter.gives_positions = true});
}

void td_plan_compress(td_stage *stage) {
  td_array x = {0};
  if (td_type_bytes(&stage->result.type)) {
    x = td_stage_input(stage, 0);
    td_stage_dense(stage, &x);
  }
  filter_rows(stage, mask_from(stage, 1), x);
}

/* True for the first element of a vector, and for each that differs from the one before. */
static td_array mark_changes(td_stage *stage, td_array x) {
  td_array mask = td_stage_borrow(stage, TD_BOOL, &x.type.shape);
  if (!--x.type.shape.extents[0]) {
    td_stage_fill(stage, &mask, td_scalar_bool(true));
    return mask;
  }
  td_array next = x, changes = td_stage_borrow(stage, TD_BOOL, &x.type.shape);
  next.offset++;
  td_group_builder *builder = td_stage_begin_group(stage, &x.type.shape, 0);
  td_dtype working = td_working_dtype(x.type.dtype);
  uint8_t args[2];
  args[0] = td_group_cast(builder, td_stage_load(stage, &x), working);
  args[1] = td_group_cast(builder, td_stage_load(stage, &next), working);
  td_stage_end_group(stage, td_group_apply(builder, &td_ops[TD_OP_not_equal], args), &changes);
  td_scalar_source first = {.constant = td_scalar_cast(td_scalar_bool(true), TD_BOOL)};
  td_stage_add(stage, &(td_routine){TD_ROUTINE_PAD, .operands = {changes}, .result = mask,
                                    .scalar = td_stage_scalar(stage, first), .pad.before = {1}});
  return mask;
}

void td_plan_unique(td_stage *stage) {
  const td_shape *flat = &stage->result.type.shape, row = {2, {1, flat->extents[0]}};
  td_array x = td_stage_input(stage, 0), sorted = td_stage_borrow(stage, stage->dtype, &row);
  td_stage_dense(stage, &x);
  td_array_redraw(&x, &row);
  td_stage_add(stage, &(td_routine){TD_ROUTINE_SORT, .operands = {x}, .result = sorted});
  td_array_redraw(&sorted, flat);
  filter_rows(stage, mark_changes(stage, sorted), sorted);
}
