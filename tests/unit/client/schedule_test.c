/* When a benchmark's requests are due, and which rates its search tries. */
#include "client/cli/bench/schedule.h"

#include <math.h>

#include "client/cli/bench/search.h"
#include "client/cli/bench/silence.h"
#include "tests/harness/check.h"

#define SECOND TD_NS_PER_S

static td_schedule make(td_load load) { return td_schedule_make(&load, 10 * SECOND, 1000, 1); }

static void a_constant_rate_does_not_drift(void **state) {
  (void)state;
  td_schedule schedule = make((td_load){.rate = 3, .duration_ns = 86400 * SECOND, .warmup_ns = -1});
  td_arrivals arrivals = td_arrivals_begin(&schedule);
  int64_t k = -3;
  for (; !arrivals.ended; k++, td_arrivals_advance(&arrivals))
    if (llabs(arrivals.due_ns - k * SECOND / 3) > 1) fail_msg("request %d", (int)k);
  assert_int_equal(k, 3 * 86400);
}

static void every_stage_gets_the_requests_under_its_line(void **state) {
  (void)state;
  static const td_stage stages[] = {{.duration_ns = 2 * SECOND, .from = 0, .to = 1000},
                                    {.duration_ns = SECOND, .from = 0, .to = 0},
                                    {.duration_ns = SECOND / 10, .from = 5000, .to = 5000},
                                    {.duration_ns = 4 * SECOND, .from = 1000, .to = 0}};
  for (td_arrival kind = TD_ARRIVAL_CONSTANT; kind <= TD_ARRIVAL_POISSON; kind++) {
    td_schedule schedule = make(
        (td_load){.arrival = kind, .stages = stages, .stage_count = 4, .stages_are_rates = true});
    int counts[4] = {0}, first_second = 0;
    int64_t before = 0;
    for (td_arrivals at = td_arrivals_begin(&schedule); !at.ended; td_arrivals_advance(&at)) {
      assert_in_range(at.due_ns, before, schedule.end_ns - 1);
      counts[td_schedule_stage(&schedule, before = at.due_ns)]++;
      first_second += at.due_ns < SECOND;
    }
    assert_memory_equal(counts, ((int[]){1000, 0, 500, 2000}), sizeof counts);
    int slack = kind == TD_ARRIVAL_POISSON ? 55 : 0; /* Four standard deviations. */
    assert_in_range(first_second, 250 - slack, 250 + slack);
  }
}

static void poisson_gaps_are_exponential(void **state) {
  (void)state;
  td_schedule schedule = make((td_load){.rate = 10000, .arrival = TD_ARRIVAL_POISSON});
  int over[4] = {0};
  int64_t before = 0;
  for (td_arrivals at = td_arrivals_begin(&schedule); !at.ended; td_arrivals_advance(&at)) {
    for (int means = 0; means < 4; means++) over[means] += at.due_ns - before >= means * 100000L;
    before = at.due_ns;
  }
  for (int means = 0; means < 4; means++)
    assert_true(fabs(over[means] / 1e5 - exp(-means)) < 0.006);
}

static void a_number_of_requests_ends_the_arrivals(void **state) {
  (void)state;
  static const td_load loads[] = {{.rate = 7, .requests = 10, .warmup_ns = -1},
                                  {.rate = 7, .requests = 10, .duration_ns = 60 * SECOND}};
  for (size_t i = 0; i < TD_COUNTOF(loads); i++) {
    td_schedule schedule = make(loads[i]);
    td_arrivals at = td_arrivals_begin(&schedule);
    assert_int_equal(td_arrivals_overdue(&at, SECOND), 7);
    assert_int_equal(td_arrivals_overdue(&at, 50 * SECOND), 10);
    while (!at.ended) td_arrivals_advance(&at);
    assert_int_equal(at.taken, 10);
    assert_in_range(at.due_ns, 10 * SECOND / 7, 10 * SECOND / 7 + 1);
  }
}

static void the_search_ends_just_under_the_limit(void **state) {
  (void)state;
  static const struct {
    const char *name;
    double limit, least, most, low, high;
  } cases[] = {
      {"above the first rate", 43210, 0, 0, 43210 / 1.05, 43210},
      {"below it", 37, 0, 0, 37 / 1.05, 37},
      {"past the most", 1e9, 0, 2500, 2500, 2500},
      {"with no most", 1e9, 0, 0, TD_MAX_RATE, TD_MAX_RATE},
      {"under the least", 90, 100, 0, 0, 0},
      {"nothing holds", 0, 0, 0, 0, 0},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_rate_search search = td_rate_search_begin(0, cases[i].least, cases[i].most);
    /* The first run meets a stall, which must not mislead it. */
    while (search.rate > 0)
      td_rate_search_advance(
          &search, search.runs && search.rate <= cases[i].limit ? TD_RATE_HELD : TD_RATE_MISSED);
    if (search.held < cases[i].low || search.held > cases[i].high || search.runs > 24)
      fail_msg("%s: %g after %d runs", cases[i].name, search.held, search.runs);
  }
}

static void a_silence_is_a_hang_only_when_it_is_long(void **state) {
  (void)state;
  static const struct {
    const char *name;
    bool any_success;
    int slowest, first_look, hung_at; /* In seconds. */
  } cases[] = {
      {"quick calls", true, 0, 0, 11},
      {"slow calls", true, 30, 0, 121},
      {"no success yet", false, 0, 0, 61},
      {"the benchmark itself was stopped", true, 0, 500, 501},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_silence silence = {0};
    int64_t now = cases[i].first_look * SECOND, slowest_ns = cases[i].slowest * SECOND;
    while (!silence.hung) now = td_silence_review(&silence, now, cases[i].any_success, slowest_ns);
    if (now != cases[i].hung_at * SECOND)
      fail_msg("%s: after %g s", cases[i].name, (double)now / 1e9);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_constant_rate_does_not_drift),
                                     cmocka_unit_test(every_stage_gets_the_requests_under_its_line),
                                     cmocka_unit_test(poisson_gaps_are_exponential),
                                     cmocka_unit_test(a_number_of_requests_ends_the_arrivals),
                                     cmocka_unit_test(a_silence_is_a_hang_only_when_it_is_long),
                                     cmocka_unit_test(the_search_ends_just_under_the_limit)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
