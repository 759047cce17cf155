#include "client/cli/bench/histogram.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* A bucket holds the values that agree in their leading one and the bits after it. */
static size_t bucket_of(const td_histogram *histogram, uint64_t value) {
  int dropped = TD_MAX(63 - __builtin_clzll(value | 1) - histogram->bits, 0);
  return ((size_t)dropped << histogram->bits) + (value >> dropped);
}

static int64_t bucket_end(const td_histogram *histogram, size_t bucket) {
  size_t dropped = TD_MAX(bucket >> histogram->bits, 1) - 1;
  return (int64_t)(((uint64_t)(bucket - (dropped << histogram->bits) + 1) << dropped) - 1);
}

static size_t octave_size(const td_histogram *histogram) { return (size_t)1 << histogram->bits; }

static bool count_in(td_histogram *histogram, size_t bucket, uint64_t count) {
  uint64_t **octave = &histogram->octaves[bucket >> histogram->bits];
  if (!*octave) *octave = calloc(octave_size(histogram), sizeof **octave);
  if (!*octave) {
    histogram->failed = true;
    return false;
  }
  (*octave)[bucket & (octave_size(histogram) - 1)] += count;
  return true;
}

static void widen(td_histogram *histogram, int64_t min, int64_t max) {
  histogram->min = histogram->count ? TD_MIN(histogram->min, min) : min;
  histogram->max = TD_MAX(histogram->max, max);
}

void td_histogram_free(td_histogram *histogram) {
  for (size_t i = 0; i < TD_COUNTOF(histogram->octaves); i++) free(histogram->octaves[i]);
  *histogram = (td_histogram){.bits = histogram->bits};
}

void td_histogram_add(td_histogram *histogram, int64_t ns, uint64_t count) {
  if (!count || !count_in(histogram, bucket_of(histogram, (uint64_t)ns), count)) return;
  widen(histogram, ns, ns);
  histogram->count += count;
  histogram->sum += (double)ns * (double)count;
}

void td_histogram_merge(td_histogram *histogram, const td_histogram *other) {
  histogram->failed |= other->failed;
  if (!other->count) return;
  size_t size = octave_size(other);
  for (size_t i = 0; i < TD_COUNTOF(other->octaves); i++)
    for (size_t j = 0; other->octaves[i] && j < size; j++)
      count_in(histogram, i * size + j, other->octaves[i][j]);
  widen(histogram, other->min, other->max);
  histogram->count += other->count;
  histogram->sum += other->sum;
}

int64_t td_histogram_quantile(const td_histogram *histogram, double share) {
  /* A share such as 0.07 is not exact, and its product must not round up to the next sample. */
  double wanted = ceil(share * (double)histogram->count * (1 - 4 * DBL_EPSILON));
  uint64_t rank = TD_MAX((uint64_t)wanted, 1), seen = 0;
  size_t size = octave_size(histogram);
  for (size_t i = 0; i < TD_COUNTOF(histogram->octaves); i++)
    for (size_t j = 0; histogram->octaves[i] && j < size; j++) {
      seen += histogram->octaves[i][j];
      if (seen >= rank) return TD_MIN(bucket_end(histogram, i * size + j), histogram->max);
    }
  return histogram->max;
}

td_spread td_histogram_spread(const td_histogram *histogram) {
  return (td_spread){.mean = histogram->count ? histogram->sum / (double)histogram->count : 0,
                     .min = histogram->min,
                     .p50 = td_histogram_quantile(histogram, 0.5),
                     .p90 = td_histogram_quantile(histogram, 0.9),
                     .p95 = td_histogram_quantile(histogram, 0.95),
                     .p99 = td_histogram_quantile(histogram, 0.99),
                     .p999 = td_histogram_quantile(histogram, 0.999),
                     .max = histogram->max};
}

size_t td_histogram_curve(const td_histogram *histogram,
                          td_curve_point out_points[TD_MAX_CURVE_POINTS]) {
  /* What is left above each point, within one power of ten. */
  static const double tails[] = {1, 0.75, 0.5, 0.4, 0.3, 0.25, 0.2, 0.15};
  size_t count = 0;
  for (; count < TD_MAX_CURVE_POINTS; count++) {
    size_t nines = count / TD_COUNTOF(tails);
    double tail = tails[count % TD_COUNTOF(tails)] / pow(10, (double)nines);
    if (tail * (double)histogram->count < 1 - 1e-9) break;
    out_points[count] = (td_curve_point){1 - tail, td_histogram_quantile(histogram, 1 - tail)};
  }
  return count;
}
