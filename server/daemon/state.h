/* The running daemon, as its own files share it. All of it belongs to the loop's thread. */
#ifndef TD_DAEMON_STATE_H
#define TD_DAEMON_STATE_H

#include <uv.h>

#include "server/api/catalog.h"
#include "server/api/compute.h"
#include "server/api/health.h"
#include "server/daemon/options.h"
#include "server/daemon/shm_socket.h"

typedef struct {
  td_options *options;
  td_engine *engine;
  td_tensor_store *store;
  td_rpc_server *server;
  td_shm_socket *shm_sockets[TD_MAX_LISTENERS];
  td_catalog *catalog;
  td_compute compute;
  td_health health;

  uv_loop_t loop;
  uv_signal_t signals[3];
  uv_async_t trim_wanted, leases_changed;
  uv_timer_t trim_timer, lease_timer, drain_timer;
  /* Memory has been freed since the trim timer last fired, or since the last trim. */
  atomic_bool freed_lately;
  int64_t drain_began_at; /* 0 until a signal comes. */
} td_daemon;

/* Reads the config file again, takes all that may change or none of it, and logs which. */
void td_daemon_reload(td_daemon *d);

#endif
