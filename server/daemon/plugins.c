#include "server/daemon/plugins.h"

#include <fcntl.h>

#include "kernels/plugin/load.h"

td_status td_load_plugins(const td_options *options, td_plugin_files *files, td_error *err) {
  for (int i = 0; i < files->count; i++) fcntl(files->fds[i], F_SETFD, FD_CLOEXEC);
  while (files->count < options->plugin_count) files->fds[files->count++] = -1;
  for (int i = 0; i < options->plugin_count; i++)
    TD_TRY(td_plugin_load(options->plugins[i], &files->fds[i], err));
  for (int id = TD_OP_COUNT; id < td_op_count() && !options->check_config; id++) {
    const td_plugin_op *row = td_as_plugin(td_op_at(id));
    td_log(TD_LOG_INFO, "%s comes from the plugin %s%s%s", row->op.name, row->file,
           *row->version ? ", version " : "", row->version);
  }
  return TD_OK;
}
