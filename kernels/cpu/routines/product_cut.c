/* Chooses how a product is computed, and cuts it into blocks. */
#include "kernels/base/panels.h"
#include "kernels/cpu/routines/product.h"

enum {
  BLOCK_ROW_BYTES = 1024,
  SPREAD_ROW_BYTES = 4096,
  SLICE_BYTES = TD_PART_BYTES, /* Of a row of a. */
  LONG_SLICE_BYTES = 32768,    /* Where it is not copied, and b is read only once. */
  SPREAD_ROWS = 8,             /* Of a plain b, as many as a processor follows at once. */
  SHARED_ROWS = 128,
  SHARED_BYTES = 256 * 1024, /* The least of b that is worth sums of its own. */
  SHARED_ROW_BYTES = 16384,
  COPIED_ROWS = 24,
  STREAMED_ROWS = 32,
  FEW_CHANNELS = 32,
  PACKING_ROWS = 4 * TD_BLOCK_ROWS,
  FEWEST_PACKED_BYTES = 64 * 1024,
  MOST_PACKED_BYTES = 16 * 1024 * 1024,
  LONGEST_NS = 500000, /* Of a block in one pass. */
  SHORTEST_NS = 8000,
  ENOUGH_BLOCKS = 48,
};

/* Unless x is read in whole vectors as it is, any tap may need a copy as wide as the block. */
static bool copies_taps(const td_product *p, const td_loops *loops) {
  return p->size != p->stored_size || p->n * p->size % loops->vector_bytes;
}

static void consider_packing(td_product *p) {
  if (p->in_panels || p->method != TD_BY_TILES || p->batch > 1 || p->m < PACKING_ROWS ||
      p->n < p->panel || p->k > MOST_PACKED_BYTES / p->n)
    return;
  int64_t bytes = td_panels_count(p->k, p->n, (int)p->panel) * p->size;
  if (bytes >= FEWEST_PACKED_BYTES && bytes <= MOST_PACKED_BYTES)
    p->packed_bytes = bytes, p->in_panels = true;
}

static void describe_convolution(const td_routine *routine, const td_loops *loops, td_product *p) {
  const td_shape *weight = &routine->operands[1].type.shape;
  const td_window *window = &routine->product.window;
  int64_t groups = routine->product.groups, channels = weight->extents[4];
  p->k = p->n_stride = td_shape_count(weight) / p->pitch, p->k_stride = 1;
  p->batch = groups, p->n = p->pitch / groups, p->run = channels;
  int64_t most_runs = TD_MOST_PARTS;
  if (groups > 1 && groups == p->pitch && channels == 1) {
    p->method = TD_BY_CHANNELS, p->batch = 1, p->n = p->pitch;
    if (copies_taps(p, loops))
      most_runs = TD_PATCH_SCRATCH / COPIED_ROWS /
                  TD_MIN(BLOCK_ROW_BYTES, td_round_up(p->n * p->size, loops->vector_bytes));
  } else if (groups == 1 && window->dilations[2] == 1 && channels < FEW_CHANNELS &&
             window->extents[2] * channels * p->size <= SLICE_BYTES) {
    p->taps_in_run = window->extents[2], p->run *= p->taps_in_run;
  }
  consider_packing(p);
  most_runs = TD_MIN(TD_MIN(most_runs, TD_MOST_PARTS), SLICE_BYTES / p->size / p->run);
  p->slice = most_runs ? p->run * td_even_part(p->k / p->run, most_runs, 1)
                       : td_even_part(p->run * p->size, SLICE_BYTES, p->size) / p->size;
}

static void describe_matmul(const td_routine *routine, td_product *p) {
  const td_array *a = &routine->operands[0], *b = &routine->operands[1];
  int last = routine->result.type.shape.rank - 1;
  int64_t rows = p->m, most = SLICE_BYTES / p->size;
  p->m = routine->result.type.shape.extents[last - 1], p->n = p->pitch, p->batch = rows / p->m;
  p->k = p->run = a->type.shape.extents[last];
  p->k_stride = b->strides[last - 1], p->n_stride = b->strides[last];
  p->a_in_place = p->size == p->stored_size && a->strides[last] == 1;
  if (p->a_in_place) {
    if (!p->in_panels && p->k_stride == 1 && p->k >= 32 && TD_MIN(p->m, p->n) <= 3)
      p->method = TD_BY_DOTS;
    else if (p->m == 1 && p->n >= p->panel && (p->in_panels || p->n_stride == 1))
      p->method = TD_BY_SPREADING;
  }
  consider_packing(p);
  if (p->method != TD_BY_TILES) most = LONG_SLICE_BYTES / p->size;
  if (p->method == TD_BY_SPREADING && !p->in_panels) {
    most = SPREAD_ROWS;
    p->shares_k = p->k >= 2 * SHARED_ROWS && p->k * p->n * p->size >= 2 * SHARED_BYTES;
  }
  p->streams = !p->in_panels && p->n_stride == 1 && p->k_stride * p->stored_size > BLOCK_ROW_BYTES;
  if (p->streams && p->method == TD_BY_TILES)
    most = p->m <= 2 * TD_PRODUCT_ROWS ? STREAMED_ROWS : most / 4;
  p->by_panels = p->method == TD_BY_TILES && p->a_in_place && !p->in_panels && p->k_stride == 1 &&
                 p->n_stride == p->k && p->k * p->size <= 2 * SLICE_BYTES;
  p->slice = td_even_part(p->k, most, 1);
}

td_product td_describe_product(const td_routine *routine, const td_loops *loops) {
  const td_shape *shape = &routine->result.type.shape;
  td_product p = {.dtype = routine->result.type.dtype,
                  .pitch = shape->extents[shape->rank - 1],
                  .taps_in_run = 1,
                  .in_panels = routine->operands[1].panel_width != 0,
                  .convolves = routine->kind == TD_ROUTINE_CONV};
  p.stored_size = (int64_t)td_dtype_size(p.dtype);
  p.working = td_is_float(p.dtype) ? td_working_dtype(p.dtype)
              : p.stored_size == 8 ? TD_U64
              : p.stored_size == 4 ? TD_U32
                                   : TD_U16;
  p.size = (int64_t)td_dtype_size(p.working);
  p.panel = loops->panel_bytes / p.size;
  p.m = td_shape_count(shape) / p.pitch;
  if (p.convolves)
    describe_convolution(routine, loops, &p);
  else
    describe_matmul(routine, &p);
  return p;
}

static double block_ns(const td_product *p, const td_loops *loops, int64_t rows, int64_t columns,
                       int64_t depth) {
  double vectors = (double)td_ceil_div(columns * p->size, loops->vector_bytes);
  double each =
      td_is_float(p->working) ? 0.08 + 0.003 * loops->vector_bytes : 0.1 * (double)p->size;
  if (p->method == TD_BY_CHANNELS) each *= 3;
  double sums = (double)rows * (vectors * each + (p->convolves ? 2.0 / (double)p->run : 0));
  if (p->method == TD_BY_DOTS) sums = (double)(rows * columns * p->size) * 0.01;
  double reads = (double)((rows + columns) * p->size) * 0.03;
  return 100 + (double)depth * (sums + reads) + (double)rows * (5 + vectors * 2);
}

static int64_t count_blocks(const td_product *p, const td_cut *cut) {
  return p->batch * td_ceil_div(p->m, cut->rows) * td_ceil_div(p->n, cut->columns);
}

static void share_k(const td_product *p, const td_loops *loops, td_cut *cut) {
  cut->rows = 1;
  cut->columns = td_even_part(p->n, SHARED_ROW_BYTES / p->size, TD_MAX_PANEL_BYTES / p->size);
  cut->depth = td_even_part(p->k, TD_MAX(SHARED_ROWS, SHARED_BYTES / p->size / cut->columns), 1);
  cut->unit_count = count_blocks(p, cut) * td_ceil_div(p->k, cut->depth);
  cut->units_per_chunk = 1, cut->pass_count = 2;
  cut->ns = block_ns(p, loops, 1, cut->columns, cut->depth) * (double)cut->unit_count;
  cut->workspace_bytes = td_bytes_of(cut->unit_count, cut->columns * p->size);
}

void td_cut_product(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  td_product p = td_describe_product(routine, loops);
  if (p.shares_k) {
    share_k(&p, loops, cut);
    return;
  }
  bool spreads = p.method == TD_BY_SPREADING;
  int64_t unit = TD_MAX_PANEL_BYTES / p.size, narrowest = unit, most_rows = TD_BLOCK_ROWS;
  int64_t most_columns = (spreads ? SPREAD_ROW_BYTES : BLOCK_ROW_BYTES) / p.size;
  if (p.streams) narrowest = most_columns / 2;
  if (spreads) narrowest = p.in_panels ? 4 * p.panel : most_columns / 2;
  if (p.a_in_place && !p.in_panels && p.method == TD_BY_TILES) most_rows *= 2;
  if (p.method == TD_BY_CHANNELS) narrowest = most_columns;
  if (p.method == TD_BY_CHANNELS && copies_taps(&p, loops)) most_rows = COPIED_ROWS;
  for (;;) {
    cut->rows = TD_MIN(p.m, td_even_part(p.m, most_rows, TD_PRODUCT_ROWS));
    cut->columns = TD_MIN(p.n, td_even_part(p.n, most_columns, unit));
    double ns = block_ns(&p, loops, cut->rows, cut->columns, p.k);
    bool too_few = count_blocks(&p, cut) < ENOUGH_BLOCKS && ns > 2 * SHORTEST_NS;
    if (ns <= LONGEST_NS && !too_few) break;
    /* Panels are fetched ahead and cost little to read again, while a's rows come cold. */
    bool shortens = p.in_panels && p.m > TD_BLOCK_ROWS * 2 && most_rows == TD_BLOCK_ROWS;
    if (!shortens && most_columns > narrowest)
      most_columns /= 2;
    else if (shortens ||
             (most_rows > TD_BLOCK_ROWS / 4 && count_blocks(&p, cut) < ENOUGH_BLOCKS / 6))
      most_rows /= 2;
    else
      break;
  }
  double slice_ns = block_ns(&p, loops, cut->rows, cut->columns, p.slice);
  cut->depth = p.slice * (int64_t)(1 + 2 * LONGEST_NS / slice_ns);
  cut->pass_count = td_ceil_div(p.k, cut->depth);
  cut->unit_count = count_blocks(&p, cut);
  double ns = block_ns(&p, loops, cut->rows, cut->columns, p.k);
  cut->ns = ns * (double)cut->unit_count;
  if (ns > SHORTEST_NS) cut->units_per_chunk = 1;
  if (cut->pass_count > 1)
    cut->workspace_bytes =
        td_bytes_of(cut->unit_count, cut->rows * td_round_up(cut->columns, p.panel) * p.size);
  cut->pass_count += p.packed_bytes > 0;
  cut->workspace_bytes = td_add_saturating(cut->workspace_bytes, (size_t)p.packed_bytes);
}
