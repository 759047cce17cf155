#include "server/sched/sched.h"

#include <limits.h>

enum { SHORT_NS = 1000000, MEDIUM_NS = 30000000 };
/* A cost counts for no more than this, so that sums cannot overflow. */
#define MOST_COST_NS INT64_C(1000000000000)
/* A job that only just fits is likely to be stopped near its end, which wastes the most. */
#define ADMISSION_MARGIN 1.25
#define CAUTION_STEP 0.25
#define MOST_CAUTION 2.75
#define CAUTION_DECAY 0.995
/* A job that ends after this part of its time may well be late by when its client hears of it. */
#define CLOSE_CALL 0.9

static int lane_of(const td_ticket *ticket) {
  return (ticket->cost_ns > SHORT_NS) + (ticket->cost_ns > MEDIUM_NS);
}

static bool is_busy(const td_queue *queue) { return queue->waiting || queue->running; }

/* A lane and the longer ones together leave one slot free for each shorter lane. */
static bool has_slot(const td_sched *sched, const td_queue *queue, int lane) {
  int running = 0;
  for (int i = TD_SCHED_LANES - 1; i >= 0; i--) {
    running += queue->lanes[i].running;
    if (i <= lane && running >= TD_MAX(sched->slots - i, 1)) return false;
  }
  return true;
}

/* Adds a ticket to every sum that its state belongs in, or with a sign of -1 takes it from them. */
static void count(td_sched *sched, const td_ticket *ticket, int sign) {
  td_queue *queue = ticket->queue;
  struct td_lane *lane = &queue->lanes[lane_of(ticket)];
  int64_t cost = sign * TD_MIN(ticket->cost_ns, MOST_COST_NS);
  if (!is_busy(queue)) LIST_INSERT_HEAD(&sched->busy, queue, link);
  sched->outstanding_ns += cost;
  if (ticket->state == TD_TICKET_RUNNING) {
    sched->running += sign;
    queue->running += sign;
    lane->running += sign;
    lane->running_ns += ticket->measured ? cost : 0;
  } else {
    sched->waiting += sign;
    queue->waiting += sign;
    lane->waiting_ns += ticket->measured ? cost : 0;
  }
  if (!is_busy(queue)) LIST_REMOVE(queue, link);
}

static void start(td_sched *sched, td_ticket *ticket) {
  ticket->state = TD_TICKET_RUNNING;
  count(sched, ticket, 1);
}

void td_sched_init(td_sched *sched, int slots, int max_waiting) {
  *sched = (td_sched){.slots = slots, .max_waiting = max_waiting};
}

void td_queue_init(td_queue *queue) {
  *queue = (td_queue){.weight = 1, .max_waiting = INT_MAX};
  for (int i = 0; i < TD_SCHED_LANES; i++) TAILQ_INIT(&queue->lanes[i].ready);
}

td_admission td_sched_room(const td_sched *sched, const td_queue *queue) {
  if (queue->waiting >= queue->max_waiting) return TD_OVER_OWN_LIMIT;
  if (sched->waiting < sched->max_waiting) return TD_ADMITTED;
  double own = queue->weight, all = own;
  for (const td_queue *at = LIST_FIRST(&sched->busy); at; at = LIST_NEXT(at, link))
    if (at != queue && at->waiting) all += at->weight;
  return queue->waiting < sched->max_waiting * (own / all) ? TD_ADMITTED : TD_OVER_SHARE;
}

static double measured_ns(const td_queue *queue) {
  int64_t sum = 0;
  for (int i = 0; i < TD_SCHED_LANES; i++)
    sum += queue->lanes[i].waiting_ns + queue->lanes[i].running_ns;
  return (double)sum;
}

/* How long from now a job would take to end, after ahead_ns of its tenant's waiting work. Running
 * jobs take turns with it, so none delays it by more than its own length. Other tenants take their
 * share of the time for as long as their work lasts. */
static double forecast_ns(const td_sched *sched, const td_ticket *ticket, int64_t ahead_ns) {
  const td_queue *queue = ticket->queue;
  const struct td_lane *lane = &queue->lanes[lane_of(ticket)];
  double cost = ticket->measured ? (double)ticket->cost_ns : 0;
  double own = (double)ahead_ns + cost + TD_MIN((double)lane->running_ns, cost * lane->running);
  double all = own;
  for (const td_queue *at = LIST_FIRST(&sched->busy); at; at = LIST_NEXT(at, link))
    if (at != queue) all += TD_MIN(measured_ns(at), own * at->weight / queue->weight);
  return all;
}

/* A job with nothing ahead of it in its lane is always tried, which also corrects a cost that was
 * measured on slower data or a busier machine. */
static bool is_hopeless(const td_sched *sched, const td_ticket *ticket, int64_t ahead_ns,
                        double margin, int64_t now_ns) {
  if (ticket->deadline_ns == INT64_MAX) return false;
  if (!ahead_ns && !ticket->queue->lanes[lane_of(ticket)].running) return false;
  return margin * forecast_ns(sched, ticket, ahead_ns) > (double)(ticket->deadline_ns - now_ns);
}

td_admission td_sched_admit(td_sched *sched, td_ticket *ticket, int64_t now_ns) {
  td_admission room = td_sched_room(sched, ticket->queue);
  if (room != TD_ADMITTED) return room;
  td_queue *queue = ticket->queue;
  if (!is_busy(queue)) queue->caution = 0;
  int64_t ahead_ns = queue->lanes[lane_of(ticket)].waiting_ns;
  if (is_hopeless(sched, ticket, ahead_ns, ADMISSION_MARGIN + queue->caution, now_ns))
    return TD_TOO_LATE;
  ticket->admitted_ns = now_ns;
  ticket->state = TD_TICKET_ADMITTED;
  count(sched, ticket, 1);
  return TD_ADMITTED;
}

void td_sched_ready(td_sched *sched, td_ticket *ticket) {
  TD_ASSERT(ticket->state == TD_TICKET_ADMITTED);
  ticket->state = TD_TICKET_READY;
  ticket->arrival = sched->arrivals++;
  TAILQ_INSERT_TAIL(&ticket->queue->lanes[lane_of(ticket)].ready, ticket, link);
}

td_ticket *td_sched_next(td_sched *sched, td_queue *queue, int64_t now_ns) {
  td_ticket *oldest = NULL;
  for (int i = 0; i < TD_SCHED_LANES; i++) {
    td_ticket *first = TAILQ_FIRST(&queue->lanes[i].ready);
    if (first && has_slot(sched, queue, i) && (!oldest || first->arrival < oldest->arrival))
      oldest = first;
  }
  if (!oldest) return NULL;
  td_sched_finish(sched, oldest);
  if (now_ns < oldest->deadline_ns && !is_hopeless(sched, oldest, 0, 1, now_ns))
    start(sched, oldest);
  return oldest;
}

bool td_sched_start_if_idle(td_sched *sched, td_ticket *ticket) {
  for (int i = 0; i < TD_SCHED_LANES; i++)
    if (!TAILQ_EMPTY(&ticket->queue->lanes[i].ready)) return false;
  if (!has_slot(sched, ticket->queue, lane_of(ticket))) return false;
  start(sched, ticket);
  return true;
}

void td_sched_note_end(const td_ticket *ticket, bool cancelled, int64_t now_ns) {
  if (ticket->state != TD_TICKET_RUNNING || !ticket->measured || ticket->deadline_ns == INT64_MAX)
    return;
  double taken = (double)(now_ns - ticket->admitted_ns);
  double allowed = (double)(ticket->deadline_ns - ticket->admitted_ns);
  /* A client's timer runs ahead of ours, so a missed deadline often shows as a cancellation. */
  bool late = taken > (cancelled ? allowed / 2 : allowed * CLOSE_CALL);
  double *caution = &ticket->queue->caution;
  *caution = late ? TD_MIN(*caution + CAUTION_STEP, MOST_CAUTION) : *caution * CAUTION_DECAY;
}

void td_sched_finish(td_sched *sched, td_ticket *ticket) {
  if (ticket->state == TD_TICKET_OUT) return;
  if (ticket->state == TD_TICKET_READY)
    TAILQ_REMOVE(&ticket->queue->lanes[lane_of(ticket)].ready, ticket, link);
  count(sched, ticket, -1);
  ticket->state = TD_TICKET_OUT;
}
