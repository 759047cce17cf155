#include "server/sched/sched.h"

enum { SHORT_NS = 1000000, MEDIUM_NS = 30000000 };

static int lane_of(const td_ticket *ticket) {
  return (ticket->cost_ns > SHORT_NS) + (ticket->cost_ns > MEDIUM_NS);
}

/* A lane and the longer ones together leave one slot free for each shorter lane. */
static bool has_slot(const td_sched *sched, int lane) {
  int running = 0;
  for (int i = TD_SCHED_LANES - 1; i >= 0; i--) {
    running += sched->lanes[i].running;
    if (i <= lane && running >= TD_MAX(sched->slots - i, 1)) return false;
  }
  return true;
}

static void start(td_sched *sched, td_ticket *ticket) {
  ticket->state = TD_TICKET_RUNNING;
  sched->lanes[lane_of(ticket)].running++;
  sched->running++;
}

void td_sched_init(td_sched *sched, int slots, int max_waiting) {
  *sched = (td_sched){.slots = slots, .max_waiting = max_waiting};
  for (int i = 0; i < TD_SCHED_LANES; i++) TAILQ_INIT(&sched->lanes[i].ready);
}

bool td_sched_admit(td_sched *sched, td_ticket *ticket) {
  if (sched->waiting >= sched->max_waiting) return false;
  sched->waiting++;
  ticket->state = TD_TICKET_ADMITTED;
  return true;
}

void td_sched_ready(td_sched *sched, td_ticket *ticket) {
  TD_ASSERT(ticket->state == TD_TICKET_ADMITTED);
  ticket->state = TD_TICKET_READY;
  ticket->arrival = sched->arrivals++;
  TAILQ_INSERT_TAIL(&sched->lanes[lane_of(ticket)].ready, ticket, link);
}

td_ticket *td_sched_next(td_sched *sched, int64_t now_ns) {
  td_ticket *oldest = NULL;
  for (int i = 0; i < TD_SCHED_LANES; i++) {
    td_ticket *first = TAILQ_FIRST(&sched->lanes[i].ready);
    if (first && has_slot(sched, i) && (!oldest || first->arrival < oldest->arrival))
      oldest = first;
  }
  if (!oldest) return NULL;
  td_sched_finish(sched, oldest);
  if (now_ns < oldest->deadline_ns) start(sched, oldest);
  return oldest;
}

bool td_sched_start_if_idle(td_sched *sched, td_ticket *ticket) {
  for (int i = 0; i < TD_SCHED_LANES; i++)
    if (!TAILQ_EMPTY(&sched->lanes[i].ready)) return false;
  if (!has_slot(sched, lane_of(ticket))) return false;
  start(sched, ticket);
  return true;
}

void td_sched_finish(td_sched *sched, td_ticket *ticket) {
  struct td_lane *lane = &sched->lanes[lane_of(ticket)];
  if (ticket->state == TD_TICKET_READY) TAILQ_REMOVE(&lane->ready, ticket, link);
  if (ticket->state == TD_TICKET_RUNNING) {
    lane->running--;
    sched->running--;
  } else if (ticket->state != TD_TICKET_OUT) {
    sched->waiting--;
  }
  ticket->state = TD_TICKET_OUT;
}
