/* A progress bar on stderr. It shows only on a terminal, and leaves nothing there. */
#ifndef TD_CLI_PROGRESS_H
#define TD_CLI_PROGRESS_H

#include <stdint.h>

/* label is ours, and never a user's text. */
void td_progress_begin(const char *label, uint64_t total_bytes);
void td_progress_add(uint64_t bytes);

/* Shows a line of our own text in place of a bar. stderr must be a terminal. */
void td_progress_show(const char *text);

/* Any thread may call it, with or without a bar. */
void td_progress_end(void);

#endif
