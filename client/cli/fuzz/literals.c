#include "client/cli/fuzz/literals.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"

static const struct {
  const char *name;
  uint64_t bits; /* Of an f64. */
} specials[] = {{"nan", 0x7ff8000000000000},
                {"-nan", 0xfff8000000000000},
                {"inf", 0x7ff0000000000000},
                {"-inf", 0xfff0000000000000}};

static td_scalar special(size_t place) {
  return (td_scalar){TD_KIND_FLOAT, .u = specials[place].bits};
}

static bool reads_back(td_scalar number, td_dtype dtype, const void *element) {
  return !memcmp(td_scalar_cast(number, dtype).bytes, element, td_dtype_size(dtype));
}

static td_scalar_text spell_special(td_dtype dtype, const void *element) {
  td_scalar_text out;
  uint64_t bits = 0;
  memcpy(&bits, element, td_dtype_size(dtype));
  snprintf(out.text, sizeof out.text, "\"0x%" PRIx64 "\"", bits);
  for (size_t i = 0; i < TD_COUNTOF(specials); i++)
    if (reads_back(special(i), dtype, element))
      snprintf(out.text, sizeof out.text, "\"%s\"", specials[i].name);
  return out;
}

td_scalar_text td_spell_element(td_dtype dtype, const void *element) {
  td_scalar value = td_scalar_read(dtype, element);
  if (value.kind == TD_KIND_UNSIGNED && value.u <= INT64_MAX) value.kind = TD_KIND_SIGNED;
  if (value.kind != TD_KIND_FLOAT) return td_spell_number(value);
  if (!isfinite(value.f)) return spell_special(dtype, element);
  td_scalar_text out;
  size_t length = 0;
  for (int digits = dtype == TD_F64 ? 15 : 6; digits <= 17; digits++) {
    length = (size_t)snprintf(out.text, sizeof out.text, "%.*g", digits, value.f);
    if (reads_back(td_scalar_float(strtod(out.text, NULL)), dtype, element)) break;
  }
  if (!strpbrk(out.text, ".e")) snprintf(out.text + length, sizeof out.text - length, ".0");
  return out;
}

td_scalar_text td_spell_number(td_scalar number) {
  if (number.kind == TD_KIND_COMPLEX) {
    td_scalar_text pair;
    snprintf(pair.text, sizeof pair.text, "[%.25s, %.25s]",
             td_spell_element(TD_F64, &number.f).text, td_spell_element(TD_F64, &number.imag).text);
    return pair;
  }
  if (number.kind == TD_KIND_FLOAT) return td_spell_element(TD_F64, &number.f);
  td_scalar_text out = td_format_scalar(number);
  if (number.kind == TD_KIND_UNSIGNED)
    snprintf(out.text, sizeof out.text, "\"%" PRIu64 "\"", number.u);
  return out;
}

td_status td_refuse_json(const json_t *json, const char *wanted, td_error *err) {
  if (!json) return td_fail(err, TD_INVALID_ARGUMENT, "is missing; it must be %s", wanted);
  td_quoted got = {"null"};
  td_scalar number;
  if (json_is_string(json))
    got = td_quote(json_string_value(json));
  else if (json_is_array(json) || json_is_object(json))
    snprintf(got.text, sizeof got.text, "%s", json_is_array(json) ? "a list" : "an object");
  else if (!json_is_null(json) && td_read_number(json, &number, err) == TD_OK)
    snprintf(got.text, sizeof got.text, "%s", td_spell_number(number).text);
  return td_fail(err, TD_INVALID_ARGUMENT, "must be %s, got %s", wanted, got.text);
}

static bool read_digits(const char *text, int base, uint64_t *out_value) {
  if (!*text || text[strspn(text, base == 16 ? "0123456789abcdefABCDEF" : "0123456789")])
    return false;
  errno = 0;
  *out_value = strtoull(text, NULL, base);
  return !errno;
}

static bool read_bits(const json_t *json, td_dtype dtype, uint64_t *out_bits) {
  const char *text = json_string_value(json);
  return text && td_is_float(dtype) && !strncmp(text, "0x", 2) &&
         read_digits(text + 2, 16, out_bits) && *out_bits >> (8 * td_dtype_size(dtype) - 1) <= 1;
}

static bool read_quoted(const json_t *json, td_scalar *out_number) {
  const char *text = json_string_value(json);
  if (!text) return false;
  for (size_t i = 0; i < TD_COUNTOF(specials); i++) {
    *out_number = special(i);
    if (!strcmp(text, specials[i].name)) return true;
  }
  if (read_bits(json, TD_F64, &out_number->u)) return true;
  out_number->kind = TD_KIND_UNSIGNED;
  return read_digits(text, 10, &out_number->u);
}

td_status td_read_number(const json_t *json, td_scalar *out_number, td_error *err) {
  if (json_is_boolean(json))
    *out_number = td_scalar_bool(json_is_true(json));
  else if (json_is_integer(json))
    *out_number = td_scalar_int(json_integer_value(json));
  else if (json_is_real(json))
    *out_number = td_scalar_float(json_real_value(json));
  else if (!read_quoted(json, out_number))
    return td_refuse_json(json, "a number, \"nan\", \"inf\" or \"-inf\"", err);
  return TD_OK;
}

td_status td_read_element(const json_t *json, td_dtype dtype, td_element *out_element,
                          td_error *err) {
  uint64_t bits;
  if (read_bits(json, dtype, &bits)) {
    memcpy(out_element->bytes, &bits, sizeof bits);
    return TD_OK;
  }
  td_scalar number = {0};
  TD_TRY(td_read_number(json, &number, err));
  return td_scalar_fit(number, dtype, out_element, err);
}

void td_write_string(FILE *out, const char *text) {
  json_t *json = json_string(text);
  if (!json) json = json_string(td_quote(text).text); /* It is not UTF-8. */
  if (!json || json_dumpf(json, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII)) fputs("\"\"", out);
  json_decref(json);
}
