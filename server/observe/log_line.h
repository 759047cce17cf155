/* Lays out one event as a line of valid UTF-8, whatever bytes the event holds. */
#ifndef TD_OBSERVE_LOG_LINE_H
#define TD_OBSERVE_LOG_LINE_H

#include <limits.h>

#include "server/observe/log.h"

/* A pipe takes so much whole or not at all. The text ends in a newline, and has no NUL. */
typedef struct {
  char text[PIPE_BUF];
  size_t length;
} td_log_line;

/* Long values and messages are cut, and end in "...". The event has at most eight fields. */
void td_log_compose(td_log_line *out_line, td_log_format format, const char *level,
                    const td_log_event *event);

#endif
