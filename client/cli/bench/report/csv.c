/* The reports for spreadsheets. Columns are kept for ever, and new ones go at the end. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/cli/bench/report/summary.h"

/* Some spreadsheets skip blanks and quotes first, and some take the full-width signs too. */
static bool starts_formula(const char *text) {
  static const char *const signs[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  text += strspn(text, " \"");
  for (size_t i = 0; i < TD_COUNTOF(signs); i++)
    if (strncmp(text, signs[i], strlen(signs[i])) == 0) return true;
  return false;
}

/* An apostrophe keeps a formula from running. Where the decimal sign is a comma, a spreadsheet
 * starts a cell at each semicolon, quoted or not. */
static void put_text(td_draft *draft, const char *raw) {
  const char *text = td_say(draft, "%s", raw);
  fputs(",\"", draft->out);
  for (const char *at = text; *at; at++) {
    if ((at == text || at[-1] == ';') && starts_formula(at)) fputc('\'', draft->out);
    if (*at == '"') fputc('"', draft->out);
    fputc(*at, draft->out);
  }
  fputc('"', draft->out);
}

/* What was not measured is an empty cell, which a chart leaves out. */
static void put_reals(td_draft *draft, const double *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    fputc(',', draft->out);
    if (isfinite(values[i])) fprintf(draft->out, "%.10g", values[i]);
  }
}

static void put_run(td_draft *draft, const td_results *results, size_t index) {
  fprintf(draft->out, "%zu", index);
  put_text(draft, results->title);
  put_text(draft, results->runs[index].label);
}

static void put_figures(td_draft *draft, const td_results *results, size_t index, const char *scope,
                        const td_figures *figures) {
  const td_run_results *run = &results->runs[index];
  put_run(draft, results, index);
  fprintf(draft->out, ",%s", scope);
  put_text(draft, figures->name ? figures->name : "");
  fprintf(draft->out, ",%" PRIu64 ",%" PRIu64, figures->requests, figures->errors);
  const double rates[] = {(double)figures->elapsed_ns / 1e9, figures->rps, figures->gb_per_s};
  put_reals(draft, rates, TD_COUNTOF(rates));

  const td_spread *all = &figures->latency;
  enum { SPREAD_COLUMNS = 8 };
  double times[SPREAD_COLUMNS + TD_PART_COUNT] = {
      (double)all->min, all->mean,        (double)all->p50,  (double)all->p90,
      (double)all->p95, (double)all->p99, (double)all->p999, (double)all->max};
  memcpy(times + SPREAD_COLUMNS, figures->mean_part_ns, sizeof figures->mean_part_ns);
  for (size_t i = 0; i < TD_COUNTOF(times); i++) times[i] = td_if_measured(figures, times[i] / 1e3);
  put_reals(draft, times, TD_COUNTOF(times));

  const char *codes = "";
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (figures->errors_by_code[code])
      codes = td_say(draft, "%s%s%s:%" PRIu64, codes, *codes ? " " : "",
                     tensord_code_name((tensord_code)code), figures->errors_by_code[code]);
  put_text(draft, codes);

  if (figures != &run->total) {
    fputs(",,,,,,\n", draft->out);
    return;
  }
  fprintf(draft->out, ",%s,%" PRId64, td_loop_names[run->loop], run->concurrency);
  put_reals(draft, &(double){run->loop == TD_LOOP_CLOSED ? NAN : run->asked_rps}, 1);
  fprintf(draft->out, ",%d,%d,%d\n", run->generator_limited, run->interrupted, run->passed);
}

void td_draft_csv(td_draft *draft, const td_results *results) {
  fputs(
      "run,title,label,scope,name,requests,errors,seconds,rps,gb_per_s,"
      "min_us,mean_us,p50_us,p90_us,p95_us,p99_us,p999_us,max_us,"
      "backlog_us,network_us,queue_us,compute_us,errors_by_code,"
      "loop,concurrency,asked_rps,generator_limited,interrupted,passed\n",
      draft->out);
  for (size_t index = 0; index < results->run_count; index++) {
    put_figures(draft, results, index, "total", &results->runs[index].total);
    for (size_t i = 0; i < TD_DIVISION_COUNT; i++) {
      td_division division = td_division_of(&results->runs[index], i);
      for (size_t row = 0; row < division.breakdown->count; row++)
        put_figures(draft, results, index, division.singular, &division.breakdown->items[row]);
    }
  }
}

void td_draft_series_csv(td_draft *draft, const td_results *results) {
  fputs(
      "run,title,label,requests,errors,start_seconds,seconds,rps,asked_rps,p50_us,p99_us,max_us\n",
      draft->out);
  for (size_t index = 0; index < results->run_count; index++) {
    const td_run_results *run = &results->runs[index];
    for (const td_interval *at = run->intervals; at < run->intervals + run->interval_count; at++) {
      put_run(draft, results, index);
      fprintf(draft->out, ",%" PRIu64 ",%" PRIu64, at->successes + at->errors, at->errors);
      double ns_per_us = at->successes ? 1e3 : NAN;
      const double values[] = {(double)at->start_ns / 1e9,
                               (double)at->length_ns / 1e9,
                               at->rps,
                               run->loop == TD_LOOP_CLOSED ? NAN : at->asked_rps,
                               (double)at->p50 / ns_per_us,
                               (double)at->p99 / ns_per_us,
                               (double)at->max / ns_per_us};
      put_reals(draft, values, TD_COUNTOF(values));
      fputc('\n', draft->out);
    }
  }
}
