/* The progress line of a run. It has a thread of its own, so a slow terminal delays no request. */
#ifndef TD_BENCH_LIVE_H
#define TD_BENCH_LIVE_H

#include "client/cli/bench/schedule.h"

typedef struct {
  int64_t time_ns;        /* The schedule's. */
  uint64_t ended, errors; /* With those of the warm-up. */
  uint64_t measured;
  int64_t in_flight, p50, p99;
} td_live_figures;

typedef void td_glance(void *context, td_live_figures *out);

typedef struct td_live td_live;

/* Gives NULL, and shows nothing, unless stderr is a terminal. heading is never a user's text. */
td_live *td_live_start(const char *heading, const td_schedule *schedule, td_glance *glance,
                       void *context);

/* Erases the line. Takes NULL too. */
void td_live_stop(td_live *live);

#endif
