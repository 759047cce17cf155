/* Where a tensor from the daemon goes: to the terminal, or to the file that -o names. */
#ifndef TD_CLI_RESULT_H
#define TD_CLI_RESULT_H

#include <limits.h>

#include "client/cli/command.h"
#include "client/include/tensord.h"
#include "proto/formats/tensor_file.h"

typedef struct {
  char path[PATH_MAX]; /* Empty for the terminal. */
  const char *key;
  td_save_format format;
} td_destination;

/* output is PATH, PATH.safetensors:KEY or "-", and format "npy" or "safetensors". Either may be
 * NULL. Both must outlive the destination. */
TD_MUST_USE td_status td_destination_parse(const char *output, const char *format,
                                           td_destination *out_destination, td_error *err);

/* These print or save every output of the reply, and report their own failure. */
td_exit td_deliver_result(const td_command_line *line, const tensord_reply *reply,
                          const td_destination *destination);
td_exit td_deliver_dry_run(const td_command_line *line, const tensord_reply *reply);

/* Fails for a dtype or a rank that this program does not know. */
TD_MUST_USE td_status td_result_type(const tensord_tensor *tensor, td_type *out_type,
                                     td_error *err);

#endif
