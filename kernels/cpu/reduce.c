#include "kernels/cpu/reduce.h"

#include <string.h>

#include "kernels/cpu/map.h"

/* These fix the order of float sums and products. */
enum {
  ROUNDING_TILE = 1024,
  ROW_SEGMENT_TILES = 64,     /* A row's tiles are each reduced, and then folded pairwise. */
  COLUMN_SEGMENT_TILES = 128, /* Columns take this many tiles, */
  COLUMN_RUN_TILES = 16,      /* one after another in runs, which are then folded pairwise. */
  SMALLEST_COLUMNS = 64,      /* Fewer elements in [reduced, inner] are gathered into rows. */
};

_Static_assert(COLUMN_SEGMENT_TILES - 1 <= INT8_MAX,
               "update_many takes all but a run's first tile");

enum { EXACT_TILE_BYTES = 8192, CHUNK_TILES = 64, TILES_IN_PLACE = 16 };
enum { COLUMN_BYTES_IN_PLACE = 16384, WIDEN_FROM_BYTES = 2 << 20 };

/* Rows visit the kept axes and then the reduced ones. Columns leave the inner kept axes last. */
static void order_axes(const td_group *group, bool columns, int *order) {
  int count = 0;
  for (int place = 0; place < 3; place++) {
    for (int axis = 0; axis < group->shape.rank; axis++) {
      uint32_t from_here = group->reduced_axes >> axis;
      if (place == (from_here & 1 ? 1 : from_here || !columns ? 0 : 2)) order[count++] = axis;
    }
  }
}

static size_t partials_bytes(const td_reduction *reduction, int64_t count) {
  size_t values = td_align_up((size_t)count * reduction->size, TD_BUFFER_ALIGNMENT);
  return values + (reduction->picks_index ? (size_t)count * sizeof(int64_t) : 0);
}

static void find_source(td_reduction *reduction, const td_group *group, const td_loops *loops,
                        const td_walk *walks, bool columns) {
  const td_instr *instrs = group->instrs, *reduce = &instrs[group->reduce_at];
  const td_instr *value = &instrs[reduce->args[0]];
  int op = reduce->op->combine->id;
  reduction->source = reduce->args[0];
  reduction->rows = loops->reduce[op][value->dtype].rows;
  bool loads_first = instrs->code == TD_INSTR_LOAD;
  if (loads_first && reduction->source == 1 && group->reduce_at == 2 &&
      value->code == TD_INSTR_CAST && !columns && !reduction->picks_index) {
    td_rows_loop *rows = loops->rows_with_cast(op, value->dtype, instrs->dtype);
    if (rows) reduction->rows = rows, reduction->source = 0;
  }
  reduction->in_place = loads_first && reduction->source == 0 && walks[instrs->index].dense;
}

/* Memory is read faster in longer runs. No bit changes, since a tile that is narrower than the
 * columns has one step whatever its width. */
static void widen_columns(td_reduction *reduction, int64_t fewest_chunks) {
  td_split split = reduction->split;
  int64_t size = (int64_t)reduction->size;
  if (split.outer * split.reduced * split.inner < WIDEN_FROM_BYTES / size) return;
  int64_t widest = TD_MIN(COLUMN_BYTES_IN_PLACE / size, TD_MAX_TILE);
  for (int64_t wider = 2 * reduction->width; wider <= TD_MIN(widest, split.inner); wider *= 2)
    if (split.outer * (split.inner / wider) * reduction->segment_count >= fewest_chunks)
      reduction->width = wider;
}

void td_reduction_init(td_reduction *reduction, const td_group *group, const td_loops *loops,
                       int64_t fewest_chunks, td_walk *walks) {
  const td_instr *instr = &group->instrs[group->reduce_at];
  td_dtype dtype = group->instrs[instr->args[0]].dtype;
  const td_op *combine = instr->op->combine;
  reduction->picks_index = instr->op->picks_index;
  reduction->reducer =
      &(reduction->picks_index ? loops->pick_index : loops->reduce)[combine->id][dtype];
  reduction->size = td_dtype_size(dtype);
  reduction->rounds = td_is_floating(dtype) && combine->exactness != TD_EXACT_ALWAYS;

  td_split split = td_group_split(group);
  if (split.reduced * split.inner < SMALLEST_COLUMNS)
    split = (td_split){split.outer * split.inner, split.reduced, 1};
  bool columns = split.inner > 1;
  int64_t tile = reduction->rounds ? ROUNDING_TILE : EXACT_TILE_BYTES / td_widest_value(group);
  tile = TD_MIN(tile, TD_MAX_TILE);
  int order[TD_MAX_RANK];
  order_axes(group, columns, order);
  td_tile_walks_init(walks, group, order);
  find_source(reduction, group, loops, walks, columns);

  /* A unit is one segment of width results: whole rows, part of a long row, or columns. */
  reduction->split = split;
  reduction->width = columns ? TD_MIN(split.inner, tile) : TD_MAX(tile / split.reduced, 1);
  if (reduction->in_place && !columns) {
    int64_t rows = split.reduced <= tile ? reduction->width * TILES_IN_PLACE
                                         : TD_MAX(ROW_SEGMENT_TILES * tile / split.reduced, 1);
    reduction->width = TD_MIN(TD_MIN(rows, tile), td_ceil_div(split.outer, fewest_chunks));
  }
  reduction->tile_rows = TD_MIN(columns ? tile / reduction->width : tile, split.reduced);
  reduction->segment_rows =
      reduction->tile_rows * (columns ? COLUMN_SEGMENT_TILES : ROW_SEGMENT_TILES);
  /* An exact result costs little to finish in a second pass, so few columns are cut shorter. */
  if (columns && !reduction->rounds && split.outer * split.inner <= tile)
    reduction->segment_rows /= 4;
  reduction->segment_count = td_ceil_div(split.reduced, reduction->segment_rows);
  if (reduction->in_place && columns) widen_columns(reduction, fewest_chunks);
  int64_t batches = columns ? split.outer * td_ceil_div(split.inner, reduction->width)
                            : td_ceil_div(split.outer, reduction->width);
  int64_t unit_elements = reduction->width * TD_MIN(reduction->segment_rows, split.reduced);
  reduction->unit_count = batches * reduction->segment_count;
  reduction->units_per_chunk = TD_MIN(td_ceil_div(CHUNK_TILES * tile, unit_elements),
                                      td_ceil_div(reduction->unit_count, fewest_chunks));

  size_t length = (size_t)tile, piece = td_tile_best_length(group, walks);
  td_instr_code made_by = group->instrs[reduction->source].code;
  bool in_pieces = (made_by == TD_INSTR_APPLY || made_by == TD_INSTR_CAST) &&
                   (!columns || reduction->width == split.inner) && piece < length;
  reduction->joined_bytes = in_pieces ? length * reduction->size : 0;
  td_tile_program_init(&reduction->program, group, loops, in_pieces ? piece : length, walks);

  int64_t results = split.outer * split.inner;
  bool twice = reduction->segment_count > 1;
  reduction->chunk_counts[0] = td_ceil_div(reduction->unit_count, reduction->units_per_chunk);
  reduction->chunk_counts[1] = twice ? td_ceil_div(results, (int64_t)reduction->program.length) : 0;
  reduction->workspace_bytes =
      twice ? partials_bytes(reduction, results * reduction->segment_count) : 0;
}

/* One thread's work on one chunk. */
typedef struct {
  const td_reduction *reduction;
  td_tile tile;
  char *joined;
  bool streams;       /* As a map does, where results fill whole lines. */
  td_partials local;  /* Room for one unit. */
  td_partials shared; /* The workspace, as [segment][result]. */
} worker;

static td_partials partials_in(const td_reduction *reduction, char *memory, int64_t count) {
  size_t values = td_align_up((size_t)count * reduction->size, TD_BUFFER_ALIGNMENT);
  return (td_partials){memory, reduction->picks_index ? (int64_t *)(memory + values) : NULL};
}

static td_partials skip(const worker *at, td_partials partials, int64_t count) {
  return (td_partials){partials.values + (size_t)count * at->reduction->size,
                       partials.indices ? partials.indices + count : NULL};
}

/* Folds rows of partials into the first, pairwise. Each has width partials, and they are pitch
 * apart. */
static void fold(const worker *at, td_partials first, int64_t rows, int64_t width, int64_t pitch) {
  const td_reducer *reducer = at->reduction->reducer;
  while (rows > 1) {
    int64_t pairs = rows / 2;
    rows -= pairs;
    int64_t together = width == pitch ? pairs : 1;
    for (int64_t row = 0; row < pairs; row += together)
      reducer->merge(skip(at, first, row * pitch), skip(at, first, (rows + row) * pitch),
                     (size_t)(together * width));
  }
}

static const void *evaluate(worker *at, int64_t position, int64_t count) {
  int value = at->reduction->source;
  if (!at->reduction->joined_bytes) {
    td_tile_evaluate(&at->tile, 0, value + 1, position, (size_t)count);
    return at->tile.values[value];
  }
  int64_t piece = (int64_t)at->reduction->program.length;
  for (int64_t done = 0; done < count; done += piece) {
    at->tile.targets[value] = at->joined + (size_t)done * at->reduction->size;
    td_tile_evaluate(&at->tile, 0, value + 1, position + done, (size_t)TD_MIN(piece, count - done));
  }
  return at->joined;
}

/* Runs what follows the reduction on count finished results, and stores them. */
static void finish(worker *at, td_partials results, int64_t first, int64_t count) {
  const td_group *group = at->reduction->program.group;
  td_tile *tile = &at->tile;
  const td_store *store = &group->stores[0];
  size_t size = td_dtype_size(group->instrs[store->value].dtype);
  char *out = td_host_slot(&tile->bindings->slots, store->slot) + (size_t)first * size;
  for (int64_t done = 0, piece = (int64_t)tile->program->length; done < count; done += piece) {
    td_partials part = skip(at, results, done);
    size_t length = (size_t)TD_MIN(piece, count - done);
    tile->values[group->reduce_at] = part.indices ? (void *)part.indices : part.values;
    td_tile_evaluate(tile, group->reduce_at + 1, group->instr_count, 0, length);
    char *to = out + (size_t)done * size;
    if (at->streams && ((uintptr_t)to | length * size) % TD_CACHE_LINE == 0)
      tile->program->loops->stream(to, tile->values[store->value], length * size);
    else
      memcpy(to, tile->values[store->value], length * size);
  }
}

/* A unit: results first to first + width - 1, over steps row to end_row - 1 of the reduced axes.
 * Each of the functions below leaves its partials at the start of at->local. */
typedef struct {
  int64_t first, width, row, end_row;
  int64_t position; /* Of the first result's element at step 0. */
} unit;

static void reduce_short_rows(worker *at, const unit *work) {
  const td_reduction *reduction = at->reduction;
  const void *elements = evaluate(at, work->position, work->width * work->end_row);
  size_t count = (size_t)work->width, length = (size_t)work->end_row;
  reduction->rows(at->local, elements, count, length, 0);
  if (reduction->picks_index) reduction->reducer->rows(at->local, elements, count, length, 0);
}

/* Takes one of the unit's rows, in their order: those that follow lend it the room of their
 * partials. If an index is wanted, only the best tile is searched for the place. */
static void reduce_long_row(worker *at, const unit *work, int64_t number) {
  const td_reduction *reduction = at->reduction;
  td_partials own = skip(at, at->local, number);
  int64_t position = work->position + number * reduction->split.reduced, tiles = 0;
  for (int64_t row = work->row; row < work->end_row;) {
    int64_t length = TD_MIN(reduction->tile_rows, work->end_row - row);
    int64_t count = reduction->in_place ? (work->end_row - row) / length : 1;
    reduction->rows(skip(at, own, tiles), evaluate(at, position + row, count * length),
                    (size_t)count, (size_t)length, row);
    tiles += count;
    row += count * length;
  }
  int64_t *indices = own.indices;
  for (int64_t i = 0; indices && i < tiles; i++) indices[i] = work->row + i * reduction->tile_rows;
  fold(at, own, tiles, 1, 1);
  if (!indices) return;
  int64_t best = indices[0], length = TD_MIN(reduction->tile_rows, work->end_row - best);
  reduction->reducer->rows(own, evaluate(at, position + best, length), 1, (size_t)length, best);
}

/* A tile holds several steps of narrow columns, and each has partials of its own until the fold. */
static void reduce_columns(worker *at, const unit *work) {
  const td_reduction *reduction = at->reduction;
  int64_t run_rows =
      reduction->rounds ? reduction->tile_rows * COLUMN_RUN_TILES : reduction->segment_rows;
  int64_t width = work->width, partial_rows = 0, step = reduction->tile_rows;
  bool many = reduction->in_place && reduction->reducer->update_many &&
              (size_t)(step * width) * reduction->size >= TD_CACHE_LINE;
  for (int64_t start = work->row; start < work->end_row; start += run_rows) {
    td_partials run = skip(at, at->local, partial_rows * width);
    int64_t end = TD_MIN(start + run_rows, work->end_row);
    for (int64_t row = start; row < end; row += reduction->tile_rows) {
      int64_t count = TD_MIN(reduction->tile_rows, end - row) * width;
      const void *elements = evaluate(at, work->position + row * reduction->split.inner, count);
      if (row > start && many && row + 2 * step <= end) {
        int updates = (int)((end - row) / step);
        reduction->reducer->update_many(run, elements, (size_t)count, row,
                                        (size_t)(step * reduction->split.inner), step, updates);
        row += (updates - 1) * step;
        continue;
      }
      if (row > start) {
        reduction->reducer->update(run, elements, (size_t)count, row);
        continue;
      }
      memcpy(run.values, elements, (size_t)count * reduction->size);
      for (int64_t i = 0; run.indices && i < count; i++) run.indices[i] = row;
    }
    /* So far an index is that of its tile's first step. */
    int64_t rows = TD_MIN(reduction->tile_rows, end - start);
    for (int64_t row = 1; run.indices && row < rows; row++)
      for (int64_t i = 0; i < width; i++) run.indices[row * width + i] += row;
    partial_rows += rows;
  }
  fold(at, at->local, partial_rows, width, width);
}

static void run_unit(worker *at, int64_t number) {
  const td_reduction *reduction = at->reduction;
  td_split split = reduction->split;
  /* Units are numbered in the order of their elements in memory: outer, segment, columns. */
  int64_t across = td_ceil_div(split.inner, reduction->width);
  int64_t column = number % across * reduction->width;
  int64_t segment = number / across % reduction->segment_count;
  int64_t outer = number / across / reduction->segment_count;

  unit work = {.row = segment * reduction->segment_rows};
  work.end_row = TD_MIN(work.row + reduction->segment_rows, split.reduced);
  if (split.inner == 1) {
    work.first = outer * reduction->width;
    work.width = TD_MIN(reduction->width, split.outer - work.first);
    work.position = work.first * split.reduced;
    if (split.reduced > reduction->tile_rows)
      for (int64_t i = 0; i < work.width; i++) reduce_long_row(at, &work, i);
    else
      reduce_short_rows(at, &work);
  } else {
    work.first = outer * split.inner + column;
    work.width = TD_MIN(reduction->width, split.inner - column);
    work.position = outer * split.reduced * split.inner + column;
    reduce_columns(at, &work);
  }

  if (reduction->segment_count == 1) {
    finish(at, at->local, work.first, work.width);
    return;
  }
  td_partials kept = skip(at, at->shared, segment * split.outer * split.inner + work.first);
  memcpy(kept.values, at->local.values, (size_t)work.width * reduction->size);
  if (kept.indices) memcpy(kept.indices, at->local.indices, (size_t)work.width * sizeof(int64_t));
}

static int64_t partials_of_a_unit(const td_reduction *reduction) {
  if (reduction->split.inner == 1) return reduction->width + ROW_SEGMENT_TILES;
  int64_t runs = reduction->rounds ? COLUMN_SEGMENT_TILES / COLUMN_RUN_TILES : 1;
  return runs * reduction->tile_rows * reduction->width;
}

const td_instr *td_reduction_run(const td_reduction *reduction, const td_bindings *bindings,
                                 char *workspace, int pass, int64_t chunk) {
  const td_tile_program *program = &reduction->program;
  int64_t results = reduction->split.outer * reduction->split.inner;
  int64_t local_count = partials_of_a_unit(reduction);
  char *local = TD_STACK_SCRATCH(partials_bytes(reduction, local_count));
  worker at;
  at.reduction = reduction;
  td_dtype stored = program->group->instrs[program->group->stores[0].value].dtype;
  at.streams = (size_t)results * td_dtype_size(stored) >= TD_STREAM_FROM_BYTES;
  at.joined = TD_STACK_SCRATCH(reduction->joined_bytes);
  at.local = partials_in(reduction, local, local_count);
  at.shared = reduction->segment_count > 1
                  ? partials_in(reduction, workspace, results * reduction->segment_count)
                  : at.local;
  td_tile_begin(&at.tile, program, bindings, TD_STACK_SCRATCH(program->scratch_bytes));

  if (pass == 0) {
    int64_t first = chunk * reduction->units_per_chunk;
    int64_t end = TD_MIN(first + reduction->units_per_chunk, reduction->unit_count);
    for (int64_t number = first; number < end; number++) run_unit(&at, number);
  } else {
    int64_t first = chunk * (int64_t)program->length;
    int64_t count = TD_MIN((int64_t)program->length, results - first);
    td_partials column = skip(&at, at.shared, first);
    fold(&at, column, reduction->segment_count, count, results);
    finish(&at, column, first, count);
  }
  if (at.streams) program->loops->stream_end();
  return at.tile.fault;
}
