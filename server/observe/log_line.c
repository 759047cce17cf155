#include "server/observe/log_line.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "kernels/base/utf8.h"

/* The spare bytes take the last piece of a value, the mark of a cut and the end of the line. */
enum { MAX_VALUE_BYTES = 256, SPARE_BYTES = 64, SHORTEST_SECRET = 8 };

typedef enum { BARE, QUOTED, JSON } style;

static void put_bytes(td_log_line *line, const char *bytes, size_t length) {
  TD_ASSERT(length <= sizeof line->text - line->length);
  memcpy(line->text + line->length, bytes, length);
  line->length += length;
}

static void put(td_log_line *line, const char *text) { put_bytes(line, text, strlen(text)); }

/* Controls, the separators of lines, and the marks that reverse text. */
static bool is_hazard(uint32_t code) {
  return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

/* Returns how many bytes of text that took. */
static size_t put_character(td_log_line *line, const char *text, style how) {
  uint32_t code;
  size_t length = td_utf8_decode(text, &code);
  char escape[16];
  if (length && !is_hazard(code)) {
    if (how != BARE && (code == '"' || code == '\\')) put(line, "\\");
    put_bytes(line, text, length);
    return length;
  }
  if (length && how == JSON) {
    snprintf(escape, sizeof escape, "\\u%04" PRIx32, code);
  } else {
    snprintf(escape, sizeof escape, "%s\\x%02x", how == JSON ? "\\" : "", (unsigned char)*text);
    length = 1;
  }
  put(line, escape);
  return length;
}

/* The length of a token at text, with its prefix, or 0. A client may put one in any string. */
static size_t secret_length(const char *text) {
  bool bearer = !strncasecmp(text, "bearer ", 7);
  if (!bearer && strncmp(text, "tdk_", 4) != 0) return 0;
  size_t start = bearer ? 7 : 4, end = start;
  while (text[end] && (isalnum((unsigned char)text[end]) || strchr("-._~+/=", text[end]))) end++;
  return end - start >= SHORTEST_SECRET ? end : 0;
}

static void put_escaped(td_log_line *line, const char *text, style how, size_t most_bytes) {
  size_t limit = TD_MIN(line->length + most_bytes, sizeof line->text - SPARE_BYTES);
  if (how != BARE) put(line, "\"");
  while (*text && line->length < limit) {
    size_t secret = secret_length(text);
    if (secret) put(line, "[token]");
    text += secret ? secret : put_character(line, text, how);
  }
  if (*text) put(line, "...");
  if (how != BARE) put(line, "\"");
}

static void put_field(td_log_line *line, td_log_format format, td_log_field field) {
  if (!field.value) return;
  bool json = format == TD_LOG_JSON;
  put(line, json ? ",\"" : " ");
  put(line, field.key);
  put(line, json ? "\":" : "=");
  style how = json ? JSON : strpbrk(field.value, " \"=\\") ? QUOTED : BARE;
  put_escaped(line, field.value, field.is_number ? BARE : how, MAX_VALUE_BYTES);
}

static void put_time(td_log_line *line) {
  struct timespec now;
  struct tm utc;
  clock_gettime(CLOCK_REALTIME, &now);
  char text[64];
  size_t used = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
  snprintf(text + used, sizeof text - used, ".%03ldZ", now.tv_nsec / 1000000);
  put(line, text);
}

/* The message comes last, so that in text too nothing in it can pass for a field. */
void td_log_compose(td_log_line *out_line, td_log_format format, const char *level,
                    const td_log_event *event) {
  bool json = format == TD_LOG_JSON;
  out_line->length = 0;
  put(out_line, json ? "{\"time\":\"" : "");
  put_time(out_line);
  put(out_line, json ? "\",\"level\":\"" : " ");
  put(out_line, level);
  put(out_line, json ? "\"" : "");

  char skipped[24];
  snprintf(skipped, sizeof skipped, "%" PRIu64, event->skipped);
  if (event->skipped) put_field(out_line, format, (td_log_field){"skipped", skipped, true});
  for (size_t i = 0; i < event->field_count; i++) put_field(out_line, format, event->fields[i]);

  put(out_line, json ? ",\"message\":" : event->field_count || event->skipped ? ": " : " ");
  put_escaped(out_line, event->message, json ? JSON : BARE, sizeof out_line->text);
  put(out_line, json ? "}\n" : "\n");
}
