/* Writes to stderr without waiting for whoever reads it. Any thread may call. */
#ifndef TD_OBSERVE_LOG_SINK_H
#define TD_OBSERVE_LOG_SINK_H

#include "kernels/base/macros.h"

/* length is at most PIPE_BUF. False if there was no room, and then none of the line is written. */
bool td_log_sink_write(const char *line, size_t length);

#endif
