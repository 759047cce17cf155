/* --plugin, for the commands that work out on their own side what the daemon should answer. */
#ifndef TD_CLI_PLUGINS_H
#define TD_CLI_PLUGINS_H

#include "kernels/base/status.h"

#define TD_PLUGIN_FLAG                                                                             \
  {                                                                                                \
    "--plugin", "FILE", .accumulates = true, .in_lines = true,                                     \
                        .help = "A copy of a plugin of the daemon's, to check its ops. Repeatable" \
  }

/* Loads them into this process, before it starts a thread. paths is the flag's value, or NULL. */
TD_MUST_USE td_status td_load_plugin_flag(char *paths, td_error *err);

#endif
