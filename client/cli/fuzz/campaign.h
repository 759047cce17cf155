/* Draws and judges many programs on several threads. Their verdicts are taken in the order of their
 * numbers, so what a run finds and counts does not depend on how many threads it has. */
#ifndef TD_CLI_FUZZ_CAMPAIGN_H
#define TD_CLI_FUZZ_CAMPAIGN_H

#include "client/cli/fuzz/coverage.h"
#include "client/cli/fuzz/findings.h"

enum { TD_MAX_FUZZ_JOBS = 256 };

typedef struct {
  uint64_t programs, invalid;
  uint64_t skipped;         /* On a device, for one of the daemon's limits. */
  uint64_t nodes, elements; /* Compared, on all devices together. */
  td_error why_skipped;     /* The first time. */
  int64_t elapsed_ns;
} td_fuzz_totals;

typedef struct {
  const td_target *targets;
  size_t target_count;
  const td_drawer *drawer;
  uint64_t seed, first, count;
  int64_t duration_ns; /* 0 for no limit. */
  int jobs;
  bool keeps_going;
  const atomic_bool *stop;

  /* What the run adds to. */
  td_findings *findings;
  td_coverage *coverage;
  td_fuzz_totals totals;
} td_campaign;

/* A failing program is a finding, and no failure of this function. */
TD_MUST_USE td_status td_campaign_run(td_campaign *campaign, td_error *err);

/* Judges one given case instead. Needs no drawer and no coverage. */
TD_MUST_USE td_status td_campaign_replay(td_campaign *campaign, const td_case *c, td_error *err);

#endif
