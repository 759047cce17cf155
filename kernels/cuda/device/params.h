/* The arguments of every kernel, as C and as CUDA (see kernels/base/portable.h).
 *
 * A kernel sees its group as a [major, minor] matrix, and a thread takes packs of elements that
 * are neighbours along the minor side. Each side is a list of the group's axes:
 *   elementwise   minor: all        major: none
 *   rows          minor: reduced    major: kept
 *   columns       minor: kept       major: reduced */
#ifndef TD_CUDA_DEVICE_PARAMS_H
#define TD_CUDA_DEVICE_PARAMS_H

#ifndef __CUDACC_RTC__
#include "kernels/base/portable.h"
#endif

enum {
  TD_CUDA_THREADS = 256, /* In a block. */
  TD_CUDA_TILE = 16,     /* A block of td_tiles is a square of threads, with this side. */
  TD_CUDA_VECTOR_BYTES = 16,
  TD_CUDA_INNER_AXES = 15,
  TD_CUDA_SCALARS = 64,
  TD_CUDA_STORES = 4,
};

enum { TD_MINOR, TD_MAJOR };

#define TD_CUDA_NO_FAULT 0xffffffffu

/* How a pack is read. */
typedef enum {
  TD_READ_VECTOR,  /* Neighbours in memory, aligned to the pack: one load. */
  TD_READ_SHIFTED, /* Neighbours at any alignment: the two aligned vectors around them. */
  TD_READ_SPLAT,   /* One element for the whole pack. */
  TD_READ_STEP,    /* Evenly spaced. */
  TD_READ_EACH,    /* A pack may straddle two axes, so each element finds its own address. */
  TD_READ_NOTHING, /* The same, but the offset is itself the element: TD_POSITIONS. */
} td_read;

/* For n below 2^(W-1), where W is the width of the kernel's indices, n / extent is
 * (high_half(n * magic) + n) >> shift. */
typedef struct {
  uint64_t extent, magic;
  int64_t stride;
} td_axis;

/* One operand, with its axes merged as far as its own strides allow. The outermost axis of a side
 * needs no division, so it has only a stride. */
typedef struct {
  const void *data; /* Of element (0, 0). */
  int64_t outer_stride[2];
  uint32_t side_end[2]; /* Into axes: the minor side's, innermost first, then the major side's. */
  uint8_t shifts[TD_CUDA_INNER_AXES];
  td_axis axes[TD_CUDA_INNER_AXES];
} td_source;

typedef struct {
  uint64_t count[2];
  uint32_t first_block; /* A long kernel is launched in slices. */
  /* Blocks form a matrix that is this wide: along the minor side first, then the major. */
  uint32_t across, across_magic, across_shift;
  uint32_t width_shift;               /* A block takes 2^width_shift packs along the minor side. */
  uint64_t tiled_rows, tiled_columns; /* The result as td_tiles sees it. */
  void *stores[TD_CUDA_STORES];
  /* Where a reduction that needs another pass leaves its results, or NULL. */
  void *partial_values, *partial_positions;
  uint64_t partial_pitch;
  uint32_t *fault; /* Falls to first_instr plus the number of an instruction that faults. */
  uint32_t first_instr;
  uint64_t scalars[TD_CUDA_SCALARS]; /* In the order of the group's instructions. */
} td_params;

#endif
