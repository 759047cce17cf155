/* What follows a GPU fault. Nothing is torn down before the restart, since a dead GPU may never
 * finish its jobs: executing closes the connections, and so fails their calls with UNAVAILABLE. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "server/daemon/state.h"

/* Time for the cause to reach the calls that met the fault, and NOT_SERVING those who watch. */
enum { GRACE_MS = 300 };

/* Bit N is cuda:N. */
static uint32_t served_gpus(td_engine *engine) {
  td_device_report reports[TD_MAX_DEVICES];
  uint32_t served = 0;
  for (size_t i = td_engine_report(engine, reports); i-- > 0;) {
    const char *colon = strchr(reports[i].name, ':');
    if (colon && !reports[i].unusable) served |= UINT32_C(1) << strtol(colon + 1, NULL, 10);
  }
  return served;
}

/* Records the fault, if it earns a restart. */
static bool earns_restart(td_fault_history *faults, int gpu) {
  int64_t now = td_now_ns(), *at = faults->at[gpu];
  if (at[0] && now - at[0] < TD_FAULT_WINDOW_MINUTES * INT64_C(60000000000)) {
    td_log(TD_LOG_ERROR,
           "cuda:%d has failed %d times in %d minutes, and is left out until a restart", gpu,
           TD_FAULT_RESTARTS + 1, TD_FAULT_WINDOW_MINUTES);
    return false;
  }
  memmove(at, at + 1, (TD_FAULT_RESTARTS - 1) * sizeof *at);
  at[TD_FAULT_RESTARTS - 1] = now;
  return true;
}

static void replace_process(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  if (d->drain_began_at) {
    td_daemon_hold_signals(false);
    return;
  }
  td_handover handover = {.http = d->options->http,
                          .faults = d->faults,
                          .config_text = d->options->config_text,
                          .plugins = d->plugins,
                          .log_level = d->latest->log_level,
                          .tenants = d->latest->tenants,
                          .tenant_count = d->latest->tenant_count,
                          .tls = d->tls};
  memcpy(handover.listen, d->options->listen, sizeof handover.listen);
  td_notify_restarting(d);
  d->outcome = td_handover_exec(d->handover_fd, &handover, d->argv, &d->failure);
  uv_stop(&d->loop);
}

/* A signal that is held waits for the next process. One that has been caught is only in the loop's
 * pipe, and would be lost, so the loop turns once more. */
static void restart(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  /* The ready line comes first, since the next process prints none. */
  if (d->drain_began_at || !d->announced) return;
  td_daemon_hold_signals(true);
  uv_timer_start(timer, replace_process, 1, 0);
}

static void review_faults(uv_async_t *async) {
  td_daemon *d = async->loop->data;
  uint32_t failed = d->served_gpus & ~served_gpus(d->engine);
  d->served_gpus &= ~failed;
  bool wanted = false;
  for (int gpu = 0; gpu < TD_MAX_GPUS; gpu++)
    if (failed >> gpu & 1) wanted |= earns_restart(&d->faults, gpu);
  if (!wanted || d->drain_began_at || uv_is_active((uv_handle_t *)&d->restart_timer)) return;
  td_health_stop_serving(&d->health);
  td_rpc_server_drain(d->server);
  td_log(TD_LOG_WARNING,
         "restarting after a GPU fault; sessions and tensors that are not durable are lost");
  uv_timer_start(&d->restart_timer, restart, GRACE_MS, GRACE_MS);
}

int td_recovery_init(td_daemon *d) {
  uv_timer_init(&d->loop, &d->restart_timer);
  return uv_async_init(&d->loop, &d->gpu_faulted, review_faults);
}

td_status td_recovery_arm(td_daemon *d, td_error *err) {
  d->served_gpus = served_gpus(d->engine);
  if (!*td_engine_list_devices(d->engine).text) td_health_stop_serving(&d->health);
  return d->served_gpus ? td_handover_open(&d->handover_fd, err) : TD_OK;
}
