/* The tiles of matrix products and convolutions. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"

/* Vectors in a row of a tile. Its sums, a row of b and an element of a fill the registers. */
#if defined(__AVX512F__) || defined(__aarch64__)
enum { VECTORS = 4 };
#else
enum { VECTORS = 2 };
#endif

/* Steps along K between two turns of the loop, and between two fetches. */
enum { UNROLLED = 4, FETCH_EVERY = VECTORS == 4 ? 1 : 2 };
enum { SPREAD_PANELS = 4, DOTS = 4 };

/* The dots read DOTS rows at once, so many apart. The first of them goes by step up to end. */
typedef struct {
  int64_t apart, step, end;
  uintptr_t ahead; /* How many bytes ahead to fetch, or 0. */
} dots_order;

enum { DOTS_LOCALITY = TD_VECTOR_BYTES == 64 ? 2 : 3 };

/* The processor does not foresee short rows that are read side by side, so they are fetched. One
 * without AVX-512 does best unaided, on DOTS shares of the rows that are each read straight on. */
static dots_order order_dots(int64_t rows, int64_t row_bytes) {
  enum { PAGE = 4096 };
  uintptr_t next_rows = (uintptr_t)row_bytes * DOTS;
  if (TD_VECTOR_BYTES == 64)
    return (dots_order){1, DOTS, rows, row_bytes > PAGE ? next_rows : 4 * next_rows};
  int64_t share = td_ceil_div(rows, DOTS);
  if (share * row_bytes >= PAGE) return (dots_order){share, 1, share, 0};
  return (dots_order){1, DOTS, rows, TD_MAX(next_rows, PAGE)};
}

/* A strip, and how far it has come. */
typedef struct {
  const td_multiply *strip;
  int64_t first, count; /* The tile's rows. */
  int64_t column;       /* As for weigh. */
  uintptr_t ahead, ahead_step;
} progress;

static progress begin_strip(const td_multiply *strip, int64_t column, bool weighs) {
  progress at = {strip, .column = column, .ahead = (uintptr_t)strip->b};
  if (!strip->ahead) return at;
  int64_t fetches = td_ceil_div(strip->rows, TD_PRODUCT_ROWS) * strip->parts *
                    (weighs ? FETCH_EVERY : strip->depth);
  at.ahead = (uintptr_t)strip->ahead;
  at.ahead_step =
      (uintptr_t)TD_MIN(TD_CACHE_LINE, td_ceil_div(strip->ahead_bytes * FETCH_EVERY, fetches));
  return at;
}

/* A tile of few rows waits for its own sums, so the last two share theirs evenly. */
TD_INLINE bool next_tile(progress *at) {
  at->first += at->count;
  int64_t left = at->strip->rows - at->first;
  at->count = left <= TD_PRODUCT_ROWS ? left : TD_MIN(TD_PRODUCT_ROWS, (left + 1) / 2);
  return left > 0;
}

TD_INLINE void fetch_rows(const char *first, int64_t pitch, int rows, int vectors) {
  TD_UNROLL for (int i = 0; i < rows; i++) {
    TD_UNROLL for (int at = 0; at < vectors * TD_VECTOR_BYTES; at += TD_CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)first + (uintptr_t)(i * pitch + at)), 0, 2);
  }
}

/* rows, vectors and weighs are constants. Where the tile has fewer rows, its last is computed
 * again. Only f32 has a loop for each height. */
#define DEFINE_TILES(s, T, each_height)                                                            \
  typedef vector_##s tile_##s[TD_PRODUCT_ROWS][VECTORS];                                           \
  TD_INLINE void add_step_##s(tile_##s sums, const T *const *a, int64_t k, const T *b, int rows,   \
                              int vectors, bool weighs) {                                          \
    vector_##s row[VECTORS];                                                                       \
    TD_UNROLL for (int j = 0; j < vectors; j++) row[j] = load_##s(b + j * LANES_##s);              \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                                     \
      TD_UNROLL for (int j = 0; j < vectors; j++) {                                                \
        vector_##s x = weighs ? load_##s(a[i] + k + j * LANES_##s) : splat_##s(a[i][k]);           \
        vector_##s sum = sums[i][j];                                                               \
        TD_ADD_PRODUCT_##s(sum, x, row[j]);                                                        \
        sums[i][j] = sum;                                                                          \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  TD_INLINE void add_rows_##s(tile_##s sums, const char *from, int64_t pitch, const progress *at,  \
                              int rows, int vectors) {                                             \
    if (!from) return;                                                                             \
    const T *row = (const T *)from + at->first * pitch;                                            \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                                     \
      if (i && (each_height || i < at->count)) row += pitch;                                       \
      TD_UNROLL for (int j = 0; j < vectors; j++) sums[i][j] += load_##s(row + j * LANES_##s);     \
    }                                                                                              \
  }                                                                                                \
  TD_INLINE void end_tile_##s(tile_##s sums, const progress *at, int rows, int vectors) {          \
    const td_multiply *strip = at->strip;                                                          \
    int64_t pitch = strip->out_pitch, count = each_height ? rows : at->count;                      \
    add_rows_##s(sums, strip->sums, strip->sums_pitch, at, rows, vectors);                         \
    add_rows_##s(sums, strip->bias, 0, at, rows, vectors);                                         \
    add_rows_##s(sums, strip->residual, pitch, at, rows, vectors);                                 \
    T *out = (T *)strip->out + at->first * pitch;                                                  \
    bool rectifies = strip->rectifies;                                                             \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                                     \
      TD_UNROLL for (int j = 0; j < vectors; j++) {                                                \
        vector_##s x = sums[i][j];                                                                 \
        if (rectifies) x = rectify_##s(x);                                                         \
        if (i < count) store_##s(out + i * pitch + j * LANES_##s, x);                              \
      }                                                                                            \
    }                                                                                              \
  }                                                                                                \
  TD_SIZED void run_tile_##s(progress *at, int rows, int vectors, bool weighs) {                   \
    const td_multiply *strip = at->strip;                                                          \
    int64_t depth = strip->depth, pitch = strip->b_pitch, size = sizeof(T);                        \
    if (strip->result)                                                                             \
      fetch_rows(strip->result + at->first * strip->result_pitch * size,                           \
                 strip->result_pitch * size, rows, vectors);                                       \
    if (strip->residual)                                                                           \
      fetch_rows(strip->residual + at->first * strip->out_pitch * size, strip->out_pitch * size,   \
                 rows, vectors);                                                                   \
    tile_##s sums;                                                                                 \
    TD_UNROLL for (int i = 0; i < rows; i++) {                                                     \
      TD_UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = (vector_##s){0};                    \
    }                                                                                              \
    const T *b = (const T *)strip->b;                                                              \
    uintptr_t ahead = at->ahead, ahead_step = at->ahead_step;                                      \
    const char *const *part = strip->a + at->first;                                                \
    for (int64_t left = strip->parts; left > 0; left--, part += strip->rows) {                     \
      const T *a[TD_PRODUCT_ROWS];                                                                 \
      TD_UNROLL for (int i = 0; i < rows; i++) a[i] =                                              \
          (const T *)part[each_height ? i : TD_MIN(i, at->count - 1)];                             \
      if (weighs) {                                                                                \
        __builtin_prefetch((const void *)(ahead += ahead_step), 0, 2);                             \
        add_step_##s(sums, a, at->column, b, rows, vectors, true);                                 \
        b += pitch;                                                                                \
        continue;                                                                                  \
      }                                                                                            \
      int64_t k = 0;                                                                               \
      for (; each_height && k + UNROLLED <= depth; k += UNROLLED) {                                \
        TD_UNROLL for (int u = 0; u < UNROLLED; u++, b += pitch) {                                 \
          if (u % FETCH_EVERY == 0) __builtin_prefetch((const void *)(ahead += ahead_step), 0, 2); \
          add_step_##s(sums, a, k + u, b, rows, vectors, false);                                   \
        }                                                                                          \
      }                                                                                            \
      for (; k < depth; k++, b += pitch) add_step_##s(sums, a, k, b, rows, vectors, false);        \
    }                                                                                              \
    at->ahead = ahead;                                                                             \
    end_tile_##s(sums, at, rows, vectors);                                                         \
  }                                                                                                \
  TD_INLINE void run_tiles_##s(progress *at, int vectors, bool weighs) {                           \
    while (next_tile(at)) switch (each_height ? at->count : TD_PRODUCT_ROWS) {                     \
        case 1: run_tile_##s(at, 1, vectors, weighs); break;                                       \
        case 2: run_tile_##s(at, 2, vectors, weighs); break;                                       \
        case 3: run_tile_##s(at, 3, vectors, weighs); break;                                       \
        case 4: run_tile_##s(at, 4, vectors, weighs); break;                                       \
        case 5: run_tile_##s(at, 5, vectors, weighs); break;                                       \
        default: run_tile_##s(at, TD_PRODUCT_ROWS, vectors, weighs); break;                        \
      }                                                                                            \
  }                                                                                                \
  TD_INLINE void run_strip_##s(const td_multiply *strip, int64_t column, bool weighs) {            \
    progress at = begin_strip(strip, column, weighs);                                              \
    if (strip->columns <= LANES_##s)                                                               \
      run_tiles_##s(&at, 1, weighs);                                                               \
    else if (VECTORS == 2 || strip->columns <= 2 * LANES_##s)                                      \
      run_tiles_##s(&at, 2, weighs);                                                               \
    else if (strip->columns <= 3 * LANES_##s)                                                      \
      run_tiles_##s(&at, VECTORS - 1, weighs);                                                     \
    else                                                                                           \
      run_tiles_##s(&at, VECTORS, weighs);                                                         \
  }

#define DEFINE_PRODUCT(s, T, each_height)                                                        \
  DEFINE_TILES(s, T, each_height)                                                                \
  static void multiply_##s(const td_multiply *strip) { run_strip_##s(strip, 0, false); }         \
  static void finish_##s(const td_finish *from) {                                                \
    td_finish tile = *from;                                                                      \
    const T *bias = (const T *)tile.bias;                                                        \
    for (int64_t i = 0; i < tile.rows; i++) {                                                    \
      const T *sums = (const T *)tile.sums + i * tile.sums_pitch;                                \
      const T *residual =                                                                        \
          tile.residual ? (const T *)tile.residual + i * tile.residual_pitch : NULL;             \
      T *out = (T *)tile.out + i * tile.out_pitch;                                               \
      int64_t j = 0;                                                                             \
      for (; j + LANES_##s <= tile.columns; j += LANES_##s) {                                    \
        vector_##s x = load_##s(sums + j);                                                       \
        if (bias) x += load_##s(bias + j);                                                       \
        if (residual) x += load_##s(residual + j);                                               \
        if (tile.rectifies) x = rectify_##s(x);                                                  \
        store_##s(out + j, x);                                                                   \
      }                                                                                          \
      for (; j < tile.columns; j++) {                                                            \
        T x = sums[j];                                                                           \
        if (bias) x += bias[j];                                                                  \
        if (residual) x += residual[j];                                                          \
        out[j] = tile.rectifies && x <= 0 ? 0 : x;                                               \
      }                                                                                          \
    }                                                                                            \
  }                                                                                              \
  TD_INLINE void spread_panels_##s(const td_multiply *row, int64_t step, int64_t first,          \
                                   int panels) {                                                 \
    const T *a = (const T *)row->a[0], *b = (const T *)row->b + first * step;                    \
    T *out = (T *)row->out + first * VECTORS * LANES_##s;                                        \
    tile_##s sums;                                                                               \
    TD_UNROLL for (int i = 0; i < panels; i++) {                                                 \
      TD_UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = (vector_##s){0};                  \
    }                                                                                            \
    for (int64_t k = 0; k < row->depth; k++, b += row->b_pitch) {                                \
      TD_UNROLL for (int i = 0; i < panels; i++)                                                 \
          add_step_##s(sums + i, &a, k, b + i * step, 1, VECTORS, false);                        \
    }                                                                                            \
    TD_UNROLL for (int i = 0; i < panels; i++) {                                                 \
      TD_UNROLL for (int j = 0; j < VECTORS; j++, out += LANES_##s)                              \
          store_##s(out, load_##s(out) + sums[i][j]);                                            \
    }                                                                                            \
  }                                                                                              \
  static void spread_##s(const td_multiply *row, int64_t step) {                                 \
    int64_t panels = row->columns / (VECTORS * LANES_##s), i = 0;                                \
    for (; i + SPREAD_PANELS <= panels; i += SPREAD_PANELS)                                      \
      spread_panels_##s(row, step, i, SPREAD_PANELS);                                            \
    for (; i < panels; i++) spread_panels_##s(row, step, i, 1);                                  \
  }                                                                                              \
  TD_INLINE void add_dots_##s(vector_##s *sums, const T *x, const T *const *y, int64_t i) {      \
    TD_UNROLL for (int j = 0; j < DOTS; j++) {                                                   \
      vector_##s sum = sums[j];                                                                  \
      TD_ADD_PRODUCT_##s(sum, load_##s(x + i), load_##s(y[j] + i));                              \
      sums[j] = sum;                                                                             \
    }                                                                                            \
  }                                                                                              \
  static void dots_##s(void *out, int64_t out_pitch, const void *vector, const void *matrix,     \
                       int64_t pitch, int64_t rows, int64_t count) {                             \
    const T *x = vector, *y[DOTS];                                                               \
    int64_t whole = count - count % LANES_##s;                                                   \
    const dots_order order = order_dots(rows, pitch * (int64_t)sizeof(T));                       \
    for (int64_t first = 0; first < order.end; first += order.step) {                            \
      vector_##s sums[DOTS] = {{0}};                                                             \
      TD_UNROLL for (int j = 0; j < DOTS; j++) y[j] =                                            \
          (const T *)matrix + TD_MIN(first + j * order.apart, rows - 1) * pitch;                 \
      int64_t done = 0;                                                                          \
      while (order.ahead && done + TD_CACHE_LINE / (int64_t)sizeof(T) <= whole) {                \
        TD_UNROLL for (int j = 0; j < DOTS; j++) __builtin_prefetch(                             \
            (const void *)((uintptr_t)(y[j] + done) + order.ahead), 0, DOTS_LOCALITY);           \
        TD_UNROLL for (int at = 0; at < TD_CACHE_LINE; at += TD_VECTOR_BYTES, done += LANES_##s) \
            add_dots_##s(sums, x, y, done);                                                      \
      }                                                                                          \
      for (; done < whole; done += LANES_##s) add_dots_##s(sums, x, y, done);                    \
      TD_UNROLL for (int j = 0; j < DOTS; j++) {                                                 \
        T sum = total_##s(sums[j]);                                                              \
        for (int64_t i = whole; i < count; i++) sum += 1u * x[i] * y[j][i]; /* Never as int. */  \
        int64_t row = first + j * order.apart;                                                   \
        if (row < rows) ((T *)out)[row * out_pitch] += sum;                                      \
      }                                                                                          \
    }                                                                                            \
  }

DEFINE_PRODUCT(f32, float, true)
DEFINE_PRODUCT(f64, double, false)
DEFINE_PRODUCT(u16, uint16_t, false)
DEFINE_PRODUCT(u32, uint32_t, false)
DEFINE_PRODUCT(u64, uint64_t, false)

static void weigh_f32(const td_multiply *strip, int64_t column) {
  run_strip_f32(strip, column, true);
}
static void weigh_f64(const td_multiply *strip, int64_t column) {
  run_strip_f64(strip, column, true);
}

static void copy_rows(char *out, int64_t out_pitch, const char *from, int64_t pitch, int64_t rows,
                      int64_t bytes) {
  for (int64_t i = 0; i < rows; i++, out += out_pitch, from += pitch)
    for (int64_t at = 0; at < bytes; at += TD_VECTOR_BYTES)
      memcpy(out + at, from + at, TD_VECTOR_BYTES);
}

TD_DEFINE_FILL(product) {
  loops->vector_bytes = TD_VECTOR_BYTES;
  loops->panel_bytes = VECTORS * TD_VECTOR_BYTES;
  loops->copy_rows = copy_rows;
#define LOOPS(s, weigh) (td_product_loops){multiply_##s, weigh, spread_##s, finish_##s, dots_##s}
  loops->product[TD_F32] = LOOPS(f32, weigh_f32);
  loops->product[TD_F64] = LOOPS(f64, weigh_f64);
  loops->product[TD_U16] = LOOPS(u16, NULL);
  loops->product[TD_U32] = LOOPS(u32, NULL);
  loops->product[TD_U64] = LOOPS(u64, NULL);
}
