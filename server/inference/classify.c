#include "server/inference/classify.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  uint64_t key; /* In the order of the values. */
  size_t index;
} candidate;

typedef struct {
  char text[DBL_MAX_10_EXP + 40];
  size_t length;
  const char *label; /* Or NULL. */
} class_text;

static uint64_t key_of(td_scalar value) {
  const uint64_t sign = UINT64_C(1) << 63;
  if (value.kind == TD_KIND_UNSIGNED) return value.u;
  if (value.kind != TD_KIND_FLOAT) return value.u ^ sign;
  if (value.f == 0) return sign;
  if (isnan(value.f)) return 0;
  return value.u & sign ? ~value.u : value.u | sign;
}

static bool is_worse(candidate a, candidate b) {
  return a.key != b.key ? a.key < b.key : a.index > b.index;
}

/* Puts item in the place of the heap's root, which is its worst. */
static void replace_root(candidate *heap, size_t count, candidate item) {
  size_t at = 0;
  for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
    if (child + 1 < count && is_worse(heap[child + 1], heap[child])) child++;
    if (!is_worse(heap[child], item)) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

/* Leaves the best first. count is at least 1, and at most width. */
static void rank(td_dtype dtype, const char *row, size_t width, candidate *best, size_t count) {
  for (size_t i = 0; i < count; i++) best[i] = (candidate){0, SIZE_MAX};
  for (size_t i = 0; i < width; i++) {
    candidate item = {key_of(td_scalar_read(dtype, row + i * td_dtype_size(dtype))), i};
    if (is_worse(best[0], item)) replace_root(best, count, item);
  }
  while (--count) {
    candidate worst = best[0];
    replace_root(best, count, best[count]);
    best[count] = worst;
  }
}

static class_text format_class(const td_model_port *port, td_dtype dtype, const char *row,
                               size_t index) {
  td_scalar value = td_scalar_read(dtype, row + index * td_dtype_size(dtype));
  class_text out;
  out.label = index < port->label_count && *port->labels[index] ? port->labels[index] : NULL;
  const char *colon = out.label ? ":" : "";
  out.length = (size_t)(value.kind == TD_KIND_FLOAT
                            ? snprintf(out.text, sizeof out.text, "%f:%zu%s", value.f, index, colon)
                            : snprintf(out.text, sizeof out.text, "%s:%zu%s",
                                       td_format_scalar(value).text, index, colon));
  return out;
}

/* Returns the element's size. With no place for it, it only measures. */
static size_t write_class(const class_text *text, char *out) {
  size_t label_length = text->label ? strlen(text->label) : 0;
  uint32_t length = (uint32_t)(text->length + label_length);
  if (out) {
    memcpy(out, &length, sizeof length);
    memcpy(out + sizeof length, text->text, text->length);
    if (text->label) memcpy(out + sizeof length + text->length, text->label, label_length);
  }
  return sizeof length + length;
}

td_status td_classify(td_exchange *exchange, const td_model_port *port, uint64_t classes,
                      td_infer_result *result, td_error *err) {
  td_dtype dtype = result->type.dtype;
  if (dtype == TD_BOOL) return td_fail(err, TD_INVALID_ARGUMENT, "BOOL has no classification");
  const td_shape *shape = &result->type.shape;
  bool batched = exchange->model->max_batch_size > 0 && shape->rank > 0;
  size_t rows = batched ? (size_t)shape->extents[0] : 1;
  size_t width = rows ? (size_t)td_shape_count(shape) / rows : 0, count = TD_MIN(classes, width);
  size_t row_bytes = width * td_dtype_size(dtype), total = rows * count, bytes = 0;
  TD_TRY(td_exchange_check_reply(exchange, total * (sizeof(uint32_t) + strlen("0:0")), "", err));

  candidate *best = TD_ARENA_NEW(&exchange->arena, candidate, total);
  if (!best) return td_out_of_memory(err, total * sizeof *best);
  const char *data = result->data;
  for (size_t i = 0; count && i < rows; i++)
    rank(dtype, data + i * row_bytes, width, best + i * count, count);
  for (size_t i = 0; i < total; i++) {
    class_text text = format_class(port, dtype, data + i / count * row_bytes, best[i].index);
    bytes += write_class(&text, NULL);
    TD_TRY(td_exchange_check_reply(exchange, bytes, "", err));
  }
  char *out = td_arena_alloc(&exchange->arena, bytes, 1);
  if (!out) return td_out_of_memory(err, bytes);
  for (size_t i = 0, at = 0; i < total; i++) {
    class_text text = format_class(port, dtype, data + i / count * row_bytes, best[i].index);
    at += write_class(&text, out + at);
  }
  result->type.shape =
      batched ? (td_shape){2, {(int64_t)rows, (int64_t)count}} : (td_shape){1, {(int64_t)count}};
  result->is_text = true;
  result->data = out;
  result->bytes = bytes;
  return TD_OK;
}
