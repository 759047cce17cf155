/* Judges a run by its thresholds. */
#ifndef TD_BENCH_VERDICTS_H
#define TD_BENCH_VERDICTS_H

#include "client/cli/bench/recorder.h"

/* Sets the run's verdicts, which are the caller's to free, and whether it passed. The recorder has
 * been finished, and then told of the requests that were cut off. */
TD_MUST_USE td_status td_judge_run(const td_recorder *recorder, td_run_results *run, td_error *err);

bool td_errors_allowed(const td_scenario *scenario, uint64_t errors);

#endif
