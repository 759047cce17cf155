/* Decides which jobs one device admits, and when it starts them. It is pure: the caller holds a
 * lock and passes in the clock.
 *
 * Each tenant has a queue and slots of its own, so none waits for another to finish a job. The
 * backend shares the device's time among the jobs in the slots (kernels/backend/fair.h).
 *
 * A tenant's jobs fall into lanes by their expected time, and each lane leaves some slots to the
 * shorter ones, so a short job never waits for a whole long one. Among the jobs that may start the
 * oldest goes first, so none starves.
 *
 * A ticket goes admit, ready, next, finish; or start_if_idle, finish. */
#ifndef TD_SCHED_SCHED_H
#define TD_SCHED_SCHED_H

#include <sys/queue.h>

#include "kernels/base/macros.h"

enum { TD_SCHED_LANES = 3 };

typedef struct td_queue td_queue;

typedef struct td_ticket {
  /* The caller's. The rest starts as zeros. */
  td_queue *queue;
  int64_t cost_ns, deadline_ns;
  bool measured; /* The cost is known from earlier runs. No job is shed on a mere estimate. */

  enum { TD_TICKET_OUT, TD_TICKET_ADMITTED, TD_TICKET_READY, TD_TICKET_RUNNING } state;
  uint64_t arrival;
  int64_t admitted_ns;
  TAILQ_ENTRY(td_ticket) link;
} td_ticket;

/* One tenant's jobs on one device. */
struct td_queue {
  /* Any thread may set these. */
  _Atomic double weight;
  _Atomic int max_waiting;

  int waiting; /* Admitted or ready. */
  int running;
  double caution; /* Added to the margin of admission, while jobs miss their deadlines. */
  struct td_lane {
    TAILQ_HEAD(, td_ticket) ready;
    int running;
    int64_t waiting_ns, running_ns; /* Measured costs. */
  } lanes[TD_SCHED_LANES];
  LIST_ENTRY(td_queue) link;
};

typedef struct {
  int slots; /* For each tenant. */
  int max_waiting;
  int waiting, running;
  int64_t outstanding_ns; /* The costs of all that wait or run. */
  uint64_t arrivals;
  LIST_HEAD(, td_queue) busy; /* Those with a job. */
} td_sched;

void td_sched_init(td_sched *sched, int slots, int max_waiting);

/* It has a weight of 1 and no limit. */
void td_queue_init(td_queue *queue);

typedef enum {
  TD_ADMITTED,
  TD_OVER_OWN_LIMIT,
  TD_OVER_SHARE, /* The device's places are taken, and the tenant has its share of them. */
  TD_TOO_LATE,   /* The work ahead of it would take it past its deadline. */
} td_admission;

/* Whether the tenant could have another place. One that is below its share gets it even when all
 * are taken, and those above theirs get none until the queue is back within its limit. */
td_admission td_sched_room(const td_sched *sched, const td_queue *queue);

/* Takes a place in the queue, to be held while the job's inputs are readied. */
TD_MUST_USE td_admission td_sched_admit(td_sched *sched, td_ticket *ticket, int64_t now_ns);

void td_sched_ready(td_sched *sched, td_ticket *ticket);

/* Gives a job of the tenant that is now running, or else NULL. It may also give one that cannot
 * meet its deadline, which is then out and must not be started. */
td_ticket *td_sched_next(td_sched *sched, td_queue *queue, int64_t now_ns);

/* Starts a job past the queue, if no other of its tenant is ready and a slot is free for it. */
TD_MUST_USE bool td_sched_start_if_idle(td_sched *sched, td_ticket *ticket);

/* Whether other tenants have jobs running. */
static inline bool td_sched_is_contended(const td_sched *sched, const td_queue *queue) {
  return sched->running > queue->running;
}

/* Learns from a job that has run, before its finish. Where forecasts prove too hopeful the queue is
 * kept shorter, until jobs are on time again or the tenant has none left. */
void td_sched_note_end(const td_ticket *ticket, bool cancelled, int64_t now_ns);

/* Takes a job out, whatever its state. */
void td_sched_finish(td_sched *sched, td_ticket *ticket);

#endif
