/* tensord.v1.Compute. This folder only translates: protobuf types go no further in. */
#ifndef TD_API_COMPUTE_H
#define TD_API_COMPUTE_H

#include "server/durable/durable.h"
#include "server/engine/engine.h"
#include "server/model/model.h"
#include "server/rpc/server.h"
#include "server/store/store.h"

/* It must outlive the server's calls. */
typedef struct {
  td_engine *engine;
  td_tensor_store *store;
  td_durable *durable;       /* NULL without a state folder. */
  td_repository *repository; /* NULL without --models. */
  size_t max_message;
  int max_queued;
  int64_t started_at; /* By td_now_ns(). */
  td_call_counts calls;
} td_compute;

/* Call and Run. */
void td_compute_serve_call(td_rpc_server *server, td_compute *compute);
void td_compute_serve_stream(td_rpc_server *server, td_compute *compute);
void td_compute_serve_list_ops(td_rpc_server *server);
void td_compute_serve_status(td_rpc_server *server, td_compute *compute);
void td_compute_serve_put(td_rpc_server *server, td_compute *compute);
void td_compute_serve_get(td_rpc_server *server, td_compute *compute);
void td_compute_serve_copy(td_rpc_server *server, td_compute *compute);
void td_compute_serve_inventory(td_rpc_server *server, td_compute *compute); /* List and Free. */
void td_compute_serve_sessions(td_rpc_server *server, td_compute *compute);

#endif
