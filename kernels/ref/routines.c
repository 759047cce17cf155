/* The routines that only move elements, or combine them as an op does. */
#include "kernels/ref/routines.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/ops/registry.h"
#include "kernels/ref/complex.h"
#include "kernels/ref/element.h"

td_status td_ref_check_cancelled(const td_ref_work *work) {
  if (!atomic_load_explicit(&work->launch->cancelled, memory_order_relaxed)) return TD_OK;
  return td_fail(work->err, TD_CANCELLED, "cancelled");
}

bool td_ref_next(const td_shape *shape, int rank, int64_t *index) {
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (++index[axis] < shape->extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t td_ref_position(const td_array *array, const int64_t *index) {
  int64_t position = array->offset;
  for (int axis = 0; axis < array->type.shape.rank; axis++)
    position += index[axis] * array->strides[axis];
  return position;
}

char *td_ref_element(const td_ref_work *work, const td_array *array, int64_t position) {
  return td_host_slot(work->slots, array->slot) +
         (size_t)position * td_dtype_size(array->type.dtype);
}

void td_ref_combine(int op_id, td_dtype dtype, void *into, const void *x) {
  td_dtype working = td_working_dtype(dtype);
  td_element args[TD_MAX_ARITY] = {0}, result;
  td_convert(working, &args[0], dtype, into);
  td_convert(working, &args[1], dtype, x);
  td_ref_apply(&td_ops[op_id], working, args, &result);
  td_convert(dtype, into, working, &result);
}

/* Moves a position along the indexed axis, by the index at p. */
static td_status follow_index(const td_ref_work *work, const int64_t *p, int64_t *position) {
  const td_routine *routine = work->routine;
  const td_array *indices = &routine->operands[1];
  int64_t extent = routine->indexed.extent;
  int64_t index =
      td_scalar_read(TD_I64, td_ref_element(work, indices, td_ref_position(indices, p))).i;
  if (index < -extent || index >= extent)
    return td_plan_index_fault(work->plan, routine, index, work->err);
  *position += (index < 0 ? index + extent : index) * routine->indexed.stride;
  return TD_OK;
}

/* Gather, scatter and paste. */
static td_status move(const td_ref_work *work) {
  static const int combiners[] = {[TD_COMBINE_ADD] = TD_OP_add,
                                  [TD_COMBINE_MUL] = TD_OP_mul,
                                  [TD_COMBINE_MAXIMUM] = TD_OP_maximum,
                                  [TD_COMBINE_MINIMUM] = TD_OP_minimum};
  const td_routine *routine = work->routine;
  const td_array *x = &routine->operands[0], *result = &routine->result;
  bool scatters = routine->kind == TD_ROUTINE_SCATTER;
  int64_t p[TD_MAX_RANK] = {0};
  do {
    TD_TRY(td_ref_check_cancelled(work));
    int64_t from = td_ref_position(x, p), to = td_ref_position(result, p);
    if (routine->kind != TD_ROUTINE_PASTE) TD_TRY(follow_index(work, p, scatters ? &to : &from));
    char *target = td_ref_element(work, result, to), *source = td_ref_element(work, x, from);
    if (scatters && routine->indexed.combine != TD_COMBINE_REPLACE)
      td_ref_combine(combiners[routine->indexed.combine], x->type.dtype, target, source);
    else
      memcpy(target, source, td_dtype_size(x->type.dtype));
  } while (td_ref_next(&x->type.shape, x->type.shape.rank, p));
  return TD_OK;
}

static int64_t modulo(int64_t x, int64_t period) { return (x % period + period) % period; }

/* The element of an axis that shows at i, or -1 for the constant. */
static int64_t padded_index(td_pad_mode mode, int64_t i, int64_t extent) {
  if (i >= 0 && i < extent) return i;
  if (mode == TD_PAD_CONSTANT) return -1;
  if (mode == TD_PAD_WRAP) return modulo(i, extent);
  if (mode == TD_PAD_EDGE || extent == 1) return i < 0 ? 0 : extent - 1;
  i = modulo(i, 2 * extent - 2);
  return i < extent ? i : 2 * extent - 2 - i;
}

static td_status pad(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const td_array *x = &routine->operands[0], *result = &routine->result;
  int64_t p[TD_MAX_RANK] = {0}, from[TD_MAX_RANK] = {0};
  do {
    TD_TRY(td_ref_check_cancelled(work));
    bool inside = true;
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
      from[axis] = padded_index(routine->pad.mode, p[axis] - routine->pad.before[axis],
                                x->type.shape.extents[axis]);
      inside &= from[axis] >= 0;
    }
    const void *source = &work->launch->scalars[routine->scalar];
    if (inside) source = td_ref_element(work, x, td_ref_position(x, from));
    memcpy(td_ref_element(work, result, td_ref_position(result, p)), source,
           td_dtype_size(x->type.dtype));
  } while (td_ref_next(&result->type.shape, result->type.shape.rank, p));
  return TD_OK;
}

typedef struct {
  long double key; /* Holds every value of every dtype. */
  int64_t position;
  int direction;
} sort_item;

static long double key_at(const td_ref_work *work, const td_array *x, int64_t position) {
  td_scalar value = td_scalar_read(x->type.dtype, td_ref_element(work, x, position));
  return value.kind == TD_KIND_FLOAT      ? (long double)value.f
         : value.kind == TD_KIND_UNSIGNED ? (long double)value.u
                                          : (long double)value.i;
}

static int compare_keys(long double a, long double b) {
  return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static td_status search(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const td_array *sorted = &routine->operands[0], *values = &routine->operands[1];
  for (int64_t i = 0; i < values->type.shape.extents[0]; i++) {
    TD_TRY(td_ref_check_cancelled(work));
    long double value = key_at(work, values, values->offset + i);
    int64_t place = 0;
    for (int64_t left = sorted->type.shape.extents[0], step; left; left -= step) {
      step = TD_MAX(left / 2, 1);
      int64_t last = place + step - 1;
      int order = compare_keys(key_at(work, sorted, td_ref_position(sorted, &last)), value);
      if (order < 0 || (order == 0 && routine->search.right)) place += step;
    }
    td_ref_store_integer(work, routine->result.offset + i, (uint64_t)place);
  }
  return TD_OK;
}

static int compare_items(const void *first, const void *second) {
  const sort_item *a = first, *b = second;
  int order = compare_keys(a->key, b->key);
  return order ? order * a->direction : (a->position > b->position) - (a->position < b->position);
}

static void sort_row(const td_ref_work *work, int64_t row, sort_item *items) {
  const td_routine *routine = work->routine;
  const td_array *x = &routine->operands[0], *result = &routine->result;
  int64_t width = x->type.shape.extents[1], k = result->type.shape.extents[1];
  int64_t start = x->offset + row * width;
  for (int64_t i = 0; i < width; i++)
    items[i] = (sort_item){key_at(work, x, start + i), i, routine->sort.descending ? -1 : 1};
  qsort(items, (size_t)width, sizeof *items, compare_items);
  for (int64_t i = 0; i < k; i++) {
    const void *source = &items[i].position;
    if (!routine->sort.gives_positions) source = td_ref_element(work, x, start + items[i].position);
    memcpy(td_ref_element(work, result, result->offset + row * k + i), source,
           td_dtype_size(result->type.dtype));
  }
}

static td_status sort(const td_ref_work *work) {
  const int64_t *extents = work->routine->operands[0].type.shape.extents;
  sort_item *items = calloc((size_t)extents[1], sizeof *items);
  if (!items) return td_out_of_memory(work->err, (size_t)extents[1] * sizeof *items);
  td_status status = TD_OK;
  for (int64_t row = 0; row < extents[0] && status == TD_OK; row++) {
    sort_row(work, row, items);
    status = td_ref_check_cancelled(work);
  }
  free(items);
  return status;
}

static td_status filter(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const td_array *mask = &routine->operands[0], *x = &routine->operands[1];
  const char *truths = td_ref_element(work, mask, mask->offset);
  char *out = td_ref_element(work, &routine->result, 0);
  int64_t count = td_shape_count(&mask->type.shape), row_bytes = routine->filter.row_bytes, n = 0;
  for (int64_t i = 0; i < count; i++) n += truths[i] != 0;
  memcpy(out + td_extent_offset(&routine->result.type), &n, sizeof n);

  int64_t p[TD_MAX_RANK] = {0}, done = 0;
  for (int64_t i = 0; i < count; i++, td_ref_next(&mask->type.shape, mask->type.shape.rank, p)) {
    TD_TRY(td_ref_check_cancelled(work));
    if (!truths[i]) continue;
    for (int axis = 0; routine->filter.gives_positions && axis < mask->type.shape.rank; axis++)
      memcpy(td_ref_element(work, &routine->result, axis * n + done), &p[axis], sizeof *p);
    if (x->given)
      memcpy(out + done * row_bytes, td_ref_element(work, x, x->offset) + i * row_bytes,
             (size_t)row_bytes);
    done++;
  }
  return TD_OK;
}

td_status td_ref_routine(const td_ref_work *work) {
  switch (work->routine->kind) {
    case TD_ROUTINE_MATMUL: return td_ref_compute(work, td_ref_matmul);
    case TD_ROUTINE_CONV: return td_ref_compute(work, td_ref_conv);
    case TD_ROUTINE_MAX_POOL:
    case TD_ROUTINE_AVG_POOL: return td_ref_compute(work, td_ref_pool);
    case TD_ROUTINE_SOFTMAX:
    case TD_ROUTINE_LOG_SOFTMAX: return td_ref_compute(work, td_ref_softmax);
    case TD_ROUTINE_LAYER_NORM:
    case TD_ROUTINE_RMS_NORM: return td_ref_compute(work, td_ref_norm);
    case TD_ROUTINE_ATTENTION: return td_ref_compute(work, td_ref_attention);
    case TD_ROUTINE_SCAN:
      if (td_is_complex(work->routine->result.type.dtype)) return td_ref_scan_complex(work);
      return td_ref_compute(work, td_ref_scan);
    case TD_ROUTINE_FILTER: return filter(work);
    case TD_ROUTINE_PAD: return pad(work);
    case TD_ROUTINE_SEARCH: return search(work);
    case TD_ROUTINE_SORT: return sort(work);
    default: return move(work);
  }
}
