/* How hard this process works, to tell whether the generator is the limit. */
#ifndef TD_BENCH_EFFORT_H
#define TD_BENCH_EFFORT_H

#include "kernels/base/macros.h"

enum { TD_MAX_WATCHED_THREADS = 512 };

typedef struct {
  int64_t time_ns, process_ns;
  size_t thread_count;
  struct td_thread_times {
    long id;
    int64_t running_ns, waiting_ns;
  } threads[TD_MAX_WATCHED_THREADS];
} td_effort_mark;

typedef struct {
  double cores; /* That the whole process kept busy. */
  /* Shares of the time in which the busiest thread ran, and waited for a core. Both are 0 where
   * the kernel does not tell. */
  double running, waiting;
} td_effort;

void td_effort_begin(td_effort_mark *out_mark);
td_effort td_effort_since(const td_effort_mark *mark);

#endif
