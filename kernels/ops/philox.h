/* Random bits, as C and as CUDA (see kernels/base/portable.h). The generator is Philox4x32-10, from
 * Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011). Users rely
 * on every bit, as docs/random.md gives them. */
#ifndef TD_OPS_PHILOX_H
#define TD_OPS_PHILOX_H

#ifndef __CUDACC_RTC__
#include "kernels/base/portable.h"
#endif

#define TD_PHILOX_ROUNDS 10
#define TD_PHILOX_FACTOR_0 0xd2511f53u
#define TD_PHILOX_FACTOR_1 0xcd9e8d57u
#define TD_PHILOX_KEY_STEP_0 0x9e3779b9u
#define TD_PHILOX_KEY_STEP_1 0xbb67ae85u

typedef struct {
  uint64_t low, high;
} td_philox_block;

/* The key is the seed, and the counter is the position and then the stream. */
TD_INLINE td_philox_block td_philox(uint64_t seed, uint64_t stream, uint64_t position) {
  uint32_t key0 = (uint32_t)seed, key1 = (uint32_t)(seed >> 32);
  uint32_t x0 = (uint32_t)position, x1 = (uint32_t)(position >> 32);
  uint32_t x2 = (uint32_t)stream, x3 = (uint32_t)(stream >> 32);
  for (int i = 0; i < TD_PHILOX_ROUNDS; i++) {
    uint64_t left = (uint64_t)x0 * TD_PHILOX_FACTOR_0, right = (uint64_t)x2 * TD_PHILOX_FACTOR_1;
    x0 = (uint32_t)(right >> 32) ^ x1 ^ key0, x1 = (uint32_t)right;
    x2 = (uint32_t)(left >> 32) ^ x3 ^ key1, x3 = (uint32_t)left;
    key0 += TD_PHILOX_KEY_STEP_0, key1 += TD_PHILOX_KEY_STEP_1;
  }
  td_philox_block block = {(uint64_t)x1 << 32 | x0, (uint64_t)x3 << 32 | x2};
  return block;
}

TD_INLINE uint64_t td_product_high(uint64_t a, uint64_t b) {
#ifdef __CUDACC_RTC__
  return __umul64hi(a, b);
#else
  return (uint64_t)((unsigned __int128)a * b >> 64);
#endif
}

/* span times the fraction whose 128 bits are upper and then lower, rounded down. A span of 0 stands
 * for 2^64. */
TD_INLINE uint64_t td_share_of_span(uint64_t upper, uint64_t lower, uint64_t span) {
  uint64_t middle = upper * span, carry = middle + td_product_high(lower, span) < middle;
  return span ? td_product_high(upper, span) + carry : upper;
}

#endif
