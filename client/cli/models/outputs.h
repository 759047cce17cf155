/* Prints or saves the outputs of a model. */
#ifndef TD_CLI_MODELS_OUTPUTS_H
#define TD_CLI_MODELS_OUTPUTS_H

#include "client/cli/sink.h"
#include "client/include/tensord.h"

/* Refuses a file that cannot hold so many outputs, as wrong usage. */
TD_MUST_USE td_status td_check_output_count(const td_sink *sink, size_t count, td_error *err);

/* A .safetensors file has each output under its name, unless keyed is set: the sink's key is then
 * for the only one. It reports its own failure. */
td_exit td_deliver_outputs(const td_command_line *line, const char *model,
                           const tensord_reply *reply, td_sink *sink, bool keyed);

#endif
