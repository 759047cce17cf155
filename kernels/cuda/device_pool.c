#include "kernels/cuda/device_pool.h"

#include <stdlib.h>

#include "kernels/base/text.h"
#include "kernels/cuda/device/params.h"

typedef struct {
  td_buffer buffer;
  td_device_pool *pool;
} device_buffer;

td_status td_device_pool_init(td_device_pool *pool, td_cuda_device *device, size_t limit,
                              td_error *err) {
  *pool = (td_device_pool){.device = device, .limit = limit};
  /* The cap is our own count, which is exact. CUDA's maxSize goes by the pool's own chunks, so it
   * would refuse work that was admitted. */
  struct cudaMemPoolProps properties = {
      .allocType = cudaMemAllocationTypePinned,
      .location = {.type = cudaMemLocationTypeDevice, .id = device->index}};
  const char *doing = "creating its memory pool";
  cudaMemPool_t created;
  TD_TRY(td_cuda_check(device, cudaMemPoolCreate(&created, &properties), doing, err));
  pool->pool = created;
  /* By default a pool would give all idle memory back at every wait. */
  uint64_t keep = limit;
  TD_TRY(td_cuda_check(device,
                       cudaMemPoolSetAttribute(created, cudaMemPoolAttrReleaseThreshold, &keep),
                       doing, err));
  cudaStream_t stream;
  TD_TRY(
      td_cuda_check(device, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), doing, err));
  pool->stream = stream;
  return TD_OK;
}

void td_device_pool_destroy(td_device_pool *pool) {
  TD_ASSERT(atomic_load(&pool->used) == 0);
  if (pool->stream) {
    cudaStreamSynchronize(pool->stream);
    cudaStreamDestroy(pool->stream);
  }
  if (pool->pool) cudaMemPoolDestroy(pool->pool);
}

td_status td_device_pool_take(td_device_pool *pool, size_t bytes, cudaStream_t stream,
                              void **out_data, td_error *err) {
  size_t used = atomic_load(&pool->used);
  do {
    if (bytes > pool->limit - used)
      return td_refuse(err, OUT_OF_MEMORY, "cuda:%d needs %s, and less of its limit of %s is free",
                       pool->device->index, td_format_size(bytes).text,
                       td_format_size(pool->limit).text);
  } while (!atomic_compare_exchange_weak(&pool->used, &used, used + bytes));

  void *data;
  size_t padded = td_align_up(bytes, TD_CUDA_VECTOR_BYTES);
  cudaError_t code = cudaMallocFromPoolAsync(&data, padded, pool->pool, stream);
  if (code == cudaSuccess) {
    *out_data = data;
    return TD_OK;
  }
  td_device_pool_refund(pool, bytes);
  if (code == cudaErrorMemoryAllocation)
    return td_refuse(err, OUT_OF_MEMORY,
                     "cuda:%d has no room for %s; another program may be using the GPU",
                     pool->device->index, td_format_size(bytes).text);
  return td_cuda_check(pool->device, code, "allocating memory", err);
}

void td_device_pool_refund(td_device_pool *pool, size_t bytes) {
  atomic_fetch_sub(&pool->used, bytes);
}

static void destroy_buffer(td_buffer *buffer) {
  device_buffer *own = TD_CONTAINER_OF(buffer, device_buffer, buffer);
  if (buffer->data) {
    cudaSetDevice(own->pool->device->index);
    cudaFreeAsync(buffer->data, own->pool->stream);
    td_device_pool_refund(own->pool, buffer->bytes);
  }
  free(own);
}

td_status td_device_pool_alloc(td_device_pool *pool, size_t bytes, td_buffer **out_buffer,
                               td_error *err) {
  device_buffer *own = malloc(sizeof *own);
  if (!own) return td_out_of_memory(err, sizeof *own);
  *own = (device_buffer){
      {.bytes = bytes, .memory = TD_MEMORY_DEVICE, .references = 1, .destroy = destroy_buffer},
      pool};
  td_status status = TD_OK;
  if (bytes) {
    status = td_device_pool_take(pool, bytes, pool->stream, &own->buffer.data, err);
    /* Other streams may use the memory only once this one has reached the allocation. */
    if (status == TD_OK)
      status = td_cuda_check(pool->device, cudaStreamSynchronize(pool->stream), "allocating memory",
                             err);
  }
  if (status == TD_OK)
    *out_buffer = &own->buffer;
  else
    destroy_buffer(&own->buffer);
  return status;
}

bool td_device_pool_owns(const td_device_pool *pool, const td_buffer *buffer) {
  return buffer->destroy == destroy_buffer &&
         TD_CONTAINER_OF(buffer, device_buffer, buffer)->pool == pool;
}

void td_device_pool_trim(td_device_pool *pool) {
  /* Memory counts as idle only when the host has seen its stream reach the free. */
  cudaStreamSynchronize(pool->stream);
  cudaMemPoolTrimTo(pool->pool, 0);
}
