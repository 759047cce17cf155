/* The running daemon, as its own files share it. All of it belongs to the loop's thread. */
#ifndef TD_DAEMON_STATE_H
#define TD_DAEMON_STATE_H

#include <uv.h>

#include "server/api/catalog.h"
#include "server/api/compute.h"
#include "server/api/health.h"
#include "server/api/monitoring.h"
#include "server/daemon/handover.h"
#include "server/daemon/shm_socket.h"
#include "server/inference/service.h"

typedef struct {
  const char *socket_name; /* NULL if nobody listens, and then fd is not open. */
  int fd;
  bool failing;
  int64_t watchdog_us; /* 0 with no watchdog. */
  uv_timer_t timer;
} td_notifier;

typedef struct {
  td_options *options;      /* As at the start. */
  const td_options *latest; /* Those or reloaded: the tenants and the log level in force. */
  td_options reloaded;
  td_tls *tls;
  td_plugin_files plugins;
  bool exposed; /* From td_check_exposure(). */
  td_status outcome;
  td_error failure;

  td_engine *engine;
  td_tensor_store *store;
  td_rpc_server *server;
  td_shm_socket *shm_sockets[TD_MAX_LISTENERS];
  td_catalog *catalog;
  td_compute compute;
  td_inference_service inference;
  td_health health;
  td_http_server *http;
  td_monitoring monitoring;

  uv_loop_t loop;
  uv_signal_t signals[3];
  uv_async_t trim_wanted, leases_changed, models_loaded;
  uv_timer_t trim_timer, lease_timer, drain_timer;
  /* Memory has been freed since the trim timer last fired, or since the last trim. */
  atomic_bool freed_lately;
  size_t peaks[TD_MAX_MEMORIES]; /* Since the last trim, */
  int busy_periods;              /* as this is. */
  int64_t drain_began_at;        /* 0 until a signal comes. */
  td_notifier notifier;

  uv_async_t gpu_faulted;
  uv_timer_t restart_timer;
  uint32_t served_gpus;
  td_fault_history faults;
  char *const *argv;
  int handover_fd;
  bool restarted, announced;
} td_daemon;

/* Blocks the signals that the daemon handles, or lets them in. Held ones outlast a restart. */
void td_daemon_hold_signals(bool hold);

/* These set up their handles on the loop, and return libuv's code. */
int td_upkeep_init(td_daemon *d);
int td_recovery_init(td_daemon *d);
int td_notify_init(td_daemon *d);

/* These tell systemd, if it started the daemon. Its watchdog is fed from the first of them on. */
void td_notify_ready(td_daemon *d);
void td_notify_reload(td_daemon *d, bool is_over);
void td_notify_restarting(td_daemon *d);
void td_notify_stopping(td_daemon *d);
void td_notify_close(td_daemon *d);
/* For td_rpc_options. */
int64_t td_notify_pulse_ms(const td_daemon *d);

/* A hook for any thread. Its context is the daemon. */
void td_upkeep_note_freed(void *context);

/* Once the devices are open. */
TD_MUST_USE td_status td_recovery_arm(td_daemon *d, td_error *err);

/* The first binds --http, and the second starts it once the protocols are served. */
TD_MUST_USE td_status td_daemon_open_http(td_daemon *d, int network_threads, td_error *err);
TD_MUST_USE td_status td_daemon_serve_http(td_daemon *d, td_error *err);

/* For td_http_server_use_tls(). Gives NULL with no tls or no --http. */
TD_MUST_USE td_status td_daemon_convert_tls(const td_daemon *d, const td_tls *tls,
                                            td_http_tls **out_tls, td_error *err);

/* Reads the config file again, takes all that may change or none of it, and logs which. */
void td_daemon_reload(td_daemon *d);

#endif
