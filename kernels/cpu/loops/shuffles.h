/* Packs some lanes of a vector of 256 bits, which no single instruction of AVX2 does. */
#ifndef TD_CPU_LOOPS_SHUFFLES_H
#define TD_CPU_LOOPS_SHUFFLES_H

#ifdef __AVX2__
#include <immintrin.h>
#include <pthread.h>

#include "kernels/base/portable.h"

static _Alignas(32) int32_t shuffles_of_4[256][8], shuffles_of_8[16][8];

static void make_shuffle(int32_t *shuffle, unsigned set, int words) {
  for (int i = 0, low = 0, high = 8; i < 8; i += words, set >>= 1) {
    int at = set & 1 ? (low += words) - words : (high -= words);
    for (int j = 0; j < words; j++) shuffle[at + j] = i + j;
  }
}

static void make_shuffles(void) {
  for (unsigned set = 0; set < 256; set++) make_shuffle(shuffles_of_4[set], set, 1);
  for (unsigned set = 0; set < 16; set++) make_shuffle(shuffles_of_8[set], set, 2);
}

/* A file that packs calls this as it fills its loops. */
static inline void prepare_shuffles(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_shuffles);
}

/* Puts a set of lanes of size bytes first, in order, and the others from the end back. */
TD_INLINE __m256i pack_lanes(__m256i x, unsigned set, size_t size) {
  const void *shuffle = size == 4 ? shuffles_of_4[set] : shuffles_of_8[set];
  return _mm256_permutevar8x32_epi32(x, _mm256_load_si256(shuffle));
}
#else
static inline void prepare_shuffles(void) {}
#endif

#endif
