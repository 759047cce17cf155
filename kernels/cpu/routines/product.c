/* Matrix products and convolutions, both as [M, K] times [K, N] for each of a batch. A
 * convolution's batch is its groups, and the rows of its left matrix are read from x as they are
 * needed.
 *
 * A unit is a block of the result. It goes through K a slice at a time, and each slice of a panel
 * of b meets all the block's rows while it is in the cache. A very long K takes several passes. */
#include <string.h>

#include "kernels/base/panels.h"
#include "kernels/cpu/routines/window.h"

enum {
  BLOCK_ROWS = 96,
  BLOCK_ROW_BYTES = 1024,
  SLICE_BYTES = 2048, /* Of a row of a. */
  TILE_BYTES = TD_PRODUCT_ROWS * TD_MAX_PANEL_BYTES,
  LONGEST_NS = 500000, /* Of a block in one pass. */
  SHORTEST_NS = 8000,
  ENOUGH_BLOCKS = 48,
};

typedef struct {
  int64_t batch, m, n, k;
  int64_t pitch;              /* Of the result's rows. */
  int64_t k_stride, n_stride; /* Of b, unless it is in panels. */
  int64_t slice, panel;       /* The most elements of K and of N that a tile takes. */
  int64_t size, stored_size;
  td_dtype dtype, working;
  bool convolves;
  enum {
    BY_TILES,
    BY_DOTS,     /* A side is too thin for tiles, and both operands run along K. */
    BY_CHANNELS, /* Each group has one channel, in and out. They lie along N, and K is the taps. */
  } method;
} product;

static product describe(const td_routine *routine, const td_loops *loops) {
  const td_array *a = &routine->operands[0], *b = &routine->operands[1];
  const td_shape *shape = &routine->result.type.shape;
  int last = shape->rank - 1;
  product p = {.dtype = routine->result.type.dtype, .pitch = shape->extents[last]};
  p.stored_size = (int64_t)td_dtype_size(p.dtype);
  p.working = td_is_float(p.dtype) ? td_working_dtype(p.dtype)
              : p.stored_size == 8 ? TD_U64
                                   : TD_U32;
  p.size = (int64_t)td_dtype_size(p.working);
  p.panel = loops->panel_bytes / p.size;
  p.convolves = routine->kind == TD_ROUTINE_CONV;
  int64_t rows = td_shape_count(shape) / p.pitch, run;
  if (p.convolves) {
    int64_t groups = routine->product.groups, channels = b->type.shape.extents[4];
    if (groups > 1 && groups == p.pitch && channels == 1) p.method = BY_CHANNELS, groups = 1;
    p.batch = groups, p.m = rows, p.n = p.pitch / groups;
    p.k = p.n_stride = td_shape_count(&b->type.shape) / p.pitch, p.k_stride = 1;
    /* A slice that keeps within a row of the window is read where it lies. */
    bool adjoin = groups == 1 && routine->product.window.dilations[2] == 1;
    run = channels * (adjoin ? routine->product.window.extents[2] : 1);
    if (run < 96) run = p.k;
  } else {
    p.m = shape->extents[last - 1], p.n = p.pitch, p.batch = rows / p.m;
    p.k = run = a->type.shape.extents[last];
    p.k_stride = b->strides[last - 1], p.n_stride = b->strides[last];
  }
  p.slice = td_even_part(run, SLICE_BYTES / p.size, 1);
  if (p.method == BY_TILES && !b->panel_width && p.k_stride == 1 && p.k >= 32 &&
      p.size == p.stored_size && TD_MIN(p.m, p.n) <= 3)
    p.method = BY_DOTS;
  return p;
}

static double block_ns(const product *p, const td_loops *loops, int64_t rows, int64_t columns,
                       int64_t depth) {
  double vectors = (double)td_ceil_div(columns * p->size, loops->vector_bytes);
  double each =
      td_is_float(p->working) ? 0.1 + 0.003 * loops->vector_bytes : 0.15 * (double)p->size;
  if (p->method == BY_CHANNELS) each *= 4;
  double sums = (double)rows * vectors * each;
  if (p->method == BY_DOTS) sums = (double)(rows * columns * p->size) * 0.01;
  double reads = (double)((rows + columns) * p->size) * 0.03;
  return 100 + (double)depth * (sums + reads) + (double)rows * (5 + vectors * 2);
}

static int64_t count_blocks(const product *p, const td_cut *cut) {
  return p->batch * td_ceil_div(p->m, cut->rows) * td_ceil_div(p->n, cut->columns);
}

void td_cut_product(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  product p = describe(routine, loops);
  int64_t narrowest = TD_MAX_PANEL_BYTES / p.size, most_rows = BLOCK_ROWS;
  int64_t most_columns = BLOCK_ROW_BYTES / p.size;
  for (;;) {
    cut->rows = TD_MIN(p.m, td_even_part(p.m, most_rows, TD_PRODUCT_ROWS));
    cut->columns = TD_MIN(p.n, td_even_part(p.n, most_columns, narrowest));
    double ns = block_ns(&p, loops, cut->rows, cut->columns, p.k);
    bool too_few = count_blocks(&p, cut) < ENOUGH_BLOCKS && ns > 2 * SHORTEST_NS;
    if (ns <= LONGEST_NS && !too_few) break;
    if (most_columns > narrowest)
      most_columns /= 2;
    else if (most_rows > BLOCK_ROWS / 4 && count_blocks(&p, cut) < ENOUGH_BLOCKS / 3)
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
}

typedef struct {
  const td_chunk *chunk;
  product p;
  const td_product_loops *loops;
  int64_t item, row, column, rows, columns; /* Where the block is, and its size. */
  int64_t k, depth;                         /* The slice. */
  int64_t first_column;                     /* In b, the bias and the result. */
  const char *a, *b;                        /* This item's. */
  char *result;                             /* The block's first element. */
  char *sums;                               /* Panel after panel, each row-major. */
  char *a_scratch, *b_scratch;
  const char *a_rows[BLOCK_ROWS];
  td_place places[BLOCK_ROWS];
} block;

static const char *item_of(const block *at, int operand) {
  const td_array *array = &at->chunk->routine->operands[operand];
  const td_shape *shape = &at->chunk->routine->result.type.shape;
  int64_t offset = 0, item = at->p.convolves || array->panel_width ? 0 : at->item;
  for (int axis = shape->rank - 3; axis >= 0 && item; item /= shape->extents[axis--])
    offset += item % shape->extents[axis] * array->strides[axis];
  return at->chunk->operands[operand] + offset * at->p.stored_size;
}

static void read_rows(block *at) {
  const product *p = &at->p;
  const td_routine *routine = at->chunk->routine;
  int64_t pitch = p->slice * p->size;
  if (p->convolves) {
    int64_t channels = routine->operands[1].type.shape.extents[4];
    td_patch patch = {td_tap_of(routine->product.window.extents, at->k / channels), at->item,
                      at->k % channels, at->depth};
    char *scratch = at->a_scratch;
    for (int64_t i = 0; i < at->rows; i++) {
      at->a_rows[i] = td_patch_read(at->chunk, &at->places[i], &patch, scratch);
      if (at->a_rows[i] == scratch) scratch += pitch;
    }
    return;
  }
  const int64_t *strides = routine->operands[0].strides + routine->result.type.shape.rank - 2;
  td_matrix a = {at->a + (at->row * strides[0] + at->k * strides[1]) * p->stored_size,
                 p->dtype,
                 at->rows,
                 at->depth,
                 strides[0],
                 strides[1]};
  if (p->size == p->stored_size && strides[1] == 1) {
    pitch = strides[0] * p->size;
  } else {
    td_pack(at->chunk->loops, p->working, at->a_scratch, p->slice, &a);
    a.data = at->a_scratch;
  }
  for (int64_t i = 0; i < at->rows; i++) at->a_rows[i] = a.data + i * pitch;
}

/* Sets the tile's b to the slice of its columns, from column on. */
static void read_panel(const block *at, int64_t column, td_multiply *tile) {
  const product *p = &at->p;
  const td_loops *loops = at->chunk->loops;
  int width = at->chunk->routine->operands[1].panel_width;
  int64_t padded = td_round_up(tile->columns, loops->vector_bytes / p->size);
  td_matrix b = {.dtype = p->dtype, .rows = at->depth, .columns = tile->columns};
  bool in_place = p->size == p->stored_size;
  if (width) {
    b.data = at->b + td_panel_position(p->k, width, at->k, column) * p->stored_size;
    b.row_stride = width, b.column_stride = 1;
    in_place &= column % width + padded <= width;
  } else {
    b.data = at->b + (at->k * p->k_stride + column * p->n_stride) * p->stored_size;
    b.row_stride = p->k_stride, b.column_stride = p->n_stride;
    /* Rows that lie far apart crowd each other out of the cache, so a copy soon pays. */
    in_place &= p->n_stride == 1 && padded == tile->columns &&
                (at->rows <= 2 * TD_PRODUCT_ROWS || p->k_stride <= 2 * p->panel);
  }
  tile->b = in_place ? b.data : at->b_scratch;
  tile->b_pitch = in_place ? b.row_stride : p->panel;
  if (in_place) return;
  if (!width) {
    td_pack_panel(loops, p->working, at->b_scratch, p->panel, &b);
    return;
  }
  /* A group's columns may lie in several panels. */
  memset(at->b_scratch, 0, (size_t)(at->depth * p->panel * p->size));
  for (int64_t done = 0; done < tile->columns; done += b.columns) {
    b.data = at->b + td_panel_position(p->k, width, at->k, column + done) * p->stored_size;
    b.columns = TD_MIN(tile->columns - done, width - (column + done) % width);
    td_pack(loops, p->working, at->b_scratch + done * p->size, p->panel, &b);
  }
}

/* The steps of that op's recipe. Returns where the results are. */
static char *activate(const td_loops *loops, td_activation activation, td_dtype dtype, char *x,
                      char *scratch, size_t count) {
  static const int powers[] = {[TD_ACTIVATION_GELU] = TD_OP_gelu_power,
                               [TD_ACTIVATION_GELU_ERF] = TD_OP_gaussian_power,
                               [TD_ACTIVATION_SILU] = TD_OP_silu_power};
  if (activation == TD_ACTIVATION_NONE || activation == TD_ACTIVATION_RELU) return x;
  int gate = activation == TD_ACTIVATION_GELU_ERF ? TD_OP_normal_gate : TD_OP_logistic_gate;
  loops->apply[powers[activation]][dtype](scratch, x, NULL, NULL, count);
  loops->apply[TD_OP_exp][dtype](scratch + TILE_BYTES, scratch, NULL, NULL, count);
  loops->apply[gate][dtype](scratch, x, scratch + TILE_BYTES, NULL, count);
  return scratch;
}

/* Adds the bias and the residual to a tile, activates it and stores it. */
static void finish_tile(const block *at, int64_t row, int64_t column, const td_multiply *tile) {
  const product *p = &at->p;
  const td_chunk *chunk = at->chunk;
  const td_loops *loops = chunk->loops;
  td_activation activation = chunk->routine->product.activation;
  char *out = at->result + (row * p->pitch + column) * p->stored_size;
  const char *bias = chunk->operands[2], *residual = chunk->operands[3];
  td_finish finish = {.out = out,
                      .sums = tile->out,
                      .bias = bias ? bias + (at->first_column + column) * p->stored_size : NULL,
                      .residual = residual ? residual + (out - chunk->result) : NULL,
                      .out_pitch = p->pitch,
                      .sums_pitch = p->panel,
                      .residual_pitch = p->pitch,
                      .rows = tile->rows,
                      .columns = tile->columns,
                      .rectifies = activation == TD_ACTIVATION_RELU && td_is_float(p->dtype)};
  if (p->size == p->stored_size && (activation == TD_ACTIVATION_NONE || finish.rectifies)) {
    at->loops->finish(&finish);
    return;
  }

  _Alignas(TD_CACHE_LINE) char values[TILE_BYTES], scratch[2 * TILE_BYTES];
  if (p->size != p->stored_size && bias)
    finish.bias = td_read_as(loops, p->working, scratch, p->dtype, finish.bias, tile->columns);
  if (p->size != p->stored_size && residual) {
    td_pack(loops, p->working, scratch + TILE_BYTES, p->panel,
            &(td_matrix){finish.residual, p->dtype, tile->rows, tile->columns, p->pitch, 1});
    finish.residual = scratch + TILE_BYTES, finish.residual_pitch = p->panel;
  }
  finish.out = values, finish.out_pitch = tile->columns;
  at->loops->finish(&finish);
  int64_t count = tile->rows * tile->columns;
  td_matrix done = {activate(loops, activation, p->working, values, scratch, (size_t)count),
                    p->working,
                    tile->rows,
                    tile->columns,
                    tile->columns,
                    1};
  if (activation == TD_ACTIVATION_RELU && !finish.rectifies) { /* An integer wraps first. */
    td_copy_as(loops, p->dtype, scratch, p->working, values, count);
    loops->apply[TD_OP_relu][p->dtype](values, scratch, NULL, NULL, (size_t)count);
    done.dtype = p->dtype;
  }
  td_pack(loops, p->dtype, out, p->pitch, &done);
}

static void add_dots(const block *at, int64_t column, const td_multiply *tile) {
  const product *p = &at->p;
  for (int64_t j = 0; j < tile->columns; j++) {
    const char *b = at->b + (at->k + (column + j) * p->n_stride) * p->size;
    for (int64_t i = 0; i < tile->rows; i++)
      at->loops->dot(tile->out + (i * p->panel + j) * p->size, tile->a[i], b, at->depth);
  }
}

static void add_channels(const block *at, int64_t row, int64_t column, const td_multiply *tile) {
  enum { TAPS = 32 };
  const product *p = &at->p;
  const td_routine *routine = at->chunk->routine;
  const int64_t *extents = routine->product.window.extents;
  _Alignas(TD_CACHE_LINE) char widened[TAPS][TD_MAX_PANEL_BYTES];
  td_tap first = td_tap_of(extents, at->k);
  for (int64_t i = 0; i < tile->rows; i++) {
    td_tap tap = first;
    for (int64_t done = 0; done < at->depth; done += TAPS) {
      const char *x[TAPS];
      int64_t taps = TD_MIN(TAPS, at->depth - done);
      for (int64_t t = 0; t < taps; t++, td_tap_advance(extents, &tap, 1)) {
        int64_t pixel = td_tap_pixel(routine, &at->places[row + i], &tap);
        x[t] = pixel < 0 ? NULL : at->a + (pixel * p->n + column) * p->stored_size;
        if (x[t] && p->dtype != p->working)
          x[t] =
              td_read_as(at->chunk->loops, p->working, widened[t], p->dtype, x[t], tile->columns);
      }
      at->loops->weigh(tile->out + i * p->panel * p->size, x,
                       tile->b + done * tile->b_pitch * p->size, tile->b_pitch, taps,
                       tile->columns);
    }
  }
}

/* The weights that are needed after this panel's slice, so that they come while it is worked on. */
static const char *coming_weights(const block *at, int64_t column) {
  const product *p = &at->p;
  int width = at->chunk->routine->operands[1].panel_width;
  int64_t k = at->k;
  if ((column += p->panel) >= at->columns && k + at->depth < p->k)
    column = 0, k += at->depth;
  else if (column >= at->columns)
    k = 0;
  column += at->first_column;
  if (!width || column >= p->pitch) return NULL;
  return at->b + td_panel_position(p->k, width, k, column) * p->stored_size;
}

static void run_slice(block *at) {
  const product *p = &at->p;
  int64_t row_bytes = p->panel * p->size, lines = td_ceil_div(row_bytes, TD_CACHE_LINE);
  bool last = at->k + at->depth == p->k;
  if (p->method != BY_CHANNELS) read_rows(at);
  for (int64_t column = 0; column < at->columns; column += p->panel) {
    td_multiply tile = {.out_pitch = p->panel,
                        .columns = TD_MIN(p->panel, at->columns - column),
                        .depth = at->depth,
                        .accumulates = at->k > 0};
    if (p->method != BY_DOTS) read_panel(at, at->first_column + column, &tile);
    const char *coming = coming_weights(at, column);
    for (int64_t row = 0, number = 0; row < at->rows; row += tile.rows, number++) {
      /* Two tiles of four rows run faster than one of six and one of two. */
      int64_t left = at->rows - row;
      tile.rows = left == 8 ? 4 : TD_MIN(left, TD_PRODUCT_ROWS);
      tile.a = at->a_rows + row;
      tile.out = at->sums;
      if (p->k > p->slice) tile.out += (column * at->rows + row * p->panel) * p->size;
      tile.ahead = coming && number < lines ? coming + number * at->depth * TD_CACHE_LINE : tile.b;
      if (p->method != BY_TILES && !tile.accumulates)
        memset(tile.out, 0, (size_t)(tile.rows * row_bytes));
      if (p->method == BY_TILES)
        at->loops->multiply(&tile);
      else if (p->method == BY_DOTS)
        add_dots(at, at->first_column + column, &tile);
      else
        add_channels(at, row, at->first_column + column, &tile);
      if (last) finish_tile(at, row, column, &tile);
    }
  }
}

/* Blocks are numbered down each column of blocks, so neighbours share their part of b. */
static void find_block(block *at, int64_t number) {
  const product *p = &at->p;
  const td_cut *cut = at->chunk->cut;
  int64_t down = td_ceil_div(p->m, cut->rows), across = td_ceil_div(p->n, cut->columns);
  at->item = number / down / across;
  at->row = number % down * cut->rows, at->column = number / down % across * cut->columns;
  at->rows = TD_MIN(cut->rows, p->m - at->row);
  at->columns = TD_MIN(cut->columns, p->n - at->column);
  at->first_column = at->column + (p->convolves ? at->item * p->n : 0);
  int64_t first_row = at->row + (p->convolves ? 0 : at->item * p->m);
  at->result = at->chunk->result + (first_row * p->pitch + at->first_column) * p->stored_size;
  at->a = item_of(at, 0), at->b = item_of(at, 1);
  if (!p->convolves) return;
  td_place place = td_place_of(at->chunk->routine, at->row);
  for (int64_t i = 0; i < at->rows; i++, td_place_advance(at->chunk->routine, &place))
    at->places[i] = place;
}

void td_run_product(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  block at;
  at.chunk = chunk;
  at.p = describe(chunk->routine, chunk->loops);
  const product *p = &at.p;
  at.loops = &chunk->loops->product[p->working];
  int64_t sums_bytes = cut->rows * td_round_up(cut->columns, p->panel) * p->size;
  at.sums = TD_STACK_SCRATCH((size_t)sums_bytes);
  at.a_scratch = TD_STACK_SCRATCH((size_t)(cut->rows * p->slice * p->size));
  at.b_scratch = TD_STACK_SCRATCH((size_t)(p->slice * p->panel * p->size));
  int64_t first = chunk->pass * cut->depth, end = TD_MIN(first + cut->depth, p->k);
  for (int64_t number = chunk->first; number < chunk->end; number++) {
    find_block(&at, number);
    if (cut->pass_count > 1) at.sums = chunk->workspace + number * sums_bytes;
    for (at.k = first; at.k < end; at.k += at.depth) {
      at.depth = TD_MIN(p->slice, end - at.k);
      run_slice(&at);
    }
  }
}
