/* Wires the layers together, and runs the loop that owns signals and timers. */
#ifndef TD_DAEMON_DAEMON_H
#define TD_DAEMON_DAEMON_H

#include "server/daemon/options.h"

/* Serves until a signal has drained it. Only the start can fail. */
TD_MUST_USE td_status td_daemon_run(td_options *options, td_error *err);

#endif
