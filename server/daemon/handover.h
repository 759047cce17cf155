/* A faulted CUDA context is mended only by a new process, so the daemon executes itself again. This
 * is what the old image leaves the new one, in a file in memory. No file on disk is read again: one
 * that is being edited must not keep the daemon from coming back. */
#ifndef TD_DAEMON_HANDOVER_H
#define TD_DAEMON_HANDOVER_H

#include "server/daemon/plugins.h"
#include "server/rpc/tls.h"

/* A GPU causes at most this many restarts within the window. */
enum { TD_FAULT_RESTARTS = 2, TD_FAULT_WINDOW_MINUTES = 10 };

typedef struct {
  int64_t at[TD_MAX_GPUS][TD_FAULT_RESTARTS]; /* By td_now_ns(), oldest first; 0 for none. */
} td_fault_history;

typedef struct {
  td_address listen[TD_MAX_LISTENERS], http; /* With the ports that were picked. */
  td_fault_history faults;
  td_file_text config_text; /* As at the first start. */
  td_plugin_files plugins;

  /* As of the last reload. */
  td_log_level log_level;
  const td_tenant_policy *tenants;
  size_t tenant_count;
  td_tls *tls;
} td_handover;

/* Makes the file, ahead of time: a fault may find the daemon out of descriptors. */
TD_MUST_USE td_status td_handover_open(int *out_fd, td_error *err);

/* Executes the running program, even if another has replaced it on disk. Returns only a failure. */
TD_MUST_USE td_status td_handover_exec(int fd, const td_handover *handover, char *const *argv,
                                       td_error *err);

/* Before any thread starts. Gives NULL at a first start. It lives in arena, but for its tls, which
 * the caller releases. */
TD_MUST_USE td_status td_handover_take(td_arena *arena, td_handover **out_handover, td_error *err);

#endif
