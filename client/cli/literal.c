/* The lists are JSON, but a JSON library would lose integers past 2^63 and refuse nan and inf. */
#include "client/cli/literal.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"

#define SPACE " \t\r\n"

typedef struct {
  td_scalar value;
  bool too_wide; /* An integer past 64 bits. value is then the nearest float. */
} number;

/* Returns the length of the number that text begins with, or 0. */
static size_t scan_real(const char *text, number *out) {
  *out = (number){.value = td_scalar_bool(!strncasecmp(text, "true", 4))};
  if (out->value.i) return strlen("true");
  if (!strncasecmp(text, "false", 5)) return strlen("false");

  char *end;
  out->value = td_scalar_float(strtod(text, &end));
  size_t length = (size_t)(end - text), sign = *text == '-' || *text == '+';
  /* strtod() also takes leading space, hexadecimal and nan(...). */
  if (!length || isspace((unsigned char)*text) || memchr(text, 'x', length) ||
      memchr(text, 'X', length) || memchr(text, '(', length))
    return 0;
  if (sign + strspn(text + sign, "0123456789") < length) return length;

  errno = 0;
  td_scalar whole = td_scalar_int(strtoll(text, NULL, 10));
  if (errno && *text != '-') {
    errno = 0;
    whole = td_scalar_uint(strtoull(text, NULL, 10));
  }
  out->too_wide = errno != 0;
  if (!out->too_wide) out->value = whole;
  return length;
}

/* The same for any number. A complex one is 2j or 1-2.5j, with no spaces. */
static size_t scan_number(const char *text, number *out) {
  size_t length = scan_real(text, out);
  if (!length || out->value.kind == TD_KIND_BOOL) return length;
  if (tolower((unsigned char)text[length]) == 'j') {
    *out = (number){.value = td_scalar_complex(0, strtod(text, NULL))};
    return length + 1;
  }
  number imag;
  size_t more = text[length] == '+' || text[length] == '-' ? scan_real(text + length, &imag) : 0;
  if (!more || tolower((unsigned char)text[length + more]) != 'j') return length;
  *out = (number){.value = td_scalar_complex(strtod(text, NULL), strtod(text + length, NULL))};
  return length + more + 1;
}

static td_status too_wide(const char *text, size_t length, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the integer %s does not fit in 64 bits; for a float, add a decimal point",
                 td_quote_bytes(text, length).text);
}

bool td_is_number(const char *text) {
  number ignored;
  return *text && scan_number(text, &ignored) == strlen(text);
}

td_status td_parse_number(const char *text, td_scalar *out_number, td_error *err) {
  number scanned;
  size_t length = scan_number(text, &scanned);
  if (!length || text[length])
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a number", td_quote(text).text);
  if (scanned.too_wide) return too_wide(text, length, err);
  *out_number = scanned.value;
  return TD_OK;
}

/* "$(cat list.json)" brings along the byte order mark that an editor put there. */
static const char *skip_blanks(const char *text) {
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
  return text + strspn(text, SPACE);
}

typedef struct {
  char name[16]; /* Empty if there is no "WORD:" in front. */
  const char *rest;
} dtype_prefix;

static dtype_prefix split_prefix(const char *text) {
  dtype_prefix prefix = {.rest = skip_blanks(text)};
  size_t length = 0;
  while (isalnum((unsigned char)prefix.rest[length])) length++;
  if (!length || length >= sizeof prefix.name || prefix.rest[length] != ':') return prefix;
  memcpy(prefix.name, prefix.rest, length);
  prefix.rest = skip_blanks(prefix.rest + length + 1);
  return prefix;
}

bool td_is_tensor_literal(const char *text) {
  dtype_prefix prefix = split_prefix(text);
  td_dtype dtype;
  td_error ignored;
  return *prefix.rest == '[' || td_dtype_parse(prefix.name, &dtype, &ignored) == TD_OK;
}

typedef struct {
  const char *start, *next;
  td_scalar *values; /* Has room for every number that the text could hold. */
  size_t count;
  int rank; /* -1 until a number or an empty list shows it. */
  int64_t extents[TD_MAX_RANK];
  bool measured[TD_MAX_RANK];
  bool seen[TD_KIND_COUNT], seen_negative, takes_wide;
} parser;

static td_status expected(const parser *p, const char *what, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "expected %s at character %td, and found %s", what,
                 p->next - p->start + 1,
                 *p->next ? td_quote_bytes(p->next, strnlen(p->next, 16)).text : "the end");
}

static td_status settle_rank(parser *p, int rank, td_error *err) {
  if (p->rank < 0) p->rank = rank;
  if (p->rank == rank) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "the list is ragged: its depth changes at character %td",
                 p->next - p->start + 1);
}

/* JSON has none, and one is what a thousands separator leaves: 1,000 is not 1 and 0. */
static bool has_leading_zero(const char *text) {
  return text[0] == '0' && isdigit((unsigned char)text[1]);
}

/* --json prints "nan", "inf" and complex numbers as strings, so those may be in quotes. */
static td_status parse_element(parser *p, int depth, td_error *err) {
  number scanned;
  bool quoted = *p->next == '"';
  size_t length = scan_number(p->next + quoted, &scanned);
  bool special = scanned.value.kind == TD_KIND_COMPLEX ||
                 (scanned.value.kind == TD_KIND_FLOAT && !__builtin_isfinite(scanned.value.f));
  if (!length || (quoted && (!special || p->next[length + 1] != '"')))
    return expected(p, "a number", err);
  if (has_leading_zero(p->next))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s at character %td has a leading zero; a comma always ends a number",
                   td_quote_bytes(p->next, length).text, p->next - p->start + 1);
  if (scanned.too_wide && !p->takes_wide) return too_wide(p->next, length, err);
  TD_TRY(settle_rank(p, depth, err));
  p->next += length + (quoted ? 2 : 0);
  p->seen[scanned.value.kind] = true;
  p->seen_negative |= scanned.value.kind == TD_KIND_SIGNED && scanned.value.i < 0;
  p->values[p->count++] = scanned.value;
  return TD_OK;
}

static bool take(parser *p, char c) {
  p->next += strspn(p->next, SPACE);
  if (*p->next != c) return false;
  p->next++;
  return true;
}

static td_status parse_value(parser *p, int depth, td_error *err) {
  if (!take(p, '[')) return parse_element(p, depth, err);
  if (depth == TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "the list is nested past the rank limit of %d",
                   TD_MAX_RANK);
  int64_t length = 0;
  for (; !take(p, ']'); length++) {
    TD_TRY(parse_value(p, depth + 1, err));
    if (!take(p, ',') && *p->next != ']') return expected(p, "',' or ']'", err);
  }
  if (!length) TD_TRY(settle_rank(p, depth + 1, err));
  if (p->measured[depth] && p->extents[depth] != length)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the list is ragged: rows of %" PRId64 " and of %" PRId64 " along axis %d",
                   p->extents[depth], length, depth);
  p->measured[depth] = true;
  p->extents[depth] = length;
  return TD_OK;
}

static td_status infer_dtype(const parser *p, td_dtype *out_dtype, td_error *err) {
  *out_dtype = p->seen[TD_KIND_COMPLEX]              ? TD_C128
               : p->seen[TD_KIND_FLOAT] || !p->count ? TD_F64
               : p->seen[TD_KIND_UNSIGNED]           ? TD_U64
               : p->seen[TD_KIND_SIGNED]             ? TD_I64
                                                     : TD_BOOL;
  if (*out_dtype != TD_U64 || !p->seen_negative) return TD_OK;
  return td_fail(
      err, TD_INVALID_ARGUMENT,
      "neither i64 nor u64 holds all of these integers; put f64: in front to round them");
}

static td_status fill_tensor(parser *p, const char *dtype_name, td_host_tensor *out,
                             td_error *err) {
  td_dtype dtype = TD_I64;
  if (*dtype_name) TD_TRY(td_dtype_parse(dtype_name, &dtype, err));
  p->takes_wide = td_is_floating(dtype);
  TD_TRY(parse_value(p, 0, err));
  p->next += strspn(p->next, SPACE);
  if (*p->next) return expected(p, "the end", err);
  if (!*dtype_name) TD_TRY(infer_dtype(p, &dtype, err));
  TD_TRY(td_type_make(dtype, p->extents, (size_t)p->rank, &out->type, err));

  size_t size = td_dtype_size(dtype);
  out->data = malloc(p->count * size + 1);
  if (!out->data) return td_out_of_memory(err, p->count * size);
  for (size_t i = 0; i < p->count; i++) {
    td_element element;
    TD_TRY(td_scalar_fit(p->values[i], dtype, &element, err));
    memcpy((char *)out->data + i * size, element.bytes, size);
  }
  return TD_OK;
}

td_status td_parse_tensor(const char *text, td_host_tensor *out_tensor, td_error *err) {
  dtype_prefix prefix = split_prefix(text);
  size_t most = strlen(text) / 2 + 1;
  parser p = {.start = text, .next = prefix.rest, .rank = -1};
  p.values = calloc(most, sizeof *p.values);
  if (!p.values) return td_out_of_memory(err, most * sizeof *p.values);
  td_host_tensor tensor = {0};
  td_status status = fill_tensor(&p, prefix.name, &tensor, err);
  free(p.values);
  if (status == TD_OK)
    *out_tensor = tensor;
  else
    free(tensor.data);
  return status;
}

td_status td_parse_shape(const char *text, td_dtype dtype, td_type *out_type, td_error *err) {
  parser p = {.next = text};
  bool bracketed = take(&p, '['), more = *p.next && *p.next != ']';
  size_t rank = 0;
  errno = 0;
  for (; more && isdigit((unsigned char)*(p.next += strspn(p.next, SPACE))); rank++) {
    if (has_leading_zero(p.next)) break;
    char *end;
    int64_t extent = strtoll(p.next, &end, 10);
    if (rank < TD_MAX_RANK) p.extents[rank] = extent;
    p.next = end;
    more = take(&p, 'x') || take(&p, 'X') || take(&p, ',');
  }
  if (errno || more || (bracketed && !take(&p, ']')) || *p.next)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a shape, such as 16, 1024x1024 or []",
                   td_quote(text).text);
  return td_type_make(dtype, p.extents, rank, out_type, err);
}
