#include "kernels/ref/ranges.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/base/convert.h"
#include "kernels/ops/registry.h"

/* A sum of n elements is within this times log2(n) * eps * sum|x|. */
enum { SUM_ERROR_FACTOR = 4 };

/* The finite elements of one result, gathered in two piles, and which others it has. A sum's piles
 * are the magnitudes of each sign. A product's are the factors above and below 1, without zeros. */
typedef struct {
  long double up, down;
  long double first, count, mean, squares; /* For a variance, of the distances from the first. */
  bool nan, plus_inf, minus_inf, zero, negative;
} tally;

typedef struct {
  td_dtype result;
  double count, epsilon, largest, least_normal;
  bool averages;
} arithmetic;

static void take(tally *t, double x, bool multiplies) {
  t->nan |= isnan(x);
  t->plus_inf |= x == INFINITY;
  t->minus_inf |= x == -INFINITY;
  t->zero |= x == 0;
  t->negative ^= signbit(x) != 0;
  if (!isfinite(x)) return;
  if (t->count++ == 0) t->first = x;
  long double apart = x - t->first - t->mean;
  t->mean += apart / t->count;
  t->squares += apart * (x - t->first - t->mean);
  if (x == 0) return;
  if (multiplies)
    *(fabs(x) > 1 ? &t->up : &t->down) *= fabs(x);
  else
    *(x > 0 ? &t->up : &t->down) += fabs(x);
}

static double rounded(td_dtype dtype, long double value) {
  td_element element = td_scalar_cast(td_scalar_float((double)value), dtype);
  return td_scalar_read(dtype, &element).f;
}

static td_range sum_range(const tally *t, const arithmetic *in) {
  long double relative = SUM_ERROR_FACTOR * log2(in->count) * in->epsilon;
  bool may_rise = t->plus_inf || t->up * (1 + relative) > in->largest;
  bool may_fall = t->minus_inf || t->down * (1 + relative) > in->largest;
  long double total = t->up - t->down, error = relative * (t->up + t->down);
  if (in->averages) {
    total /= in->count;
    error = error / in->count + (error > 0 ? in->least_normal * in->epsilon : 0);
  }
  td_range range = {may_fall ? -INFINITY : rounded(in->result, total - error),
                    may_rise ? INFINITY : rounded(in->result, total + error), may_rise && may_fall};
  if (t->plus_inf) range.low = INFINITY;
  if (t->minus_inf) range.high = -INFINITY;
  return range;
}

static td_range product_range(const tally *t, const arithmetic *in) {
  long double growth = expl(in->count * in->epsilon);
  bool infinite = t->plus_inf || t->minus_inf;
  bool may_overflow = infinite || t->up * growth > in->largest;
  bool may_underflow = t->zero || t->down / growth < in->least_normal;
  /* A partial product that leaves the normal range can end anywhere. */
  double least = 0, most = INFINITY;
  if (!may_underflow && !may_overflow) {
    least = rounded(in->result, t->up * t->down / growth);
    most = rounded(in->result, t->up * t->down * growth);
  } else if (!may_overflow) {
    most = rounded(in->result, t->up * growth * (2 * t->down + in->least_normal));
  }
  if (infinite) least = INFINITY;
  if (t->zero) most = 0;
  bool may_be_nan = may_overflow && may_underflow;
  return t->negative ? (td_range){-most, -least, may_be_nan} : (td_range){least, most, may_be_nan};
}

/* The second term of the error is the square of the mean's, whose terms are at most the spread
 * times the root of the count. */
static td_range spread_range(const tally *t, const arithmetic *in, const td_expectation *expected) {
  const td_signature *signature = &expected->signature;
  double divisor =
      td_scalar_read(signature->compute_dtype, &signature->number_attrs[TD_SPREAD_DIVISOR]).f;
  if (t->plus_inf || t->minus_inf || isnan(divisor)) return (td_range){INFINITY, -INFINITY, true};
  long double relative = SUM_ERROR_FACTOR * (log2(in->count) + 2) * in->epsilon;
  long double underflow = t->squares > 0 ? in->least_normal * in->epsilon : 0;
  long double error = (1 + relative * in->count) * relative * t->squares + in->count * underflow;
  if (t->squares + error > in->largest) return (td_range){0, INFINITY, true};
  long double low = fmaxl((t->squares - error) / divisor - underflow, 0);
  long double high = (t->squares + error) / divisor + underflow;
  if (high > in->largest) high = INFINITY;
  if (expected->op->id == TD_OP_std) low = sqrtl(low), high = sqrtl(high);
  return (td_range){rounded(in->result, low), rounded(in->result, high), false};
}

static void gather(const td_expectation *expected, bool multiplies, tally *tallies) {
  const td_type *type = &expected->input.type;
  const td_signature *signature = &expected->signature;
  int64_t steps[TD_MAX_RANK], index[TD_MAX_RANK] = {0}, step = 1, at = 0;
  for (int axis = type->shape.rank - 1; axis >= 0; axis--) {
    bool reduced = signature->reduced_axes >> axis & 1;
    steps[axis] = reduced ? 0 : step;
    if (!reduced) step *= type->shape.extents[axis];
  }
  const char *element = expected->input.constant, *end = element + td_type_bytes(type);
  for (; element < end; element += td_dtype_size(type->dtype)) {
    td_element operand;
    td_convert(signature->operand_dtype, &operand, type->dtype, element);
    take(&tallies[at], td_scalar_read(signature->operand_dtype, &operand).f, multiplies);
    for (int axis = type->shape.rank - 1; axis >= 0; axis--) {
      at += steps[axis];
      if (++index[axis] < type->shape.extents[axis]) break;
      at -= steps[axis] * index[axis];
      index[axis] = 0;
    }
  }
}

td_status td_find_ranges(td_expectation *expected, td_error *err) {
  const td_op *op = expected->op;
  const td_signature *signature = &expected->signature;
  bool spreads = op->id == TD_OP_var || op->id == TD_OP_std;
  if (!(op->combine || spreads) || !td_is_float(signature->compute_dtype)) return TD_OK;
  bool multiplies = op->combine == &td_ops[TD_OP_mul], single = signature->compute_dtype == TD_F32;
  size_t results = (size_t)td_shape_count(&signature->result.shape);
  size_t count = results ? (size_t)td_shape_count(&expected->input.type.shape) / results : 0;
  if (count < 2 || (!multiplies && !spreads && op->combine->id != TD_OP_add)) return TD_OK;

  tally *tallies = calloc(results, sizeof *tallies);
  expected->ranges = tallies ? calloc(results, sizeof *expected->ranges) : NULL;
  if (!expected->ranges) {
    free(tallies);
    return td_out_of_memory(err, results * sizeof *tallies);
  }
  for (size_t i = 0; i < results; i++) tallies[i].up = tallies[i].down = multiplies;
  gather(expected, multiplies, tallies);
  arithmetic in = {signature->result.dtype,
                   (double)count,
                   single ? FLT_EPSILON : DBL_EPSILON,
                   single ? FLT_MAX : DBL_MAX,
                   single ? FLT_MIN : DBL_MIN,
                   op->averages};
  for (size_t i = 0; i < results; i++)
    expected->ranges[i] = tallies[i].nan ? (td_range){INFINITY, -INFINITY, true}
                          : spreads      ? spread_range(&tallies[i], &in, expected)
                          : multiplies   ? product_range(&tallies[i], &in)
                                         : sum_range(&tallies[i], &in);
  free(tallies);
  return TD_OK;
}
