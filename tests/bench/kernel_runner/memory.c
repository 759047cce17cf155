/* The plainest loops that read and copy memory, as the ceiling of a kernel that waits for it. The C
 * library's are no ceiling: below a large threshold its memcpy also reads what it overwrites. */
#include <stddef.h>
#include <stdint.h>

#ifdef __SSE2__
#include <emmintrin.h>
#define WIDEST __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST
#endif

#define EXPORT __attribute__((visibility("default")))

typedef long long block __attribute__((vector_size(16)));

WIDEST static uint64_t all_bits(const uint64_t *words, size_t count) {
  uint64_t bits = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++) bits |= words[i];
  return bits;
}

EXPORT void bench_read(uint64_t *out, const uint64_t *from, size_t bytes, int times) {
  while (times--) *(volatile uint64_t *)out = all_bits(from, bytes / sizeof *from);
}

EXPORT void bench_copy(block *out, const block *from, size_t bytes, int times) {
  while (times--) {
#ifdef __SSE2__
    for (size_t i = 0; i < bytes / sizeof *from; i++) _mm_stream_si128(out + i, from[i]);
    _mm_sfence();
#else
    __builtin_memcpy(out, from, bytes);
    __asm__ volatile("" ::: "memory");
#endif
  }
}
