/* Builds the tree from libyaml's events, so that the limits hold while the file is being read. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "kernels/base/text.h"
#include "proto/config/config.h"

typedef struct {
  const char *name;
  const td_config *node;
} anchor;

typedef struct {
  yaml_parser_t yaml;
  yaml_event_t event;
  const char *path;
  const unsigned char *bytes;
  size_t length, nodes, text_bytes, anchor_count;
  anchor anchors[TD_CONFIG_MAX_ANCHORS];
  td_arena *arena;
  td_error *err;
} reader;

#define fail_on_line(r, number, ...) \
  td_config_fail((&(td_config){.file = (r)->path, .line = (number)}), (r)->err, __VA_ARGS__)

static size_t event_line(const reader *r) { return r->event.start_mark.line + 1; }

/* The code unit at index, or 0 past the end. */
static unsigned unit_at(const reader *r, size_t index) {
  if (r->yaml.encoding != YAML_UTF16LE_ENCODING && r->yaml.encoding != YAML_UTF16BE_ENCODING)
    return index < r->length ? r->bytes[index] : 0;
  if (index >= r->length / 2) return 0;
  bool big = r->yaml.encoding == YAML_UTF16BE_ENCODING;
  return (unsigned)r->bytes[2 * index + !big] << 8 | r->bytes[2 * index + big];
}

static bool ends_line(const reader *r, size_t index) {
  return unit_at(r, index) == '\n' || (unit_at(r, index) == '\r' && unit_at(r, index + 1) != '\n');
}

/* The index of the first code unit on the line that is neither a space nor a byte order mark. */
static size_t start_of(const reader *r, size_t line) {
  size_t i = unit_at(r, 0) == 0xfeff ? 1 : unit_at(r, 0) == 0xef && unit_at(r, 1) == 0xbb ? 3 : 0;
  for (; line > 1 && i < r->length; i++) line -= ends_line(r, i);
  while (unit_at(r, i) == ' ') i++;
  return i;
}

/* Whether one stands where YAML needs a space: in the indentation, or after a colon or a dash. */
static bool has_no_break_space(const reader *r, size_t line) {
  unsigned before = ':';
  for (size_t i = start_of(r, line); unit_at(r, i) && !ends_line(r, i); before = unit_at(r, i++)) {
    bool is_one = unit_at(r, i + (unit_at(r, i) == 0xc2)) == 0xa0;
    if (is_one && (before == ':' || before == '-')) return true;
  }
  return false;
}

static td_status explain_encoding(const reader *r) {
  size_t line = 1, end = r->yaml.problem_offset / (r->yaml.encoding > YAML_UTF8_ENCODING ? 2 : 1);
  for (size_t i = 0; i < end; i++) line += ends_line(r, i);
  return fail_on_line(r, line, "this is not UTF-8 text (%s); save the file as UTF-8",
                      r->yaml.problem);
}

static td_status explain(const reader *r) {
  const yaml_parser_t *yaml = &r->yaml;
  if (yaml->error == YAML_MEMORY_ERROR) return td_out_of_memory(r->err, r->length);
  if (yaml->error == YAML_READER_ERROR) return explain_encoding(r);
  size_t line = yaml->problem_mark.line + 1;
  unsigned first = unit_at(r, start_of(r, line));
  if (first == '`') return fail_on_line(r, line, "remove the ``` lines, which are Markdown's");
  /* libyaml takes it for part of a word, and trips only on a later line. */
  for (size_t near = line; near > 0 && line - near < 20; near--)
    if (has_no_break_space(r, near))
      return fail_on_line(r, near,
                          "this line has a no-break space (U+00A0) where YAML needs a space");
  if (first == '\t')
    return fail_on_line(r, line, "this line is indented with a tab, and YAML takes only spaces");
  if (yaml->context)
    return fail_on_line(r, line, "not valid YAML at column %zu: %s, %s that began on line %zu",
                        yaml->problem_mark.column + 1, yaml->problem, yaml->context,
                        yaml->context_mark.line + 1);
  return fail_on_line(r, line,
                      "not valid YAML at column %zu: %s; check the indentation, and put quotes "
                      "around text that has ': ' in it",
                      yaml->problem_mark.column + 1, yaml->problem);
}

static td_status advance(reader *r) {
  yaml_event_delete(&r->event);
  return yaml_parser_parse(&r->yaml, &r->event) ? TD_OK : explain(r);
}

static td_status copy_bytes(const char *bytes, size_t length, td_arena *arena,
                            const char **out_bytes, td_error *err) {
  char *copy = TD_ARENA_NEW(arena, char, length + 1);
  if (!copy) return td_out_of_memory(err, length);
  *out_bytes = memcpy(copy, bytes, length);
  return TD_OK;
}

static td_status keep(reader *r, const void *text, size_t length, const char **out_text) {
  if (memchr(text, '\0', length)) return fail_on_line(r, event_line(r), "text cannot hold a NUL");
  return copy_bytes(text, length, r->arena, out_text, r->err);
}

static td_status charge_text(reader *r, const char *text) {
  r->text_bytes += text ? strlen(text) : 0;
  if (r->text_bytes <= TD_CONFIG_MAX_TEXT_BYTES) return TD_OK;
  return fail_on_line(r, event_line(r), "aliases expand to more than %s of text",
                      td_format_size(TD_CONFIG_MAX_TEXT_BYTES).text);
}

/* Adds a child after last, which is NULL for the first. */
static td_status append(reader *r, td_config *parent, const char *key, td_config **last) {
  int depth = 1;
  for (const td_config *above = parent->parent; above; above = above->parent) depth++;
  if (depth > TD_CONFIG_MAX_DEPTH)
    return fail_on_line(r, event_line(r), "values are nested more than %d deep",
                        TD_CONFIG_MAX_DEPTH);
  if (++r->nodes > TD_CONFIG_MAX_NODES)
    return fail_on_line(r, event_line(r), "there are more than %d values, with aliases expanded",
                        TD_CONFIG_MAX_NODES);
  TD_TRY(charge_text(r, key));
  td_config *node = TD_ARENA_NEW(r->arena, td_config, 1);
  if (!node) return td_out_of_memory(r->err, sizeof *node);
  *node = (td_config){.key = key,
                      .index = parent->count++,
                      .file = r->path,
                      .line = event_line(r),
                      .parent = parent};
  *(*last ? &(*last)->next : &parent->first) = node;
  *last = node;
  return TD_OK;
}

static td_status copy_value(reader *r, const td_config *from, td_config *to);

static td_status append_copy(reader *r, const td_config *child, td_config *to, td_config **last) {
  TD_TRY(append(r, to, child->key, last));
  TD_ASSERT(*last);
  (*last)->line = child->line;
  return copy_value(r, child, *last);
}

static td_status copy_value(reader *r, const td_config *from, td_config *to) {
  to->kind = from->kind;
  to->text = from->text;
  td_config *last = NULL;
  for (const td_config *child = from->first; child; child = child->next)
    TD_TRY(append_copy(r, child, to, &last));
  return charge_text(r, from->text);
}

static td_status read_alias(reader *r, td_config *node) {
  const char *name = (const char *)r->event.data.alias.anchor;
  for (size_t i = r->anchor_count; i-- > 0;)
    if (!strcmp(name, r->anchors[i].name)) return copy_value(r, r->anchors[i].node, node);
  return td_config_fail(node, r->err, "no anchor %s ends before this alias", td_quote(name).text);
}

static td_status read_scalar(reader *r, td_config *node) {
  TD_TRY(keep(r, r->event.data.scalar.value, r->event.data.scalar.length, &node->text));
  static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
  node->kind = TD_CONFIG_SCALAR;
  for (size_t i = 0; i < TD_COUNTOF(nulls); i++)
    if (r->event.data.scalar.plain_implicit && !strcmp(node->text, nulls[i]))
      node->kind = TD_CONFIG_NULL;
  return charge_text(r, node->text);
}

static td_status read_value(reader *r, td_config *node);

static td_status read_list(reader *r, td_config *list) {
  list->kind = TD_CONFIG_LIST;
  for (td_config *last = NULL;;) {
    TD_TRY(advance(r));
    if (r->event.type == YAML_SEQUENCE_END_EVENT) return TD_OK;
    TD_TRY(append(r, list, NULL, &last));
    TD_TRY(read_value(r, last));
  }
}

static int by_key_then_index(const void *a, const void *b) {
  const td_config *x = *(const td_config *const *)a, *y = *(const td_config *const *)b;
  int order = strcmp(x->key, y->key);
  return order ? order : (x->index > y->index) - (x->index < y->index);
}

/* The first own children were written in the map, and may not repeat a key. Those that were merged
 * in give way to earlier ones. */
static td_status settle_keys(reader *r, td_config *map, size_t own) {
  size_t count = map->count;
  const td_config **sorted = TD_ARENA_NEW(r->arena, const td_config *, count);
  bool *dropped = TD_ARENA_NEW(r->arena, bool, count);
  if (!sorted || !dropped) return td_out_of_memory(r->err, count * sizeof(void *));
  for (const td_config *child = map->first; child; child = child->next)
    sorted[child->index] = child;
  qsort(sorted, count, sizeof(void *), by_key_then_index);
  for (size_t i = 1; i < count; i++) {
    if (strcmp(sorted[i - 1]->key, sorted[i]->key) != 0) continue;
    if (sorted[i]->index < own)
      return td_config_fail(sorted[i], r->err, "this key is given twice, first on line %zu",
                            sorted[i - 1]->line);
    dropped[sorted[i]->index] = true;
    map->count--;
  }
  for (td_config *child = (td_config *)map->first; child; child = (td_config *)child->next)
    while (child->next && dropped[child->next->index]) child->next = child->next->next;
  return TD_OK;
}

static td_status merge(reader *r, const td_config *sources, td_config *map, td_config **last) {
  const td_config *source = sources->kind == TD_CONFIG_LIST ? sources->first : sources;
  for (; source; source = source->next) {
    TD_TRY(td_config_expect(source, TD_CONFIG_MAP, r->err));
    for (const td_config *child = source->first; child; child = child->next)
      TD_TRY(append_copy(r, child, map, last));
  }
  return TD_OK;
}

static td_status read_map(reader *r, td_config *map) {
  map->kind = TD_CONFIG_MAP;
  td_config *last = NULL, *sources = NULL;
  TD_TRY(advance(r));
  while (r->event.type != YAML_MAPPING_END_EVENT) {
    if (r->event.type != YAML_SCALAR_EVENT)
      return fail_on_line(r, event_line(r), "a key must be plain text");
    const char *key;
    TD_TRY(keep(r, r->event.data.scalar.value, r->event.data.scalar.length, &key));
    bool merges = r->event.data.scalar.plain_implicit && !strcmp(key, "<<");
    if (merges && sources)
      return fail_on_line(r, event_line(r), "<< is given twice; write <<: [*one, *other]");
    td_config aside = {.parent = map};
    TD_TRY(append(r, merges ? &aside : map, key, merges ? &sources : &last));
    td_config *value = merges ? sources : last;
    value->parent = map;
    TD_TRY(advance(r));
    TD_TRY(read_value(r, value));
    TD_TRY(advance(r));
  }
  size_t own = map->count;
  if (sources) TD_TRY(merge(r, sources, map, &last));
  return settle_keys(r, map, own);
}

/* Reads the value that the event at hand begins. */
static td_status read_value(reader *r, td_config *node) {
  const yaml_event_t *event = &r->event;
  if (event->type == YAML_ALIAS_EVENT) return read_alias(r, node);
  bool is_scalar = event->type == YAML_SCALAR_EVENT,
       is_list = event->type == YAML_SEQUENCE_START_EVENT;
  /* The three kinds of event begin with the same two members. */
  const char *name = (const char *)event->data.scalar.anchor,
             *tag = (const char *)event->data.scalar.tag;
  static const char standard[] = "tag:yaml.org,2002:";
  if (tag &&
      (strncmp(tag, standard, strlen(standard)) != 0 || !strcmp(tag, "tag:yaml.org,2002:binary")))
    return td_config_fail(node, r->err,
                          "the tag %s is not supported; put quotes around text that begins with !",
                          td_quote(tag).text);
  if (name) TD_TRY(keep(r, name, strlen(name), &name));
  TD_TRY(is_scalar ? read_scalar(r, node) : is_list ? read_list(r, node) : read_map(r, node));
  if (!name) return TD_OK;
  if (r->anchor_count == TD_CONFIG_MAX_ANCHORS)
    return fail_on_line(r, node->line, "there are more than %d anchors", TD_CONFIG_MAX_ANCHORS);
  r->anchors[r->anchor_count++] = (anchor){name, node};
  return TD_OK;
}

/* libyaml takes quadratic time over these, before it gives any event. */
static td_status refuse_tag_directives(const reader *r) {
  yaml_parser_t scanner;
  if (!yaml_parser_initialize(&scanner)) return td_out_of_memory(r->err, sizeof scanner);
  yaml_parser_set_input_string(&scanner, r->bytes, r->length);
  size_t line = 0;
  int depth = 0;
  bool ended = false;
  for (yaml_token_t token; !ended && yaml_parser_scan(&scanner, &token);
       yaml_token_delete(&token)) {
    yaml_token_type_t type = token.type;
    depth += type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
    depth -= depth && (type == YAML_FLOW_SEQUENCE_END_TOKEN || type == YAML_FLOW_MAPPING_END_TOKEN);
    if (type == YAML_TAG_DIRECTIVE_TOKEN) line = token.start_mark.line + 1;
    ended = line || type == YAML_STREAM_END_TOKEN || depth > TD_CONFIG_MAX_DEPTH + 1;
  }
  yaml_parser_delete(&scanner);
  return line ? fail_on_line(r, line, "%%TAG is not supported") : TD_OK;
}

/* Empty documents, as a --- at the end makes, do not count. */
static td_status read_stream(reader *r, const td_config **out_root) {
  const td_config *root = NULL;
  TD_TRY(refuse_tag_directives(r));
  TD_TRY(advance(r));
  TD_TRY(advance(r));
  while (r->event.type != YAML_STREAM_END_EVENT) {
    TD_TRY(advance(r));
    td_config above = {0}, *document = NULL;
    TD_TRY(append(r, &above, NULL, &document));
    document->parent = NULL;
    TD_TRY(read_value(r, document));
    if (document->kind != TD_CONFIG_NULL) {
      if (root) return td_config_fail(document, r->err, "a second document begins; remove the ---");
      root = document;
    }
    TD_TRY(advance(r));
    TD_TRY(advance(r));
  }
  if (!root) return fail_on_line(r, 1, "the file has no settings");
  *out_root = root;
  return td_config_expect(root, TD_CONFIG_MAP, r->err);
}

static td_status check_length(const char *path, size_t length, td_error *err) {
  if (length <= TD_CONFIG_MAX_FILE_BYTES) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is longer than %s", td_quote(path).text,
                 td_format_size(TD_CONFIG_MAX_FILE_BYTES).text);
}

td_status td_config_parse(const char *path, const void *bytes, size_t length, td_arena *arena,
                          const td_config **out_root, td_error *err) {
  TD_TRY(check_length(path, length, err));
  reader r = {.bytes = bytes, .length = length, .arena = arena, .err = err};
  TD_TRY(keep(&r, path, strlen(path), &r.path));
  if (!yaml_parser_initialize(&r.yaml)) return td_out_of_memory(err, sizeof r.yaml);
  yaml_parser_set_input_string(&r.yaml, bytes, length);
  td_status status = read_stream(&r, out_root);
  yaml_event_delete(&r.event);
  yaml_parser_delete(&r.yaml);
  return status;
}

td_status td_config_read_bytes(const char *path, td_arena *arena, const char **out_bytes,
                               size_t *out_length, td_error *err) {
  char *bytes = malloc(TD_CONFIG_MAX_FILE_BYTES + 1);
  if (!bytes) return td_out_of_memory(err, TD_CONFIG_MAX_FILE_BYTES);
  FILE *file = strcmp(path, "-") != 0 ? fopen(path, "re") : stdin;
  *out_length = file ? fread(bytes, 1, TD_CONFIG_MAX_FILE_BYTES + 1, file) : 0;
  td_status status = !file || ferror(file) ? td_fail(err, TD_INVALID_ARGUMENT, "cannot read %s: %s",
                                                     td_quote(path).text, strerror(errno))
                                           : check_length(path, *out_length, err);
  if (status == TD_OK) status = copy_bytes(bytes, *out_length, arena, out_bytes, err);
  if (file && file != stdin) fclose(file);
  free(bytes);
  return status;
}

td_status td_config_read(const char *path, td_arena *arena, const td_config **out_root,
                         td_error *err) {
  const char *bytes;
  size_t length;
  TD_TRY(td_config_read_bytes(path, arena, &bytes, &length, err));
  return td_config_parse(path, bytes, length, arena, out_root, err);
}
