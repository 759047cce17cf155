/* Running sums and products, strictly in order, and in 64 bits whatever the dtype. A unit is some
 * neighbouring columns. A long axis takes several passes, and the workspace carries the totals. */
#include "kernels/cpu/routines.h"

enum { COLUMNS = 256, PIECE = 1024, IN_A_PASS = 65536 };

void td_cut_scan(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->operands[0].type.shape;
  cut->columns = TD_MIN(shape->extents[2], COLUMNS);
  cut->depth = IN_A_PASS / cut->columns;
  cut->pass_count = td_ceil_div(shape->extents[1], cut->depth);
  cut->unit_count = shape->extents[0] * td_ceil_div(shape->extents[2], cut->columns);
  cut->ns = 30 * (double)cut->unit_count + 2 * (double)td_shape_count(shape);
  if (cut->pass_count > 1) cut->workspace_bytes = td_bytes_of(cut->unit_count, cut->columns * 8);
}

typedef union {
  double f;
  uint64_t u;
} wide;

/* x has steps rows of columns. totals holds the row before them, and is left with their last. */
static void accumulate(wide *x, wide *totals, int64_t steps, int64_t columns, bool floats,
                       bool multiplies) {
  for (int64_t j = 0; j < columns; j++) {
    wide total = totals[j];
    if (floats)
      for (int64_t i = j; i < steps * columns; i += columns)
        x[i].f = total.f = multiplies ? total.f * x[i].f : total.f + x[i].f;
    else
      for (int64_t i = j; i < steps * columns; i += columns)
        x[i].u = total.u = multiplies ? total.u * x[i].u : total.u + x[i].u;
    totals[j] = total;
  }
}

void td_run_scan(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  const td_type *type = &chunk->routine->operands[0].type;
  bool floats = td_is_float(type->dtype), multiplies = chunk->routine->scan.multiplies;
  td_dtype working = floats ? TD_F64 : TD_U64;
  int64_t count = type->shape.extents[1], inner = type->shape.extents[2];
  int64_t out_count = chunk->routine->result.type.shape.extents[1];
  int64_t size = (int64_t)td_dtype_size(type->dtype), across = td_ceil_div(inner, cut->columns);
  int64_t first = chunk->pass * cut->depth, end = TD_MIN(first + cut->depth, count);
  wide own[COLUMNS], piece[PIECE];
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t outer = unit / across, column = unit % across * cut->columns;
    int64_t columns = TD_MIN(cut->columns, inner - column);
    const char *x = chunk->operands[0] + (outer * count * inner + column) * size;
    char *out = chunk->result + (outer * out_count * inner + column) * size;
    wide *totals = cut->pass_count > 1 ? (wide *)chunk->workspace + unit * cut->columns : own;
    if (first == 0) {
      for (int64_t j = 0; j < columns; j++)
        totals[j] = floats ? (wide){.f = multiplies} : (wide){.u = multiplies};
      if (out_count > count) td_copy_as(chunk->loops, type->dtype, out, working, totals, columns);
      /* A sum that starts from -0 keeps the sign of a first zero. */
      for (int64_t j = 0; floats && !multiplies && j < columns; j++) totals[j].f = -0.0;
    }
    out += (out_count - count) * inner * size;
    for (int64_t step = first, steps; step < end; step += steps) {
      steps = columns < inner ? 1 : TD_MIN(PIECE / columns, end - step);
      td_copy_as(chunk->loops, working, piece, type->dtype, x + step * inner * size,
                 steps * columns);
      accumulate(piece, totals, steps, columns, floats, multiplies);
      td_copy_as(chunk->loops, type->dtype, out + step * inner * size, working, piece,
                 steps * columns);
    }
  }
}
