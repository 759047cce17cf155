/* Packs what a mask picks. The mask is turned into bits, 64 at a time, so that no branch depends on
 * a single element. */
#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/shuffles.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

enum { BLOCK = 64 };

/* Of the next block, or of as many bytes as are left. */
TD_INLINE uint64_t bits_of(const uint8_t *mask, int64_t left) {
  uint64_t bits = 0;
  int64_t i = 0;
#ifdef __AVX512BW__
  if (left >= BLOCK) return _mm512_test_epi8_mask(_mm512_loadu_si512(mask), _mm512_set1_epi8(-1));
#endif
#ifdef __SSE2__
  for (; i < BLOCK && i + 16 <= left; i += 16) {
    __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(mask + i)), (__m128i){0});
    bits |= (uint64_t)(_mm_movemask_epi8(zeros) ^ 0xffff) << i;
  }
#endif
  for (; i < TD_MIN(left, BLOCK); i++) bits |= (uint64_t)(mask[i] != 0) << i;
  return bits;
}

static int64_t count_true(const uint8_t *mask, int64_t count) {
  int64_t total = 0;
  for (int64_t at = 0; at < count; at += BLOCK)
    total += __builtin_popcountll(bits_of(mask + at, count - at));
  return total;
}

#ifdef __AVX512F__
/* Some processors are slow to compress straight to memory, so that is done in the register. */
TD_INLINE char *put_picked(char *out, __m512i x, unsigned bits, size_t size) {
  int count = __builtin_popcount(bits);
  unsigned front = (1u << count) - 1;
  if (size == 4)
    _mm512_mask_storeu_epi32(out, (__mmask16)front,
                             _mm512_maskz_compress_epi32((__mmask16)bits, x));
  else
    _mm512_mask_storeu_epi64(out, (__mmask8)front, _mm512_maskz_compress_epi64((__mmask8)bits, x));
  return out + (size_t)count * size;
}

/* With fewer, going from bit to bit is faster. */
TD_INLINE bool suits_vectors(uint64_t bits, int64_t left) {
  return left >= BLOCK && __builtin_popcountll(bits) > 6;
}
#elif defined(__AVX2__)
/* It writes a whole vector, whose end later elements must cover. */
TD_INLINE char *put_picked(char *out, __m256i x, unsigned bits, size_t size) {
  _mm256_storeu_si256((void *)out, pack_lanes(x, bits, size));
  return out + (size_t)__builtin_popcount(bits) * size;
}

/* So it suits only the blocks before this, which have a vector's worth after them. */
static int64_t covered_end(const uint8_t *mask, int64_t count) {
  int64_t at = count - count % BLOCK;
  if (!at) return 0;
  int after = __builtin_popcountll(bits_of(mask + at, count - at));
  for (; at && after < 8; at -= BLOCK)
    after += __builtin_popcountll(bits_of(mask + at - BLOCK, BLOCK));
  return at;
}
#define PACKS_BY_SHUFFLES
#endif

TD_INLINE char *pack(char *out, const char *rows, const uint8_t *mask, int64_t count, size_t size) {
#ifdef PACKS_BY_SHUFFLES
  int64_t covered = size == 4 || size == 8 ? covered_end(mask, count) : 0;
#endif
  for (int64_t at = 0; at < count; at += BLOCK) {
    const char *from = rows + (size_t)at * size;
    uint64_t bits = bits_of(mask + at, count - at);
    if (bits == UINT64_MAX) {
      out = (char *)memcpy(out, from, BLOCK * size) + BLOCK * size;
      continue;
    }
#ifdef __AVX512F__
    if ((size == 4 || size == 8) && suits_vectors(bits, count - at)) {
      size_t lanes = sizeof(__m512i) / size;
      for (size_t i = 0; i < BLOCK; i += lanes)
        out = put_picked(out, _mm512_loadu_si512(from + i * size),
                         (unsigned)(bits >> i) & ((1u << lanes) - 1), size);
      continue;
    }
#elif defined(PACKS_BY_SHUFFLES)
    if (at < covered && (size_t)__builtin_popcountll(bits) > 2 * size) {
      size_t lanes = sizeof(__m256i) / size;
      for (size_t i = 0; i < BLOCK; i += lanes)
        out = put_picked(out, _mm256_loadu_si256((const void *)(from + i * size)),
                         (unsigned)(bits >> i) & ((1u << lanes) - 1), size);
      continue;
    }
#endif
    for (; bits; bits &= bits - 1, out += size)
      memcpy(out, from + (size_t)__builtin_ctzll(bits) * size, size);
  }
  return out;
}

static int64_t pack_rows(char *out, const char *rows, const uint8_t *mask, int64_t count,
                         int64_t bytes) {
  switch (bytes) {
    case 1: return pack(out, rows, mask, count, 1) - out;
    case 2: return (pack(out, rows, mask, count, 2) - out) / 2;
    case 4: return (pack(out, rows, mask, count, 4) - out) / 4;
    case 8: return (pack(out, rows, mask, count, 8) - out) / 8;
    case 16: return (pack(out, rows, mask, count, 16) - out) / 16;
    default: return (pack(out, rows, mask, count, (size_t)bytes) - out) / bytes;
  }
}

static int64_t list_positions(int64_t *out, int64_t first, const uint8_t *mask, int64_t count) {
  int64_t *next = out;
#ifdef PACKS_BY_SHUFFLES
  int64_t covered = covered_end(mask, count);
#endif
  for (int64_t at = 0; at < count; at += BLOCK) {
    uint64_t bits = bits_of(mask + at, count - at);
#ifdef __AVX512F__
    if (suits_vectors(bits, count - at)) {
      __m512i positions = (__m512i){0, 1, 2, 3, 4, 5, 6, 7} + (first + at);
      for (int i = 0; i < BLOCK; i += 8, positions += 8)
        next = (int64_t *)put_picked((char *)next, positions, bits >> i & 0xff, sizeof *next);
      continue;
    }
#elif defined(PACKS_BY_SHUFFLES)
    if (at < covered && __builtin_popcountll(bits) > 12) {
      __m256i positions = (__m256i){0, 1, 2, 3} + (first + at);
      for (int i = 0; i < BLOCK; i += 4, positions += 4)
        next = (int64_t *)put_picked((char *)next, positions, bits >> i & 0xf, sizeof *next);
      continue;
    }
#endif
    for (; bits; bits &= bits - 1) *next++ = first + at + __builtin_ctzll(bits);
  }
  return next - out;
}

TD_DEFINE_FILL(filter) {
  prepare_shuffles();
  loops->filter = (td_filter_loops){count_true, pack_rows, list_positions};
}
