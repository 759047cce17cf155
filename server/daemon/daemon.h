/* Wires the layers together, and runs the loop that owns signals and timers. */
#ifndef TD_DAEMON_DAEMON_H
#define TD_DAEMON_DAEMON_H

#include "server/daemon/handover.h"

/* Serves until a signal has drained it. Only a start, or a restart after a GPU fault, can fail.
 * handover is NULL at a first start; otherwise the daemon takes its tls. */
TD_MUST_USE td_status td_daemon_run(td_options *options, char *const *argv,
                                    const td_handover *handover, td_error *err);

#endif
