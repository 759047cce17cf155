#include "kernels/cpu/routines/window.h"

#include <string.h>

static void find_corner(const td_window *window, td_place *place) {
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++)
    place->corner[axis] = place->at[axis] * window->strides[axis] - window->before[axis];
}

td_place td_place_of(const td_routine *routine, int64_t pixel) {
  const int64_t *extents = routine->result.type.shape.extents + 1;
  td_place place;
  for (int axis = TD_SPATIAL_AXES - 1; axis >= 0; pixel /= extents[axis--])
    place.at[axis] = pixel % extents[axis];
  place.image = pixel;
  find_corner(&routine->product.window, &place);
  return place;
}

void td_place_advance(const td_routine *routine, td_place *place) {
  const int64_t *extents = routine->result.type.shape.extents + 1;
  int axis = TD_SPATIAL_AXES - 1;
  while (axis >= 0 && ++place->at[axis] == extents[axis]) place->at[axis--] = 0;
  place->image += axis < 0;
  find_corner(&routine->product.window, place);
}

td_tap td_tap_of(const int64_t *extents, int64_t number) {
  return (td_tap){
      {number / extents[2] / extents[1], number / extents[2] % extents[1], number % extents[2]}};
}

const char *td_patch_read(const td_chunk *chunk, const td_place *place, const td_patch *patch,
                          char *scratch) {
  const td_routine *routine = chunk->routine;
  const td_window *window = &routine->product.window;
  const td_type *x = &routine->operands[0].type;
  td_dtype working = td_working_dtype(x->dtype);
  int64_t size = (int64_t)td_dtype_size(x->dtype), out_size = (int64_t)td_dtype_size(working);
  int64_t channels = routine->operands[1].type.shape.extents[4];
  bool taps_adjoin = routine->product.groups == 1 && window->dilations[2] == 1;
  td_tap tap = patch->tap;
  for (int64_t done = 0, channel = patch->channel; done < patch->count; channel = 0) {
    int64_t pixel = td_tap_pixel(routine, place, &tap), taps = 1;
    if (taps_adjoin) { /* Those up to the next edge of x are all inside it, or all outside. */
      int64_t column = place->corner[2] + tap.at[2], width = x->shape.extents[3];
      taps = window->extents[2] - tap.at[2];
      if (column < width) taps = TD_MIN(taps, column < 0 ? -column : width - column);
    }
    int64_t count = TD_MIN(taps * channels - channel, patch->count - done);
    if (pixel < 0) {
      memset(scratch + done * out_size, 0, (size_t)(count * out_size));
    } else {
      const char *from = chunk->operands[0] +
                         (pixel * x->shape.extents[4] + patch->group * channels + channel) * size;
      if (count == patch->count && working == x->dtype) return from;
      td_copy_as(chunk->loops, working, scratch + done * out_size, x->dtype, from, count);
    }
    done += count;
    td_tap_advance(window->extents, &tap, taps);
  }
  return scratch;
}
