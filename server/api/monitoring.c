#include "server/api/monitoring.h"

#include "server/api/metrics.h"
#include "server/observe/exposition.h"

static td_status metrics(td_http_call *call, td_error *err) {
  (void)err;
  td_monitoring *monitoring = call->context;
  call->reply.content_type = TD_EXPOSITION_TYPE;
  td_write_metrics(monitoring->compute, td_health_is_serving(monitoring->health), call->tenant,
                   &call->reply.body);
  return TD_OK;
}

void td_monitoring_serve(td_http_server *server, td_monitoring *monitoring) {
  td_http_server_add(server,
                     &(td_http_route){"GET /metrics", .context = monitoring, .answer = metrics});
}
