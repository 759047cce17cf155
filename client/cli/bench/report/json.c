/* The report for programs. Keys are kept for ever. A NULL from any step makes the whole NULL. */
#include <math.h>

#include "client/cli/bench/report/summary.h"
#include "client/cli/terminal.h"

static json_t *real(double value) { return isfinite(value) ? json_real(value) : json_null(); }
static json_t *micros(double ns) { return real(ns / 1e3); }
static json_t *seconds(int64_t ns) { return real((double)ns / 1e9); }
static json_t *count(uint64_t value) { return json_integer((json_int_t)value); }
static json_t *text_or_null(const char *text) { return text ? td_json_text(text) : json_null(); }

typedef struct {
  const char *key;
  json_t *value;
} member;

/* Takes over the object and the values. */
static json_t *with_members(json_t *object, const member *members) {
  int failed = 0;
  for (; members->key; members++)
    failed |= json_object_set_new(object, members->key, members->value);
  if (failed) json_decref(object);
  return failed ? NULL : object;
}

#define WITH(object, ...) with_members((object), (const member[]){__VA_ARGS__, {NULL, NULL}})
#define OBJECT(...) WITH(json_object(), __VA_ARGS__)

static json_t *spread_json(const td_spread *spread) {
  return OBJECT({"min", micros((double)spread->min)}, {"mean", micros(spread->mean)},
                {"p50", micros((double)spread->p50)}, {"p90", micros((double)spread->p90)},
                {"p95", micros((double)spread->p95)}, {"p99", micros((double)spread->p99)},
                {"p999", micros((double)spread->p999)}, {"max", micros((double)spread->max)});
}

static json_t *figures_json(const td_figures *figures) {
  json_t *by_code = json_object(), *parts = json_object();
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (figures->errors_by_code[code])
      by_code = WITH(by_code,
                     {tensord_code_name((tensord_code)code), count(figures->errors_by_code[code])});
  for (size_t i = 0; i < TD_PART_COUNT; i++)
    parts = WITH(parts, {td_part_names[i], micros(figures->mean_part_ns[i])});
  return OBJECT({"seconds", seconds(figures->elapsed_ns)}, {"requests", count(figures->requests)},
                {"errors", count(figures->errors)}, {"errors_by_code", by_code},
                {"rps", real(figures->rps)}, {"gb_per_s", real(figures->gb_per_s)},
                {"bytes_sent", count(figures->bytes_sent)},
                {"bytes_received", count(figures->bytes_received)},
                {"latency_us", spread_json(&figures->latency)}, {"mean_parts_us", parts});
}

static json_t *breakdown_json(const td_breakdown *breakdown) {
  json_t *items = json_array();
  for (size_t i = 0; i < breakdown->count; i++) {
    const td_figures *figures = &breakdown->items[i];
    items = td_json_push(
        items, td_json_merge(OBJECT({"name", td_json_text(figures->name)}), figures_json(figures)));
  }
  return items;
}

static json_t *verdict_json(const td_verdict *verdict) {
  static const char *const units[] = {[TD_UNIT_NS] = "us",
                                      [TD_UNIT_RPS] = "rps",
                                      [TD_UNIT_COUNT] = "count",
                                      [TD_UNIT_SHARE] = "share",
                                      [TD_UNIT_GB_PER_S] = "gb_per_s"};
  json_t *(*amount)(double) = verdict->unit == TD_UNIT_NS ? micros : real;
  return OBJECT({"name", td_json_text(verdict->name)}, {"unit", json_string(units[verdict->unit])},
                {verdict->at_least ? "at_least" : "at_most", amount(verdict->limit)},
                {"measured", amount(verdict->measured)}, {"met", json_boolean(verdict->met)});
}

static json_t *judgement_json(const td_run_results *run) {
  json_t *messages = json_object(), *verdicts = json_array(), *notes = json_array();
  for (int code = 0; code < TD_CODE_COUNT; code++)
    if (*run->first_errors[code])
      messages = WITH(
          messages, {tensord_code_name((tensord_code)code), td_json_text(run->first_errors[code])});
  for (size_t i = 0; i < run->verdict_count; i++)
    verdicts = td_json_push(verdicts, verdict_json(&run->verdicts[i]));
  for (size_t i = 0; i < run->note_count; i++)
    notes = td_json_push(notes, OBJECT({"key", json_string(run->notes[i].key)},
                                       {"text", td_json_text(run->notes[i].text)}));
  return OBJECT(
      {"first_errors", messages}, {"checked", count(run->checked)}, {"wrong", count(run->wrong)},
      {"why_wrong", text_or_null(run->wrong ? run->why_wrong : NULL)}, {"thresholds", verdicts},
      {"notes", notes}, {"generator_limited", json_boolean(run->generator_limited)},
      {"interrupted", json_boolean(run->interrupted)}, {"passed", json_boolean(run->passed)});
}

static json_t *run_json(const td_run_results *run) {
  json_t *parts = json_object();
  for (size_t i = 0; i < TD_PART_COUNT; i++)
    parts = WITH(parts, {td_part_names[i], spread_json(&run->parts[i])});
  json_t *object =
      OBJECT({"label", td_json_text(run->label)}, {"loop", json_string(td_loop_names[run->loop])},
             {"concurrency", json_integer(run->concurrency)},
             {"asked_rps", real(run->loop == TD_LOOP_CLOSED ? NAN : run->asked_rps)},
             {"warmup_seconds", seconds(run->warmup_ns)});
  object =
      WITH(td_json_merge(object, figures_json(&run->total)), {"parts_us", parts},
           {"warmup_errors", count(run->warmup_errors)}, {"unfinished", count(run->unfinished)},
           {"unsent", count(run->unsent)}, {"peak_in_flight", json_integer(run->peak_in_flight)},
           {"generator_cores", real(run->generator_cpu)});
  for (size_t i = 0; i < TD_DIVISION_COUNT; i++) {
    td_division division = td_division_of(run, i);
    object = WITH(object, {division.plural, breakdown_json(division.breakdown)});
  }
  return td_json_merge(object, judgement_json(run));
}

static json_t *interval_json(const td_run_results *run, const td_interval *interval) {
  return OBJECT({"start_seconds", seconds(interval->start_ns)},
                {"seconds", seconds(interval->length_ns)},
                {"requests", count(interval->successes + interval->errors)},
                {"errors", count(interval->errors)}, {"rps", real(interval->rps)},
                {"asked_rps", real(run->loop == TD_LOOP_CLOSED ? NAN : interval->asked_rps)},
                {"latency_us", OBJECT({"p50", micros((double)interval->p50)},
                                      {"p99", micros((double)interval->p99)},
                                      {"max", micros((double)interval->max)})});
}

static json_t *detailed_run_json(const td_run_results *run) {
  json_t *curve = json_array(), *intervals = json_array();
  for (size_t i = 0; i < run->curve_count; i++)
    curve = td_json_push(curve, OBJECT({"percentile", real(100 * run->curve[i].share)},
                                       {"latency_us", micros((double)run->curve[i].latency_ns)}));
  for (size_t i = 0; i < run->interval_count; i++)
    intervals = td_json_push(intervals, interval_json(run, &run->intervals[i]));
  return WITH(run_json(run), {"percentiles", curve}, {"intervals", intervals});
}

static json_t *search_json(const td_results *results) {
  if (results->series != TD_SERIES_SEARCH) return json_null();
  return OBJECT({"target_p99_us", micros((double)results->target_p99_ns)},
                {"found_rps", real(results->found_rps > 0 ? results->found_rps : NAN)});
}

void td_draft_json(td_draft *draft, const td_results *results) {
  json_t *inputs = json_array(), *runs = json_array();
  for (size_t i = 0; i < results->input_count; i++)
    inputs = td_json_push(inputs, td_json_type(&results->inputs[i]));
  for (size_t i = 0; i < results->run_count; i++)
    runs = td_json_push(runs, detailed_run_json(&results->runs[i]));
  const char *started = td_say_date(draft, results->started_unix, "%Y-%m-%dT%H:%M:%SZ");
  json_t *report =
      OBJECT({"title", td_json_text(results->title)}, {"version", json_string(TD_VERSION)},
             {"address", text_or_null(results->address)}, {"started", json_string(started)},
             {"op", text_or_null(results->op)}, {"model", text_or_null(results->model)},
             {"inputs", inputs});
  report = WITH(td_json_merge(report, run_json(&results->runs[results->headline])),
                {"interrupted", json_boolean(results->interrupted)},
                {"passed", json_boolean(results->passed)},
                {"series", json_string(td_series_names[results->series])},
                {"search", search_json(results)}, {"headline", count(results->headline)},
                {"runs", runs});
  draft->failed |= json_dumpf(report, draft->out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10)) != 0;
  fputc('\n', draft->out);
  json_decref(report);
}
