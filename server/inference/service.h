/* The Open Inference Protocol. This folder only translates: server/model does the work. */
#ifndef TD_INFERENCE_SERVICE_H
#define TD_INFERENCE_SERVICE_H

#include "server/api/health.h"
#include "server/http/server.h"
#include "server/model/model.h"
#include "server/rpc/server.h"

/* It must outlive both servers' calls. */
typedef struct {
  td_engine *engine;
  td_repository *repository; /* NULL without --models. */
  td_health *health;
  size_t max_message;
  td_call_counts *counts; /* Of requests to run a model. */
} td_inference_service;

/* Both before the server's start. */
void td_inference_serve_grpc(td_rpc_server *server, td_inference_service *service);
void td_inference_serve_http(td_http_server *server, td_inference_service *service);

#endif
