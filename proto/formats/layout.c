#include "proto/formats/layout.h"

#include <stdlib.h>
#include <string.h>

/* data needs no alignment. The parts of a complex number keep their order. */
static void swap_bytes(char *data, size_t bytes, td_dtype dtype) {
  size_t size = td_dtype_size(td_part_dtype(dtype));
#define SWAP(bits)                                                   \
  for (size_t i = 0; size == bits / 8 && i < bytes; i += bits / 8) { \
    uint##bits##_t element;                                          \
    memcpy(&element, data + i, sizeof element);                      \
    element = __builtin_bswap##bits(element);                        \
    memcpy(data + i, &element, sizeof element);                      \
  }
  SWAP(16)
  SWAP(32)
  SWAP(64)
#undef SWAP
}

/* Constant sizes turn each memcpy into one move. */
static inline void copy_element(char *to, const char *from, size_t size) {
  switch (size) {
    case 1: *to = *from; break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, size);
  }
}

/* Moves element (row, column) from row + column * from_stride to row * to_stride + column, in
 * tiles that keep both sides in the cache. */
static void transpose(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t rows, int64_t columns, size_t size) {
  enum { TILE = 32 };
  for (int64_t top = 0; top < rows; top += TILE)
    for (int64_t left = 0; left < columns; left += TILE)
      for (int64_t row = top; row < TD_MIN(top + TILE, rows); row++)
        for (int64_t column = left; column < TD_MIN(left + TILE, columns); column++)
          copy_element(to + (size_t)(row * to_stride + column) * size,
                       from + (size_t)(row + column * from_stride) * size, size);
}

/* The first and last axes are transposed once for each position of the axes between them. */
static void to_row_major(char *to, const char *from, const td_type *type) {
  const td_shape *shape = &type->shape;
  size_t size = td_dtype_size(type->dtype);
  int last = shape->rank - 1;
  int64_t rows = shape->extents[0], columns = shape->extents[last];
  int64_t planes = td_shape_count(shape) / rows / columns;
  for (int64_t plane = 0; plane < planes; plane++) {
    int64_t reversed = 0, rest = plane;
    for (int axis = last - 1; axis > 0; axis--) {
      reversed = reversed * shape->extents[axis] + rest % shape->extents[axis];
      rest /= shape->extents[axis];
    }
    transpose(to + (size_t)(plane * columns) * size, planes * columns,
              from + (size_t)(reversed * rows) * size, planes * rows, rows, columns, size);
  }
}

static td_status load_turned(const td_layout *layout, td_source *source, char **out_data,
                             td_error *err) {
  size_t bytes = td_type_bytes(&layout->type);
  char *data;
  TD_TRY(td_source_require_end(source, layout->source_end, err));
  TD_TRY(td_source_take(source, layout->offset, bytes, &data, err));
  if (layout->big_endian) swap_bytes(data, bytes, layout->type.dtype);
  *out_data = malloc(bytes);
  if (*out_data) to_row_major(*out_data, data, &layout->type);
  free(data);
  return *out_data ? TD_OK : td_out_of_memory(err, bytes);
}

/* Reads whole elements, from the byte at start of the tensor. */
static td_status read_elements(const td_layout *layout, td_source *source, uint64_t start,
                               void *out, size_t bytes, td_error *err) {
  TD_TRY(td_source_pass(source, layout->offset + start, bytes, out, layout->source_end, err));
  if (layout->big_endian) swap_bytes(out, bytes, layout->type.dtype);
  return TD_OK;
}

static td_status read_in_order(const td_layout *layout, td_source *source, td_layout_cursor *cursor,
                               char *out, size_t bytes, td_error *err) {
  size_t size = td_dtype_size(layout->type.dtype), given = cursor->done % size;
  size_t head = given ? TD_MIN(size - given, bytes) : 0, tail = (bytes - head) % size;
  memcpy(out, cursor->split.bytes + given, head);
  TD_TRY(read_elements(layout, source, cursor->done + head, out + head, bytes - head - tail, err));
  if (tail) {
    TD_TRY(read_elements(layout, source, cursor->done + bytes - tail, &cursor->split, size, err));
    memcpy(out + bytes - tail, cursor->split.bytes, tail);
  }
  if (cursor->done + bytes < td_type_bytes(&layout->type)) return TD_OK;
  return td_source_pass_rest(source, layout->source_end, err);
}

td_status td_layout_read(const td_layout *layout, td_source *source, td_layout_cursor *cursor,
                         void *out, size_t bytes, td_error *err) {
  size_t total = td_type_bytes(&layout->type);
  TD_ASSERT(bytes <= total - cursor->done);
  if (layout->column_major && layout->type.shape.rank > 1 && total) {
    if (!cursor->whole) TD_TRY(load_turned(layout, source, &cursor->whole, err));
    memcpy(out, cursor->whole + cursor->done, bytes);
  } else {
    TD_TRY(read_in_order(layout, source, cursor, out, bytes, err));
  }
  cursor->done += bytes;
  return TD_OK;
}
