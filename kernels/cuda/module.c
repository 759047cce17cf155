/* The one symbol that the module exports. */
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/device.h"

static td_status open_gpu(int index, const td_gpu_options *options, td_backend **out_backend,
                          td_error *err) {
  return td_cuda_open(index, options, TD_CUDA_TUNING, out_backend, err);
}

__attribute__((visibility("default")))
const td_gpu_module td_gpu_module_v1 = {TD_VERSION, td_cuda_device_count, open_gpu};
