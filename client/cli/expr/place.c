#include <ctype.h>
#include <string.h>

#include "client/cli/expr/expression.h"

/* Characters shown on each side of the mark. */
enum { CONTEXT = 36 };

static size_t line_start(const char *text, size_t offset) {
  while (offset && text[offset - 1] != '\n') offset--;
  return offset;
}

/* The parser stops at the first byte that is not ASCII, so bytes up to a mark are characters. */
td_place_text td_describe_place(const char *text, td_place place) {
  size_t line = 1, column = place.mark - line_start(text, place.mark) + 1;
  for (size_t i = 0; i < place.mark; i++) line += text[i] == '\n';
  td_place_text out;
  if (line > 1)
    snprintf(out.text, sizeof out.text, "line %zu, column %zu", line, column);
  else
    snprintf(out.text, sizeof out.text, "column %zu", column);
  return out;
}

td_place_text td_excerpt(const char *text, td_place place) {
  td_place_text out = {""};
  size_t used = 0, i = place.begin;
  for (; i < place.end && used < sizeof out.text - sizeof "..."; i++)
    if (!isspace((unsigned char)text[i]))
      out.text[used++] = text[i];
    else if (used && out.text[used - 1] != ' ')
      out.text[used++] = ' ';
  if (i < place.end) memcpy(out.text + used, "...", sizeof "...");
  return out;
}

void td_point_at(FILE *out, const char *text, td_place place) {
  size_t start = line_start(text, place.mark), end = start + strcspn(text + start, "\n");
  size_t first = place.mark - TD_MIN(place.mark - start, CONTEXT);
  size_t last = TD_MIN(end, first + 2 * CONTEXT);
  fputs(first > start ? "  ..." : "  ", out);
  for (size_t i = first; i < last; i++) {
    unsigned char c = (unsigned char)text[i];
    bool continues = (c & 0xc0) == 0x80 && i > first && (text[i - 1] & 0x80);
    if (!continues) fputc(isprint(c) ? c : isspace(c) ? ' ' : '?', out);
  }
  fprintf(out, "%s\n%s", last < end ? "..." : "", first > start ? "     " : "  ");
  for (size_t i = first; i <= place.mark || i < TD_MIN(place.end, last); i++)
    fputc(i == place.mark ? '^' : i >= place.begin ? '~' : ' ', out);
  fputc('\n', out);
}
