/* Attention, a block of keys at a time. Each query keeps its largest score so far, the sum of its
 * weights and its weighted values, and rescales the last two when the first grows.
 *
 * A unit is some queries of one head, and some columns of v: all of them, unless v is very wide.
 * Many keys take several passes, and then what the queries keep lies in the workspace. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/routines.h"

enum {
  QUERIES = 132,
  KEY_BYTES = 512,   /* Of a query's scores for one block. */
  SLICE_BYTES = 512, /* Of a row of q. */
  VALUE_BYTES = 1024,
  LONGEST_NS = 500000,
  SHORTEST_NS = 8000, /* Of a chunk, so that a short sentence's heads are shared evenly. */
};
enum { Q, K, V, MASK, RESULT };

typedef struct {
  double top, sum;
} standing;

static int64_t working_size(const td_routine *routine) {
  return (int64_t)td_dtype_size(td_working_dtype(routine->result.type.dtype));
}

static int64_t sums_pitch(const td_routine *routine, const td_cut *cut) {
  return td_round_up(cut->columns, TD_CACHE_LINE / working_size(routine));
}

/* A unit's weighted values, and then its standings. */
static int64_t kept_bytes(const td_routine *routine, const td_cut *cut) {
  return td_round_up(
      cut->rows * (sums_pitch(routine, cut) * working_size(routine) + (int64_t)sizeof(standing)),
      TD_CACHE_LINE);
}

void td_cut_attention(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  const int64_t *extents = routine->result.type.shape.extents,
                *k = routine->operands[K].type.shape.extents;
  int64_t size = working_size(routine), block = KEY_BYTES / size;
  cut->columns = TD_MIN(extents[3], VALUE_BYTES / size);
  double along = (double)(k[3] + cut->columns) * (double)size;
  double score_ns = (along + 30 * (double)size) * (0.003 + 0.1 / loops->vector_bytes);
  int64_t most = score_ns * (double)block * QUERIES > LONGEST_NS ? TD_PRODUCT_ROWS : QUERIES;
  cut->rows = TD_MIN(extents[2], td_even_part(extents[2], most, TD_PRODUCT_ROWS));
  double key_ns = score_ns * (double)cut->rows + 0.06 * along;
  cut->depth = block * (int64_t)(1 + LONGEST_NS / (key_ns * (double)block));
  cut->pass_count = td_ceil_div(k[2], cut->depth);
  cut->unit_count = extents[0] * extents[1] * td_ceil_div(extents[2], cut->rows) *
                    td_ceil_div(extents[3], cut->columns);
  double unit_ns = 200 + 60 * (double)cut->rows + key_ns * (double)k[2];
  cut->ns = (double)cut->unit_count * unit_ns;
  cut->units_per_chunk = 1 + (int64_t)(SHORTEST_NS / unit_ns);
  if (cut->pass_count > 1)
    cut->workspace_bytes = td_bytes_of(cut->unit_count, kept_bytes(routine, cut));
}

typedef struct {
  const td_chunk *chunk;
  td_dtype dtype, working;
  int64_t size, panel, block, pitch; /* pitch is that of sums, and block that of scores. */
  double scale;
  int64_t batch, head, query, queries, column, columns;
  int64_t key, keys;
  char *sums, *scores, *weights, *a_scratch, *b_scratch;
  standing *standings;
} unit;

static int64_t offset_in(const td_array *array, const unit *at, int64_t row, int64_t column) {
  int64_t sharing = at->chunk->routine->result.type.shape.extents[1] / array->type.shape.extents[1];
  const int64_t *strides = array->strides;
  return (at->batch * strides[0] + at->head / sharing * strides[1] + row * strides[2] +
          column * strides[3]) *
         (int64_t)td_dtype_size(array->type.dtype);
}

static td_matrix part_of(const unit *at, int operand, int64_t row, int64_t rows, int64_t column,
                         int64_t columns) {
  const td_array *array = &at->chunk->routine->operands[operand];
  return (td_matrix){at->chunk->operands[operand] + offset_in(array, at, row, column),
                     array->type.dtype,
                     rows,
                     columns,
                     array->strides[2],
                     array->strides[3]};
}

/* How many of the block's keys the unit's query i may see. */
static int64_t keys_seen(const unit *at, int64_t i) {
  if (!at->chunk->routine->attention.causal) return at->keys;
  return TD_MAX(0, TD_MIN(at->keys, at->query + i + 1 - at->key));
}

/* Multiplies all the queries' rows of a by the tile's b. key is the first that the tile concerns.
 */
static void multiply(const unit *at, const td_matrix *a, int64_t key, bool accumulates,
                     td_multiply strip) {
  const char *rows[QUERIES];
  int64_t first = at->chunk->routine->attention.causal ? TD_MAX(0, at->key + key - at->query) : 0;
  strip.a = rows, strip.parts = 1, strip.rows = at->queries - first;
  for (int64_t i = 0; i < strip.rows; i++)
    rows[i] = a->data + (first + i) * a->row_stride * at->size;
  strip.out += first * strip.out_pitch * at->size;
  if (accumulates) strip.sums = strip.out, strip.sums_pitch = strip.out_pitch;
  at->chunk->loops->product[at->working].multiply(&strip);
}

static void score(const unit *at) {
  const td_loops *loops = at->chunk->loops;
  int64_t width = at->chunk->routine->operands[Q].type.shape.extents[3],
          slice = SLICE_BYTES / at->size;
  for (int64_t done = 0; done < width; done += slice) {
    int64_t depth = TD_MIN(slice, width - done);
    td_matrix q = part_of(at, Q, at->query, at->queries, done, depth);
    if (at->dtype != at->working) {
      td_pack(loops, at->working, at->a_scratch, slice, &q);
      q.data = at->a_scratch, q.row_stride = slice;
    }
    for (int64_t key = 0; key < at->keys; key += at->panel) {
      td_matrix k = part_of(at, K, at->key + key, TD_MIN(at->panel, at->keys - key), done, depth);
      td_pack_panel(loops, at->working, at->b_scratch, at->panel,
                    &(td_matrix){k.data, k.dtype, k.columns, k.rows, 1, k.row_stride});
      multiply(at, &q, key, done > 0,
               (td_multiply){.out = at->scores + key * at->size,
                             .b = at->b_scratch,
                             .out_pitch = at->block,
                             .b_pitch = at->panel,
                             .columns = k.rows,
                             .depth = depth});
    }
  }
}

/* Scales and masks query i's scores, and takes in their largest. mask is its row of that, or has no
 * data. */
static void find_top(const unit *at, int64_t i, td_matrix mask) {
  const td_loops *loops = at->chunk->loops;
  const td_row_loops *row = &loops->row[at->working];
  int64_t seen = mask.columns = keys_seen(at, i);
  char *scores = at->scores + i * at->block * at->size;
  if (!seen) return;

  bool hides = mask.dtype == TD_BOOL;
  if (mask.data && (mask.column_stride != 1 || (!hides && mask.dtype != at->working))) {
    td_pack(loops, hides ? TD_BOOL : at->working, at->a_scratch, 0, &mask);
    mask.data = at->a_scratch;
  }
  double top = row->mask(scores, at->scale, hides ? NULL : mask.data,
                         hides ? (const uint8_t *)mask.data : NULL, seen);

  standing *so_far = &at->standings[i];
  if (top > so_far->top) {
    if (so_far->top > -INFINITY) {
      double factor = exp(so_far->top - top);
      char *sums = at->sums + i * at->pitch * at->size;
      row->rescale(sums, sums, 0, factor, NULL, NULL, at->columns);
      so_far->sum *= factor;
    }
    so_far->top = top;
  }
}

/* Turns query i's scores into weights. */
static void weigh(const unit *at, int64_t i) {
  const td_loops *loops = at->chunk->loops;
  int64_t seen = keys_seen(at, i), first = i * at->block * at->size;
  if (seen < at->keys)
    memset(at->weights + first + seen * at->size, 0, (size_t)((at->keys - seen) * at->size));
  standing *so_far = &at->standings[i];
  so_far->sum += loops->row[at->working].exponentiate(at->weights + first, at->scores + first,
                                                      so_far->top == -INFINITY ? 0 : so_far->top,
                                                      seen, loops->apply[TD_OP_exp][at->working]);
}

/* Rows that are to be fetched. They may lie outside their array. */
typedef struct {
  uintptr_t first;
  int64_t pitch, bytes;
} coming_rows;

static coming_rows rows_to_fetch(const unit *at, int operand, int64_t heads_on, int64_t row,
                                 int64_t column) {
  const td_chunk *chunk = at->chunk;
  const td_array *array =
      operand == RESULT ? &chunk->routine->result : &chunk->routine->operands[operand];
  int64_t size = (int64_t)td_dtype_size(at->dtype);
  uintptr_t first = (uintptr_t)(operand == RESULT ? chunk->result : chunk->operands[operand]);
  first += (uintptr_t)offset_in(array, at, row, column) +
           (uintptr_t)(heads_on * array->strides[1] * size);
  return (coming_rows){first, array->strides[2] * size,
                       TD_MIN((array->type.shape.extents[3] - column) * size, SLICE_BYTES)};
}

/* A head's rows usually lie far apart, where the processor does not foresee them. So what follows
 * the first block's weights is fetched meanwhile: its values, the results, and the next head's q
 * and k. */
static void weigh_block(const unit *at) {
  coming_rows coming[] = {rows_to_fetch(at, V, 0, 0, at->column),
                          rows_to_fetch(at, RESULT, 0, at->query, at->column),
                          rows_to_fetch(at, Q, 1, at->query, 0), rows_to_fetch(at, K, 1, 0, 0)};
  for (int64_t i = 0; i < at->queries; i++) {
    for (coming_rows *rows = coming; at->key == 0 && rows < coming + TD_COUNTOF(coming); rows++) {
      for (int64_t done = 0; done < rows->bytes; done += TD_CACHE_LINE)
        __builtin_prefetch((const void *)(rows->first + (uintptr_t)done), 0, 2);
      rows->first += (uintptr_t)rows->pitch;
    }
    weigh(at, i);
  }
}

static void add_values(const unit *at) {
  td_matrix weights = {.data = at->weights, .row_stride = at->block};
  for (int64_t column = 0; column < at->columns; column += at->panel) {
    td_matrix v = part_of(at, V, at->key, at->keys, at->column + column,
                          TD_MIN(at->panel, at->columns - column));
    int64_t pitch = td_round_up(v.columns, at->chunk->loops->vector_bytes / at->size);
    if (at->dtype != at->working || pitch != v.columns || at->queries > TD_PRODUCT_ROWS) {
      td_pack_panel(at->chunk->loops, at->working, at->b_scratch, pitch, &v);
      v.data = at->b_scratch, v.row_stride = pitch;
    }
    multiply(at, &weights, 0, at->key > 0,
             (td_multiply){.out = at->sums + column * at->size,
                           .b = v.data,
                           .out_pitch = at->pitch,
                           .b_pitch = v.row_stride,
                           .columns = v.columns,
                           .depth = at->keys});
  }
}

static void write_results(const unit *at) {
  const td_routine *routine = at->chunk->routine;
  const td_loops *loops = at->chunk->loops;
  char *first = at->chunk->result + offset_in(&routine->result, at, at->query, at->column);
  for (int64_t i = 0; i < at->queries; i++) {
    char *sums = at->sums + i * at->pitch * at->size;
    char *result = first + i * routine->result.strides[2] * (int64_t)td_dtype_size(at->dtype);
    char *out = at->dtype == at->working ? result : sums;
    double sum = at->standings[i].sum, hidden = routine->attention.hidden_is_nan ? NAN : 0;
    if (sum == 0) memset(sums, 0, (size_t)(at->columns * at->size));
    loops->row[at->working].rescale(out, sums, 0, sum == 0 ? hidden : 1 / sum, NULL, NULL,
                                    at->columns);
    td_copy_as(loops, at->dtype, result, at->working, out, at->columns);
  }
}

static void run_unit(unit *at) {
  const td_chunk *chunk = at->chunk;
  for (int64_t i = 0; chunk->pass == 0 && i < at->queries; i++)
    at->standings[i] = (standing){-INFINITY, 0};
  int64_t first = chunk->pass * chunk->cut->depth;
  int64_t end =
      TD_MIN(first + chunk->cut->depth, chunk->routine->operands[K].type.shape.extents[2]);
  if (chunk->routine->attention.causal) end = TD_MIN(end, at->query + at->queries);
  for (at->key = first; at->key < end; at->key += at->keys) {
    at->keys = TD_MIN(at->block, end - at->key);
    score(at);
    td_matrix mask = {0};
    if (chunk->operands[MASK]) mask = part_of(at, MASK, at->query, 1, at->key, at->keys);
    for (int64_t i = 0; i < at->queries; i++) {
      if (i && mask.data) mask.data += mask.row_stride * (int64_t)td_dtype_size(mask.dtype);
      find_top(at, i, mask);
    }
    weigh_block(at);
    add_values(at);
  }
  if (chunk->pass == chunk->cut->pass_count - 1) write_results(at);
}

void td_run_attention(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const td_cut *cut = chunk->cut;
  const int64_t *extents = routine->result.type.shape.extents;
  unit at = {chunk, .dtype = routine->result.type.dtype, .size = working_size(routine),
             .pitch = sums_pitch(routine, cut), .scale = td_chunk_number(chunk)};
  at.working = td_working_dtype(at.dtype);
  at.panel = chunk->loops->panel_bytes / at.size, at.block = KEY_BYTES / at.size;
  int64_t kept = kept_bytes(routine, cut);
  at.sums = TD_STACK_SCRATCH((size_t)kept);
  at.scores = TD_STACK_SCRATCH((size_t)cut->rows * KEY_BYTES);
  at.weights = TD_STACK_SCRATCH((size_t)cut->rows * KEY_BYTES);
  at.a_scratch = TD_STACK_SCRATCH((size_t)cut->rows * SLICE_BYTES);
  at.b_scratch = TD_STACK_SCRATCH((size_t)(at.block * chunk->loops->panel_bytes));
  int64_t down = td_ceil_div(extents[2], cut->rows), across = td_ceil_div(extents[3], cut->columns);
  for (int64_t number = chunk->first; number < chunk->end; number++) {
    at.column = number % across * cut->columns, at.query = number / across % down * cut->rows;
    at.head = number / across / down % extents[1], at.batch = number / across / down / extents[1];
    at.columns = TD_MIN(cut->columns, extents[3] - at.column);
    at.queries = TD_MIN(cut->rows, extents[2] - at.query);
    if (cut->pass_count > 1) at.sums = chunk->workspace + number * kept;
    at.standings = (standing *)(at.sums + cut->rows * at.pitch * at.size);
    run_unit(&at);
  }
}
