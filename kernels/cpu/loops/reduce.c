/* The reducers, made from the rows that combine two elements. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/scalar.h"
#include "kernels/ops/complex_arithmetic.h"

/* Keeps memory busy while the lanes of a tile are folded, and the next tile is found. */
TD_INLINE void prefetch_after(const void *elements, int lines) {
  enum { AHEAD_BYTES = 4096 };
  for (int i = 0; i < lines; i++)
    __builtin_prefetch((const void *)((uintptr_t)elements + AHEAD_BYTES + i * TD_CACHE_LINE));
}

#define DEFINE_PAIR(name, T, U)         \
  TD_INLINE T pair_##name(T a, T b) {   \
    U fault = 0;                        \
    return one_##name(a, b, b, &fault); \
  }

#define DEFINE_INTEGER_ROW(name, T)                                       \
  TD_INLINE T row_##name(const T *x, size_t length) {                     \
    T total = x[0];                                                       \
    for (size_t i = 1; i < length; i++) total = pair_##name(total, x[i]); \
    return total;                                                         \
  }

/* A compiler may not reorder float arithmetic, so a long row is reduced in four groups of lanes,
 * each a cache line wide. That is the same on every instruction set, and with it the order of a
 * sum. */
#define DEFINE_FLOAT_ROW(name, T)                                                                \
  TD_INLINE void lanes_##name(T *out, const T *x, const T *y, size_t count) {                    \
    _Pragma("GCC unroll 1") for (size_t i = 0; i < count; i++) out[i] = pair_##name(x[i], y[i]); \
  }                                                                                              \
  TD_INLINE T row_##name(const T *restrict x, size_t length) {                                   \
    enum { WIDE = TD_CACHE_LINE / sizeof(T), NARROW = WIDE / 2 };                                \
    T total = x[0], p[WIDE], q[WIDE], r[WIDE], s[WIDE], half[NARROW];                            \
    size_t i = 1;                                                                                \
    if (length >= 8 * WIDE) {                                                                    \
      prefetch_after(x, 8);                                                                      \
      lanes_##name(p, x, x + 4 * WIDE, WIDE);                                                    \
      lanes_##name(q, x + WIDE, x + 5 * WIDE, WIDE);                                             \
      lanes_##name(r, x + 2 * WIDE, x + 6 * WIDE, WIDE);                                         \
      lanes_##name(s, x + 3 * WIDE, x + 7 * WIDE, WIDE);                                         \
      for (i = 8 * WIDE; i + 4 * WIDE <= length; i += 4 * WIDE) {                                \
        prefetch_after(x + i, 4);                                                                \
        lanes_##name(p, p, x + i, WIDE);                                                         \
        lanes_##name(q, q, x + i + WIDE, WIDE);                                                  \
        lanes_##name(r, r, x + i + 2 * WIDE, WIDE);                                              \
        lanes_##name(s, s, x + i + 3 * WIDE, WIDE);                                              \
      }                                                                                          \
      lanes_##name(p, p, r, WIDE);                                                               \
      lanes_##name(q, q, s, WIDE);                                                               \
      lanes_##name(p, p, q, WIDE);                                                               \
      lanes_##name(half, p, p + NARROW, NARROW);                                                 \
    } else if (length >= WIDE) {                                                                 \
      lanes_##name(half, x, x + NARROW, NARROW);                                                 \
      i = WIDE;                                                                                  \
    }                                                                                            \
    if (length >= WIDE) {                                                                        \
      for (; i + NARROW <= length; i += NARROW) lanes_##name(half, half, x + i, NARROW);         \
      if (NARROW > 4) lanes_##name(half, half, half + NARROW - 4, 4);                            \
      total = pair_##name(pair_##name(half[0], half[2]), pair_##name(half[1], half[3]));         \
    }                                                                                            \
    for (; i < length; i++) total = pair_##name(total, x[i]);                                    \
    return total;                                                                                \
  }

/* Very short rows get loops of their own, which vectorise across the rows. */
#define DEFINE_REDUCER(name, T, U, KIND)                                                           \
  DEFINE_PAIR(name, T, U)                                                                          \
  DEFINE_##KIND##_ROW(name, T) TD_INLINE void rows_of_##name(T *restrict out, const T *restrict x, \
                                                             size_t row_count, size_t length) {    \
    for (size_t row = 0; row < row_count; row++) out[row] = row_##name(x + row * length, length);  \
  }                                                                                                \
  static void rows_##name(td_partials out, const void *x, size_t row_count, size_t length,         \
                          int64_t first_index) {                                                   \
    (void)first_index;                                                                             \
    switch (length) {                                                                              \
      case 2: rows_of_##name((T *)out.values, x, row_count, 2); break;                             \
      case 3: rows_of_##name((T *)out.values, x, row_count, 3); break;                             \
      case 4: rows_of_##name((T *)out.values, x, row_count, 4); break;                             \
      case 8: rows_of_##name((T *)out.values, x, row_count, 8); break;                             \
      default: rows_of_##name((T *)out.values, x, row_count, length); break;                       \
    }                                                                                              \
  }                                                                                                \
  static void update_##name(td_partials into, const void *restrict x, size_t count,                \
                            int64_t index) {                                                       \
    (void)index;                                                                                   \
    T *restrict values = (T *)into.values;                                                         \
    for (size_t i = 0; i < count; i++) values[i] = pair_##name(values[i], ((const T *)x)[i]);      \
  }                                                                                                \
  static void merge_##name(td_partials into, td_partials other, size_t count) {                    \
    update_##name(into, other.values, count, 0);                                                   \
  }

/* A row's extreme is found first, and then its place, since both passes vectorise. Index is as wide
 * as T where it can be, and holds a tile's length. */
#define DEFINE_PICKER(name, T, Index, beyond)                                                   \
  TD_INLINE int beats_##name(T x, T best) {                                                     \
    return (x beyond best) | ((x != x) & (best == best));                                       \
  }                                                                                             \
  static void pick_rows_##name(td_partials out, const void *elements, size_t row_count,         \
                               size_t length, int64_t first_index) {                            \
    rows_##name(out, elements, row_count, length, 0);                                           \
    for (size_t row = 0; row < row_count; row++) {                                              \
      const T *x = (const T *)elements + row * length;                                          \
      T best = ((const T *)out.values)[row];                                                    \
      Index end = (Index)length, first = end;                                                   \
      for (Index i = 0; i < end; i++) {                                                         \
        Index place = ((x[i] == best) | (x[i] != x[i])) ? i : end;                              \
        first = place < first ? place : first;                                                  \
      }                                                                                         \
      out.indices[row] = first_index + first;                                                   \
    }                                                                                           \
  }                                                                                             \
  static void pick_update_##name(td_partials into, const void *restrict elements, size_t count, \
                                 int64_t index) {                                               \
    T *restrict values = (T *)into.values;                                                      \
    int64_t *restrict indices = into.indices;                                                   \
    for (size_t i = 0; i < count; i++) {                                                        \
      T x = ((const T *)elements)[i], best = values[i];                                         \
      int64_t wins = -(int64_t)beats_##name(x, best);                                           \
      values[i] = pair_##name(best, x);                                                         \
      indices[i] = (index & wins) | (indices[i] & ~wins);                                       \
    }                                                                                           \
  }                                                                                             \
  static void pick_merge_##name(td_partials into, td_partials other, size_t count) {            \
    T *restrict values = (T *)into.values;                                                      \
    int64_t *restrict indices = into.indices;                                                   \
    for (size_t i = 0; i < count; i++) {                                                        \
      T x = ((const T *)other.values)[i], best = values[i];                                     \
      int64_t index = other.indices[i];                                                         \
      int64_t wins =                                                                            \
          -(int64_t)(beats_##name(x, best) | (!beats_##name(best, x) & (index < indices[i])));  \
      values[i] = pair_##name(best, x);                                                         \
      indices[i] = (index & wins) | (indices[i] & ~wins);                                       \
    }                                                                                           \
  }

/* A row is taken in lanes, which are then folded. The parts are moved one
 * by one, since the compiler vectorises no copy of a struct. */
#define DEFINE_COMPLEX_REDUCER(name, s)                                                           \
  TD_INLINE void lanes_##name(td_##s *restrict into, const td_##s *restrict x, size_t count) {    \
    _Pragma("GCC unroll 1") for (size_t i = 0; i < count; i++) {                                  \
      td_##s z = td_##name(td_make_##s(into[i].re, into[i].im), td_make_##s(x[i].re, x[i].im));   \
      into[i].re = z.re;                                                                          \
      into[i].im = z.im;                                                                          \
    }                                                                                             \
  }                                                                                               \
  static void rows_##name(td_partials out, const void *elements, size_t row_count, size_t length, \
                          int64_t first_index) {                                                  \
    (void)first_index;                                                                            \
    enum { LANES = 16 };                                                                          \
    for (size_t row = 0; row < row_count; row++) {                                                \
      const td_##s *x = (const td_##s *)elements + row * length;                                  \
      td_##s total = x[0], lanes[LANES];                                                          \
      size_t i = 1;                                                                               \
      if (length >= LANES) {                                                                      \
        memcpy(lanes, x, sizeof lanes);                                                           \
        for (i = LANES; i + LANES <= length; i += LANES) {                                        \
          prefetch_after(x + i, sizeof lanes / TD_CACHE_LINE);                                    \
          lanes_##name(lanes, x + i, LANES);                                                      \
        }                                                                                         \
        for (size_t half = LANES / 2; half; half /= 2) lanes_##name(lanes, lanes + half, half);   \
        total = lanes[0];                                                                         \
      }                                                                                           \
      for (; i < length; i++) total = td_##name(total, x[i]);                                     \
      ((td_##s *)out.values)[row] = total;                                                        \
    }                                                                                             \
  }                                                                                               \
  static void update_##name(td_partials into, const void *x, size_t count, int64_t index) {       \
    (void)index;                                                                                  \
    lanes_##name((td_##s *)into.values, x, count);                                                \
  }                                                                                               \
  static void merge_##name(td_partials into, td_partials other, size_t count) {                   \
    update_##name(into, other.values, count, 0);                                                  \
  }

DEFINE_COMPLEX_REDUCER(add_c64, c64)
DEFINE_COMPLEX_REDUCER(mul_c64, c64)
DEFINE_COMPLEX_REDUCER(add_c128, c128)
DEFINE_COMPLEX_REDUCER(mul_c128, c128)

/* X(dtype, suffix, T, U, KIND, Index) */
#define FLOATS(X)                                  \
  X(TD_F32, _f32, float, uint32_t, FLOAT, int32_t) \
  X(TD_F64, _f64, double, uint64_t, FLOAT, int32_t)
#define WIDE_INTEGERS(X)                               \
  X(TD_I64, _i64, int64_t, uint64_t, INTEGER, int32_t) \
  X(TD_U64, _u64, uint64_t, uint64_t, INTEGER, int32_t)
#define NARROW_INTEGERS(X)                              \
  X(TD_I8, _i8, int8_t, uint32_t, INTEGER, int16_t)     \
  X(TD_I16, _i16, int16_t, uint32_t, INTEGER, int16_t)  \
  X(TD_I32, _i32, int32_t, uint32_t, INTEGER, int32_t)  \
  X(TD_U8, _u8, uint8_t, uint32_t, INTEGER, int16_t)    \
  X(TD_U16, _u16, uint16_t, uint32_t, INTEGER, int16_t) \
  X(TD_U32, _u32, uint32_t, uint32_t, INTEGER, int32_t)

#define DEFINE_TOTALS(ID, suffix, T, U, KIND, Index) \
  DEFINE_REDUCER(add##suffix, T, U, KIND)            \
  DEFINE_REDUCER(mul##suffix, T, U, KIND)

#define DEFINE_EXTREMES(ID, suffix, T, U, KIND, Index) \
  DEFINE_REDUCER(maximum##suffix, T, U, KIND)          \
  DEFINE_REDUCER(minimum##suffix, T, U, KIND)          \
  DEFINE_PICKER(maximum##suffix, T, Index, >)          \
  DEFINE_PICKER(minimum##suffix, T, Index, <)

FLOATS(DEFINE_TOTALS)
WIDE_INTEGERS(DEFINE_TOTALS)
FLOATS(DEFINE_EXTREMES)
WIDE_INTEGERS(DEFINE_EXTREMES)
NARROW_INTEGERS(DEFINE_EXTREMES)

#define SET(table, prefix, op, ID, suffix)     \
  loops->table[TD_OP_##op][ID] = (td_reducer){ \
      prefix##rows_##op##suffix, prefix##update_##op##suffix, prefix##merge_##op##suffix};
#define SET_TOTALS(ID, suffix, ...) SET(reduce, , add, ID, suffix) SET(reduce, , mul, ID, suffix)
#define SET_EXTREMES(ID, suffix, ...)         \
  SET(reduce, , maximum, ID, suffix)          \
  SET(reduce, , minimum, ID, suffix)          \
  SET(pick_index, pick_, maximum, ID, suffix) \
  SET(pick_index, pick_, minimum, ID, suffix)

TD_DEFINE_FILL(reduce) {
  FLOATS(SET_TOTALS)
  WIDE_INTEGERS(SET_TOTALS)
  SET_TOTALS(TD_C64, _c64, )
  SET_TOTALS(TD_C128, _c128, )
  FLOATS(SET_EXTREMES)
  WIDE_INTEGERS(SET_EXTREMES)
  NARROW_INTEGERS(SET_EXTREMES)
  SET_EXTREMES(TD_BOOL, _u8, )
}
