#include "kernels/cpu/routines/window.h"

#include <string.h>

static void find_corner(const td_routine *routine, td_place *place) {
  const td_window *window = &routine->product.window;
  const int64_t *extents = routine->operands[0].type.shape.extents + 1;
  place->pixel = place->image;
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t corner = place->at[axis] * window->strides[axis] - window->before[axis];
    bool inside = place->pixel >= 0 && corner >= 0 &&
                  (window->extents[axis] - 1) * window->dilations[axis] < extents[axis] - corner;
    place->corner[axis] = corner;
    place->pixel = inside ? place->pixel * extents[axis] + corner : -1;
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
  const td_window *window = &routine->product.window;
  int axis = TD_SPATIAL_AXES - 1;
  int64_t reach = window->strides[axis] + (window->extents[axis] - 1) * window->dilations[axis];
  if (place->pixel >= 0 && place->at[axis] + 1 < extents[axis] &&
      place->corner[axis] + reach < routine->operands[0].type.shape.extents[axis + 1]) {
    place->at[axis]++;
    place->corner[axis] += window->strides[axis], place->pixel += window->strides[axis];
    return;
  }
  while (axis >= 0 && ++place->at[axis] == extents[axis]) place->at[axis--] = 0;
  place->image += axis < 0;
  find_corner(routine, place);
}

td_tap td_tap_of(const int64_t *extents, int64_t number) {
  return (td_tap){
      {number / extents[2] / extents[1], number / extents[2] % extents[1], number % extents[2]}};
}

static const char zeros[TD_PART_BYTES] __attribute__((aligned(TD_CACHE_LINE)));

/* Reads a stretch that is not known to be usable where it lies. Moves scratch past what it takes.
 */
static const char *read_stretch(const td_chunk *chunk, const td_patches *patches,
                                const td_place *place, td_tap tap, int64_t readable,
                                char **scratch) {
  const td_type *x = &chunk->routine->operands[0].type;
  int64_t channels = x->shape.extents[4], skipped = 0, count = patches->count;
  if (patches->step > 1) {
    tap.at[2] = TD_MIN(TD_MAX(0, -place->corner[2]), patches->step);
    int64_t end = TD_MIN(patches->step, x->shape.extents[3] - place->corner[2]);
    skipped = tap.at[2] * channels, count = (end - tap.at[2]) * channels;
  }
  int64_t pixel = count > 0 ? td_tap_pixel(chunk->routine, place, &tap) : -1;
  if (pixel < 0) return zeros;
  td_dtype working = td_working_dtype(x->dtype);
  int64_t position = pixel * channels + patches->channel, size = (int64_t)td_dtype_size(working);
  const char *from = chunk->operands[0] + position * (int64_t)td_dtype_size(x->dtype);
  if (working == x->dtype && count == patches->count &&
      (readable == count || position + readable <= td_shape_count(&x->shape)))
    return from;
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
  int64_t size = (int64_t)td_dtype_size(x->dtype), pixel_bytes = extents[3] * size;
  int64_t end =
      td_working_dtype(x->dtype) == x->dtype ? (td_shape_count(&x->shape) - readable) * size : -1;
  const td_place *places = patches->places;
  const char *data = chunk->operands[0];
  td_tap tap = td_tap_of(window->extents, patches->tap);
  for (int64_t part = 0, rows = patches->rows; part < patches->parts; part++, out += rows) {
    uint64_t offset = 0; /* It may wrap, where no window is inside x. */
    for (int axis = 0; axis < TD_SPATIAL_AXES; axis++)
      offset =
          offset * (uint64_t)extents[axis] + (uint64_t)(tap.at[axis] * window->dilations[axis]);
    offset = offset * (uint64_t)pixel_bytes + (uint64_t)(patches->channel * size);
    for (int64_t i = 0; i < rows; i++) {
      int64_t at = (int64_t)((uint64_t)(places[i].pixel * pixel_bytes) + offset);
      out[i] = places[i].pixel >= 0 && at <= end
                   ? data + at
                   : read_stretch(chunk, patches, &places[i], tap, readable, &scratch);
    }
    td_tap_advance(window->extents, &tap, patches->step);
  }
}
