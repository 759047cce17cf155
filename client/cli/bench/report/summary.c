#include "client/cli/bench/report/summary.h"

#include <math.h>
#include <string.h>

const char *const td_part_names[TD_PART_COUNT] = {
    [TD_PART_BACKLOG] = "backlog",
    [TD_PART_NETWORK] = "network",
    [TD_PART_QUEUE] = "queue",
    [TD_PART_COMPUTE] = "compute",
};
const char *const td_loop_names[] = {
    [TD_LOOP_CLOSED] = "closed", [TD_LOOP_CONSTANT] = "constant", [TD_LOOP_POISSON] = "poisson"};
const char *const td_series_names[] = {
    [TD_SERIES_SINGLE] = "single", [TD_SERIES_CONCURRENCY] = "concurrency",
    [TD_SERIES_SHAPE] = "shape",   [TD_SERIES_RATE] = "rate",
    [TD_SERIES_SEARCH] = "search",
};

const char *td_say_load(td_draft *draft, const td_run_results *run) {
  const char *load = run->loop == TD_LOOP_CLOSED
                         ? td_say(draft, "%s%s in flight", run->stages.count ? "up to " : "",
                                  td_say_count(draft, (uint64_t)run->concurrency))
                         : td_say(draft, "%s req/s asked%s%s", td_say_number(draft, run->asked_rps),
                                  run->stages.count ? " on average" : "",
                                  run->loop == TD_LOOP_POISSON ? " (Poisson)" : "");
  double ns = (double)run->total.elapsed_ns;
  return td_say(draft, "%s, %s%s", load, ns > 0 ? td_say_time(draft, ns) : "0 s",
                run->interrupted ? " (interrupted)" : "");
}

static const char *swept_name(const td_results *results) {
  return td_series_names[results->series == TD_SERIES_SEARCH ? TD_SERIES_RATE : results->series];
}

const char *td_say_run(td_draft *draft, const td_results *results, const td_run_results *run) {
  return td_say(draft, "%s %s", swept_name(results), run->label);
}

static const char *say_found(td_draft *draft, const td_results *results, const char *so_far) {
  const char *target = td_say_time(draft, (double)results->target_p99_ns);
  if (results->found_rps <= 0)
    return td_say(draft, "No rate that was tried%s held, with a target p99 of %s.", so_far, target);
  bool tried_more = false;
  for (size_t i = 0; i < results->run_count; i++)
    tried_more |= results->runs[i].swept > results->found_rps;
  return td_say(draft, "The highest rate that held a p99 of %s%s is %s req/s.%s", target, so_far,
                td_say_number(draft, results->found_rps),
                tried_more ? "" : " No higher one was tried.");
}

/* Over shapes the fastest run is mostly the smallest, which is not all that a reader asks. */
static const char *say_widest(td_draft *draft, const td_results *results) {
  const td_run_results *fastest = &results->runs[results->headline], *widest = fastest;
  for (size_t i = 0; i < results->run_count; i++)
    if (results->runs[i].total.gb_per_s > widest->total.gb_per_s) widest = &results->runs[i];
  if (results->series != TD_SERIES_SHAPE || widest == fastest) return "";
  return td_say(draft, " The most data moves at %s: %s GB/s.", td_say_run(draft, results, widest),
                td_say_number(draft, widest->total.gb_per_s));
}

const char *td_say_outcome(td_draft *draft, const td_results *results) {
  const td_run_results *best = &results->runs[results->headline];
  const char *name = td_say_run(draft, results, best);
  const char *so_far = results->interrupted  ? " before the interrupt"
                       : results->incomplete ? " before a run failed to start"
                       : results->runs[results->run_count - 1].hung ? " before the daemon hung"
                                                                    : "";
  if (best->wrong) return td_say(draft, "A reply was wrong at %s.", name);
  if (results->series == TD_SERIES_SEARCH) return say_found(draft, results, so_far);
  if (!best->total.successes) return td_say(draft, "No call succeeded%s.", so_far);
  return td_say(draft, "The fastest run%s is at %s: %s req/s, with a p99 of %s.%s", so_far, name,
                td_say_number(draft, best->total.rps),
                td_say_time(draft, (double)best->total.latency.p99), say_widest(draft, results));
}

static const char *say_amount(td_draft *draft, const td_verdict *verdict, double value) {
  if (!isfinite(value)) return td_say_number(draft, value);
  switch (verdict->unit) {
    case TD_UNIT_NS: return td_say_time(draft, value);
    case TD_UNIT_RPS: return td_say(draft, "%s req/s", td_say_number(draft, value));
    case TD_UNIT_SHARE: return td_say_share(draft, value);
    case TD_UNIT_GB_PER_S: return td_say(draft, "%s GB/s", td_say_number(draft, value));
    default: return td_say_count(draft, (uint64_t)value);
  }
}

/* With no successes a latency is zero, which is no measurement. */
static double measured(const td_verdict *verdict) {
  return verdict->unit == TD_UNIT_NS && verdict->measured == 0 ? NAN : verdict->measured;
}

/* A near miss gets more digits, or it would read the same as its limit. */
static const char *say_judged(td_draft *draft, const td_verdict *verdict, double value) {
  const char *limit = say_amount(draft, verdict, verdict->limit);
  if (verdict->met || strcmp(limit, say_amount(draft, verdict, measured(verdict))) != 0)
    return say_amount(draft, verdict, value);
  switch (verdict->unit) {
    case TD_UNIT_NS: return td_say(draft, "%.10g ms", value / 1e6);
    case TD_UNIT_RPS: return td_say(draft, "%.8g req/s", value);
    case TD_UNIT_SHARE: return td_say(draft, "%.8g%%", 100 * value);
    case TD_UNIT_GB_PER_S: return td_say(draft, "%.8g GB/s", value);
    default: return td_say(draft, "%.15g", value);
  }
}

static const char *say_limit(td_draft *draft, const td_verdict *verdict) {
  static const char *const words[2][2] = {{"at most", "at least"}, {"under", "over"}};
  bool strict = !verdict->met && verdict->measured == verdict->limit;
  return td_say(draft, "%s %s", words[strict][verdict->at_least],
                say_judged(draft, verdict, verdict->limit));
}

const char *td_say_verdict(td_draft *draft, const td_verdict *verdict) {
  double value = measured(verdict);
  return td_say(draft, "%s was %s, and must be %s", verdict->name,
                isfinite(value) ? say_judged(draft, verdict, value) : "not measured",
                say_limit(draft, verdict));
}

/* Makes room for rows. If there is none, the sheet stays empty. */
static bool reserve(td_draft *draft, td_sheet *sheet, size_t rows) {
  sheet->rows = td_draft_alloc(draft, rows, sizeof *sheet->rows);
  return sheet->rows != NULL;
}

#define FIGURES_HEADINGS "requests", "errors", "req/s", "GB/s", "p50", "p99", "p99.9", "max"

static td_row figures_row(td_draft *draft, const char *name, const td_figures *figures,
                          const char *remark) {
  const td_spread *latency = &figures->latency;
  return (td_row){.cells = {
                      td_say(draft, "%s", name),
                      td_say_count(draft, figures->requests),
                      td_say_count(draft, figures->errors),
                      td_say_number(draft, figures->rps),
                      td_say_number(draft, figures->gb_per_s),
                      td_say_time(draft, td_if_measured(figures, (double)latency->p50)),
                      td_say_time(draft, td_if_measured(figures, (double)latency->p99)),
                      td_say_time(draft, td_if_measured(figures, (double)latency->p999)),
                      td_say_time(draft, td_if_measured(figures, (double)latency->max)),
                      remark,
                  }};
}

static const char *add_remark(td_draft *draft, const char *remarks, const char *remark) {
  return td_say(draft, "%s%s%s", remarks, *remarks ? ", " : "", remark);
}

static const char *say_remarks(td_draft *draft, const td_results *results, size_t index) {
  const td_run_results *run = &results->runs[index];
  bool search = results->series == TD_SERIES_SEARCH, chosen = index == results->headline;
  const char *remarks = run->wrong ? "WRONG REPLY" : run->hung ? "HUNG" : "";
  enum { MOST_NAMED = 2 };
  size_t missed = 0;
  for (size_t i = 0; i < run->verdict_count; i++)
    if (!run->verdicts[i].met && missed++ < MOST_NAMED)
      remarks = add_remark(draft, remarks, td_say(draft, "missed %s", run->verdicts[i].name));
  if (missed > MOST_NAMED) remarks = td_say(draft, "%s and %zu more", remarks, missed - MOST_NAMED);
  if (run->interrupted) remarks = add_remark(draft, remarks, "interrupted");
  if (!*remarks && !run->passed) remarks = "failed";
  if (!*remarks && search) remarks = chosen ? "held, highest" : "held";
  if (chosen && !search && !run->wrong && run->total.successes)
    remarks = add_remark(draft, remarks, "fastest");
  return run->generator_limited ? add_remark(draft, remarks, "generator-limited") : remarks;
}

td_sheet td_runs_sheet(td_draft *draft, const td_results *results) {
  td_sheet sheet = {.title = "Runs, in the order in which they ran",
                    .headings = {.cells = {swept_name(results), FIGURES_HEADINGS, ""}},
                    .ends_in_prose = true};
  if (!reserve(draft, &sheet, results->run_count)) return sheet;
  for (size_t i = 0; i < results->run_count; i++) {
    const td_run_results *run = &results->runs[i];
    td_row *row = &sheet.rows[sheet.row_count++];
    *row = figures_row(draft, run->label, &run->total, say_remarks(draft, results, i));
    row->tone = !run->passed ? TD_ROW_BAD : i == results->headline ? TD_ROW_CHOSEN : TD_ROW_PLAIN;
  }
  return sheet;
}

static td_row spread_row(td_draft *draft, const char *name, const td_spread *spread) {
  const int64_t values[] = {spread->p50, spread->p90,  spread->p95,
                            spread->p99, spread->p999, spread->max};
  td_row row = {.cells = {name, td_say_time(draft, spread->mean)}};
  for (size_t i = 0; i < TD_COUNTOF(values); i++)
    row.cells[2 + i] = td_say_time(draft, (double)values[i]);
  return row;
}

td_sheet td_latency_sheet(td_draft *draft, const td_run_results *run) {
  td_sheet sheet = {
      .title = "Latency and its parts",
      .headings = {.cells = {"latency", "mean", "p50", "p90", "p95", "p99", "p99.9", "max"}}};
  if (!run->total.successes || !reserve(draft, &sheet, 1 + TD_PART_COUNT)) return sheet;
  sheet.rows[0] = spread_row(draft, "total", &run->total.latency);
  sheet.rows[sheet.row_count++].tone = TD_ROW_CHOSEN;
  for (size_t i = 0; i < TD_PART_COUNT; i++)
    if (i == TD_PART_BACKLOG ? run->loop != TD_LOOP_CLOSED : !run->untimed)
      sheet.rows[sheet.row_count++] =
          spread_row(draft, td_say(draft, "  %s", td_part_names[i]), &run->parts[i]);
  return sheet;
}

td_sheet td_errors_sheet(td_draft *draft, const td_run_results *runs, size_t run_count) {
  td_sheet sheet = {.title = run_count > 1 ? "Errors in all runs" : "Errors",
                    .headings = {.cells = {run_count > 1 ? "error, in all runs" : "error", "count",
                                           "share", "first message"}},
                    .ends_in_prose = true};
  if (!reserve(draft, &sheet, TD_CODE_COUNT)) return sheet;
  for (int code = 0; code < TD_CODE_COUNT; code++) {
    uint64_t count = 0, requests = 0;
    const char *message = "";
    for (const td_run_results *run = runs; run < runs + run_count; run++) {
      count += run->total.errors_by_code[code];
      requests += run->total.requests;
      if (!*message) message = run->first_errors[code];
    }
    if (!count) continue;
    sheet.rows[sheet.row_count++] =
        (td_row){.cells = {tensord_code_name((tensord_code)code), td_say_count(draft, count),
                           td_say_share(draft, (double)count / (double)requests),
                           td_say(draft, "%s", message)}};
  }
  return sheet;
}

td_sheet td_thresholds_sheet(td_draft *draft, const td_run_results *run) {
  td_sheet sheet = {.title = "Thresholds",
                    .headings = {.cells = {"threshold", "limit", "measured", ""}},
                    .ends_in_prose = true};
  if (!reserve(draft, &sheet, run->verdict_count)) return sheet;
  for (size_t i = 0; i < run->verdict_count; i++) {
    const td_verdict *verdict = &run->verdicts[i];
    sheet.rows[sheet.row_count++] = (td_row){
        .cells = {td_say(draft, "%s", verdict->name), say_limit(draft, verdict),
                  say_judged(draft, verdict, measured(verdict)), verdict->met ? "met" : "MISSED"},
        .tone = verdict->met ? TD_ROW_PLAIN : TD_ROW_BAD};
  }
  return sheet;
}

td_division td_division_of(const td_run_results *run, size_t index) {
  const td_division divisions[TD_DIVISION_COUNT] = {
      {"stage", "stages", &run->stages},
      {"entry", "entries", &run->entries},
      {"tenant", "tenants", &run->tenants},
  };
  return divisions[index];
}

td_sheet td_division_sheet(td_draft *draft, td_division division) {
  td_sheet sheet = {.title = td_say(draft, "By %s", division.singular),
                    .headings = {.cells = {division.singular, FIGURES_HEADINGS}}};
  if (!reserve(draft, &sheet, division.breakdown->count)) return sheet;
  for (size_t i = 0; i < division.breakdown->count; i++) {
    const td_figures *figures = &division.breakdown->items[i];
    sheet.rows[sheet.row_count++] = figures_row(draft, figures->name, figures, "");
  }
  return sheet;
}
