#include "kernels/backend/fair.h"

#include <math.h>

/* Passes count from 0 again once the clock is here, so that a double resolves a short charge after
 * months, whatever the weights. */
#define EPOCH_LENGTH 1e13

static double weight_of(const td_share *share) {
  double weight = share->weight;
  return weight > 0 ? weight : 1;
}

/* Shares that wait are always up to date. Others catch up when they are next seen. */
static void catch_up(const td_fair *fair, td_share *share) {
  if (share->epoch == fair->epoch) return;
  share->pass -= (double)(fair->epoch - share->epoch) * EPOCH_LENGTH;
  share->epoch = fair->epoch;
}

void td_fair_init(td_fair *fair, int64_t grace_ns) {
  *fair = (td_fair){.grace_ns = grace_ns};
  TAILQ_INIT(&fair->waiting);
}

void td_fair_push(td_fair *fair, td_share *share, td_turn *turn) {
  share = turn->share = td_fair_share(fair, share);
  catch_up(fair, share);
  if (share->owed_ns) share->pass += (double)atomic_exchange(&share->owed_ns, 0) / weight_of(share);
  if (TAILQ_EMPTY(&share->turns)) {
    share->pass = fmax(share->pass, fair->clock - (double)fair->grace_ns / weight_of(share));
    TAILQ_INIT(&share->turns);
    TAILQ_INSERT_TAIL(&fair->waiting, share, link);
  }
  TAILQ_INSERT_TAIL(&share->turns, turn, link);
}

void td_fair_remove(td_fair *fair, td_turn *turn) {
  td_share *share = turn->share;
  TAILQ_REMOVE(&share->turns, turn, link);
  if (TAILQ_EMPTY(&share->turns)) TAILQ_REMOVE(&fair->waiting, share, link);
}

td_turn *td_fair_first(const td_fair *fair, int most_running) {
  const td_share *lowest = NULL;
  for (const td_share *at = TAILQ_FIRST(&fair->waiting); at; at = TAILQ_NEXT(at, link))
    if (at->running < most_running && (!lowest || at->pass < lowest->pass)) lowest = at;
  return lowest ? TAILQ_FIRST(&lowest->turns) : NULL;
}

void td_fair_serve(td_fair *fair, td_share *share) {
  catch_up(fair, share);
  fair->clock = fmax(fair->clock, share->pass);
  if (fair->clock < EPOCH_LENGTH) return;
  double epochs = floor(fair->clock / EPOCH_LENGTH);
  fair->clock -= epochs * EPOCH_LENGTH;
  fair->epoch += (uint64_t)epochs;
  catch_up(fair, share);
  for (td_share *at = TAILQ_FIRST(&fair->waiting); at; at = TAILQ_NEXT(at, link))
    catch_up(fair, at);
}

void td_fair_charge(td_fair *fair, td_share *share, int64_t ns) {
  catch_up(fair, share);
  share->pass += (double)ns / weight_of(share);
  if (share->meter) *share->meter += (uint64_t)ns;
}

double td_fair_lag_ns(const td_share *share, const td_share *other) {
  return (other->pass - share->pass) * weight_of(share);
}
