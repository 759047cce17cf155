/* The inner loops, which are compiled once for each instruction set. They see only contiguous
 * arrays that are aligned to their dtype; walk.h gathers everything else into such arrays.
 * Private to kernels/cpu. */
#ifndef TD_CPU_LOOPS_H
#define TD_CPU_LOOPS_H

#include "kernels/ops/registry.h"

enum { TD_CACHE_LINE = 64 };

/* out overlaps no operand. Returns nonzero if the row raised its fault. */
typedef int td_apply_loop(void *out, const void *a, const void *b, const void *c, size_t count);

typedef void td_cast_loop(td_dtype to, void *out, const void *from, size_t count);

/* Results of a reduction so far. indices is used only by the rows that pick an index. */
typedef struct {
  char *values;
  int64_t *indices;
} td_partials;

typedef struct {
  /* Reduces each of row_count rows of length elements to one partial, in an order that depends on
   * length alone. A row's first element has first_index. */
  void (*rows)(td_partials out, const void *elements, size_t row_count, size_t length,
               int64_t first_index);
  /* Takes one more element into each partial. They have this index, which is the highest yet. */
  void (*update)(td_partials into, const void *elements, size_t count, int64_t index);
  void (*merge)(td_partials into, td_partials other, size_t count);
} td_reducer;

/* Strides are in bytes. */
typedef struct {
  size_t rows, columns;
  int64_t row_stride, column_stride;
} td_block;

typedef struct {
  const char *isa;
  td_apply_loop *apply[TD_OP_COUNT][TD_DTYPE_COUNT];
  td_cast_loop *cast[TD_DTYPE_COUNT];                 /* By the dtype that it reads. */
  td_reducer reduce[TD_OP_COUNT][TD_DTYPE_COUNT];     /* By the row that combines. */
  td_reducer pick_index[TD_OP_COUNT][TD_DTYPE_COUNT]; /* The same. */
  /* Copies a block of elements of size bytes, making it row-major. */
  void (*gather)(void *out, const char *first, const td_block *block, size_t size);
  /* A memcpy that leaves the cache alone. Call stream_end before another thread reads out. */
  void (*stream)(void *out, const void *from, size_t bytes);
  void (*stream_end)(void);
} td_loops;

/* Takes the best instruction set that the processor has, up to max_isa unless that is NULL. */
TD_MUST_USE td_status td_loops_select(const char *max_isa, td_loops *out_loops, td_error *err);

/* Each file in loops/ fills its part of the table, through a function named for TD_ISA. */
#define TD_FILL_NAME(part, isa) td_fill_##part##_##isa
#define TD_FILL_FOR(part, isa) TD_FILL_NAME(part, isa)
#define TD_DEFINE_FILL(part) void TD_FILL_FOR(part, TD_ISA)(td_loops * loops)

#endif
