#include <grpc/support/alloc.h>

#include "server/rpc/rpc.h"

#define LONGEST_PERIOD_NS INT64_C(250000000)
#define SHORTEST_PERIOD_NS INT64_C(10000000)
/* So long the status of a call that was cut off may wait behind a reply. */
enum { REVIEWS_OF_GRACE = 4 };
enum { MOST_EXTRA_TIMEOUTS = 3 };
/* gRPC does not tell a stream with part of a message from an idle one. So a stream may idle only
 * until its connection has brought this much. That may be other calls', hence the patience. */
#define MOST_IDLE_BYTES TD_MIB
enum { TIMEOUTS_IN_DOUBT = 10 };

typedef struct {
  /* Time counts in whole periods, so a daemon that was stopped or starved blames no client. */
  int64_t period_ns, timeout_ns;
  bool evict;
} review;

static td_link link_of(td_rpc *rpc) {
  td_vigil *vigil = &rpc->vigil;
  if (vigil->looked_up) return vigil->link;
  vigil->looked_up = true;
  char *peer = grpc_call_get_peer(rpc->call);
  vigil->link = td_connections_find(peer);
  gpr_free(peer);
  return vigil->link;
}

static td_awaited awaited_by(const td_rpc *rpc) {
  if (rpc->outlet & (TD_SENDING | TD_FINISHED)) return TD_AWAITS_READER;
  const td_vigil *vigil = &rpc->vigil;
  if (!vigil->reading) return TD_AWAITS_NOTHING;
  if (!rpc->method->may_idle) return TD_AWAITS_REQUEST;
  uint64_t before = vigil->received_before; /* First, so that it is never the larger. */
  bool in_doubt = td_connections_received(vigil->link) - before >= MOST_IDLE_BYTES;
  return in_doubt && !rpc->in_flight ? TD_AWAITS_REQUEST : TD_AWAITS_NOTHING;
}

/* gRPC tells nothing of a message until all of it has moved, so the traffic of the connection
 * stands for it. That may be other calls', and so counts only up to what the message could need. */
static size_t partial_progress(td_rpc *rpc) {
  td_vigil *vigil = &rpc->vigil;
  bool outbound = vigil->awaited == TD_AWAITS_READER;
  td_traffic traffic;
  if (!td_connections_measure(link_of(rpc), outbound, &traffic)) return 0;
  int64_t bytes = vigil->measured ? (int64_t)(traffic.bytes - vigil->traffic_before) : 0;
  if (bytes < 0) return 0;
  vigil->measured = true;
  vigil->traffic_before = traffic.bytes;
  size_t length =
      outbound ? vigil->reply_bytes + TD_SOCKET_BUFFER_BYTES : td_rpc_expected_bytes(rpc);
  if (vigil->credited / 2 > length) return 0;
  vigil->credited += (size_t)bytes / (size_t)traffic.waiting;
  return (size_t)bytes;
}

/* A client's gRPC takes several MiB of a stream ahead of its program, and asks for more only when
 * most of that has been read. Until then a steady reader looks like one that has stopped. */
static int64_t timeouts_allowed(const td_rpc *rpc) {
  if (rpc->vigil.awaited == TD_AWAITS_REQUEST) return rpc->method->may_idle ? TIMEOUTS_IN_DOUBT : 1;
  if (!rpc->method->sent) return 1;
  return 1 + (int64_t)TD_MIN(rpc->vigil.moved_before / TD_MIB, MOST_EXTRA_TIMEOUTS);
}

static bool has_waited_too_long(td_rpc *rpc, const review *now) {
  td_vigil *vigil = &rpc->vigil;
  td_awaited awaited = awaited_by(rpc);
  if (awaited == TD_AWAITS_NOTHING) return false;
  size_t moved = vigil->moved;
  /* A stream that may idle holds nothing for its next message, so any one will do. */
  bool afresh =
      awaited != vigil->awaited || (rpc->method->may_idle && moved != vigil->moved_before);
  vigil->awaited = awaited;
  vigil->gained += moved - vigil->moved_before;
  vigil->moved_before = moved;
  if (afresh || moved - vigil->credited_at >= TD_STRIDE_BYTES) {
    vigil->credited = 0;
    vigil->credited_at = moved;
  }
  if (afresh)
    vigil->measured = false;
  else
    vigil->gained += partial_progress(rpc);
  if (afresh || vigil->gained >= TD_STRIDE_BYTES) {
    vigil->gained = 0;
    vigil->waited_ns = 0;
    return false;
  }
  vigil->waited_ns += now->period_ns;
  return vigil->waited_ns / timeouts_allowed(rpc) >= now->timeout_ns;
}

static td_status judge(td_rpc *rpc, const review *now, td_error *err) {
  TD_TRY(td_rpc_recheck(rpc, err));
  if (!now->timeout_ns || !has_waited_too_long(rpc, now)) return TD_OK;
  return td_refuse(
      err, CLIENT_TIMEOUT, "the client %s less than %zu KiB in %g s (--client-timeout)",
      rpc->vigil.awaited == TD_AWAITS_REQUEST ? "sent" : "read", (size_t)(TD_STRIDE_BYTES / TD_KIB),
      (double)now->timeout_ns / 1e9 * (double)timeouts_allowed(rpc));
}

/* Anyone may ping or watch health, and so could hold every descriptor. */
static void keep_if_in_use(td_rpc *rpc) {
  if (rpc->credential.tenant) td_connections_keep(link_of(rpc));
}

static void review_call(td_rpc *rpc, const review *now) {
  if (now->evict) keep_if_in_use(rpc);
  const td_cutoff *cutoff = rpc->cutoff;
  if (cutoff) {
    if (++rpc->vigil.reviews_since_cut == REVIEWS_OF_GRACE)
      td_rpc_cancel(rpc, cutoff->status, &cutoff->err);
    return;
  }
  td_error err;
  td_status status = judge(rpc, now, &err);
  if (status != TD_OK) td_rpc_abort(rpc, status, &err);
}

/* Returns whether there is anything to look at again. */
static bool review_all(td_rpc_server *server, const review *now) {
  bool any = false;
  for (int i = 0; i < server->options.threads; i++) {
    td_roster *roster = &server->threads[i].roster;
    pthread_mutex_lock(&roster->lock);
    any |= !LIST_EMPTY(&roster->calls);
    for (td_rpc *rpc = LIST_FIRST(&roster->calls); rpc; rpc = LIST_NEXT(rpc, vigil.entry))
      review_call(rpc, now);
    pthread_mutex_unlock(&roster->lock);
  }
  return td_connections_review(now->period_ns, now->evict) || any;
}

/* Returns false when it is to stop. */
static bool pause_for(td_watchdog *watchdog, int64_t period_ns, bool until_roused) {
  pthread_mutex_lock(&watchdog->lock);
  watchdog->asleep = until_roused;
  while (until_roused && !watchdog->roused && !watchdog->stopping)
    pthread_cond_wait(&watchdog->changed, &watchdog->lock);
  watchdog->asleep = false;
  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  due.tv_sec += (due.tv_nsec + period_ns) / 1000000000;
  due.tv_nsec = (due.tv_nsec + period_ns) % 1000000000;
  while (!watchdog->stopping && !pthread_cond_timedwait(&watchdog->changed, &watchdog->lock, &due))
    continue;
  bool goes_on = !watchdog->stopping;
  pthread_mutex_unlock(&watchdog->lock);
  return goes_on;
}

static void *watch(void *argument) {
  td_rpc_server *server = argument;
  review now = {LONGEST_PERIOD_NS, .timeout_ns = server->options.client_timeout_ns};
  if (now.timeout_ns)
    now.period_ns = TD_MIN(TD_MAX(now.timeout_ns / 10, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
  int64_t evict_for_ns = 0;
  for (bool busy = false; pause_for(&server->watchdog, now.period_ns, !busy);) {
    bool roused = atomic_exchange(&server->watchdog.roused, false);
    evict_for_ns = td_connections_are_short()
                       ? TD_MIN(now.timeout_ns, INT64_MAX / 2) + 2 * now.period_ns
                       : TD_MAX(evict_for_ns - now.period_ns, 0);
    server->watchdog.evicting = now.evict = evict_for_ns > 0;
    busy = review_all(server, &now) || roused || now.evict;
  }
  return NULL;
}

static void rouse(void *context) {
  td_watchdog *watchdog = context;
  if (watchdog->roused) return;
  pthread_mutex_lock(&watchdog->lock);
  watchdog->roused = true;
  if (watchdog->asleep) pthread_cond_signal(&watchdog->changed);
  pthread_mutex_unlock(&watchdog->lock);
}

void td_watchdog_add(td_rpc *rpc) {
  if (rpc->begun && rpc->method->may_idle) (void)link_of(rpc);
  if (rpc->server->watchdog.evicting) keep_if_in_use(rpc);
  td_roster *roster = &rpc->thread->roster;
  pthread_mutex_lock(&roster->lock);
  LIST_INSERT_HEAD(&roster->calls, rpc, vigil.entry);
  pthread_mutex_unlock(&roster->lock);
  rouse(&rpc->server->watchdog);
}

void td_watchdog_note_read(td_rpc *rpc) {
  td_vigil *vigil = &rpc->vigil;
  if (rpc->method->may_idle)
    atomic_store_explicit(&vigil->received_before, td_connections_received(vigil->link),
                          memory_order_release);
  atomic_store_explicit(&vigil->reading, true, memory_order_release);
}

void td_watchdog_remove(td_rpc *rpc) {
  td_roster *roster = &rpc->thread->roster;
  pthread_mutex_lock(&roster->lock);
  LIST_REMOVE(rpc, vigil.entry);
  pthread_mutex_unlock(&roster->lock);
}

void td_watchdog_init(td_rpc_server *server) {
  td_watchdog *watchdog = &server->watchdog;
  pthread_mutex_init(&watchdog->lock, NULL);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&watchdog->changed, &monotonic);
  pthread_condattr_destroy(&monotonic);
  for (int i = 0; i < server->options.threads; i++)
    pthread_mutex_init(&server->threads[i].roster.lock, NULL);
  td_connections_open(server->options.client_timeout_ns, (td_hook){rouse, watchdog});
}

int td_watchdog_start(td_rpc_server *server) {
  td_watchdog *watchdog = &server->watchdog;
  int failure = pthread_create(&watchdog->id, NULL, watch, server);
  watchdog->started = !failure;
  if (!failure) pthread_setname_np(watchdog->id, "td-watchdog");
  return failure;
}

void td_watchdog_stop(td_rpc_server *server) {
  td_watchdog *watchdog = &server->watchdog;
  pthread_mutex_lock(&watchdog->lock);
  watchdog->stopping = true;
  pthread_cond_signal(&watchdog->changed);
  pthread_mutex_unlock(&watchdog->lock);
  if (watchdog->started) pthread_join(watchdog->id, NULL);
}

void td_watchdog_destroy(td_rpc_server *server) {
  td_connections_close();
  for (int i = 0; i < server->options.threads; i++)
    pthread_mutex_destroy(&server->threads[i].roster.lock);
  pthread_cond_destroy(&server->watchdog.changed);
  pthread_mutex_destroy(&server->watchdog.lock);
}
