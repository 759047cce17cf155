/* What the page plots. A plot with nothing to show is left out. */
#ifndef TD_BENCH_CHARTS_H
#define TD_BENCH_CHARTS_H

#include "client/cli/bench/report/draft.h"

/* Hints under the pointer are most of a plot's bytes, so a page gives them to one run. */
void td_chart_run(td_draft *draft, const td_run_results *run, bool with_hints);

/* Across the runs of a sweep or a search. */
void td_chart_series(td_draft *draft, const td_results *results);

#endif
