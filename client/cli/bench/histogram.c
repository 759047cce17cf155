#include "client/cli/bench/histogram.h"

/* A bucket holds the values that agree in their leading one and the TD_HISTOGRAM_BITS bits after.
 */
static size_t bucket_of(uint64_t value) {
  int dropped = TD_MAX(63 - __builtin_clzll(value | 1) - TD_HISTOGRAM_BITS, 0);
  return ((size_t)dropped << TD_HISTOGRAM_BITS) + (value >> dropped);
}

static uint64_t bucket_end(size_t bucket) {
  size_t dropped = TD_MAX(bucket >> TD_HISTOGRAM_BITS, 1) - 1;
  return ((uint64_t)(bucket - (dropped << TD_HISTOGRAM_BITS) + 1) << dropped) - 1;
}

void td_histogram_add(td_histogram *histogram, int64_t ns) {
  histogram->buckets[bucket_of((uint64_t)ns)]++;
  histogram->count++;
  histogram->sum += (double)ns;
  histogram->max = TD_MAX(histogram->max, ns);
}

int64_t td_histogram_quantile(const td_histogram *histogram, unsigned per_mille) {
  uint64_t rank = TD_MAX((histogram->count * per_mille + 999) / 1000, 1), seen = 0;
  for (size_t i = 0; i < TD_HISTOGRAM_BUCKETS; i++) {
    seen += histogram->buckets[i];
    if (seen >= rank) return TD_MIN((int64_t)bucket_end(i), histogram->max);
  }
  return 0;
}
