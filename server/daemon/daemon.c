#include "server/daemon/daemon.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/api/compute.h"
#include "server/api/health.h"
#include "server/api/reflection.h"
#include "server/daemon/check.h"
#include "server/daemon/state.h"
#include "server/daemon/tuning.h"

enum { DRAIN_POLL_MS = 20 };

static const int signals[] = {SIGTERM, SIGINT, SIGHUP};

void td_daemon_hold_signals(bool hold) {
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < TD_COUNTOF(signals); i++) sigaddset(&set, signals[i]);
  pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

static void wake(void *async) { uv_async_send(async); }

static void note_all_faulted(void *health) { td_health_stop_serving(health); }

static int calls_in_flight(td_daemon *d) {
  return td_rpc_server_calls_in_flight(d->server) + td_http_server_calls_in_flight(d->http);
}

static void check_drained(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  if ((td_rpc_server_drained(d->server) && !td_http_server_calls_in_flight(d->http)) ||
      td_now_ns() - d->drain_began_at >= d->options->drain_timeout_ns)
    uv_stop(&d->loop);
}

static void drain(td_daemon *d, const char *cause) {
  d->drain_began_at = td_now_ns(); /* The timeout counts from here. */
  td_rpc_server_drain(d->server);
  td_http_server_drain(d->http);
  td_health_stop_serving(&d->health);
  td_log(TD_LOG_INFO, "%s: draining, with %d calls in flight", cause, calls_in_flight(d));
  uv_timer_start(&d->drain_timer, check_drained, DRAIN_POLL_MS, DRAIN_POLL_MS);
}

static void end_delay(uv_timer_t *timer) { drain(timer->loop->data, "the delay is over"); }

static void handle_signal(uv_signal_t *handle, int number) {
  td_daemon *d = handle->loop->data;
  if (number == SIGHUP) {
    td_notify_reload(d, false);
    td_daemon_reload(d);
    td_notify_reload(d, true);
    return;
  }
  if (d->drain_began_at) {
    uv_stop(&d->loop);
    return;
  }
  td_notify_stopping(d);
  const char *name = number == SIGINT ? "SIGINT" : "SIGTERM";
  /* No balancer sends work to a daemon that is not ready. */
  if (!d->options->drain_delay_ns || !td_health_is_serving(&d->health)) {
    drain(d, name);
    return;
  }
  d->drain_began_at = td_now_ns();
  td_health_stop_serving(&d->health);
  td_log(TD_LOG_INFO, "%s: no longer ready, and serving for %g s more", name,
         (double)d->options->drain_delay_ns / 1e9);
  uv_timer_start(&d->drain_timer, end_delay, (uint64_t)d->options->drain_delay_ns / 1000000, 0);
}

static void announce(td_daemon *d) {
  d->announced = true;
  const td_options *options = d->options;
  td_log(TD_LOG_INFO, "tensord " TD_VERSION " serves%s, with %s of host memory for tensors",
         d->restarted ? " again" : "", td_format_size(options->memory).text);
  td_notify_ready(d);
  if (d->restarted) return; /* Nobody need be reading stdout any more. */
  fputs("ready grpc=", stdout);
  for (int i = 0; i < options->listen_count; i++)
    printf("%s%s", i ? "," : "", td_format_address(&options->listen[i]).text);
  if (d->http) printf(" http=%s", td_format_address(&options->http).text);
  printf(" devices=%s\n", td_engine_list_devices(d->engine).text);
  fflush(stdout);
}

static void finish_starting(uv_async_t *async) {
  td_daemon *d = async->loop->data;
  if (d->drain_began_at) return;
  td_health_start_serving(&d->health);
  announce(d);
}

static td_status watch_events(td_daemon *d, td_error *err) {
  uv_timer_init(&d->loop, &d->drain_timer);
  int failure = td_upkeep_init(d);
  if (!failure) failure = td_recovery_init(d);
  if (!failure) failure = td_notify_init(d);
  if (!failure) failure = uv_async_init(&d->loop, &d->models_loaded, finish_starting);
  for (size_t i = 0; !failure && i < TD_COUNTOF(signals); i++) {
    failure = uv_signal_init(&d->loop, &d->signals[i]);
    if (!failure) failure = uv_signal_start(&d->signals[i], handle_signal, signals[i]);
  }
  if (failure)
    return td_fail(err, TD_UNAVAILABLE, "cannot watch for signals: %s", uv_strerror(failure));
  return TD_OK;
}

static td_status open_listeners(td_daemon *d, int network_threads, td_error *err) {
  td_options *options = d->options;
  td_rpc_options rpc_options = {.threads = network_threads,
                                .memory_limit = TD_MAX(options->memory, options->max_message),
                                .insecure = d->exposed,
                                .tls = d->tls,
                                .client_timeout_ns = options->client_timeout_ns,
                                .pulse_ms = td_notify_pulse_ms(d),
                                .freed = {td_upkeep_note_freed, d}};
  TD_TRY(td_rpc_server_create(&rpc_options, &d->server, err));
  for (int i = 0; i < options->listen_count; i++)
    TD_TRY(td_rpc_server_listen(d->server, &options->listen[i], err));
  return td_daemon_open_http(d, network_threads, err);
}

static void log_for_gpu(bool is_warning, const char *line) {
  td_log(is_warning ? TD_LOG_WARNING : TD_LOG_INFO, "%s", line);
}

static td_status open_engine(td_daemon *d, td_error *err) {
  const td_options *options = d->options;
  td_engine_options engine_options = {.memory_limit = options->memory,
                                      .max_queued = options->max_queued,
                                      .workers = TD_MIN(TD_MAX(options->threads / 2, 2), 8),
                                      .freed = {td_upkeep_note_freed, d},
                                      .faulted = {wake, &d->gpu_faulted},
                                      .all_faulted = {note_all_faulted, &d->health}};
  TD_TRY(td_engine_create(&engine_options, &d->engine, err));
  td_cpu_options cpu = {.threads = options->threads, .max_isa = options->max_isa};
  td_gpu_options gpu = {
      .memory_limit = options->gpu_memory, .cache_dir = options->kernel_cache, .log = log_for_gpu};
  TD_TRY(td_engine_open_devices(d->engine, &options->devices, &cpu, &gpu, err));
  return td_directory_apply(td_engine_directory(d->engine), options->tenants, options->tenant_count,
                            err);
}

/* With none to wait for, no client sees the daemon as starting. */
static td_status open_models(td_daemon *d, td_error *err) {
  if (!d->options->models) {
    td_health_start_serving(&d->health);
    return TD_OK;
  }
  TD_TRY(td_repository_open(d->options->models, d->options->model_name, d->engine,
                            &d->compute.repository, err));
  td_repository_load_all(d->compute.repository, (td_hook){wake, &d->models_loaded});
  return TD_OK;
}

static td_status serve_protocols(td_daemon *d, td_error *err) {
  TD_TRY(td_catalog_create(&d->catalog, err));
  TD_TRY(td_store_create((td_hook){wake, &d->leases_changed}, &d->store, err));
  d->compute = (td_compute){.engine = d->engine,
                            .store = d->store,
                            .max_message = d->options->max_message,
                            .max_queued = d->options->max_queued,
                            .started_at = td_now_ns()};
  if (d->options->state_dir)
    TD_TRY(td_durable_open(d->options->state_dir, d->engine, d->store, &d->compute.durable, err));
  TD_TRY(open_models(d, err));
  d->inference = (td_inference_service){.engine = d->engine,
                                        .repository = d->compute.repository,
                                        .health = &d->health,
                                        .max_message = d->options->max_message,
                                        .counts = &d->compute.calls};
  td_inference_serve_grpc(d->server, &d->inference);
  td_compute_serve_call(d->server, &d->compute);
  td_compute_serve_stream(d->server, &d->compute);
  td_compute_serve_list_ops(d->server);
  td_compute_serve_status(d->server, &d->compute);
  td_compute_serve_put(d->server, &d->compute);
  td_compute_serve_get(d->server, &d->compute);
  td_compute_serve_copy(d->server, &d->compute);
  td_compute_serve_inventory(d->server, &d->compute);
  td_compute_serve_sessions(d->server, &d->compute);
  td_health_serve(d->server, &d->health);
  td_reflection_serve(d->server, d->catalog);
  return td_rpc_server_start(d->server, td_engine_directory(d->engine), err);
}

static void offer_shared_memory(td_daemon *d) {
  for (int i = 0; i < d->options->listen_count; i++) {
    const td_address *address = &d->options->listen[i];
    td_error err;
    if (address->is_unix && td_shm_socket_open(&d->loop, d->store, td_engine_directory(d->engine),
                                               address->path, &d->shm_sockets[i], &err) != TD_OK)
      td_log(TD_LOG_WARNING, "%s; its clients will do without shared memory", err.text);
  }
}

/* Each connection takes a descriptor, and the usual soft limit is only 1024. */
static void allow_many_connections(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files)) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

/* Signals are held meanwhile, so one that comes waits for the loop, and no thread that starts here
 * ever takes one. */
static td_status start(td_daemon *d, td_error *err) {
  td_options *options = d->options;
  if (!options->threads) options->threads = TD_MIN(td_cpu_count(), TD_CPU_MAX_THREADS);
  size_t available = td_host_memory_bytes();
  if (!options->memory) options->memory = available / 2 / TD_MIB * TD_MIB;
  if (options->memory > available)
    td_log(TD_LOG_WARNING,
           "--memory is over the %s that this process can count on, and past that it may crash",
           td_format_size(available).text);
  int network_threads = td_network_thread_count(options->threads);
  td_tune_malloc(network_threads);
  allow_many_connections();
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN); /* A limit on the size of files fails one put. */

  TD_TRY(watch_events(d, err));
  TD_TRY(td_load_plugins(options, &d->plugins, err));
  if (!d->restarted) TD_TRY(td_options_load_tls(options, &d->tls, err));
  TD_TRY(td_check_exposure(options, &d->exposed, err));
  /* Listeners come first, because checking GPUs takes a while and a taken port need not wait. */
  TD_TRY(open_listeners(d, network_threads, err));
  TD_TRY(open_engine(d, err));
  TD_TRY(td_recovery_arm(d, err));
  TD_TRY(serve_protocols(d, err));
  TD_TRY(td_daemon_serve_http(d, err));
  offer_shared_memory(d);
  if (!options->models) announce(d);
  td_daemon_hold_signals(false);
  return TD_OK;
}

static void close_handle(uv_handle_t *handle, void *unused) {
  (void)unused;
  if (!uv_is_closing(handle)) uv_close(handle, NULL);
}

static void stop(td_daemon *d) {
  int cut_off = d->server ? calls_in_flight(d) : 0;
  if (cut_off) td_log(TD_LOG_WARNING, "cancelling %d calls that are still in flight", cut_off);
  for (int i = 0; i < TD_MAX_LISTENERS; i++) td_shm_socket_close(d->shm_sockets[i]);
  td_repository_stop(d->compute.repository);
  td_http_server_destroy(d->http);
  td_rpc_server_stop(d->server);
  td_repository_close(d->compute.repository);
  td_durable_close(d->compute.durable);
  td_store_destroy(d->store);
  td_engine_destroy(d->engine);
  td_rpc_server_destroy(d->server);
  td_catalog_destroy(d->catalog);
  td_tls_release(d->tls);
  td_options_free(&d->reloaded);
  if (d->handover_fd >= 0) close(d->handover_fd);
  td_notify_close(d);

  /* Closing the handles restores the default action, and one more signal would change the exit
   * status. */
  td_daemon_hold_signals(true);
  uv_walk(&d->loop, close_handle, NULL);
  uv_run(&d->loop, UV_RUN_DEFAULT);
  uv_loop_close(&d->loop);
}

static void resume(td_daemon *d, const td_handover *handover) {
  td_options *options = d->options;
  memcpy(options->listen, handover->listen, sizeof options->listen);
  options->http = handover->http;
  options->tenants = handover->tenants;
  options->tenant_count = handover->tenant_count;
  options->log_level = handover->log_level;
  options->devices.forgiving = true;
  td_log_set_level(options->log_level);
  d->tls = handover->tls;
  d->faults = handover->faults;
  d->plugins = handover->plugins;
  d->restarted = true;
}

td_status td_daemon_run(td_options *options, char *const *argv, const td_handover *handover,
                        td_error *err) {
  td_daemon d = {.options = options,
                 .latest = options,
                 .argv = argv,
                 .health = TD_HEALTH_INIT(d.health),
                 .handover_fd = -1};
  if (handover) resume(&d, handover);
  td_daemon_hold_signals(true);
  int failure = uv_loop_init(&d.loop);
  if (failure)
    return td_fail(err, TD_UNAVAILABLE, "cannot make the event loop: %s", uv_strerror(failure));
  d.loop.data = &d;
  d.outcome = start(&d, &d.failure);
  if (d.outcome == TD_OK) uv_run(&d.loop, UV_RUN_DEFAULT);
  stop(&d);
  if (d.outcome == TD_OK) td_log(TD_LOG_INFO, "stopped");
  *err = d.failure;
  return d.outcome;
}
