#include "client/cli/bench/report/draft.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "client/cli/terminal.h"

void *td_draft_alloc(td_draft *draft, size_t count, size_t item_bytes) {
  void *items = td_arena_alloc(&draft->arena, count, item_bytes);
  draft->failed |= !items;
  return items;
}

static const char *printable_copy(td_draft *draft, const char *text) {
  size_t length = strlen(text);
  bool plain = true;
  for (size_t i = 0; i < length; i++) plain &= text[i] >= ' ' && text[i] <= '~';
  size_t room = (plain ? length : length * strlen("\\xNN")) + 1;
  char *copy = td_draft_alloc(draft, room, 1);
  if (!copy) return NULL;
  if (plain) return memcpy(copy, text, room);
  FILE *stream = fmemopen(copy, room, "w");
  if (!stream) return NULL;
  td_put_text(stream, text, 0);
  return fclose(stream) == 0 ? copy : NULL;
}

const char *td_say(td_draft *draft, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *raw;
  if (vasprintf(&raw, format, arguments) < 0) raw = NULL;
  va_end(arguments);
  const char *text = raw ? printable_copy(draft, raw) : NULL;
  free(raw);
  draft->failed |= !text;
  return text ? text : "";
}

static const char *dash(const td_draft *draft) { return draft->is_page ? "–" : "-"; }

const char *td_say_count(td_draft *draft, uint64_t count) {
  char text[32] = "", *at = text + sizeof text - 1;
  for (int digits = 0; count || !digits; digits++, count /= 10) {
    if (digits && digits % 3 == 0) *--at = ',';
    *--at = (char)('0' + count % 10);
  }
  return td_say(draft, "%s", at);
}

const char *td_say_number(td_draft *draft, double value) {
  if (!isfinite(value)) return dash(draft);
  if (value < 0 || value >= 1e18 || (value > 0 && value < 1e-6))
    return td_say(draft, "%.3g", value);
  if (value == 0 || value >= 99.95) return td_say_count(draft, (uint64_t)round(value));
  /* Three digits. The bound is where rounding would carry into a fourth. */
  int decimals = 1;
  while (value < 9.995 * pow(10, 1 - decimals)) decimals++;
  return td_say(draft, "%.*f", decimals, value);
}

const char *td_say_time(td_draft *draft, double ns) {
  if (!isfinite(ns)) return dash(draft);
  if (ns < 0.5) return "0";
  if (ns < 999.5) return td_say(draft, "%.0f ns", ns);
  const char *units[] = {draft->is_page ? "µs" : "us", "ms", "s"};
  size_t unit = 0;
  for (ns /= 1e3; ns >= 999.5 && unit + 1 < TD_COUNTOF(units); ns /= 1e3) unit++;
  return td_say(draft, "%s %s", td_say_number(draft, ns), units[unit]);
}

const char *td_say_share(td_draft *draft, double share) {
  if (!isfinite(share)) return dash(draft);
  if (share >= 0.9995 && share < 1) return ">99.9%";
  return td_say(draft, "%s%%", td_say_number(draft, 100 * share));
}

const char *td_say_date(td_draft *draft, int64_t unix_seconds, const char *format) {
  time_t seconds = unix_seconds;
  struct tm parts;
  char text[64];
  bool ok = gmtime_r(&seconds, &parts) && strftime(text, sizeof text, format, &parts);
  return ok ? td_say(draft, "%s", text) : "";
}

double td_if_measured(const td_figures *figures, double ns) {
  return figures->successes ? ns : NAN;
}

void td_put_escaped(td_draft *draft, const char *text) {
  for (const char *at = td_say(draft, "%s", text); *at; at++) {
    if (strchr("&<>\"'", *at))
      fprintf(draft->out, "&#%d;", *at);
    else
      fputc(*at, draft->out);
  }
}

void td_put_element(td_draft *draft, const char *tag, const char *text) {
  fprintf(draft->out, "<%s>", tag);
  td_put_escaped(draft, text);
  fprintf(draft->out, "</%.*s>", (int)strcspn(tag, " "), tag);
}
