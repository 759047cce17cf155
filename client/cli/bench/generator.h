/* Sends one run's load. In a closed loop each call that ends starts the next, from its callback. In
 * an open loop the caller's thread sends each request when it is due, unless a callback finds it
 * overdue first. */
#ifndef TD_BENCH_GENERATOR_H
#define TD_BENCH_GENERATOR_H

#include "client/cli/bench/mix.h"
#include "client/cli/bench/schedule.h"

typedef struct td_generator td_generator;

/* The scenario and the mix must outlive it. Free it whether or not this succeeds. */
TD_MUST_USE td_status td_generator_new(const td_scenario *scenario, td_mix *mix,
                                       const td_schedule *schedule, td_generator **out_generator,
                                       td_error *err);

/* Call it once, on the thread that installed the alarm. It returns at the end of the run or on
 * Ctrl-C, and calls may then still be in flight. What the run points to is the caller's to free,
 * whether or not this succeeds. heading begins the progress line. */
TD_MUST_USE td_status td_generator_run(td_generator *generator, const char *heading,
                                       td_run_results *run, td_error *err);

/* Whether it ended early because the daemon is not there, or refuses every request. */
bool td_generator_gave_up(const td_generator *generator);

/* Waits a while for the calls in flight, and says whether all have ended. */
bool td_generator_settle(td_generator *generator);

/* It must have settled, or the mix have been closed. Takes NULL too. */
void td_generator_free(td_generator *generator);

#endif
