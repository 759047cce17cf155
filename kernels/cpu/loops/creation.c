/* Positions, and random bits. */
#include <string.h>

#include "kernels/cpu/loops/vector.h"
#include "kernels/cpu/shortcut.h"
#include "kernels/ops/philox.h"

static void positions(uint64_t *restrict out, int64_t first, const td_block *block) {
  const size_t columns = block->columns;
  const uint64_t step = (uint64_t)block->column_stride;
  for (size_t row = 0; row < block->rows; row++, out += columns) {
    uint64_t next = (uint64_t)(first + (int64_t)row * block->row_stride);
    for (size_t i = 0; i < columns; i++, next += step) out[i] = next;
  }
}

static int progress(void *restrict out, const void *restrict a, const void *b, const void *c,
                    size_t count) {
  const uint64_t *at = a, step = *(const uint64_t *)b, start = *(const uint64_t *)c;
  if (step == 1)
    for (size_t i = 0; i < count; i++) ((uint64_t *)out)[i] = at[i] + start;
  else
    for (size_t i = 0; i < count; i++) ((uint64_t *)out)[i] = at[i] * step + start;
  return 0;
}

/* Each takes an array of words x and the scalars y and z. */
#define DEFINE_FROM_BITS(name, Result, Z, expression)                                       \
  static int name(void *restrict out, const void *restrict a, const void *b, const void *c, \
                  size_t count) {                                                           \
    const uint64_t *x = a, y = *(const uint64_t *)b;                                        \
    const Z z = *(const Z *)c;                                                              \
    for (size_t i = 0; i < count; i++) ((Result *)out)[i] = expression;                     \
    return 0;                                                                               \
  }

DEFINE_FROM_BITS(scale_top_bits, float, float, (float)(int32_t)(y < 64 ? x[i] >> y : 0) * z)
DEFINE_FROM_BITS(scale_masked_bits, float, float, (float)(int32_t)(x[i] & y) * z)
DEFINE_FROM_BITS(raise_top_bits, uint64_t, uint64_t, (y < 64 ? x[i] >> y : 0) + z)

static int scale_by_root(void *restrict out, const void *restrict a, const void *b,
                         const void *restrict c, size_t count) {
  const float *x = a, factor = *(const float *)b, *y = c;
  for (size_t i = 0; i < count; i++) ((float *)out)[i] = sqrtf(x[i] * factor) * y[i];
  return 0;
}

#ifdef __x86_64__
#include <immintrin.h>

/* Of the low halves of the lanes. */
TD_INLINE vector_u64 multiply(vector_u64 a, vector_u64 b) {
#if TD_VECTOR_BYTES == 64
  return (vector_u64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif TD_VECTOR_BYTES == 32
  return (vector_u64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#else
  return (vector_u64)_mm_mul_epu32((__m128i)a, (__m128i)b);
#endif
}

/* A round waits for its products, so several vectors take turns. */
enum { VECTORS = TD_VECTOR_BYTES == 16 ? 2 : 4, BATCH = VECTORS * LANES_u64 };

/* The halves of a block that are wanted. */
enum { LOW = 1, HIGH = 2 };

/* td_philox(), with each word in the low half of a lane. What the high half holds does not matter,
 * which a compiler cannot find out: it would shuffle the words together after each product. */
TD_INLINE void philox_batch(uint64_t *low, uint64_t *high, size_t i, const vector_u64 (*keys)[2],
                            uint64_t stream, const uint64_t *at, int halves) {
  vector_u64 x[VECTORS][4];
  TD_UNROLL for (int v = 0; v < VECTORS; v++) {
    x[v][0] = load_u64(at + i + v * LANES_u64), x[v][1] = x[v][0] >> 32;
    x[v][2] = splat_u64(stream), x[v][3] = splat_u64(stream >> 32);
  }
  _Pragma("GCC unroll 10") for (int round = 0; round < TD_PHILOX_ROUNDS; round++) {
    TD_UNROLL for (int v = 0; v < VECTORS; v++) {
      vector_u64 left = multiply(x[v][0], splat_u64(TD_PHILOX_FACTOR_0));
      vector_u64 right = multiply(x[v][2], splat_u64(TD_PHILOX_FACTOR_1));
      x[v][0] = right >> 32 ^ x[v][1] ^ keys[round][0], x[v][1] = right;
      x[v][2] = left >> 32 ^ x[v][3] ^ keys[round][1], x[v][3] = left;
    }
  }
  TD_UNROLL for (int v = 0; v < VECTORS; v++, i += LANES_u64) {
    if (halves & LOW) store_u64(low + i, (x[v][0] & UINT32_MAX) | x[v][1] << 32);
    if (halves & HIGH) store_u64(high + i, (x[v][2] & UINT32_MAX) | x[v][3] << 32);
  }
}

TD_INLINE int philox(uint64_t *low, uint64_t *high, const uint64_t *seed, const uint64_t *stream,
                     const uint64_t *at, size_t count, int halves) {
  const uint64_t which = *stream;
  vector_u64 keys[TD_PHILOX_ROUNDS][2], key0 = splat_u64(*seed), key1 = key0 >> 32;
  for (int round = 0; round < TD_PHILOX_ROUNDS; round++) {
    keys[round][0] = key0, key0 += TD_PHILOX_KEY_STEP_0;
    keys[round][1] = key1, key1 += TD_PHILOX_KEY_STEP_1;
  }
  size_t i = 0;
  for (; i + BATCH <= count; i += BATCH) philox_batch(low, high, i, keys, which, at, halves);
  for (; i < count; i++) {
    td_philox_block block = td_philox(*seed, which, at[i]);
    if (halves & LOW) low[i] = block.low;
    if (halves & HIGH) high[i] = block.high;
  }
  return 0;
}

static int philox_low(void *out, const void *a, const void *b, const void *c, size_t count) {
  return philox(out, out, a, b, c, count, LOW);
}

static int philox_high(void *out, const void *a, const void *b, const void *c, size_t count) {
  return philox(out, out, a, b, c, count, HIGH);
}

/* All the low halves, and then all the high ones. */
static int philox_blocks(void *out, const void *a, const void *b, const void *c, size_t count) {
  return philox(out, (uint64_t *)out + count, a, b, c, count, LOW | HIGH);
}

static int share_blocks(void *restrict out, const void *restrict a, const void *b, const void *c,
                        size_t count) {
  (void)c;
  const uint64_t *low = a, *high = low + count, span = *(const uint64_t *)b;
  size_t i = 0;
  /* A span of 32 bits takes four short products, of which each carries into the next. */
  for (; span - 1 < UINT32_MAX && i + LANES_u64 <= count; i += LANES_u64) {
    vector_u64 upper = load_u64(low + i), lower = load_u64(high + i), by = splat_u64(span);
    vector_u64 sum = multiply(lower >> 32, by) + (multiply(lower, by) >> 32);
    sum = multiply(upper, by) + (sum >> 32);
    store_u64((uint64_t *)out + i, (multiply(upper >> 32, by) + (sum >> 32)) >> 32);
  }
  for (; i < count; i++) ((uint64_t *)out)[i] = td_share_of_span(low[i], high[i], span);
  return 0;
}
#endif

#define WORD(operand) TD_SCALAR(operand, TD_U64)
#define PROGRESSION \
  TD_APPLY(add, TD_U64, TD_APPLY(mul, TD_U64, TD_ANY(0, TD_U64), WORD(1)), WORD(2))
#define BITS(op) TD_APPLY(op, TD_U64, TD_ANY(0, TD_U64), WORD(1))
#define SCALED(...) \
  TD_APPLY(mul, TD_F32, TD_CAST(TD_F32, TD_CAST(TD_I32, __VA_ARGS__)), TD_SCALAR(2, TD_F32))
#define ROOT TD_APPLY(sqrt, TD_F32, TD_APPLY(mul, TD_F32, TD_ANY(0, TD_F32), TD_SCALAR(1, TD_F32)))
#define DRAW(half) TD_APPLY(half, TD_U64, WORD(0), WORD(1), TD_ANY(2, TD_U64))

/* Parts of the formulas in kernels/program/creation.c. */
static const td_shortcut shortcuts[] = {
    TD_SHORTCUT(progress, PROGRESSION),
    TD_SHORTCUT(progress, TD_CAST(TD_I64, PROGRESSION)),
    TD_SHORTCUT(scale_top_bits, SCALED(BITS(bitwise_right_shift))),
    TD_SHORTCUT(scale_masked_bits, SCALED(BITS(bitwise_and))),
    TD_SHORTCUT(raise_top_bits,
                TD_CAST(TD_I64, TD_APPLY(add, TD_U64, BITS(bitwise_right_shift), WORD(2)))),
    TD_SHORTCUT(scale_by_root, TD_APPLY(mul, TD_F32, ROOT, TD_ANY(2, TD_F32))),
#ifdef __x86_64__
    /* These only keep the seed and the stream from being spread over a tile. */
    TD_SHORTCUT(philox_low, DRAW(philox_low)),
    TD_SHORTCUT(philox_high, DRAW(philox_high)),
    {share_blocks,
     {TD_APPLY(share_of_span, TD_U64, DRAW(philox_low), DRAW(philox_high), WORD(3))},
     philox_blocks},
#endif
};

TD_DEFINE_FILL(creation) {
  loops->positions = positions;
  td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts));
#ifdef __x86_64__
  loops->apply[TD_OP_philox_low][TD_U64] = philox_low;
  loops->apply[TD_OP_philox_high][TD_U64] = philox_high;
#endif
}
