/* What a run measured. */
#ifndef TD_BENCH_TALLY_H
#define TD_BENCH_TALLY_H

#include "client/cli/bench/histogram.h"
#include "client/cli/bench/workload.h"

enum { TD_CODE_COUNT = TENSORD_UNAUTHENTICATED + 1 };

typedef struct {
  uint64_t count, by_code[TD_CODE_COUNT];
  tensord_error *first; /* Owned. */
} td_error_tally;

typedef struct {
  int64_t elapsed_ns;
  td_histogram latency; /* Of the successes. */
  uint64_t bytes;       /* Of their tensors, in both directions. */
  td_error_tally errors, warmup_errors;
  uint64_t checked;
  bool wrong; /* A reply failed its check, which ended the run. */
  td_error why_wrong;
  bool interrupted;
} td_results;

/* Prints a table or one line of JSON on stdout. Returns false if memory ran out. */
bool td_report_results(const td_results *results, const td_workload *workload, int64_t concurrency,
                       bool json);

#endif
