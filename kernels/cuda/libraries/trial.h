/* Tries a library on a small routine, and compares its result with that of our own kernels. */
#ifndef TD_CUDA_LIBRARIES_TRIAL_H
#define TD_CUDA_LIBRARIES_TRIAL_H

#include "kernels/cuda/device_pool.h"
#include "kernels/cuda/libraries/way.h"
#include "kernels/cuda/stream.h"

/* Each op, fusion and dtype has a range of TD_CUDA_TRIAL_FORMS. */
enum { TD_CUDA_TRIAL_FORMS = 1 << 7, TD_CUDA_TRIAL_KINDS = 64 * TD_CUDA_TRIAL_FORMS };

/* Routines and ways with the same number have the same trial. */
unsigned td_cuda_trial_kind(const td_routine *routine, td_cuda_fusion fusion);

/* Tries the way's library and fusion on a routine like this one, whose kernels these are. Fails
 * with TD_UNAVAILABLE if the library refuses or is wrong; any other failure says nothing about it.
 * The memory, some megabytes, does not count toward the pool's limit. */
TD_MUST_USE td_status td_cuda_try(td_cuda_way way, const td_routine *like,
                                  const td_cuda_routine_kernels *kernels, td_device_pool *pool,
                                  td_cuda_stream *stream, td_error *err);

#endif
