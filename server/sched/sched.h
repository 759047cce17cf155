/* Decides which job one device takes next. It is pure: the caller holds a lock and passes in the
 * clock.
 *
 * A device holds a few jobs at once, in slots. Jobs fall into lanes by their estimated time, and
 * each lane leaves some slots to the shorter ones, so a short job never waits for a whole long one.
 * Among the jobs that may start the oldest goes first, so none starves.
 *
 * A ticket goes admit, ready, next, finish; or start_if_idle, finish. */
#ifndef TD_SCHED_SCHED_H
#define TD_SCHED_SCHED_H

#include <sys/queue.h>

#include "kernels/base/macros.h"

enum { TD_SCHED_LANES = 3 };

typedef struct td_ticket {
  int64_t cost_ns, deadline_ns; /* The caller's. The rest starts as zeros. */
  enum { TD_TICKET_OUT, TD_TICKET_ADMITTED, TD_TICKET_READY, TD_TICKET_RUNNING } state;
  uint64_t arrival;
  TAILQ_ENTRY(td_ticket) link;
} td_ticket;

typedef struct {
  int slots, max_waiting;
  int waiting; /* Admitted or ready. */
  int running;
  uint64_t arrivals;
  struct td_lane {
    TAILQ_HEAD(, td_ticket) ready;
    int running;
  } lanes[TD_SCHED_LANES];
} td_sched;

void td_sched_init(td_sched *sched, int slots, int max_waiting);

/* Takes a place in the queue, to be held while the job's inputs are readied. False if full. */
TD_MUST_USE bool td_sched_admit(td_sched *sched, td_ticket *ticket);

void td_sched_ready(td_sched *sched, td_ticket *ticket);

/* Gives a job that is now running, or else NULL. It may also give one whose deadline has passed,
 * which is then out and must not be started. */
td_ticket *td_sched_next(td_sched *sched, int64_t now_ns);

/* Starts a job past the queue, if no other is ready and a slot is free for it. */
TD_MUST_USE bool td_sched_start_if_idle(td_sched *sched, td_ticket *ticket);

/* Takes a job out, whatever its state. */
void td_sched_finish(td_sched *sched, td_ticket *ticket);

#endif
