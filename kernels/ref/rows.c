/* Softmax, the norms, attention and the scans. */
#include <math.h>
#include <stdlib.h>

#include "kernels/ref/routines.h"

static long double launch_number(const td_ref_work *work) {
  td_dtype dtype = td_working_dtype(work->routine->result.type.dtype);
  return td_scalar_read(dtype, work->launch->scalars[work->routine->scalar].bytes).f;
}

/* The relative error of exp(power), where the power has rounded too. */
static long double exp_error(const td_ref_work *work, long double power) {
  return isfinite(power) ? (2 * fabsl(power) + 4) * work->epsilon : 0;
}

td_status td_ref_softmax(const td_ref_work *work) {
  const td_array *result = &work->routine->result;
  int64_t width = result->type.shape.extents[1], count = td_shape_count(&result->type.shape);
  const td_ref_number *x = work->operands[0];
  for (int64_t start = 0; start < count; start += width) {
    TD_TRY(td_ref_check_cancelled(work));
    long double top = -INFINITY, below = 0, ties = 0, sum_error = (width + 16) * work->epsilon;
    for (int64_t i = start; i < start + width; i++) top = fmaxl(top, x[i].f);
    for (int64_t i = start; i < start + width; i++)
      *(x[i].f == top ? &ties : &below) += expl(x[i].f - top);
    long double sum = ties + below, logarithm = log1pl(ties - 1 + below);
    for (int64_t i = start; i < start + width; i++) {
      long double power = x[i].f - top, error = sum_error + exp_error(work, power);
      td_ref_result y = {power - logarithm, error};
      if (work->routine->kind == TD_ROUTINE_SOFTMAX) {
        y.value = expl(power) / sum;
        y.error = isnan(sum) || isinf(power) ? 0 : error * y.value + work->least_normal;
      }
      td_ref_store(work, result->offset + i, y);
    }
  }
  return TD_OK;
}

static long double norm_input(const td_ref_work *work, int64_t i) {
  return (long double)work->operands[0][i].f + (work->operands[3] ? work->operands[3][i].f : 0);
}

static void normalize(const td_ref_work *work, int64_t start, int64_t width) {
  td_ref_sum sum = {0}, squares = {0};
  for (int64_t i = start; i < start + width; i++) td_ref_add(&sum, norm_input(work, i));
  td_ref_result mean = {0};
  if (work->routine->kind == TD_ROUTINE_LAYER_NORM)
    mean = (td_ref_result){sum.total / width, 3 * td_ref_total(work, &sum).error / width};
  long double moved = 0; /* How much the squares change with the error of what is squared. */
  for (int64_t i = start; i < start + width; i++) {
    long double apart = fabsl(norm_input(work, i) - mean.value);
    td_ref_add(&squares, apart * apart);
    moved += (2 * apart + mean.error) * mean.error;
  }
  long double spread = squares.total / width + launch_number(work);
  long double relative = (2 * td_ref_total(work, &squares).error + moved) / width / spread;
  bool overflows = sum.magnitude > work->safe || squares.magnitude > work->safe ||
                   launch_number(work) > work->safe;
  bool has_special = !isfinite(sum.total);
  for (int64_t i = 0; i < width; i++) {
    long double weight = work->operands[1] ? work->operands[1][i].f : 1;
    long double bias = work->operands[2] ? work->operands[2][i].f : 0;
    long double scaled = (norm_input(work, start + i) - mean.value) / sqrtl(spread) * weight;
    long double error = fabsl(weight) * (2 * mean.error / sqrtl(spread) + work->least_normal) +
                        fabsl(scaled) * (relative + 8 * work->epsilon) +
                        fabsl(bias) * work->epsilon + work->least_normal;
    if (has_special) error = 0;
    if (overflows || relative > 0.5L || fabsl(scaled) > work->safe) error = INFINITY;
    td_ref_store(work, work->routine->result.offset + start + i,
                 (td_ref_result){scaled + bias, error});
  }
}

td_status td_ref_norm(const td_ref_work *work) {
  const int64_t *extents = work->routine->result.type.shape.extents;
  for (int64_t row = 0; row < extents[0]; row++) {
    TD_TRY(td_ref_check_cancelled(work));
    normalize(work, row * extents[1], extents[1]);
  }
  return TD_OK;
}

enum { Q, K, V, MASK };

/* A row of an operand of attention, for the batch and head of index. */
static const td_ref_number *row_of(const td_ref_work *work, int operand, const int64_t *index,
                                   int64_t row) {
  const int64_t *extents = work->routine->operands[operand].type.shape.extents;
  int64_t head = index[1] / (work->routine->result.type.shape.extents[1] / extents[1]);
  return &work->operands[operand][((index[0] * extents[1] + head) * extents[2] + row) * extents[3]];
}

static td_ref_result score(const td_ref_work *work, const int64_t *index, int64_t key) {
  const td_routine *routine = work->routine;
  const td_ref_number *q = row_of(work, Q, index, index[2]), *k = row_of(work, K, index, key);
  td_ref_number mask = {.f = 0};
  if (routine->operands[MASK].given) mask = row_of(work, MASK, index, index[2])[key];
  bool hides = routine->operands[MASK].given && routine->operands[MASK].type.dtype == TD_BOOL;
  if ((hides && !mask.u) || (routine->attention.causal && key > index[2]))
    return (td_ref_result){-INFINITY, 0};

  td_ref_sum sum = {0};
  for (int64_t i = 0; i < routine->operands[Q].type.shape.extents[3]; i++)
    td_ref_add(&sum, (long double)q[i].f * k[i].f);
  long double scale = launch_number(work), error = 3 * td_ref_total(work, &sum).error;
  long double value = sum.total * scale + (hides ? 0 : mask.f);
  if (isinf(error) || !(sum.magnitude * fabsl(scale) <= work->safe))
    return (td_ref_result){value, INFINITY};
  if (!isfinite(value)) return (td_ref_result){value, 0};
  return (td_ref_result){value, error * fabsl(scale) + 2 * work->epsilon * fabsl(value)};
}

/* Turns scores into probabilities. Returns whether their errors have a bound. */
static bool weigh(const td_ref_work *work, td_ref_result *scores, int64_t count) {
  long double top = -INFINITY, sum = 0, sum_error = 0;
  bool bounded = true, hidden = true;
  for (td_ref_result *s = scores; s < scores + count; s++) {
    top = fmaxl(top, s->value);
    bounded &= isfinite(s->error) != 0;
    hidden &= s->value == -INFINITY;
  }
  if (hidden) {
    for (td_ref_result *s = scores; s < scores + count; s++)
      s->value = work->routine->attention.hidden_is_nan ? NAN : 0;
    return bounded;
  }
  for (td_ref_result *s = scores; s < scores + count; s++) {
    long double power = s->value - top, most = expl(power + s->error + exp_error(work, power));
    sum += s->value = expl(power);
    sum_error += s->error = most - s->value;
  }
  for (td_ref_result *s = scores; s < scores + count; s++) {
    s->value /= sum;
    s->error = isnan(sum) ? 0 : 2 * (s->error + s->value * sum_error) / sum;
  }
  return bounded && !(sum_error > sum / 2) && (!isfinite(top) || fabsl(top) <= work->safe);
}

static void attend(const td_ref_work *work, const int64_t *index, td_ref_result *weights) {
  const td_array *result = &work->routine->result;
  int64_t keys = work->routine->operands[K].type.shape.extents[2];
  int64_t columns = result->type.shape.extents[3], first = td_ref_position(result, index);
  for (int64_t key = 0; key < keys; key++) weights[key] = score(work, index, key);
  bool bounded = weigh(work, weights, keys);
  /* A GPU may round a probability to the result's dtype. */
  long double underflow = fmaxl(td_ulp(result->type.dtype, 0), work->least_normal);
  const td_ref_number *values = row_of(work, V, index, 0);
  for (int64_t column = 0; column < columns; column++) {
    td_ref_sum sum = {0};
    long double error = 0, magnitude = 0;
    for (int64_t key = 0; key < keys; key++) {
      long double v = values[key * columns + column].f;
      if (weights[key].value != 0) td_ref_add(&sum, weights[key].value * v);
      error += (weights[key].error + underflow) * fabsl(v);
      magnitude += fabsl(v);
    }
    error +=
        2 * td_ref_total(work, &sum).error + (16 * work->epsilon + work->narrowing) * sum.magnitude;
    /* A hidden value may be skipped, or multiplied by 0. */
    if (!bounded || !(magnitude <= work->safe)) error = INFINITY;
    td_ref_store(work, first + column, (td_ref_result){sum.total, error});
  }
}

td_status td_ref_attention(const td_ref_work *work) {
  size_t keys = (size_t)work->routine->operands[K].type.shape.extents[2];
  td_ref_result *weights = calloc(keys, sizeof *weights);
  if (!weights) return td_out_of_memory(work->err, keys * sizeof *weights);
  int64_t index[TD_MAX_RANK] = {0};
  td_status status;
  do {
    attend(work, index, weights);
    status = td_ref_check_cancelled(work);
  } while (status == TD_OK && td_ref_next(&work->routine->result.type.shape, 3, index));
  free(weights);
  return status;
}

/* The elements of a scan so far. */
typedef struct {
  td_ref_sum sum;
  long double product, up, down; /* The last two are of the finite factors above and below 1. */
  uint64_t wrapped;
} running;

static void take(const td_routine *routine, running *so_far, td_ref_number x) {
  so_far->wrapped = routine->scan.multiplies ? so_far->wrapped * x.u : so_far->wrapped + x.u;
  if (!td_is_float(routine->result.type.dtype)) return;
  td_ref_add(&so_far->sum, x.f);
  if (!routine->scan.multiplies) return;
  so_far->product *= x.f;
  if (isfinite(x.f) && x.f != 0) *(fabs(x.f) > 1 ? &so_far->up : &so_far->down) *= fabs(x.f);
}

static void store_running(const td_ref_work *work, const running *so_far, int64_t position) {
  if (!td_is_float(work->routine->result.type.dtype)) {
    td_ref_store_integer(work, position, so_far->wrapped);
  } else if (!work->routine->scan.multiplies) {
    td_ref_store(work, position, td_ref_total(work, &so_far->sum));
  } else {
    td_ref_result y = {so_far->product, 0};
    if (isfinite(y.value)) y.error = fabsl(y.value) * expm1l(so_far->sum.count * work->epsilon);
    if (so_far->up > work->safe || so_far->down < 4 * work->least_normal) y.error = INFINITY;
    td_ref_store(work, position, y);
  }
}

td_status td_ref_scan(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const int64_t *extents = routine->operands[0].type.shape.extents;
  int64_t count = extents[1], inner = extents[2], out_count = routine->result.type.shape.extents[1];
  for (int64_t line = 0; line < extents[0] * inner; line++) {
    TD_TRY(td_ref_check_cancelled(work));
    int64_t outer = line / inner, column = line % inner;
    running so_far = {.product = 1, .up = 1, .down = 1, .wrapped = routine->scan.multiplies};
    for (int64_t out = 0, i = count - out_count; out < out_count; out++, i++) {
      if (i >= 0) take(routine, &so_far, work->operands[0][(outer * count + i) * inner + column]);
      store_running(work, &so_far,
                    td_ref_position(&routine->result, (int64_t[TD_MAX_RANK]){outer, out, column}));
    }
  }
  return TD_OK;
}
