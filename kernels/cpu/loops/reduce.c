/* The reducers, made from the rows that combine two elements. */
#include "kernels/cpu/loops/reducers.h"
#include "kernels/ops/complex_arithmetic.h"

/* AVX2 is slow to move floats between the halves of a vector, so it takes short rows in fours. */
#if defined(__AVX2__) && !defined(__AVX512F__)
enum { AHEAD_BYTES = 8192, IN_FOURS = true };
#else
enum { AHEAD_BYTES = 4096, IN_FOURS = false };
#endif

/* Keeps memory busy while the lanes of a tile are folded, and the next tile is found. */
TD_INLINE void prefetch_after(const void *elements, int lines) {
  for (int i = 0; i < lines; i++)
    __builtin_prefetch((const void *)((uintptr_t)elements + AHEAD_BYTES + i * TD_CACHE_LINE));
}

/* A loop over i that must be vectorised as it stands, and not unrolled first. */
#define EACH_LANE(count) _Pragma("GCC unroll 1") for (size_t i = 0; i < (count); i++)

/* Each DEFINE_*_ROW makes row_NAME(). It reads elements of type From through widen, and combines
 * them as pair_OP does. */
#define AS_IT_IS(x) (x)

/* Every element is in the loop, so that its loads are aligned if the row is. */
#define DEFINE_INTEGER_ROW(name, op, T, From, widen, start)             \
  TD_INLINE T row_##name(const From *x, size_t length) {                \
    T total = start;                                                    \
    _Pragma("GCC unroll 2") for (size_t i = 0; i < length; i++) total = \
        pair_##op(total, widen(x[i]));                                  \
    return total;                                                       \
  }

#define DEFINE_LANES(name, op, T, From, widen)                                      \
  TD_INLINE void lanes_##name(T *out, const T *x, const T *y, size_t count) {       \
    EACH_LANE(count) out[i] = pair_##op(x[i], y[i]);                                \
  }                                                                                 \
  TD_INLINE void begin_##name(T *out, const From *x, const From *y, size_t count) { \
    EACH_LANE(count) out[i] = pair_##op(widen(x[i]), widen(y[i]));                  \
  }                                                                                 \
  TD_INLINE void take_##name(T *out, const From *x, size_t count) {                 \
    EACH_LANE(count) out[i] = pair_##op(out[i], widen(x[i]));                       \
  }                                                                                 \
  TD_INLINE void halve_##name(T *out, const T *x, size_t count) {                   \
    lanes_##name(out, x, x + count / 2, count / 2);                                 \
  }

#define DEFINE_FLOAT_ROW(name, op, T, From, widen, start) \
  DEFINE_LANES(name, op, T, From, widen) DEFINE_ROW_IN_LANES(name, name, op, T, From, widen)

/* A compiler may not reorder float arithmetic, so a long row is reduced in four groups of lanes,
 * each a cache line wide. That is the same on every instruction set, and with it the order of a
 * sum. The functions that are named for group may keep its lanes in any places until it is halved.
 */
#define DEFINE_ROW_IN_LANES(name, group, op, T, From, widen)                       \
  TD_INLINE T row_##name(const From *restrict x, size_t length) {                  \
    enum {                                                                         \
      WIDE = TD_CACHE_LINE / sizeof(T),                                            \
      NARROW = WIDE / 2,                                                           \
      LINES = 4 * sizeof(From) / sizeof(T)                                         \
    };                                                                             \
    T total = widen(x[0]), p[WIDE], q[WIDE], r[WIDE], s[WIDE], half[NARROW];       \
    size_t i = 1;                                                                  \
    if (length >= 8 * WIDE) {                                                      \
      prefetch_after(x, 2 * LINES);                                                \
      begin_##group(p, x, x + 4 * WIDE, WIDE);                                     \
      begin_##group(q, x + WIDE, x + 5 * WIDE, WIDE);                              \
      begin_##group(r, x + 2 * WIDE, x + 6 * WIDE, WIDE);                          \
      begin_##group(s, x + 3 * WIDE, x + 7 * WIDE, WIDE);                          \
      for (i = 8 * WIDE; i + 4 * WIDE <= length; i += 4 * WIDE) {                  \
        prefetch_after(x + i, LINES);                                              \
        take_##group(p, x + i, WIDE);                                              \
        take_##group(q, x + i + WIDE, WIDE);                                       \
        take_##group(r, x + i + 2 * WIDE, WIDE);                                   \
        take_##group(s, x + i + 3 * WIDE, WIDE);                                   \
      }                                                                            \
      lanes_##name(p, p, r, WIDE);                                                 \
      lanes_##name(q, q, s, WIDE);                                                 \
      lanes_##name(p, p, q, WIDE);                                                 \
      halve_##group(half, p, WIDE);                                                \
    } else if (length >= WIDE) {                                                   \
      begin_##name(half, x, x + NARROW, NARROW);                                   \
      i = WIDE;                                                                    \
    }                                                                              \
    if (length >= WIDE) {                                                          \
      for (; i + NARROW <= length; i += NARROW) take_##name(half, x + i, NARROW);  \
      if (NARROW > 4) lanes_##name(half, half, half + NARROW - 4, 4);              \
      total = pair_##op(pair_##op(half[0], half[2]), pair_##op(half[1], half[3])); \
    }                                                                              \
    for (; i < length; i++) total = pair_##op(total, widen(x[i]));                 \
    return total;                                                                  \
  }

/* A bare comparison is right but for NaN and the sign of zero, and takes a fifth of the
 * instructions. So a long row is tried with that, beside a sum that any NaN would spoil. */
#define DEFINE_FLOAT_EXTREME_ROW(name, T, beyond)                                              \
  DEFINE_FLOAT_ROW(careful_##name, name, T, T, AS_IT_IS, )                                     \
  TD_INLINE T better_##name(T a, T b) { return a beyond b ? a : b; }                           \
  TD_INLINE void glance_##name(T *best, T *sum, const T *x, size_t count, bool first) {        \
    EACH_LANE(count) {                                                                         \
      T better = better_##name(x[i], x[count + i]), both = x[i] + x[count + i];                \
      best[i] = first ? better : better_##name(best[i], better);                               \
      sum[i] = first ? both : sum[i] + both;                                                   \
    }                                                                                          \
  }                                                                                            \
  TD_INLINE T row_##name(const T *restrict x, size_t length) {                                 \
    enum { WIDE = TD_CACHE_LINE / sizeof(T), NARROW = WIDE / 2 };                              \
    if (length >= 4 * WIDE) {                                                                  \
      T p[WIDE], q[WIDE], p_sum[WIDE], q_sum[WIDE];                                            \
      prefetch_after(x, 4);                                                                    \
      glance_##name(p, p_sum, x, WIDE, true);                                                  \
      glance_##name(q, q_sum, x + 2 * WIDE, WIDE, true);                                       \
      for (size_t done = 4 * WIDE; done < length; done += 4 * WIDE) {                          \
        const T *at = x + TD_MIN(done, length - 4 * WIDE);                                     \
        prefetch_after(at, 4);                                                                 \
        glance_##name(p, p_sum, at, WIDE, false);                                              \
        glance_##name(q, q_sum, at + 2 * WIDE, WIDE, false);                                   \
      }                                                                                        \
      T best[NARROW], sum[NARROW];                                                             \
      EACH_LANE(WIDE) p[i] = better_##name(p[i], q[i]), p_sum[i] += q_sum[i];                  \
      EACH_LANE(NARROW) best[i] = better_##name(p[i], p[NARROW + i]);                          \
      EACH_LANE(NARROW) sum[i] = p_sum[i] + p_sum[NARROW + i];                                 \
      EACH_LANE(4) best[i] = better_##name(best[i], best[NARROW - 4 + i]);                     \
      EACH_LANE(4) sum[i] += sum[NARROW - 4 + i];                                              \
      T top = better_##name(better_##name(best[0], best[2]), better_##name(best[1], best[3])); \
      T all = (sum[0] + sum[2]) + (sum[1] + sum[3]);                                           \
      if (top != 0 && all == all) return top;                                                  \
    }                                                                                          \
    return row_careful_##name(x, length);                                                      \
  }

/* Very short rows get loops of their own, which vectorise across the rows. */
#define DEFINE_ROWS(name, T, From)                                                                \
  TD_INLINE void rows_of_##name(T *restrict out, const From *restrict x, size_t row_count,        \
                                size_t length) {                                                  \
    for (size_t row = 0; row < row_count; row++) out[row] = row_##name(x + row * length, length); \
  }                                                                                               \
  TD_INLINE void short_rows_##name(T *restrict out, const From *restrict x, size_t row_count,     \
                                   size_t length) {                                               \
    size_t row = 0;                                                                               \
    for (; IN_FOURS &&                                                                            \
           _Generic(*x, float                                                                     \
                    : true, default                                                               \
                    : false) &&                                                                   \
           row + 4 <= row_count;                                                                  \
         row += 4) {                                                                              \
      prefetch_after(x + row * length, (int)(length + 3) / 4);                                    \
      EACH_LANE(4) out[row + i] = row_##name(x + (row + i) * length, length);                     \
    }                                                                                             \
    rows_of_##name(out + row, x + row * length, row_count - row, length);                         \
  }                                                                                               \
  static void rows_##name(td_partials out, const void *x, size_t row_count, size_t length,        \
                          int64_t first_index) {                                                  \
    (void)first_index;                                                                            \
    switch (length) {                                                                             \
      case 2: short_rows_##name((T *)out.values, x, row_count, 2); break;                         \
      case 3: rows_of_##name((T *)out.values, x, row_count, 3); break;                            \
      case 4: short_rows_##name((T *)out.values, x, row_count, 4); break;                         \
      case 8: short_rows_##name((T *)out.values, x, row_count, 8); break;                         \
      default: rows_of_##name((T *)out.values, x, row_count, length); break;                      \
    }                                                                                             \
  }

#define DEFINE_REDUCER(name, T)                                                                 \
  DEFINE_ROWS(name, T, T)                                                                       \
  static void update_##name(td_partials into, const void *restrict x, size_t count,             \
                            int64_t index) {                                                    \
    (void)index;                                                                                \
    T *restrict values = (T *)into.values;                                                      \
    for (size_t i = 0; i < count; i++) values[i] = pair_##name(values[i], ((const T *)x)[i]);   \
  }                                                                                             \
  TD_INLINE void update_thrice_##name(T *restrict values, const T *restrict x, size_t count,    \
                                      size_t pitch) {                                           \
    const T *y = x + pitch, *z = y + pitch;                                                     \
    for (size_t i = 0; i < count; i++)                                                          \
      values[i] = pair_##name(pair_##name(pair_##name(values[i], x[i]), y[i]), z[i]);           \
  }                                                                                             \
  static void update_many_##name(td_partials into, const void *restrict elements, size_t count, \
                                 int64_t index, size_t pitch, int64_t step, int updates) {      \
    (void)index, (void)step;                                                                    \
    const T *x = elements;                                                                      \
    for (; updates >= 3; updates -= 3, x += 3 * pitch)                                          \
      update_thrice_##name((T *)into.values, x, count, pitch);                                  \
    for (; updates; updates--, x += pitch) update_##name(into, x, count, 0);                    \
  }                                                                                             \
  static void merge_##name(td_partials into, td_partials other, size_t count) {                 \
    update_##name(into, other.values, count, 0);                                                \
  }

/* A row is taken in lanes, which are then folded. The parts are moved one
 * by one, since the compiler vectorises no copy of a struct. */
#define DEFINE_COMPLEX_REDUCER(name, s)                                                           \
  TD_INLINE void lanes_##name(td_##s *restrict into, const td_##s *restrict x, size_t count) {    \
    EACH_LANE(count) {                                                                            \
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

#define DEFINE_TOTAL(name, T, U, KIND, start) \
  DEFINE_PAIR(name, T, U)                     \
  DEFINE_##KIND##_ROW(name, name, T, T, AS_IT_IS, start) DEFINE_REDUCER(name, T)

#define DEFINE_TOTALS(ID, suffix, T, U, KIND, Index) \
  DEFINE_TOTAL(add##suffix, T, U, KIND, 0)           \
  DEFINE_TOTAL(mul##suffix, T, U, KIND, 1)

#define DEFINE_INTEGER_EXTREME_ROW(name, T, beyond) \
  DEFINE_INTEGER_ROW(name, name, T, T, AS_IT_IS, x[0])

#define DEFINE_EXTREME(name, T, U, KIND, beyond) \
  DEFINE_PAIR(name, T, U)                        \
  DEFINE_##KIND##_EXTREME_ROW(name, T, beyond) DEFINE_REDUCER(name, T)

#define DEFINE_EXTREMES(ID, suffix, T, U, KIND, Index) \
  DEFINE_EXTREME(maximum##suffix, T, U, KIND, >)       \
  DEFINE_EXTREME(minimum##suffix, T, U, KIND, <)

FLOATS(DEFINE_TOTALS)
WIDE_INTEGERS(DEFINE_TOTALS)
FLOATS(DEFINE_EXTREMES)
WIDE_INTEGERS(DEFINE_EXTREMES)
NARROW_INTEGERS(DEFINE_EXTREMES)

/* Two bf16 in a word widen with no shuffle, if the even lanes are kept apart from the odd ones. */
typedef uint32_t bf16_pair __attribute__((aligned(2), may_alias));

TD_INLINE float even(const uint16_t *x, size_t i) {
  return td_from_bits_f32(((const bf16_pair *)x)[i] << 16);
}

TD_INLINE float odd(const uint16_t *x, size_t i) {
  return td_from_bits_f32(((const bf16_pair *)x)[i] & 0xffff0000);
}

TD_INLINE void begin_apart(float *out, const uint16_t *x, const uint16_t *y, size_t count) {
  EACH_LANE(count / 2) out[i] = even(x, i) + even(y, i), out[count / 2 + i] = odd(x, i) + odd(y, i);
}

TD_INLINE void take_apart(float *out, const uint16_t *x, size_t count) {
  EACH_LANE(count / 2) out[i] += even(x, i), out[count / 2 + i] += odd(x, i);
}

TD_INLINE void halve_apart(float *out, const float *x, size_t count) {
  EACH_LANE(count / 4) {
    out[2 * i] = x[i] + x[count / 4 + i];
    out[2 * i + 1] = x[count / 2 + i] + x[count / 2 + count / 4 + i];
  }
}

DEFINE_LANES(add_bf16, add_f32, float, uint16_t, td_widen_bf16)
DEFINE_ROW_IN_LANES(add_bf16, apart, add_f32, float, uint16_t, td_widen_bf16)
DEFINE_ROWS(add_bf16, float, uint16_t)

/* Nothing is widened: over a tile the upper halves' sum fits 32 bits, and so does the lower
 * halves', which is what a wrapping sum has beyond the first. */
TD_INLINE int64_t row_add_i32(const int32_t *x, size_t length) {
  enum { LANES = 2 * TD_CACHE_LINE / sizeof *x };
  int64_t total = 0;
  size_t done = 0;
  if (length >= 4 * LANES) {
    int32_t uppers[LANES] = {0}, upper = 0;
    uint32_t wholes[LANES] = {0}, whole = 0;
    for (; done + LANES <= length; done += LANES) {
      prefetch_after(x + done, 2);
      for (size_t i = 0; i < LANES; i++)
        uppers[i] += x[done + i] >> 16, wholes[i] += (uint32_t)x[done + i];
    }
    EACH_LANE(LANES) upper += uppers[i], whole += wholes[i];
    total = (int64_t)upper * 65536 + (whole - ((uint32_t)upper << 16));
  }
  for (; done < length; done++) total += x[done];
  return total;
}

DEFINE_ROWS(add_i32, int64_t, int32_t)

/* Any byte but 0 is true, so the extreme byte says as much as the extreme truth. */
#define DEFINE_TRUTH_ROWS(op)                                                                    \
  static void rows_##op##_bool(td_partials out, const void *x, size_t row_count, size_t length,  \
                               int64_t first_index) {                                            \
    rows_##op##_u8(out, x, row_count, length, first_index);                                      \
    for (size_t row = 0; row < row_count; row++) out.values[row] = (char)(out.values[row] != 0); \
  }

DEFINE_TRUTH_ROWS(maximum)
DEFINE_TRUTH_ROWS(minimum)

static td_rows_loop *rows_with_cast(int op, td_dtype to, td_dtype from) {
  if (to == TD_BOOL && from == TD_BOOL)
    return op == TD_OP_maximum ? rows_maximum_bool : rows_minimum_bool;
  if (op == TD_OP_add && to == TD_F32 && from == TD_BF16) return rows_add_bf16;
  return op == TD_OP_add && to == TD_I64 && from == TD_I32 ? rows_add_i32 : NULL;
}

#define SET_COMPLEX(op, ID, suffix) \
  loops->reduce[TD_OP_##op][ID] =   \
      (td_reducer){rows_##op##suffix, update_##op##suffix, merge_##op##suffix, NULL};
#define SET_TOTALS(ID, suffix, ...) SET(reduce, , add, ID, suffix) SET(reduce, , mul, ID, suffix)
#define SET_EXTREMES(ID, suffix, ...) \
  SET(reduce, , maximum, ID, suffix) SET(reduce, , minimum, ID, suffix)

TD_DEFINE_FILL(reduce) {
  loops->rows_with_cast = rows_with_cast;
  FLOATS(SET_TOTALS)
  WIDE_INTEGERS(SET_TOTALS)
  SET_COMPLEX(add, TD_C64, _c64)
  SET_COMPLEX(mul, TD_C64, _c64)
  SET_COMPLEX(add, TD_C128, _c128)
  SET_COMPLEX(mul, TD_C128, _c128)
  FLOATS(SET_EXTREMES)
  WIDE_INTEGERS(SET_EXTREMES)
  NARROW_INTEGERS(SET_EXTREMES)
  SET_EXTREMES(TD_BOOL, _u8, )
}
