/* Tidies up when a signal ends a command. Another thread does it, so it does not matter what the
 * command is waiting for: the daemon, a pipe or a disk. */
#ifndef TD_CLI_INTERRUPT_H
#define TD_CLI_INTERRUPT_H

#include "client/include/tensord.h"
#include "kernels/base/status.h"

/* From here SIGINT, SIGTERM, SIGHUP and SIGPIPE erase the progress bar, remove an unfinished file
 * and free the handles from td_scratch_handle(), and then end the process as they would have. */
void td_interrupt_watch(tensord_client *client);

/* Call it before the client is closed. */
void td_interrupt_unwatch(void);

/* Does not return if a signal has come. So a failure that the signal caused goes unreported. */
void td_interrupt_yield(void);

/* A handle for a tensor that only this command needs. */
TD_MUST_USE td_status td_scratch_handle(tensord_ref *out_ref, td_error *err);

#endif
