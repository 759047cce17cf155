/* Running sums and products, strictly in order, and with parts of 64 bits whatever the dtype. A
 * unit is some neighbouring columns. A long axis takes several passes, and the workspace carries
 * the totals. */
#include "kernels/cpu/routines.h"
#include "kernels/ops/complex_arithmetic.h"

enum { COLUMNS = 256, PIECE = 1024, IN_A_PASS = 65536 };

void td_cut_scan(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->operands[0].type.shape;
  cut->columns = TD_MIN(shape->extents[2], COLUMNS);
  cut->depth = IN_A_PASS / cut->columns;
  cut->pass_count = td_ceil_div(shape->extents[1], cut->depth);
  cut->unit_count = shape->extents[0] * td_ceil_div(shape->extents[2], cut->columns);
  cut->ns = 30 * (double)cut->unit_count + 2 * (double)td_shape_count(shape);
  int64_t parts = (int64_t)td_part_count(routine->result.type.dtype);
  if (cut->pass_count > 1)
    cut->workspace_bytes = td_bytes_of(cut->unit_count, cut->columns * parts * 8);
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

/* The same for pairs. The axis's first element is taken as it is, since 1 times an infinite number
 * would have a NaN. */
static void multiply_pairs(wide *x, wide *totals, int64_t steps, int64_t columns, bool begins) {
  for (int64_t j = 0; j < 2 * columns; j += 2) {
    td_c128 total = {totals[j].f, totals[j + 1].f};
    for (int64_t i = j; i < 2 * steps * columns; i += 2 * columns) {
      td_c128 next = {x[i].f, x[i + 1].f};
      total = begins && i == j ? next : td_mul_c128(total, next);
      x[i].f = total.re;
      x[i + 1].f = total.im;
    }
    totals[j].f = total.re;
    totals[j + 1].f = total.im;
  }
}

void td_run_scan(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  const td_type *type = &chunk->routine->operands[0].type;
  bool floats = td_is_floating(type->dtype), multiplies = chunk->routine->scan.multiplies;
  int64_t parts = (int64_t)td_part_count(type->dtype);
  td_dtype working = parts > 1 ? TD_C128 : floats ? TD_F64 : TD_U64;
  int64_t count = type->shape.extents[1], inner = type->shape.extents[2];
  int64_t out_count = chunk->routine->result.type.shape.extents[1];
  int64_t size = (int64_t)td_dtype_size(type->dtype), across = td_ceil_div(inner, cut->columns);
  int64_t first = chunk->pass * cut->depth, end = TD_MIN(first + cut->depth, count);
  wide own[2 * COLUMNS], piece[2 * PIECE];
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t outer = unit / across, column = unit % across * cut->columns;
    int64_t columns = TD_MIN(cut->columns, inner - column);
    const char *x = chunk->operands[0] + (outer * count * inner + column) * size;
    char *out = chunk->result + (outer * out_count * inner + column) * size;
    wide *totals =
        cut->pass_count > 1 ? (wide *)chunk->workspace + unit * cut->columns * parts : own;
    if (first == 0) {
      for (int64_t j = 0; j < columns * parts; j++)
        totals[j] = floats ? (wide){.f = multiplies && j % parts == 0} : (wide){.u = multiplies};
      if (out_count > count) td_copy_as(chunk->loops, type->dtype, out, working, totals, columns);
      /* A sum that starts from -0 keeps the sign of a first zero. */
      for (int64_t j = 0; floats && !multiplies && j < columns * parts; j++) totals[j].f = -0.0;
    }
    out += (out_count - count) * inner * size;
    for (int64_t step = first, steps; step < end; step += steps) {
      steps = columns < inner ? 1 : TD_MIN(PIECE / columns, end - step);
      td_copy_as(chunk->loops, working, piece, type->dtype, x + step * inner * size,
                 steps * columns);
      if (multiplies && parts > 1)
        multiply_pairs(piece, totals, steps, columns, step == 0);
      else
        accumulate(piece, totals, steps, columns * parts, floats, multiplies);
      td_copy_as(chunk->loops, type->dtype, out + step * inner * size, working, piece,
                 steps * columns);
    }
  }
}
