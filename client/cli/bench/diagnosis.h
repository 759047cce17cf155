/* Finds what a reader must know to trust a run's figures. */
#ifndef TD_BENCH_DIAGNOSIS_H
#define TD_BENCH_DIAGNOSIS_H

#include "client/cli/bench/effort.h"
#include "client/cli/bench/results.h"

/* What the generator saw, beside the figures. */
typedef struct {
  td_effort effort;
  td_spread late;         /* How late it sent the requests that nothing else held up. */
  uint64_t timely;        /* The number of those. */
  uint64_t held;          /* Requests that the cap on calls in flight held up. */
  int64_t longest_cut_ns; /* The longest wait of a call that the end of the run cut off. */
  /* From when they were sent: the oldest call that is still unanswered well after the end, if
   * there is one, and the slowest success. */
  int64_t unanswered_ns, slowest_ns;
} td_evidence;

/* Sets the run's notes, generator_limited and hung. */
void td_diagnose(const td_evidence *evidence, td_run_results *run);

/* Whether the calls of an open loop ended as fast as they came due, to within 1%. */
bool td_kept_up(const td_run_results *run);

/* "850 us", "12.3 ms" or "1.20 s" */
typedef struct {
  char text[24];
} td_time_text;

td_time_text td_rough_time(double ns);

#endif
