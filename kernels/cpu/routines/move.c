/* The routines that move elements: gather, scatter, paste and pad. A unit is an element, except in
 * a scatter, where it is all the positions that might meet. */
#include <string.h>

#include "kernels/base/portable.h"
#include "kernels/cpu/indexed.h"
#include "kernels/cpu/routines.h"

enum { RESULT, DATA, INDEX, ARRAY_COUNT };
enum { SCATTERED_IN_A_PASS = 65536, STREAM_FROM_BYTES = 8 << 20, LONG_RUN_BYTES = 1024 };

/* Visits the positions of the arrays together, a run along the last axis at a time. Merging axes
 * is left to the planner. The innermost comes first. Offsets and strides are in bytes. */
typedef struct {
  int rank;
  int64_t extents[TD_MAX_RANK], at[TD_MAX_RANK], strides[TD_MAX_RANK][ARRAY_COUNT];
  int64_t offsets[ARRAY_COUNT], left;
} cursor;

static void cursor_init(cursor *c, const td_routine *routine) {
  const td_array *arrays[] = {&routine->result, &routine->operands[0], &routine->operands[1]};
  const td_shape *shape = &routine->result.type.shape;
  c->rank = shape->rank;
  for (int axis = 0, from = shape->rank - 1; from >= 0; axis++, from--) {
    c->extents[axis] = shape->extents[from];
#pragma GCC unroll 3
    for (int i = 0; i < ARRAY_COUNT; i++) {
      int64_t size = i == INDEX ? sizeof(int64_t) : td_dtype_size(routine->result.type.dtype);
      c->strides[axis][i] = i != INDEX || arrays[i]->given ? arrays[i]->strides[from] * size : 0;
    }
  }
  for (; c->rank < 2; c->rank++) {
    c->extents[c->rank] = 1;
    memset(c->strides[c->rank], 0, sizeof *c->strides);
  }
}

static void cursor_seek(cursor *c, int64_t position, int64_t count) {
  memset(c->offsets, 0, sizeof c->offsets);
  c->left = count;
  for (int axis = 0; axis < c->rank; axis++) {
    c->at[axis] = 0;
    if (!position) continue;
    c->at[axis] = position % c->extents[axis];
    position /= c->extents[axis];
    for (int i = 0; i < ARRAY_COUNT; i++) c->offsets[i] += c->at[axis] * c->strides[axis][i];
  }
}

/* What is taken next: whole runs along the second axis, or else a part of one. */
typedef struct {
  int64_t rows, columns;
} block;

static block cursor_block(const cursor *c) {
  int64_t run = c->extents[0], rows = c->extents[1] - c->at[1];
  if (c->at[0] || c->left < 2 * run) return (block){1, TD_MIN(c->left, run - c->at[0])};
  return (block){rows * run <= c->left ? rows : c->left / run, run};
}

static void cursor_advance(cursor *c, block taken) {
  if (!(c->left -= taken.rows * taken.columns)) return;
  int axis = taken.rows > 1;
  for (int64_t steps = axis ? taken.rows : taken.columns; axis < c->rank; axis++, steps = 1) {
    bool carries = c->at[axis] + steps == c->extents[axis];
    if (carries) steps = -c->at[axis];
    c->at[axis] += steps;
    for (int i = 0; i < ARRAY_COUNT; i++) c->offsets[i] += steps * c->strides[axis][i];
    if (!carries) return;
  }
}

/* Whether the padding of an axis goes through its elements again. */
static bool repeats(td_pad_mode mode, int64_t extent) {
  return extent > 1 && (mode == TD_PAD_REFLECT || mode == TD_PAD_WRAP);
}

/* Beyond a plain copy's: for elements that go one by one, and for each run of a row. */
static double padding_ns(const td_routine *routine) {
  const td_array *x = &routine->operands[0];
  const td_shape *from = &x->type.shape, *to = &routine->result.type.shape;
  int last = to->rank - 1;
  if (last < 0) return 0;
  double width = (double)to->extents[last], extent = (double)from->extents[last];
  double runs = repeats(routine->pad.mode, from->extents[last]) ? (width - 1) / (extent - 1) : 1;
  double copied = x->strides[last] == 1 ? (double)td_shape_count(from) : 0;
  return 0.5 * (1 - copied / (double)td_shape_count(to)) + 8 * runs / width;
}

static void estimate(const td_routine *routine, td_cut *cut) {
  const td_type *type = &routine->result.type;
  double size = (double)td_dtype_size(type->dtype), element_ns;
  if (routine->kind == TD_ROUTINE_PAD) {
    element_ns = 0.04 * size + padding_ns(routine);
  } else {
    cursor c;
    cursor_init(&c, routine);
    bool copies = c.strides[0][INDEX] == 0 && c.strides[0][DATA] == c.strides[0][RESULT];
    element_ns = (copies ? 0.03 * size : 0.8) + 3 / (double)c.extents[0];
  }
  cut->unit_count = td_shape_count(&type->shape);
  cut->ns = (double)cut->unit_count * element_ns;
}

/* A move that one chunk could do is still worth sharing. */
void td_cut_move(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  enum { SHORTEST_NS = 6000, FEW_CHUNKS = 8 };
  (void)loops;
  estimate(routine, cut);
  if (cut->ns >= FEW_CHUNKS * TD_CHUNK_NS) return;
  int64_t chunks = FEW_CHUNKS;
  while (chunks > 1 && cut->ns < (double)chunks * SHORTEST_NS) chunks /= 2;
  cut->units_per_chunk = td_round_up(td_ceil_div(cut->unit_count, chunks), TD_CACHE_LINE);
}

static bool streams(const td_chunk *chunk, int64_t columns) {
  int64_t size = (int64_t)td_dtype_size(chunk->routine->result.type.dtype);
  return columns * size >= LONG_RUN_BYTES && chunk->cut->unit_count * size >= STREAM_FROM_BYTES;
}

/* Calls the loop for each block of so many positions. */
static void move_positions(td_chunk *chunk, cursor *c, td_move_loop *loop, int64_t first,
                           int64_t count) {
  const td_routine *routine = chunk->routine;
  int64_t size = (int64_t)td_dtype_size(routine->result.type.dtype);
  td_move move; /* Clearing it would take as long as a small move. */
  move.loops = chunk->loops;
  move.dtype = routine->result.type.dtype;
  move.column = (td_move_strides){c->strides[0][RESULT], c->strides[0][DATA], c->strides[0][INDEX]};
  move.row = (td_move_strides){c->strides[1][RESULT], c->strides[1][DATA], c->strides[1][INDEX]};
  move.extent = routine->indexed.extent;
  move.stride = routine->indexed.stride * size;
  move.combine = routine->indexed.combine;
  move.streams = routine->kind != TD_ROUTINE_SCATTER && streams(chunk, c->extents[0]);
  for (cursor_seek(c, first, count); c->left && !chunk->faulted;) {
    block next = cursor_block(c);
    move.out = chunk->result + c->offsets[RESULT];
    move.data = chunk->operands[0] + c->offsets[DATA];
    move.index = chunk->operands[1] ? chunk->operands[1] + c->offsets[INDEX] : NULL;
    move.rows = next.rows, move.columns = next.columns;
    chunk->faulted = !loop(&move, &chunk->bad_index);
    cursor_advance(c, next);
  }
  if (move.streams) chunk->loops->stream_end();
}

void td_run_paste(td_chunk *chunk) {
  cursor c;
  cursor_init(&c, chunk->routine);
  move_positions(chunk, &c, chunk->loops->indexed->paste, chunk->first, chunk->end - chunk->first);
}

void td_run_gather(td_chunk *chunk) {
  cursor c;
  cursor_init(&c, chunk->routine);
  move_positions(chunk, &c, chunk->loops->indexed->gather, chunk->first, chunk->end - chunk->first);
}

void td_cut_scatter(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  const td_shape *shape = &routine->result.type.shape;
  estimate(routine, cut);
  if (routine->indexed.combine != TD_COMBINE_REPLACE)
    cut->ns *= loops->indexed->combine[routine->result.type.dtype] ? 1.5 : 16;
  cut->depth = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    if (cut->depth > 1 || routine->indexed.colliding_axes >> axis & 1)
      cut->depth *= shape->extents[axis];
  cut->unit_count /= cut->depth;
  cut->pass_count = td_ceil_div(cut->depth, SCATTERED_IN_A_PASS);
}

void td_run_scatter(td_chunk *chunk) {
  int64_t depth = chunk->cut->depth, done = chunk->pass * SCATTERED_IN_A_PASS;
  cursor c;
  cursor_init(&c, chunk->routine);
  if (chunk->cut->pass_count == 1) {
    move_positions(chunk, &c, chunk->loops->indexed->scatter, chunk->first * depth,
                   (chunk->end - chunk->first) * depth);
    return;
  }
  for (int64_t unit = chunk->first; unit < chunk->end && !chunk->faulted; unit++)
    move_positions(chunk, &c, chunk->loops->indexed->scatter, unit * depth + done,
                   TD_MIN(SCATTERED_IN_A_PASS, depth - done));
}

/* The element of an axis that shows at a position, which may lie outside it. -1 for the constant.
 */
static int64_t pad_source(td_pad_mode mode, int64_t at, int64_t extent) {
  if (at >= 0 && at < extent) return at;
  if (mode == TD_PAD_CONSTANT) return -1;
  if (mode == TD_PAD_EDGE || extent == 1) return at < 0 ? 0 : extent - 1;
  int64_t period = mode == TD_PAD_WRAP ? extent : 2 * (extent - 1);
  at %= period;
  if (at < 0) at += period;
  return at < extent ? at : period - at;
}

/* Writes count columns from first on, in each row of move. x is the source of the first row, or
 * NULL if those are all the constant. */
static void pad_rows(td_chunk *chunk, td_move *move, const char *x, int64_t first, int64_t count) {
  const td_routine *routine = chunk->routine;
  const td_array *from = &routine->operands[0];
  td_pad_mode mode = routine->pad.mode;
  int last = from->type.shape.rank - 1;
  int64_t size = move->column.out, extent = from->type.shape.extents[last];
  int64_t stride = from->strides[last] * size, pitch = last ? from->strides[last - 1] * size : 0;
  for (int64_t at = first - routine->pad.before[last]; count;) {
    int64_t source = x ? pad_source(mode, at, extent) : -1;
    int64_t step = 0, run = x && at < 0 ? -at : count;
    if (source >= 0 && (source == at || repeats(mode, extent))) {
      bool falls =
          mode == TD_PAD_REFLECT && source != at && pad_source(mode, at + 1, extent) < source;
      step = falls ? -stride : stride;
      run = falls ? source + 1 : extent - source;
    }
    move->columns = TD_MIN(count, run);
    move->data =
        source < 0 ? (const char *)chunk->scalars[routine->scalar].bytes : x + source * stride;
    move->column.data = step;
    move->row.data = source < 0 ? 0 : pitch;
    chunk->loops->indexed->paste(move, NULL);
    at += move->columns, count -= move->columns, move->out += move->columns * size;
  }
}

void td_run_pad(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const td_array *x = &routine->operands[0];
  const td_shape *shape = &routine->result.type.shape;
  int64_t size = (int64_t)td_dtype_size(x->type.dtype);
  int last = shape->rank - 1;
  if (last < 0) {
    memcpy(chunk->result, chunk->operands[0], (size_t)size);
    return;
  }
  int64_t width = shape->extents[last];
  td_move move = {chunk->loops, x->type.dtype, .row.out = width * size, .column.out = size,
                  .streams = streams(chunk, x->type.shape.extents[last])};
  for (int64_t position = chunk->first, count; position < chunk->end;
       position += move.rows * count) {
    int64_t offset = 0, row = position / width, first = position % width;
    bool inside = true;
    count = TD_MIN(width - first, chunk->end - position);
    move.rows = 1;
    for (int axis = last - 1; axis >= 0; row /= shape->extents[axis--]) {
      int64_t at = row % shape->extents[axis] - routine->pad.before[axis];
      int64_t extent = x->type.shape.extents[axis];
      int64_t source = pad_source(routine->pad.mode, at, extent);
      /* Whole rows that follow one another in x go together. */
      if (axis == last - 1 && count == width && at >= 0 && at < extent)
        move.rows = TD_MIN(extent - at, (chunk->end - position) / width);
      inside &= source >= 0;
      offset += source * x->strides[axis] * size;
    }
    move.out = chunk->result + position * size;
    pad_rows(chunk, &move, inside ? chunk->operands[0] + offset : NULL, first, count);
  }
  if (move.streams) chunk->loops->stream_end();
}
