/* Plans on a GPU: what they cost, their kernels, and one launch from its copies in to its copies
 * out. Any thread may call, after entering the device for all but the estimate and discarding. */
#ifndef TD_CUDA_RUN_H
#define TD_CUDA_RUN_H

#include "kernels/backend/backend.h"
#include "kernels/backend/floor.h"
#include "kernels/cuda/device_pool.h"
#include "kernels/cuda/kernel_cache.h"
#include "kernels/cuda/pass.h"
#include "kernels/cuda/stream.h"

typedef struct td_cuda_run td_cuda_run;

/* The most blocks in one launch, while tenants share the GPU and while one has it alone. A block's
 * work is bounded (in an add it moves 48 KiB), so these bound the wait for a turn. */
typedef struct {
  int64_t shared, alone;
} td_cuda_slices;

/* What a GPU's launches share, to take turns. */
typedef struct {
  td_floor floor;
  td_cuda_slices slices;
} td_cuda_turns;

enum { TD_CUDA_BUS_BYTES_PER_NS = 8 }; /* For estimates, from the speed of PCIe. */

td_cost td_cuda_estimate(const td_plan *plan, td_cuda_thresholds thresholds);

/* The run holds its kernels until it is discarded. */
TD_MUST_USE td_status td_cuda_prepare(td_kernel_cache *cache, const td_plan *plan,
                                      td_cuda_thresholds thresholds, td_cuda_run **out_run,
                                      td_error *err);
void td_cuda_discard(td_cuda_run *run);

/* Returns when the launch is over and its memory is given back, whatever the outcome. It does not
 * call done. */
TD_MUST_USE td_status td_cuda_execute(const td_cuda_run *run, td_launch *launch,
                                      td_device_pool *pool, td_cuda_stream *stream,
                                      td_cuda_turns *turns, td_error *err);

#endif
