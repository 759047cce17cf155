/* The order of sorts and searches. An element's key is a signed integer of its size, which ascends
 * as the result does. Zeros of either sign have one key, and so have all NaNs. Its code is that key
 * less a base, in 4 or 8 bytes, which is what vectors sort. Private to kernels/cpu. */
#ifndef TD_CPU_KEYS_H
#define TD_CPU_KEYS_H

#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"

typedef struct {
  size_t size, code_size;
  int64_t infinity; /* The bits of that, or 0 for integers. */
  int64_t flip;     /* The bits to invert last. */
  int64_t base;
} td_keying;

static inline td_keying td_keying_of(td_dtype dtype, bool descending) {
  size_t size = td_dtype_size(dtype);
  int64_t highest = INT64_MAX >> (64 - 8 * size);
  td_keying keying = {size, TD_MAX(size, 4), .flip = -(int64_t)descending};
  if (td_is_float(dtype))
    keying.infinity = highest & -((int64_t)1 << (td_dtypes[dtype].digits - 1));
  else if (td_dtype_kind(dtype) != TD_KIND_SIGNED)
    keying.flip ^= ~highest;
  return keying;
}

/* td_resign turns a sign and a magnitude into two's complement, and back. Neither has a branch. */
#define TD_DEFINE_KEY(n, S)                                                \
  TD_INLINE S td_resign_##n(S bits) {                                      \
    S negative = (S)(bits >> ((n)-1));                                     \
    return (S)((bits ^ (negative & INT##n##_MAX)) - negative);             \
  }                                                                        \
  TD_INLINE S td_key_##n(S bits, td_keying by) {                           \
    S nan = (S) - ((S)(bits & INT##n##_MAX) > (S)by.infinity);             \
    S of_float = (S)((td_resign_##n(bits) & ~nan) | (INT##n##_MAX & nan)); \
    return (S)((by.infinity ? of_float : bits) ^ (S)by.flip);              \
  }

TD_DEFINE_KEY(8, int8_t)
TD_DEFINE_KEY(16, int16_t)
TD_DEFINE_KEY(32, int32_t)
TD_DEFINE_KEY(64, int64_t)

TD_INLINE int64_t td_key_at(const void *x, int64_t i, td_keying by) {
  switch (by.size) {
    case 1: return td_key_8(((const int8_t *)x)[i], by);
    case 2: return td_key_16(((const int16_t *)x)[i], by);
    case 4: return td_key_32(((const int32_t *)x)[i], by);
    default: return td_key_64(((const int64_t *)x)[i], by);
  }
}

TD_INLINE int64_t td_code_at(const void *codes, int64_t i, size_t size) {
  return size == 4 ? ((const int32_t *)codes)[i] : ((const int64_t *)codes)[i];
}

typedef struct {
  int64_t lowest, highest;
} td_key_range;

static inline uint64_t td_key_span(td_key_range range) {
  return (uint64_t)range.highest - (uint64_t)range.lowest;
}

static inline int td_key_bits(td_key_range range) {
  return 64 - __builtin_clzll(td_key_span(range) | 1);
}

static inline td_key_range td_code_range(size_t size) {
  return size == 4 ? (td_key_range){INT32_MIN, INT32_MAX} : (td_key_range){INT64_MIN, INT64_MAX};
}

/* Most integers of 8 bytes lie close together, and codes of 4 sort more than twice as fast. */
static inline bool td_may_narrow(const td_keying *by) { return by->size == 8 && !by->infinity; }

static inline void td_narrow(td_keying *by, td_key_range range) {
  if (td_key_bits(range) > 32) return;
  by->code_size = 4;
  by->base = range.lowest + (int64_t)((td_key_span(range) + 1) / 2);
}

/* The two keys that different elements share. */
enum { TD_TIE_ZERO, TD_TIE_NAN, TD_TIE_COUNT };

typedef struct {
  int64_t below, equal; /* How many elements have a lower key, and how many have that one. */
} td_key_rank;

/* A tag is a code of 8 bytes, with a position below the key. */
enum { TD_POSITION_BITS = 16, TD_TAG_KEY_BITS = 63 - TD_POSITION_BITS };

struct td_key_loops {
  td_key_range (*range)(const void *x, int64_t count, const td_keying *by);
  /* out = (key - base) >> shift & mask. */
  void (*digits)(uint16_t *out, const void *x, int64_t count, const td_keying *by, int shift,
                 unsigned mask);
  /* The key in each tag is (key - base) >> shift. */
  void (*tag)(int64_t *out, const void *x, int64_t count, const td_keying *by, int shift);
  /* Returns whether it met a -0 or a NaN that decode will not give back. */
  bool (*encode)(void *codes, const void *x, int64_t count, const td_keying *by);
  void (*decode)(void *out, const void *codes, int64_t count, const td_keying *by);
  td_key_rank (*rank_tie)(const void *x, int64_t count, const td_keying *by, int tie);
  /* Copies the first count elements that have the key. x must have so many. */
  void (*copy_ties)(void *out, const void *x, int64_t count, const td_keying *by, int tie);
};

/* Both work in place, on codes of size bytes. */
struct td_code_loops {
  /* Puts those below the pivot first, and returns how many they are. */
  int64_t (*partition)(void *codes, size_t size, int64_t count, int64_t pivot);
  /* Puts the lowest keep first, in order. Returns the sum of the lengths that it partitioned. */
  int64_t (*sort)(void *codes, size_t size, int64_t count, int64_t keep);
};

#endif
