/* Makes a client from the global flags. */
#ifndef TD_CLI_CONNECT_H
#define TD_CLI_CONNECT_H

#include "client/cli/command.h"
#include "client/include/tensord.h"

/* Reports its own failure. */
TD_MUST_USE td_exit td_connect(const td_command_line *line, tensord_client **out_client);

/* The flags of a command that only asks the daemon a question. */
extern const td_flag td_query_flags[];

/* Runs such a command: gets an info from ask, and prints it as JSON or with print. */
td_exit td_query(const td_command_line *line,
                 tensord_error *(*ask)(const td_command_line *, tensord_client *,
                                       const tensord_call_options *, tensord_info **),
                 void (*print)(const td_command_line *, const tensord_info *));

#endif
