/* Plans on a GPU: what they cost, their kernels, and one launch from its copies in to its copies
 * out. Any thread may call, after entering the device for all but the estimate and discarding. */
#ifndef TD_CUDA_RUN_H
#define TD_CUDA_RUN_H

#include "kernels/backend/backend.h"
#include "kernels/cuda/device_pool.h"
#include "kernels/cuda/kernel_cache.h"
#include "kernels/cuda/pass.h"
#include "kernels/cuda/stream.h"

typedef struct td_cuda_run td_cuda_run;

td_cost td_cuda_estimate(const td_plan *plan, td_cuda_thresholds thresholds);

/* The run holds its kernels until it is discarded. */
TD_MUST_USE td_status td_cuda_prepare(td_kernel_cache *cache, const td_plan *plan,
                                      td_cuda_thresholds thresholds, td_cuda_run **out_run,
                                      td_error *err);
void td_cuda_discard(td_cuda_run *run);

/* Returns when the launch is over and its memory is given back, whatever the outcome. It does not
 * call done. */
TD_MUST_USE td_status td_cuda_execute(const td_cuda_run *run, const td_launch *launch,
                                      td_device_pool *pool, td_cuda_stream *stream, td_error *err);

#endif
