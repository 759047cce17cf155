/* The reducers that give the index of an extreme. */
#include "kernels/cpu/loops/reducers.h"
#include "kernels/cpu/loops/vector.h"

enum { PICKED_AT_ONCE = 4 };

#define BLEND(where, a, b) (lanes)(((mask)(a) & (where)) | ((mask)(b) & ~(where)))

/* A row's extreme is found first, by the plain reducer, and then its place, since both passes
 * vectorise. Index is as wide as T where it can be, and holds a tile's length. */
#define DEFINE_PICKER(name, T, Index, beyond, reaches)                                             \
  TD_INLINE int beats_##name(T x, T best) {                                                        \
    return (x beyond best) | ((x != x) & (best == best));                                          \
  }                                                                                                \
  TD_INLINE size_t find_##name(const T *x, size_t length, T best) {                                \
    enum { STRETCH = 4 * TD_CACHE_LINE / sizeof(T) };                                              \
    size_t passed = 0;                                                                             \
    if (best != best) {                                                                            \
      while (x[passed] == x[passed]) passed++;                                                     \
      return passed;                                                                               \
    }                                                                                              \
    for (; passed + STRETCH < length; passed += STRETCH) {                                         \
      Index found = 0;                                                                             \
      for (size_t i = 0; i < STRETCH; i++) found |= -(Index)(x[passed + i] == best);               \
      if (found) break;                                                                            \
    }                                                                                              \
    Index end = (Index)TD_MIN(length - passed, (size_t)STRETCH), first = end;                      \
    for (Index i = 0; i < end; i++) {                                                              \
      Index place = (x + passed)[i] == best ? i : end;                                             \
      first = place < first ? place : first;                                                       \
    }                                                                                              \
    return passed + (size_t)first;                                                                 \
  }                                                                                                \
  static void pick_rows_##name(td_partials out, const void *elements, size_t row_count,            \
                               size_t length, int64_t first_index) {                               \
    for (size_t row = 0; row < row_count; row++)                                                   \
      out.indices[row] = first_index + (int64_t)find_##name((const T *)elements + row * length,    \
                                                            length, ((const T *)out.values)[row]); \
  }                                                                                                \
  static void pick_update_##name(td_partials into, const void *restrict elements, size_t count,    \
                                 int64_t index) {                                                  \
    T *restrict values = (T *)into.values;                                                         \
    int64_t *restrict indices = into.indices;                                                      \
    for (size_t i = 0; i < count; i++) {                                                           \
      T x = ((const T *)elements)[i], best = values[i];                                            \
      int64_t wins = -(int64_t)beats_##name(x, best);                                              \
      values[i] = pair_##name(best, x);                                                            \
      indices[i] = (index & wins) | (indices[i] & ~wins);                                          \
    }                                                                                              \
  }                                                                                                \
  /* The winning update's number is kept in a T, and so in the value's lanes. An element that      \
   * comes again never wins, so the last update may be repeated, and the last vector may overlap.  \
   */                                                                                              \
  TD_INLINE void pick_among_##name(T *values, T *winners, const T *x, size_t count, size_t pitch,  \
                                   int done, int updates) {                                        \
    typedef T lanes __attribute__((vector_size(TD_VECTOR_BYTES), aligned(1), may_alias));          \
    typedef __typeof__((lanes){0} == (lanes){0}) mask;                                             \
    enum { LANES = sizeof(lanes) / sizeof(T) };                                                    \
    for (size_t next = 0; next < count; next += LANES) {                                           \
      size_t i = TD_MIN(next, count - LANES);                                                      \
      lanes best = *(lanes *)(values + i), winner = *(lanes *)(winners + i);                       \
      _Pragma("GCC unroll 4") for (int k = 0; k < PICKED_AT_ONCE; k++) {                           \
        lanes element = *(const lanes *)(x + (size_t)TD_MIN(done + k, updates - 1) * pitch + i);   \
        mask stays = (best != best) | (best reaches element);                                      \
        best = BLEND(stays, best, element);                                                        \
        winner = BLEND(stays, winner, (lanes){0} + (T)(done + k + 1));                             \
      }                                                                                            \
      *(lanes *)(values + i) = best, *(lanes *)(winners + i) = winner;                             \
    }                                                                                              \
  }                                                                                                \
  static void pick_update_many_##name(td_partials into, const void *elements, size_t count,        \
                                      int64_t index, size_t pitch, int64_t step, int updates) {    \
    _Alignas(TD_CACHE_LINE) T winners[TD_MAX_TILE];                                                \
    memset(winners, 0, count * sizeof(T));                                                         \
    for (int done = 0; done < updates; done += PICKED_AT_ONCE)                                     \
      pick_among_##name((T *)into.values, winners, elements, count, pitch, done, updates);         \
    for (size_t i = 0; i < count; i++) {                                                           \
      int32_t ahead = ((int32_t)winners[i] - 1) * (int32_t)step;                                   \
      int64_t stays = ahead >> 31;                                                                 \
      into.indices[i] = ((index + ahead) & ~stays) | (into.indices[i] & stays);                    \
    }                                                                                              \
  }                                                                                                \
  static void pick_merge_##name(td_partials into, td_partials other, size_t count) {               \
    T *restrict values = (T *)into.values;                                                         \
    int64_t *restrict indices = into.indices;                                                      \
    for (size_t i = 0; i < count; i++) {                                                           \
      T x = ((const T *)other.values)[i], best = values[i];                                        \
      int64_t index = other.indices[i];                                                            \
      int64_t wins =                                                                               \
          -(int64_t)(beats_##name(x, best) | (!beats_##name(best, x) & (index < indices[i])));     \
      values[i] = pair_##name(best, x);                                                            \
      indices[i] = (index & wins) | (indices[i] & ~wins);                                          \
    }                                                                                              \
  }

#define DEFINE_PICKERS(ID, suffix, T, U, KIND, Index) \
  DEFINE_PAIR(maximum##suffix, T, U)                  \
  DEFINE_PAIR(minimum##suffix, T, U)                  \
  DEFINE_PICKER(maximum##suffix, T, Index, >, >=)     \
  DEFINE_PICKER(minimum##suffix, T, Index, <, <=)

FLOATS(DEFINE_PICKERS)
WIDE_INTEGERS(DEFINE_PICKERS)
NARROW_INTEGERS(DEFINE_PICKERS)

#define SET_PICKERS(ID, suffix, ...) \
  SET(pick_index, pick_, maximum, ID, suffix) SET(pick_index, pick_, minimum, ID, suffix)

TD_DEFINE_FILL(pick) {
  FLOATS(SET_PICKERS)
  WIDE_INTEGERS(SET_PICKERS)
  NARROW_INTEGERS(SET_PICKERS)
  SET_PICKERS(TD_BOOL, _u8, )
}
