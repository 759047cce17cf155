/* The CUDA backend. The daemon reaches it through the module (kernels/backend/gpu_module.h).
 *
 * Each stream has a thread, which takes one launch at a time from a shared queue and sees it
 * through. So one launch's copies overlap another's kernels, and an idle GPU has only threads that
 * sleep. Tenants take turns with their kernels (kernels/backend/floor.h). */
#ifndef TD_CUDA_CUDA_H
#define TD_CUDA_CUDA_H

#include "kernels/backend/gpu_module.h"
#include "kernels/cuda/execute.h"

enum {
  TD_CUDA_STREAMS = 4, /* For one tenant. */
  TD_CUDA_ALL_STREAMS = 8,
  TD_CUDA_SPARE_STREAMS = 3, /* These go only to tenants that have none. */
};

/* Fixed in the module. Tests lower them. */
typedef struct {
  td_cuda_thresholds thresholds;
  size_t loaded_kernels;
  size_t disk_bytes;
  td_cuda_slices slices;
  size_t booth_bytes, recorded_launches; /* See td_cuda_replays. */
} td_cuda_tuning;

#define TD_CUDA_TUNING \
  ((td_cuda_tuning){TD_CUDA_THRESHOLDS, 1024, 256 * TD_MIB, {32768, 262144}, 256 * TD_MIB, 32768})

TD_MUST_USE td_status td_cuda_open(int index, const td_gpu_options *options, td_cuda_tuning tuning,
                                   td_backend **out_backend, td_error *err);

#endif
