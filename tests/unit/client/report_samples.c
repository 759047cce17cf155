/* Writes the reports of made-up results, so that tests know every figure that should be in them.
 *
 *   report_samples SAMPLE NAME [JSON [CSV [SERIES [HTML]]]]
 *
 * NAME goes wherever a user's or a daemon's text can. The table is printed. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/report/report.h"

enum { RUNS = 7, INTERVALS = 100, INTERVAL_NS = 100000000 };

static const char *name;
static td_run_results runs[RUNS];
static td_verdict verdicts[RUNS];
static td_figures stages[4], entries[2], tenants[2];

static td_spread spread(double p50) {
  return (td_spread){.mean = 1.25 * p50,
                     .min = (int64_t)(p50 / 2),
                     .p50 = (int64_t)p50,
                     .p90 = (int64_t)(2 * p50),
                     .p95 = (int64_t)(3 * p50),
                     .p99 = (int64_t)(4 * p50),
                     .p999 = (int64_t)(8 * p50),
                     .max = (int64_t)(16 * p50)};
}

static td_figures figures(const char *called, int seconds, double rps, double p50) {
  uint64_t count = (uint64_t)(seconds * rps);
  return (td_figures){.name = called,
                      .elapsed_ns = seconds * INT64_C(1000000000),
                      .scheduled_ns = seconds * INT64_C(1000000000),
                      .requests = count,
                      .successes = count,
                      .bytes_sent = count * 8000,
                      .bytes_received = count * 4000,
                      .rps = rps,
                      .gb_per_s = rps * 12000 / 1e9,
                      .latency = spread(p50),
                      .mean_part_ns = {0, 0.75 * p50, 0.125 * p50, 0.375 * p50}};
}

static void fill(td_run_results *run, double rps, double p50) {
  *run = (td_run_results){.concurrency = 8,
                          .peak_in_flight = 8,
                          .warmup_ns = 1000000000,
                          .total = figures(NULL, 10, rps, p50),
                          .parts = {{0}, spread(0.6 * p50), spread(0.1 * p50), spread(0.3 * p50)},
                          .curve_count = 28,
                          .interval_count = INTERVALS,
                          .generator_cpu = 0.5,
                          .checked = 100,
                          .passed = true};
  for (size_t i = 0; i < run->curve_count; i++) {
    double nines = (double)i / 8;
    run->curve[i] = (td_curve_point){1 - pow(10, -nines), (int64_t)(p50 * pow(2, nines - 0.3))};
  }
  for (int64_t i = 0; i < INTERVALS; i++) {
    double wobble = 1 + 0.05 * sin((double)(i * i));
    td_spread slice = spread(p50 / wobble);
    run->intervals[i] = (td_interval){.start_ns = i * INTERVAL_NS,
                                      .length_ns = INTERVAL_NS,
                                      .successes = (uint64_t)(rps / 10),
                                      .rps = rps * wobble,
                                      .p50 = slice.p50,
                                      .p99 = slice.p99,
                                      .max = slice.p999};
  }
}

static void ask(td_run_results *run, double rps) {
  run->loop = TD_LOOP_POISSON;
  run->asked_rps = rps;
  for (size_t i = 0; i < INTERVALS; i++) run->intervals[i].asked_rps = rps;
}

static void hold_to(td_run_results *run, double p99) {
  run->verdicts = &verdicts[run - runs];
  run->verdict_count = 1;
  double measured = (double)run->total.latency.p99;
  run->passed = measured <= p99;
  *run->verdicts = (td_verdict){
      .name = "p99", .unit = TD_UNIT_NS, .limit = p99, .measured = measured, .met = run->passed};
}

static void single(td_results *results) { fill(results->runs, 20000, 400e3); }

static void staged(td_results *results) {
  single(results);
  ask(runs, 20000);
  const char *const names[] = {"ramp", name, "spike", "recover"};
  for (int i = 0; i < 4; i++) stages[i] = figures(names[i], 2 + i % 2, 20000, 400e3);
  entries[0] = figures(name, 10, 15000, 200e3);
  entries[1] = figures("softmax", 10, 5000, 2e6);
  tenants[0] = figures(name, 10, 20000, 400e3);
  tenants[1] = figures("待機", 10, 0, 0);
  runs->stages = (td_breakdown){stages, 4};
  runs->entries = (td_breakdown){entries, 2};
  runs->tenants = (td_breakdown){tenants, 2};
}

static void piled_up(td_results *results) {
  staged(results);
  stages[2].elapsed_ns *= 2;
}

/* Nothing succeeds for one second, and a reply is wrong. */
static void errors(td_results *results) {
  staged(results);
  for (td_interval *at = runs->intervals + 50; at < runs->intervals + 60; at++)
    *at = (td_interval){
        .start_ns = at->start_ns, .length_ns = INTERVAL_NS, .errors = 2000, .asked_rps = 20000};
  runs->total.errors = runs->total.errors_by_code[TENSORD_UNAVAILABLE] = 20000;
  runs->total.requests += runs->total.errors;
  snprintf(runs->first_errors[TENSORD_UNAVAILABLE], sizeof *runs->first_errors, "%s", name);
  snprintf(runs->why_wrong, sizeof runs->why_wrong, "%s", name);
  runs->notes[runs->note_count++].key = "overloaded";
  snprintf(runs->notes->text, sizeof runs->notes->text, "%s", name);
  runs->wrong = true;
  hold_to(runs, 1e6);
  results->passed = false;
}

static void near_miss(td_results *results) {
  single(results);
  hold_to(runs, 1599000);
}

static void strict_miss(td_results *results) {
  single(results);
  hold_to(runs, 1600000);
  verdicts->met = false;
}

static void empty(td_results *results) {
  *runs = (td_run_results){.concurrency = 8, .interrupted = true, .passed = true};
  results->interrupted = true;
}

static void label(td_run_results *run, double swept) {
  run->swept = swept;
  snprintf(run->label, sizeof run->label, "%g", swept);
}

static void sweep(td_results *results) {
  for (int i = 0; i < RUNS; i++) {
    double calls = 1 << i, rps = round(60000 * calls / (calls + 5));
    fill(&runs[i], rps, calls / rps * 1e9);
    label(&runs[i], calls);
    runs[i].concurrency = 1 << i;
  }
  for (td_run_results *run = runs + 4; run < runs + 6; run++) {
    run->total.errors = run->total.errors_by_code[TENSORD_RESOURCE_EXHAUSTED] = 7;
    run->total.requests += run->total.errors;
    run->notes[run->note_count++] = (td_note){"overloaded", "The queue was full."};
  }
  runs[RUNS - 1].generator_limited = true;
  results->series = TD_SERIES_CONCURRENCY;
  results->run_count = RUNS;
  results->headline = RUNS - 1;
}

/* It is interrupted as its last run starts. */
static void shapes(td_results *results) {
  sweep(results);
  for (int i = 0; i < RUNS; i++)
    snprintf(runs[i].label, sizeof runs[i].label, "%dx%d", 64 << i, 64 << i);
  snprintf(runs->label, sizeof runs->label, "%s", name);
  runs[RUNS - 1] =
      (td_run_results){.label = "4096x4096", .swept = 64, .interrupted = true, .passed = true};
  runs[2].total.gb_per_s = 5;
  results->series = TD_SERIES_SHAPE;
  results->headline = RUNS - 2;
  results->interrupted = true;
}

static void search(td_results *results) {
  static const double rates[RUNS] = {8000, 16000, 32000, 64000, 48000, 40000, 44000};
  for (int i = 0; i < RUNS; i++) {
    fill(&runs[i], fmin(rates[i], 50000), 5e9 / fmax(50000 - rates[i], 50));
    ask(&runs[i], rates[i]);
    label(&runs[i], rates[i]);
    hold_to(&runs[i], 2e6);
  }
  results->series = TD_SERIES_SEARCH;
  results->run_count = RUNS;
  results->headline = 5;
  results->target_p99_ns = 2000000;
  results->found_rps = 40000;
}

static void capped(td_results *results) {
  search(results);
  results->run_count = 3;
  results->headline = 2;
  results->found_rps = 32000;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*make)(td_results *);
  } samples[] = {{"single", single}, {"staged", staged},       {"errors", errors},
                 {"empty", empty},   {"sweep", sweep},         {"shapes", shapes},
                 {"search", search}, {"near_miss", near_miss}, {"strict_miss", strict_miss},
                 {"capped", capped}, {"piled_up", piled_up}};
  if (argc < 3 || argc > 2 + TD_REPORT_FORMAT_COUNT) return 2;
  name = argv[2];
  td_results results = {.title = name,
                        .address = name,
                        .started_unix = 1700000000,
                        .runs = runs,
                        .run_count = 1,
                        .passed = true};
  size_t chosen = 0;
  while (strcmp(argv[1], samples[chosen].name) != 0)
    if (++chosen == TD_COUNTOF(samples)) return 2;
  samples[chosen].make(&results);

  td_report_files files = {0};
  for (int i = 3; i < argc; i++) files.paths[TD_REPORT_JSON + i - 3] = argv[i];
  td_error err;
  bool refused = td_report_files_check(&files, getenv("SCENARIO"), &err) != TD_OK;
  if (!refused && td_report(&results, false, &files, &err) == TD_OK) return 0;
  fprintf(stderr, "%s\n", err.text);
  return refused ? 2 : 1;
}
