/* One line on stderr for each event, with control characters escaped. Any thread may call. */
#ifndef TD_OBSERVE_LOG_H
#define TD_OBSERVE_LOG_H

#include "kernels/base/status.h"

typedef enum { TD_LOG_ERROR, TD_LOG_WARNING, TD_LOG_INFO, TD_LOG_DEBUG } td_log_level;

TD_MUST_USE td_status td_log_level_parse(const char *name, td_log_level *out_level, td_error *err);

/* Leaves out what is less severe than level. Call it before other threads start. */
void td_log_set_level(td_log_level level);

void td_log(td_log_level level, const char *format, ...) TD_PRINTF(2, 3);

#endif
