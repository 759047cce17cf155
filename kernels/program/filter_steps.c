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

/* Both are dense vectors. */
static void sort_into(td_stage *stage, td_array result, td_array x, bool gives_positions) {
  td_array_insert_axis(&x, 0, 1);
  td_array_insert_axis(&result, 0, 1);
  x.strides[0] = result.strides[0] = x.type.shape.extents[1];
  td_stage_add(stage, &(td_routine){TD_ROUTINE_SORT, .operands = {x}, .result = result,
                                    .sort.gives_positions = gives_positions});
}

/* By the imaginary parts, and then by the real ones, which leaves equals in that order. */
static void sort_complex(td_stage *stage, td_array sorted, td_array x) {
  const td_shape *shape = &sorted.type.shape;
  td_array keys = td_stage_borrow(stage, td_part_dtype(x.type.dtype), shape);
  td_array order = td_stage_borrow(stage, TD_I64, shape);
  td_array by_part[] = {sorted, td_stage_borrow(stage, x.type.dtype, shape)};
  for (int part = 1; part >= 0; x = by_part[part--]) {
    td_stage_copy(stage, &keys,
                  &(td_array){true, x.slot, keys.type, 2 * x.offset + part, .strides = {2}});
    sort_into(stage, order, keys, true);
    x.strides[0] = 0;
    td_stage_add(stage,
                 &(td_routine){TD_ROUTINE_GATHER, .operands = {x, order}, .result = by_part[part],
                               .indexed = {.extent = shape->extents[0], .stride = 1}});
  }
}

void td_plan_unique(td_stage *stage) {
  const td_shape *flat = &stage->result.type.shape;
  td_array x = td_stage_input(stage, 0), sorted = td_stage_borrow(stage, stage->dtype, flat);
  td_stage_dense(stage, &x);
  td_array_redraw(&x, flat);
  if (td_is_complex(stage->dtype))
    sort_complex(stage, sorted, x);
  else
    sort_into(stage, sorted, x, false);
  filter_rows(stage, mark_changes(stage, sorted), sorted);
}
