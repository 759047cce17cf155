/* Counts of durations from 1 ns to centuries, in bounded memory: each power of two is cut into
 * equal buckets, which are allocated when a sample first falls there. One thread at a time may use
 * one. */
#ifndef TD_BENCH_HISTOGRAM_H
#define TD_BENCH_HISTOGRAM_H

#include "client/cli/bench/results.h"

enum { TD_HISTOGRAM_FINE = 10, TD_HISTOGRAM_COARSE = 5 };

/* Start from {.bits = ...}. A bucket's width is at most 2^-bits of its values. */
typedef struct {
  int bits;
  bool failed; /* Memory ran out, so samples are missing. */
  uint64_t count;
  int64_t min, max;
  double sum;
  uint64_t *octaves[64];
} td_histogram;

/* Leaves it empty. */
void td_histogram_free(td_histogram *histogram);

/* Adds count samples of ns, which is not negative. */
void td_histogram_add(td_histogram *histogram, int64_t ns, uint64_t count);

/* Adds the samples of one with the same bits. */
void td_histogram_merge(td_histogram *histogram, const td_histogram *other);

/* The value that this share of the samples does not exceed, rounded up to the end of its bucket but
 * never past max. With no samples it is 0. */
int64_t td_histogram_quantile(const td_histogram *histogram, double share);

td_spread td_histogram_spread(const td_histogram *histogram);

/* Goes as far into the tail as there are samples for. Returns the number of points. */
size_t td_histogram_curve(const td_histogram *histogram,
                          td_curve_point out_points[TD_MAX_CURVE_POINTS]);

#endif
