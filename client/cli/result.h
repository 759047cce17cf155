/* What the daemon says about a tensor, apart from its elements. */
#ifndef TD_CLI_RESULT_H
#define TD_CLI_RESULT_H

#include <jansson.h>

#include "client/cli/command.h"
#include "client/include/tensord.h"
#include "kernels/base/shape.h"

/* These fail for a dtype or a rank that this program does not know. */
TD_MUST_USE td_status td_result_type(const tensord_tensor *tensor, td_type *out_type,
                                     td_error *err);
TD_MUST_USE td_status td_resident_type(const tensord_info *tensor, td_type *out_type,
                                       td_error *err);

/* {"name", "dtype", "shape", "device", "bytes", "durable", "shared"}. The last two come from a
 * TensorInfo, or are false for NULL. */
json_t *td_json_named(const char *name, const td_type *type, const char *device,
                      const tensord_info *tensor);

/* "durable", "shared", "durable, shared" or "". */
const char *td_tensor_traits(const tensord_info *tensor);

/* The rest print, and report their own failure. */

/* Says that a tensor now has this name. */
td_exit td_show_named(const td_command_line *line, const char *name, const td_type *type,
                      const char *device, const tensord_info *tensor);

/* The same from the outcome of a call. Frees whichever of the two it gave. */
td_exit td_show_stored(const td_command_line *line, const char *name, tensord_info *tensor,
                       tensord_error *error);

td_exit td_show_dry_run(const td_command_line *line, const tensord_reply *reply);

#endif
