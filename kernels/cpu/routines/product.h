/* Matrix products and convolutions, both as [M, K] times [K, N] for each of a batch. A
 * convolution's batch is its groups, and the rows of its left matrix are read where they lie in x.
 *
 * A unit is a block of the result. It goes through K a slice at a time, and each slice of a panel
 * of b meets all the block's rows while it is in the cache. A very long K takes several passes, or
 * is shared among units whose sums a second pass joins. Private to kernels/cpu. */
#ifndef TD_CPU_ROUTINES_PRODUCT_H
#define TD_CPU_ROUTINES_PRODUCT_H

#include "kernels/cpu/routines/window.h"

enum { TD_BLOCK_ROWS = 96, TD_PATCH_SCRATCH = TD_BLOCK_ROWS * TD_PART_BYTES };

typedef enum {
  TD_BY_TILES,
  TD_BY_SPREADING, /* a is one row, and b is read in the order in which it lies. */
  TD_BY_DOTS,      /* A side is too thin for tiles, and both operands run along K. */
  TD_BY_CHANNELS, /* Each group has one channel, in and out. They lie along N, and K is the taps. */
} td_product_method;

typedef struct {
  int64_t batch, m, n, k;
  int64_t pitch;              /* Of the result's rows. */
  int64_t k_stride, n_stride; /* Of b, unless it is in panels. */
  int64_t slice, panel;       /* The most elements of K and of N that a strip takes. */
  /* K is in runs that are contiguous in a. A slice is several whole runs, or lies within one. */
  int64_t run, taps_in_run;
  int64_t size, stored_size;
  td_dtype dtype, working;
  bool convolves, in_panels;
  /* If not 0, b meets so many rows that a first pass puts it in panels, at the workspace's start.
   */
  int64_t packed_bytes;
  bool a_in_place; /* Its rows are never copied, so a block may have twice as many. */
  bool shares_k;   /* a is one row and b is plain, so a unit takes whole rows of b. */
  bool by_panels;  /* b is a dense matrix transposed, which is read in order a panel at a time. */
  bool
      streams; /* b's rows lie far apart, so only wide and shallow slices of it are read quickly. */
  td_product_method method;
} td_product;

td_product td_describe_product(const td_routine *routine, const td_loops *loops);

/* Computes a few of a convolution's pixels that follow one another, in one group and one pass. */
void td_convolve_pixels(const td_chunk *chunk, int64_t pixel, int64_t count, int64_t column,
                        int64_t columns);

#endif
