#include "proto/formats/layout.h"

#include <stdlib.h>
#include <string.h>

static void swap_bytes(void *data, int64_t count, size_t size) {
  uint16_t *halves = data;
  uint32_t *words = data;
  uint64_t *longs = data;
  for (int64_t i = 0; size == 2 && i < count; i++) halves[i] = __builtin_bswap16(halves[i]);
  for (int64_t i = 0; size == 4 && i < count; i++) words[i] = __builtin_bswap32(words[i]);
  for (int64_t i = 0; size == 8 && i < count; i++) longs[i] = __builtin_bswap64(longs[i]);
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

td_status td_layout_load(const td_layout *layout, td_source *source, void **out_data,
                         td_error *err) {
  const td_type *type = &layout->type;
  size_t bytes = td_type_bytes(type);
  char *data;
  TD_TRY(td_source_require_end(source, layout->source_end, err));
  TD_TRY(td_source_take(source, layout->offset, bytes, &data, err));
  if (layout->big_endian)
    swap_bytes(data, td_shape_count(&type->shape), td_dtype_size(type->dtype));
  if (layout->column_major && type->shape.rank > 1 && bytes) {
    char *ordered = malloc(bytes);
    if (ordered) to_row_major(ordered, data, type);
    free(data);
    if (!ordered) return td_out_of_memory(err, bytes);
    data = ordered;
  }
  *out_data = data;
  return TD_OK;
}
