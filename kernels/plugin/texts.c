#include "kernels/plugin/texts.h"

#include <string.h>

#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "kernels/ops/plugin.h"

#define REFUSE(...) td_fail(err, TD_INVALID_ARGUMENT, __VA_ARGS__)
#define WORD_RULE "a to z, digits and _, beginning with a letter"

enum { MOST_NAME_BYTES = 64, MOST_PROSE_BYTES = 1024, MOST_CUDA_BYTES = 4096 };

static size_t word_length(const char *text) {
  return *text >= 'a' && *text <= 'z' ? strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;
}

static bool is_among(const char *word, size_t length, const char *const *list) {
  for (; *list; list++)
    if (strlen(*list) == length && !memcmp(*list, word, length)) return true;
  return false;
}

td_status td_check_op_name(const char *name, td_error *err) {
  /* Built-in ops have a dot only after the first two. `tensorctl eval` explains the others. */
  static const char *const reserved[] = {"tensor", "tensord", "np", "numpy", NULL};
  if (!name) return REFUSE("it has no name");
  const td_op *holder;
  if (td_op_find(name, &holder, err) == TD_OK) {
    const td_plugin_op *row = td_as_plugin(holder);
    return row ? REFUSE("the name is taken by an op of %s", row->file)
               : REFUSE("the name is taken by a built-in op");
  }
  size_t first = word_length(name), second = name[first] == '.' ? word_length(name + first + 1) : 0;
  if (!first || !second || name[first + 1 + second] || first + 1 + second > MOST_NAME_BYTES)
    return REFUSE("a name must be NAMESPACE.NAME, such as acme.huber: two words of " WORD_RULE
                  ", and at most %d bytes in all",
                  MOST_NAME_BYTES);
  if (is_among(name, first, reserved))
    return REFUSE("the namespace %s is reserved", td_quote_bytes(name, first).text);
  return TD_OK;
}

td_status td_check_attr_name(const char *name, td_error *err) {
  /* The inputs, and what the rules and the clients' calls give a meaning of their own. */
  static const char *const reserved[] = {"a",       "b",       "c",       "dtype", "device",
                                         "require", "dry_run", "timeout", NULL};
  if (!name) return REFUSE("it has no name");
  size_t length = word_length(name);
  if (!length || name[length] || length > MOST_NAME_BYTES)
    return REFUSE("the name %s is not at most %d of " WORD_RULE, td_quote(name).text,
                  MOST_NAME_BYTES);
  return is_among(name, length, reserved) ? REFUSE("the name '%s' is reserved", name) : TD_OK;
}

td_status td_check_prose(const char *what, const char *text, td_error *err) {
  if (!text || !*text) return REFUSE("it has no %s", what);
  if (strlen(text) > MOST_PROSE_BYTES)
    return REFUSE("its %s is longer than %d bytes", what, MOST_PROSE_BYTES);
  for (size_t length; *text; text += length) {
    uint32_t code;
    if (!(length = td_utf8_decode(text, &code))) return REFUSE("its %s is not UTF-8", what);
    if (code < ' ' || (code >= 0x7f && code < 0xa0))
      return REFUSE("its %s has a line break or another control character", what);
  }
  return TD_OK;
}

td_status td_check_cuda(const char *expression, td_error *err) {
  /* With the other spellings of # { and }. */
  static const char *const banned[] = {";",  "{",  "}",  "#",  "\"", "'",      "\\",
                                       "//", "/*", "%:", "<%", "%>", "_Pragma"};
  if (!expression || !expression[strspn(expression, " \t\r\n")])
    return REFUSE("its CUDA expression is empty; leave it NULL for none");
  if (strlen(expression) > MOST_CUDA_BYTES)
    return REFUSE("its CUDA expression is longer than %d bytes", MOST_CUDA_BYTES);
  for (size_t i = 0; i < TD_COUNTOF(banned); i++)
    if (strstr(expression, banned[i]))
      return REFUSE("its CUDA expression has %s, and must be one plain expression", banned[i]);
  int depth = 0;
  for (const char *c = expression; *c && depth >= 0; c++) {
    if ((*c < ' ' || *c > '~') && !strchr("\t\r\n", *c))
      return REFUSE("its CUDA expression has %s, which is not printable ASCII",
                    td_quote_bytes(c, 1).text);
    depth += (*c == '(') - (*c == ')');
  }
  return depth ? REFUSE("the parentheses of its CUDA expression do not match") : TD_OK;
}
