#include "server/observe/exposition.h"

#include <stdio.h>
#include <string.h>

#include "kernels/base/utf8.h"

static void put_heading(td_text *out, const char *name, const char *help, const char *type) {
  td_text_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void td_expose_family(td_text *out, const char *name, const char *help) {
  const char *last_word = strrchr(name, '_');
  put_heading(out, name, help, last_word && !strcmp(last_word, "_total") ? "counter" : "gauge");
}

void td_expose_histogram_family(td_text *out, const char *name, const char *help) {
  put_heading(out, name, help, "histogram");
}

/* One byte that is not UTF-8 would fail the whole scrape, so it is replaced, as a control is. */
static void put_label(td_text *out, char opening, const char *key, const char *value) {
  td_text_printf(out, "%c%s=\"", opening, key);
  for (const char *c = value; *c;) {
    uint32_t code;
    size_t length = td_utf8_decode(c, &code);
    bool shown = length && code >= ' ' && code != 0x7f;
    if (*c == '"' || *c == '\\') td_text_append(out, "\\", 1);
    td_text_append(out, shown ? c : "?", shown ? length : 1);
    c += shown ? length : 1;
  }
  td_text_append(out, "\"", 1);
}

/* Whole numbers come out exact below 10^15. */
static void put_sample(td_text *out, const char *name, const char *suffix, td_labels labels,
                       const char *bound, double value) {
  td_text_printf(out, "%s%s", name, suffix);
  char opening = '{';
  for (; labels && *labels; labels += 2, opening = ',')
    put_label(out, opening, labels[0], labels[1]);
  if (bound) put_label(out, opening, "le", bound);
  td_text_printf(out, "%s %.15g\n", bound || opening == ',' ? "}" : "", value);
}

void td_expose_sample(td_text *out, const char *name, td_labels labels, double value) {
  put_sample(out, name, "", labels, NULL, value);
}

void td_expose_one(td_text *out, const char *name, const char *help, double value) {
  td_expose_family(out, name, help);
  td_expose_sample(out, name, NULL, value);
}

void td_expose_histogram(td_text *out, const char *name, td_labels labels,
                         const td_meter_reading *reading) {
  uint64_t so_far = 0;
  for (int i = 0; i < TD_METER_BUCKETS; i++) {
    char bound[32] = "+Inf";
    if (i + 1 < TD_METER_BUCKETS)
      snprintf(bound, sizeof bound, "%g", (double)td_meter_bounds_ns[i] / 1e9);
    so_far += reading->buckets[i];
    put_sample(out, name, "_bucket", labels, bound, (double)so_far);
  }
  put_sample(out, name, "_sum", labels, NULL, (double)reading->total_ns / 1e9);
  put_sample(out, name, "_count", labels, NULL, (double)reading->requests);
}
