#include "client/cli/bench/recorder.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_TALLIES = 4 };

static size_t stage_count(const td_recorder *recorder) {
  return recorder->schedule->phase_count - 1;
}

static td_status new_tallies(size_t count, td_tally **out_tallies, td_error *err) {
  if (count < 2) return TD_OK;
  *out_tallies = calloc(count, sizeof **out_tallies);
  if (!*out_tallies) return td_out_of_memory(err, count * sizeof **out_tallies);
  for (size_t i = 0; i < count; i++) (*out_tallies)[i].latency.bits = TD_HISTOGRAM_FINE;
  return TD_OK;
}

td_status td_recorder_init(td_recorder *recorder, const td_scenario *scenario,
                           const td_schedule *schedule, td_error *err) {
  *recorder = (td_recorder){scenario, schedule, .total.latency.bits = TD_HISTOGRAM_FINE,
                            .late.bits = TD_HISTOGRAM_COARSE};
  for (int i = 0; i < TD_PART_COUNT; i++) recorder->parts[i].bits = TD_HISTOGRAM_FINE;
  td_timeline_init(&recorder->timeline, schedule);
  TD_TRY(new_tallies(scenario->entry_count, &recorder->entries, err));
  TD_TRY(new_tallies(scenario->tenant_count, &recorder->tenants, err));
  return new_tallies(stage_count(recorder), &recorder->stages, err);
}

static void visit_tallies(td_recorder *recorder, void (*visit)(td_tally *)) {
  td_tally *groups[] = {&recorder->total, recorder->entries, recorder->tenants, recorder->stages};
  size_t counts[] = {1, recorder->scenario->entry_count, recorder->scenario->tenant_count,
                     stage_count(recorder)};
  for (size_t i = 0; i < TD_COUNTOF(groups); i++)
    for (size_t j = 0; groups[i] && j < counts[i]; j++) visit(&groups[i][j]);
}

static void free_tally(td_tally *tally) { td_histogram_free(&tally->latency); }

void td_recorder_free(td_recorder *recorder) {
  visit_tallies(recorder, free_tally);
  free(recorder->entries);
  free(recorder->tenants);
  free(recorder->stages);
  for (int i = 0; i < TD_PART_COUNT; i++) td_histogram_free(&recorder->parts[i]);
  td_histogram_free(&recorder->late);
  td_timeline_free(&recorder->timeline);
}

/* The time that decides whether a call is measured, and in which stage. */
static int64_t moment_of(const td_recorder *recorder, const td_call_record *call) {
  return recorder->schedule->loop == TD_LOOP_CLOSED ? call->ended_ns : call->due_ns;
}

bool td_recorder_measures(const td_recorder *recorder, const td_call_record *call) {
  return moment_of(recorder, call) >= 0;
}

/* Returns how many tallies the shot counts in. */
static size_t tallies_of(td_recorder *recorder, const td_shot *shot, int64_t moment_ns,
                         td_tally *out[MAX_TALLIES]) {
  size_t count = 0;
  out[count++] = &recorder->total;
  if (!shot) return count;
  if (recorder->entries) out[count++] = &recorder->entries[shot->entry];
  if (recorder->tenants) out[count++] = &recorder->tenants[shot->tenant];
  if (recorder->stages)
    out[count++] = &recorder->stages[td_schedule_stage(recorder->schedule, moment_ns)];
  return count;
}

/* The daemon's times are held to what the client saw, so the parts always add up. */
static void split(const td_call_record *call, int64_t out_parts[TD_PART_COUNT]) {
  uint64_t away = (uint64_t)(call->ended_ns - call->sent_ns);
  uint64_t compute = TD_MIN(call->run_ns, away), queue = TD_MIN(call->queue_ns, away - compute);
  out_parts[TD_PART_BACKLOG] = call->sent_ns - call->due_ns;
  out_parts[TD_PART_NETWORK] = (int64_t)(away - compute - queue);
  out_parts[TD_PART_QUEUE] = (int64_t)queue;
  out_parts[TD_PART_COMPUTE] = (int64_t)compute;
}

void td_recorder_add_success(td_recorder *recorder, const td_call_record *call) {
  int64_t moment_ns = moment_of(recorder, call), latency_ns = call->ended_ns - call->due_ns;
  if (moment_ns < 0) return;
  int64_t parts[TD_PART_COUNT];
  split(call, parts);
  for (int i = 0; i < TD_PART_COUNT; i++) td_histogram_add(&recorder->parts[i], parts[i], 1);
  if (call->late_ns >= 0) td_histogram_add(&recorder->late, call->late_ns, 1);
  td_timeline_add_success(&recorder->timeline, call->ended_ns, latency_ns);
  recorder->last_end_ns = TD_MAX(recorder->last_end_ns, call->ended_ns);

  td_tally *tallies[MAX_TALLIES];
  for (size_t i = tallies_of(recorder, call->shot, moment_ns, tallies); i-- > 0;) {
    td_tally *tally = tallies[i];
    if (!tally->latency.count) tally->first_end_ns = call->ended_ns;
    tally->last_end_ns = call->ended_ns;
    td_histogram_add(&tally->latency, latency_ns, 1);
    tally->bytes_sent += call->shot->bytes_sent;
    tally->bytes_received += call->shot->bytes_received;
    for (int j = 0; j < TD_PART_COUNT; j++) tally->part_sums[j] += (double)parts[j];
  }
}

void td_recorder_add_error(td_recorder *recorder, const td_call_record *call,
                           const tensord_error *error) {
  int64_t moment_ns = moment_of(recorder, call);
  bool measured = moment_ns >= 0;
  tensord_code code = tensord_error_code(error);
  const td_tally *total = &recorder->total;
  if (!total->errors[code] && (measured || !total->warmup_errors[code]))
    snprintf(recorder->first_errors[code], sizeof recorder->first_errors[code], "%s",
             tensord_error_message(error));
  td_tally *tallies[MAX_TALLIES];
  for (size_t i = tallies_of(recorder, call->shot, moment_ns, tallies); i-- > 0;)
    (measured ? tallies[i]->errors : tallies[i]->warmup_errors)[code]++;
  if (!measured) {
    recorder->warmup_errors++;
    return;
  }
  recorder->errors++;
  td_timeline_add_error(&recorder->timeline, call->ended_ns);
  recorder->last_end_ns = TD_MAX(recorder->last_end_ns, call->ended_ns);
}

static void promote_errors(td_tally *tally) {
  for (int code = 0; code < TD_CODE_COUNT; code++) {
    tally->errors[code] += tally->warmup_errors[code];
    tally->warmup_errors[code] = 0;
  }
}

void td_recorder_count_warmup_errors(td_recorder *recorder) {
  visit_tallies(recorder, promote_errors);
  recorder->errors += recorder->warmup_errors;
  recorder->warmup_errors = 0;
}

/* A daemon that falls behind an open loop answers over a longer time than it was asked in. */
static int64_t answering_time(const td_recorder *recorder, const td_tally *tally,
                              int64_t asked_ns) {
  if (recorder->schedule->loop == TD_LOOP_CLOSED) return asked_ns;
  return TD_MAX(asked_ns, tally->last_end_ns - tally->first_end_ns);
}

static td_status summarize(const td_tally *tally, const char *name, int64_t elapsed_ns,
                           td_figures *out, td_error *err) {
  *out = (td_figures){.name = name,
                      .elapsed_ns = elapsed_ns,
                      .successes = tally->latency.count,
                      .bytes_sent = tally->bytes_sent,
                      .bytes_received = tally->bytes_received,
                      .latency = td_histogram_spread(&tally->latency)};
  for (int code = 0; code < TD_CODE_COUNT; code++)
    out->errors += out->errors_by_code[code] = tally->errors[code];
  out->requests = out->successes + out->errors;
  if (elapsed_ns > 0) {
    out->rps = (double)out->successes * 1e9 / (double)elapsed_ns;
    out->gb_per_s = (double)(out->bytes_sent + out->bytes_received) / (double)elapsed_ns;
  }
  for (int i = 0; out->successes && i < TD_PART_COUNT; i++)
    out->mean_part_ns[i] = tally->part_sums[i] / (double)out->successes;
  return tally->latency.failed ? td_out_of_memory(err, sizeof(uint64_t) << tally->latency.bits)
                               : TD_OK;
}

static td_status new_breakdown(size_t count, td_breakdown *out, td_error *err) {
  if (count < 2) return TD_OK;
  out->items = calloc(count, sizeof *out->items);
  if (!out->items) return td_out_of_memory(err, count * sizeof *out->items);
  out->count = count;
  return TD_OK;
}

static td_status break_down(const td_recorder *recorder, int64_t end_ns, td_run_results *run,
                            td_error *err) {
  const td_scenario *scenario = recorder->scenario;
  int64_t elapsed_ns = run->total.elapsed_ns;
  TD_TRY(new_breakdown(scenario->entry_count, &run->entries, err));
  TD_TRY(new_breakdown(scenario->tenant_count, &run->tenants, err));
  TD_TRY(new_breakdown(stage_count(recorder), &run->stages, err));
  for (size_t i = 0; i < run->entries.count; i++)
    TD_TRY(summarize(&recorder->entries[i], scenario->entries[i].name, elapsed_ns,
                     &run->entries.items[i], err));
  for (size_t i = 0; i < run->tenants.count; i++)
    TD_TRY(summarize(&recorder->tenants[i], scenario->tenants[i].name, elapsed_ns,
                     &run->tenants.items[i], err));
  for (size_t i = 0; i < run->stages.count; i++) {
    const td_phase *phase = &recorder->schedule->phases[1 + i];
    const td_tally *tally = &recorder->stages[i];
    int64_t ran_ns = TD_MAX(TD_MIN(end_ns - phase->start_ns, phase->duration_ns), 0);
    TD_TRY(summarize(tally, scenario->load.stages[i].name, answering_time(recorder, tally, ran_ns),
                     &run->stages.items[i], err));
    run->stages.items[i].scheduled_ns = ran_ns;
  }
  return TD_OK;
}

td_status td_recorder_finish(td_recorder *recorder, int64_t end_ns, td_run_results *run,
                             td_error *err) {
  const td_tally *total = &recorder->total;
  TD_TRY(summarize(total, NULL, answering_time(recorder, total, end_ns), &run->total, err));
  for (int i = 0; i < TD_PART_COUNT; i++) run->parts[i] = td_histogram_spread(&recorder->parts[i]);
  run->curve_count = td_histogram_curve(&total->latency, run->curve);
  td_timeline_finish(&recorder->timeline, recorder->schedule, end_ns,
                     TD_MAX(end_ns, recorder->last_end_ns), run);
  run->warmup_errors = recorder->warmup_errors;
  memcpy(run->first_errors, recorder->first_errors, sizeof run->first_errors);
  return break_down(recorder, end_ns, run, err);
}

void td_recorder_add_cut_off(td_recorder *recorder, const td_shot *shot, int64_t waited_ns,
                             uint64_t count) {
  td_tally *tallies[MAX_TALLIES];
  for (size_t i = tallies_of(recorder, shot, 0, tallies); i-- > 0;)
    td_histogram_add(&tallies[i]->latency, waited_ns, count);
}
