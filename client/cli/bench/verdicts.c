#include "client/cli/bench/verdicts.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/diagnosis.h"

static double latency_of(const td_spread *spread, td_metric metric) {
  const double values[] = {
      [TD_METRIC_MEAN] = spread->mean,       [TD_METRIC_P50] = (double)spread->p50,
      [TD_METRIC_P90] = (double)spread->p90, [TD_METRIC_P95] = (double)spread->p95,
      [TD_METRIC_P99] = (double)spread->p99, [TD_METRIC_P999] = (double)spread->p999,
      [TD_METRIC_MAX] = (double)spread->max};
  return values[metric];
}

/* A request that never ended can make a latency worse, and never better. */
static void measure(td_metric metric, const td_figures *figures, const td_tally *tally,
                    td_verdict *out) {
  if (metric <= TD_METRIC_MAX) {
    td_spread with_cut_off = td_histogram_spread(&tally->latency);
    out->unit = TD_UNIT_NS;
    out->measured = fmax(latency_of(&figures->latency, metric), latency_of(&with_cut_off, metric));
  } else if (metric == TD_METRIC_RPS) {
    out->unit = TD_UNIT_RPS;
    out->measured = figures->rps;
  } else if (metric == TD_METRIC_GB_PER_S) {
    out->unit = TD_UNIT_GB_PER_S;
    out->measured = figures->gb_per_s;
  } else if (metric == TD_METRIC_ERRORS) {
    out->unit = TD_UNIT_COUNT;
    out->measured = (double)figures->errors;
  } else {
    out->unit = TD_UNIT_SHARE;
    out->measured = (double)figures->errors / (double)TD_MAX(figures->requests, 1);
  }
}

static td_verdict judge(const td_recorder *recorder, const td_run_results *run,
                        const td_threshold *threshold) {
  const td_figures *figures = &run->total;
  const td_tally *tally = &recorder->total;
  if (threshold->entry != TD_EVERY && recorder->entries) {
    figures = &run->entries.items[threshold->entry];
    tally = &recorder->entries[threshold->entry];
  } else if (threshold->tenant != TD_EVERY && recorder->tenants) {
    figures = &run->tenants.items[threshold->tenant];
    tally = &recorder->tenants[threshold->tenant];
  }
  td_verdict out = {.at_least = threshold->passes_if & TD_ABOVE, .limit = threshold->limit};
  snprintf(out.name, sizeof out.name, "%s%s%s", td_metric_name(threshold->metric),
           figures->name ? " of " : "", figures->name ? figures->name : "");
  measure(threshold->metric, figures, tally, &out);
  td_order order = out.measured < out.limit   ? TD_BELOW
                   : out.measured > out.limit ? TD_ABOVE
                                              : TD_EQUAL;
  out.met = threshold->passes_if & order && (out.unit != TD_UNIT_NS || figures->successes);
  return out;
}

static bool limits_errors(const td_scenario *scenario) {
  for (size_t i = 0; i < scenario->threshold_count; i++) {
    const td_threshold *threshold = &scenario->thresholds[i];
    bool of_errors =
        threshold->metric == TD_METRIC_ERRORS || threshold->metric == TD_METRIC_ERROR_RATE;
    if (of_errors && threshold->entry == TD_EVERY && threshold->tenant == TD_EVERY) return true;
  }
  return false;
}

/* Unless an allowance is given too, a threshold on all errors is the only limit on them. */
bool td_errors_allowed(const td_scenario *scenario, uint64_t errors) {
  return errors <= (uint64_t)scenario->load.max_errors ||
         (!scenario->load.max_errors && limits_errors(scenario));
}

td_status td_judge_run(const td_recorder *recorder, td_run_results *run, td_error *err) {
  const td_scenario *scenario = recorder->scenario;
  size_t room = scenario->threshold_count + 2;
  run->verdicts = calloc(room, sizeof *run->verdicts);
  if (!run->verdicts) return td_out_of_memory(err, room * sizeof *run->verdicts);
  if (scenario->search.p99_ns) {
    const td_threshold target = {.metric = TD_METRIC_P99,
                                 .passes_if = TD_BELOW | TD_EQUAL,
                                 .limit = (double)scenario->search.p99_ns,
                                 .entry = TD_EVERY,
                                 .tenant = TD_EVERY};
    run->verdicts[run->verdict_count++] = judge(recorder, run, &target);
    run->verdicts[run->verdict_count++] =
        (td_verdict){"rps",          TD_UNIT_RPS,    .at_least = true, 0.99 * run->asked_rps,
                     run->total.rps, td_kept_up(run)};
  }
  for (size_t i = 0; i < scenario->threshold_count; i++)
    run->verdicts[run->verdict_count++] = judge(recorder, run, &scenario->thresholds[i]);

  run->passed = !run->wrong && !run->hung && td_errors_allowed(scenario, run->total.errors) &&
                (run->total.requests || run->interrupted);
  for (size_t i = 0; i < run->verdict_count; i++) run->passed &= run->verdicts[i].met;
  return TD_OK;
}
