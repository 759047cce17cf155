#include "server/model/pbtxt.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"

typedef struct {
  const char *at;
  size_t line;
  td_arena *arena;
  td_error *err;
} reader;

/* Gives the next character that counts, which is NUL at the end. */
static char peek(reader *r) {
  for (;; r->at++) {
    if (*r->at == '#') r->at += strcspn(r->at, "\n");
    if (!isspace((unsigned char)*r->at)) return *r->at;
    r->line += *r->at == '\n';
  }
}

static bool accept(reader *r, char wanted) {
  bool found = peek(r) == wanted;
  r->at += found;
  return found;
}

static td_status expected(reader *r, const char *what) {
  if (!peek(r)) return td_pbtxt_fail(r, r->err, "expected %s, but the file ends", what);
  const char *hint = *r->at & 0x80   ? "; look for a curly quote or a no-break space"
                     : *r->at == '/' ? "; a comment begins with #"
                     : *r->at == '$' ? "; a template's variables must be filled in"
                     : *r->at == '`' ? "; remove the ``` lines, which are Markdown's"
                                     : "";
  size_t length = strcspn(r->at, "\n");
  return td_pbtxt_fail(r, r->err, "expected %s, but found %s%s", what,
                       td_quote_bytes(r->at, TD_MIN(length, 24)).text, hint);
}

static td_status read_word(reader *r, const char *what, const char **out_word) {
  peek(r);
  size_t length = 0;
  while (isalnum((unsigned char)r->at[length]) || (r->at[length] && strchr("_+-.", r->at[length])))
    length++;
  if (!length) return expected(r, what);
  char *word = TD_ARENA_NEW(r->arena, char, length + 1);
  if (!word) return td_out_of_memory(r->err, length);
  *out_word = memcpy(word, r->at, length);
  r->at += length;
  return TD_OK;
}

/* Gives 0 if there is no digit. */
static unsigned long read_digits(reader *r, size_t most, int base) {
  char digits[9] = "";
  size_t count = 0;
  for (;
       count < most && *r->at && strchr(base == 8 ? "01234567" : "0123456789abcdefABCDEF", *r->at);)
    digits[count++] = *r->at++;
  return strtoul(digits, NULL, base);
}

static void append_code_point(td_text *out, unsigned long point) {
  int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  char bytes[4] = {(char)(more ? 0xff80 >> more | point >> 6 * more : point)};
  for (int i = 1; i <= more; i++) bytes[i] = (char)(0x80 | (point >> 6 * (more - i) & 0x3f));
  td_text_append(out, bytes, (size_t)more + 1);
}

/* The backslash has been read. */
static td_status read_escape(reader *r, td_text *out) {
  static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
  char first = *r->at;
  const char *letter = first ? strchr(letters, first) : NULL;
  bool is_point = first == 'u' || first == 'U';
  r->at += letter || is_point || first == 'x';
  unsigned long value = letter         ? (unsigned char)meanings[letter - letters]
                        : is_point     ? read_digits(r, first == 'u' ? 4 : 8, 16)
                        : first == 'x' ? read_digits(r, 2, 16)
                                       : read_digits(r, 3, 8);
  if (!value || value > (is_point ? 0x10ffff : 0xff))
    return td_pbtxt_fail(r, r->err, "a string has a bad escape; a backslash is written \\\\");
  if (is_point)
    append_code_point(out, value);
  else
    td_text_append(out, &(char){(char)value}, 1);
  return TD_OK;
}

static bool at_string(reader *r) { return peek(r) == '"' || *r->at == '\''; }

/* Strings that follow one another are one. */
static td_status join_strings(reader *r, td_text *out) {
  while (at_string(r)) {
    char quote = *r->at++;
    for (char c; (c = *r->at++) != quote;) {
      if (!c || c == '\n') return td_pbtxt_fail(r, r->err, "a string has no closing %c", quote);
      if (c == '\\')
        TD_TRY(read_escape(r, out));
      else
        td_text_append(out, &c, 1);
    }
  }
  return TD_OK;
}

static td_status read_string(reader *r, td_pbtxt_field *field) {
  td_text joined = {0};
  td_status status = join_strings(r, &joined);
  size_t length = joined.length;
  char *text = joined.failed ? NULL : TD_ARENA_NEW(r->arena, char, length + 1);
  if (text && length) memcpy(text, joined.data, length);
  td_text_free(&joined);
  TD_TRY(status);
  if (!text) return td_out_of_memory(r->err, length);
  field->text = text;
  if (td_is_utf8(text)) return TD_OK;
  return td_pbtxt_fail(field, r->err, "a string is not UTF-8; save the file as UTF-8");
}

static td_status read_fields(reader *r, td_pbtxt_field *block, char closer, int depth);

/* Adds a field at *link, and moves that on. */
static td_status read_value(reader *r, const char *name, const td_pbtxt_field ***link, int depth) {
  td_pbtxt_field *field = TD_ARENA_NEW(r->arena, td_pbtxt_field, 1);
  if (!field) return td_out_of_memory(r->err, sizeof *field);
  **link = field;
  *link = &field->next;
  field->kind = at_string(r) ? TD_PBTXT_STRING : TD_PBTXT_WORD;
  field->name = name;
  field->line = r->line;
  if (field->kind == TD_PBTXT_STRING) return read_string(r, field);
  char closer = (char)(accept(r, '{') ? '}' : accept(r, '<') ? '>' : 0);
  if (!closer) return read_word(r, "a value", &field->text);
  field->kind = TD_PBTXT_BLOCK;
  if (depth == TD_PBTXT_MAX_DEPTH)
    return td_pbtxt_fail(r, r->err, "blocks are nested over %d deep", TD_PBTXT_MAX_DEPTH);
  return read_fields(r, field, closer, depth + 1);
}

static td_status read_fields(reader *r, td_pbtxt_field *block, char closer, int depth) {
  for (const td_pbtxt_field **link = &block->first; !accept(r, closer);) {
    if (!*r->at)
      return td_pbtxt_fail(block, r->err, "%s has no closing %c", td_quote(block->name).text,
                           closer);
    const char *name = "";
    TD_TRY(read_word(r, "the name of a setting", &name));
    accept(r, ':');
    if (!accept(r, '[')) {
      TD_TRY(read_value(r, name, &link, depth));
    } else {
      while (!accept(r, ']')) {
        TD_TRY(read_value(r, name, &link, depth));
        if (!accept(r, ',') && peek(r) != ']') return expected(r, "a comma or ]");
      }
    }
    if (!accept(r, ',')) accept(r, ';');
  }
  return TD_OK;
}

td_status td_pbtxt_parse(const char *text, td_arena *arena, const td_pbtxt_field **out_root,
                         td_error *err) {
  td_pbtxt_field *root = TD_ARENA_NEW(arena, td_pbtxt_field, 1);
  if (!root) return td_out_of_memory(err, sizeof *root);
  *root = (td_pbtxt_field){"", 1, .kind = TD_PBTXT_BLOCK};
  *out_root = root;
  return read_fields(&(reader){text, 1, arena, err}, root, '\0', 0);
}

td_status td_pbtxt_block(const td_pbtxt_field *field, td_error *err) {
  if (field->kind == TD_PBTXT_BLOCK) return TD_OK;
  return td_pbtxt_fail(field, err, "%s takes a block in { }", field->name);
}

td_status td_pbtxt_string(const td_pbtxt_field *field, const char **out_text, td_error *err) {
  if (field->kind != TD_PBTXT_STRING)
    return td_pbtxt_fail(field, err, "%s takes a string in quotes", field->name);
  *out_text = field->text;
  return TD_OK;
}

td_status td_pbtxt_integer(const td_pbtxt_field *field, int64_t least, int64_t most,
                           int64_t *out_value, td_error *err) {
  if (field->kind == TD_PBTXT_WORD) {
    char *end;
    errno = 0;
    *out_value = strtoll(field->text, &end, 0);
    if (!*end && !errno && *out_value >= least && *out_value <= most) return TD_OK;
  }
  return td_pbtxt_fail(field, err, "%s takes a whole number from %" PRId64 " to %" PRId64 "%s",
                       field->name, least, most,
                       field->kind == TD_PBTXT_STRING ? ", with no quotes" : "");
}

td_status td_pbtxt_bool(const td_pbtxt_field *field, bool *out_value, td_error *err) {
  static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
  for (size_t i = 0; field->kind == TD_PBTXT_WORD && i < TD_COUNTOF(words); i++) {
    *out_value = i % 2;
    if (!strcmp(field->text, words[i])) return TD_OK;
  }
  return td_pbtxt_fail(field, err, "%s takes true or false", field->name);
}

const td_pbtxt_field *td_pbtxt_find(const td_pbtxt_field *from, const char *name) {
  while (from && strcmp(from->name, name) != 0) from = from->next;
  return from;
}

size_t td_pbtxt_count(const td_pbtxt_field *block, const char *name) {
  size_t count = 0;
  for (const td_pbtxt_field *at = block->first; at; at = at->next) count += !strcmp(at->name, name);
  return count;
}
