/* Loads the files of --plugin, at a start and for --check-config. */
#ifndef TD_DAEMON_PLUGINS_H
#define TD_DAEMON_PLUGINS_H

#include "server/daemon/options.h"

/* The files stay open, so that a restart after a GPU fault finds them as they were. */
typedef struct {
  int fds[TD_MAX_PLUGINS];
  int count;
} td_plugin_files;

/* files is {0}, or comes from the process's earlier image. Call before any thread starts. */
TD_MUST_USE td_status td_load_plugins(const td_options *options, td_plugin_files *files,
                                      td_error *err);

#endif
