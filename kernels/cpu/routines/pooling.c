/* Maximum and average pooling. A unit is a run of one pixel's channels, and a pass takes as many of
 * its window's taps as fit a chunk. Taps in the padding cost nothing. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/routines/window.h"

enum { CHANNELS = 256, TAPS = 4096, FEW_TAPS = 256 };

/* The most taps of a window that lie inside x. */
static int64_t most_taps(const td_routine *routine) {
  const td_window *window = &routine->product.window;
  int64_t taps = 1;
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t room =
        td_ceil_div(routine->operands[0].type.shape.extents[axis + 1], window->dilations[axis]);
    taps *= TD_MIN(window->extents[axis], room);
  }
  return taps;
}

void td_cut_pooling(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->result.type.shape;
  int64_t channels = shape->extents[4], taps = most_taps(routine);
  cut->columns = TD_MIN(channels, CHANNELS);
  cut->pass_count = td_ceil_div(taps, TAPS);
  cut->unit_count = td_shape_count(shape) / channels * td_ceil_div(channels, cut->columns);
  cut->ns = (double)cut->unit_count * ((double)taps + 4) * (6 + 0.1 * (double)cut->columns);
  if (cut->pass_count > 1)
    cut->workspace_bytes = td_bytes_of(cut->unit_count, cut->columns * sizeof(double));
}

/* How many of a window's taps along an axis lie before limit. */
static int64_t taps_before(const td_window *window, int axis, int64_t corner, int64_t limit) {
  if (limit <= corner) return 0;
  int64_t taps = limit - corner;
  if (window->dilations[axis] > 1) taps = td_ceil_div(taps, window->dilations[axis]);
  return TD_MIN(taps, window->extents[axis]);
}

/* The part of a window that lies inside x. */
typedef struct {
  td_place place;
  int64_t extents[TD_SPATIAL_AXES], taps;
  double divisor;
} box;

static box clip(const td_routine *routine, const td_place *place) {
  const td_window *window = &routine->product.window;
  box inside = {.place = *place, .taps = 1, .divisor = 1};
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t corner = place->corner[axis],
            extent = routine->operands[0].type.shape.extents[axis + 1];
    int64_t skipped = taps_before(window, axis, corner, 0);
    inside.extents[axis] = taps_before(window, axis, corner, extent) - skipped;
    if (inside.extents[axis]) inside.place.corner[axis] += skipped * window->dilations[axis];
    inside.taps *= inside.extents[axis];
    inside.divisor *= (double)(routine->product.counts_padding
                                   ? taps_before(window, axis, corner, extent + window->after[axis])
                                   : inside.extents[axis]);
  }
  return inside;
}

/* What a window that meets no element gives. */
static td_element empty_value(const td_routine *routine, td_dtype working) {
  return td_scalar_cast(td_scalar_float(routine->kind == TD_ROUTINE_AVG_POOL ? 0 : -INFINITY),
                        working);
}

void td_run_pooling(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const td_loops *loops = chunk->loops;
  const td_cut *cut = chunk->cut;
  bool averages = routine->kind == TD_ROUTINE_AVG_POOL;
  td_dtype dtype = routine->result.type.dtype, working = td_working_dtype(dtype);
  if (averages && most_taps(routine) > FEW_TAPS) working = TD_F64;
  if (dtype == TD_BOOL) working = TD_U8;
  const td_reducer *reducer = &loops->reduce[averages ? TD_OP_add : TD_OP_maximum][working];
  int64_t size = (int64_t)td_dtype_size(dtype), channels = routine->result.type.shape.extents[4];
  int64_t across = td_ceil_div(channels, cut->columns), first = chunk->pass * TAPS;
  _Alignas(TD_CACHE_LINE) char own[CHANNELS * sizeof(double)], scratch[sizeof own];

  int64_t pixel = chunk->first / across, channel = chunk->first % across * cut->columns;
  td_place place = td_place_of(routine, pixel);
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t count = TD_MIN(cut->columns, channels - channel);
    char *values =
        cut->pass_count > 1 ? chunk->workspace + unit * cut->columns * sizeof(double) : own;
    box inside = clip(routine, &place);
    if (!inside.taps)
      loops->gather(values, (const char *)empty_value(routine, working).bytes,
                    &(td_block){1, (size_t)count, 0, 0}, td_dtype_size(working));
    td_tap tap = first && inside.taps ? td_tap_of(inside.extents, first) : (td_tap){{0}};
    for (int64_t number = first; number < TD_MIN(first + TAPS, inside.taps); number++) {
      const char *x = chunk->operands[0] +
                      (td_tap_pixel(routine, &inside.place, &tap) * channels + channel) * size;
      if (number == 0)
        td_copy_as(loops, working, values, dtype, x, count);
      else
        reducer->update((td_partials){values, NULL},
                        td_read_as(loops, working, scratch, dtype, x, count), (size_t)count, 0);
      td_tap_advance(inside.extents, &tap, 1);
    }
    if (chunk->pass == cut->pass_count - 1) {
      if (averages)
        loops->row[working].rescale(values, values, 0, 1 / inside.divisor, NULL, NULL, count);
      td_copy_as(loops, dtype, chunk->result + (pixel * channels + channel) * size, working, values,
                 count);
    }
    if ((channel += count) < channels) continue;
    channel = 0, pixel++;
    td_place_advance(routine, &place);
  }
}
