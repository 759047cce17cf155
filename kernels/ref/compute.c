/* What the routines that compute have in common: their operands as numbers, and their bounds. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/base/panels.h"
#include "kernels/ref/element.h"
#include "kernels/ref/routines.h"

/* Where element i of weights in panels is. */
static int64_t panel_position(const td_routine *routine, const td_array *weights, int64_t i) {
  const td_shape *shape = &weights->type.shape;
  if (routine->kind == TD_ROUTINE_CONV) {
    int64_t depth = td_shape_count(shape) / shape->extents[0];
    return td_panel_position(depth, weights->panel_width, i % depth, i / depth);
  }
  int64_t depth = shape->extents[shape->rank - 2], columns = shape->extents[shape->rank - 1];
  return td_panel_position(depth, weights->panel_width, i / columns % depth, i % columns);
}

static td_status read_operand(const td_ref_work *work, const td_array *array,
                              td_ref_number **out_numbers) {
  const td_shape *shape = &array->type.shape;
  size_t count = (size_t)td_shape_count(shape);
  td_ref_number *numbers = *out_numbers = calloc(count, sizeof *numbers);
  if (!numbers) return td_out_of_memory(work->err, count * sizeof *numbers);
  int64_t index[TD_MAX_RANK] = {0}, i = 0;
  do {
    int64_t position = array->panel_width ? array->offset + panel_position(work->routine, array, i)
                                          : td_ref_position(array, index);
    numbers[i++].u = td_scalar_read(array->type.dtype, td_ref_element(work, array, position)).u;
  } while (td_ref_next(shape, shape->rank, index));
  return TD_OK;
}

td_status td_ref_compute(const td_ref_work *work, td_ref_part *part) {
  td_ref_work ready = *work;
  td_dtype dtype = work->routine->result.type.dtype;
  bool wide = dtype == TD_F64;
  ready.epsilon = wide ? DBL_EPSILON : FLT_EPSILON;
  ready.least_normal = wide ? DBL_MIN : FLT_MIN;
  ready.safe = (wide ? DBL_MAX : FLT_MAX) / 4;
  if (dtype != td_working_dtype(dtype)) ready.narrowing = ldexp(1, 1 - td_dtypes[dtype].digits);
  td_status status = TD_OK;
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS && status == TD_OK; i++)
    if (work->routine->operands[i].given)
      status = read_operand(work, &work->routine->operands[i], &ready.operands[i]);
  if (status == TD_OK) status = part(&ready);
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++) free(ready.operands[i]);
  return status;
}

/* Each term may have rounded or underflowed before it was added. */
td_ref_result td_ref_total(const td_ref_work *work, const td_ref_sum *sum) {
  long double each = work->epsilon * sum->magnitude + work->least_normal;
  return (td_ref_result){sum->total, sum->magnitude > work->safe ? INFINITY : each * sum->count};
}

static td_element narrowed(td_dtype dtype, long double value) {
  td_dtype working = td_working_dtype(dtype);
  td_element wide = td_ref_round(working, value), element;
  td_convert(dtype, &element, working, &wide);
  return element;
}

static td_range range_of(const td_ref_work *work, td_ref_result result) {
  if (!isfinite(result.error)) return (td_range){-INFINITY, INFINITY, true};
  if (isnan(result.value)) return (td_range){INFINITY, -INFINITY, true};
  td_dtype dtype = work->routine->result.type.dtype;
  return (td_range){td_scalar_read(dtype, narrowed(dtype, result.value - result.error).bytes).f,
                    td_scalar_read(dtype, narrowed(dtype, result.value + result.error).bytes).f,
                    false};
}

static void put(const td_ref_work *work, int64_t position, td_element element) {
  const td_array *result = &work->routine->result;
  memcpy(td_ref_element(work, result, position), &element, td_dtype_size(result->type.dtype));
}

void td_ref_store(const td_ref_work *work, int64_t position, td_ref_result result) {
  put(work, position, narrowed(work->routine->result.type.dtype, result.value));
  if (work->ranges) work->ranges[position] = range_of(work, result);
}

void td_ref_store_integer(const td_ref_work *work, int64_t position, uint64_t value) {
  put(work, position, td_scalar_cast(td_scalar_uint(value), work->routine->result.type.dtype));
}
