#include <limits.h>
#include <math.h>

#include "kernels/backend/floor.h"
#include "tests/harness/check.h"

#define MS INT64_C(1000000)

typedef struct {
  td_share share;
  _Atomic uint64_t used;
  int64_t piece_ns;
  td_turn turns[16];
  td_seat seats[4];
} tenant;

static void set_up(tenant *who, double weight, int64_t piece_ns) {
  *who = (tenant){.share = {.weight = weight, .meter = &who->used}, .piece_ns = piece_ns};
}

/* Serves pieces for so long. Each goes to the back of its tenant's line again. */
static void serve(td_fair *fair, int64_t ns) {
  while (ns > 0) {
    td_turn *turn = td_fair_first(fair, INT_MAX);
    tenant *who = TD_CONTAINER_OF(turn->share, tenant, share);
    td_fair_serve(fair, &who->share);
    td_fair_remove(fair, turn);
    td_fair_charge(fair, &who->share, who->piece_ns);
    td_fair_push(fair, &who->share, turn);
    ns -= who->piece_ns;
  }
}

static void assert_ratio(const tenant *a, const tenant *b, double wanted) {
  double ratio = (double)b->used / (double)a->used;
  if (fabs(ratio / wanted - 1) > 0.02) fail_msg("the ratio is %g, not %g", ratio, wanted);
}

static void time_goes_by_weight_whatever_the_length_and_number_of_pieces(void **state) {
  (void)state;
  static const struct {
    int64_t piece_ns[2];
    int in_flight[2];
    double weights[2];
  } cases[] = {
      {{MS, MS}, {1, 1}, {1, 3}},
      {{10 * MS, MS / 10}, {16, 1}, {1, 3}},
      {{MS / 10, 10 * MS}, {16, 1}, {1, 3}},
      {{MS, MS}, {1, 16}, {1, 1}},
      {{MS, MS}, {1, 1}, {1e-5, 3e-5}}, /* The clock starts again many times. */
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_fair fair;
    td_fair_init(&fair, 2 * MS);
    tenant both[2];
    for (int t = 0; t < 2; t++) {
      set_up(&both[t], cases[i].weights[t], cases[i].piece_ns[t]);
      for (int n = 0; n < cases[i].in_flight[t]; n++)
        td_fair_push(&fair, &both[t].share, &both[t].turns[n]);
    }
    serve(&fair, 5000 * MS);
    assert_ratio(&both[0], &both[1], cases[i].weights[1] / cases[i].weights[0]);
  }
}

static void idleness_earns_only_the_grace_and_time_without_a_turn_is_owed(void **state) {
  (void)state;
  static const struct {
    int64_t owed_ns, busy_for_ns, gets_ms;
  } cases[] = {{0, 60000 * MS, 51}, {MS, 60000 * MS, 51}, {40 * MS, 0, 30}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_fair fair;
    td_fair_init(&fair, 2 * MS);
    tenant busy, late;
    set_up(&busy, 1, MS);
    set_up(&late, 1, MS);
    td_fair_push(&fair, &busy.share, busy.turns);
    serve(&fair, cases[i].busy_for_ns);
    late.share.owed_ns = cases[i].owed_ns;
    td_fair_push(&fair, &late.share, late.turns);
    serve(&fair, 100 * MS);
    assert_in_range(late.used / MS, cases[i].gets_ms - 1, cases[i].gets_ms + 1);
  }
}

static void a_share_that_has_its_fill_of_threads_is_passed_over(void **state) {
  (void)state;
  td_fair fair;
  td_fair_init(&fair, 0);
  td_share full = {.running = 2};
  td_turn first, second;
  td_fair_push(&fair, &full, &first);
  assert_null(td_fair_first(&fair, 2));
  td_fair_push(&fair, NULL, &second);
  assert_ptr_equal(td_fair_first(&fair, 2), &second);
  assert_ptr_equal(td_fair_first(&fair, 3), &first);
}

/* Each holder runs a kernel, and then yields if it must. Gives the clock. */
static int64_t run_kernels(td_floor *floor, tenant *who, int64_t now) {
  for (td_seat *seat = who->seats; seat < who->seats + TD_COUNTOF(who->seats); seat++) {
    if (!seat->granted) continue;
    now += who->piece_ns;
    if (td_floor_look(floor, now) != TD_FLOOR_YIELD) continue;
    td_floor_leave(floor, seat, now);
    td_floor_ask(floor, &who->share, seat, now);
  }
  return now;
}

static void the_floor_goes_by_weight_and_charges_each_moment_once(void **state) {
  (void)state;
  td_floor floor;
  td_floor_init(&floor);
  tenant wide, narrow;
  set_up(&wide, 1, MS / 4);
  set_up(&narrow, 3, MS / 100);
  for (int i = 0; i < 4; i++) td_floor_ask(&floor, &wide.share, &wide.seats[i], 0);
  td_floor_ask(&floor, &narrow.share, narrow.seats, 0);
  int64_t now = 0;
  while (now < 2000 * MS) {
    for (int i = 0; i < 4; i++) assert_false(wide.seats[i].granted && narrow.seats[0].granted);
    now = run_kernels(&floor, &narrow, run_kernels(&floor, &wide, now));
  }
  assert_ratio(&wide, &narrow, 3);
  assert_int_equal(wide.used + narrow.used, now);
}

static void a_newcomer_gets_the_floor_after_one_kernel(void **state) {
  (void)state;
  td_floor floor;
  td_floor_init(&floor);
  tenant flood, small;
  set_up(&flood, 100, 0);
  set_up(&small, 1, 0);
  for (int i = 0; i < 2; i++) td_floor_ask(&floor, &flood.share, &flood.seats[i], 0);
  assert_int_equal(td_floor_look(&floor, 1000 * MS), TD_FLOOR_ALONE);
  td_floor_ask(&floor, &small.share, small.seats, 1000 * MS);
  assert_int_equal(td_floor_look(&floor, 1000 * MS), TD_FLOOR_YIELD);
  td_floor_ask(&floor, &flood.share, &flood.seats[2], 1000 * MS);
  for (int i = 0; i < 2; i++) {
    assert_false(small.seats[0].granted || flood.seats[2].granted);
    td_floor_leave(&floor, &flood.seats[i], 1002 * MS);
    assert_int_equal(flood.seats[i].busy_ns, 501 * MS);
  }
  assert_true(small.seats[0].granted && !flood.seats[2].granted);
  td_floor_leave(&floor, small.seats, 1003 * MS);
  assert_true(small.used == MS && flood.seats[2].granted);
  assert_int_equal(td_floor_look(&floor, 1004 * MS), TD_FLOOR_SHARED);
  assert_int_equal(td_floor_look(&floor, 60000 * MS), TD_FLOOR_ALONE);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(time_goes_by_weight_whatever_the_length_and_number_of_pieces),
      cmocka_unit_test(idleness_earns_only_the_grace_and_time_without_a_turn_is_owed),
      cmocka_unit_test(a_share_that_has_its_fill_of_threads_is_passed_over),
      cmocka_unit_test(the_floor_goes_by_weight_and_charges_each_moment_once),
      cmocka_unit_test(a_newcomer_gets_the_floor_after_one_kernel),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
