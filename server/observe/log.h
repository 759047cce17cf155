/* One line on stderr for each event, as text or as a JSON object. Any bytes may be logged: what
 * could forge a line or move a terminal is escaped, and what looks like a token is left out.
 * Logging takes no memory, and does not wait for a reader that has stopped. Any thread may call. */
#ifndef TD_OBSERVE_LOG_H
#define TD_OBSERVE_LOG_H

#include <stdatomic.h>

#include "kernels/base/status.h"

typedef enum { TD_LOG_ERROR, TD_LOG_WARNING, TD_LOG_INFO, TD_LOG_DEBUG } td_log_level;
typedef enum { TD_LOG_TEXT, TD_LOG_JSON } td_log_format;

TD_MUST_USE td_status td_log_level_parse(const char *name, td_log_level *out_level, td_error *err);
TD_MUST_USE td_status td_log_format_parse(const char *name, td_log_format *out_format,
                                          td_error *err);

/* Leaves out what is less severe than level. */
void td_log_set_level(td_log_level level);
void td_log_set_format(td_log_format format);

void td_log(td_log_level level, const char *format, ...) TD_PRINTF(2, 3);

/* Bounds a kind of line that clients can cause to TD_LOG_BURST at once and then one a second,
 * unless the level is debug. Starts as zeros. */
typedef struct {
  _Atomic int64_t full_at_ns;
  _Atomic uint64_t skipped;
} td_log_budget;

enum { TD_LOG_BURST = 20 };

void td_log_limited(td_log_budget *budget, td_log_level level, const char *format, ...)
    TD_PRINTF(3, 4);

/* Whether such a line is to be written, and then how many were skipped since the last. */
bool td_log_admit(td_log_level level, td_log_budget *budget, uint64_t *out_skipped);

typedef struct {
  const char *key, *value; /* A field with no value is left out. */
  bool is_number;
} td_log_field;

typedef struct {
  td_log_level level;
  const char *message;
  const td_log_field *fields;
  size_t field_count;
  uint64_t skipped;
} td_log_event;

/* For an event that td_log_admit() has passed. */
void td_log_write(const td_log_event *event);

/* Lines that were over a budget, and lines that stderr had no room for. */
typedef struct {
  uint64_t over_budget, unread;
} td_log_losses;

td_log_losses td_log_report(void);

#endif
