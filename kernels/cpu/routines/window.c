#include "kernels/cpu/routines/window.h"

#include <string.h>

static void find_corner(const td_routine *routine, td_place *place) {
  const td_window *window = &routine->product.window;
  const int64_t *extents = routine->operands[0].type.shape.extents + 1;
  place->pixel = (uint64_t)place->image;
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t corner = place->at[axis] * window->strides[axis] - window->before[axis];
    place->corner[axis] = corner;
    place->pixel = place->pixel * (uint64_t)extents[axis] + (uint64_t)corner;
  }
}

td_place td_place_of(const td_routine *routine, int64_t pixel) {
  const int64_t *extents = routine->result.type.shape.extents + 1;
  td_place place;
  for (int axis = TD_SPATIAL_AXES - 1; axis >= 0; pixel /= extents[axis--])
    place.at[axis] = pixel % extents[axis];
  place.image = pixel;
  find_corner(routine, &place);
  return place;
}

void td_place_advance(const td_routine *routine, td_place *place) {
  const int64_t *extents = routine->result.type.shape.extents + 1;
  int axis = TD_SPATIAL_AXES - 1;
  while (axis >= 0 && ++place->at[axis] == extents[axis]) place->at[axis--] = 0;
  place->image += axis < 0;
  find_corner(routine, place);
}

void td_spans_from(const td_routine *routine, int64_t pixel, int64_t count, td_span *out) {
  const td_window *window = &routine->product.window;
  int64_t last_corner = routine->operands[0].type.shape.extents[3] - 1 -
                        (window->extents[2] - 1) * window->dilations[2];
  int64_t width = routine->result.type.shape.extents[3];
  int64_t end_inside =
      last_corner + window->before[2] < 0
          ? 0
          : TD_MIN(width, (last_corner + window->before[2]) / window->strides[2] + 1);
  for (td_place place = td_place_of(routine, pixel); count > 0; count -= out++->count) {
    bool inside = place.corner[2] >= 0 && place.at[2] < end_inside;
    *out = (td_span){place, inside ? TD_MIN(count, end_inside - place.at[2]) : 1};
    place.at[2] += out->count - 1;
    td_place_advance(routine, &place);
  }
}

td_tap td_tap_of(const int64_t *extents, int64_t number) {
  return (td_tap){
      {number / extents[2] / extents[1], number / extents[2] % extents[1], number % extents[2]}};
}

static const char zeros[TD_PART_BYTES] __attribute__((aligned(TD_CACHE_LINE)));

/* Copies a stretch of which some lies inside x, and moves scratch past it. */
static const char *copy_stretch(const td_chunk *chunk, const td_patches *patches,
                                const td_place *place, td_tap tap, int64_t readable,
                                char **scratch) {
  const td_type *x = &chunk->routine->operands[0].type;
  int64_t channels = x->shape.extents[4], skipped = 0, count = patches->count;
  if (patches->step > 1) {
    tap.at[2] = TD_MIN(TD_MAX(0, -place->corner[2]), patches->step);
    int64_t end = TD_MIN(patches->step, x->shape.extents[3] - place->corner[2]);
    skipped = tap.at[2] * channels, count = (end - tap.at[2]) * channels;
  }
  int64_t pixel = td_tap_pixel(chunk->routine, place, &tap);
  td_dtype working = td_working_dtype(x->dtype);
  int64_t position = pixel * channels + patches->channel, size = (int64_t)td_dtype_size(working);
  const char *from = chunk->operands[0] + position * (int64_t)td_dtype_size(x->dtype);
  char *copy = *scratch;
  *scratch += readable * size;
  if (count < readable) memset(copy, 0, (size_t)(readable * size));
  td_copy_as(chunk->loops, working, copy + skipped * size, x->dtype, from, count);
  return copy;
}

void td_patches_read(const td_chunk *chunk, const td_patches *patches, int64_t readable,
                     char *scratch, const char **out) {
  const td_window *window = &chunk->routine->product.window;
  const td_type *x = &chunk->routine->operands[0].type;
  const int64_t *extents = x->shape.extents + 1;
  int64_t size = (int64_t)td_dtype_size(x->dtype), step = patches->step;
  uint64_t pixel_bytes = (uint64_t)(extents[3] * size),
           first_byte = (uint64_t)(patches->channel * size);
  int64_t end =
      td_working_dtype(x->dtype) == x->dtype ? (td_shape_count(&x->shape) - readable) * size : -1;
  uint64_t apart = (uint64_t)window->strides[2] * pixel_bytes;
  const char *data = chunk->operands[0];
  td_tap tap = td_tap_of(window->extents, patches->tap);
  for (int64_t part = 0; part < patches->parts; part++) {
    int64_t moves[TD_SPATIAL_AXES];
    uint64_t offset = 0; /* It may wrap, where the tap is never inside x. */
    for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
      moves[axis] = tap.at[axis] * window->dilations[axis];
      offset = offset * (uint64_t)extents[axis] + (uint64_t)moves[axis];
    }
    const td_span *span = patches->spans;
    for (const char **last = out + patches->rows; out < last; out += span++->count) {
      const td_place *place = &span->first;
      int64_t count = span->count, column = place->corner[2] + moves[2];
      if ((uint64_t)(place->corner[0] + moves[0]) >= (uint64_t)extents[0] ||
          (uint64_t)(place->corner[1] + moves[1]) >= (uint64_t)extents[1] || column <= -step ||
          column >= extents[2]) {
        for (int64_t i = 0; i < count; i++) out[i] = zeros;
        continue;
      }
      bool whole = column >= 0 && column + step <= extents[2];
      uint64_t at = (place->pixel + offset) * pixel_bytes + first_byte;
      int64_t i = 0;
      for (; whole && i < count && (int64_t)at <= end; i++, at += apart) out[i] = data + at;
      for (; i < count; i++) {
        td_place own = *place;
        own.corner[2] += i * window->strides[2];
        out[i] = copy_stretch(chunk, patches, &own, tap, readable, &scratch);
      }
    }
    td_tap_advance(window->extents, &tap, patches->step);
  }
}
