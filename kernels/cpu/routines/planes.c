/* A depthwise convolution whose channels lie in planes. A unit is a rectangle of one plane.
 *
 * What lies under it is copied, padding and all, and the sums get the copy's pitch. A tap is then
 * one distance for every pixel, so the rectangle is summed as a single long row, however narrow it
 * is. The sums between its rows are dropped. */
#include <string.h>

#include "kernels/cpu/routines/product_finish.h"

enum { ROW_BYTES = 2048, SUMS_BYTES = 8192 };
_Static_assert(ROW_BYTES + TD_PLANE_MAX_ACROSS * sizeof(double) <= TD_PIECE_BYTES,
               "a row of sums is finished in one piece");

static int64_t margin(const td_routine *routine, int axis) {
  const td_window *window = &routine->product.window;
  return (window->extents[axis] - 1) * window->dilations[axis];
}

void td_cut_planes(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  const int64_t *extents = routine->result.type.shape.extents;
  const int64_t *taps = routine->product.window.extents;
  int64_t size = (int64_t)td_dtype_size(td_working_dtype(routine->result.type.dtype));
  cut->columns =
      TD_MIN(extents[2], td_even_part(extents[2], ROW_BYTES / size, TD_CACHE_LINE / size));
  int64_t row_bytes = (cut->columns + margin(routine, 2)) * size;
  cut->rows = td_even_part(extents[1], TD_MAX(SUMS_BYTES / row_bytes, margin(routine, 1)), 1);
  cut->unit_count =
      extents[0] * td_ceil_div(extents[1], cut->rows) * td_ceil_div(extents[2], cut->columns);
  double vectors = (double)td_ceil_div(row_bytes, loops->vector_bytes);
  double row_ns = 8 + vectors * (2 + 0.3 * (double)(taps[1] * taps[2]));
  cut->ns = (double)cut->unit_count * (60 + (double)cut->rows * row_ns);
}

typedef struct {
  const td_chunk *chunk;
  td_dtype dtype, working;
  int64_t size, stored_size, pitch;
  int64_t plane, row, column, rows, columns;
  char *under, *sums, *weights;
} unit;

/* Of the copy, or of the sums. Whole panels are summed, so both run on past their last row. */
static size_t bytes_for(const unit *at, int64_t rows) {
  return (size_t)(rows * at->pitch * at->size + at->chunk->loops->panel_bytes);
}

static void copy_under(const unit *at) {
  const td_routine *routine = at->chunk->routine;
  const int64_t *extents = routine->operands[0].type.shape.extents;
  int64_t top = at->row - routine->product.window.before[1];
  int64_t left = at->column - routine->product.window.before[2];
  int64_t rows = at->rows + margin(routine, 1), row = TD_MAX(top, 0), column = TD_MAX(left, 0);
  td_matrix inside = {.dtype = at->dtype,
                      .rows = TD_MIN(top + rows, extents[1]) - row,
                      .columns = TD_MIN(left + at->pitch, extents[2]) - column,
                      .row_stride = extents[2],
                      .column_stride = 1};
  memset(at->under, 0, bytes_for(at, rows));
  if (inside.rows <= 0 || inside.columns <= 0) return;
  inside.data = at->chunk->operands[0] +
                ((at->plane * extents[1] + row) * extents[2] + column) * at->stored_size;
  td_pack(at->chunk->loops, at->working,
          at->under + ((row - top) * at->pitch + column - left) * at->size, at->pitch, &inside);
}

static void add_taps(const unit *at) {
  const td_chunk *chunk = at->chunk;
  const td_window *window = &chunk->routine->product.window;
  int64_t channel = at->plane % chunk->routine->product.groups;
  int64_t taps = window->extents[1] * window->extents[2],
          panel = chunk->loops->panel_bytes / at->size;
  const char *weights = td_read_as(chunk->loops, at->working, at->weights, at->dtype,
                                   chunk->operands[1] + channel * taps * at->stored_size, taps);
  td_multiply row = {.out = at->sums,
                     .a = &weights,
                     .b_pitch = window->extents[2] > 1 ? window->dilations[2] : 0,
                     .columns = td_round_up((at->rows - 1) * at->pitch + at->columns, panel),
                     .depth = window->extents[2]};
  td_element bias = {0};
  if (chunk->operands[2])
    td_copy_as(chunk->loops, at->working, bias.bytes, at->dtype,
               chunk->operands[2] + channel * at->stored_size, 1);
  chunk->loops->gather(at->sums, (const char *)bias.bytes,
                       &(td_block){1, (size_t)row.columns, 0, 0}, (size_t)at->size);
  for (int64_t i = 0; i < window->extents[1]; i++, weights += row.depth * at->size) {
    row.b = at->under + i * window->dilations[1] * at->pitch * at->size;
    chunk->loops->product[at->working].spread(&row, panel);
  }
}

static void write_results(const unit *at) {
  const td_chunk *chunk = at->chunk;
  const int64_t *extents = chunk->routine->result.type.shape.extents;
  int64_t first = ((at->plane * extents[1] + at->row) * extents[2] + at->column) * at->stored_size;
  td_finish_sums(
      chunk, at->working,
      &(td_finish){.out = chunk->result + first,
                   .sums = at->sums,
                   .residual = chunk->operands[3] ? chunk->operands[3] + first : NULL,
                   .out_pitch = extents[2],
                   .sums_pitch = at->pitch,
                   .residual_pitch = extents[2],
                   .rows = at->rows,
                   .columns = at->columns,
                   .rectifies = chunk->routine->product.activation == TD_ACTIVATION_RELU});
}

void td_run_planes(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const td_cut *cut = chunk->cut;
  const int64_t *extents = routine->result.type.shape.extents;
  unit at = {chunk, .dtype = routine->result.type.dtype,
             .pitch = cut->columns + margin(routine, 2)};
  at.working = td_working_dtype(at.dtype);
  at.size = (int64_t)td_dtype_size(at.working), at.stored_size = (int64_t)td_dtype_size(at.dtype);
  at.under = TD_STACK_SCRATCH(bytes_for(&at, cut->rows + margin(routine, 1)));
  at.sums = TD_STACK_SCRATCH(bytes_for(&at, cut->rows));
  at.weights = TD_STACK_SCRATCH(TD_PLANE_MAX_TAPS * sizeof(float));
  int64_t down = td_ceil_div(extents[1], cut->rows), across = td_ceil_div(extents[2], cut->columns);
  for (int64_t number = chunk->first; number < chunk->end; number++) {
    at.plane = number / across / down;
    at.row = number / across % down * cut->rows, at.rows = TD_MIN(cut->rows, extents[1] - at.row);
    at.column = number % across * cut->columns;
    at.columns = TD_MIN(cut->columns, extents[2] - at.column);
    copy_under(&at);
    add_taps(&at);
    write_results(&at);
  }
}
