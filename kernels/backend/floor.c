#include "kernels/backend/floor.h"

#include <limits.h>

/* The device runs dry at each change of hands, so a tenant must be QUANTUM_NS behind to be due. The
 * grace is longer, and so one that has been idle is due at once. */
enum { QUANTUM_NS = 1000000, GRACE_NS = 5000000 };
#define SHARED_FOR_NS INT64_C(10000000000)

void td_floor_init(td_floor *floor) {
  *floor = (td_floor){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
  td_fair_init(&floor->fair, GRACE_NS);
}

/* Takes the lock, and charges the owner up to now. */
static void enter(td_floor *floor, int64_t now_ns) {
  pthread_mutex_lock(&floor->lock);
  int64_t passed = TD_MAX(now_ns - floor->charged_to, 0);
  floor->charged_to += passed;
  if (!floor->holders) return;
  td_fair_charge(&floor->fair, floor->owner, passed);
  floor->each_ns += passed / floor->holders;
  td_turn *first = td_fair_first(&floor->fair, INT_MAX);
  if (!first || td_fair_lag_ns(first->share, floor->owner) <= 0)
    td_fair_serve(&floor->fair, floor->owner);
}

static bool another_is_due(const td_floor *floor) {
  td_turn *first = td_fair_first(&floor->fair, INT_MAX);
  return first && td_fair_lag_ns(first->share, floor->owner) > QUANTUM_NS;
}

static void grant_to_owner(td_floor *floor) {
  for (td_turn *turn; (turn = TAILQ_FIRST(&floor->owner->turns));) {
    td_fair_remove(&floor->fair, turn);
    td_seat *seat = TD_CONTAINER_OF(turn, td_seat, turn);
    seat->joined_at = floor->each_ns;
    floor->holders++;
    seat->granted = true;
  }
  pthread_cond_broadcast(&floor->changed);
}

static void pass_on_if_free(td_floor *floor) {
  td_turn *first = floor->holders ? NULL : td_fair_first(&floor->fair, INT_MAX);
  if (!first) return;
  floor->owner = first->share;
  td_fair_serve(&floor->fair, floor->owner);
  grant_to_owner(floor);
}

void td_floor_ask(td_floor *floor, td_share *share, td_seat *seat, int64_t now_ns) {
  enter(floor, now_ns);
  td_fair_push(&floor->fair, share, &seat->turn);
  if (floor->owner && floor->owner != seat->turn.share)
    floor->shared_until = now_ns + SHARED_FOR_NS;
  else if (floor->holders && !another_is_due(floor))
    grant_to_owner(floor);
  pass_on_if_free(floor);
  pthread_mutex_unlock(&floor->lock);
}

void td_floor_wait(td_floor *floor, td_seat *seat) {
  pthread_mutex_lock(&floor->lock);
  while (!seat->granted) pthread_cond_wait(&floor->changed, &floor->lock);
  pthread_mutex_unlock(&floor->lock);
}

td_floor_state td_floor_look(td_floor *floor, int64_t now_ns) {
  enter(floor, now_ns);
  td_floor_state state = another_is_due(floor)          ? TD_FLOOR_YIELD
                         : now_ns < floor->shared_until ? TD_FLOOR_SHARED
                                                        : TD_FLOOR_ALONE;
  pthread_mutex_unlock(&floor->lock);
  return state;
}

void td_floor_leave(td_floor *floor, td_seat *seat, int64_t now_ns) {
  if (!seat->granted) return;
  enter(floor, now_ns);
  seat->granted = false;
  seat->busy_ns += floor->each_ns - seat->joined_at;
  floor->holders--;
  pass_on_if_free(floor);
  pthread_mutex_unlock(&floor->lock);
}
