/* A GPU's memory: a stream-ordered pool with a cap. Any thread may call. */
#ifndef TD_CUDA_DEVICE_POOL_H
#define TD_CUDA_DEVICE_POOL_H

#include "kernels/backend/buffer.h"
#include "kernels/cuda/device.h"

typedef struct {
  td_cuda_device *device;
  cudaMemPool_t pool;
  cudaStream_t stream; /* Orders the buffers that outlive a launch. Nothing runs on it. */
  size_t limit;
  atomic_size_t used;
} td_device_pool;

/* Whether or not this succeeds, destroy the pool. The caller has entered the device, here and
 * below. */
TD_MUST_USE td_status td_device_pool_init(td_device_pool *pool, td_cuda_device *device,
                                          size_t limit, td_error *err);
void td_device_pool_destroy(td_device_pool *pool);

/* Memory for the work that is queued on stream from now until cudaFreeAsync(). It is aligned and
 * padded to a vector, as kernels expect. bytes is not 0, and is refunded once that work is over. */
TD_MUST_USE td_status td_device_pool_take(td_device_pool *pool, size_t bytes, cudaStream_t stream,
                                          void **out_data, td_error *err);
void td_device_pool_refund(td_device_pool *pool, size_t bytes);

/* A buffer that any stream may use. Release it only when no launch has it bound. */
TD_MUST_USE td_status td_device_pool_alloc(td_device_pool *pool, size_t bytes,
                                           td_buffer **out_buffer, td_error *err);
bool td_device_pool_owns(const td_device_pool *pool, const td_buffer *buffer);

/* Gives idle memory back to the driver. */
void td_device_pool_trim(td_device_pool *pool);

#endif
