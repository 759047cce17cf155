#include "server/observe/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "kernels/base/clock.h"
#include "kernels/base/text.h"
#include "server/observe/log_line.h"
#include "server/observe/log_sink.h"

#define LINE_PERIOD_NS INT64_C(1000000000)

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static _Atomic td_log_level least_severe = TD_LOG_INFO;
static _Atomic td_log_format line_format = TD_LOG_TEXT;
static _Atomic uint64_t over_budget, unread, unread_untold;

td_status td_log_level_parse(const char *name, td_log_level *out_level, td_error *err) {
  if (!strcasecmp(name, "warn")) name = level_names[TD_LOG_WARNING];
  for (size_t i = 0; i < TD_COUNTOF(level_names); i++) {
    if (strcasecmp(name, level_names[i]) != 0) continue;
    *out_level = (td_log_level)i;
    return TD_OK;
  }
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is not one of error, warning, info and debug",
                 td_quote(name).text);
}

td_status td_log_format_parse(const char *name, td_log_format *out_format, td_error *err) {
  bool json = !strcasecmp(name, "json");
  if (!json && strcasecmp(name, "text") != 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is neither text nor json", td_quote(name).text);
  *out_format = json ? TD_LOG_JSON : TD_LOG_TEXT;
  return TD_OK;
}

void td_log_set_level(td_log_level level) { least_severe = level; }
void td_log_set_format(td_log_format format) { line_format = format; }
td_log_losses td_log_report(void) { return (td_log_losses){over_budget, unread}; }

static bool spend(td_log_budget *budget) {
  int64_t now = td_now_ns(), full_at = budget->full_at_ns;
  do {
    if (full_at - now > (TD_LOG_BURST - 1) * LINE_PERIOD_NS) return false;
  } while (!atomic_compare_exchange_weak(&budget->full_at_ns, &full_at,
                                         TD_MAX(full_at, now) + LINE_PERIOD_NS));
  return true;
}

bool td_log_admit(td_log_level level, td_log_budget *budget, uint64_t *out_skipped) {
  td_log_level wanted = least_severe;
  if (level > wanted) return false;
  if (wanted != TD_LOG_DEBUG && !spend(budget)) {
    budget->skipped++;
    over_budget++;
    return false;
  }
  *out_skipped = atomic_exchange(&budget->skipped, 0);
  return true;
}

static bool emit(const td_log_event *event) {
  td_log_line line;
  td_log_compose(&line, line_format, level_names[event->level], event);
  return td_log_sink_write(line.text, line.length);
}

static void tell_of_unread(void) {
  uint64_t count = atomic_exchange(&unread_untold, 0);
  if (count && !emit(&(td_log_event){TD_LOG_WARNING, "lines were lost while nobody read the log",
                                     .skipped = count}))
    unread_untold += count;
}

void td_log_write(const td_log_event *event) {
  tell_of_unread();
  if (emit(event)) return;
  unread++;
  unread_untold++;
}

TD_PRINTF(3, 0)
static void write_formatted(td_log_level level, uint64_t skipped, const char *format,
                            va_list args) {
  char message[1280];
  vsnprintf(message, sizeof message, format, args);
  td_log_write(&(td_log_event){level, message, .skipped = skipped});
}

void td_log(td_log_level level, const char *format, ...) {
  if (level > least_severe) return;
  va_list args;
  va_start(args, format);
  write_formatted(level, 0, format, args);
  va_end(args);
}

void td_log_limited(td_log_budget *budget, td_log_level level, const char *format, ...) {
  uint64_t skipped;
  if (!td_log_admit(level, budget, &skipped)) return;
  va_list args;
  va_start(args, format);
  write_formatted(level, skipped, format, args);
  va_end(args);
}
