/* A model's 3 x 3 convolutions, by Winograd's F(2 x 2, 3 x 3). A square of 2 x 2 results takes 16
 * products for each pair of channels, in place of 36. So there are 16 matrix products, the planes,
 * whose rows are the squares.
 *
 * A unit is some squares and some output channels. It changes the basis of its own pixels and
 * weights, a slice of channels at a time, so nothing leaves the cache and no weights are kept
 * twice. The method subtracts, which would turn an infinity into NaN. So a square whose sums are
 * not all finite is computed again in the ordinary way. Its rounding goes with the largest pixel
 * and the largest weight in a window, even where those two never meet, so the conv op's own callers
 * do not get it. */
#include "kernels/base/panels.h"
#include "kernels/cpu/routines/product.h"
#include "kernels/cpu/routines/product_finish.h"

enum { PLANES = 16, TAPS = 9, MOST_CHANNELS = 2048 };
enum { SQUARES = 36, COLUMNS = 64, SLICE = 64 }; /* The most that a unit takes at once. */
enum {
  SKEW = TD_CACHE_LINE / sizeof(float)
}; /* Keeps the planes out of each other's cache sets. */

static int64_t count_squares(const td_routine *routine) {
  const int64_t *extents = routine->result.type.shape.extents;
  return extents[0] * td_ceil_div(extents[2], 2) * td_ceil_div(extents[3], 2);
}

bool td_winograd_suits(const td_routine *routine, const td_loops *loops) {
  if (routine->kind != TD_ROUTINE_CONV || routine->result.type.dtype != TD_F32 ||
      routine->product.groups != 1 ||
      routine->operands[1].panel_width * (int)sizeof(float) != loops->panel_bytes)
    return false;
  const td_window *window = &routine->product.window;
  for (int axis = 1; axis < TD_SPATIAL_AXES; axis++)
    if (window->extents[axis] != 3 || window->strides[axis] != 1 || window->dilations[axis] != 1)
      return false;
  const int64_t *x = routine->operands[0].type.shape.extents,
                *y = routine->result.type.shape.extents;
  /* The changes of basis cost about a third more, and the weights' as much as four squares. */
  return x[1] == 1 && !window->before[0] && !window->after[0] && x[4] % SKEW == 0 &&
         y[4] % SKEW == 0 && TD_MIN(x[4], y[4]) >= 2 * SKEW && x[4] <= MOST_CHANNELS &&
         21.0 * (double)(count_squares(routine) + 4) < TAPS * (double)(y[0] * y[2] * y[3]);
}

void td_cut_winograd(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  int64_t squares = count_squares(routine), outputs = routine->result.type.shape.extents[4];
  int64_t channels = routine->operands[0].type.shape.extents[4];
  cut->rows = TD_MIN(squares, td_even_part(squares, SQUARES, 1));
  cut->columns = TD_MIN(outputs, COLUMNS);
  cut->depth = td_even_part(channels, SLICE, SKEW);
  cut->unit_count = td_ceil_div(squares, cut->rows) * td_ceil_div(outputs, cut->columns);
  cut->units_per_chunk = 1;
  cut->ns =
      (double)squares * (double)outputs * (double)channels * (0.2 + 7.0 / loops->vector_bytes);
}

typedef struct {
  const td_chunk *chunk;
  int64_t rows, column, columns, slice;
  const float *x[SQUARES][PLANES]; /* The pixels under each square. */
  int64_t results[SQUARES][4];     /* The square's own, or -1 past the edge. */
  bool finite[SQUARES];
} block;

static void find_block(block *at, int64_t number) {
  static const float zeros[MOST_CHANNELS];
  const td_routine *routine = at->chunk->routine;
  const td_cut *cut = at->chunk->cut;
  const int64_t *x = routine->operands[0].type.shape.extents,
                *y = routine->result.type.shape.extents;
  int64_t squares = count_squares(routine), blocks = td_ceil_div(squares, cut->rows);
  int64_t first = number % blocks * cut->rows, down = td_ceil_div(y[2], 2),
          across = td_ceil_div(y[3], 2);
  at->column = number / blocks * cut->columns;
  at->rows = TD_MIN(cut->rows, squares - first),
  at->columns = TD_MIN(cut->columns, y[4] - at->column);
  for (int64_t n = 0; n < at->rows; n++) {
    int64_t image = (first + n) / across / down, top = (first + n) / across % down * 2,
            left = (first + n) % across * 2;
    for (int i = 0; i < PLANES; i++) {
      int64_t row = top + i / 4 - routine->product.window.before[1],
              column = left + i % 4 - routine->product.window.before[2];
      bool inside = row >= 0 && row < x[2] && column >= 0 && column < x[3];
      at->x[n][i] = inside ? (const float *)at->chunk->operands[0] +
                                 ((image * x[2] + row) * x[3] + column) * x[4]
                           : zeros;
    }
    for (int i = 0; i < 4; i++) {
      int64_t row = top + i / 2, column = left + i % 2;
      at->results[n][i] = row < y[2] && column < y[3] ? (image * y[2] + row) * y[3] + column : -1;
    }
  }
}

/* The first tap's weights, for a panel of columns and the input channels from one on. */
static const float *weights_at(const block *at, int64_t channel, int64_t column) {
  const td_array *weights = &at->chunk->routine->operands[1];
  return (const float *)at->chunk->operands[1] +
         td_panel_position(TAPS * weights->type.shape.extents[4], weights->panel_width, channel,
                           at->column + column);
}

static void finish_square(block *at, int64_t n, const float *sums, int64_t plane) {
  const td_chunk *chunk = at->chunk;
  td_activation activation = chunk->routine->product.activation;
  td_square square = {(float *)chunk->result,
                      sums,
                      .residual = (const float *)chunk->operands[3],
                      .plane = plane,
                      .count = at->columns,
                      .rectifies = activation == TD_ACTIVATION_RELU};
  if (chunk->operands[2]) square.bias = (const float *)chunk->operands[2] + at->column;
  for (int i = 0; i < 4; i++)
    square.positions[i] =
        at->results[n][i] < 0
            ? -1
            : at->results[n][i] * chunk->routine->result.type.shape.extents[4] + at->column;
  at->finite[n] = chunk->loops->winograd.sums(&square);
  for (int i = 0; i < 4 && activation > TD_ACTIVATION_RELU; i++)
    if (square.positions[i] >= 0)
      td_activate_piece(chunk->loops, activation, TD_F32, square.out + square.positions[i],
                        at->columns);
}

/* Not inlined, so that its scratch is gone before any square is computed again. */
static __attribute__((noinline)) void run_block(block *at) {
  const td_loops *loops = at->chunk->loops;
  int64_t panel = at->chunk->routine->operands[1].panel_width, slice = at->chunk->cut->depth;
  int64_t channels = at->chunk->routine->operands[0].type.shape.extents[4];
  int64_t x_plane = at->rows * slice + SKEW, weights_plane = slice * panel + SKEW,
          sums_plane = at->rows * at->columns + SKEW;
  float *x = (float *)TD_STACK_SCRATCH((size_t)(x_plane + weights_plane + sums_plane) * PLANES *
                                       sizeof(float));
  float *weights = x + PLANES * x_plane, *sums = weights + PLANES * weights_plane;
  const char *rows[PLANES][SQUARES];
  for (int plane = 0; plane < PLANES; plane++)
    for (int64_t n = 0; n < at->rows; n++)
      rows[plane][n] = (char *)(x + plane * x_plane + n * slice);

  for (int64_t channel = 0; channel < channels; channel += slice) {
    int64_t depth = TD_MIN(slice, channels - channel);
    for (int64_t n = 0; n < at->rows; n++)
      loops->winograd.pixels(x + n * slice, x_plane, at->x[n], channel, depth);
    for (int64_t column = 0; column < at->columns; column += panel) {
      loops->winograd.taps(weights, weights_plane, weights_at(at, channel, column),
                           channels * panel, depth * panel);
      const float *coming = column + panel < at->columns ? weights_at(at, channel, column + panel)
                            : channel + slice < channels ? weights_at(at, channel + slice, 0)
                                                         : NULL;
      for (int plane = 0; plane < PLANES; plane++) {
        char *out = (char *)(sums + plane * sums_plane + column);
        loops->product[TD_F32].multiply(&(td_multiply){
            out, rows[plane], (char *)(weights + plane * weights_plane),
            .sums = channel ? out : NULL, .out_pitch = at->columns, .b_pitch = panel,
            .sums_pitch = at->columns, .rows = at->rows,
            .columns = TD_MIN(panel, at->columns - column), .parts = 1, .depth = depth,
            .ahead =
                coming && plane < TAPS ? (const char *)(coming + plane * channels * panel) : NULL,
            .ahead_bytes = depth * loops->panel_bytes});
      }
    }
  }
  for (int64_t n = 0; n < at->rows; n++) finish_square(at, n, sums + n * at->columns, sums_plane);
}

void td_run_winograd(td_chunk *chunk) {
  block at;
  at.chunk = chunk;
  find_block(&at, chunk->first);
  run_block(&at);
  for (int64_t n = 0; n < at.rows; n++) {
    const int64_t *pixels = at.results[n];
    for (int i = 0; i < 4 && !at.finite[n] && pixels[i] >= 0; i += 2)
      td_convolve_pixels(chunk, pixels[i], pixels[i + 1] < 0 ? 1 : 2, at.column, at.columns);
  }
}
