#include "client/cli/bench/report/charts.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/report/plot.h"
#include "client/cli/bench/report/summary.h"

enum { LINE_AND_DOTS = TD_DRAW_LINE | TD_DRAW_DOTS, LINE_AND_AREA = TD_DRAW_LINE | TD_DRAW_AREA };

static td_plot latency_plot(const char *title, const char *caption, td_axis_kind x_kind,
                            const char *x_title) {
  return (td_plot){.title = title,
                   .caption = caption,
                   .x_kind = x_kind,
                   .x_title = x_title,
                   .y_kind = TD_AXIS_LATENCY,
                   .y_title = "latency"};
}

static td_plot percentile_plot(const char *caption) {
  return latency_plot("Latency by percentile", caption, TD_AXIS_PERCENTILE, "percentile");
}

/* The slowest call is every share above that of all the others, so the line can end with it. */
static void add_curve(td_draft *draft, td_plot *plot, const char *name, const char *style,
                      unsigned draw, const td_run_results *run, bool with_hints) {
  td_line *line = td_plot_line(draft, plot, name, style, draw, run->curve_count + 1);
  for (const td_curve_point *at = run->curve; at < run->curve + run->curve_count; at++) {
    double ns = (double)at->latency_ns;
    td_line_add(
        line, at->share, ns,
        with_hints ? td_say(draft, "p%.7g: %s", 100 * at->share, td_say_time(draft, ns)) : NULL);
  }
  if (!run->curve_count) return;
  double max = (double)run->total.latency.max;
  td_line_add(line, 1 - 0.5 / (double)run->total.successes, max,
              with_hints ? td_say(draft, "max: %s", td_say_time(draft, max)) : NULL);
}

static double middle_of(const td_interval *interval) {
  return (double)interval->start_ns + (double)interval->length_ns / 2;
}

static double if_any(const td_interval *interval, int64_t ns) {
  return interval->successes ? (double)ns : NAN;
}

static const char *say_interval(td_draft *draft, const td_interval *at) {
  return td_say(draft, "At %s: %s req/s, %s errors, p50 %s, p99 %s, max %s",
                td_say_time(draft, (double)at->start_ns), td_say_number(draft, at->rps),
                td_say_count(draft, at->errors), td_say_time(draft, if_any(at, at->p50)),
                td_say_time(draft, if_any(at, at->p99)), td_say_time(draft, if_any(at, at->max)));
}

static td_plot timeline(td_draft *draft, const td_run_results *run, const char *title,
                        const char *what) {
  const td_interval *last = &run->intervals[run->interval_count - 1];
  const char *slice = td_say_time(draft, (double)run->intervals[0].length_ns);
  td_plot plot = latency_plot(title, td_say(draft, "%s that ended in each %s.", what, slice),
                              TD_AXIS_ELAPSED, run->warmup_ns ? "time after the warm-up" : "time");
  plot.x_end = (double)(last->start_ns + last->length_ns);
  plot.stages = &run->stages;
  return plot;
}

static void chart_latency_over_time(td_draft *draft, const td_run_results *run, bool with_hints) {
  td_plot plot = timeline(draft, run, "Latency over time", "Successes");
  size_t count = run->interval_count;
  unsigned draw = count > 3 ? TD_DRAW_LINE : LINE_AND_DOTS;
  td_line *p50 = td_plot_line(draft, &plot, "p50", "blue", draw, count);
  td_line *p99 = td_plot_line(draft, &plot, "p99", "orange", draw, count);
  td_line *max = td_plot_line(draft, &plot, "max", "grey thin", draw, count);
  for (const td_interval *at = run->intervals; at < run->intervals + count; at++) {
    td_line_add(p50, middle_of(at), if_any(at, at->p50),
                with_hints ? say_interval(draft, at) : NULL);
    td_line_add(p99, middle_of(at), if_any(at, at->p99), NULL);
    td_line_add(max, middle_of(at), if_any(at, at->max), NULL);
  }
  td_plot_html(draft, &plot);
}

static void chart_rate_over_time(td_draft *draft, const td_run_results *run, bool with_hints) {
  td_plot plot = timeline(draft, run, "Throughput over time", "Calls");
  plot.y_kind = TD_AXIS_AMOUNT;
  plot.y_title = "req/s";
  size_t count = run->interval_count;
  unsigned draw = count > 3 ? LINE_AND_AREA : LINE_AND_DOTS;
  td_line unused = {0}, *asked = &unused, *failed = &unused;
  if (run->loop != TD_LOOP_CLOSED)
    asked = td_plot_line(draft, &plot, "asked", "ink dashed thin", TD_DRAW_LINE, count);
  td_line *done = td_plot_line(draft, &plot, "succeeded", "green", draw, count);
  if (run->total.errors) failed = td_plot_line(draft, &plot, "failed", "red", draw, count);
  for (const td_interval *at = run->intervals; at < run->intervals + count; at++) {
    td_line_add(asked, middle_of(at), at->asked_rps, NULL);
    td_line_add(done, middle_of(at), at->rps, with_hints ? say_interval(draft, at) : NULL);
    td_line_add(failed, middle_of(at), (double)at->errors * 1e9 / (double)at->length_ns, NULL);
  }
  td_plot_html(draft, &plot);
}

static void chart_intervals_by_rate(td_draft *draft, const td_run_results *run) {
  const char *slice = td_say_time(draft, (double)run->intervals[0].length_ns);
  td_plot plot = latency_plot("Latency against throughput",
                              td_say(draft, "A pair of dots for each %s of the run.", slice),
                              TD_AXIS_AMOUNT, "successful req/s");
  td_line *p50 = td_plot_line(draft, &plot, "p50", "blue", TD_DRAW_DOTS, run->interval_count);
  td_line *p99 = td_plot_line(draft, &plot, "p99", "orange", TD_DRAW_DOTS, run->interval_count);
  for (const td_interval *at = run->intervals; at < run->intervals + run->interval_count; at++) {
    td_line_add(p50, at->rps, if_any(at, at->p50), NULL);
    td_line_add(p99, at->rps, if_any(at, at->p99), NULL);
  }
  td_plot_html(draft, &plot);
}

void td_chart_run(td_draft *draft, const td_run_results *run, bool with_hints) {
  if (!run->total.requests) return;
  if (run->interval_count) {
    chart_latency_over_time(draft, run, with_hints);
    chart_rate_over_time(draft, run, with_hints);
  }
  td_plot plot = percentile_plot("The time within which this share of the calls succeeded.");
  unsigned draw = run->curve_count > 3 ? LINE_AND_AREA : LINE_AND_DOTS;
  add_curve(draft, &plot, "", "blue", draw, run, with_hints);
  td_plot_html(draft, &plot);
  if (run->interval_count) chart_intervals_by_rate(draft, run);
}

/* The runs of a series, from the lightest load to the heaviest. */
typedef struct {
  const td_results *results;
  const td_run_results **runs;
  const char **labels, **hints;
  size_t count;
  bool is_search, by_bytes;
} series;

static int by_swept(const void *a, const void *b) {
  const td_run_results *first = *(const td_run_results *const *)a;
  const td_run_results *second = *(const td_run_results *const *)b;
  if (first->swept != second->swept) return first->swept < second->swept ? -1 : 1;
  return (first > second) - (first < second);
}

static double throughput_of(const series *s, size_t i) {
  return s->by_bytes ? s->runs[i]->total.gb_per_s : s->runs[i]->total.rps;
}

static double position_of(const series *s, size_t i) {
  return s->is_search ? s->runs[i]->swept : (double)i;
}

static td_plot plot_by_swept(td_draft *draft, const series *s, const char *what,
                             const char *caption) {
  const char *name = s->is_search ? "rate" : td_series_names[s->results->series];
  bool is_rate = s->is_search || s->results->series == TD_SERIES_RATE;
  td_plot plot = latency_plot(td_say(draft, "%s by %s", what, name), caption,
                              s->is_search ? TD_AXIS_AMOUNT : TD_AXIS_NAMED,
                              is_rate       ? "asked req/s"
                              : s->by_bytes ? "shape"
                                            : "calls in flight");
  plot.x_names = s->labels;
  plot.x_end = position_of(s, s->count - 1);
  return plot;
}

static void chart_run_latencies(td_draft *draft, const series *s, td_plot plot,
                                double (*x_of)(const series *, size_t)) {
  td_line *p50 = td_plot_line(draft, &plot, "p50", "blue", LINE_AND_DOTS, s->count);
  td_line *p99 = td_plot_line(draft, &plot, "p99", "orange", LINE_AND_DOTS, s->count);
  for (size_t i = 0; i < s->count; i++) {
    const td_figures *total = &s->runs[i]->total;
    td_line_add(p50, x_of(s, i), td_if_measured(total, (double)total->latency.p50), s->hints[i]);
    td_line_add(p99, x_of(s, i), td_if_measured(total, (double)total->latency.p99), s->hints[i]);
  }
  if (s->is_search) {
    plot.limit = (double)s->results->target_p99_ns;
    plot.limit_name = td_say(draft, "target p99: %s", td_say_time(draft, plot.limit));
  }
  td_plot_html(draft, &plot);
}

static void chart_run_throughputs(td_draft *draft, const series *s) {
  td_plot plot = plot_by_swept(draft, s, "Throughput", "Successful calls only.");
  plot.y_kind = TD_AXIS_AMOUNT;
  plot.y_title = s->by_bytes ? "GB/s" : "req/s";
  td_line unused = {0}, *asked = &unused;
  td_line *done = td_plot_line(draft, &plot, "succeeded", "green", LINE_AND_DOTS, s->count);
  if (!s->by_bytes && s->runs[0]->loop != TD_LOOP_CLOSED)
    asked = td_plot_line(draft, &plot, "asked", "ink dashed thin", TD_DRAW_LINE, s->count);
  for (size_t i = 0; i < s->count; i++) {
    td_line_add(done, position_of(s, i), throughput_of(s, i), s->hints[i]);
    td_line_add(asked, position_of(s, i), s->runs[i]->asked_rps, NULL);
  }
  td_plot_html(draft, &plot);
}

static void chart_run_curves(td_draft *draft, const series *s) {
  static const char *const styles[] = {"grey",   "blue", "green",  "gold",
                                       "orange", "red",  "purple", "ink"};
  size_t shown = TD_MIN(s->count, TD_COUNTOF(styles));
  td_plot plot = percentile_plot(
      shown == s->count ? "A line for each run."
                        : td_say(draft, "A line for %zu of the %zu runs.", shown, s->count));
  for (size_t i = 0; i < shown; i++) {
    const td_run_results *run = s->runs[shown > 1 ? i * (s->count - 1) / (shown - 1) : 0];
    add_curve(draft, &plot, run->label, styles[i], TD_DRAW_LINE, run, false);
  }
  td_plot_html(draft, &plot);
}

void td_chart_series(td_draft *draft, const td_results *results) {
  series s = {.results = results,
              .runs = td_draft_alloc(draft, results->run_count, sizeof *s.runs),
              .labels = td_draft_alloc(draft, results->run_count, sizeof *s.labels),
              .hints = td_draft_alloc(draft, results->run_count, sizeof *s.hints),
              .is_search = results->series == TD_SERIES_SEARCH,
              .by_bytes = results->series == TD_SERIES_SHAPE};
  if (!s.runs || !s.labels || !s.hints) return;
  /* A run that was stopped before any call ended would plot as a rate of zero. */
  for (size_t i = 0; i < results->run_count; i++)
    if (results->runs[i].total.requests) s.runs[s.count++] = &results->runs[i];
  if (!s.count) return;
  qsort(s.runs, s.count, sizeof *s.runs, by_swept);
  for (size_t i = 0; i < s.count; i++) {
    const td_figures *total = &s.runs[i]->total;
    s.labels[i] = td_say(draft, "%s", s.runs[i]->label);
    s.hints[i] = td_say(draft, "At %s: %s req/s, %s GB/s, p50 %s, p99 %s",
                        td_say_run(draft, results, s.runs[i]), td_say_number(draft, total->rps),
                        td_say_number(draft, total->gb_per_s),
                        td_say_time(draft, td_if_measured(total, (double)total->latency.p50)),
                        td_say_time(draft, td_if_measured(total, (double)total->latency.p99)));
  }
  chart_run_latencies(
      draft, &s,
      latency_plot("Latency against throughput",
                   s.by_bytes ? "A pair of dots for each shape."
                              : "Where the lines turn up, more load only adds waiting.",
                   TD_AXIS_AMOUNT, s.by_bytes ? "GB/s" : "successful req/s"),
      throughput_of);
  chart_run_throughputs(draft, &s);
  chart_run_latencies(
      draft, &s, plot_by_swept(draft, &s, "Latency", "A pair of dots for each run."), position_of);
  chart_run_curves(draft, &s);
}
