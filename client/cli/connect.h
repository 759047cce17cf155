/* Makes a client from the global flags. */
#ifndef TD_CLI_CONNECT_H
#define TD_CLI_CONNECT_H

#include "client/cli/command.h"
#include "client/include/tensord.h"

/* For a command's table of flags. */
#define TD_TIMEOUT_FLAG \
  { "--timeout", "TIME", .help = "Give up after this long, such as 2s (never)" }
#define TD_DEVICE_FLAG \
  { "--device", "DEVICE", .help = "cpu, cuda or cuda:N (the daemon's choice)" }

enum { TD_MAX_TOKEN_FILE_BYTES = 16384 };

/* out_token points into text. */
TD_MUST_USE td_status td_read_token(const char *path, char text[TD_MAX_TOKEN_FILE_BYTES + 1],
                                    const char **out_token, td_error *err);

/* Those that return a td_exit report their own failure. */

/* flags are TENSORD_CONNECT_ values. */
TD_MUST_USE td_exit td_connect(const td_command_line *line, uint64_t flags,
                               tensord_client **out_client);

/* The same with a token in place of the command's, unless it is NULL. */
TD_MUST_USE td_exit td_connect_as(const td_command_line *line, const char *own_token,
                                  uint64_t flags, tensord_client **out_client);

/* A client that is tidied up after if a signal comes, and whose calls share one time limit. */
typedef struct {
  const td_command_line *line;
  tensord_client *client;
  int64_t opened_ns, timeout_ns;
} td_link;

/* timeout_flag is the flag's index, and a timeout of 0 is none. Start from {0}, and close the link
 * whether or not this succeeds. */
TD_MUST_USE td_exit td_link_open(const td_command_line *line, int timeout_flag,
                                 int64_t default_timeout_ns, td_link *link);
void td_link_close(td_link *link);

/* Has the time that is left. device may be NULL. */
tensord_call_options td_link_options(const td_link *link, const char *device);

/* The flags of a command that only asks the daemon a question. */
extern const td_flag td_query_flags[];

typedef tensord_error *td_question(const td_command_line *, tensord_client *,
                                   const tensord_call_options *, tensord_info **);

TD_MUST_USE td_exit td_ask(const td_command_line *line, td_question *ask, tensord_info **out_info);

/* Runs such a command: prints the answer as JSON, or with print. */
td_exit td_query(const td_command_line *line, td_question *ask,
                 void (*print)(const td_command_line *, const tensord_info *));

#endif
