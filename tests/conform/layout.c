#include <stdlib.h>
#include <string.h>

#include "tests/conform/conform.h"

enum { GUARD = TD_BUFFER_ALIGNMENT, POISON = 0xfd }; /* A NaN or a huge number in every dtype. */

static void free_buffer(td_buffer *buffer) {
  free((char *)buffer->data - GUARD);
  free(buffer);
}

td_buffer *conform_buffer(size_t bytes) {
  size_t whole = td_align_up(bytes + 2 * GUARD, GUARD);
  td_buffer *buffer = malloc(sizeof *buffer);
  char *memory = aligned_alloc(GUARD, whole);
  TD_ASSERT(buffer && memory);
  memset(memory, POISON, whole);
  *buffer =
      (td_buffer){.data = memory + GUARD, .bytes = bytes, .references = 1, .destroy = free_buffer};
  return buffer;
}

bool conform_guards_hold(const td_buffer *buffer) {
  const unsigned char *data = buffer->data;
  for (size_t i = 0; i < GUARD; i++)
    if (*(data - 1 - i) != POISON || data[buffer->bytes + i] != POISON) return false;
  return true;
}

td_buffer *conform_lay_out(const td_type *type, const void *elements, layout how,
                           int64_t strides[TD_MAX_RANK], td_program_input *out_input) {
  const td_shape *shape = &type->shape;
  int64_t span = how == LAYOUT_STRIDED ? 3 : 1, offset = how == LAYOUT_OFFSET;
  for (int i = 0; i < shape->rank; i++) {
    int axis = how == LAYOUT_TRANSPOSED ? i : shape->rank - 1 - i;
    strides[axis] = how == LAYOUT_REVERSED ? -span : span;
    span *= shape->extents[axis] + (how == LAYOUT_PADDED && i == 0 ? 3 : 0);
  }
  if (how == LAYOUT_REVERSED && span) offset = span - 1;
  *out_input = (td_program_input){{.type = *type}, strides, .offset = offset};

  size_t size = td_dtype_size(type->dtype);
  td_buffer *buffer = conform_buffer((size_t)(span + (how == LAYOUT_OFFSET)) * size);
  int64_t index[TD_MAX_RANK] = {0};
  for (int64_t i = 0, count = td_shape_count(shape); i < count; i++) {
    memcpy((char *)buffer->data + (size_t)offset * size, (const char *)elements + (size_t)i * size,
           size);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
      offset += strides[axis];
      if (++index[axis] < shape->extents[axis]) break;
      offset -= strides[axis] * index[axis];
      index[axis] = 0;
    }
  }
  return buffer;
}
