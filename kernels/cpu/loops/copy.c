/* Moves elements between memory and tiles. */
#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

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

/* Reads down each column, since that is where the elements lie together. */
TD_INLINE void copy_columns(char *restrict out, const char *restrict first, const td_block *block,
                            size_t size) {
  td_block at = *block;
  for (size_t column = 0; column < at.columns; column++) {
    const char *from = first + (int64_t)column * at.column_stride;
    for (size_t i = 0; i < at.rows; i++)
      memcpy(out + (i * at.columns + column) * size, from + (int64_t)i * at.row_stride, size);
  }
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
  else if (block->rows >= 8 && block->row_stride == (int64_t)size)
    copy_columns(out, first, block, size);
  else
    copy_rows(out, first, block, columns, stride, size);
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
