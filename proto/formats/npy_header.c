/* The header of a .npy file is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape':
 * (2, 3), }. This parses the part of that language that writers of the format use. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/formats/npy.h"

typedef struct {
  const char *next;
  td_layout *layout;
  int64_t extents[TD_MAX_RANK];
  size_t rank; /* May count past the extents that are kept. */
} parser;

typedef struct {
  const char *bytes;
  size_t length;
} span;

static void skip_space(parser *p) { p->next += strspn(p->next, " \t\r\n"); }

static bool take(parser *p, const char *token) {
  skip_space(p);
  if (strncmp(p->next, token, strlen(token)) != 0) return false;
  p->next += strlen(token);
  return true;
}

static td_status expected(const parser *p, const char *what, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "its .npy header is damaged: expected %s at %s", what,
                 td_quote_bytes(p->next, strnlen(p->next, 24)).text);
}

static td_status parse_string(parser *p, span *out, td_error *err) {
  (void)take(p, "u"); /* Python 2's mark of a Unicode string. */
  const char *end = *p->next == '\'' || *p->next == '"' ? strchr(p->next + 1, *p->next) : NULL;
  if (!end) return expected(p, "a string", err);
  *out = (span){p->next + 1, (size_t)(end - p->next - 1)};
  p->next = end + 1;
  return TD_OK;
}

static const char *unsupported_kind(char letter, long size) {
  switch (letter) {
    case 'O':
      return "pickled Python objects, which can run code and are never loaded; save an array of "
             "numbers";
    case 'c': return "complex numbers of an unsupported width; save them as complex128";
    case 'S':
    case 'a':
    case 'U': return "strings, and not numbers";
    case 'M':
    case 'm': return "dates or time spans; save them with .view('int64')";
    case 'V':
      return size == 2
                 ? "untyped 2-byte items, which is how numpy.save writes bfloat16; save it as "
                   ".safetensors, or as float32"
                 : "untyped items, which is how numpy.save writes float8 and other dtypes "
                   "from outside NumPy; save it as float32";
    case 'f': return "floats of an unsupported width; save them as float64";
    default: return "an unknown dtype";
  }
}

static td_status parse_descr(parser *p, td_error *err) {
  if (take(p, "[") || take(p, "("))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "it holds a structured dtype (records); save each field as its own array");
  span descr;
  TD_TRY(parse_string(p, &descr, err));
  const char *letter = descr.bytes + (strchr("<>|=", descr.bytes[0]) != NULL);
  const char *end = descr.bytes + descr.length;
  char *size_end = NULL;
  long size =
      letter < end && isdigit((unsigned char)letter[1]) ? strtol(letter + 1, &size_end, 10) : 0;
  p->layout->big_endian = descr.bytes[0] == '>';
  for (int i = 0; size_end == end && i < TD_DTYPE_COUNT; i++) {
    if (i == TD_BF16 || td_npy_kind_letter(td_dtypes[i].kind) != *letter) continue;
    p->layout->type.dtype = (td_dtype)i;
    if (td_dtypes[i].size == size) return TD_OK;
  }
  return td_fail(err, TD_INVALID_ARGUMENT, "its dtype is %s: it holds %s",
                 td_quote_bytes(descr.bytes, descr.length).text, unsupported_kind(*letter, size));
}

static td_status parse_order(parser *p, td_error *err) {
  p->layout->column_major = take(p, "True");
  return p->layout->column_major || take(p, "False") ? TD_OK : expected(p, "True or False", err);
}

static td_status parse_shape(parser *p, td_error *err) {
  if (!take(p, "(")) return expected(p, "a shape", err);
  for (p->rank = 0; !take(p, ")"); p->rank++) {
    char *end;
    errno = 0;
    int64_t extent = strtoll(p->next, &end, 10);
    if (end == p->next || errno) return expected(p, "an extent of 64 bits", err);
    if (p->rank < TD_MAX_RANK) p->extents[p->rank] = extent;
    p->next = end + (*end == 'L'); /* Python 2's mark of a long integer. */
    if (!take(p, ",") && *p->next != ')') return expected(p, "a comma", err);
  }
  return TD_OK;
}

static const struct {
  const char *key;
  td_status (*parse)(parser *, td_error *);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static td_status parse_field(parser *p, bool *seen, td_error *err) {
  span key;
  TD_TRY(parse_string(p, &key, err));
  if (!take(p, ":")) return expected(p, "a colon", err);
  for (size_t i = 0; i < TD_COUNTOF(fields); i++) {
    if (strlen(fields[i].key) != key.length || memcmp(fields[i].key, key.bytes, key.length) != 0)
      continue;
    seen[i] = true;
    return fields[i].parse(p, err);
  }
  return td_fail(err, TD_INVALID_ARGUMENT, "its .npy header has the unknown key %s",
                 td_quote_bytes(key.bytes, key.length).text);
}

td_status td_npy_parse_header(const char *header, td_layout *out_layout, td_error *err) {
  parser p = {.next = header, .layout = out_layout};
  bool seen[TD_COUNTOF(fields)] = {false};
  if (!take(&p, "{")) return expected(&p, "a dictionary", err);
  while (!take(&p, "}")) {
    TD_TRY(parse_field(&p, seen, err));
    if (!take(&p, ",") && *p.next != '}') return expected(&p, "a comma", err);
  }
  skip_space(&p);
  if (*p.next) return expected(&p, "the end", err);
  for (size_t i = 0; i < TD_COUNTOF(fields); i++)
    if (!seen[i])
      return td_fail(err, TD_INVALID_ARGUMENT, "its .npy header has no '%s'", fields[i].key);
  return td_type_make(out_layout->type.dtype, p.extents, p.rank, &out_layout->type, err);
}
