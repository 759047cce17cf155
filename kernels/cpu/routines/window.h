/* Where the windows of a convolution or a pooling lie in x. Private to kernels/cpu. */
#ifndef TD_CPU_ROUTINES_WINDOW_H
#define TD_CPU_ROUTINES_WINDOW_H

#include "kernels/cpu/routines.h"

/* The window of one pixel of the result. */
typedef struct {
  int64_t image;
  int64_t at[TD_SPATIAL_AXES];     /* In the result. */
  int64_t corner[TD_SPATIAL_AXES]; /* In x, where it is negative inside the leading padding. */
  uint64_t pixel;                  /* The corner as a count of x's pixels, which wraps. */
} td_place;

/* Pixels count row-major over the result's images and spatial axes. */
td_place td_place_of(const td_routine *routine, int64_t pixel);
void td_place_advance(const td_routine *routine, td_place *place);

/* Pixels that follow one another in a row of the result. One whose window reaches past an end of
 * x's row is alone, so a tap is either inside x for all of them or for none. */
typedef struct {
  td_place first;
  int64_t count;
} td_span;

/* Cuts count pixels into spans, of which there are at most as many. */
void td_spans_from(const td_routine *routine, int64_t pixel, int64_t count, td_span *out);

/* Taps count row-major over the window. */
typedef struct {
  int64_t at[TD_SPATIAL_AXES];
} td_tap;

td_tap td_tap_of(const int64_t *extents, int64_t number);

static inline void td_tap_advance(const int64_t *extents, td_tap *tap, int64_t along_row) {
  if ((tap->at[2] += along_row) < extents[2]) return;
  tap->at[2] = 0;
  if (++tap->at[1] < extents[1]) return;
  tap->at[1] = 0;
  tap->at[0]++;
}

/* The pixel of x under a tap, or -1 in the padding. */
static inline int64_t td_tap_pixel(const td_routine *routine, const td_place *place,
                                   const td_tap *tap) {
  const int64_t *extents = routine->operands[0].type.shape.extents + 1;
  int64_t pixel = place->image;
  for (int axis = 0; axis < TD_SPATIAL_AXES; axis++) {
    int64_t at = place->corner[axis] + tap->at[axis] * routine->product.window.dilations[axis];
    if (at < 0 || at >= extents[axis]) return -1;
    pixel = pixel * extents[axis] + at;
  }
  return pixel;
}

/* Some rows of the matrix that a convolution multiplies by its weights, one for each pixel. A row
 * runs over the taps and then over one group's channels. These are parts stretches of count
 * elements. The first begins at a tap and a channel of x, and each begins step taps after the last.
 * If step is over 1 it is a whole row of the window, whose taps must adjoin in x. */
typedef struct {
  const td_span *spans;
  int64_t rows, parts, tap, step, channel, count;
} td_patches;

enum { TD_MOST_PARTS = 32, TD_PART_BYTES = 2048 };

/* Points out[part * rows + row] at each stretch in the working dtype: where it lies in x if it can,
 * and otherwise in scratch. Each may be read for readable elements, at most TD_PART_BYTES. */
void td_patches_read(const td_chunk *chunk, const td_patches *patches, int64_t readable,
                     char *scratch, const char **out);

#endif
