/* The inner loops, which are compiled once for each instruction set. They see only contiguous
 * arrays that are aligned to their dtype; walk.h gathers everything else into such arrays.
 * Private to kernels/cpu. */
#ifndef TD_CPU_LOOPS_H
#define TD_CPU_LOOPS_H

#include "kernels/ops/registry.h"

enum { TD_CACHE_LINE = 64 };

/* The most elements in a tile. The reducers count on it fitting 15 bits. */
enum { TD_MAX_TILE = 4096 };

/* out overlaps no operand. Returns nonzero if the row raised its fault. */
typedef int td_apply_loop(void *out, const void *a, const void *b, const void *c, size_t count);

typedef struct td_shortcut td_shortcut;

typedef void td_cast_loop(td_dtype to, void *out, const void *from, size_t count);

/* Results of a reduction so far. indices is used only by the rows that pick an index. */
typedef struct {
  char *values;
  int64_t *indices;
} td_partials;

/* Reduces each of row_count rows of length elements to one partial, in an order that depends on
 * length alone. A row's first element has first_index. */
typedef void td_rows_loop(td_partials out, const void *elements, size_t row_count, size_t length,
                          int64_t first_index);

typedef struct {
  td_rows_loop *rows;
  /* Takes one more element into each partial. They have this index, which is the highest yet. */
  void (*update)(td_partials into, const void *elements, size_t count, int64_t index);
  void (*merge)(td_partials into, td_partials other, size_t count);
  /* Makes up to INT8_MAX updates, each of a cache line or more, in fewer passes. Each has its
   * elements pitch elements after the last one's, and an index that is step higher. May be NULL. */
  void (*update_many)(td_partials into, const void *elements, size_t count, int64_t index,
                      size_t pitch, int64_t step, int updates);
} td_reducer;

/* Strides are in bytes. */
typedef struct {
  size_t rows, columns;
  int64_t row_stride, column_stride;
} td_block;

/* A strip of a matrix product, at most td_loops.panel_bytes wide. It is summed in registers, in
 * tiles of TD_PRODUCT_ROWS rows. All but a is read and written up to a whole vector. */
enum { TD_PRODUCT_ROWS = 6, TD_MAX_PANEL_BYTES = 256 };

/* out = a @ b + sums + bias + residual. The last three may be NULL, and out may be sums. */
typedef struct {
  char *out;
  /* A row of a is in contiguous parts of depth elements. Part p of row i is at a[p * rows + i]. */
  const char *const *a;
  const char *b, *sums, *bias, *residual;
  int64_t out_pitch, b_pitch, sums_pitch; /* In elements. The residual has out's. */
  int64_t rows, columns, parts, depth;
  bool rectifies; /* Applies relu, to floats. */
  /* What is fetched meanwhile: so many bytes from ahead on, and the rows of a coming result. */
  const char *ahead, *result;
  int64_t ahead_bytes, result_pitch;
} td_multiply;

/* out = sums + bias + residual, over a tile. The last two may be NULL, and out may be sums. */
typedef struct {
  char *out;
  const char *sums, *bias, *residual;
  int64_t out_pitch, sums_pitch, residual_pitch, rows, columns;
  bool rectifies; /* Applies relu, to floats. */
} td_finish;

/* For f32, f64, u16, u32 and u64. */
typedef struct {
  void (*multiply)(const td_multiply *strip);
  /* For floats. Each column has an a of its own: a part is a row of them, from column on. */
  void (*weigh)(const td_multiply *strip, int64_t column);
  /* For one row of a in one part, and whole panels that lie step elements apart. Adds to out. */
  void (*spread)(const td_multiply *row, int64_t step);
  void (*finish)(const td_finish *tile);
  /* Adds the sum of x[i] * y[j * pitch + i] to out[j * out_pitch], for each of the rows j. */
  void (*dots)(void *out, int64_t out_pitch, const void *x, const void *y, int64_t pitch,
               int64_t rows, int64_t count);
} td_product_loops;

/* The 16 sums of a square of 2 x 2 results, each count channels long. */
typedef struct {
  float *out;
  const float *sums, *bias, *residual; /* The last two may be NULL. */
  int64_t positions[4];                /* In out and in the residual, or -1 for none. */
  int64_t plane, count;
  bool rectifies;
} td_square;

/* For routines/winograd.c. The 16 planes lie plane elements apart, and counts are whole vectors. */
typedef struct {
  /* x has the 4 x 4 pixels under a square, whose channels are taken from first on. */
  void (*pixels)(float *out, int64_t plane, const float *const *x, int64_t first, int64_t count);
  /* The 3 x 3 taps lie tap elements apart. */
  void (*taps)(float *out, int64_t plane, const float *weights, int64_t tap, int64_t count);
  /* Writes the results. Returns whether the convolution itself was finite. */
  bool (*sums)(const td_square *square);
} td_winograd_loops;

/* For f32 and f64. The order of a sum depends on count alone. */
typedef struct {
  double (*largest)(const void *x, int64_t count); /* Passes over NaN. */
  double (*sum)(const void *x, int64_t count);
  double (*sum_squares)(const void *x, double centre, int64_t count); /* Of x - centre. */
  /* out = exp(x - top), where no x is above top. Returns their sum. exp is that row's loop. */
  double (*exponentiate)(void *out, const void *x, double top, int64_t count, td_apply_loop *exp);
  /* out = (x - centre) * factor * weight + bias. The last two may be NULL, and out may be x. */
  void (*rescale)(void *out, const void *x, double centre, double factor, const void *weight,
                  const void *bias, int64_t count);
  /* x = x * factor + added, or -inf where shown is 0. Either may be NULL. Returns their largest. */
  double (*mask)(void *x, double factor, const void *added, const uint8_t *shown, int64_t count);
} td_row_loops;

/* In a mask any byte but 0 is true. The last two write once for each that is, and return how many.
 */
typedef struct {
  int64_t (*count)(const uint8_t *mask, int64_t count);
  int64_t (*rows)(char *out, const char *rows, const uint8_t *mask, int64_t count, int64_t bytes);
  int64_t (*positions)(int64_t *out, int64_t first, const uint8_t *mask, int64_t count);
} td_filter_loops;

/* A scan takes steps rows of columns elements, which lie pitch apart in x and in out. totals has a
 * number of 8 bytes for each column: the row before them, and afterwards their last. */
typedef void td_scan_loop(void *out, const void *x, void *totals, int64_t steps, int64_t columns,
                          int64_t pitch);

/* These are in keys.h and indexed.h. */
typedef struct td_key_loops td_key_loops;
typedef struct td_code_loops td_code_loops;
typedef struct td_indexed_loops td_indexed_loops;

typedef struct {
  const char *isa;
  int vector_bytes, panel_bytes;
  td_product_loops product[TD_DTYPE_COUNT];
  td_winograd_loops winograd;
  td_filter_loops filter;
  const td_key_loops *keys;
  const td_code_loops *codes;
  const td_indexed_loops *indexed;
  td_scan_loop *scan[2][TD_DTYPE_COUNT]; /* Sums and then products, for f32, f64 and u64. */
  td_row_loops row[TD_DTYPE_COUNT];
  /* Copies rows of whole vectors. Pitches are in bytes. */
  void (*copy_rows)(char *out, int64_t out_pitch, const char *from, int64_t pitch, int64_t rows,
                    int64_t bytes);
  /* For expression and math rows. An activation may also have one for its whole recipe. */
  td_apply_loop *apply[TD_OP_COUNT][TD_DTYPE_COUNT];
  td_cast_loop *cast[TD_DTYPE_COUNT];                 /* By the dtype that it reads. */
  td_reducer reduce[TD_OP_COUNT][TD_DTYPE_COUNT];     /* By the row that combines. */
  td_reducer pick_index[TD_OP_COUNT][TD_DTYPE_COUNT]; /* The same. */
  const td_shortcut *shortcuts[192];
  size_t shortcut_count;
  /* The rows of reduce[op][to] for elements that are yet to be cast, or NULL. */
  td_rows_loop *(*rows_with_cast)(int op, td_dtype to, td_dtype from);
  /* Copies a block of elements of size bytes, making it row-major. */
  void (*gather)(void *out, const char *first, const td_block *block, size_t size);
  /* The same for a block of TD_POSITIONS, whose strides count elements. */
  void (*positions)(uint64_t *out, int64_t first, const td_block *block);
  /* A memcpy that leaves the cache alone. Call stream_end before another thread reads out. */
  void (*stream)(void *out, const void *from, size_t bytes);
  void (*stream_end)(void);
} td_loops;

/* Takes the best instruction set that the processor has, up to max_isa unless that is NULL. */
TD_MUST_USE td_status td_loops_select(const char *max_isa, td_loops *out_loops, td_error *err);

void td_fill_complex_functions(td_loops *loops);

/* Each other file in loops/ fills its part of the table, through a function named for TD_ISA. */
#define TD_FILL_NAME(part, isa) td_fill_##part##_##isa
#define TD_FILL_FOR(part, isa) TD_FILL_NAME(part, isa)
#define TD_DEFINE_FILL(part) void TD_FILL_FOR(part, TD_ISA)(td_loops * loops)

#endif
