/* Quicksort of codes, with no branch that depends on a single one. Short parts go to a network. */
#include "kernels/cpu/keys.h"
#include "kernels/cpu/loops/network.h"
#include "kernels/cpu/loops/shuffles.h"
#include "kernels/cpu/short_copy.h"

enum { HANDFUL = 6 };

/* In bytes. */
enum { VECTOR = sizeof(vector), BLOCK = 512, WINDOW = MOST_ROWS * VECTOR };

/* A partition writes from both ends of this inwards. */
typedef struct {
  char *low, *high;
} gap;

TD_INLINE void put_code(char *out, int64_t code, size_t size) {
  int32_t narrow = (int32_t)code;
  memcpy(out, size == 4 ? (void *)&narrow : &code, size);
}

TD_INLINE void deal_code(gap *to, const char *from, int64_t pivot, size_t size) {
  int64_t code = td_code_at(from, 0, size);
  size_t below = (code < pivot) * size;
  put_code(to->low, code, size);
  put_code(to->high - size, code, size);
  to->low += below, to->high -= size - below;
}

#ifdef __AVX2__
/* Deals the first bytes of a vector. It writes a whole one at each end of the gap, so those must
 * lie apart or be the same. */
TD_INLINE void deal_vector(gap *to, const char *from, size_t bytes, int64_t pivot, size_t size) {
  __m256i x = _mm256_loadu_si256((const void *)from);
  unsigned set = size == 4 ? (unsigned)_mm256_movemask_ps((__m256)((vector)x < (int32_t)pivot))
                           : (unsigned)_mm256_movemask_pd((__m256d)((wide_vector)x < pivot));
  if (bytes < VECTOR) set &= (1u << bytes / size) - 1;
  x = pack_lanes(x, set, size);
  _mm256_storeu_si256((void *)to->low, x);
  _mm256_storeu_si256((void *)(to->high - VECTOR), x);
  int64_t below = __builtin_popcountll(set) * (int64_t)size;
  to->low += below, to->high += below - (int64_t)bytes;
}
#define STEP(size) VECTOR
#else
TD_INLINE void deal_vector(gap *to, const char *from, size_t bytes, int64_t pivot, size_t size) {
  if (bytes) deal_code(to, from, pivot, size);
}
#define STEP(size) (size)
#endif

TD_INLINE void deal(gap *to, const char *from, int64_t step, size_t bytes, int64_t pivot,
                    size_t size) {
#pragma GCC unroll 4
  for (size_t i = 0; i < bytes / STEP(size); i++, from += step)
    deal_vector(to, from, STEP(size), pivot, size);
}

/* A block from each end is held aside. The next is always read from the end that has less room, so
 * that the other has room for all of it. */
TD_INLINE int64_t partition_sized(char *codes, int64_t count, int64_t pivot, size_t size) {
  _Alignas(VECTOR) char held[2 * BLOCK + VECTOR];
  const int64_t step = STEP(size);
  size_t bytes = (size_t)count * size, odd = bytes % STEP(size);
  gap to = {codes, codes + bytes};
  if (bytes < 2 * BLOCK + odd) {
    copy_short(held, codes, bytes);
  } else {
    gap unread = {to.low + BLOCK, to.high - BLOCK - odd};
    copy_short(held, codes, BLOCK);
    copy_short(held + BLOCK, unread.high, BLOCK + odd);
    bytes = 2 * BLOCK + odd;
    while (unread.low < unread.high) {
      size_t block = TD_MIN((size_t)(unread.high - unread.low), BLOCK);
      bool at_front = unread.low - to.low <= to.high - unread.high;
      deal(&to, at_front ? unread.low : unread.high - step, at_front ? step : -step, block, pivot,
           size);
      unread.low += at_front ? block : 0;
      unread.high -= at_front ? 0 : block;
    }
  }
  if (bytes < 2 * VECTOR) {
    for (size_t at = 0; at < bytes; at += size) deal_code(&to, held + at, pivot, size);
  } else {
    deal_vector(&to, held + bytes - odd, odd, pivot, size);
    deal(&to, held, step, bytes - odd, pivot, size);
  }
  return (to.low - codes) / (int64_t)size;
}

static __attribute__((noinline)) int64_t partition(void *codes, size_t size, int64_t count,
                                                   int64_t pivot) {
  return size == 4 ? partition_sized(codes, count, pivot, 4)
                   : partition_sized(codes, count, pivot, 8);
}

static __attribute__((noinline)) void sort_window(char *codes, size_t size, size_t bytes) {
  if (bytes == WINDOW)
    size == 4 ? sort_vectors(codes, MOST_ROWS, 1) : sort_vectors(codes, MOST_ROWS, 2);
  else
    size == 4 ? sort_vectors(codes, FEW_ROWS, 1) : sort_vectors(codes, FEW_ROWS, 2);
}

static size_t window_for(size_t bytes) { return bytes > WINDOW / 2 ? WINDOW : WINDOW / 2; }

/* By insertion, in which each code passes all those before it. */
TD_INLINE void sort_handful(char *codes, int64_t count, size_t size) {
  for (int64_t i = 1; i < count; i++) {
    int64_t next = td_code_at(codes, i, size);
    for (int64_t j = 0; j < i; j++) {
      int64_t code = td_code_at(codes, j, size), change = (code ^ next) & -(int64_t)(next < code);
      put_code(codes + (size_t)j * size, code ^ change, size);
      next ^= change;
    }
    put_code(codes + (size_t)i * size, next, size);
  }
}

static void sort_few(char *codes, size_t size, size_t bytes) {
  size_t window = window_for(bytes);
  if (bytes == window) {
    sort_window(codes, size, window);
    return;
  }
  vector padded[MOST_ROWS];
  vector highest = size == 4 ? (vector){0} + INT32_MAX : (vector)((wide_vector){0} + INT64_MAX);
  EACH_ROW(r, MOST_ROWS) padded[r] = highest;
  copy_short((char *)padded, codes, bytes);
  sort_window((char *)padded, size, window);
  copy_short(codes, (char *)padded, bytes);
}

typedef struct {
  char *codes;
  size_t size;
  int64_t count, keep;
  int64_t first, end; /* Neighbouring short parts that wait for the network. */
  int64_t dealt;
} sorter;

/* The window may cover more than what waits. Parts are in order already, so sorting some of another
 * leaves each with the codes that it had. */
static void flush(const sorter *s) {
  if (s->end - s->first < 2) return;
  size_t window = window_for((size_t)(s->end - s->first) * s->size);
  size_t at = TD_MIN((size_t)s->first * s->size, (size_t)s->count * s->size - window);
  sort_window(s->codes + at, s->size, window);
}

TD_INLINE int64_t median(int64_t a, int64_t b, int64_t c) {
  int64_t low = TD_MIN(a, b), high = TD_MAX(a, b), capped = TD_MIN(high, c);
  return TD_MAX(low, capped);
}

/* Near the middle, or near the bottom if only a few are wanted. */
TD_INLINE int64_t sample(const char *codes, int64_t count, int64_t wanted, size_t size) {
  int64_t x[9], step = count / 9;
  EACH_ROW(i, 9) x[i] = td_code_at(codes, step / 2 + i * step, size);
  if (wanted > count / 32)
    return median(median(x[0], x[3], x[6]), median(x[1], x[4], x[7]), median(x[2], x[5], x[8]));
  EACH_ROW(i, 9) x[0] = TD_MIN(x[0], x[i]);
  return x[0];
}

/* The codes lie within range. After a sample that split off little, the next pivot halves that
 * range, which bounds the depth and the time whatever the codes are. The lowest code may be split
 * off once before that, since most of the part is likely to have it. */
static void sort_part(sorter *s, int64_t first, int64_t end, td_key_range range, int stalls) {
  while (first < s->keep && range.lowest < range.highest) {
    int64_t count = end - first;
    if ((size_t)count * s->size <= WINDOW) {
      if ((size_t)(end - s->first) * s->size > WINDOW) flush(s), s->first = first;
      s->end = end;
      return;
    }
    char *codes = s->codes + (size_t)first * s->size;
    int64_t pivot = s->size == 4 ? sample(codes, count, s->keep - first, 4)
                                 : sample(codes, count, s->keep - first, 8);
    bool halves = stalls > (pivot == range.lowest);
    if (halves) pivot = range.highest - (int64_t)(td_key_span(range) / 2);
    pivot += pivot == range.lowest;
    int64_t below = partition(codes, s->size, count, pivot), most = count - count / 8;
    s->dealt += count;
    stalls = halves ? 0 : stalls + 1;
    sort_part(s, first, first + below, (td_key_range){range.lowest, pivot - 1},
              below > most ? stalls : 0);
    first += below, range.lowest = pivot;
    stalls = count - below > most ? stalls : 0;
  }
}

static int64_t sort(void *codes, size_t size, int64_t count, int64_t keep) {
  if (count <= HANDFUL) {
    size == 4 ? sort_handful(codes, count, 4) : sort_handful(codes, count, 8);
    return 0;
  }
  if ((size_t)count * size <= WINDOW) {
    sort_few(codes, size, (size_t)count * size);
    return 0;
  }
  sorter s = {codes, size, count, keep, 0, 0, 0};
  sort_part(&s, 0, count, td_code_range(size), 0);
  flush(&s);
  return s.dealt;
}

TD_DEFINE_FILL(quicksort) {
  prepare_shuffles();
  static const td_code_loops table = {partition, sort};
  loops->codes = &table;
}
