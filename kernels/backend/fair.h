/* Shares one resource among tenants by weight, over the time that each is charged for.
 *
 * Every share has a pass: its time divided by its weight. The waiting share with the lowest pass
 * goes first. One that comes back from idleness is moved up to the others, so it banks nothing but
 * a short grace, which bridges the gap between a reply and the next request.
 *
 * It is pure: the caller holds a lock, and measures the time. */
#ifndef TD_BACKEND_FAIR_H
#define TD_BACKEND_FAIR_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "kernels/base/macros.h"

typedef struct td_share td_share;

/* Something that waits. Those of one share go in order. */
typedef struct td_turn {
  td_share *share;
  TAILQ_ENTRY(td_turn) link;
} td_turn;

/* One tenant's standing with one td_fair. It starts as zeros, and outlives its turns. */
struct td_share {
  _Atomic double weight;   /* 0 counts as 1. Any thread may set it. */
  _Atomic uint64_t *meter; /* Optional. Every charge is added to it. */
  _Atomic int64_t owed_ns; /* Any thread may add time that was spent without a turn. */
  int running;             /* The caller's count, for td_fair_first(). */

  /* The queue's own. */
  double pass;
  uint64_t epoch;
  TAILQ_HEAD(, td_turn) turns;
  TAILQ_ENTRY(td_share) link;
};

typedef struct {
  int64_t grace_ns;
  double clock; /* The pass of those that are being served. */
  uint64_t epoch;
  TAILQ_HEAD(, td_share) waiting;
  td_share common;
} td_fair;

void td_fair_init(td_fair *fair, int64_t grace_ns);

/* NULL stands for a share of all who have none. */
static inline td_share *td_fair_share(td_fair *fair, td_share *share) {
  return share ? share : &fair->common;
}

/* share may be NULL. */
void td_fair_push(td_fair *fair, td_share *share, td_turn *turn);
void td_fair_remove(td_fair *fair, td_turn *turn);

/* Whose turn it is, among the shares with fewer than most_running. NULL if there is none. */
td_turn *td_fair_first(const td_fair *fair, int most_running);

/* Says that the share is being served, and that none which could be is further behind. */
void td_fair_serve(td_fair *fair, td_share *share);

void td_fair_charge(td_fair *fair, td_share *share, int64_t ns);

/* The time that would bring share level with other. Negative if it is ahead. Each must be waiting
 * or being served. */
double td_fair_lag_ns(const td_share *share, const td_share *other);

#endif
