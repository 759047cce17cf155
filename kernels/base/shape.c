#include "kernels/base/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* One loop for the extents and the zeros after them: GCC would copy and clear them apart with
 * instructions that are slow to start. extents may be the shape's own. */
static void set_shape(td_shape *shape, const int64_t *extents, size_t rank) {
  shape->rank = (int)rank;
#pragma GCC unroll 16
  for (size_t i = 0; i < TD_MAX_RANK; i++) shape->extents[i] = i < rank ? extents[i] : 0;
}

static td_shape_text format_extents(const int64_t *extents, size_t rank) {
  td_shape shape;
  set_shape(&shape, extents, rank);
  return td_format_shape(&shape);
}

td_status td_type_make(td_dtype dtype, const int64_t *extents, size_t rank, td_type *out_type,
                       td_error *err) {
  if (rank > TD_MAX_RANK)
    return td_fail(err, TD_INVALID_ARGUMENT, "rank %zu is over the limit of %d", rank, TD_MAX_RANK);

  int64_t bytes = (int64_t)td_dtype_size(dtype);
  for (size_t i = 0; i < rank; i++) {
    if (extents[i] < 0)
      return td_fail(err, TD_INVALID_ARGUMENT, "shape %s has a negative extent",
                     format_extents(extents, rank).text);
    if (extents[i] && __builtin_mul_overflow(bytes, extents[i], &bytes))
      return td_fail(err, TD_INVALID_ARGUMENT, "the size of shape %s in %s overflows 64 bits",
                     format_extents(extents, rank).text, td_dtype_name(dtype));
  }
  out_type->dtype = dtype;
  set_shape(&out_type->shape, extents, rank);
  return TD_OK;
}

int64_t td_shape_count(const td_shape *shape) {
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++) count *= shape->extents[i];
  return count;
}

bool td_shape_equal(const td_shape *a, const td_shape *b) {
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++)
    if (a->extents[i] != b->extents[i]) return false;
  return true;
}

void td_dense_strides(const td_shape *shape, int64_t out_strides[TD_MAX_RANK]) {
  int64_t stride = 1;
  for (int i = shape->rank - 1; i >= 0; i--) {
    out_strides[i] = stride;
    stride *= shape->extents[i];
  }
}

td_status td_shape_broadcast(const td_shape *a, const td_shape *b, td_shape *out_shape,
                             td_error *err) {
  td_shape shape = {.rank = TD_MAX(a->rank, b->rank)};
  for (int back = 1; back <= shape.rank; back++) {
    int64_t x = back <= a->rank ? a->extents[a->rank - back] : 1;
    int64_t y = back <= b->rank ? b->extents[b->rank - back] : 1;
    if (x != y && x != 1 && y != 1)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "shapes %s and %s do not broadcast (%" PRId64 " against %" PRId64 ")",
                     td_format_shape(a).text, td_format_shape(b).text, x, y);
    shape.extents[shape.rank - back] = x == 1 ? y : x;
  }
  *out_shape = shape;
  return TD_OK;
}

td_shape_text td_format_shape(const td_shape *shape) {
  td_shape_text out = {"["};
  size_t used = 1;
  for (int i = 0; i < shape->rank; i++)
    used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, i ? "," : "",
                             shape->extents[i]);
  out.text[used] = ']';
  return out;
}

td_type_text td_format_type(const td_type *type) {
  td_type_text out;
  snprintf(out.text, sizeof out.text, "%s%s", td_dtype_name(type->dtype),
           td_format_shape(&type->shape).text);
  return out;
}
