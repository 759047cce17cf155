#include "server/observe/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "kernels/base/text.h"

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static td_log_level least_severe = TD_LOG_INFO;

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

void td_log_set_level(td_log_level level) { least_severe = level; }

void td_log(td_log_level level, const char *format, ...) {
  if (level > least_severe) return;
  char message[1280];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);

  struct timespec now;
  struct tm utc;
  clock_gettime(CLOCK_REALTIME, &now);
  char line[64 + 4 * sizeof message];
  size_t used = strftime(line, sizeof line, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
  used += (size_t)snprintf(line + used, sizeof line - used, ".%03ldZ %s ", now.tv_nsec / 1000000,
                           level_names[level]);
  for (const unsigned char *c = (const unsigned char *)message; *c; c++) {
    if (*c < ' ' || *c == 0x7f)
      used += (size_t)snprintf(line + used, sizeof line - used, "\\x%02x", *c);
    else
      line[used++] = (char)*c;
  }
  line[used++] = '\n';
  fwrite(line, 1, used, stderr);
}
