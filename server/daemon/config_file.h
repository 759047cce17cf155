/* Reads the daemon's YAML file. */
#ifndef TD_DAEMON_CONFIG_FILE_H
#define TD_DAEMON_CONFIG_FILE_H

#include "server/daemon/options.h"

/* Takes from options->config_text the tenants, and the settings that no flag gave. A value that a
 * flag overrides must still be right. */
TD_MUST_USE td_status td_config_file_apply(td_options *options, td_error *err);

#endif
