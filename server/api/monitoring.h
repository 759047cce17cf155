/* The HTTP route /metrics. */
#ifndef TD_API_MONITORING_H
#define TD_API_MONITORING_H

#include "server/api/compute.h"
#include "server/api/health.h"
#include "server/http/server.h"

/* It must outlive the server. */
typedef struct {
  td_compute *compute;
  td_health *health;
} td_monitoring;

void td_monitoring_serve(td_http_server *server, td_monitoring *monitoring);

#endif
