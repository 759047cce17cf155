/* A case is put together in a scratch arena, with its strings still in the JSON, and then copied.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/fuzz/case.h"
#include "client/cli/fuzz/literals.h"
#include "kernels/base/text.h"

#define LARGEST_FILE (256 * TD_MIB)

/* Runs call, and puts a key in front of its message. */
#define TRY_AT(call, ...)                                    \
  do {                                                       \
    td_status status_ = (call);                              \
    if (status_ != TD_OK) td_error_prefix(err, __VA_ARGS__); \
    if (status_ != TD_OK) return status_;                    \
  } while (0)

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef td_status item_reader(json_t *json, td_arena *arena, void *out_item, td_error *err);

static td_status check_object(json_t *json, const char *const *known, td_error *err) {
  if (!json_is_object(json)) return td_refuse_json(json, "an object", err);
  for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
    const char *key = json_object_iter_key(at), *nearest = known[0];
    for (const char *const *name = known; *name; name++)
      if (td_edit_distance(key, *name) < td_edit_distance(key, nearest)) nearest = *name;
    if (strcmp(key, nearest) != 0)
      return td_fail(err, TD_INVALID_ARGUMENT, "unknown key %s; the nearest is '%s'",
                     td_quote(key).text, nearest);
  }
  return TD_OK;
}

static td_status read_text(const json_t *object, const char *key, bool required,
                           const char **out_text, td_error *err) {
  const json_t *json = json_object_get(object, key);
  *out_text = json_string_value(json);
  if (!*out_text && (json || required)) TRY_AT(td_refuse_json(json, "a string", err), "%s", key);
  return TD_OK;
}

static td_status read_list(const json_t *json, const char *key, td_arena *arena, size_t item_bytes,
                           item_reader *read, void *out_items, size_t *out_count, td_error *err) {
  if (!json_is_array(json)) TRY_AT(td_refuse_json(json, "a list", err), "%s", key);
  size_t count = *out_count = json_array_size(json);
  if (count > TD_MAX_NODES)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s: has %zu items, and the limit is %d", key, count,
                   TD_MAX_NODES);
  char *items = td_arena_alloc(arena, count, item_bytes);
  if (!items) return td_out_of_memory(err, count * item_bytes);
  memcpy(out_items, &items, sizeof items);
  for (size_t i = 0; i < count; i++)
    TRY_AT(read(json_array_get(json, i), arena, items + i * item_bytes, err), "%s[%zu]", key, i);
  return TD_OK;
}

#define READ_LIST(object, key, read, items, count)                                             \
  read_list(json_object_get((object), (key)), (key), arena, sizeof *(items), (read), &(items), \
            &(count), err)

static td_status read_id(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  (void)arena;
  json_int_t id = json_is_integer(json) ? json_integer_value(json) : -1;
  if (id < 0 || id >= TD_NO_VALUE) return td_refuse_json(json, "the number of a value", err);
  *(td_value_id *)out_item = (td_value_id)id;
  return TD_OK;
}

static td_status read_extent(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  (void)arena;
  *(int64_t *)out_item = json_integer_value(json);
  return json_is_integer(json) ? TD_OK : td_refuse_json(json, "an integer", err);
}

static td_status read_scalar(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  (void)arena;
  return td_read_number(json, out_item, err);
}

static td_status read_contract(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  (void)arena;
  if (!json_is_string(json)) return td_refuse_json(json, "a string", err);
  return td_contract_parse(json_string_value(json), out_item, err);
}

static td_status read_values(const json_t *json, td_arena *arena, td_operand *tensor,
                             td_error *err) {
  const td_type *type = &tensor->type;
  td_dtype part = td_part_dtype(type->dtype);
  size_t size = td_dtype_size(part), count = td_type_bytes(type) / size;
  if (!json_is_array(json)) TRY_AT(td_refuse_json(json, "a flat list", err), "values");
  if (json_array_size(json) != count)
    return td_fail(err, TD_INVALID_ARGUMENT, "values: has %zu items, and shape %s needs %zu",
                   json_array_size(json), td_format_shape(&type->shape).text, count);
  char *elements = td_arena_alloc(arena, count, size);
  if (!elements) return td_out_of_memory(err, count * size);
  for (size_t i = 0; i < count; i++) {
    td_element element;
    TRY_AT(td_read_element(json_array_get(json, i), part, &element, err), "values[%zu]", i);
    memcpy(elements + i * size, element.bytes, size);
  }
  tensor->constant = elements;
  return TD_OK;
}

static td_status read_weak(const json_t *json, td_scalar *out_number, td_error *err) {
  if (json_array_size(json) != 2) return td_read_number(json, out_number, err);
  td_element parts[2];
  for (size_t i = 0; i < 2; i++)
    TD_TRY(td_read_element(json_array_get(json, i), TD_F64, &parts[i], err));
  *out_number =
      td_scalar_complex(td_scalar_read(TD_F64, &parts[0]).f, td_scalar_read(TD_F64, &parts[1]).f);
  return TD_OK;
}

static td_status read_input(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  td_operand *operand = &((td_program_input *)out_item)->operand;
  operand->weak = !json_is_object(json);
  if (operand->weak) return read_weak(json, &operand->scalar, err);
  const char *name;
  td_dtype dtype;
  const int64_t *extents = NULL;
  size_t rank = 0;
  TD_TRY(check_object(json, KEYS("dtype", "shape", "values"), err));
  TD_TRY(read_text(json, "dtype", true, &name, err));
  TRY_AT(td_dtype_parse(name, &dtype, err), "dtype");
  TD_TRY(READ_LIST(json, "shape", read_extent, extents, rank));
  TRY_AT(td_type_make(dtype, extents, rank, &operand->type, err), "shape");
  return read_values(json_object_get(json, "values"), arena, operand, err);
}

static td_status read_attr(json_t *json, td_arena *arena, td_attr *attr, td_error *err) {
  td_quoted key = td_quote(attr->name);
  if (json_is_array(json)) {
    attr->form = TD_VALUE_LIST;
    return read_list(json, key.text, arena, sizeof(td_scalar), read_scalar, &attr->list,
                     &attr->list_count, err);
  }
  if ((attr->string = json_string_value(json))) {
    attr->form = TD_VALUE_STRING;
    return TD_OK;
  }
  if (json_is_object(json)) {
    TRY_AT(check_object(json, KEYS("number"), err), "%s", key.text);
    json = json_object_get(json, "number");
  }
  TRY_AT(td_read_number(json, &attr->scalar, err), "%s", key.text);
  return TD_OK;
}

static td_status read_attrs(json_t *json, td_arena *arena, td_node *node, td_error *err) {
  if (!json_is_object(json)) return td_refuse_json(json, "an object", err);
  td_attr *attr = TD_ARENA_NEW(arena, td_attr, json_object_size(json));
  if (!attr) return td_out_of_memory(err, json_object_size(json) * sizeof *attr);
  node->attrs = attr;
  node->attr_count = json_object_size(json);
  for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at), attr++) {
    attr->name = json_object_iter_key(at);
    TD_TRY(read_attr(json_object_iter_value(at), arena, attr, err));
  }
  return TD_OK;
}

static td_status read_node(json_t *json, td_arena *arena, void *out_item, td_error *err) {
  td_node *node = out_item;
  TD_TRY(check_object(json, KEYS("op", "inputs", "attrs"), err));
  TD_TRY(read_text(json, "op", true, &node->op, err));
  TD_TRY(READ_LIST(json, "inputs", read_id, node->inputs, node->input_count));
  json_t *attrs = json_object_get(json, "attrs");
  if (attrs) TRY_AT(read_attrs(attrs, arena, node, err), "attrs");
  return TD_OK;
}

static td_status read_error(json_t *json, td_case_error *error, td_error *err) {
  const char *code, *reason;
  TD_TRY(check_object(json, KEYS("code", "reason", "flaw", "mention"), err));
  TD_TRY(read_text(json, "code", true, &code, err));
  TD_TRY(read_text(json, "reason", true, &reason, err));
  TD_TRY(read_text(json, "flaw", true, &error->flaw, err));
  TD_TRY(read_text(json, "mention", false, &error->mention, err));
  for (td_status each = TD_CANCELLED; each <= TD_UNAUTHENTICATED; each++)
    if (!strcmp(code, td_status_name(each))) error->code = each;
  if (error->code == TD_OK)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "code: %s is not the code of an error, as INVALID_ARGUMENT is",
                   td_quote(code).text);
  for (error->reason = 0; error->reason < TD_REASON_COUNT; error->reason++)
    if (!strcmp(reason, td_reason_name(error->reason))) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "reason: %s is not a reason, as BAD_REQUEST is",
                 td_quote(reason).text);
}

static td_status read_count(const json_t *object, const char *key, uint64_t *out_count,
                            td_error *err) {
  const json_t *json = json_object_get(object, key);
  td_element element = {{0}};
  if (json && td_read_element(json, TD_U64, &element, err) != TD_OK)
    TRY_AT(td_refuse_json(json, "a whole number from 0", err), "%s", key);
  memcpy(out_count, element.bytes, sizeof *out_count);
  return TD_OK;
}

static td_status read_case(json_t *json, td_arena *arena, td_case *c, td_error *err) {
  td_program *program = &c->program;
  if (!json_is_object(json)) TRY_AT(td_refuse_json(json, "an object", err), "the case");
  /* First, since a later version may have other keys. */
  const json_t *version = json_object_get(json, "version");
  if (version && json_integer_value(version) != TD_CASE_VERSION)
    TRY_AT(td_refuse_json(version, "the integer 1 for this tensorctl", err), "version");
  TD_TRY(check_object(json,
                      KEYS("version", "seed", "index", "device", "note", "inputs", "nodes",
                           "outputs", "require", "error"),
                      err));
  TD_TRY(read_count(json, "seed", &c->seed, err));
  TD_TRY(read_count(json, "index", &c->index, err));
  TD_TRY(read_text(json, "device", false, &c->device, err));
  TD_TRY(read_text(json, "note", false, &c->note, err));
  TD_TRY(READ_LIST(json, "inputs", read_input, program->inputs, program->input_count));
  TD_TRY(READ_LIST(json, "nodes", read_node, program->nodes, program->node_count));
  TD_TRY(READ_LIST(json, "outputs", read_id, program->outputs, program->output_count));

  const td_contract *contracts = NULL;
  size_t count = 0;
  if (json_object_get(json, "require"))
    TD_TRY(READ_LIST(json, "require", read_contract, contracts, count));
  for (size_t i = 0; contracts && i < count; i++) program->require |= contracts[i];
  json_t *error = json_object_get(json, "error");
  if (error) TRY_AT(read_error(error, &c->error, err), "error");
  return TD_OK;
}

static td_status parse_utf8(const char *text, size_t length, td_case *out_case, td_error *err) {
  if (length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
    text += 3;
    length -= 3;
  }
  if (!length) return td_fail(err, TD_INVALID_ARGUMENT, "the file is empty");
  if (memchr(text, 0, TD_MIN(length, 4)))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the file is not text, or is UTF-16 with no byte order mark; save it as UTF-8");
  json_error_t problem;
  json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES, &problem);
  if (!json) {
    for (char *c = problem.text; *c; c++)
      if (*c < ' ' || *c > '~') *c = '?';
    return td_fail(err, TD_INVALID_ARGUMENT, "line %d, column %d: not JSON in UTF-8: %s",
                   problem.line, problem.column, problem.text);
  }
  td_case scratch;
  td_case_init(&scratch);
  td_status status = read_case(json, &scratch.arena, &scratch, err);
  if (status == TD_OK) status = td_case_copy(&scratch, out_case, err);
  td_case_free(&scratch);
  json_decref(json);
  return status;
}

/* What is not ASCII can be only in a string, where JSON spells it by its UTF-16 units. */
static td_status parse_utf16(const uint8_t *bytes, size_t length, bool big_endian,
                             td_case *out_case, td_error *err) {
  if (length % 2)
    return td_fail(err, TD_INVALID_ARGUMENT, "the file is UTF-16, and ends in half a character");
  td_text text = {0};
  for (size_t i = 0; i < length; i += 2) {
    unsigned unit = (unsigned)bytes[i + !big_endian] << 8 | bytes[i + big_endian];
    if (unit < 0x80)
      td_text_append(&text, &(char){(char)unit}, 1);
    else
      td_text_printf(&text, "\\u%04x", unit);
  }
  td_status status = text.failed ? td_out_of_memory(err, length)
                                 : parse_utf8(text.data, text.length, out_case, err);
  td_text_free(&text);
  return status;
}

td_status td_case_parse(const char *text, size_t length, td_case *out_case, td_error *err) {
  td_case_init(out_case);
  bool big_endian = length >= 2 && !memcmp(text, "\xfe\xff", 2);
  if (big_endian || (length >= 2 && !memcmp(text, "\xff\xfe", 2)))
    return parse_utf16((const uint8_t *)text + 2, length - 2, big_endian, out_case, err);
  return parse_utf8(text, length, out_case, err);
}

static td_status read_file(const char *path, td_text *text, td_error *err) {
  FILE *file = fopen(path, "rbe");
  if (!file) return td_fail(err, TD_INVALID_ARGUMENT, "cannot open it: %s", strerror(errno));
  char block[16384];
  size_t count = sizeof block;
  while (count == sizeof block && !text->failed && text->length <= LARGEST_FILE) {
    count = fread(block, 1, sizeof block, file);
    td_text_append(text, block, count);
  }
  int cause = ferror(file) ? errno : 0;
  fclose(file);
  if (cause) return td_fail(err, TD_INVALID_ARGUMENT, "cannot read it: %s", strerror(cause));
  if (text->failed) return td_out_of_memory(err, text->length + sizeof block);
  if (text->length <= LARGEST_FILE) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "a case may have at most %s",
                 td_format_size(LARGEST_FILE).text);
}

td_status td_case_load(const char *path, td_case *out_case, td_error *err) {
  td_case_init(out_case);
  td_text text = {0};
  td_status status = read_file(path, &text, err);
  if (status == TD_OK) status = td_case_parse(text.data, text.length, out_case, err);
  td_text_free(&text);
  if (status != TD_OK) td_error_prefix(err, "%s", path);
  return status;
}
