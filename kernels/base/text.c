#include "kernels/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/utf8.h"

static bool reserve(td_text *text, size_t extra) {
  if (text->failed) return false;
  if (extra < text->capacity - text->length) return true;
  size_t capacity = TD_MAX(text->capacity * 2, text->length + extra + 256);
  char *data = realloc(text->data, capacity);
  text->failed = !data;
  if (!data) return false;
  text->data = data;
  text->capacity = capacity;
  return true;
}

void td_text_append(td_text *text, const char *bytes, size_t length) {
  if (!reserve(text, length)) return;
  if (length) memcpy(text->data + text->length, bytes, length);
  text->length += length;
  text->data[text->length] = '\0';
}

void td_text_printf(td_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  if (length < 0) text->failed = true;
  if (!reserve(text, (size_t)length)) return;
  va_start(args, format);
  vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
  va_end(args);
  text->length += (size_t)length;
}

void td_text_free(td_text *text) {
  free(text->data);
  *text = (td_text){0};
}

td_quoted td_quote(const char *name) {
  return td_quote_bytes(name, strnlen(name, sizeof(td_quoted)));
}

td_quoted td_quote_bytes(const char *bytes, size_t length) {
  td_quoted quoted = {"'"};
  size_t used = 1, i = 0;
  for (; i < length && used < sizeof quoted.text - sizeof "\\xNN...'"; i++) {
    unsigned char c = (unsigned char)bytes[i];
    if (c >= ' ' && c <= '~' && c != '\\' && c != '\'')
      quoted.text[used++] = (char)c;
    else
      used += (size_t)snprintf(quoted.text + used, sizeof "\\xNN", "\\x%02x", c);
  }
  snprintf(quoted.text + used, sizeof quoted.text - used, "%s'", i < length ? "..." : "");
  return quoted;
}

td_size_text td_format_size(uint64_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  while (unit + 1 < TD_COUNTOF(units) && bytes >> (10 * (unit + 1))) unit++;
  uint64_t scale = (uint64_t)1 << (10 * unit);
  td_size_text size;
  if (bytes % scale == 0)
    snprintf(size.text, sizeof size.text, "%" PRIu64 " %s", bytes / scale, units[unit]);
  else
    snprintf(size.text, sizeof size.text, "%.1f %s (%" PRIu64 " bytes)",
             (double)bytes / (double)scale, units[unit], bytes);
  return size;
}

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

int td_edit_distance(const char *a, const char *b) {
  enum { LONGEST = 64 };
  int rows = (int)strnlen(a, LONGEST), columns = (int)strnlen(b, LONGEST);
  uint8_t cost[LONGEST + 1][LONGEST + 1] = {{0}};
  for (int i = 0; i <= rows; i++) {
    for (int j = 0; j <= columns; j++) {
      int best = i + j;
      if (i && j) {
        best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
        best = TD_MIN(best, TD_MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
      }
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
        best = TD_MIN(best, cost[i - 2][j - 2] + 1);
      cost[i][j] = (uint8_t)best;
    }
  }
  return cost[rows][columns];
}

bool td_is_utf8(const char *bytes) {
  uint32_t code;
  size_t length = 1;
  while (*bytes && (length = td_utf8_decode(bytes, &code))) bytes += length;
  return length;
}
