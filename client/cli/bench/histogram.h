/* Counts of durations from 1 ns to centuries, in fixed memory and to better than 0.1%: each power
 * of two is cut into equal buckets. Start from zeroed memory. One thread at a time may use one. */
#ifndef TD_BENCH_HISTOGRAM_H
#define TD_BENCH_HISTOGRAM_H

#include "kernels/base/macros.h"

enum {
  TD_HISTOGRAM_BITS = 10,
  TD_HISTOGRAM_BUCKETS = (64 - TD_HISTOGRAM_BITS) << TD_HISTOGRAM_BITS
};

typedef struct {
  uint64_t count;
  int64_t max;
  double sum;
  uint64_t buckets[TD_HISTOGRAM_BUCKETS];
} td_histogram;

/* ns is not negative. */
void td_histogram_add(td_histogram *histogram, int64_t ns);

/* The value that per_mille thousandths of the samples do not exceed, rounded up to the end of its
 * bucket but never past max. With no samples it is 0. */
int64_t td_histogram_quantile(const td_histogram *histogram, unsigned per_mille);

#endif
