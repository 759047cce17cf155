/* A benchmark's figures, verdicts and notes, from calls with made-up times. */
#include <math.h>
#include <stdlib.h>

#include "client/cli/bench/diagnosis.h"
#include "client/cli/bench/verdicts.h"
#include "tests/harness/check.h"

#define SECOND TD_NS_PER_S
#define MS (SECOND / 1000)

typedef struct {
  td_scenario scenario;
  td_schedule schedule;
  td_recorder recorder;
  td_run_results run;
  td_error err;
} fixture;

static const td_shot shot = {.bytes_sent = 600, .bytes_received = 400};

static fixture *begin(td_load load, const char *thresholds) {
  fixture *f = calloc(1, sizeof *f);
  td_scenario_init(&f->scenario);
  assert_int_equal(td_scenario_of_op(&f->scenario, "add", NULL, 0, &f->err), TD_OK);
  assert_int_equal(td_scenario_add_thresholds(&f->scenario, thresholds, &f->err), TD_OK);
  f->schedule = td_schedule_make(&load, 8 * SECOND, 1000, 0);
  assert_int_equal(td_recorder_init(&f->recorder, &f->scenario, &f->schedule, &f->err), TD_OK);
  return f;
}

static void add(fixture *f, int64_t due_ns, int64_t ended_ns) {
  td_call_record call = {&shot, due_ns, due_ns + 1000, ended_ns, .queue_ns = 2000, .run_ns = 3000};
  td_recorder_add_success(&f->recorder, &call);
}

static const td_figures *finish(fixture *f, int64_t end_ns) {
  assert_int_equal(td_recorder_finish(&f->recorder, end_ns, &f->run, &f->err), TD_OK);
  return &f->run.total;
}

static void end(fixture *f) {
  free(f->run.verdicts);
  td_recorder_free(&f->recorder);
  td_scenario_free(&f->scenario);
  free(f);
}

static void a_stall_shows_and_the_warm_up_does_not(void **state) {
  (void)state;
  fixture *f = begin((td_load){.rate = 1000}, "p50 < 1ms");
  add(f, -1 * MS, 7 * SECOND);
  for (int64_t due = 0; due < 8 * SECOND; due += MS)
    add(f, due, (due / SECOND == 3 ? 4 * SECOND : due) + 10000);
  const td_figures *total = finish(f, 8 * SECOND);
  assert_true(total->requests == 8000 && total->rps == 1000 && total->gb_per_s == 0.001);
  assert_in_range(total->latency.p99, 920 * MS, 921 * MS);
  assert_int_equal(total->latency.max, SECOND + 10000);
  const double *parts = total->mean_part_ns;
  assert_true(parts[TD_PART_BACKLOG] == 1000 && parts[TD_PART_QUEUE] == 2000 &&
              parts[TD_PART_COMPUTE] == 3000);
  assert_true(fabs(parts[TD_PART_NETWORK] + 6000 - total->latency.mean) < 1);
  const td_interval *frozen = &f->run.intervals[35];
  assert_true(frozen->start_ns == 3500 * MS && frozen->rps == 0 && frozen->asked_rps > 999);
  end(f);
}

static void late_replies_do_not_raise_the_rate(void **state) {
  (void)state;
  fixture *f = begin((td_load){.rate = 1000, .duration_ns = SECOND}, "rps > 0");
  for (int64_t i = 0; i < 1000; i++) add(f, i * MS, (i + 1) * 2 * MS);
  assert_true(fabs(finish(f, SECOND)->rps - 500) < 1);
  end(f);
}

static void a_week_fits_in_the_same_intervals(void **state) {
  (void)state;
  fixture *f = begin((td_load){.requests = INT64_MAX}, "rps > 0");
  const int64_t week = SECOND * 7 * 86400;
  for (int64_t at = 0; at < week; at += 10 * SECOND) add(f, at, at + MS);
  finish(f, week);
  assert_in_range(f->run.interval_count, TD_MAX_INTERVALS / 2, TD_MAX_INTERVALS);
  int64_t covered = 0, successes = 0;
  for (size_t i = 0; i < f->run.interval_count; i++) {
    assert_true(f->run.intervals[i].start_ns == covered && f->run.intervals[i].p99 == MS);
    covered += f->run.intervals[i].length_ns;
    successes += (int64_t)f->run.intervals[i].successes;
  }
  assert_true(covered == week && successes == week / (10 * SECOND));
  end(f);
}

static void thresholds_count_what_was_cut_off(void **state) {
  (void)state;
  static const struct {
    const char *rule;
    int64_t waited_ns;
    bool met;
  } cases[] = {{"p99 <= 5ms", 0, true},       {"p99 < 5ms", 0, false},
               {"p50 < 1ms", 0, false},       {"p99 <= 5ms", SECOND, false},
               {"rps >= 12.5", SECOND, true}, {"rps > 12.5", 0, false},
               {"error_rate < 1%", 0, true}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    fixture *f = begin((td_load){.rate = 1000}, cases[i].rule);
    for (int64_t n = 0; n < 100; n++) add(f, n * MS, (n + 5) * MS);
    finish(f, 8 * SECOND);
    td_recorder_add_cut_off(&f->recorder, &shot, cases[i].waited_ns, 200);
    assert_int_equal(td_judge_run(&f->recorder, &f->run, &f->err), TD_OK);
    if (f->run.verdicts[0].met != cases[i].met || f->run.passed != cases[i].met)
      fail_msg("case %zu, %s", i, cases[i].rule);
    end(f);
  }
}

static void notes_blame_the_right_side(void **state) {
  (void)state;
  static const struct {
    const char *name, *keys;
    double asked_rps, compute_ns;
    td_evidence evidence;
  } cases[] = {
      {"at ease", "", 1000, 0, {.effort.running = 0.1, .late.mean = 5e4, .timely = 1000}},
      {"late sends", "generator_limit ", 1000, 0, {.late.mean = 5e6, .timely = 1000}},
      {"a late tail", "generator_jitter ", 1000, 0, {.late.p99 = 9 * MS, .timely = 1000}},
      {"a full thread", "generator_limit ", 0, 0, {.effort.running = 0.97}},
      {"a starved thread", "generator_limit ", 0, 0, {.effort = {1, 0.5, 0.45}}},
      {"a busy daemon too", "", 0, 9e6, {.effort.running = 0.97}},
      {"a slow daemon", "overloaded capped ", 2000, 0, {.effort.running = 0.1, .held = 9}},
      {"out of reach", "generator_limit overloaded ", 1e6, 0, {.effort.running = 0.6}},
      {"a stall at the end", "cut_off ", 0, 0, {.longest_cut_ns = SECOND}},
      {"a hang", "hung ", 0, 0, {.unanswered_ns = 3 * SECOND, .slowest_ns = 10 * MS}},
      {"slow calls", "", 0, 0, {.unanswered_ns = 3 * SECOND, .slowest_ns = SECOND}},
  };
  static td_run_results run;
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    run = (td_run_results){.loop = cases[i].asked_rps ? TD_LOOP_CONSTANT : TD_LOOP_CLOSED,
                           .asked_rps = cases[i].asked_rps,
                           .peak_in_flight = 64,
                           .total = {.elapsed_ns = SECOND,
                                     .requests = 1000,
                                     .successes = 1000,
                                     .latency = {.mean = 1e7, .p99 = 10 * MS},
                                     .mean_part_ns = {0, 1e6, 0, cases[i].compute_ns}}};
    td_diagnose(&cases[i].evidence, &run);
    char keys[256] = "";
    for (size_t j = 0; j < run.note_count; j++)
      snprintf(keys + strlen(keys), sizeof keys - strlen(keys), "%s ", run.notes[j].key);
    if (strcmp(keys, cases[i].keys) != 0 || run.generator_limited != !!strstr(keys, "limit"))
      fail_msg("%s: %s", cases[i].name, keys);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_stall_shows_and_the_warm_up_does_not),
                                     cmocka_unit_test(late_replies_do_not_raise_the_rate),
                                     cmocka_unit_test(a_week_fits_in_the_same_intervals),
                                     cmocka_unit_test(thresholds_count_what_was_cut_off),
                                     cmocka_unit_test(notes_blame_the_right_side)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
