/* Moves elements between memory and tiles. */
#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#define UNROLLED _Pragma("GCC unroll 16")

/* Inlined with constants for size and maybe columns and column_stride, so that each case is a loop
 * of plain moves. */
TD_INLINE void copy_rows(char *restrict out, const char *restrict first, const td_block *block,
                         size_t columns, int64_t column_stride, size_t size) {
  size_t rows = block->rows;
  int64_t row_stride = block->row_stride;
  for (size_t row = 0; row < rows; row++) {
    const char *from = first + (int64_t)row * row_stride;
    for (size_t i = 0; i < columns; i++)
      memcpy(out + (row * columns + i) * size, from + (int64_t)i * column_stride, size);
  }
}

#ifdef __AVX2__
#define HAS_SQUARES(size) ((size) < 16)

TD_INLINE __m256i interleave(__m256i a, __m256i b, bool high, size_t size) {
  switch (size) {
    case 1: return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
    case 2: return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
    case 4: return high ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
    default: return high ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
  }
}

/* Transposes two squares whose sides are 16 bytes, one in each half of the vectors. */
TD_INLINE void transpose_squares(char *out, size_t out_pitch, const char *from, int64_t pitch,
                                 size_t size) {
  const int side = (int)(16 / size);
  __m256i x[16], y[16];
  UNROLLED for (int i = 0; i < side; i++) x[i] = _mm256_loadu2_m128i(
      (const void *)(from + (side + i) * pitch), (const void *)(from + i * pitch));
  UNROLLED for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
    UNROLLED for (int i = 0; i < side; i++) y[i] =
        interleave(x[i / 2], x[(side + i) / 2], i % 2, size);
    UNROLLED for (int i = 0; i < side; i++) x[i] = y[i];
  }
  UNROLLED for (int i = 0; i < side; i++)
      _mm256_storeu_si256((void *)(out + (size_t)i * out_pitch), x[i]);
}
#else
#define HAS_SQUARES(size) ((size) == 4)

typedef uint32_t four __attribute__((vector_size(16)));
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (four){__VA_ARGS__})
#endif

/* The same, one after the other, for elements of 4 bytes alone. */
TD_INLINE void transpose_squares(char *out, size_t out_pitch, const char *from, int64_t pitch,
                                 size_t size) {
  UNROLLED for (int square = 0; square < 2; square++, out += 4 * size, from += 4 * pitch) {
    four x[4], y[4];
    UNROLLED for (int i = 0; i < 4; i++) memcpy(&x[i], from + i * pitch, sizeof x[i]);
    UNROLLED for (int round = 0; round < 2; round++) {
      y[0] = SHUFFLE(x[0], x[2], 0, 4, 1, 5), y[1] = SHUFFLE(x[0], x[2], 2, 6, 3, 7);
      y[2] = SHUFFLE(x[1], x[3], 0, 4, 1, 5), y[3] = SHUFFLE(x[1], x[3], 2, 6, 3, 7);
      UNROLLED for (int i = 0; i < 4; i++) x[i] = y[i];
    }
    UNROLLED for (int i = 0; i < 4; i++) memcpy(out + (size_t)i * out_pitch, &x[i], sizeof x[i]);
  }
}
#endif

/* Reads down each column, since that is where the elements lie together. Columns are too short for
 * the processor to foresee, so those that come next are asked for. The block holds at least one
 * pair of squares, and the last of each direction overlaps the one before it. */
TD_INLINE void copy_squares(char *restrict out, const char *restrict first, const td_block *block,
                            size_t size) {
  enum { AHEAD = 16, FAR_APART = 1024 };
  td_block at = *block;
  size_t side = 16 / size, last_bytes = (at.rows - side) * size;
  bool asks = at.column_stride >= FAR_APART && at.columns > AHEAD;
  for (size_t column = 0; column < at.columns; column += 2 * side) {
    column = TD_MIN(column, at.columns - 2 * side);
    const char *from = first + (int64_t)column * at.column_stride;
    for (size_t done = 0; done < at.rows * size; done += 16) {
      if (asks && done % TD_CACHE_LINE == 0)
        for (size_t i = 0; i < 2 * side; i++)
          __builtin_prefetch(
              (const void *)((uintptr_t)from + done + (i + AHEAD) * (uintptr_t)at.column_stride), 0,
              2);
      done = TD_MIN(done, last_bytes);
      transpose_squares(out + column * size + done * at.columns, at.columns * size, from + done,
                        at.column_stride, size);
    }
  }
}

TD_INLINE void copy_line(char *restrict out, int64_t out_stride, const char *restrict from,
                         int64_t stride, size_t count, size_t size) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < (int64_t)count; i++)
    memcpy(out + i * out_stride, from + i * stride, size);
}

/* For a block whose rows' elements lie apart. */
TD_INLINE void copy_apart(char *out, const char *first, const td_block *block, size_t size) {
  td_block at = *block;
  int64_t step = (int64_t)size, pitch = (int64_t)at.columns * step;
  bool transposes = at.row_stride == step;
  if (transposes && HAS_SQUARES(size) && at.rows >= 16 / size && at.columns >= 32 / size)
    copy_squares(out, first, block, size);
  else if (transposes && at.rows >= 8)
    for (int64_t i = 0; i < (int64_t)at.columns; i++)
      copy_line(out + i * step, pitch, first + i * at.column_stride, step, at.rows, size);
  else
    for (int64_t i = 0; i < (int64_t)at.rows; i++)
      copy_line(out + i * pitch, step, first + i * at.row_stride, at.column_stride, at.columns,
                size);
}

TD_INLINE void gather_sized(char *out, const char *first, const td_block *block, size_t size) {
  int64_t stride = block->column_stride;
  size_t columns = block->columns;
  if (columns == 2)
    copy_rows(out, first, block, 2, stride, size);
  else if (columns == 3)
    copy_rows(out, first, block, 3, stride, size);
  else if (columns == 4)
    copy_rows(out, first, block, 4, stride, size);
  else if (stride == 0)
    copy_rows(out, first, block, columns, 0, size);
  else if (stride == (int64_t)size)
    copy_rows(out, first, block, columns, (int64_t)size, size);
  else if (stride == -(int64_t)size)
    copy_rows(out, first, block, columns, -(int64_t)size, size);
  else if (stride == 2 * (int64_t)size)
    copy_rows(out, first, block, columns, 2 * (int64_t)size, size);
  else
    copy_apart(out, first, block, size);
}

static void gather(void *out, const char *first, const td_block *block, size_t size) {
  /* Rows that are all the same are gathered once, and then doubled. */
  td_block distinct = *block;
  if (block->row_stride == 0) distinct.rows = 1;
  switch (size) {
    case 1: gather_sized(out, first, &distinct, 1); break;
    case 2: gather_sized(out, first, &distinct, 2); break;
    case 4: gather_sized(out, first, &distinct, 4); break;
    case 8: gather_sized(out, first, &distinct, 8); break;
    default: gather_sized(out, first, &distinct, 16); break;
  }
  size_t bytes = block->rows * block->columns * size;
  for (size_t done = distinct.rows * block->columns * size; done < bytes; done *= 2)
    memcpy((char *)out + done, out, TD_MIN(done, bytes - done));
}

static void stream(void *out, const void *from, size_t bytes) {
  size_t i = 0;
#if defined(__AVX512F__)
  for (; (uintptr_t)out % 64 == 0 && i + 64 <= bytes; i += 64)
    _mm512_stream_si512((void *)((char *)out + i), _mm512_loadu_si512((const char *)from + i));
#elif defined(__AVX2__)
  for (; (uintptr_t)out % 32 == 0 && i + 32 <= bytes; i += 32)
    _mm256_stream_si256((void *)((char *)out + i),
                        _mm256_loadu_si256((const void *)((const char *)from + i)));
#elif defined(__SSE2__)
  for (; (uintptr_t)out % 16 == 0 && i + 16 <= bytes; i += 16)
    _mm_stream_si128((void *)((char *)out + i),
                     _mm_loadu_si128((const void *)((const char *)from + i)));
#endif
  if (i < bytes) memcpy((char *)out + i, (const char *)from + i, bytes - i);
}

static void stream_end(void) {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

TD_DEFINE_FILL(copy) {
  loops->gather = gather;
  loops->stream = stream;
  loops->stream_end = stream_end;
}
