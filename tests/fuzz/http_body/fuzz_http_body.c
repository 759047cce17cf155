/* Reads the body of a request to run a model, whose JSON ends at the first bar. What passes is
 * printed and read again, and must give the same. What Jansson takes must be well-formed here too.
 */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "proto/json/writer.h"
#include "server/inference/json_request.h"
#include "server/inference/json_tensor.h"

static void check_string(const char *text) {
  td_text printed = {0};
  td_json_put_string(&printed, text);
  json_t *value = json_loads(printed.data, JSON_DECODE_ANY, NULL);
  TD_ASSERT(value && !strcmp(json_string_value(value), text));
  json_decref(value);
  td_text_free(&printed);
}

static void check_tensor(const td_type *type, const char *data, td_arena *arena) {
  size_t count = (size_t)td_shape_count(&type->shape), size = td_dtype_size(type->dtype);
  td_text printed = {0};
  td_json_put(&printed, "[");
  td_json_put_elements(&printed, type->dtype, data, count);
  td_json_put(&printed, "]");
  td_json json;
  td_error err;
  const void *again;
  TD_ASSERT(td_json_open(&json, printed.data, printed.length, arena, &err) == TD_OK);
  TD_ASSERT(td_json_read_tensor(&json, type, &again) == TD_OK);
  for (size_t i = 0; i < count; i++) {
    td_scalar a = td_scalar_read(type->dtype, data + i * size);
    td_scalar b = td_scalar_read(type->dtype, (const char *)again + i * size);
    TD_ASSERT(a.u == b.u || (a.kind == TD_KIND_FLOAT && isnan(a.f) && isnan(b.f)));
  }
  td_text_free(&printed);
}

static void compare_with_jansson(const char *text, size_t bytes) {
  json_t *value = memchr(text, 0, bytes) ? NULL : json_loadb(text, bytes, 0, NULL);
  if (!value) return;
  json_decref(value);
  td_json json;
  td_error err;
  TD_ASSERT(td_json_open(&json, text, bytes, NULL, &err) == TD_OK);
  if (td_json_skip(&json, NULL, NULL) == TD_OK)
    TD_ASSERT(td_json_close(&json) == TD_OK);
  else
    TD_ASSERT(json.depth > TD_JSON_MAX_DEPTH);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  const uint8_t *bar = memchr(data, '|', bytes);
  size_t json_bytes = bar ? (size_t)(bar - data) : bytes;
  compare_with_jansson((const char *)data, json_bytes);

  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_infer_request request = {0};
  td_error err = {0};
  if (td_json_read_request((td_span){data, bytes}, json_bytes, &arena, &request, &err) == TD_OK) {
    TD_ASSERT(arena.taken <= 16 * TD_KIB + 64 * bytes);
    if (request.id) check_string(request.id);
    for (size_t i = 0; i < request.wish_count; i++) check_string(request.wishes[i].name);
    for (size_t i = 0; i < request.input_count; i++) {
      check_string(request.inputs[i].name);
      check_tensor(&request.inputs[i].type, request.sources[i].data, &arena);
    }
  } else {
    TD_ASSERT(err.text[0] && err.reason != TD_REASON_OUT_OF_MEMORY);
  }
  td_arena_free(&arena);
  return 0;
}
