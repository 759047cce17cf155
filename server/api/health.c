#include "server/api/health.h"

#include <string.h>

#include "grpc/health/v1/health.pb-c.h"
#include "kernels/base/text.h"
#include "server/api/small_method.h"

typedef Grpc__Health__V1__HealthCheckResponse response;
typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus serving_status;
#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

/* A watch needs no token and never ends, so past this many the oldest makes room. */
enum { MOST_WATCHERS = 1024 };

/* The state of a Watch call, which the health's lock guards. */
typedef struct td_watcher {
  td_rpc *rpc; /* NULL once it is finished. */
  bool known, sending;
  serving_status told;
  TAILQ_ENTRY(td_watcher) link;
} watcher;

static const char *service_of(const ProtobufCMessage *request) {
  return ((const Grpc__Health__V1__HealthCheckRequest *)request)->service;
}

static bool is_known(const char *service) {
  return !*service || !strcmp(service, "tensord.v1.Compute") ||
         !strcmp(service, "inference.GRPCInferenceService");
}

static bool serves(const td_health *health) { return health->started && !health->stopped; }

static response respond(const td_health *health, bool known) {
  response out = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
  out.status = serves(health) ? STATUS(SERVING) : STATUS(NOT_SERVING);
  if (!known) out.status = STATUS(SERVICE_UNKNOWN);
  return out;
}

static void check(td_rpc *rpc, const ProtobufCMessage *request) {
  td_health *health = td_rpc_context(rpc);
  if (!is_known(service_of(request))) {
    td_error err;
    td_status status =
        td_fail(&err, TD_NOT_FOUND, "there is no service %s", td_quote(service_of(request)).text);
    td_rpc_finish(rpc, status, &err);
    return;
  }
  pthread_mutex_lock(&health->lock);
  response out = respond(health, true);
  pthread_mutex_unlock(&health->lock);
  td_rpc_reply(rpc, &out.base, NULL, 0);
}

static void dismiss(td_health *health, watcher *w, td_status status, const td_error *err) {
  td_rpc *rpc = w->rpc;
  if (!rpc) return;
  w->rpc = NULL;
  TAILQ_REMOVE(&health->watchers, w, link);
  health->watcher_count--;
  td_rpc_finish(rpc, status, err);
}

static void tell_news(td_health *health, watcher *w) {
  response out = respond(health, w->known);
  if (!w->rpc || w->sending || w->told == out.status) return;
  w->told = out.status;
  w->sending = true;
  td_error err;
  td_status status = td_rpc_send(w->rpc, &out.base, NULL, &err);
  if (status != TD_OK) dismiss(health, w, status, &err);
}

static void dismiss_oldest(td_health *health) {
  td_error err;
  td_status status = td_refuse(&err, UNAVAILABLE, "%d newer calls watch health, which is the limit",
                               MOST_WATCHERS);
  dismiss(health, TAILQ_FIRST(&health->watchers), status, &err);
}

static void watch(td_rpc *rpc, const ProtobufCMessage *request) {
  td_health *health = td_rpc_context(rpc);
  watcher *w = td_rpc_state(rpc);
  *w = (watcher){.rpc = rpc, .known = is_known(service_of(request)), .told = STATUS(UNKNOWN)};
  pthread_mutex_lock(&health->lock);
  TAILQ_INSERT_TAIL(&health->watchers, w, link);
  if (++health->watcher_count > MOST_WATCHERS) dismiss_oldest(health);
  tell_news(health, w);
  pthread_mutex_unlock(&health->lock);
}

static void watch_sent(td_rpc *rpc) {
  td_health *health = td_rpc_context(rpc);
  watcher *w = td_rpc_state(rpc);
  pthread_mutex_lock(&health->lock);
  w->sending = false;
  tell_news(health, w);
  pthread_mutex_unlock(&health->lock);
}

static void watch_cancelled(td_rpc *rpc) {
  td_health *health = td_rpc_context(rpc);
  td_error err;
  td_status status = td_refuse(&err, CANCELLED, "the watch was cancelled");
  pthread_mutex_lock(&health->lock);
  dismiss(health, td_rpc_state(rpc), status, &err);
  pthread_mutex_unlock(&health->lock);
}

bool td_health_is_serving(td_health *health) {
  pthread_mutex_lock(&health->lock);
  bool serving = serves(health);
  pthread_mutex_unlock(&health->lock);
  return serving;
}

bool td_health_has_stopped(td_health *health) {
  pthread_mutex_lock(&health->lock);
  bool stopped = health->stopped;
  pthread_mutex_unlock(&health->lock);
  return stopped;
}

static void set_and_tell(td_health *health, bool *flag) {
  pthread_mutex_lock(&health->lock);
  *flag = true;
  for (watcher *w = TAILQ_FIRST(&health->watchers), *next; w; w = next) {
    next = TAILQ_NEXT(w, link);
    tell_news(health, w);
  }
  pthread_mutex_unlock(&health->lock);
}

void td_health_start_serving(td_health *health) { set_and_tell(health, &health->started); }
void td_health_stop_serving(td_health *health) { set_and_tell(health, &health->stopped); }

void td_health_serve(td_rpc_server *server, td_health *health) {
  td_rpc_method method =
      td_small_method("/grpc.health.v1.Health/Check",
                      &grpc__health__v1__health_check_request__descriptor, check, health);
  method.rules.skip_unknown = true;
  method.needs_no_token = true;
  td_rpc_server_add(server, &method);

  method.path = "/grpc.health.v1.Health/Watch";
  method.state_bytes = sizeof(watcher);
  method.request = watch;
  method.sent = watch_sent;
  method.cancelled = watch_cancelled;
  td_rpc_server_add(server, &method);
}
