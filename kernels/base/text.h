/* Building text, and putting other people's text into a message safely. */
#ifndef TD_BASE_TEXT_H
#define TD_BASE_TEXT_H

#include "kernels/base/macros.h"

/* A growing string. Start from {0}. When memory runs out, failed is set and later appends do
 * nothing, so that one check at the end is enough. */
typedef struct {
  char *data; /* NUL-terminated; NULL until the first append. */
  size_t length, capacity;
  bool failed;
} td_text;

void td_text_append(td_text *text, const char *bytes, size_t length);
void td_text_printf(td_text *text, const char *format, ...) TD_PRINTF(2, 3);
void td_text_free(td_text *text);

/* Returned by value for use as an argument: td_fail(err, code, "no op %s", td_quote(name).text). */
typedef struct {
  char text[144];
} td_quoted;

/* Gives 'name' in printable ASCII: other bytes become \xNN, and a long name is cut with "...". */
td_quoted td_quote(const char *name);
td_quoted td_quote_bytes(const char *bytes, size_t length);

typedef struct {
  char text[48];
} td_size_text;

/* "512 bytes", "128 MiB" or "1.5 GiB (1610612737 bytes)": exact, so that a size just over a
 * limit does not read the same as the limit. */
td_size_text td_format_size(uint64_t bytes);

/* Overlong forms, surrogates and what lies past U+10FFFF are not UTF-8. */
bool td_is_utf8(const char *bytes);

/* The number of single-character edits and swaps between two names, ignoring case. Only the first
 * 64 bytes of each count. */
int td_edit_distance(const char *a, const char *b);

#endif
