/* The tiles of matrix products and convolutions. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"

/* Vectors in a row of a tile. Its sums, a row of b and an element of a fill the registers. */
#if defined(__AVX512F__) || defined(__aarch64__)
enum { VECTORS = 4 };
#else
enum { VECTORS = 2 };
#endif

/* rows and vectors are constants. Where the tile has fewer rows, its last is computed again. */
#define DEFINE_PRODUCT(s, T)                                                           \
  TD_INLINE void multiply_sized_##s(const td_multiply *tile, int rows, int vectors) {  \
    vector_##s sums[TD_PRODUCT_ROWS][VECTORS];                                         \
    const T *a[TD_PRODUCT_ROWS], *b = (const T *)tile->b;                              \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                         \
      a[i] = (const T *)tile->a[TD_MIN(i, tile->rows - 1)];                            \
      TD_UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = (vector_##s){0};        \
    }                                                                                  \
    int64_t depth = tile->depth, pitch = tile->b_pitch;                                \
    uintptr_t ahead = (uintptr_t)tile->ahead;                                          \
    for (int64_t k = 0; k < depth; k++, ahead += TD_CACHE_LINE) {                      \
      vector_##s row[VECTORS];                                                         \
      __builtin_prefetch((const void *)ahead, 0, 2);                                   \
      TD_UNROLL for (int j = 0; j < vectors; j++) row[j] =                             \
          load_##s(b + k * pitch + j * LANES_##s);                                     \
      TD_UNROLL for (int i = 0; i < rows; i++) {                                       \
        vector_##s x = splat_##s(a[i][k]);                                             \
        TD_UNROLL for (int j = 0; j < vectors; j++) sums[i][j] =                       \
            TD_FMA_##s(x, row[j], sums[i][j]);                                         \
      }                                                                                \
    }                                                                                  \
    td_multiply to = *tile;                                                            \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                         \
      if (i >= to.rows) break;                                                         \
      T *out = (T *)to.out + i * to.out_pitch;                                         \
      TD_UNROLL for (int j = 0; j < vectors; j++) {                                    \
        if (to.accumulates) sums[i][j] += load_##s(out + j * LANES_##s);               \
        store_##s(out + j * LANES_##s, sums[i][j]);                                    \
      }                                                                                \
    }                                                                                  \
  }                                                                                    \
  TD_INLINE void multiply_rows_##s(const td_multiply *tile, int rows) {                \
    if (tile->columns <= LANES_##s)                                                    \
      multiply_sized_##s(tile, rows, 1);                                               \
    else if (VECTORS == 2 || tile->columns <= 2 * LANES_##s)                           \
      multiply_sized_##s(tile, rows, 2);                                               \
    else if (tile->columns <= 3 * LANES_##s)                                           \
      multiply_sized_##s(tile, rows, VECTORS - 1);                                     \
    else                                                                               \
      multiply_sized_##s(tile, rows, VECTORS);                                         \
  }                                                                                    \
  static void finish_##s(const td_finish *from) {                                      \
    td_finish tile = *from;                                                            \
    const T *bias = (const T *)tile.bias;                                              \
    for (int64_t i = 0; i < tile.rows; i++) {                                          \
      const T *sums = (const T *)tile.sums + i * tile.sums_pitch;                      \
      const T *residual =                                                              \
          tile.residual ? (const T *)tile.residual + i * tile.residual_pitch : NULL;   \
      T *out = (T *)tile.out + i * tile.out_pitch;                                     \
      int64_t j = 0;                                                                   \
      for (; j + LANES_##s <= tile.columns; j += LANES_##s) {                          \
        vector_##s x = load_##s(sums + j);                                             \
        if (bias) x += load_##s(bias + j);                                             \
        if (residual) x += load_##s(residual + j);                                     \
        if (tile.rectifies) x = (vector_##s)((__typeof__(x <= 0))x & ~(x <= 0));       \
        store_##s(out + j, x);                                                         \
      }                                                                                \
      for (; j < tile.columns; j++) {                                                  \
        T x = sums[j];                                                                 \
        if (bias) x += bias[j];                                                        \
        if (residual) x += residual[j];                                                \
        out[j] = tile.rectifies && x <= 0 ? 0 : x;                                     \
      }                                                                                \
    }                                                                                  \
  }                                                                                    \
  static void dot_##s(void *out, const void *a, const void *b, int64_t count) {        \
    const T *x = a, *y = b;                                                            \
    vector_##s even = {0}, odd = {0};                                                  \
    int64_t i = 0;                                                                     \
    for (; i + 2 * LANES_##s <= count; i += 2 * LANES_##s) {                           \
      even = TD_FMA_##s(load_##s(x + i), load_##s(y + i), even);                       \
      odd = TD_FMA_##s(load_##s(x + i + LANES_##s), load_##s(y + i + LANES_##s), odd); \
    }                                                                                  \
    T sum = total_##s(even + odd);                                                     \
    for (; i < count; i++) sum += x[i] * y[i];                                         \
    *(T *)out += sum;                                                                  \
  }

#define DEFINE_WEIGH(s, T)                                                               \
  static void weigh_##s(void *out, const char *const *x, const void *b, int64_t b_pitch, \
                        int64_t taps, int64_t count) {                                   \
    T *sums = out;                                                                       \
    const T *weights = b;                                                                \
    int64_t i = 0;                                                                       \
    for (; i + LANES_##s <= count; i += LANES_##s) {                                     \
      vector_##s sum = load_##s(sums + i);                                               \
      for (int64_t t = 0; t < taps; t++) {                                               \
        vector_##s element = x[t] ? load_##s((const T *)x[t] + i) : (vector_##s){0};     \
        sum = TD_FMA_##s(element, load_##s(weights + t * b_pitch + i), sum);             \
      }                                                                                  \
      store_##s(sums + i, sum);                                                          \
    }                                                                                    \
    for (; i < count; i++)                                                               \
      for (int64_t t = 0; t < taps; t++)                                                 \
        sums[i] += (x[t] ? ((const T *)x[t])[i] : 0) * weights[t * b_pitch + i];         \
  }

DEFINE_PRODUCT(f32, float)
DEFINE_PRODUCT(f64, double)
DEFINE_PRODUCT(u32, uint32_t)
DEFINE_PRODUCT(u64, uint64_t)
DEFINE_WEIGH(f32, float)
DEFINE_WEIGH(f64, double)

static void multiply_f32(const td_multiply *tile) {
  if (tile->rows > 4)
    multiply_rows_f32(tile, TD_PRODUCT_ROWS);
  else if (tile->rows > 2)
    multiply_rows_f32(tile, 4);
  else if (tile->rows > 1)
    multiply_rows_f32(tile, 2);
  else
    multiply_rows_f32(tile, 1);
}

static void multiply_f64(const td_multiply *tile) { multiply_rows_f64(tile, TD_PRODUCT_ROWS); }
static void multiply_u32(const td_multiply *tile) { multiply_rows_u32(tile, TD_PRODUCT_ROWS); }
static void multiply_u64(const td_multiply *tile) { multiply_rows_u64(tile, TD_PRODUCT_ROWS); }

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quarter_u32){__VA_ARGS__})
#endif

TD_INLINE void transpose_four(uint32_t *out, int64_t out_pitch, const uint32_t *from,
                              int64_t pitch) {
  quarter_u32 x[4], y[4];
  TD_UNROLL for (int i = 0; i < 4; i++) memcpy(&x[i], from + i * pitch, sizeof x[i]);
  TD_UNROLL for (int round = 0; round < 2; round++) {
    y[0] = SHUFFLE(x[0], x[2], 0, 4, 1, 5), y[1] = SHUFFLE(x[0], x[2], 2, 6, 3, 7);
    y[2] = SHUFFLE(x[1], x[3], 0, 4, 1, 5), y[3] = SHUFFLE(x[1], x[3], 2, 6, 3, 7);
    TD_UNROLL for (int i = 0; i < 4; i++) x[i] = y[i];
  }
  TD_UNROLL for (int i = 0; i < 4; i++) memcpy(out + i * out_pitch, &x[i], sizeof x[i]);
}

static void transpose(void *out, int64_t out_pitch, const void *from, int64_t pitch, int64_t rows,
                      int64_t columns) {
  uint32_t *to = out;
  const uint32_t *x = from;
  int64_t whole_rows = rows & ~3, whole_columns = columns & ~3;
  for (int64_t j = 0; j < whole_columns; j += 4)
    for (int64_t i = 0; i < whole_rows; i += 4)
      transpose_four(to + i * out_pitch + j, out_pitch, x + j * pitch + i, pitch);
  for (int64_t j = 0; j < columns; j++)
    for (int64_t i = j < whole_columns ? whole_rows : 0; i < rows; i++)
      memcpy(to + i * out_pitch + j, x + j * pitch + i, sizeof *x);
}

TD_DEFINE_FILL(product) {
  loops->vector_bytes = TD_VECTOR_BYTES;
  loops->panel_bytes = VECTORS * TD_VECTOR_BYTES;
  loops->transpose = transpose;
  loops->product[TD_F32] = (td_product_loops){multiply_f32, finish_f32, dot_f32, weigh_f32};
  loops->product[TD_F64] = (td_product_loops){multiply_f64, finish_f64, dot_f64, weigh_f64};
  loops->product[TD_U32] = (td_product_loops){multiply_u32, finish_u32, dot_u32, NULL};
  loops->product[TD_U64] = (td_product_loops){multiply_u64, finish_u64, dot_u64, NULL};
}
