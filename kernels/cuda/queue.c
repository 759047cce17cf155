#include "kernels/cuda/queue.h"

#include "kernels/cuda/pass.h"

int64_t td_cuda_slice_blocks(int64_t slice, double block_ns) {
  double blocks = (double)slice * TD_CUDA_BLOCK_NS / block_ns;
  return blocks < 1 ? 1 : (int64_t)TD_MIN(blocks, INT32_MAX);
}

td_status td_cuda_launch_grid(td_cuda_queue *queue, td_cuda_grid grid, td_error *err) {
  for (int64_t first = 0, blocks; first < grid.blocks; first += blocks) {
    blocks = grid.blocks - first;
    if (queue->admit) TD_TRY(queue->admit(queue, grid.block_ns, &blocks, err));
    *grid.first_block = (uint32_t)first;
    cudaError_t code =
        cudaLaunchKernel(td_cuda_kernel_function(grid.kernel), (dim3){(unsigned)blocks, 1, 1},
                         (dim3){TD_CUDA_THREADS, 1, 1}, grid.arguments, 0, queue->stream);
    TD_TRY(td_cuda_check(queue->device, code, "launching a kernel", err));
  }
  return TD_OK;
}
