#include "proto/json/reader.h"

#include <ctype.h>
#include <string.h>

#include "kernels/base/text.h"
#include "kernels/base/utf8.h"

#define fail_here(json, ...) \
  (td_error_set((json)->err, TD_REASON_MALFORMED, __VA_ARGS__), say_where(json))

static td_status say_where(const td_json *json) {
  size_t line = 1;
  const char *line_start = json->start;
  for (const char *at; (at = memchr(line_start, '\n', (size_t)(json->at - line_start))); line++)
    line_start = at + 1;
  td_error_prefix(json->err, "JSON line %zu, column %td", line, json->at - line_start + 1);
  return TD_INVALID_ARGUMENT;
}

td_status td_json_refuse(td_json *json, const char *what, const char *expected) {
  enum { SHOWN = 24 };
  td_json_peek(json);
  size_t left = (size_t)(json->end - json->at);
  if (!left) return fail_here(json, "%s must be %s, but the text ends", what, expected);
  return fail_here(json, "%s must be %s, but there is %s", what, expected,
                   td_quote_bytes(json->at, TD_MIN(left, (size_t)SHOWN)).text);
}

bool td_json_take(td_json *json, const char *word) {
  if (td_json_peek(json) != *word) return false;
  size_t length = strlen(word);
  if ((size_t)(json->end - json->at) < length || memcmp(json->at, word, length) != 0) return false;
  json->at += length;
  return true;
}

static bool take_mark(td_json *json, char mark) {
  bool found = td_json_peek(json) == mark;
  json->at += found;
  return found;
}

td_status td_json_open(td_json *json, const char *text, size_t bytes, td_arena *arena,
                       td_error *err) {
  if (!bytes) text = "";
  *json = (td_json){text, text, text + bytes, .arena = arena, .err = err};
  if (td_json_take(json, "\x1f\x8b"))
    return td_refuse(err, MALFORMED, "this is gzip and not JSON; say so with Content-Encoding");
  if (td_json_take(json, "\xff\xfe") || td_json_take(json, "\xfe\xff") ||
      memchr(text, 0, TD_MIN(bytes, (size_t)2)))
    return td_refuse(err, MALFORMED, "this is UTF-16 or binary data, and JSON must be UTF-8");
  if (td_json_take(json, "\xef\xbb\xbf")) json->start = json->at;
  return TD_OK;
}

td_status td_json_close(td_json *json) {
  td_json_peek(json);
  return json->at == json->end ? TD_OK : td_json_refuse(json, "what follows the value", "nothing");
}

/* The next three read inside a string whose closing quote has been found, which stops them. */

static bool read_hex(const char *at, uint32_t *out_code) {
  if (at[0] != '\\' || at[1] != 'u') return false;
  *out_code = 0;
  for (int i = 2; i < 6; i++) {
    unsigned char c = (unsigned char)at[i];
    if (!isxdigit(c)) return false;
    *out_code = *out_code << 4 | (uint32_t)(c <= '9' ? c - '0' : (c | ' ') - 'a' + 10);
  }
  return true;
}

/* Returns its length, or 0. */
static size_t read_escape(const char *at, uint32_t *out_code) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *letter = memchr(letters, at[1], sizeof letters - 1);
  if (letter) *out_code = (uint32_t)meanings[letter - letters];
  if (letter) return 2;
  uint32_t low;
  if (!read_hex(at, out_code)) return 0;
  if (*out_code >> 11 != 0xd800 >> 11) return 6;
  if (*out_code >= 0xdc00 || !read_hex(at + 6, &low) || low >> 10 != 0xdc00 >> 10) return 0;
  *out_code = 0x10000 + ((*out_code & 0x3ff) << 10 | (low & 0x3ff));
  return 12;
}

/* Keeps as many characters as fit in room, which may be 0, and a NUL. */
static td_status unescape(td_json *json, const char *quote, char *out, size_t room) {
  size_t used = 0;
  for (json->at++; json->at < quote;) {
    uint32_t code;
    bool escaped = *json->at == '\\';
    size_t length = escaped ? read_escape(json->at, &code) : td_utf8_decode(json->at, &code);
    if (!length) return fail_here(json, escaped ? "a wrong escape" : "the text is not UTF-8");
    if (code < ' ' && !escaped) return fail_here(json, "a string has a raw control character");
    if (!code && room) return fail_here(json, "a name or an id cannot have a NUL");
    if (used + TD_UTF8_MAX_BYTES < room) used += td_utf8_encode(code, out + used);
    json->at += length;
  }
  if (room) out[used] = '\0';
  json->at++;
  return TD_OK;
}

static td_status find_quote(td_json *json, const char *what, const char **out_quote) {
  *out_quote = json->at;
  if (td_json_peek(json) != '"') return td_json_refuse(json, what, "a string in double quotes");
  for (size_t i = 1, left = (size_t)(json->end - json->at); i < left; i++) {
    *out_quote = json->at + i;
    if (json->at[i] == '"') return TD_OK;
    i += json->at[i] == '\\';
  }
  return fail_here(json, "this string has no end");
}

td_status td_json_string(td_json *json, const char *what, const char **out_text) {
  const char *quote;
  TD_TRY(find_quote(json, what, &quote));
  size_t bytes = (size_t)(quote - json->at - 1), room = bytes + TD_UTF8_MAX_BYTES;
  if (bytes > TD_JSON_MAX_STRING)
    return fail_here(json, "%s has %zu bytes, and the limit is %d", what, bytes,
                     TD_JSON_MAX_STRING);
  char *text = td_arena_alloc(json->arena, room, 1);
  if (!text) return td_out_of_memory(json->err, room);
  *out_text = text;
  return unescape(json, quote, text, room);
}

td_status td_json_number(td_json *json, const char *what, td_decimal *out_number) {
  td_json_peek(json);
  if (td_decimal_scan(json->at, json->end, out_number)) {
    json->at += out_number->length;
    return TD_OK;
  }
  bool may_be_long =
      json->end - json->at > TD_DECIMAL_MAX_READ && !memchr(json->at, ',', TD_DECIMAL_MAX_READ);
  return td_json_refuse(json, what,
                        may_be_long ? "a number of at most 2048 characters" : "a number");
}

static td_status enter(td_json *json, char mark, const char *what) {
  if (!take_mark(json, mark))
    return td_json_refuse(json, what, mark == '[' ? "a list" : "an object");
  if (++json->depth <= TD_JSON_MAX_DEPTH) return TD_OK;
  return fail_here(json, "lists and objects are nested over %d deep", TD_JSON_MAX_DEPTH);
}

static td_status leave(td_json *json, char mark) {
  json->depth--;
  if (take_mark(json, mark)) return TD_OK;
  return td_json_refuse(json, "what follows a value", mark == ']' ? "',' or ']'" : "',' or '}'");
}

td_status td_json_list(td_json *json, const char *what, td_json_visitor *read, void *context) {
  TD_TRY(enter(json, '[', what));
  for (bool more = td_json_peek(json) != ']'; more; more = take_mark(json, ','))
    TD_TRY(read(json, NULL, context));
  return leave(json, ']');
}

static td_status read_member(td_json *json, const td_json_field *fields, uint32_t *seen,
                             void *context) {
  char key[128];
  const char *quote;
  TD_TRY(find_quote(json, "a key", &quote));
  TD_TRY(unescape(json, quote, key, sizeof key));
  if (!take_mark(json, ':')) return td_json_refuse(json, "what follows a key", "':'");
  unsigned row = 0;
  while (fields[row].key && strcmp(fields[row].key, key) != 0) row++;
  if (fields[row].key) {
    if (*seen >> row & 1) return fail_here(json, "the key '%s' comes twice", key);
    *seen |= 1U << row;
    if (td_json_take(json, "null")) return TD_OK;
  }
  return fields[row].read(json, key, context);
}

td_status td_json_object(td_json *json, const char *what, const td_json_field *fields,
                         void *context) {
  TD_TRY(enter(json, '{', what));
  uint32_t seen = 0;
  for (bool more = td_json_peek(json) != '}'; more; more = take_mark(json, ','))
    TD_TRY(read_member(json, fields, &seen, context));
  return leave(json, '}');
}

td_status td_json_skip(td_json *json, const char *key, void *context) {
  (void)key, (void)context;
  static const td_json_field any[] = {{NULL, td_json_skip}};
  const char *quote;
  td_decimal number;
  switch (td_json_peek(json)) {
    case '{': return td_json_object(json, "", any, NULL);
    case '[': return td_json_list(json, "", td_json_skip, NULL);
    case '"': TD_TRY(find_quote(json, "", &quote)); return unescape(json, quote, NULL, 0);
    default:
      if (td_decimal_scan(json->at, json->end, &number))
        json->at += number.length;
      else if (!td_json_take(json, "true") && !td_json_take(json, "false") &&
               !td_json_take(json, "null"))
        return td_json_refuse(json, "this", "a JSON value");
      return TD_OK;
  }
}
