/* Moves elements, maybe through indices. */
#include "kernels/cpu/indexed.h"

#include "kernels/cpu/loops/scalar.h"
#include "kernels/cpu/short_copy.h"

/* Gives the bytes by which an index moves an element. It is read exactly once, since another
 * process may be writing to it. */
TD_INLINE bool follow(const char *at, int64_t extent, int64_t stride, int64_t *out_bytes,
                      int64_t *out_bad_index) {
  int64_t index = *(const volatile int64_t *)at;
  if (__builtin_expect((uint64_t)index >= (uint64_t)extent, 0)) {
    if (index >= 0 || index < -extent) {
      *out_bad_index = index;
      return false;
    }
    index += extent;
  }
  *out_bytes = index * stride;
  return true;
}

typedef enum { PASTE, GATHER, SCATTER } direction;

/* Takes count elements of a row. Each is inlined where it is a constant. */
typedef void putter(const td_move *move, char *out, const char *data, int64_t count);

/* Calls put with each row whole, or else with each element. */
TD_INLINE bool visit(const td_move *move, direction way, bool whole, putter *put,
                     int64_t *out_bad_index) {
  const td_move m = *move;
  for (int64_t row = 0; row < m.rows; row++) {
    int64_t out = row * m.row.out, data = row * m.row.data, index = row * m.row.index;
#pragma GCC unroll 2
    for (int64_t left = whole ? 1 : m.columns, moved = 0; left; left--) {
      if (way != PASTE && !follow(m.index + index, m.extent, m.stride, &moved, out_bad_index))
        return false;
      put(move, m.out + out + (way == SCATTER ? moved : 0),
          m.data + data + (way == GATHER ? moved : 0), whole ? m.columns : 1);
      out += m.column.out, data += m.column.data, index += m.column.index;
    }
  }
  return true;
}

/* The same for elements of size bytes. A vector of indices into a vector is the common case, and
 * with its strides as constants more reads are under way at once. */
TD_INLINE bool visit_elements(const td_move *move, direction way, int64_t size, putter *put,
                              int64_t *out_bad_index) {
  td_move_strides dense = {way == GATHER ? size : 0, way == GATHER ? 0 : size, sizeof(int64_t)};
  if (way == PASTE || move->stride != size || move->column.out != dense.out ||
      move->column.data != dense.data || move->column.index != dense.index)
    return visit(move, way, false, put, out_bad_index);
  td_move known = *move;
  known.column = dense, known.stride = size;
  return visit(&known, way, false, put, out_bad_index);
}

#define DEFINE_COPY(size)                                                                         \
  static inline void copy_##size(const td_move *move, char *out, const char *data, int64_t one) { \
    (void)move, (void)one;                                                                        \
    memcpy(out, data, size);                                                                      \
  }

DEFINE_COPY(1)
DEFINE_COPY(2)
DEFINE_COPY(4)
DEFINE_COPY(8)
DEFINE_COPY(16)

/* Only whole lines are fast to stream. */
static void stream_row(const td_move *move, char *out, const char *data, int64_t count) {
  size_t bytes = (size_t)(count * move->column.out);
  size_t head = TD_MIN(-(uintptr_t)out % TD_CACHE_LINE, bytes);
  size_t end = bytes - (bytes - head) % TD_CACHE_LINE;
  memcpy(out, data, head);
  move->loops->stream(out + head, data + head, end - head);
  memcpy(out + end, data + end, bytes - end);
}

static inline void copy_row(const td_move *move, char *out, const char *data, int64_t count) {
  size_t bytes = (size_t)(count * move->column.out);
  if (bytes <= 1024)
    copy_short(out, data, bytes);
  else
    memcpy(out, data, bytes);
}

/* Whether a row is better taken whole. */
static bool lies_together(const td_move *move) {
  int64_t size = (int64_t)td_dtype_size(move->dtype);
  return move->columns > 2 && !move->column.index && move->column.out == size &&
         move->column.data == size;
}

TD_INLINE bool copy(const td_move *move, direction way, int64_t *out_bad_index) {
  if (lies_together(move))
    return move->streams ? visit(move, way, true, stream_row, out_bad_index)
                         : visit(move, way, true, copy_row, out_bad_index);
  switch (td_dtype_size(move->dtype)) {
    case 1: return visit_elements(move, way, 1, copy_1, out_bad_index);
    case 2: return visit_elements(move, way, 2, copy_2, out_bad_index);
    case 4: return visit_elements(move, way, 4, copy_4, out_bad_index);
    case 8: return visit_elements(move, way, 8, copy_8, out_bad_index);
    default: return visit(move, way, false, copy_16, out_bad_index);
  }
}

static bool paste(const td_move *move, int64_t *out_bad_index) {
  return copy(move, PASTE, out_bad_index);
}

static bool gather(const td_move *move, int64_t *out_bad_index) {
  return copy(move, GATHER, out_bad_index);
}

static const int combining_ops[] = {[TD_COMBINE_ADD] = TD_OP_add,
                                    [TD_COMBINE_MUL] = TD_OP_mul,
                                    [TD_COMBINE_MAXIMUM] = TD_OP_maximum,
                                    [TD_COMBINE_MINIMUM] = TD_OP_minimum};

/* Both are contiguous. */
static void combine_row(const td_move *move, char *out, const char *data, int64_t count) {
  enum { PIECE = 128 };
  const td_loops *loops = move->loops;
  td_dtype dtype = move->dtype, working = dtype == TD_BOOL ? TD_U8 : td_working_dtype(dtype);
  td_apply_loop *apply = loops->apply[combining_ops[move->combine]][working];
  size_t size = td_dtype_size(dtype);
  for (size_t piece; count; count -= (int64_t)piece, out += piece * size, data += piece * size) {
    td_element a[PIECE], b[PIECE], combined[PIECE];
    piece = (size_t)TD_MIN(PIECE, count);
    if (working == dtype) {
      apply(combined, out, data, NULL, piece);
      memcpy(out, combined, piece * size);
    } else {
      loops->cast[dtype](working, a, out, piece);
      loops->cast[dtype](working, b, data, piece);
      apply(combined, a, b, NULL, piece);
      loops->cast[working](dtype, out, combined, piece);
    }
  }
}

#define DEFINE_COMBINE(name, s, T, U)                                                         \
  static inline void name##s(const td_move *move, char *out, const char *data, int64_t one) { \
    (void)move, (void)one;                                                                    \
    *(T *)out = one_##name##s(*(T *)out, *(const T *)data, 0, &(U){0});                       \
  }

#define DEFINE_COMBINES(ID, s, T, U)                                                               \
  DEFINE_COMBINE(add, s, T, U)                                                                     \
  DEFINE_COMBINE(mul, s, T, U)                                                                     \
  DEFINE_COMBINE(maximum, s, T, U)                                                                 \
  DEFINE_COMBINE(minimum, s, T, U)                                                                 \
  static bool combine##s(const td_move *move, int64_t *out_bad_index) {                            \
    switch (move->combine) {                                                                       \
      case TD_COMBINE_ADD: return visit_elements(move, SCATTER, sizeof(T), add##s, out_bad_index); \
      case TD_COMBINE_MUL: return visit(move, SCATTER, false, mul##s, out_bad_index);              \
      case TD_COMBINE_MAXIMUM: return visit(move, SCATTER, false, maximum##s, out_bad_index);      \
      default: return visit(move, SCATTER, false, minimum##s, out_bad_index);                      \
    }                                                                                              \
  }

#define EACH_QUICK_DTYPE(f)                                                 \
  f(TD_F32, _f32, float, uint32_t) f(TD_F64, _f64, double, uint64_t)        \
      f(TD_I32, _i32, int32_t, uint32_t) f(TD_I64, _i64, int64_t, uint64_t) \
          f(TD_U8, _u8, uint8_t, uint32_t)

EACH_QUICK_DTYPE(DEFINE_COMBINES)

static bool scatter(const td_move *move, int64_t *out_bad_index) {
  if (move->combine == TD_COMBINE_REPLACE) return copy(move, SCATTER, out_bad_index);
  bool whole = lies_together(move);
  td_move_loop *quick = move->loops->indexed->combine[move->dtype];
  if (quick && (!whole || move->columns < 16)) return quick(move, out_bad_index);
  return visit(move, SCATTER, whole, combine_row, out_bad_index);
}

TD_DEFINE_FILL(indexed) {
#define LIST_COMBINES(ID, s, T, U) [ID] = combine##s,
  static const td_indexed_loops table = {paste, gather, scatter, {EACH_QUICK_DTYPE(LIST_COMBINES)}};
  loops->indexed = &table;
}
