/* Host memory that a GPU copies by itself. Pinning is slow and unpinning waits for the GPU, so
 * buffers are kept for reuse and releasing one never calls CUDA. Any thread may call. */
#ifndef TD_CUDA_PINNED_POOL_H
#define TD_CUDA_PINNED_POOL_H

#include <pthread.h>

#include "kernels/backend/buffer.h"
#include "kernels/cuda/device.h"

/* Sizes are rounded up to one of four steps between powers of two. */
enum { TD_PINNED_CLASSES = 4 * 64 };

typedef struct {
  td_cuda_device *device;
  size_t limit;
  pthread_mutex_t lock;
  size_t pinned, idle; /* Bytes. The first includes the second. */
  struct td_pinned_buffer *idle_by_class[TD_PINNED_CLASSES];
} td_pinned_pool;

void td_pinned_pool_init(td_pinned_pool *pool, td_cuda_device *device, size_t limit);

/* Fails with TD_RESOURCE_EXHAUSTED at the limit. The caller has entered the device. */
TD_MUST_USE td_status td_pinned_pool_alloc(td_pinned_pool *pool, size_t bytes,
                                           td_buffer **out_buffer, td_error *err);

/* Unpins the idle buffers. Once all are released, that leaves nothing to destroy. */
void td_pinned_pool_trim(td_pinned_pool *pool);

#endif
