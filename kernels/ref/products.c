/* Matmul, and the routines that slide a window. */
#include <math.h>
#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/ref/routines.h"

enum { BIAS = 2, RESIDUAL = 3, CHANNELS = 1 + TD_SPATIAL_AXES };

/* The products that go into one element. */
typedef struct {
  td_ref_sum sum;
  uint64_t wrapped;     /* Their sum, if they are integers. */
  long double factors;  /* With TF32, the sum of the magnitudes of the finite factors. */
  bool rounds, unknown; /* Some term is not whole; devices may disagree on one. */
} dot;

static void multiply(const td_ref_work *work, dot *into, const td_ref_number *a,
                     const td_ref_number *b, int64_t b_step, int64_t count) {
  bool floats = td_is_float(work->routine->result.type.dtype), tf32 = work->routine->product.tf32;
  dot d = *into;
  for (; count--; a++, b += count ? b_step : 0) {
    if (!floats) {
      d.wrapped += a->u * b->u;
      continue;
    }
    td_ref_add(&d.sum, (long double)a->f * b->f);
    d.rounds = d.rounds || a->f != trunc(a->f) || b->f != trunc(b->f);
    if (tf32) d.factors += fabsl(a->f) + fabsl(b->f);
  }
  *into = d;
}

static td_ref_result activate(const td_ref_work *work, td_ref_result x) {
  td_activation activation = work->routine->product.activation;
  long double v = x.value, share;
  if (activation == TD_ACTIVATION_NONE || isnan(v)) return x;
  if (activation == TD_ACTIVATION_RELU || isinf(v)) return (td_ref_result){fmaxl(v, 0), x.error};
  if (activation == TD_ACTIVATION_GELU_ERF)
    share = erfcl(-v / sqrtl(2)) / 2;
  else if (activation == TD_ACTIVATION_GELU)
    share = 1 / (1 + expl(-sqrtl(8 / acosl(-1)) * (v + 0.044715L * v * v * v)));
  else
    share = 1 / (1 + expl(-v));
  /* None is steeper than 1.13, and each keeps the bound of gelu. */
  long double own = 16 * fabsl(v * share) + (v < -3 ? 0.1L : 0);
  return (td_ref_result){v * share, 1.13L * x.error + own * work->epsilon + work->least_normal};
}

/* Finishes element i of the result. */
static void finish(const td_ref_work *work, dot d, int64_t i, int64_t column) {
  const td_routine *routine = work->routine;
  bool floats = td_is_float(routine->result.type.dtype);
  td_ref_number one = floats ? (td_ref_number){.f = 1} : (td_ref_number){.u = 1};
  td_ref_sum parts = {0};
  td_ref_add(&parts, d.sum.total);
  for (int operand = BIAS; operand <= RESIDUAL; operand++) {
    if (!work->operands[operand]) continue;
    const td_ref_number *added = &work->operands[operand][operand == BIAS ? column : i];
    multiply(work, &d, added, &one, 0, 1);
    td_ref_add(&parts, added->f);
  }
  if (!floats) {
    td_ref_store_integer(work, routine->result.offset + i, d.wrapped);
    return;
  }
  td_ref_result result = td_ref_total(work, &d.sum);
  /* Small whole numbers add up exactly, except by way of a convolution's transforms. */
  if (routine->kind == TD_ROUTINE_MATMUL && !d.rounds && d.sum.magnitude * work->epsilon < 1)
    result.error = 0;
  if (routine->product.tf32)
    result.error += d.sum.magnitude * 0x1p-9L + d.factors * work->least_normal;
  /* A library may store the product in f16 or bf16, and leave the rest to another kernel. */
  if (work->narrowing && (parts.count > 1 || routine->product.activation)) {
    result.error += work->narrowing * parts.magnitude + td_ulp(routine->result.type.dtype, 0);
    d.unknown |= routine->result.type.dtype == TD_F16 && parts.magnitude + result.error > 65504;
  }
  if (d.unknown || d.factors > work->safe) result.error = INFINITY;
  td_ref_store(work, routine->result.offset + i, activate(work, result));
}

td_status td_ref_matmul(const td_ref_work *work) {
  const td_shape *a = &work->routine->operands[0].type.shape,
                 *shape = &work->routine->result.type.shape;
  int64_t rows = a->extents[a->rank - 2], depth = a->extents[a->rank - 1];
  int64_t columns = shape->extents[shape->rank - 1];
  for (int64_t i = 0, count = td_shape_count(shape); i < count; i++) {
    TD_TRY(td_ref_check_cancelled(work));
    int64_t row = i / columns, column = i % columns;
    dot d = {0};
    multiply(work, &d, &work->operands[0][row * depth],
             &work->operands[1][row / rows * depth * columns + column], columns, depth);
    finish(work, d, i, column);
  }
  return TD_OK;
}

/* Where a window starts along a spatial axis, for the result's element at index. */
static int64_t window_start(const td_window *window, const int64_t *index, int axis) {
  return index[1 + axis] * window->strides[axis] - window->before[axis];
}

/* The position of the first channel that a tap of a window meets in x, or -1 in the padding. */
static int64_t pixel_at(const td_routine *routine, const int64_t *index, const int64_t *tap) {
  const td_window *window = &routine->product.window;
  const int64_t *extents = routine->operands[0].type.shape.extents;
  int64_t pixel = index[0];
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t at = window_start(window, index, axis) + tap[axis] * window->dilations[axis];
    if (at < 0 || at >= extents[1 + axis]) return -1;
    pixel = pixel * extents[1 + axis] + at;
  }
  return pixel * extents[CHANNELS];
}

td_status td_ref_conv(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const td_shape *shape = &routine->result.type.shape;
  const int64_t *extents = routine->operands[1].type.shape.extents;
  td_shape taps = {TD_SPATIAL_AXES, {extents[1], extents[2], extents[3]}};
  int64_t channels = extents[CHANNELS], index[TD_MAX_RANK] = {0}, i = 0;
  do {
    TD_TRY(td_ref_check_cancelled(work));
    int64_t output = index[CHANNELS], group = output / (extents[0] / routine->product.groups);
    const td_ref_number *weight = &work->operands[1][output * td_shape_count(&taps) * channels];
    int64_t tap[TD_MAX_RANK] = {0};
    dot d = {0};
    do {
      int64_t pixel = pixel_at(routine, index, tap);
      if (pixel >= 0)
        multiply(work, &d, &work->operands[0][pixel + group * channels], weight, 1, channels);
      /* Padding may be skipped, or multiplied. */
      for (int64_t c = 0; pixel < 0 && c < channels; c++) d.unknown |= !isfinite(weight[c].f);
      weight += channels;
    } while (td_ref_next(&taps, taps.rank, tap));
    finish(work, d, i++, output);
  } while (td_ref_next(shape, shape->rank, index));
  return TD_OK;
}

/* How many of a window's taps along an axis come before the place end. */
static int64_t taps_before(const td_window *window, const int64_t *index, int axis, int64_t end) {
  int64_t room = TD_MAX(end - window_start(window, index, axis), 0);
  return TD_MIN(td_ceil_div(room, window->dilations[axis]), window->extents[axis]);
}

static void pool_one(const td_ref_work *work, const int64_t *index) {
  const td_routine *routine = work->routine;
  const td_window *window = &routine->product.window;
  const td_array *x = &routine->operands[0];
  td_dtype dtype = x->type.dtype;
  td_shape inside = {.rank = TD_SPATIAL_AXES};
  int64_t first[TD_SPATIAL_AXES], step[TD_MAX_RANK] = {0};
  long double padded = 1;
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t extent = x->type.shape.extents[1 + axis];
    first[axis] = taps_before(window, index, axis, 0);
    inside.extents[axis] = taps_before(window, index, axis, extent) - first[axis];
    padded *= taps_before(window, index, axis, extent + window->after[axis]);
  }
  td_ref_sum sum = {0};
  td_element largest = td_scalar_cast(td_scalar_float(-INFINITY), dtype);
  for (bool more = td_shape_count(&inside); more; more = td_ref_next(&inside, inside.rank, step)) {
    int64_t tap[] = {first[0] + step[0], first[1] + step[1], first[2] + step[2]};
    int64_t at = pixel_at(routine, index, tap) + index[CHANNELS];
    if (routine->kind == TD_ROUTINE_AVG_POOL)
      td_ref_add(&sum, work->operands[0][at].f);
    else
      td_ref_combine(TD_OP_maximum, dtype, &largest, td_ref_element(work, x, x->offset + at));
  }
  int64_t position = td_ref_position(&routine->result, index);
  if (routine->kind == TD_ROUTINE_MAX_POOL) {
    memcpy(td_ref_element(work, &routine->result, position), &largest, td_dtype_size(dtype));
    return;
  }
  td_ref_result total = td_ref_total(work, &sum);
  long double count = routine->product.counts_padding ? padded : sum.count;
  long double error = sum.count ? 3 * total.error / count + work->least_normal : 0;
  td_ref_store(work, position, (td_ref_result){total.value / count, error});
}

td_status td_ref_pool(const td_ref_work *work) {
  const td_shape *shape = &work->routine->result.type.shape;
  int64_t index[TD_MAX_RANK] = {0};
  do {
    TD_TRY(td_ref_check_cancelled(work));
    pool_one(work, index);
  } while (td_ref_next(shape, shape->rank, index));
  return TD_OK;
}
