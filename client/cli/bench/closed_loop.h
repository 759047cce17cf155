/* Keeps a fixed number of calls in flight: each one that ends starts the next, from its callback.
 */
#ifndef TD_BENCH_CLOSED_LOOP_H
#define TD_BENCH_CLOSED_LOOP_H

#include "client/cli/bench/check.h"
#include "client/cli/bench/tally.h"

typedef struct {
  tensord_client *client;
  const td_workload *workload;
  td_checker *checker; /* NULL checks nothing. */
  tensord_call_options options;
  int64_t concurrency, warmup_ns;
  int64_t duration_ns, requests; /* The run ends at the first of these. 0 is no limit. */
  int64_t max_errors;
} td_loop_settings;

typedef struct td_closed_loop td_closed_loop;

TD_MUST_USE td_status td_closed_loop_new(const td_loop_settings *settings,
                                         td_closed_loop **out_loop, td_error *err);

/* Returns at the end of the run, or on SIGINT or SIGTERM. Calls are then still in flight, but no
 * longer change the results, which belong to the loop. One loop may run at a time. */
const td_results *td_closed_loop_run(td_closed_loop *loop);

/* The client must have been closed. Takes NULL too. */
void td_closed_loop_free(td_closed_loop *loop);

#endif
