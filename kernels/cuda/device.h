/* One GPU's identity and health, and the meaning of CUDA's errors. Any thread may call. */
#ifndef TD_CUDA_DEVICE_H
#define TD_CUDA_DEVICE_H

#include <cuda_runtime_api.h>
#include <stdatomic.h>

#include "kernels/backend/gpu_module.h"

/* The oldest compute capability that the kernels are built for, as major * 10 + minor. */
enum { TD_CUDA_OLDEST_SM = 75 };

typedef struct {
  int index;
  int sm;
  char model[128];
  size_t total_bytes, free_bytes; /* When it was opened. */
  atomic_int fault;               /* The cudaError_t that made it unusable, or 0. */
  td_gpu_log *log;
} td_cuda_device;

/* Fails, in words for an operator, when there is no usable driver or no GPU. */
TD_MUST_USE td_status td_cuda_device_count(int *out_count, td_error *err);

TD_MUST_USE td_status td_cuda_device_open(int index, td_cuda_device *out_device, td_error *err);

/* Makes this the calling thread's GPU, as every thread must before it calls CUDA. Fails with
 * DEVICE_FAULT once the GPU is unusable. */
TD_MUST_USE td_status td_cuda_device_enter(td_cuda_device *device, td_error *err);

/* Turns the result of a CUDA call into a status; doing names the work, as in "copying an input".
 * An error that CUDA never recovers from marks the GPU as unusable. */
TD_MUST_USE td_status td_cuda_check(td_cuda_device *device, cudaError_t code, const char *doing,
                                    td_error *err);

/* Marks the GPU as unusable, whatever the code, and gives DEVICE_FAULT. */
TD_MUST_USE td_status td_cuda_device_fail(td_cuda_device *device, cudaError_t code, td_error *err);

/* Writes a line for the operator, which begins with the GPU's name. */
void td_cuda_log(const td_cuda_device *device, bool is_warning, const char *format, ...)
    TD_PRINTF(3, 4);

#endif
