/* The report for a browser: one file with no script, which asks the network for nothing. */

#include <string.h>

#include "client/cli/bench/report/charts.h"
#include "client/cli/bench/report/summary.h"
#include "client/cli/terminal.h"

extern const char td_page_style[]; /* page.css */

static void put_head(td_draft *draft, const td_results *results) {
  fputs(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" "
      "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<link rel=\"icon\" href=\"data:,\">\n",
      draft->out);
  td_put_element(draft, "title", td_say(draft, "%s · tensord benchmark", results->title));
  fprintf(draft->out, "\n<style>\n%s</style></head>\n", td_page_style);
}

static void put_header(td_draft *draft, const td_results *results) {
  fputs("<header><p class=\"kicker\">tensord benchmark", draft->out);
  if (!results->passed)
    td_put_element(draft, "b class=\"badge red\"", "Failed");
  else if (!results->interrupted)
    td_put_element(draft, "b class=\"badge green\"", "Passed");
  if (results->interrupted) td_put_element(draft, "b class=\"badge gold\"", "Interrupted");
  fputs("</p>", draft->out);
  td_put_element(draft, "h1", results->title);
  fputs("<ul class=\"about\">", draft->out);
  td_put_element(draft, "li",
                 results->series == TD_SERIES_SINGLE ? td_say_load(draft, results->runs)
                 : results->series == TD_SERIES_SEARCH
                     ? "a search for the highest rate"
                     : td_say(draft, "a sweep over %s", td_series_names[results->series]));
  if (results->address) td_put_element(draft, "li", td_say(draft, "daemon %s", results->address));
  td_put_element(draft, "li", td_say_date(draft, results->started_unix, "%Y-%m-%d %H:%M UTC"));
  fputs("</ul></header>\n", draft->out);
}

static void put_finding(td_draft *draft, const char *colour, const char *lead, const char *text) {
  fprintf(draft->out, "<p class=\"finding %s\">", colour);
  td_put_element(draft, "b", lead);
  fputc(' ', draft->out);
  td_put_escaped(draft, text);
  fputs("</p>\n", draft->out);
}

/* What a reader must know before the figures. */
static void put_findings(td_draft *draft, const td_run_results *run) {
  const td_figures *total = &run->total;
  if (run->wrong) put_finding(draft, "red", "A reply was wrong.", run->why_wrong);
  for (size_t i = 0; i < run->verdict_count; i++)
    if (!run->verdicts[i].met)
      put_finding(draft, "red",
                  "Missed:", td_say(draft, "%s.", td_say_verdict(draft, &run->verdicts[i])));
  if (total->errors)
    put_finding(draft, run->passed ? "gold" : "red",
                td_say(draft, "%s of %s calls failed.", td_say_count(draft, total->errors),
                       td_say_count(draft, total->requests)),
                "Rates and latencies count only those that succeeded.");
  if (run->warmup_errors)
    put_finding(
        draft, "gold",
        td_say(draft, "Calls failed in the warm-up: %s.", td_say_count(draft, run->warmup_errors)),
        "They are in no other figure.");
  if (!total->requests)
    put_finding(draft, "gold", "Nothing was measured.",
                run->interrupted ? "The run was interrupted before a measured call had ended."
                                 : "No call ended in the measured time.");
  for (size_t i = 0; i < run->note_count; i++)
    put_finding(draft, strcmp(run->notes[i].key, "hung") == 0 ? "red" : "gold",
                "Note:", run->notes[i].text);
}

static void put_tile(td_draft *draft, const char *name, const char *value, const char *remark) {
  fputs("<div>", draft->out);
  td_put_element(draft, "dt", name);
  td_put_element(draft, "dd", value);
  if (remark) td_put_element(draft, "dd class=\"remark\"", remark);
  fputs("</div>", draft->out);
}

static const char *say_latency(td_draft *draft, const td_figures *figures, double ns) {
  return td_say_time(draft, td_if_measured(figures, ns));
}

static void put_tiles(td_draft *draft, const td_run_results *run) {
  const td_figures *total = &run->total;
  const td_spread *latency = &total->latency;
  fputs("<dl class=\"tiles\">", draft->out);
  put_tile(draft, "Rate", td_say_number(draft, total->rps), "req/s");
  put_tile(draft, "Tensor data", td_say_number(draft, total->gb_per_s), "GB/s, in and out");
  put_tile(draft, "p50", say_latency(draft, total, (double)latency->p50),
           td_say(draft, "mean %s", say_latency(draft, total, latency->mean)));
  put_tile(draft, "p99", say_latency(draft, total, (double)latency->p99),
           td_say(draft, "p90 %s", say_latency(draft, total, (double)latency->p90)));
  put_tile(draft, "p99.9", say_latency(draft, total, (double)latency->p999),
           td_say(draft, "max %s", say_latency(draft, total, (double)latency->max)));
  put_tile(draft, "Errors", td_say_count(draft, total->errors),
           td_say(draft, "of %s call%s", td_say_count(draft, total->requests),
                  total->requests == 1 ? "" : "s"));
  fputs("</dl>\n", draft->out);
}

static void put_time_split(td_draft *draft, const td_run_results *run) {
  static const struct {
    const char *colour, *meaning;
  } parts[TD_PART_COUNT] = {
      [TD_PART_BACKLOG] = {"grey", "due, but not yet sent"},
      [TD_PART_NETWORK] = {"blue", "the wire, gRPC, and all the rest"},
      [TD_PART_QUEUE] = {"gold", "waiting for a device"},
      [TD_PART_COMPUTE] = {"green", "running on the device"},
  };
  const double *means = run->total.mean_part_ns;
  double sum = 0;
  for (size_t i = 0; i < TD_PART_COUNT; i++) sum += means[i];
  if (sum <= 0 || run->untimed) return;
  fputs("<section class=\"card wide\"><h3>Where the mean call's time goes</h3><div class=\"bar\">",
        draft->out);
  for (size_t i = 0; i < TD_PART_COUNT; i++)
    if (means[i] > 0)
      fprintf(draft->out, "<i class=\"%s\" style=\"width:%.2f%%\"></i>", parts[i].colour,
              100 * means[i] / sum);
  fputs("</div><dl class=\"parts\">", draft->out);
  for (size_t i = run->loop == TD_LOOP_CLOSED ? TD_PART_NETWORK : 0; i < TD_PART_COUNT; i++) {
    fprintf(draft->out, "<div class=\"%s\">", parts[i].colour);
    td_put_element(draft, "dt",
                   td_say(draft, "%s %s · %.1f%%", td_part_names[i], td_say_time(draft, means[i]),
                          100 * means[i] / sum));
    td_put_element(draft, "dd", parts[i].meaning);
    fputs("</div>", draft->out);
  }
  fputs("</dl></section>\n", draft->out);
}

static void put_facts(td_draft *draft, const td_run_results *run) {
  static const char *const loops[] = {[TD_LOOP_CLOSED] = "closed",
                                      [TD_LOOP_CONSTANT] = "open, evenly spaced",
                                      [TD_LOOP_POISSON] = "open, Poisson"};
  fputs("<section class=\"card wide\"><h3>How it was measured</h3><dl class=\"facts\">",
        draft->out);
  const char *const facts[][2] = {
      {"Loop", loops[run->loop]},
      {"Load", td_say_load(draft, run)},
      {"Latency counts from",
       run->loop == TD_LOOP_CLOSED ? "when a call is sent" : "when a call is due"},
      {"Warm-up, left out", run->warmup_ns ? td_say_time(draft, (double)run->warmup_ns) : "none"},

      {"Replies checked",
       td_say(draft, "%s, %s wrong", td_say_count(draft, run->checked), run->wrong ? "1" : "none")},
      {"Most calls in flight", td_say_count(draft, (uint64_t)run->peak_in_flight)},
      {"Cut off by the end", td_say_count(draft, run->unfinished)},
      {"Due but never sent", td_say_count(draft, run->unsent)},
      {"Tensors sent", td_say(draft, "%s", td_rough_size(run->total.bytes_sent).text)},
      {"Tensors received", td_say(draft, "%s", td_rough_size(run->total.bytes_received).text)},
      {"Generator's CPU", td_say(draft, "%.2f cores", run->generator_cpu)},
  };
  for (size_t i = 0; i < TD_COUNTOF(facts); i++) put_tile(draft, facts[i][0], facts[i][1], NULL);
  fputs("</dl></section>\n", draft->out);
}

static void put_run(td_draft *draft, const td_run_results *run, bool with_hints) {
  put_findings(draft, run);
  if (run->total.requests) put_tiles(draft, run);
  fputs("<div class=\"cards\">\n", draft->out);
  td_chart_run(draft, run, with_hints);
  td_sheet_html(draft, td_errors_sheet(draft, run, 1));
  td_sheet_html(draft, td_thresholds_sheet(draft, run));
  put_time_split(draft, run);
  td_sheet_html(draft, td_latency_sheet(draft, run));
  for (size_t i = 0; i < TD_DIVISION_COUNT; i++)
    td_sheet_html(draft, td_division_sheet(draft, td_division_of(run, i)));
  put_facts(draft, run);
  fputs("</div>\n", draft->out);
}

static void put_series(td_draft *draft, const td_results *results) {
  td_put_element(draft, "p class=\"outcome\"", td_say_outcome(draft, results));
  /* In a search, runs are meant to fail. */
  size_t failed = 0, limited = 0;
  for (size_t i = 0; i < results->run_count; i++) {
    failed += !results->runs[i].passed && results->series != TD_SERIES_SEARCH;
    limited += results->runs[i].generator_limited;
  }
  if (failed)
    put_finding(draft, "red", td_say(draft, "%zu of %zu runs failed.", failed, results->run_count),
                "The table of runs says why.");
  if (limited)
    put_finding(draft, "gold",
                td_say(draft, "The generator was the limit in %zu of %zu runs.", limited,
                       results->run_count),
                "The daemon may be able to do more than they show.");
  fputs("<div class=\"cards\">\n", draft->out);
  td_chart_series(draft, results);
  td_sheet_html(draft, td_runs_sheet(draft, results));
  td_sheet_html(draft, td_errors_sheet(draft, results->runs, results->run_count));
  fputs("</div>\n<h2>Each run</h2>\n", draft->out);
  for (size_t i = 0; i < results->run_count; i++) {
    const td_run_results *run = &results->runs[i];
    fprintf(draft->out, "<details%s><summary>", i == results->headline ? " open" : "");
    td_put_element(draft, "b", td_say_run(draft, results, run));
    td_put_element(
        draft, "span",
        td_say(draft, "%s req/s, p99 %s, over %s%s", td_say_number(draft, run->total.rps),
               say_latency(draft, &run->total, (double)run->total.latency.p99),
               td_say_time(draft, (double)run->total.elapsed_ns),
               run->interrupted ? " (interrupted)" : ""));
    fputs("</summary>\n", draft->out);
    put_run(draft, run, i == results->headline);
    fputs("</details>\n", draft->out);
  }
}

void td_draft_page(td_draft *draft, const td_results *results) {
  put_head(draft, results);
  fputs("<body><main>\n", draft->out);
  put_header(draft, results);
  if (results->series == TD_SERIES_SINGLE)
    put_run(draft, results->runs, true);
  else
    put_series(draft, results);
  fputs(
      "<footer>Made by tensorctl " TD_VERSION
      ". Percentiles are rounded up: by under 0.1%, and by under 4% in a slice of time.</footer>\n"
      "</main></body></html>\n",
      draft->out);
}
