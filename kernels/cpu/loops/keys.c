/* The keys of a radix sort. Zeros of either sign have one key, and so have all NaNs. */
#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"

#define DEFINE_KEYS(U)                                                                           \
  TD_INLINE U key_##U(U bits, U infinity, U flip) {                                              \
    const U sign = (U)((U)1 << (8 * sizeof(U) - 1));                                             \
    U magnitude = bits & (U)~sign, key = (U)(bits & sign ? sign - magnitude : sign + magnitude); \
    return (infinity ? (magnitude > infinity ? (U)-1 : key) : bits) ^ flip;                      \
  }                                                                                              \
  static td_key_range range_##U(const U *x, int64_t count, U infinity, U flip) {                 \
    U lowest = (U)-1, highest = 0;                                                               \
    for (int64_t i = 0; i < count; i++) {                                                        \
      U key = key_##U(x[i], infinity, flip);                                                     \
      lowest = key < lowest ? key : lowest;                                                      \
      highest = key > highest ? key : highest;                                                   \
    }                                                                                            \
    return (td_key_range){lowest, highest};                                                      \
  }                                                                                              \
  static void digits_##U(uint16_t *restrict out, const U *restrict x, int64_t count, U infinity, \
                         U flip, U lowest, int shift, U mask) {                                  \
    for (int64_t i = 0; i < count; i++)                                                          \
      out[i] = (uint16_t)((U)(key_##U(x[i], infinity, flip) - lowest) >> shift & mask);          \
  }

DEFINE_KEYS(uint8_t)
DEFINE_KEYS(uint16_t)
DEFINE_KEYS(uint32_t)
DEFINE_KEYS(uint64_t)

#define BY_SIZE(size, name, ...)                \
  ((size) == 1   ? name##_uint8_t(__VA_ARGS__)  \
   : (size) == 2 ? name##_uint16_t(__VA_ARGS__) \
   : (size) == 4 ? name##_uint32_t(__VA_ARGS__) \
                 : name##_uint64_t(__VA_ARGS__))

static td_key_range range(const void *x, int64_t count, td_keying keying) {
  return BY_SIZE(keying.size, range, x, count, keying.infinity, keying.flip);
}

static void digits(uint16_t *out, const void *x, int64_t count, td_keying keying, uint64_t lowest,
                   int shift, unsigned mask) {
  BY_SIZE(keying.size, digits, out, x, count, keying.infinity, keying.flip, lowest, shift, mask);
}

TD_DEFINE_FILL(keys) { loops->keys = (td_key_loops){range, digits}; }
