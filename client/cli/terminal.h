/* Printing text that came from a file or a daemon, and reporting failures. */
#ifndef TD_CLI_TERMINAL_H
#define TD_CLI_TERMINAL_H

#include <jansson.h>

#include "client/cli/command.h"
#include "client/include/tensord.h"
#include "kernels/base/shape.h"

/* Prints UTF-8 as it is. Control characters, characters that reorder text and invalid bytes become
 * \xNN, so that nothing can act on the terminal. Pads with spaces to width characters. */
void td_put_text(FILE *out, const char *text, int width);

/* The same, with line ends kept. */
void td_put_lines(FILE *out, const char *text);

/* A JSON string, in which invalid bytes are spelled \xNN. */
json_t *td_json_text(const char *text);

/* {"dtype", "shape"} */
json_t *td_json_type(const td_type *type);

/* Prints one line on stdout, and releases the value. */
td_exit td_put_json(json_t *value);
td_exit td_put_info_json(const tensord_info *info);

/* These print the message on stderr and, with --json, an error object on stdout. They return the
 * exit status. */
td_exit td_report_usage(const td_command_line *line, const td_error *err);
td_exit td_report_failure(const td_command_line *line, td_status code, const td_error *err);
td_exit td_report_error(const td_command_line *line, tensord_error *error); /* Frees error. */

/* Only the line on stderr. */
void td_put_error(const tensord_error *error);

#endif
