#include "server/sched/sched.h"
#include "tests/harness/check.h"

enum { SHORT = 1000, MEDIUM = 10000000, LONG = 1000000000, MOST_TICKETS = 32 };

static td_queue ann, bob;

static void set_up(td_sched *sched, int slots, int max_waiting) {
  td_sched_init(sched, slots, max_waiting);
  td_queue_init(&ann);
  td_queue_init(&bob);
}

static td_ticket ticket_of(int64_t cost_ns) {
  return (td_ticket){&ann, .cost_ns = cost_ns, .deadline_ns = INT64_MAX};
}

static void enqueue(td_sched *sched, td_ticket *ticket, int64_t cost_ns) {
  *ticket = ticket_of(cost_ns);
  assert_int_equal(td_sched_admit(sched, ticket, 0), TD_ADMITTED);
  td_sched_ready(sched, ticket);
}

static void the_oldest_goes_first_whatever_its_length(void **state) {
  (void)state;
  static const int64_t costs[] = {SHORT, LONG, SHORT, MEDIUM, LONG, SHORT};
  td_sched sched;
  set_up(&sched, 1, 8);
  td_ticket tickets[TD_COUNTOF(costs)];
  for (size_t i = 0; i < TD_COUNTOF(costs); i++) enqueue(&sched, &tickets[i], costs[i]);
  for (size_t i = 0; i < TD_COUNTOF(costs); i++) {
    assert_ptr_equal(td_sched_next(&sched, &ann, 0), &tickets[i]);
    assert_null(td_sched_next(&sched, &ann, 0));
    td_sched_finish(&sched, &tickets[i]);
  }
  assert_true(!sched.waiting && !sched.running);
}

static void each_lane_leaves_a_slot_to_the_shorter_ones(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 4, 16);
  td_ticket longs[3], mediums[2], shorts[2];
  for (int i = 0; i < 3; i++) enqueue(&sched, &longs[i], LONG);
  for (int i = 0; i < 2; i++) enqueue(&sched, &mediums[i], MEDIUM);
  for (int i = 0; i < 2; i++) enqueue(&sched, &shorts[i], SHORT);
  td_ticket *expected[] = {&longs[0], &longs[1], &mediums[0], &shorts[0], NULL};
  for (size_t i = 0; i < TD_COUNTOF(expected); i++)
    assert_ptr_equal(td_sched_next(&sched, &ann, 0), expected[i]);

  td_sched_finish(&sched, &shorts[0]);
  assert_ptr_equal(td_sched_next(&sched, &ann, 0), &shorts[1]);
  td_sched_finish(&sched, &longs[0]);
  assert_ptr_equal(td_sched_next(&sched, &ann, 0), &longs[2]);
}

static void the_bound_counts_jobs_that_are_not_ready_yet(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 1, 2);
  td_ticket loading = ticket_of(SHORT), ready, late = ticket_of(SHORT);
  assert_int_equal(td_sched_admit(&sched, &loading, 0), TD_ADMITTED);
  enqueue(&sched, &ready, SHORT);
  assert_int_equal(td_sched_admit(&sched, &late, 0), TD_OVER_SHARE);
  td_sched_finish(&sched, &late);
  assert_int_equal(sched.waiting, 2);

  td_sched_finish(&sched, &ready);
  assert_null(td_sched_next(&sched, &ann, 0));
  assert_int_equal(td_sched_admit(&sched, &late, 0), TD_ADMITTED);
  td_sched_finish(&sched, &loading);
  assert_int_equal(sched.waiting, 1);
}

static void an_expired_job_takes_no_slot(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 1, 2);
  td_ticket expired, timely;
  enqueue(&sched, &expired, SHORT);
  enqueue(&sched, &timely, SHORT);
  expired.deadline_ns = 100;
  timely.deadline_ns = 101;
  assert_ptr_equal(td_sched_next(&sched, &ann, 100), &expired);
  assert_int_equal(expired.state, TD_TICKET_OUT);
  assert_ptr_equal(td_sched_next(&sched, &ann, 100), &timely);
  assert_int_equal(timely.state, TD_TICKET_RUNNING);
}

static void the_queue_is_skipped_only_when_idle(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 1, 2);
  td_ticket queued, first = ticket_of(SHORT), second = ticket_of(SHORT);
  enqueue(&sched, &queued, LONG);
  assert_false(td_sched_start_if_idle(&sched, &first));
  td_sched_finish(&sched, &queued);
  assert_true(td_sched_start_if_idle(&sched, &first));
  assert_false(td_sched_start_if_idle(&sched, &second));
}

/* Admits copies of the ticket until one is refused, and gives how many were not. */
static int fill(td_sched *sched, td_ticket ticket, td_ticket *room, td_admission refusal) {
  for (int count = 0;; count++) {
    assert_true(count < MOST_TICKETS);
    room[count] = ticket;
    td_admission verdict = td_sched_admit(sched, &room[count], 0);
    if (verdict != TD_ADMITTED) {
      assert_int_equal(verdict, refusal);
      return count;
    }
    td_sched_ready(sched, &room[count]);
  }
}

static void a_tenant_cannot_take_the_places_or_the_slots_of_another(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 1, 8);
  bob.weight = 3;
  td_ticket anns[MOST_TICKETS], bobs[MOST_TICKETS], of_bob = {&bob, LONG, .deadline_ns = INT64_MAX};
  assert_int_equal(fill(&sched, ticket_of(LONG), anns, TD_OVER_SHARE), 8);
  assert_int_equal(fill(&sched, of_bob, bobs, TD_OVER_SHARE), 6);
  assert_ptr_equal(td_sched_next(&sched, &ann, 0), &anns[0]);
  assert_ptr_equal(td_sched_next(&sched, &bob, 0), &bobs[0]);
  assert_int_equal(td_sched_room(&sched, &ann), TD_OVER_SHARE);
  assert_int_equal(td_sched_room(&sched, &bob), TD_ADMITTED);
  bob.max_waiting = 5;
  assert_int_equal(td_sched_room(&sched, &bob), TD_OVER_OWN_LIMIT);

  assert_int_equal(sched.outstanding_ns, (int64_t)14 * LONG);
  for (int i = 0; i < 8; i++) td_sched_finish(&sched, &anns[i]);
  for (int i = 0; i < 6; i++) td_sched_finish(&sched, &bobs[i]);
  assert_true(!sched.outstanding_ns && LIST_EMPTY(&sched.busy));
}

static void work_that_cannot_meet_its_deadline_is_shed(void **state) {
  (void)state;
  static const struct {
    int64_t deadline_ns;
    bool measured;
    int others, admitted;
    td_admission refusal;
  } cases[] = {
      {10 * MEDIUM, true, 0, 8, TD_TOO_LATE},     {10 * MEDIUM, true, 2, 6, TD_TOO_LATE},
      {10 * MEDIUM, true, 10, 4, TD_TOO_LATE}, /* They take half, however many they are. */
      {MEDIUM / 2, true, 0, 1, TD_TOO_LATE},   /* The first is tried. */
      {10 * MEDIUM, false, 0, 20, TD_OVER_SHARE}, {INT64_MAX, true, 0, 20, TD_OVER_SHARE},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_sched sched;
    set_up(&sched, 4, 20);
    td_ticket anns[MOST_TICKETS], bobs[MOST_TICKETS];
    bob.max_waiting = cases[i].others;
    fill(&sched, (td_ticket){&bob, MEDIUM, INT64_MAX, .measured = true}, bobs, TD_OVER_OWN_LIMIT);
    td_ticket ticket = {&ann, MEDIUM, cases[i].deadline_ns, .measured = cases[i].measured};
    assert_int_equal(fill(&sched, ticket, anns, cases[i].refusal), cases[i].admitted);
  }
}

static void a_job_that_has_waited_too_long_to_finish_does_not_start(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 4, 3);
  td_ticket all[MOST_TICKETS];
  fill(&sched, (td_ticket){&ann, MEDIUM, 10 * MEDIUM, .measured = true}, all, TD_OVER_SHARE);
  assert_int_equal(td_sched_next(&sched, &ann, 0)->state, TD_TICKET_RUNNING);
  assert_int_equal(td_sched_next(&sched, &ann, 8 * MEDIUM + 1)->state, TD_TICKET_OUT);
  assert_int_equal(td_sched_next(&sched, &ann, 8 * MEDIUM)->state, TD_TICKET_RUNNING);
}

static void late_jobs_shorten_the_queue_until_it_has_emptied(void **state) {
  (void)state;
  td_sched sched;
  set_up(&sched, 4, 20);
  td_ticket all[MOST_TICKETS], ticket = {&ann, MEDIUM, 10 * MEDIUM, .measured = true};
  assert_int_equal(fill(&sched, ticket, all, TD_TOO_LATE), 8);
  for (int i = 0; i < 4; i++) {
    td_ticket *running = td_sched_next(&sched, &ann, 0);
    td_sched_note_end(running, i == 1,
                      i < 2 ? 6 * MEDIUM : 10 * MEDIUM); /* The first is on time. */
    td_sched_finish(&sched, running);
  }
  assert_int_equal(fill(&sched, ticket, all + 8, TD_TOO_LATE), 1);
  for (int i = 0; i < 9; i++) td_sched_finish(&sched, &all[i]);
  assert_int_equal(fill(&sched, ticket, all, TD_TOO_LATE), 8);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_oldest_goes_first_whatever_its_length),
      cmocka_unit_test(each_lane_leaves_a_slot_to_the_shorter_ones),
      cmocka_unit_test(the_bound_counts_jobs_that_are_not_ready_yet),
      cmocka_unit_test(an_expired_job_takes_no_slot),
      cmocka_unit_test(the_queue_is_skipped_only_when_idle),
      cmocka_unit_test(a_tenant_cannot_take_the_places_or_the_slots_of_another),
      cmocka_unit_test(work_that_cannot_meet_its_deadline_is_shed),
      cmocka_unit_test(a_job_that_has_waited_too_long_to_finish_does_not_start),
      cmocka_unit_test(late_jobs_shorten_the_queue_until_it_has_emptied),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
