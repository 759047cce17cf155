#include "server/sched/sched.h"
#include "tests/harness/check.h"

enum { SHORT = 1000, MEDIUM = 10000000, LONG = 1000000000 };

static td_ticket ticket_of(int64_t cost_ns) {
  return (td_ticket){.cost_ns = cost_ns, .deadline_ns = INT64_MAX};
}

static void enqueue(td_sched *sched, td_ticket *ticket, int64_t cost_ns) {
  *ticket = ticket_of(cost_ns);
  assert_true(td_sched_admit(sched, ticket));
  td_sched_ready(sched, ticket);
}

static void the_oldest_goes_first_whatever_its_length(void **state) {
  (void)state;
  static const int64_t costs[] = {SHORT, LONG, SHORT, MEDIUM, LONG, SHORT};
  td_sched sched;
  td_sched_init(&sched, 1, 8);
  td_ticket tickets[TD_COUNTOF(costs)];
  for (size_t i = 0; i < TD_COUNTOF(costs); i++) enqueue(&sched, &tickets[i], costs[i]);
  for (size_t i = 0; i < TD_COUNTOF(costs); i++) {
    assert_ptr_equal(td_sched_next(&sched, 0), &tickets[i]);
    assert_null(td_sched_next(&sched, 0));
    td_sched_finish(&sched, &tickets[i]);
  }
  assert_true(!sched.waiting && !sched.running);
}

static void each_lane_leaves_a_slot_to_the_shorter_ones(void **state) {
  (void)state;
  td_sched sched;
  td_sched_init(&sched, 4, 16);
  td_ticket longs[3], mediums[2], shorts[2];
  for (int i = 0; i < 3; i++) enqueue(&sched, &longs[i], LONG);
  for (int i = 0; i < 2; i++) enqueue(&sched, &mediums[i], MEDIUM);
  for (int i = 0; i < 2; i++) enqueue(&sched, &shorts[i], SHORT);
  td_ticket *expected[] = {&longs[0], &longs[1], &mediums[0], &shorts[0], NULL};
  for (size_t i = 0; i < TD_COUNTOF(expected); i++)
    assert_ptr_equal(td_sched_next(&sched, 0), expected[i]);

  td_sched_finish(&sched, &shorts[0]);
  assert_ptr_equal(td_sched_next(&sched, 0), &shorts[1]);
  td_sched_finish(&sched, &longs[0]);
  assert_ptr_equal(td_sched_next(&sched, 0), &longs[2]);
}

static void the_bound_counts_jobs_that_are_not_ready_yet(void **state) {
  (void)state;
  td_sched sched;
  td_sched_init(&sched, 1, 2);
  td_ticket loading = ticket_of(SHORT), ready, late = ticket_of(SHORT);
  assert_true(td_sched_admit(&sched, &loading));
  enqueue(&sched, &ready, SHORT);
  assert_false(td_sched_admit(&sched, &late));
  td_sched_finish(&sched, &late);
  assert_int_equal(sched.waiting, 2);

  td_sched_finish(&sched, &ready);
  assert_null(td_sched_next(&sched, 0));
  assert_true(td_sched_admit(&sched, &late));
  td_sched_finish(&sched, &loading);
  assert_int_equal(sched.waiting, 1);
}

static void an_expired_job_takes_no_slot(void **state) {
  (void)state;
  td_sched sched;
  td_sched_init(&sched, 1, 2);
  td_ticket expired, timely;
  enqueue(&sched, &expired, SHORT);
  enqueue(&sched, &timely, SHORT);
  expired.deadline_ns = 100;
  timely.deadline_ns = 101;
  assert_ptr_equal(td_sched_next(&sched, 100), &expired);
  assert_int_equal(expired.state, TD_TICKET_OUT);
  assert_ptr_equal(td_sched_next(&sched, 100), &timely);
  assert_int_equal(timely.state, TD_TICKET_RUNNING);
}

static void the_queue_is_skipped_only_when_idle(void **state) {
  (void)state;
  td_sched sched;
  td_sched_init(&sched, 1, 2);
  td_ticket queued, first = ticket_of(SHORT), second = ticket_of(SHORT);
  enqueue(&sched, &queued, LONG);
  assert_false(td_sched_start_if_idle(&sched, &first));
  td_sched_finish(&sched, &queued);
  assert_true(td_sched_start_if_idle(&sched, &first));
  assert_false(td_sched_start_if_idle(&sched, &second));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_oldest_goes_first_whatever_its_length),
      cmocka_unit_test(each_lane_leaves_a_slot_to_the_shorter_ones),
      cmocka_unit_test(the_bound_counts_jobs_that_are_not_ready_yet),
      cmocka_unit_test(an_expired_job_takes_no_slot),
      cmocka_unit_test(the_queue_is_skipped_only_when_idle),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
