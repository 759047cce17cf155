#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/expr/parser.h"
#include "kernels/base/text.h"

/* Python that has no meaning here, and what to write instead. */
static const char *const advice[][2] = {
    {"^", "a power is a ** b"},
    {"&", "for 'and' write minimum(a, b)"},
    {"and", "write minimum(a, b)"},
    {"|", "for 'or' write maximum(a, b)"},
    {"or", "write maximum(a, b)"},
    {"~", "for 'not' write a == 0"},
    {"!", "for 'not' write a == 0"},
    {"if", "write where(condition, a, b)"},
    {"=", "a comparison is a == b"},
    {".", "there are no methods or modules; write sum(a) or permute_dims(a)"},
    {"@", "a named tensor is bound after the expression, as in b=@bias"},
    {"[", "a list is an attribute, as in shape=[2,3], or is bound, as in 'b=[2,3]'"},
};

size_t td_name_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_') length++;
  return isdigit((unsigned char)*text) ? 0 : length;
}

static int digit_value(char c) {
  if (isdigit((unsigned char)c)) return c - '0';
  return isxdigit((unsigned char)c) ? tolower((unsigned char)c) - 'a' + 10 : 16;
}

/* An underscore may stand between two digits. */
static const char *skip_digits(const char *at, int base) {
  while (digit_value(*at) < base) at += at[1] == '_' && digit_value(at[2]) < base ? 2 : 1;
  return at;
}

static td_status read_integer(td_parser *p, const char *at, const char *end, int base) {
  uint64_t value = 0;
  bool leading_zero = base == 10 && *at == '0';
  for (; at < end; at++)
    if (*at != '_' && (__builtin_mul_overflow(value, base, &value) ||
                       __builtin_add_overflow(value, digit_value(*at), &value)))
      return td_syntax_error(p, p->token.place,
                             "the integer does not fit in 64 bits; for a float, add a point");
  if (leading_zero && value)
    return td_syntax_error(p, p->token.place, "an integer cannot have a leading zero");
  p->token.number = value > INT64_MAX ? td_scalar_uint(value) : td_scalar_int((int64_t)value);
  return TD_OK;
}

static td_status read_float(td_parser *p, const char *at, const char *end) {
  char *plain = calloc((size_t)(end - at) + 1, 1);
  if (!plain) return td_out_of_memory(p->err, end - at);
  for (char *to = plain; at < end; at++)
    if (*at != '_') *to++ = *at;
  p->token.number = td_scalar_float(strtod(plain, NULL));
  free(plain);
  return TD_OK;
}

static const char *skip_fraction_and_exponent(const char *at) {
  if (*at == '.') at = skip_digits(at + 1, 10);
  if (*at != 'e' && *at != 'E') return at;
  const char *digits = at + 1 + (at[1] == '-' || at[1] == '+');
  return isdigit((unsigned char)*digits) ? skip_digits(digits, 10) : at;
}

static td_status read_number(td_parser *p, const char *start) {
  int letter = *start == '0' ? tolower((unsigned char)start[1]) : 0;
  int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
  const char *digits = base == 10 ? start : start + 2 + (start[2] == '_');
  const char *whole_end = skip_digits(digits, base);
  const char *end = base == 10 ? skip_fraction_and_exponent(whole_end) : whole_end, *word_end = end;
  while (isalnum((unsigned char)*word_end) || *word_end == '_') word_end++;
  p->token.kind = TD_TOKEN_NUMBER;
  p->token.place.end = (size_t)(word_end - p->text);
  if (base == 10 && word_end == end + 1 && tolower((unsigned char)*end) == 'j') {
    TD_TRY(read_float(p, start, end));
    p->token.number = td_scalar_complex(0, p->token.number.f);
    return TD_OK;
  }
  if (end == digits || end != word_end)
    return td_syntax_error(p, p->token.place, "%s is not a number",
                           td_quote_bytes(start, (size_t)(word_end - start)).text);
  return end == whole_end ? read_integer(p, digits, end, base) : read_float(p, start, end);
}

static td_status read_string(td_parser *p, const char *start) {
  const char *end = start + 1;
  while (*end != *start && *end != '\\' && isprint((unsigned char)*end)) end++;
  p->token.kind = TD_TOKEN_STRING;
  p->token.place.end = (size_t)(end - p->text) + (*end == *start);
  if (*end == *start) return TD_OK;
  return td_syntax_error(p, p->token.place, "the string %s",
                         *end ? "may hold only printable ASCII, and no \\" : "is not closed");
}

static size_t symbol_length(const char *at) {
  static const char *const long_symbols[] = {"...", "**", "//", "<=", ">=", "==", "!=", "<<", ">>"};
  for (size_t i = 0; i < TD_COUNTOF(long_symbols); i++)
    if (!strncmp(at, long_symbols[i], strlen(long_symbols[i]))) return strlen(long_symbols[i]);
  return 1;
}

td_status td_next_token(td_parser *p) {
  p->taken_end = p->token.place.end;
  size_t begin = p->taken_end + strspn(p->text + p->taken_end, " \t\r\n\f");
  const char *at = p->text + begin;
  p->token = (td_token){.kind = TD_TOKEN_END, .place = {begin, begin, begin}};
  if (!*at) return TD_OK;
  if (isdigit((unsigned char)at[*at == '.'])) return read_number(p, at);
  if (*at == '"' || *at == '\'') return read_string(p, at);
  size_t name = td_name_length(at);
  p->token.kind = name ? TD_TOKEN_NAME : TD_TOKEN_SYMBOL;
  p->token.place.end += name ? name : symbol_length(at);
  if (isprint((unsigned char)*at)) return TD_OK;
  return td_syntax_error(p, p->token.place,
                         "this character is not printable ASCII; if it was pasted, type it again");
}

bool td_token_is(const td_parser *p, const char *text) {
  const td_place *place = &p->token.place;
  return place->end - place->begin == strlen(text) &&
         !memcmp(p->text + place->begin, text, strlen(text));
}

td_status td_unexpected(td_parser *p, const char *wanted) {
  td_place place = p->token.place;
  const char *hint = "";
  for (size_t i = 0; i < TD_COUNTOF(advice); i++)
    if (td_token_is(p, advice[i][0])) hint = advice[i][1];
  td_quoted found = td_quote_bytes(p->text + place.begin, place.end - place.begin);
  return td_syntax_error(p, place, "expected %s, and found %s%s%s", wanted,
                         p->token.kind == TD_TOKEN_END ? "the end" : found.text, *hint ? "; " : "",
                         hint);
}

td_status td_expect_symbol(td_parser *p, const char *symbol, const char *wanted) {
  return td_token_is(p, symbol) ? td_next_token(p) : td_unexpected(p, wanted);
}
