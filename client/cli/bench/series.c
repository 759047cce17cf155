#include "client/cli/bench/series.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/bench/alarm.h"
#include "client/cli/bench/diagnosis.h"
#include "client/cli/bench/search.h"
#include "client/cli/terminal.h"
#include "proto/wire/address.h"

enum { SINGLE_SECONDS = 10, SERIES_SECONDS = 5 };

/* By default a stall does not overflow a daemon's queue, which takes 1,024, nor fill its memory. */
enum { MOST_IN_FLIGHT = 1000, LEAST_IN_FLIGHT = 8 };
#define BYTES_IN_FLIGHT (256 * TD_MIB)

static int64_t default_cap(const td_mix *mix) {
  size_t bytes = 0;
  for (int64_t count = 0; count < MOST_IN_FLIGHT; count++) {
    const td_shot *shot = td_mix_pick(mix, (uint64_t)count, 0);
    bytes += shot->bytes_sent + shot->bytes_received;
    if (bytes > BYTES_IN_FLIGHT) return TD_MAX(count, LEAST_IN_FLIGHT);
  }
  return MOST_IN_FLIGHT;
}

static void free_run(td_run_results *run) {
  free(run->entries.items);
  free(run->tenants.items);
  free(run->stages.items);
  free(run->verdicts);
}

static void close_mix(td_series *series) {
  td_mix_close(series->mix);
  series->mix = NULL;
}

/* No call of one run may be in flight in the next. Closing the mix cancels those that linger. */
static td_exit make_ready(td_series *series, const td_shape *shape) {
  if (series->generator && (!td_generator_settle(series->generator) || shape)) close_mix(series);
  td_generator_free(series->generator);
  series->generator = NULL;
  bool first = !series->results.run_count;
  if (!series->mix && !td_alarm_interrupted())
    TD_STEP(td_mix_open(series->line, series->scenario, shape, &series->mix));
  if (first) td_alarm_install();
  return TD_EXIT_DONE;
}

static void put_progress(const td_results *results, const td_run_results *run) {
  if (results->series == TD_SERIES_SINGLE || !isatty(STDERR_FILENO)) return;
  fprintf(stderr, "%s: %.0f req/s, p99 %s, %" PRIu64 " errors%s\n", run->label, run->total.rps,
          td_rough_time((double)run->total.latency.p99).text, run->total.errors,
          run->passed ? "" : ", failed");
}

/* Makes the next run, whose label has been set. After Ctrl-C it makes none. */
static td_exit run_once(td_series *series, const td_load *load, const td_shape *shape) {
  td_results *results = &series->results;
  td_run_results *run = &results->runs[results->run_count];
  TD_STEP(make_ready(series, shape));
  if (results->run_count && td_alarm_interrupted()) return TD_EXIT_DONE;

  bool single = results->series == TD_SERIES_SINGLE;
  td_schedule schedule =
      td_schedule_make(load, (single ? SINGLE_SECONDS : SERIES_SECONDS) * TD_NS_PER_S,
                       default_cap(series->mix), series->scenario->seed);
  char heading[sizeof run->label + 2];
  snprintf(heading, sizeof heading, "%s%s", run->label, single ? "" : ": ");
  td_error err;
  td_status status =
      td_generator_new(series->scenario, series->mix, &schedule, &series->generator, &err);
  if (status == TD_OK) status = td_generator_run(series->generator, heading, run, &err);
  if (status != TD_OK) {
    free_run(run);
    return td_report_failure(series->line, status, &err);
  }
  results->run_count++;
  put_progress(results, run);
  return TD_EXIT_DONE;
}

static bool must_end(const td_series *series) {
  const td_results *results = &series->results;
  const td_run_results *last = &results->runs[results->run_count - 1];
  return td_alarm_interrupted() || last->wrong || last->hung ||
         td_generator_gave_up(series->generator);
}

static void label_level(td_run_results *run, double level) {
  run->swept = level;
  snprintf(run->label, sizeof run->label, "%.10g", level);
}

static void label_shape(td_run_results *run, const td_shape *shape) {
  size_t used = 0;
  run->swept = 1;
  for (int i = 0; i < shape->rank; i++) {
    run->swept *= (double)shape->extents[i];
    if (used < sizeof run->label)
      used += (size_t)snprintf(run->label + used, sizeof run->label - used, "%s%" PRId64,
                               i ? "x" : "", shape->extents[i]);
  }
  if (!shape->rank) snprintf(run->label, sizeof run->label, "scalar");
}

static td_exit sweep(td_series *series) {
  const td_sweep *points = &series->scenario->sweep;
  for (size_t i = 0; i < points->count && !(i && must_end(series)); i++) {
    td_load load = series->scenario->load;
    const td_shape *shape = points->over == TD_SWEEP_SHAPE ? &points->shapes[i] : NULL;
    if (shape)
      label_shape(&series->results.runs[i], shape);
    else
      label_level(&series->results.runs[i], points->levels[i]);
    if (points->over == TD_SWEEP_RATE) load.rate = points->levels[i];
    if (points->over == TD_SWEEP_CONCURRENCY) load.concurrency = (int64_t)points->levels[i];
    TD_STEP(run_once(series, &load, shape));
  }
  return TD_EXIT_DONE;
}

static td_exit search(td_series *series) {
  const td_scenario *scenario = series->scenario;
  td_results *results = &series->results;
  td_load load = scenario->load;
  td_rate_search state =
      td_rate_search_begin(load.rate, scenario->search.min_rate, scenario->search.max_rate);
  while (state.rate > 0) {
    td_run_results *run = &results->runs[results->run_count];
    label_level(run, load.rate = state.rate);
    TD_STEP(run_once(series, &load, NULL));
    if (must_end(series)) break;
    td_rate_search_advance(&state, run->passed                             ? TD_RATE_HELD
                                   : run->total.rps < 0.9 * run->asked_rps ? TD_RATE_OVERLOADED
                                                                           : TD_RATE_MISSED);
    results->found_rps = state.held;
  }
  return TD_EXIT_DONE;
}

static bool stands_better(const td_results *results, const td_run_results *run,
                          const td_run_results *best) {
  if (run->wrong) return true;
  if (results->series != TD_SERIES_SEARCH) return run->total.rps > best->total.rps;
  if (results->found_rps <= 0) return run->swept <= best->swept;
  return run->passed && run->swept == results->found_rps;
}

static void conclude(td_series *series, bool complete) {
  td_results *results = &series->results;
  bool searched = results->series == TD_SERIES_SEARCH;
  results->interrupted = td_alarm_interrupted();
  results->incomplete = !complete;
  results->passed = complete && (!searched || results->found_rps > 0) &&
                    !(series->generator && td_generator_gave_up(series->generator));
  for (size_t i = 0; i < results->run_count; i++) {
    const td_run_results *run = &results->runs[i];
    if (stands_better(results, run, &results->runs[results->headline])) results->headline = i;
    results->passed &= searched ? !run->wrong && !run->hung : run->passed;
  }
}

static void describe(td_series *series) {
  const td_scenario *scenario = series->scenario;
  td_results *results = &series->results;
  const char *address = series->line->globals[TD_GLOBAL_ADDR];
  if (!address) address = getenv("TENSORD_ADDR");
  results->address = address && *address ? address : TD_DEFAULT_ADDRESS;
  results->title = scenario->name;
  const td_entry *entry = scenario->entries;
  if (scenario->entry_count > 1 || entry->kind == TD_ENTRY_PROGRAM) return;
  *(entry->kind == TD_ENTRY_MODEL ? &results->model : &results->op) = entry->text;
  if (!series->mix || !results->run_count || results->incomplete ||
      results->series == TD_SERIES_SHAPE)
    return;
  if (!scenario->path) results->title = td_mix_describe(series->mix, 0);
  if (results->model) return;
  results->inputs = series->inputs;
  results->input_count = td_mix_input_types(series->mix, 0, series->inputs);
}

td_exit td_series_run(td_series *series) {
  static const td_series_kind kinds[] = {[TD_SWEEP_NONE] = TD_SERIES_SINGLE,
                                         [TD_SWEEP_CONCURRENCY] = TD_SERIES_CONCURRENCY,
                                         [TD_SWEEP_RATE] = TD_SERIES_RATE,
                                         [TD_SWEEP_SHAPE] = TD_SERIES_SHAPE};
  const td_scenario *scenario = series->scenario;
  td_results *results = &series->results;
  bool searches = scenario->search.p99_ns > 0;
  size_t room = searches ? TD_MAX_SEARCH_RUNS : TD_MAX(scenario->sweep.count, 1);
  *results = (td_results){.started_unix = time(NULL),
                          .series = searches ? TD_SERIES_SEARCH : kinds[scenario->sweep.over],
                          .runs = calloc(room, sizeof *results->runs),
                          .target_p99_ns = scenario->search.p99_ns};
  td_error err;
  if (!results->runs)
    return td_report_failure(series->line, td_out_of_memory(&err, room * sizeof *results->runs),
                             &err);
  td_exit outcome = searches               ? search(series)
                    : scenario->sweep.over ? sweep(series)
                                           : run_once(series, &scenario->load, NULL);
  conclude(series, outcome == TD_EXIT_DONE);
  describe(series);
  return outcome;
}

void td_series_free(td_series *series) {
  close_mix(series);
  td_generator_free(series->generator);
  for (size_t i = 0; i < series->results.run_count; i++) free_run(&series->results.runs[i]);
  free(series->results.runs);
}
