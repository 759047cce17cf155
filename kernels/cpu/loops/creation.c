/* Positions, and random bits. */
#include <string.h>

#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"
#include "kernels/ops/philox.h"

static void positions(uint64_t *restrict out, int64_t first, const td_block *block) {
  const size_t columns = block->columns;
  const uint64_t step = (uint64_t)block->column_stride;
  for (size_t row = 0; row < block->rows; row++, out += columns) {
    uint64_t next = (uint64_t)(first + (int64_t)row * block->row_stride);
    for (size_t i = 0; i < columns; i++, next += step) out[i] = next;
  }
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
enum { VECTORS = TD_VECTOR_BYTES == 64 ? 4 : 2, BATCH = VECTORS * LANES_u64 };

/* td_philox(), with each word in the low half of a lane. What the high half holds does not matter,
 * which a compiler cannot find out: it would shuffle the words together after each product. */
TD_INLINE void philox_batch(uint64_t *out, const vector_u64 (*keys)[2], uint64_t stream,
                            const uint64_t *at, int first_word) {
  vector_u64 x[VECTORS][4];
  TD_UNROLL for (int v = 0; v < VECTORS; v++) {
    x[v][0] = load_u64(at + v * LANES_u64), x[v][1] = x[v][0] >> 32;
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
  TD_UNROLL for (int v = 0; v < VECTORS; v++)
      store_u64(out + v * LANES_u64, (x[v][first_word] & UINT32_MAX) | x[v][first_word + 1] << 32);
}

TD_INLINE int philox(uint64_t *out, const uint64_t *seed, const uint64_t *stream,
                     const uint64_t *at, size_t count, int first_word) {
  vector_u64 keys[TD_PHILOX_ROUNDS][2], key0 = splat_u64(*seed), key1 = key0 >> 32;
  for (int round = 0; round < TD_PHILOX_ROUNDS; round++) {
    keys[round][0] = key0, key0 += TD_PHILOX_KEY_STEP_0;
    keys[round][1] = key1, key1 += TD_PHILOX_KEY_STEP_1;
  }
  size_t i = 0;
  for (; i + BATCH <= count; i += BATCH) philox_batch(out + i, keys, *stream, at + i, first_word);
  for (; i < count; i++) {
    td_philox_block block = td_philox(*seed, *stream, at[i]);
    out[i] = first_word ? block.high : block.low;
  }
  return 0;
}

static int philox_low(void *out, const void *a, const void *b, const void *c, size_t count) {
  return philox(out, a, b, c, count, 0);
}

static int philox_high(void *out, const void *a, const void *b, const void *c, size_t count) {
  return philox(out, a, b, c, count, 2);
}
#endif

TD_DEFINE_FILL(creation) {
  loops->positions = positions;
#ifdef __x86_64__
  loops->apply[TD_OP_philox_low][TD_U64] = philox_low;
  loops->apply[TD_OP_philox_high][TD_U64] = philox_high;
#endif
}
