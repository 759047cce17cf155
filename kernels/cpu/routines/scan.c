/* Running sums and products, with parts of 64 bits whatever the dtype. A unit is some neighbouring
 * columns. A long axis takes several passes, and the workspace carries the totals. */
#include "kernels/cpu/routines.h"
#include "kernels/ops/complex_arithmetic.h"

enum { COLUMNS = 1024, PIECE = 1024, IN_A_PASS = 1 << 18 };

void td_cut_scan(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_shape *shape = &routine->operands[0].type.shape;
  cut->columns = TD_MIN(shape->extents[2], COLUMNS);
  cut->depth = IN_A_PASS / cut->columns;
  cut->pass_count = td_ceil_div(shape->extents[1], cut->depth);
  cut->unit_count = shape->extents[0] * td_ceil_div(shape->extents[2], cut->columns);
  td_dtype dtype = routine->result.type.dtype;
  int64_t parts = (int64_t)td_part_count(dtype);
  double element_ns = parts > 1 || td_dtype_size(dtype) < 4 ? 2 : dtype == TD_F32 ? 0.3 : 0.5;
  cut->ns = 10 * (double)cut->unit_count + element_ns * (double)td_shape_count(shape);
  if (cut->pass_count > 1)
    cut->workspace_bytes = td_bytes_of(cut->unit_count, cut->columns * parts * 8);
}

typedef union {
  double f;
  uint64_t u;
} wide;

/* As a td_scan_loop, in place. The axis's first element is taken as it is, since 1 times an
 * infinite number would have a NaN. */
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

static td_dtype total_dtype(td_dtype dtype) {
  return td_is_complex(dtype) ? TD_C128 : td_is_float(dtype) ? TD_F64 : TD_U64;
}

/* For what has no loop of its own: narrow floats, and products of complex numbers. */
static void scan_in_pieces(const td_chunk *chunk, char *out, const char *x, wide *totals,
                           int64_t count, int64_t columns) {
  const td_type *type = &chunk->routine->operands[0].type;
  td_dtype working = total_dtype(type->dtype);
  int64_t inner = type->shape.extents[2], pitch = inner * (int64_t)td_dtype_size(type->dtype);
  wide piece[2 * PIECE], sums[PIECE], *made = working == TD_C128 ? piece : sums;
  for (int64_t step = 0, steps; step < count; step += steps) {
    steps = columns < inner ? 1 : TD_MIN(PIECE / columns, count - step);
    td_copy_as(chunk->loops, working, piece, type->dtype, x + step * pitch, steps * columns);
    if (working == TD_C128)
      multiply_pairs(piece, totals, steps, columns, !chunk->pass && !step);
    else
      chunk->loops->scan[chunk->routine->scan.multiplies][TD_F64](sums, piece, totals, steps,
                                                                  columns, columns);
    td_copy_as(chunk->loops, type->dtype, out + step * pitch, working, made, steps * columns);
  }
}

void td_run_scan(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  const td_type *type = &chunk->routine->operands[0].type;
  bool floats = td_is_floating(type->dtype), multiplies = chunk->routine->scan.multiplies;
  int64_t parts = (int64_t)td_part_count(type->dtype);
  td_scan_loop *loop =
      multiplies && parts > 1
          ? NULL
          : chunk->loops->scan[multiplies][floats ? td_part_dtype(type->dtype) : TD_U64];
  int64_t count = type->shape.extents[1], inner = type->shape.extents[2];
  int64_t initial = chunk->routine->result.type.shape.extents[1] - count;
  int64_t size = (int64_t)td_dtype_size(type->dtype), across = td_ceil_div(inner, cut->columns);
  int64_t first = chunk->pass * cut->depth, steps = TD_MIN(cut->depth, count - first);
  int64_t outer = chunk->first / across, column = chunk->first % across * cut->columns;
  /* A sum that starts from -0 keeps the sign of a first zero. */
  wide start = floats ? (wide){.f = multiplies ? 1 : -0.0} : (wide){.u = multiplies};
  wide own[2 * COLUMNS];
  for (int64_t unit = chunk->first; unit < chunk->end; unit++) {
    int64_t columns = TD_MIN(cut->columns, inner - column);
    const char *x = chunk->operands[0] + ((outer * count + first) * inner + column) * size;
    char *out = chunk->result + ((outer * (count + initial) + first) * inner + column) * size;
    wide *totals =
        cut->pass_count > 1 ? (wide *)chunk->workspace + unit * cut->columns * parts : own;
    if (!first && initial) {
      for (int64_t j = 0; j < columns * parts; j++)
        totals[j] = multiplies && !(j & (parts - 1)) ? start : (wide){0};
      td_copy_as(chunk->loops, type->dtype, out, total_dtype(type->dtype), totals, columns);
    }
    for (int64_t j = 0; !first && j < columns * parts; j++) totals[j] = start;
    out += initial * inner * size;
    if (loop)
      loop(out, x, totals, steps, columns * parts, inner * parts);
    else
      scan_in_pieces(chunk, out, x, totals, steps, columns);
    if ((column += columns) == inner) column = 0, outer++;
  }
}
