/* Turns elements into keys, and back. */
#include "kernels/cpu/keys.h"

/* Elements have n bits, and codes m. */
#define DEFINE_CODES(n, m)                                                                    \
  TD_INLINE bool encode_##n##_##m(int##m##_t *restrict codes, const int##n##_t *restrict x,   \
                                  int64_t count, td_keying by) {                              \
    int##n##_t lost = 0;                                                                      \
    for (int64_t i = 0; i < count; i++) {                                                     \
      int##n##_t key = td_key_##n(x[i], by);                                                  \
      codes[i] = (int##m##_t)((n) > (m) ? key - by.base : key);                               \
      lost |= element_##n(key, by) ^ x[i];                                                    \
    }                                                                                         \
    return lost;                                                                              \
  }                                                                                           \
  TD_INLINE void decode_##n##_##m(int##n##_t *restrict out, const int##m##_t *restrict codes, \
                                  int64_t count, td_keying by) {                              \
    for (int64_t i = 0; i < count; i++)                                                       \
      out[i] = element_##n((int##n##_t)((n) > (m) ? codes[i] + by.base : codes[i]), by);      \
  }

#define DEFINE_KEYS(n, S, U)                                                                      \
  TD_INLINE S element_##n(S key, td_keying by) {                                                  \
    return by.infinity ? td_resign_##n((S)(key ^ (S)by.flip)) : (S)(key ^ (S)by.flip);            \
  }                                                                                               \
  TD_INLINE U offset_##n(S bits, td_keying by, int shift) {                                       \
    return (U)((U)td_key_##n(bits, by) - (U)by.base) >> shift;                                    \
  }                                                                                               \
  TD_INLINE S tie_##n(int tie, td_keying by) {                                                    \
    return td_key_##n(tie == TD_TIE_NAN ? INT##n##_MAX : 0, by);                                  \
  }                                                                                               \
  TD_INLINE td_key_range range_##n(const S *x, int64_t count, td_keying by) {                     \
    S lowest = INT##n##_MAX, highest = INT##n##_MIN;                                              \
    for (int64_t i = 0; i < count; i++) {                                                         \
      S key = td_key_##n(x[i], by);                                                               \
      lowest = key < lowest ? key : lowest;                                                       \
      highest = key > highest ? key : highest;                                                    \
    }                                                                                             \
    return (td_key_range){lowest, highest};                                                       \
  }                                                                                               \
  TD_INLINE void digits_##n(uint16_t *restrict out, const S *restrict x, int64_t count,           \
                            td_keying by, int shift, unsigned mask) {                             \
    for (int64_t i = 0; i < count; i++) out[i] = (uint16_t)(offset_##n(x[i], by, shift) & mask);  \
  }                                                                                               \
  TD_INLINE void tag_##n(int64_t *restrict out, const S *restrict x, int64_t count, td_keying by, \
                         int shift) {                                                             \
    for (int64_t i = 0; i < count; i++)                                                           \
      out[i] = (int64_t)offset_##n(x[i], by, shift) << TD_POSITION_BITS | i;                      \
  }                                                                                               \
  TD_INLINE td_key_rank rank_##n(const S *x, int64_t count, td_keying by, int tie) {              \
    int32_t below = 0, equal = 0;                                                                 \
    for (int64_t i = 0; i < count; i++) {                                                         \
      below += td_key_##n(x[i], by) < tie_##n(tie, by);                                           \
      equal += td_key_##n(x[i], by) == tie_##n(tie, by);                                          \
    }                                                                                             \
    return (td_key_rank){below, equal};                                                           \
  }                                                                                               \
  TD_INLINE void copy_ties_##n(S *out, const S *x, int64_t count, td_keying by, int tie) {        \
    for (const S *end = out + count; out < end; x++) {                                            \
      *out = *x;                                                                                  \
      out += td_key_##n(*x, by) == tie_##n(tie, by);                                              \
    }                                                                                             \
  }

DEFINE_KEYS(8, int8_t, uint8_t)
DEFINE_KEYS(16, int16_t, uint16_t)
DEFINE_KEYS(32, int32_t, uint32_t)
DEFINE_KEYS(64, int64_t, uint64_t)
DEFINE_CODES(8, 32)
DEFINE_CODES(16, 32)
DEFINE_CODES(32, 32)
DEFINE_CODES(64, 32)
DEFINE_CODES(64, 64)

#define FOR_FLOATS(name, ...)               \
  (by->size == 2   ? name##_16(__VA_ARGS__) \
   : by->size == 4 ? name##_32(__VA_ARGS__) \
                   : name##_64(__VA_ARGS__))
#define FOR_SIZES(name, ...) (by->size == 1 ? name##_8(__VA_ARGS__) : FOR_FLOATS(name, __VA_ARGS__))
#define FOR_CODES(name, ...)                      \
  (by->code_size == 8 ? name##_64_64(__VA_ARGS__) \
   : by->size == 8    ? name##_64_32(__VA_ARGS__) \
   : by->size == 4    ? name##_32_32(__VA_ARGS__) \
   : by->size == 2    ? name##_16_32(__VA_ARGS__) \
                      : name##_8_32(__VA_ARGS__))

static td_key_range range(const void *x, int64_t count, const td_keying *by) {
  return FOR_SIZES(range, x, count, *by);
}

static void digits(uint16_t *out, const void *x, int64_t count, const td_keying *by, int shift,
                   unsigned mask) {
  FOR_SIZES(digits, out, x, count, *by, shift, mask);
}

static void tag(int64_t *out, const void *x, int64_t count, const td_keying *by, int shift) {
  FOR_SIZES(tag, out, x, count, *by, shift);
}

static bool encode(void *codes, const void *x, int64_t count, const td_keying *by) {
  return FOR_CODES(encode, codes, x, count, *by);
}

static void decode(void *out, const void *codes, int64_t count, const td_keying *by) {
  FOR_CODES(decode, out, codes, count, *by);
}

static td_key_rank rank_tie(const void *x, int64_t count, const td_keying *by, int tie) {
  TD_ASSERT(by->infinity && count <= INT32_MAX);
  return FOR_FLOATS(rank, x, count, *by, tie);
}

static void copy_ties(void *out, const void *x, int64_t count, const td_keying *by, int tie) {
  TD_ASSERT(by->infinity);
  FOR_FLOATS(copy_ties, out, x, count, *by, tie);
}

TD_DEFINE_FILL(keys) {
  static const td_key_loops table = {range, digits, tag, encode, decode, rank_tie, copy_ties};
  loops->keys = &table;
}
