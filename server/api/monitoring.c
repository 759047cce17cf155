#include "server/api/monitoring.h"

#include "server/api/metrics.h"
#include "server/observe/exposition.h"

enum { NOT_READY = 503 };

static bool is_serving(td_monitoring *monitoring) {
  pthread_mutex_lock(&monitoring->health->lock);
  bool stopped = monitoring->health->stopped;
  pthread_mutex_unlock(&monitoring->health->lock);
  return !stopped;
}

static td_status metrics(void *context, td_tenant *tenant, td_http_reply *reply, td_error *err) {
  (void)err;
  td_monitoring *monitoring = context;
  reply->content_type = TD_EXPOSITION_TYPE;
  td_write_metrics(monitoring->compute, is_serving(monitoring), tenant, &reply->body);
  return TD_OK;
}

/* Clients of the Open Inference Protocol expect both fields from either route. */
static bool describe_health(td_monitoring *monitoring, td_http_reply *reply) {
  bool serving = is_serving(monitoring);
  td_text_printf(&reply->body, "{\"live\": true, \"ready\": %s}\n", serving ? "true" : "false");
  return serving;
}

static td_status live(void *context, td_tenant *tenant, td_http_reply *reply, td_error *err) {
  (void)tenant, (void)err;
  describe_health(context, reply);
  return TD_OK;
}

static td_status ready(void *context, td_tenant *tenant, td_http_reply *reply, td_error *err) {
  (void)tenant, (void)err;
  if (!describe_health(context, reply)) reply->code = NOT_READY;
  return TD_OK;
}

void td_monitoring_serve(td_http_server *server, td_monitoring *monitoring) {
  const td_http_route routes[] = {
      {"GET /metrics", .context = monitoring, .answer = metrics},
      {"GET /v2/health/live", .open = true, .context = monitoring, .answer = live},
      {"GET /v2/health/ready", .open = true, .context = monitoring, .answer = ready},
  };
  for (size_t i = 0; i < TD_COUNTOF(routes); i++) td_http_server_add(server, &routes[i]);
}
