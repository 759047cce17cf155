/* Makes the runs that a scenario asks for: one, a sweep or a search. */
#ifndef TD_BENCH_SERIES_H
#define TD_BENCH_SERIES_H

#include "client/cli/bench/generator.h"

/* Start from {line, scenario}. */
typedef struct {
  const td_command_line *line;
  const td_scenario *scenario;
  td_mix *mix;
  td_generator *generator; /* Of the latest run. */
  td_type inputs[TD_MAX_OP_INPUTS];
  td_results results;
} td_series;

/* Fills in the results, which last until the series is freed. It fails, and reports that, if a run
 * could not be made. The results then have the runs before it, which may be none. */
TD_MUST_USE td_exit td_series_run(td_series *series);

void td_series_free(td_series *series);

#endif
