/* The routines that move elements: gather, scatter, paste and pad. A unit is an element, except in
 * a scatter, where it is all the positions that might meet. */
#include <string.h>

#include "kernels/base/portable.h"
#include "kernels/cpu/routines.h"

enum { RESULT, DATA, INDEX, ARRAY_COUNT };
enum { SCATTERED_IN_A_PASS = 16384 };

/* Visits the positions of the arrays together, a run along the last axis at a time. Axes are merged
 * where all the arrays allow, and the innermost comes first. Offsets and strides are in bytes. */
typedef struct {
  int rank;
  int64_t extents[TD_MAX_RANK], at[TD_MAX_RANK], strides[TD_MAX_RANK][ARRAY_COUNT];
  int64_t offsets[ARRAY_COUNT], left;
} cursor;

static void cursor_init(cursor *c, const td_routine *routine) {
  const td_array *arrays[] = {&routine->result, &routine->operands[0], &routine->operands[1]};
  const td_shape *shape = &routine->result.type.shape;
  *c = (cursor){.extents = {1}};
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (shape->extents[axis] == 1) continue;
    bool merges = c->rank > 0;
    for (int i = 0; i < ARRAY_COUNT; i++) {
      bool given = i != INDEX || arrays[i]->given;
      int64_t stride =
          given ? arrays[i]->strides[axis] * (int64_t)td_dtype_size(arrays[i]->type.dtype) : 0;
      merges = merges && stride == c->strides[c->rank - 1][i] * c->extents[c->rank - 1];
      c->strides[c->rank][i] = stride;
    }
    if (merges)
      c->extents[c->rank - 1] *= shape->extents[axis];
    else
      c->extents[c->rank++] = shape->extents[axis];
  }
}

static void cursor_seek(cursor *c, int64_t position, int64_t count) {
  memset(c->offsets, 0, sizeof c->offsets);
  c->left = count;
  for (int axis = 0; axis < c->rank; position /= c->extents[axis++]) {
    c->at[axis] = position % c->extents[axis];
    for (int i = 0; i < ARRAY_COUNT; i++) c->offsets[i] += c->at[axis] * c->strides[axis][i];
  }
}

static int64_t cursor_run(const cursor *c) { return TD_MIN(c->left, c->extents[0] - c->at[0]); }

static void cursor_advance(cursor *c) {
  int64_t steps = cursor_run(c);
  c->left -= steps;
  for (int axis = 0; axis < c->rank; axis++, steps = 1) {
    bool carries = c->at[axis] + steps == c->extents[axis];
    if (carries) steps = -c->at[axis];
    c->at[axis] += steps;
    for (int i = 0; i < ARRAY_COUNT; i++) c->offsets[i] += steps * c->strides[axis][i];
    if (!carries) return;
  }
}

TD_INLINE void copy_element(char *out, const char *from, size_t size) {
  switch (size) {
    case 1: *out = *from; break;
    case 2: memcpy(out, from, 2); break;
    case 4: memcpy(out, from, 4); break;
    case 8: memcpy(out, from, 8); break;
    default: memcpy(out, from, 16); break;
  }
}

TD_INLINE void copy_run(char *out, int64_t out_stride, const char *from, int64_t stride,
                        int64_t count, size_t size) {
  if (count > 1 && out_stride == (int64_t)size && stride == (int64_t)size)
    memcpy(out, from, (size_t)count * size);
  else
    for (int64_t i = 0; i < count; i++) copy_element(out + i * out_stride, from + i * stride, size);
}

void td_cut_move(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  (void)loops;
  const td_type *type = &routine->result.type;
  double size = (double)td_dtype_size(type->dtype), element_ns;
  if (routine->kind == TD_ROUTINE_PAD) {
    int rank = type->shape.rank;
    element_ns = 1 + (rank ? 5.0 * rank / (double)type->shape.extents[rank - 1] : 0);
  } else {
    cursor c;
    cursor_init(&c, routine);
    bool copies = c.strides[0][INDEX] == 0 && c.strides[0][DATA] == c.strides[0][RESULT];
    element_ns = (copies ? 0.08 * size : 2) + 10 / (double)c.extents[0];
  }
  cut->unit_count = td_shape_count(&type->shape);
  cut->ns = (double)cut->unit_count * element_ns;
}

void td_run_paste(td_chunk *chunk) {
  size_t size = td_dtype_size(chunk->routine->result.type.dtype);
  cursor c;
  cursor_init(&c, chunk->routine);
  for (cursor_seek(&c, chunk->first, chunk->end - chunk->first); c.left; cursor_advance(&c))
    copy_run(chunk->result + c.offsets[RESULT], c.strides[0][RESULT],
             chunk->operands[0] + c.offsets[DATA], c.strides[0][DATA], cursor_run(&c), size);
}

/* Gives the bytes by which the index at offset moves an element. It is read exactly once, since
 * another process may be writing to it. */
TD_INLINE bool follow_index(td_chunk *chunk, int64_t offset, size_t size, int64_t *out_bytes) {
  int64_t index = *(const volatile int64_t *)(chunk->operands[1] + offset);
  int64_t extent = chunk->routine->indexed.extent;
  if (index < -extent || index >= extent) {
    chunk->faulted = true;
    chunk->bad_index = index;
    return false;
  }
  *out_bytes =
      (index < 0 ? index + extent : index) * chunk->routine->indexed.stride * (int64_t)size;
  return true;
}

void td_run_gather(td_chunk *chunk) {
  size_t size = td_dtype_size(chunk->routine->result.type.dtype);
  cursor c;
  cursor_init(&c, chunk->routine);
  const int64_t *strides = c.strides[0];
  for (cursor_seek(&c, chunk->first, chunk->end - chunk->first); c.left; cursor_advance(&c)) {
    int64_t count = cursor_run(&c), together = strides[INDEX] ? 1 : count, moved;
    for (int64_t i = 0; i < count; i += together) {
      if (!follow_index(chunk, c.offsets[INDEX] + i * strides[INDEX], size, &moved)) return;
      copy_run(chunk->result + c.offsets[RESULT] + i * strides[RESULT], strides[RESULT],
               chunk->operands[0] + (c.offsets[DATA] + i * strides[DATA] + moved), strides[DATA],
               together, size);
    }
  }
}

void td_cut_scatter(const td_routine *routine, const td_loops *loops, td_cut *cut) {
  const td_shape *shape = &routine->result.type.shape;
  td_cut_move(routine, loops, cut);
  if (routine->indexed.combine != TD_COMBINE_REPLACE) cut->ns *= 8;
  cut->depth = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    if (cut->depth > 1 || routine->indexed.colliding_axes >> axis & 1)
      cut->depth *= shape->extents[axis];
  cut->unit_count /= cut->depth;
  cut->pass_count = td_ceil_div(cut->depth, SCATTERED_IN_A_PASS);
}

/* Both runs are contiguous. */
static void combine(const td_chunk *chunk, char *out, const char *updates, int64_t count) {
  enum { PIECE = 128 };
  static const int ops[] = {[TD_COMBINE_ADD] = TD_OP_add,
                            [TD_COMBINE_MUL] = TD_OP_mul,
                            [TD_COMBINE_MAXIMUM] = TD_OP_maximum,
                            [TD_COMBINE_MINIMUM] = TD_OP_minimum};
  const td_loops *loops = chunk->loops;
  td_dtype dtype = chunk->routine->result.type.dtype;
  td_dtype working = dtype == TD_BOOL ? TD_U8 : td_working_dtype(dtype);
  int64_t size = (int64_t)td_dtype_size(dtype);
  for (int64_t done = 0; done < count; done += PIECE) {
    td_element a[PIECE], b[PIECE], combined[PIECE];
    int64_t piece = TD_MIN(PIECE, count - done);
    loops->apply[ops[chunk->routine->indexed.combine]][working](
        combined, td_read_as(loops, working, a, dtype, out + done * size, piece),
        td_read_as(loops, working, b, dtype, updates + done * size, piece), NULL, (size_t)piece);
    td_copy_as(loops, dtype, out + done * size, working, combined, piece);
  }
}

static void scatter_positions(td_chunk *chunk, cursor *c, int64_t first, int64_t count) {
  size_t size = td_dtype_size(chunk->routine->result.type.dtype);
  const int64_t *strides = c->strides[0];
  bool replaces = chunk->routine->indexed.combine == TD_COMBINE_REPLACE;
  bool in_runs = !strides[INDEX] &&
                 (replaces || (strides[RESULT] == (int64_t)size && strides[DATA] == (int64_t)size));
  for (cursor_seek(c, first, count); c->left; cursor_advance(c)) {
    int64_t run = cursor_run(c), together = in_runs ? run : 1, moved;
    for (int64_t i = 0; i < run; i += together) {
      if (!follow_index(chunk, c->offsets[INDEX] + i * strides[INDEX], size, &moved)) return;
      char *out = chunk->result + (c->offsets[RESULT] + i * strides[RESULT] + moved);
      const char *updates = chunk->operands[0] + c->offsets[DATA] + i * strides[DATA];
      if (replaces)
        copy_run(out, strides[RESULT], updates, strides[DATA], together, size);
      else
        combine(chunk, out, updates, together);
    }
  }
}

void td_run_scatter(td_chunk *chunk) {
  int64_t depth = chunk->cut->depth, done = chunk->pass * SCATTERED_IN_A_PASS;
  cursor c;
  cursor_init(&c, chunk->routine);
  if (chunk->cut->pass_count == 1) {
    scatter_positions(chunk, &c, chunk->first * depth, (chunk->end - chunk->first) * depth);
    return;
  }
  for (int64_t unit = chunk->first; unit < chunk->end && !chunk->faulted; unit++)
    scatter_positions(chunk, &c, unit * depth + done, TD_MIN(SCATTERED_IN_A_PASS, depth - done));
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

void td_run_pad(td_chunk *chunk) {
  const td_routine *routine = chunk->routine;
  const td_array *x = &routine->operands[0];
  const td_shape *shape = &routine->result.type.shape;
  td_pad_mode mode = routine->pad.mode;
  int64_t size = (int64_t)td_dtype_size(x->type.dtype);
  int last = shape->rank - 1;
  if (last < 0) {
    copy_element(chunk->result, chunk->operands[0], (size_t)size);
    return;
  }
  int64_t width = shape->extents[last], extent = x->type.shape.extents[last],
          stride = x->strides[last] * size;
  for (int64_t position = chunk->first; position < chunk->end;) {
    int64_t offset = 0, row = position / width, at = position % width - routine->pad.before[last];
    int64_t end = TD_MIN(chunk->end, (row + 1) * width);
    bool inside = true;
    for (int axis = last - 1; axis >= 0; row /= shape->extents[axis--]) {
      int64_t source = pad_source(mode, row % shape->extents[axis] - routine->pad.before[axis],
                                  x->type.shape.extents[axis]);
      inside &= source >= 0;
      offset += source * x->strides[axis] * size;
    }
    for (int64_t count; position < end; position += count, at += count) {
      int64_t source = inside ? pad_source(mode, at, extent) : -1;
      bool within = inside && at >= 0 && at < extent;
      count = end - position;
      if (within)
        count = TD_MIN(count, extent - at);
      else if (mode == TD_PAD_REFLECT || mode == TD_PAD_WRAP)
        count = 1;
      else if (inside && at < 0)
        count = TD_MIN(count, -at);
      const char *from = source < 0 ? (const char *)chunk->scalars[routine->scalar].bytes
                                    : chunk->operands[0] + offset + source * stride;
      copy_run(chunk->result + position * size, size, from, within ? stride : 0, count,
               (size_t)size);
    }
  }
}
