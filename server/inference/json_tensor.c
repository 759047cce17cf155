#include "server/inference/json_tensor.h"

#include <string.h>

typedef struct {
  const td_type *type;
  char *data;
  size_t room, count; /* Elements past room are only counted. */
  bool misnested;
  size_t odd_start, odd_count; /* Of the first list that does not fit the shape. */
} filler;

/* Some writers, such as protobuf's, put in quotes the numbers that JSON lacks or JavaScript rounds.
 */
static bool take_quoted(td_json *json, td_decimal *out_number) {
  if (!td_decimal_scan(json->at + 1, json->end, out_number)) return false;
  const char *quote = json->at + 1 + out_number->length;
  if (quote == json->end || *quote != '"') return false;
  json->at = quote + 1;
  return true;
}

static td_status read_element(td_json *json, char first, filler *f) {
  td_dtype dtype = f->type->dtype;
  td_element spare;
  void *out = f->count < f->room ? f->data + f->count * td_dtype_size(dtype) : (void *)spare.bytes;
  if (dtype == TD_BOOL && (first < '0' || first > '9')) {
    *(uint8_t *)out = first == 't';
    if (td_json_take(json, "true") || td_json_take(json, "false")) return TD_OK;
    return td_json_refuse(json, "a BOOL", "true or false");
  }
  td_decimal number;
  if (first != '"' || !take_quoted(json, &number))
    TD_TRY(td_json_number(json, "an element", &number));
  if (td_decimal_store(&number, dtype, out)) return TD_OK;
  return td_fail(json->err, TD_INVALID_ARGUMENT,
                 "element %zu: %s is not a whole number that %s holds", f->count,
                 td_quote_bytes(number.text, number.length).text, td_dtypes[dtype].protocol_name);
}

/* Whether it is all that lies under some index of the first axes. So a list may leave out the
 * brackets of an axis, but rows cannot be ragged or transposed. */
static bool is_block(const td_shape *shape, size_t start, size_t count) {
  size_t block = 1;
  for (int axis = shape->rank; block != count && axis--;) block *= (size_t)shape->extents[axis];
  return block == count && (!count || start % count == 0);
}

static td_status read_item(td_json *json, const char *key, void *context) {
  (void)key;
  filler *f = context;
  size_t start = f->count;
  char first = td_json_peek(json);
  if (first != '[') {
    TD_TRY(read_element(json, first, f));
    f->count++;
    return TD_OK;
  }
  TD_TRY(td_json_list(json, "data", read_item, f));
  if (f->misnested || is_block(&f->type->shape, start, f->count - start)) return TD_OK;
  f->misnested = true;
  f->odd_start = start;
  f->odd_count = f->count - start;
  return TD_OK;
}

td_status td_json_read_tensor(td_json *json, const td_type *type, const void **out_data) {
  size_t count = (size_t)td_shape_count(&type->shape);
  /* An element takes two bytes at least, so a shape that the text cannot fill gets no memory. */
  filler f = {type, .room = count <= (size_t)(json->end - json->at + 1) / 2 ? count : 0};
  *out_data = f.data = td_arena_alloc(json->arena, f.room, td_dtype_size(type->dtype));
  if (!f.data) return td_out_of_memory(json->err, td_type_bytes(type));
  TD_TRY(read_item(json, NULL, &f));
  TD_TRY(td_infer_check_count(type, f.count, json->err));
  if (!f.misnested) return TD_OK;
  return td_fail(json->err, TD_INVALID_ARGUMENT,
                 "the data is not nested as the shape %s is: a list of %zu starts at element %zu",
                 td_format_shape(&type->shape).text, f.odd_count, f.odd_start);
}
