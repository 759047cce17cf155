/* Tensors of any size on their way to and from the daemon, with a progress bar. These report their
 * own failure. */
#ifndef TD_CLI_TRANSFER_H
#define TD_CLI_TRANSFER_H

#include "client/cli/connect.h"
#include "client/cli/input.h"
#include "client/cli/sink.h"

/* flags are TENSORD_CALL_ values. device and out_info may be NULL. */
TD_MUST_USE td_exit td_upload(const td_link *link, td_input *input, tensord_ref as,
                              const char *device, uint64_t flags, tensord_info **out_info);

TD_MUST_USE td_exit td_download(const td_link *link, tensord_ref tensor, td_sink *sink);

#endif
