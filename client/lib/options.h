/* Reads the options structs of programs that were compiled against any version of tensord.h. */
#ifndef TD_CLIENT_OPTIONS_H
#define TD_CLIENT_OPTIONS_H

#include "client/include/tensord.h"
#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* given may be NULL. Members that a shorter struct lacks become zero. A longer struct is refused if
 * it uses a member that this library lacks, and so is an unknown flag. */
TD_MUST_USE td_status td_read_connect_options(const tensord_connect_options *given,
                                              tensord_connect_options *out_options, td_error *err);
TD_MUST_USE td_status td_read_call_options(const tensord_call_options *given,
                                           tensord_call_options *out_options, td_error *err);

/* For the functions on resident tensors, which would do for real what a dry run was asked of.
 * stored is where a put or a copy goes, and otherwise NULL. */
TD_MUST_USE td_status td_read_resident_options(const tensord_call_options *given,
                                               const tensord_ref *stored,
                                               tensord_call_options *out_options, td_error *err);

/* Points the options at copies of their strings. */
TD_MUST_USE td_status td_own_call_options(tensord_call_options *options, td_arena *arena,
                                          td_error *err);

/* When a call that starts now times out, on the clock of td_now_ns(), or 0 for never. */
int64_t td_deadline_of(const tensord_call_options *options);

#endif
