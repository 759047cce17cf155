/* The calls of a run by when they ended. When its intervals run out, each two become one. One
 * thread at a time may use it. */
#ifndef TD_BENCH_TIMELINE_H
#define TD_BENCH_TIMELINE_H

#include "client/cli/bench/histogram.h"
#include "client/cli/bench/schedule.h"

typedef struct {
  int64_t length_ns; /* Of each. */
  struct td_slice {
    td_histogram latency;
    uint64_t errors;
  } slices[TD_MAX_INTERVALS];
} td_timeline;

void td_timeline_init(td_timeline *timeline, const td_schedule *schedule);
void td_timeline_free(td_timeline *timeline);

/* time_ns is not negative. */
void td_timeline_add_success(td_timeline *timeline, int64_t time_ns, int64_t latency_ns);
void td_timeline_add_error(td_timeline *timeline, int64_t time_ns);

/* Fills in the run's intervals, from 0 until end_ns. Requests were due until asked_until_ns. Call
 * it once. */
void td_timeline_finish(td_timeline *timeline, const td_schedule *schedule, int64_t asked_until_ns,
                        int64_t end_ns, td_run_results *run);

#endif
