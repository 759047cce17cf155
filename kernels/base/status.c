#include "kernels/base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  td_status code;
} reasons[TD_REASON_COUNT] = {
#define TD_REASON(name, code) {#name, TD_##code},
#include "kernels/base/reasons.def"
#undef TD_REASON
};

void td_assert_failed(const char *condition, const char *file, int line) {
  fprintf(stderr, "tensord: broken invariant at %s:%d: %s\n", file, line, condition);
  abort();
}

void td_error_set(td_error *err, td_reason reason, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->text, sizeof err->text, format, args);
  va_end(args);
  err->reason = reason;
}

void td_error_prefix(td_error *err, const char *format, ...) {
  char context[sizeof err->text / 2];
  va_list args;
  va_start(args, format);
  vsnprintf(context, sizeof context, format, args);
  va_end(args);

  size_t length = strlen(context);
  size_t kept = strnlen(err->text, sizeof err->text - length - 3);
  memmove(err->text + length + 2, err->text, kept);
  memcpy(err->text, context, length);
  err->text[length] = ':';
  err->text[length + 1] = ' ';
  err->text[length + 2 + kept] = '\0';
}

td_reason td_general_reason(td_status code) {
  for (int i = 0; i < TD_REASON_COUNT; i++)
    if (reasons[i].code == code) return (td_reason)i;
  return TD_REASON_INTERNAL;
}

const char *td_status_name(td_status code) {
  static const char *const names[] = {
      "OK",
      "CANCELLED",
      "UNKNOWN",
      "INVALID_ARGUMENT",
      "DEADLINE_EXCEEDED",
      "NOT_FOUND",
      "ALREADY_EXISTS",
      "PERMISSION_DENIED",
      "RESOURCE_EXHAUSTED",
      "FAILED_PRECONDITION",
      "ABORTED",
      "OUT_OF_RANGE",
      "UNIMPLEMENTED",
      "INTERNAL",
      "UNAVAILABLE",
      "DATA_LOSS",
      "UNAUTHENTICATED",
  };
  return (size_t)code < TD_COUNTOF(names) ? names[code] : "UNKNOWN";
}

const char *td_reason_name(td_reason reason) { return reasons[reason].name; }
