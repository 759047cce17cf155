/* A bitonic network that sorts 8 or 16 vectors of codes. While it works the codes ascend down each
 * lane first, so that most comparisons are between whole vectors. A word is 4 bytes, and a code has
 * one or two. */
#ifndef TD_CPU_LOOPS_NETWORK_H
#define TD_CPU_LOOPS_NETWORK_H

#include "kernels/base/portable.h"

#ifdef __AVX2__
#include <immintrin.h>
enum { WORDS = 8 };
#define EACH_WORD(f, n) f(0, n), f(1, n), f(2, n), f(3, n), f(4, n), f(5, n), f(6, n), f(7, n)
#else
enum { WORDS = 4 };
#define EACH_WORD(f, n) f(0, n), f(1, n), f(2, n), f(3, n)
#endif

enum { FEW_ROWS = 8, MOST_ROWS = 16 };

typedef int32_t vector __attribute__((vector_size(4 * WORDS)));
typedef int64_t wide_vector __attribute__((vector_size(4 * WORDS)));

/* Unrolled with a sanitizer's checks, the network would take minutes to compile. */
#ifdef TD_SANITIZED
#define STAGE static __attribute__((noinline))
#define EACH_ROW(r, rows) for (int r = 0; r < (rows); r++)
#else
#define STAGE TD_INLINE
#define EACH_ROW(r, rows) _Pragma("GCC unroll 16") for (int r = 0; r < (rows); r++)
#endif

#define SHUFFLE(a, b, f, n) __builtin_shufflevector(a, b, EACH_WORD(f, (n) % WORDS))
#define FLIPPED(i, n) ((i) ^ (n))
#define BLENDED(i, n) ((i) & (n) ? (i) + WORDS : (i))
#define LOWER(i, n) ((i) & (n) ? ((i) ^ (n)) + WORDS : (i))
#define UPPER(i, n) ((i) & (n) ? (i) + WORDS : (i) ^ (n))

/* Word i goes to i ^ bits. */
TD_INLINE vector flip(vector x, int bits) {
  switch (bits) {
    case 1: return SHUFFLE(x, x, FLIPPED, 1);
    case 2: return SHUFFLE(x, x, FLIPPED, 2);
    case 3: return SHUFFLE(x, x, FLIPPED, 3);
    case 6: return SHUFFLE(x, x, FLIPPED, 6);
    default: return SHUFFLE(x, x, FLIPPED, 7);
  }
}

/* The words whose number has the bit come from b. */
TD_INLINE vector blend(vector a, vector b, int bit) {
  return bit == 1   ? SHUFFLE(a, b, BLENDED, 1)
         : bit == 2 ? SHUFFLE(a, b, BLENDED, 2)
                    : SHUFFLE(a, b, BLENDED, 4);
}

/* Swaps the words of a that have the bit with those of b that lack it. */
TD_INLINE void trade(vector *a, vector *b, int bit) {
  vector x = *a, y = *b;
  if (bit == 1) *a = blend(x, flip(y, 1), 1), *b = blend(flip(x, 1), y, 1);
  if (bit == 2) *a = SHUFFLE(x, y, LOWER, 2), *b = SHUFFLE(x, y, UPPER, 2);
  if (bit == 4) *a = SHUFFLE(x, y, LOWER, 4), *b = SHUFFLE(x, y, UPPER, 4);
}

TD_INLINE vector is_below(vector a, vector b, int words) {
  return words == 1 ? a < b : (vector)((wide_vector)a < (wide_vector)b);
}

TD_INLINE void order(vector *low, vector *high, int words) {
  vector a = *low, b = *high;
#ifdef __AVX2__
  if (words == 1) {
    *low = (vector)_mm256_min_epi32((__m256i)a, (__m256i)b);
    *high = (vector)_mm256_max_epi32((__m256i)a, (__m256i)b);
    return;
  }
#endif
  vector change = (a ^ b) & is_below(b, a, words);
  *low = a ^ change, *high = b ^ change;
}

/* Orders each row with the one whose number differs in these bits, if there is one. */
STAGE void order_rows(vector *v, int rows, int bits, int words) {
  EACH_ROW(r, rows) if (bits < rows && r < (r ^ bits)) order(&v[r], &v[r ^ bits], words);
}

/* Sorts runs of so many rows, each of which is bitonic. */
STAGE void settle_rows(vector *v, int rows, int run, int words) {
  if (run > 8) order_rows(v, rows, 8, words);
  if (run > 4) order_rows(v, rows, 4, words);
  if (run > 2) order_rows(v, rows, 2, words);
  if (run > 1) order_rows(v, rows, 1, words);
}

/* Merges sorted runs of so many rows in pairs. */
STAGE void merge_rows(vector *v, int rows, int run, int words) {
  if (run >= rows) return;
  order_rows(v, rows, 2 * run - 1, words);
  settle_rows(v, rows, run, words);
}

STAGE void order_lanes(vector *a, vector *b, int bit, int words) {
  if (bit < words) return;
  trade(a, b, bit);
  order(a, b, words);
  trade(a, b, bit);
}

/* The same for runs that take all the rows of so many words. */
STAGE void merge_lanes(vector *v, int rows, int run, int words) {
  if (run < words || run >= WORDS) return;
  EACH_ROW(r, rows / 2) {
    vector *a = &v[r], *b = &v[rows - 1 - r], low = *a, high = flip(*b, 2 * run - words);
    order(&low, &high, words);
    *a = blend(low, high, run);
    *b = flip(blend(high, low, run), 2 * run - words);
    order_lanes(a, b, run / 2, words);
    order_lanes(a, b, run / 4, words);
  }
  settle_rows(v, rows, rows, words);
}

/* A step of transposing each square of codes. */
STAGE void trade_rows(vector *v, int rows, int bit, int words) {
  if (bit < words || bit >= WORDS) return;
  EACH_ROW(r, rows) if (!(r & bit / words)) trade(&v[r], &v[r | bit / words], bit);
}

STAGE void sort_vectors(char *codes, int rows, int words) {
  vector v[MOST_ROWS];
  EACH_ROW(r, rows) memcpy(&v[r], codes + r * sizeof *v, sizeof *v);
  merge_rows(v, rows, 1, words);
  merge_rows(v, rows, 2, words);
  merge_rows(v, rows, 4, words);
  merge_rows(v, rows, 8, words);
  merge_lanes(v, rows, 1, words);
  merge_lanes(v, rows, 2, words);
  merge_lanes(v, rows, 4, words);
  trade_rows(v, rows, 1, words);
  trade_rows(v, rows, 2, words);
  trade_rows(v, rows, 4, words);
  int lanes = WORDS / words;
  EACH_ROW(r, rows)
  memcpy(codes + (r % lanes * (rows / lanes) + r / lanes) * sizeof *v, &v[r], sizeof *v);
}

#endif
