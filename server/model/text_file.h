/* The text files beside a model: its config and its labels. Any thread may call. */
#ifndef TD_MODEL_TEXT_FILE_H
#define TD_MODEL_TEXT_FILE_H

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* Gives the text in arena, tidied. A file that is not there is TD_NOT_FOUND. No message has the
 * path, since clients read them. */
TD_MUST_USE td_status td_text_file_read(const char *folder, const char *name, size_t limit,
                                        td_arena *arena, char **out_text, td_error *err);

/* Drops a byte order mark, ends every line with \n, and refuses a NUL. One follows the text. */
TD_MUST_USE td_status td_text_file_tidy(char *text, size_t length, td_error *err);

/* Cuts tidy text into lines, without the blanks at their ends. There must be one, and in UTF-8. */
TD_MUST_USE td_status td_text_file_lines(char *text, td_arena *arena, const char *const **out_lines,
                                         size_t *out_count, td_error *err);

/* Formats into arena, or gives NULL. */
char *td_arena_printf(td_arena *arena, const char *format, ...) TD_PRINTF(2, 3);

#endif
