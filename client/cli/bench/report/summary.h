/* The sentences and the tables that the terminal and the page share. */
#ifndef TD_BENCH_SUMMARY_H
#define TD_BENCH_SUMMARY_H

#include "client/cli/bench/report/sheet.h"

extern const char *const td_part_names[TD_PART_COUNT];
extern const char *const td_loop_names[];   /* By td_loop_kind. */
extern const char *const td_series_names[]; /* By td_series_kind. */

/* "8 in flight, 10.0 s" */
const char *td_say_load(td_draft *draft, const td_run_results *run);

/* "concurrency 8", for a run of a sweep or a search. */
const char *td_say_run(td_draft *draft, const td_results *results, const td_run_results *run);

/* What a sweep or a search found. */
const char *td_say_outcome(td_draft *draft, const td_results *results);

/* "p99 was 12.0 ms, and must be at most 10.0 ms" */
const char *td_say_verdict(td_draft *draft, const td_verdict *verdict);

/* A sheet has no rows if there is nothing to show. */
td_sheet td_runs_sheet(td_draft *draft, const td_results *results);
td_sheet td_latency_sheet(td_draft *draft, const td_run_results *run);
td_sheet td_errors_sheet(td_draft *draft, const td_run_results *runs, size_t run_count);
td_sheet td_thresholds_sheet(td_draft *draft, const td_run_results *run);

/* The ways in which a run's calls are divided. */
enum { TD_DIVISION_COUNT = 3 };

typedef struct {
  const char *singular, *plural;
  const td_breakdown *breakdown;
} td_division;

td_division td_division_of(const td_run_results *run, size_t index);
td_sheet td_division_sheet(td_draft *draft, td_division division);

#endif
