/* One way to do a routine with a library: its calls, and then our own kernel for what they leave. A
 * call cannot be interrupted, so a long routine is cut into pieces. Any thread may call. */
#ifndef TD_CUDA_LIBRARIES_WAY_H
#define TD_CUDA_LIBRARIES_WAY_H

#include <pthread.h>

#include "kernels/cuda/libraries/library.h"
#include "kernels/cuda/queue.h"

/* A library on one GPU. */
typedef struct {
  const td_cuda_library *calls;
  pthread_mutex_t lock; /* Recursive. For opening, and for every use of a serial library. */
  atomic_bool tried;
  void *state; /* Once it has been tried; NULL if it is not to be had. */
  size_t version;
} td_library_instance;

typedef struct {
  td_library_instance *library;
  td_cuda_fusion fusion;
  int64_t each;               /* Rows, matrices or images in a piece. */
  td_algorithm algorithms[2]; /* For a whole piece, and for a shorter last one. */
} td_cuda_way;

/* The library that suits a routine, or NULL. It may still be absent, or refuse. */
const td_cuda_library *td_cuda_library_for(const td_routine *routine,
                                           td_cuda_thresholds thresholds);

/* These two are for such a routine, and hold for all its ways. */
size_t td_cuda_way_scratch(const td_routine *routine);
double td_cuda_way_ns(const td_routine *routine);

/* Completes a way that has its library and its fusion. Fails if the library refuses. */
TD_MUST_USE td_status td_cuda_way_plan(td_cuda_way *way, const td_routine *routine,
                                       td_cuda_thresholds thresholds, td_error *err);

/* Fails with TD_UNAVAILABLE if the library does. The result is then still to be written. */
TD_MUST_USE td_status td_cuda_way_launch(const td_cuda_way *way, const td_routine *routine,
                                         const td_cuda_kernel *finish, const td_routine_io *io,
                                         td_cuda_queue *queue, td_error *err);

#endif
