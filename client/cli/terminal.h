/* Printing text that came from a file or a daemon, and reporting failures. */
#ifndef TD_CLI_TERMINAL_H
#define TD_CLI_TERMINAL_H

#include <jansson.h>

#include "client/cli/command.h"
#include "client/include/tensord.h"
#include "kernels/base/shape.h"
#include "kernels/base/text.h"

/* Prints UTF-8 as it is. Control characters, characters that reorder text and invalid bytes become
 * \xNN, so that nothing can act on the terminal. Pads with spaces to width characters. */
void td_put_text(FILE *out, const char *text, int width);

/* The same, with line ends kept. */
void td_put_lines(FILE *out, const char *text);

/* "f32 [2,3]", on stdout. */
void td_put_type(const td_type *type);

/* "12 bytes" or "44.7 MiB". */
td_size_text td_rough_size(uint64_t bytes);

/* A JSON string, in which invalid bytes are spelled \xNN. */
json_t *td_json_text(const char *text);

/* {"dtype", "shape"} */
json_t *td_json_type(const td_type *type);

/* These take over both values, and give NULL if either is or memory runs out. */
json_t *td_json_merge(json_t *object, json_t *more);
json_t *td_json_push(json_t *array, json_t *item);

/* Prints one line on stdout, and releases the value. */
td_exit td_put_json(json_t *value);
td_exit td_put_type_json(const td_type *type, json_t *more);
td_exit td_put_info_json(const tensord_info *info);

/* These print the message on stderr and, with --json, an error object on stdout. They return the
 * exit status. */
td_exit td_report_usage(const td_command_line *line, const td_error *err);
td_exit td_report_failure(const td_command_line *line, td_status code, const td_error *err);
td_exit td_report_error(const td_command_line *line, tensord_error *error); /* Frees error. */
td_exit td_report_error_as(const td_command_line *line, tensord_error *error, const char *message);

/* The last line of a report of wrong usage. */
td_exit td_refer_to_help(const td_command_line *line);

#endif
