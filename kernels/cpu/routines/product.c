/* Computes the blocks of a product. */
#include "kernels/cpu/routines/product.h"

#include <string.h>

#include "kernels/base/panels.h"
#include "kernels/cpu/routines/product_finish.h"

typedef struct {
  const td_chunk *chunk;
  td_product p;
  const td_product_loops *loops;
  int64_t item, row, column, rows, columns; /* Where the block is, and its size. */
  int64_t k, depth;                         /* The slice. */
  int64_t first_k;                          /* Where the sums begin. */
  int64_t first_column;                     /* In b, the bias and the result. */
  const char *a, *b;                        /* This item's. */
  char *result;                             /* The block's first element. */
  char *sums;                               /* Panel after panel, each row-major. */
  char *a_scratch, *b_scratch;
  int64_t parts, packed; /* Of each row of a; and the columns of b that pack_panels() took. */
  const char *a_rows[TD_MOST_PARTS * TD_BLOCK_ROWS];
  td_span spans[TD_BLOCK_ROWS];
} block;

static const char *item_of(const block *at, int operand) {
  const td_array *array = &at->chunk->routine->operands[operand];
  const td_shape *shape = &at->chunk->routine->result.type.shape;
  int64_t offset = 0, item = at->p.convolves || array->panel_width ? 0 : at->item;
  for (int axis = shape->rank - 3; axis >= 0 && item; item /= shape->extents[axis--])
    offset += item % shape->extents[axis] * array->strides[axis];
  return at->chunk->operands[operand] + offset * at->p.stored_size;
}

static void read_patches(block *at) {
  const td_product *p = &at->p;
  at->parts = td_ceil_div(at->depth, p->run);
  td_patches patches = {at->spans,
                        at->rows,
                        at->parts,
                        .tap = at->k / p->run * p->taps_in_run,
                        .step = p->taps_in_run,
                        .channel = at->item * p->run + at->k % p->run,
                        .count = at->depth / at->parts};
  int64_t readable = patches.count;
  if (p->method == TD_BY_CHANNELS) {
    patches.channel = at->column, patches.count = at->columns;
    readable = td_round_up(at->columns, at->chunk->loops->vector_bytes / p->size);
  }
  td_patches_read(at->chunk, &patches, readable, at->a_scratch, at->a_rows);
}

static void read_rows(block *at) {
  const td_product *p = &at->p;
  const td_routine *routine = at->chunk->routine;
  int64_t pitch = p->slice * p->size;
  at->parts = 1;
  const int64_t *strides = routine->operands[0].strides + routine->result.type.shape.rank - 2;
  td_matrix a = {at->a + (at->row * strides[0] + at->k * strides[1]) * p->stored_size,
                 p->dtype,
                 at->rows,
                 at->depth,
                 strides[0],
                 strides[1]};
  if (p->a_in_place) {
    pitch = strides[0] * p->size;
  } else {
    td_pack(at->chunk->loops, p->working, at->a_scratch, p->slice, &a);
    a.data = at->a_scratch;
  }
  for (int64_t i = 0; i < at->rows; i++) at->a_rows[i] = a.data + i * pitch;
}

/* The bytes from one panel to the next in b_scratch. The first is for a single strip's. */
static int64_t panel_step(const block *at) {
  return (TD_MIN(at->p.slice, TD_PART_BYTES / at->p.size) + 1) * at->p.panel * at->p.size;
}

static bool packs_together(const td_product *p) {
  return p->streams && p->size == p->stored_size && p->m > 2 * TD_PRODUCT_ROWS;
}

/* Copies the slice of all the block's whole panels, going along b's rows. */
static void pack_panels(block *at) {
  const td_product *p = &at->p;
  int64_t panels = at->columns / p->panel, bytes = p->panel * p->size, step = panel_step(at);
  const char *row = at->b + (at->k * p->k_stride + at->column) * p->size;
  for (int64_t k = 0; k < at->depth; k++, row += p->k_stride * p->size) {
    for (int64_t ahead = 0; k + 4 < at->depth && ahead < panels * bytes; ahead += TD_CACHE_LINE)
      __builtin_prefetch(row + 4 * p->k_stride * p->size + ahead);
    at->chunk->loops->copy_rows(at->b_scratch + step + k * bytes, step, row, bytes, panels, bytes);
  }
  at->packed = panels * p->panel;
}

static td_matrix part_of_b(const td_product *p, const char *b, int64_t k, int64_t depth,
                           int64_t column, int64_t columns) {
  b += (k * p->k_stride + column * p->n_stride) * p->stored_size;
  return (td_matrix){b, p->dtype, depth, columns, p->k_stride, p->n_stride};
}

/* Sets the strip's b to the slice of its columns, which begin at column in the block. */
static void read_panel(const block *at, int64_t column, td_multiply *strip) {
  const td_product *p = &at->p;
  const td_loops *loops = at->chunk->loops;
  strip->b_pitch = p->panel;
  if (p->in_panels) {
    strip->b = at->b + td_panel_position(p->k, (int)p->panel, at->k, at->column + column) * p->size;
    return;
  }
  if (column < at->packed) {
    strip->b = at->b_scratch + (1 + column / p->panel) * panel_step(at);
    return;
  }
  td_matrix b = part_of_b(p, at->b, at->k, at->depth, at->first_column + column, strip->columns);
  /* Rows that lie far apart crowd each other out of the cache, so a copy soon pays. */
  if (p->size == p->stored_size && p->n_stride == 1 &&
      b.columns * p->size % loops->vector_bytes == 0 &&
      (at->rows <= 2 * TD_PRODUCT_ROWS || p->k_stride <= 2 * p->panel)) {
    strip->b = b.data, strip->b_pitch = b.row_stride;
    return;
  }
  td_pack_panel(loops, p->working, at->b_scratch, p->panel, &b);
  strip->b = at->b_scratch;
}

/* What remains to be done to the sums of the block's columns from column on. */
static td_finish finish_of(const block *at, int64_t column, int64_t columns, const char *sums) {
  const td_product *p = &at->p;
  const td_chunk *chunk = at->chunk;
  char *out = at->result + column * p->stored_size;
  const char *bias = chunk->operands[2], *residual = chunk->operands[3];
  return (td_finish){.out = out,
                     .sums = sums,
                     .bias = bias ? bias + (at->first_column + column) * p->stored_size : NULL,
                     .residual = residual ? residual + (out - chunk->result) : NULL,
                     .out_pitch = p->pitch,
                     .sums_pitch = p->panel,
                     .residual_pitch = p->pitch,
                     .rows = at->rows,
                     .columns = columns,
                     .rectifies = chunk->routine->product.activation == TD_ACTIVATION_RELU};
}

static void finish_strip(const block *at, td_finish finish) {
  td_finish_sums(at->chunk, at->p.working, &finish);
}

static void add_dots(const block *at, int64_t column, const td_multiply *strip) {
  const td_product *p = &at->p;
  const char *b = at->b + (at->k + column * p->n_stride) * p->size;
  const td_array *a = &at->chunk->routine->operands[0];
  int64_t a_pitch = a->strides[a->type.shape.rank - 2];
  TD_ASSERT(at->rows > 0);
  if (!strip->sums) memset(strip->out, 0, (size_t)(at->rows * p->panel * p->size));
  if (at->rows <= strip->columns)
    for (int64_t i = 0; i < at->rows; i++)
      at->loops->dots(strip->out + i * p->panel * p->size, 1, at->a_rows[i], b, p->n_stride,
                      strip->columns, at->depth);
  else
    for (int64_t j = 0; j < strip->columns; j++)
      at->loops->dots(strip->out + j * p->size, p->panel, b + j * p->n_stride * p->size,
                      at->a_rows[0], a_pitch, at->rows, at->depth);
}

static bool is_last_slice(const block *at) {
  return at->k + at->depth == at->p.k && !at->p.shares_k;
}

/* Takes the block's whole panels. Returns how many columns they have. */
static int64_t spread(const block *at) {
  const td_product *p = &at->p;
  int64_t whole = at->columns - at->columns % p->panel;
  td_multiply row = {.out = at->sums, .a = at->a_rows, .columns = whole, .depth = at->depth};
  int64_t position = at->k * p->k_stride + at->column, step = p->panel;
  row.b_pitch = p->k_stride;
  if (p->in_panels) {
    position = td_panel_position(p->k, (int)p->panel, at->k, at->column);
    row.b_pitch = p->panel, step = td_panel_depth(p->k) * p->panel;
  }
  row.b = at->b + position * p->size;
  if (at->k == at->first_k) memset(at->sums, 0, (size_t)(whole * p->size));
  at->loops->spread(&row, step);
  for (int64_t column = 0; is_last_slice(at) && column < whole; column += p->panel)
    finish_strip(at, finish_of(at, column, p->panel, at->sums + column * p->size));
  return whole;
}

/* The weights that are needed after this panel's slice, so that they come while it is worked on. */
static const char *coming_weights(const block *at, int64_t column) {
  const td_product *p = &at->p;
  int64_t k = at->k;
  if (p->by_panels)
    return at->column + p->panel < p->n
               ? at->b + ((at->column + p->panel) * p->k + k * p->panel) * p->stored_size
               : NULL;
  if ((column += p->panel) >= at->columns && k + at->depth < p->k)
    column = 0, k += at->depth;
  else if (column >= at->columns)
    k = 0;
  column += at->column;
  if (!p->in_panels || column >= p->n) return NULL;
  return at->b + td_panel_position(p->k, (int)p->panel, k, column) * p->size;
}

/* A block's windows mostly lie where the last block's did. What is new lies after their last tap.
 */
static const char *coming_pixels(const block *at, int64_t column) {
  const char *last = at->a_rows[at->parts * at->rows - 1];
  return (const char *)((uintptr_t)last + (uintptr_t)(column * at->rows * at->p.size));
}

static void run_strip(const block *at, int64_t column) {
  const td_product *p = &at->p;
  char *sums = at->sums;
  if (at->depth < p->k) sums += column * at->rows * p->size;
  td_multiply strip = {
      .out = sums,
      .a = at->a_rows,
      .sums = at->k > at->first_k ? sums : NULL,
      .out_pitch = p->panel,
      .sums_pitch = p->panel,
      .rows = at->rows,
      .columns = TD_MIN(p->panel, at->columns - column),
      .parts = at->parts,
      .depth = at->depth / at->parts,
      .ahead = coming_weights(at, column),
      .ahead_bytes = at->depth * p->panel * (p->in_panels ? p->size : p->stored_size)};
  if (p->method == TD_BY_CHANNELS)
    strip.ahead = coming_pixels(at, column), strip.ahead_bytes = at->rows * p->panel * p->size;
  td_finish finish = finish_of(at, column, strip.columns, sums);
  bool finishes = is_last_slice(at);
  if (finishes && p->size == p->stored_size)
    strip.result = finish.out, strip.result_pitch = p->pitch;
  if (strip.result && p->method != TD_BY_DOTS &&
      strip.columns * p->size % at->chunk->loops->vector_bytes == 0) {
    strip.bias = finish.bias, finish.bias = NULL;
    if (td_finishes_plainly(at->chunk->routine, p->working)) {
      strip.out = finish.out, strip.out_pitch = p->pitch, strip.rectifies = finish.rectifies;
      strip.residual = finish.residual;
      finishes = false;
    }
  }
  if (p->method != TD_BY_DOTS) read_panel(at, column, &strip);
  if (p->method == TD_BY_DOTS)
    add_dots(at, at->first_column + column, &strip);
  else if (p->method == TD_BY_CHANNELS)
    at->loops->weigh(&strip, column);
  else
    at->loops->multiply(&strip);
  if (finishes) finish_strip(at, finish);
}

static void run_slice(block *at) {
  if (at->p.convolves)
    read_patches(at);
  else
    read_rows(at);
  at->packed = 0;
  if (packs_together(&at->p)) pack_panels(at);
  int64_t column = at->p.method == TD_BY_SPREADING ? spread(at) : 0;
  for (; column < at->columns; column += at->p.panel) run_strip(at, column);
}

static void find_result(block *at) {
  const td_product *p = &at->p;
  at->loops = &at->chunk->loops->product[p->working];
  at->first_column = at->column + (p->convolves ? at->item * p->n : 0);
  int64_t first_row = at->row + (p->convolves ? 0 : at->item * p->m);
  at->result = at->chunk->result + (first_row * p->pitch + at->first_column) * p->stored_size;
}

/* Computes the part of K from first to end, for a block whose place and size are set. kept holds
 * the sums between passes, or is NULL. */
static void run_block(block *at, int64_t first, int64_t end, char *kept) {
  const td_product *p = &at->p;
  find_result(at);
  at->first_k = p->shares_k ? first : 0;
  at->a = item_of(at, 0), at->b = p->packed_bytes ? at->chunk->workspace : item_of(at, 1);
  if (p->convolves) td_spans_from(at->chunk->routine, at->row, at->rows, at->spans);

  int64_t panels = td_ceil_div(at->columns, p->panel);
  at->sums = kept ? kept : TD_STACK_SCRATCH((size_t)(at->rows * panels * p->panel * p->size));
  int64_t a_bytes = p->convolves    ? TD_PATCH_SCRATCH
                    : p->a_in_place ? 0
                                    : at->rows * p->slice * p->size;
  at->a_scratch = TD_STACK_SCRATCH((size_t)a_bytes);
  at->b_scratch = TD_STACK_SCRATCH((size_t)((packs_together(p) ? 1 + panels : 1) * panel_step(at)));
  for (at->k = first; at->k < end; at->k += at->depth) {
    at->depth = TD_MIN(p->slice, end - at->k);
    if (p->slice < p->run) at->depth = TD_MIN(at->depth, p->run - at->k % p->run);
    run_slice(at);
  }
}

void td_convolve_pixels(const td_chunk *chunk, int64_t pixel, int64_t count, int64_t column,
                        int64_t columns) {
  block at;
  at.chunk = chunk;
  at.p = td_describe_product(chunk->routine, chunk->loops);
  at.item = 0, at.row = pixel, at.rows = count, at.column = column, at.columns = columns;
  run_block(&at, 0, at.p.k, NULL);
}

/* Adds up some of a block's columns over all the shares of K, whose sums lie bytes apart. */
static void join_shares(block *at, int64_t share, int64_t shares, char *sums, int64_t bytes) {
  const td_product *p = &at->p;
  int64_t most = td_round_up(td_ceil_div(at->columns, shares), TD_MAX_PANEL_BYTES / p->size);
  int64_t first = share * most, end = TD_MIN(at->columns, first + most);
  if (first >= end) return;
  find_result(at);
  td_finish add = {sums + first * p->size, sums + first * p->size, .rows = 1,
                   .columns = end - first};
  for (int64_t other = 1; other < shares; other++) {
    add.residual = add.sums + other * bytes;
    at->loops->finish(&add);
  }
  for (int64_t column = first; column < end; column += p->panel)
    finish_strip(at,
                 finish_of(at, column, TD_MIN(p->panel, end - column), sums + column * p->size));
}

static void run_share(block *at, int64_t number) {
  const td_product *p = &at->p;
  const td_cut *cut = at->chunk->cut;
  int64_t shares = td_ceil_div(p->k, cut->depth), across = td_ceil_div(p->n, cut->columns);
  int64_t share = number % shares, bytes = cut->columns * p->size;
  at->item = number / shares / across, at->row = 0, at->rows = 1;
  at->column = number / shares % across * cut->columns;
  at->columns = TD_MIN(cut->columns, p->n - at->column);
  char *sums = at->chunk->workspace + number * bytes;
  if (at->chunk->pass == 0)
    run_block(at, share * cut->depth, TD_MIN((share + 1) * cut->depth, p->k), sums);
  else
    join_shares(at, share, shares, sums - share * bytes, bytes);
}

/* Puts the chunk's part of b in panels, in pieces that are quick to read however it lies. */
static void pack_ahead(const td_chunk *chunk, const td_product *p) {
  enum { PIECE_ROWS = 64 };
  int64_t across = td_ceil_div(p->n, p->panel), pieces = td_ceil_div(p->k, PIECE_ROWS) * across;
  int64_t each = td_ceil_div(pieces, chunk->cut->unit_count);
  for (int64_t piece = chunk->first * each; piece < TD_MIN(pieces, chunk->end * each); piece++) {
    int64_t k = piece / across * PIECE_ROWS, column = piece % across * p->panel;
    td_matrix b = part_of_b(p, chunk->operands[1], k, TD_MIN(PIECE_ROWS, p->k - k), column,
                            TD_MIN(p->panel, p->n - column));
    td_pack_panel(chunk->loops, p->working,
                  chunk->workspace + td_panel_position(p->k, (int)p->panel, k, column) * p->size,
                  p->panel, &b);
  }
}

/* Blocks are numbered down each column of blocks, so neighbours share their part of b. */
void td_run_product(td_chunk *chunk) {
  const td_cut *cut = chunk->cut;
  block at;
  at.chunk = chunk;
  at.p = td_describe_product(chunk->routine, chunk->loops);
  const td_product *p = &at.p;
  if (p->shares_k) {
    run_share(&at, chunk->first);
    return;
  }
  int64_t pass = chunk->pass - (p->packed_bytes > 0);
  if (pass < 0) {
    pack_ahead(chunk, p);
    return;
  }
  int64_t down = td_ceil_div(p->m, cut->rows), across = td_ceil_div(p->n, cut->columns);
  int64_t first = pass * cut->depth,
          kept_bytes = ((int64_t)cut->workspace_bytes - p->packed_bytes) / cut->unit_count;
  for (int64_t number = chunk->first; number < chunk->end; number++) {
    at.item = number / down / across;
    at.row = number % down * cut->rows, at.rows = TD_MIN(cut->rows, p->m - at.row);
    at.column = number / down % across * cut->columns;
    char *kept = kept_bytes ? chunk->workspace + p->packed_bytes + number * kept_bytes : NULL;
    for (int64_t end = TD_MIN(p->n, at.column + cut->columns); at.column < end;
         at.column += at.columns) {
      at.columns = TD_MIN(p->by_panels ? p->panel : cut->columns, end - at.column);
      run_block(&at, first, TD_MIN(first + cut->depth, p->k), kept);
      if (kept) kept += at.rows * at.columns * p->size;
    }
  }
}
