#include "client/cli/attributes.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/literal.h"
#include "kernels/base/text.h"

void td_attributes_init(td_attributes *attributes) {
  attributes->count = 0;
  td_arena_init(&attributes->arena, NULL, 0, SIZE_MAX);
}

void td_attributes_free(td_attributes *attributes) { td_arena_free(&attributes->arena); }

bool td_is_attribute(const char *word) {
  size_t length = 0;
  while (isalnum((unsigned char)word[length]) || word[length] == '_' || word[length] == '-')
    length++;
  return isalpha((unsigned char)word[0]) && word[length] == '=';
}

static char *copy_text(td_arena *arena, const char *text, size_t length) {
  char *copy = TD_ARENA_NEW(arena, char, length + 1);
  return copy ? memcpy(copy, text, length) : NULL;
}

static char *trim(char *text) {
  for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);) text[--end] = '\0';
  while (isspace((unsigned char)*text)) text++;
  return text;
}

static td_status parse_list(const char *text, td_arena *arena, td_attr *attr, td_error *err) {
  size_t length = strlen(text);
  bool bracketed = *text == '[' || *text == '(';
  if (bracketed && text[length - 1] != (*text == '[' ? ']' : ')'))
    return td_fail(err, TD_INVALID_ARGUMENT, "the list is not closed");
  char *rest = copy_text(arena, text + bracketed, length - (bracketed ? 2 : 0));
  td_scalar *items = TD_ARENA_NEW(arena, td_scalar, length / 2 + 1);
  if (!rest || !items) return td_out_of_memory(err, length * sizeof *items);
  attr->form = TD_VALUE_LIST;
  attr->list = items;
  for (char *item; (item = strsep(&rest, ","));) {
    item = trim(item);
    if (!*item && !rest) break;
    td_scalar *number = &items[attr->list_count++];
    TD_TRY(td_parse_number(item, number, err));
    if (number->kind == TD_KIND_BOOL || number->kind == TD_KIND_UNSIGNED)
      return td_fail(err, TD_INVALID_ARGUMENT, "a list holds i64 or f64 numbers, and not %s",
                     td_quote(item).text);
  }
  return TD_OK;
}

static td_status parse_value(const char *text, td_arena *arena, td_attr *attr, td_error *err) {
  if (!*text) return td_fail(err, TD_INVALID_ARGUMENT, "there is no value; an empty list is []");
  attr->form = TD_VALUE_SCALAR;
  if (td_is_number(text)) return td_parse_number(text, &attr->scalar, err);
  if (*text == '[' || *text == '(' || (strchr(text, ',') && !isalpha((unsigned char)*text)))
    return parse_list(text, arena, attr, err);
  attr->form = TD_VALUE_STRING;
  attr->string = text;
  return TD_OK;
}

static td_status check_name(const td_attributes *attributes, const char *name, td_error *err) {
  static const char *const flags[][2] = {{"device", "--device"},
                                         {"require", "--require"},
                                         {"dry_run", "--dry-run"},
                                         {"timeout", "--timeout"}};
  for (size_t i = 0; i < TD_COUNTOF(flags); i++)
    if (!strcmp(name, flags[i][0]))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is not an attribute; use %s", name, flags[i][1]);
  for (size_t i = 0; i < attributes->count; i++)
    if (!strcmp(name, attributes->items[i].name))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is given twice", td_quote(name).text);
  if (attributes->count < TD_MAX_ATTRIBUTES) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "there are more than %d attributes", TD_MAX_ATTRIBUTES);
}

td_status td_attributes_add(td_attributes *attributes, const char *word, td_error *err) {
  size_t length = strcspn(word, "=");
  td_attr attr = {.name = copy_text(&attributes->arena, word, length)};
  if (!attr.name) return td_out_of_memory(err, length);
  td_status status = check_name(attributes, attr.name, err);
  if (status == TD_OK) status = parse_value(word + length + 1, &attributes->arena, &attr, err);
  if (status == TD_OK)
    attributes->items[attributes->count++] = attr;
  else
    td_error_prefix(err, "%s", td_quote(word).text);
  return status;
}

static td_status apply_list(const td_attr *attr, td_arena *arena, tensord_request *request,
                            td_error *err) {
  int64_t *ints = TD_ARENA_NEW(arena, int64_t, attr->list_count);
  double *floats = TD_ARENA_NEW(arena, double, attr->list_count);
  if (!ints || !floats) return td_out_of_memory(err, attr->list_count * sizeof *ints);
  bool all_ints = true;
  for (size_t i = 0; i < attr->list_count; i++) {
    bool is_int = attr->list[i].kind == TD_KIND_SIGNED;
    all_ints &= is_int;
    ints[i] = attr->list[i].i;
    floats[i] = is_int ? (double)attr->list[i].i : attr->list[i].f;
  }
  if (all_ints)
    tensord_request_set_ints(request, attr->name, ints, attr->list_count);
  else
    tensord_request_set_floats(request, attr->name, floats, attr->list_count);
  return TD_OK;
}

static bool holds_complex(const td_attr *attr) {
  for (size_t i = 0; attr->form == TD_VALUE_LIST && i < attr->list_count; i++)
    if (attr->list[i].kind == TD_KIND_COMPLEX) return true;
  return attr->form == TD_VALUE_SCALAR && attr->scalar.kind == TD_KIND_COMPLEX;
}

td_status td_apply_attrs(const td_attr *attrs, size_t count, td_arena *arena,
                         tensord_request *request, td_error *err) {
  for (size_t i = 0; i < count; i++) {
    const td_attr *attr = &attrs[i];
    if (holds_complex(attr))
      return td_fail(err, TD_INVALID_ARGUMENT, "the attribute %s cannot hold a complex number",
                     td_quote(attr->name).text);
    if (attr->form == TD_VALUE_LIST)
      TD_TRY(apply_list(attr, arena, request, err));
    else if (attr->form == TD_VALUE_STRING)
      tensord_request_set_string(request, attr->name, attr->string);
    else if (attr->scalar.kind == TD_KIND_BOOL)
      tensord_request_set_bool(request, attr->name, attr->scalar.i != 0);
    else if (attr->scalar.kind == TD_KIND_SIGNED)
      tensord_request_set_int(request, attr->name, attr->scalar.i);
    else if (attr->scalar.kind == TD_KIND_UNSIGNED)
      tensord_request_set_uint(request, attr->name, attr->scalar.u);
    else
      tensord_request_set_float(request, attr->name, attr->scalar.f);
  }
  return TD_OK;
}

td_status td_attributes_apply(td_attributes *attributes, tensord_request *request, td_error *err) {
  return td_apply_attrs(attributes->items, attributes->count, &attributes->arena, request, err);
}
