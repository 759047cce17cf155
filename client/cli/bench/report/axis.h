/* The range of a plot's axis, and round values to mark on it. */
#ifndef TD_BENCH_AXIS_H
#define TD_BENCH_AXIS_H

#include "client/cli/bench/report/draft.h"

typedef enum {
  TD_AXIS_AMOUNT,     /* From zero. */
  TD_AXIS_LATENCY,    /* Nanoseconds: from zero, or logarithmic if the values are far apart. */
  TD_AXIS_ELAPSED,    /* Nanoseconds, from zero to the highest value exactly. */
  TD_AXIS_PERCENTILE, /* Shares under 1, with each further nine as wide as the last. */
  TD_AXIS_NAMED,      /* 0, 1, 2 and so on, which stand for names. */
} td_axis_kind;

enum { TD_MAX_TICKS = 16 };

typedef struct {
  td_axis_kind kind;
  bool logarithmic;
  double low, high; /* After the scale's own transform. */
  struct {
    double value;
    const char *label;
  } ticks[TD_MAX_TICKS];
  size_t tick_count;
} td_axis;

/* An axis for the values from least to most, which are finite and not negative. Only TD_AXIS_NAMED
 * reads names. */
td_axis td_axis_fit(td_draft *draft, td_axis_kind kind, double least, double most,
                    const char *const *names);

/* From 0 to 1. */
double td_axis_place(const td_axis *axis, double value);

#endif
