#include "proto/wire/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"

#define SECOND UINT64_C(1000000000)

typedef struct {
  const char *names[5];
  uint64_t scale;
} unit;

/* The first row of each table serves a bare number. */
static const unit size_units[] = {
    {{"b", "byte", "bytes"}, 1},
    {{"k", "ki", "kib"}, TD_KIB},
    {{"m", "mi", "mib"}, TD_MIB},
    {{"g", "gi", "gib"}, TD_GIB},
    {{"t", "ti", "tib"}, UINT64_C(1) << 40},
    {{"kb"}, 1000},
    {{"mb"}, 1000000},
    {{"gb"}, 1000000000},
    {{"tb"}, 1000000000000},
    {{NULL}, 0},
};

static const unit time_units[] = {
    {{"s", "sec", "secs", "second", "seconds"}, SECOND},
    {{"ns"}, 1},
    {{"us", "\xc2\xb5s"}, 1000},
    {{"ms"}, 1000000},
    {{"m", "min", "mins", "minute", "minutes"}, 60 * SECOND},
    {{"h", "hr", "hour", "hours"}, 3600 * SECOND},
    {{"d", "day", "days"}, 86400 * SECOND},
    {{NULL}, 0},
};

static const char *skip_blanks(const char *text) { return text + strspn(text, " \t"); }

static uint64_t find_scale(const unit *units, const char *name, size_t length) {
  if (!length) return units->scale;
  for (; units->scale; units++)
    for (size_t i = 0; i < TD_COUNTOF(units->names) && units->names[i]; i++)
      if (strlen(units->names[i]) == length && !strncasecmp(units->names[i], name, length))
        return units->scale;
  return 0;
}

/* Reads a number and its unit, and moves text past them. Integer arithmetic keeps "0.1s" exact and
 * the locale out. A value past INT64_MAX comes back as INT64_MAX + 1. */
static bool read_amount(const char **text, const unit *units, uint64_t *out_value, bool *out_bare) {
  const unsigned __int128 too_large = (unsigned __int128)INT64_MAX + 1;
  unsigned __int128 whole = 0, fraction = 0, denominator = 1;
  const char *c = skip_blanks(*text);
  bool has_digit = false;
  for (; isdigit((unsigned char)*c); c++, has_digit = true)
    whole = TD_MIN(whole * 10 + (unsigned)(*c - '0'), too_large);
  if (*c == '.') {
    for (c++; isdigit((unsigned char)*c); c++, has_digit = true) {
      if (denominator > INT64_MAX) continue;
      fraction = fraction * 10 + (unsigned)(*c - '0');
      denominator *= 10;
    }
  }
  c = skip_blanks(c);
  size_t length = strcspn(c, "0123456789. \t");
  uint64_t scale = find_scale(units, c, length);
  unsigned __int128 value = whole * scale + fraction * scale / denominator;
  *out_value = (uint64_t)TD_MIN(value, too_large);
  *out_bare = !length;
  *text = skip_blanks(c + length);
  return has_digit && scale;
}

td_status td_parse_size(const char *text, size_t *out_bytes, td_error *err) {
  const char *rest = text;
  uint64_t bytes;
  bool bare;
  if (!read_amount(&rest, size_units, &bytes, &bare) || *rest)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a size, such as 512M, 1.5GiB or 2 GB",
                   td_quote(text).text);
  if (bytes > INT64_MAX)
    return td_fail(err, TD_INVALID_ARGUMENT, "the size %s is too large", td_quote(text).text);
  *out_bytes = bytes;
  return TD_OK;
}

td_status td_parse_duration(const char *text, int64_t *out_ns, td_error *err) {
  const char *rest = text;
  uint64_t total = 0;
  do {
    bool first = rest == text, bare;
    uint64_t ns;
    if (!read_amount(&rest, time_units, &ns, &bare) || (bare && (!first || *rest)))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a duration, such as 250ms, 10s or 1h30m",
                     td_quote(text).text);
    total += ns;
    if (total > INT64_MAX)
      return td_fail(err, TD_INVALID_ARGUMENT, "the duration %s is too long", td_quote(text).text);
  } while (*rest);
  *out_ns = (int64_t)total;
  return TD_OK;
}

td_status td_parse_count(const char *text, int64_t least, int64_t most, int64_t *out_count,
                         td_error *err) {
  char *end;
  errno = 0;
  long long count = strtoll(text, &end, 10);
  if (end == text || *skip_blanks(end) || errno || count < least || count > most)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s is not a whole number from %" PRId64 " to %" PRId64, td_quote(text).text,
                   least, most);
  *out_count = count;
  return TD_OK;
}
