/* Where kernels are launched: on a stream, at the pace of whoever owns it. One thread at a time. */
#ifndef TD_CUDA_QUEUE_H
#define TD_CUDA_QUEUE_H

#include "kernels/cuda/kernel_cache.h"

/* The most blocks in one launch, while tenants share the GPU and while one has it alone. A block's
 * work is bounded (in an add it moves 48 KiB), so these bound the wait for a turn. Other work is
 * measured against such a block. */
typedef struct {
  int64_t shared, alone;
} td_cuda_slices;

typedef struct td_cuda_queue {
  td_cuda_device *device;
  cudaStream_t stream;
  /* Called before each launch, of blocks that each take block_ns. It may lower their number, though
   * not to 0. May be NULL. */
  td_status (*admit)(struct td_cuda_queue *queue, double block_ns, int64_t *blocks, td_error *err);
  bool records; /* The stream is being captured into a graph. */
} td_cuda_queue;

/* How many blocks of block_ns fit in a slice of so many ordinary ones. At least one. */
int64_t td_cuda_slice_blocks(int64_t slice, double block_ns);

/* A kernel with its two arguments. first_block points into the first, and is set for each slice. */
typedef struct {
  const td_cuda_kernel *kernel;
  void *arguments[2];
  uint32_t *first_block;
  int64_t blocks;
  double block_ns;
} td_cuda_grid;

TD_MUST_USE td_status td_cuda_launch_grid(td_cuda_queue *queue, td_cuda_grid grid, td_error *err);

#endif
