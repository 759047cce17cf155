/* The libraries of one GPU. Each is loaded when a routine first suits it, and is trusted with a
 * kind of routine only after a trial. Any thread may call, after entering the device. */
#ifndef TD_CUDA_LIBRARIES_LIBRARIES_H
#define TD_CUDA_LIBRARIES_LIBRARIES_H

#include "kernels/cuda/libraries/trial.h"

typedef struct {
  td_device_pool *pool;
  td_library_instance cublaslt, cudnn;
  pthread_mutex_t lock;  /* For trials, and what follows. */
  td_cuda_stream stream; /* Made for the first. */
  uint8_t verdicts[TD_CUDA_TRIAL_KINDS];
  uint64_t announced; /* A bit for each op, fusion and dtype that the log has named. */
  atomic_int complaints;
} td_cuda_libraries;

void td_cuda_libraries_init(td_cuda_libraries *libraries, td_device_pool *pool);
void td_cuda_libraries_destroy(td_cuda_libraries *libraries);

/* Loads the library that suits the routine, which is slow the first time. Gives NULL for none. */
td_library_instance *td_cuda_libraries_load(td_cuda_libraries *libraries, const td_routine *routine,
                                            td_cuda_thresholds thresholds);

/* A routine's ways, the best first. Our own kernels come after the last. */
typedef struct {
  td_cuda_way ways[2];
  int count;
  atomic_int failed; /* How many have failed at a launch. */
} td_cuda_ways;

void td_cuda_find_ways(td_cuda_libraries *libraries, const td_routine *routine,
                       td_cuda_thresholds thresholds, const td_cuda_routine_kernels *kernels,
                       td_cuda_ways *out_ways);

/* Launches the first way that works, if any does. */
TD_MUST_USE td_status td_cuda_launch_ways(td_cuda_libraries *libraries, td_cuda_ways *ways,
                                          const td_routine *routine, const td_cuda_kernel *finish,
                                          const td_routine_io *io, td_cuda_queue *queue,
                                          bool *out_launched, td_error *err);

#endif
