#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"
#include "proto/config/config.h"
#include "proto/wire/units.h"

/* Appends as much as fits. */
static void put(char *out, size_t room, const char *before, const char *text) {
  size_t used = strlen(out);
  snprintf(out + used, room - used, "%s%s", before, text);
}

/* Text of printable ASCII, none of it in odd, stays bare. */
static td_quoted show(const char *text, const char *odd) {
  td_quoted shown = td_quote(text);
  size_t length = strlen(text);
  if (length && strlen(shown.text) == length + 2 && !strncmp(shown.text + 1, text, length) &&
      !strpbrk(text, odd))
    memcpy(shown.text, text, length + 1);
  return shown;
}

static void put_keys(td_config_place *place, const td_config *node) {
  if (!node->parent) return;
  put_keys(place, node->parent);
  char index[24];
  snprintf(index, sizeof index, "[%zu]", node->index);
  const char *before = !node->parent->parent ? ": " : node->key ? "." : "";
  put(place->text, sizeof place->text, before, node->key ? show(node->key, " .:").text : index);
}

td_config_place td_config_where(const td_config *node) {
  td_config_place place;
  const char *base = strrchr(node->file, '/');
  /* The end of a long path says more than its start. */
  const char *file = base && strlen(node->file) > 100 ? base + 1 : node->file;
  snprintf(place.text, sizeof place.text, "%s:%zu", show(file, "").text, node->line);
  put_keys(&place, node);
  return place;
}

const td_config *td_config_get(const td_config *map, const char *key) {
  if (!map || map->kind != TD_CONFIG_MAP) return NULL;
  const td_config *child = map->first;
  while (child && strcmp(child->key, key) != 0) child = child->next;
  return child;
}

td_status td_config_expect(const td_config *node, td_config_kind kind, td_error *err) {
  static const char *const names[] = {[TD_CONFIG_NULL] = "no value",
                                      [TD_CONFIG_SCALAR] = "a single value",
                                      [TD_CONFIG_LIST] = "a list",
                                      [TD_CONFIG_MAP] = "a map of KEY: VALUE"};
  if (!node || node->kind == kind) return TD_OK;
  if (node->kind == TD_CONFIG_SCALAR && strstr(node->text, "\xc2\xa0"))
    return td_config_fail(node, err, "%s has a no-break space (U+00A0) where YAML needs a space",
                          td_quote(node->text).text);
  return td_config_fail(
      node, err, "expected %s, and found %s", names[kind],
      node->kind == TD_CONFIG_SCALAR ? td_quote(node->text).text : names[node->kind]);
}

/* "did you mean 'x'?" if a name is near, and otherwise all of them. */
static td_error suggest(const char *word, const char *const *names) {
  td_error advice = {0};
  const char *nearest = names[0];
  for (size_t i = 0; names[i]; i++) {
    if (td_edit_distance(word, names[i]) < td_edit_distance(word, nearest)) nearest = names[i];
    put(advice.text, sizeof advice.text, !i ? "expected " : names[i + 1] ? ", " : " or ", names[i]);
  }
  const char *colon = strchr(word, ':');
  if (strstr(word, "\xc2\xa0"))
    strcpy(advice.text, "it has a no-break space, which YAML does not take for a space");
  else if (colon && colon[1] && colon[1] != ' ')
    strcpy(advice.text, "a colon needs a space after it");
  else if (nearest && (size_t)td_edit_distance(word, nearest) <= (strlen(nearest) + 2) / 3)
    snprintf(advice.text, sizeof advice.text, "did you mean '%s'?", nearest);
  return advice;
}

td_status td_config_keys(const td_config *node, const char *const *keys, td_error *err) {
  TD_TRY(td_config_expect(node, TD_CONFIG_MAP, err));
  for (const td_config *child = node ? node->first : NULL; child; child = child->next) {
    const char *const *key = keys;
    while (*key && strcmp(*key, child->key) != 0) key++;
    if (!*key) return td_config_fail(child, err, "unknown key; %s", suggest(child->key, keys).text);
  }
  return TD_OK;
}

static bool spells(const char *word, const char *key) {
  while (*key && (*word == *key || (*word == '-' && *key == '_'))) word++, key++;
  return !*key && !*word;
}

td_status td_config_fields(const td_config *node, const char *const *keys,
                           const td_config **out_values, td_error *err) {
  for (size_t i = 0; keys[i]; i++) out_values[i] = NULL;
  TD_TRY(td_config_expect(node, TD_CONFIG_MAP, err));
  for (const td_config *child = node ? node->first : NULL; child; child = child->next) {
    size_t i = 0;
    while (keys[i] && !spells(child->key, keys[i])) i++;
    if (!keys[i])
      return td_config_fail(child, err, "unknown key; %s", suggest(child->key, keys).text);
    if (out_values[i])
      return td_config_fail(child, err, "this key is given twice, first on line %zu",
                            out_values[i]->line);
    out_values[i] = child;
  }
  return TD_OK;
}

td_status td_config_format(const td_config *root, int latest, td_error *err) {
  const td_config *node = td_config_get(root, "format");
  int64_t format = 1;
  TD_TRY(td_config_count(node, 1, INT32_MAX, &format, err));
  if (format <= latest) return TD_OK;
  return td_config_fail(node, err, "format %d is from a later release, and this one reads up to %d",
                        (int)format, latest);
}

td_status td_config_list(const td_config *node, size_t most, td_error *err) {
  TD_TRY(td_config_expect(node, TD_CONFIG_LIST, err));
  if (!node || (node->count && node->count <= most)) return TD_OK;
  if (!node->count) return td_config_fail(node, err, "the list is empty");
  return td_config_fail(node, err, "the list has %zu items, and the most is %zu", node->count,
                        most);
}

td_status td_config_exclusive(const td_config *map, const char *one, const char *other,
                              td_error *err) {
  const td_config *second = td_config_get(map, other);
  if (!second || !td_config_get(map, one)) return TD_OK;
  return td_config_fail(second, err, "give %s or %s, not both", one, other);
}

td_status td_config_text(const td_config *node, const char **out_text, td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  if (!*node->text) return td_config_fail(node, err, "the text is empty");
  *out_text = node->text;
  return TD_OK;
}

td_status td_config_path(const td_config *node, td_arena *arena, const char **out_path,
                         td_error *err) {
  TD_TRY(td_config_text(node, out_path, err));
  const char *slash = node ? strrchr(node->file, '/') : NULL;
  if (!slash || *node->text == '/') return TD_OK;
  size_t room = strlen(node->file) + strlen(node->text) + 1;
  char *path = TD_ARENA_NEW(arena, char, room);
  if (!path) return td_out_of_memory(err, room);
  snprintf(path, room, "%.*s/%s", (int)(slash - node->file), node->file, node->text);
  *out_path = path;
  return TD_OK;
}

static int find_choice(const char *text, const char *const *choices) {
  for (int i = 0; choices[i]; i++)
    if (!strcasecmp(text, choices[i])) return i;
  return -1;
}

td_status td_config_choice(const td_config *node, const char *const *choices, int *out_index,
                           td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  int index = find_choice(node->text, choices);
  if (index < 0)
    return td_config_fail(node, err, "unknown value %s; %s", td_quote(node->text).text,
                          suggest(node->text, choices).text);
  *out_index = index;
  return TD_OK;
}

td_status td_config_bool(const td_config *node, bool *out_value, td_error *err) {
  static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  int index = find_choice(node->text, words);
  if (index < 0)
    return td_config_fail(node, err, "%s is not true or false", td_quote(node->text).text);
  *out_value = index % 2;
  return TD_OK;
}

td_status td_config_number(const td_config *node, double *out_number, td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  char *end;
  double number = strtod(node->text, &end);
  if (end == node->text || *end || !isfinite(number) || strpbrk(node->text, "xX"))
    return td_config_fail(node, err, "%s is not a number, such as 3 or 0.5",
                          td_quote(node->text).text);
  *out_number = number;
  return TD_OK;
}

td_status td_config_count(const td_config *node, int64_t least, int64_t most, int64_t *out_count,
                          td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  return td_config_blame(node, td_parse_count(node->text, least, most, out_count, err), err);
}

td_status td_config_size(const td_config *node, size_t *out_bytes, td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  return td_config_blame(node, td_parse_size(node->text, out_bytes, err), err);
}

td_status td_config_duration(const td_config *node, bool may_be_zero, int64_t *out_ns,
                             td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  TD_TRY(td_config_blame(node, td_parse_duration(node->text, out_ns, err), err));
  return *out_ns || may_be_zero ? TD_OK : td_config_fail(node, err, "it must be longer than 0");
}
