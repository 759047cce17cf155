#include "kernels/cuda/pinned_pool.h"

#include <stdlib.h>

#include "kernels/base/text.h"

enum { SMALLEST_BYTES = 4096 };

typedef struct td_pinned_buffer {
  td_buffer buffer;
  td_pinned_pool *pool;
  struct td_pinned_buffer *next;
  size_t capacity;
  int size_class;
} pinned_buffer;

void td_pinned_pool_init(td_pinned_pool *pool, td_cuda_device *device, size_t limit) {
  *pool = (td_pinned_pool){.device = device, .limit = limit, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static int class_of(size_t bytes, size_t *out_capacity) {
  size_t last = TD_MAX(bytes, (size_t)SMALLEST_BYTES) - 1;
  int step_shift = 63 - __builtin_clzll(last) - 2;
  *out_capacity = td_add_saturating(last | (((size_t)1 << step_shift) - 1), 1);
  return 4 * step_shift + (int)(last >> step_shift & 3);
}

static void park(td_buffer *buffer) {
  pinned_buffer *own = TD_CONTAINER_OF(buffer, pinned_buffer, buffer);
  td_pinned_pool *pool = own->pool;
  pthread_mutex_lock(&pool->lock);
  own->next = pool->idle_by_class[own->size_class];
  pool->idle_by_class[own->size_class] = own;
  pool->idle += own->capacity;
  pthread_mutex_unlock(&pool->lock);
}

/* The lock is held, here and in evict(). */
static pinned_buffer *unpark(td_pinned_pool *pool, int size_class) {
  pinned_buffer *own = pool->idle_by_class[size_class];
  if (own) {
    pool->idle_by_class[size_class] = own->next;
    pool->idle -= own->capacity;
  }
  return own;
}

/* Takes idle buffers out, the largest first, until at most keep bytes are pinned. */
static pinned_buffer *evict(td_pinned_pool *pool, size_t keep) {
  pinned_buffer *evicted = NULL, *own;
  for (int size_class = TD_PINNED_CLASSES - 1; size_class >= 0; size_class--) {
    while (pool->pinned > keep && (own = unpark(pool, size_class))) {
      pool->pinned -= own->capacity;
      own->next = evicted;
      evicted = own;
    }
  }
  return evicted;
}

static void unpin(pinned_buffer *evicted) {
  while (evicted) {
    pinned_buffer *next = evicted->next;
    cudaFreeHost(evicted->buffer.data);
    free(evicted);
    evicted = next;
  }
}

static td_status pin(td_pinned_pool *pool, size_t capacity, pinned_buffer **out_own,
                     td_error *err) {
  pinned_buffer *own = calloc(1, sizeof *own);
  if (!own) return td_out_of_memory(err, sizeof *own);
  cudaError_t code = cudaHostAlloc(&own->buffer.data, capacity, cudaHostAllocPortable);
  if (code != cudaSuccess) {
    free(own);
    return td_cuda_check(pool->device, code, "pinning host memory", err);
  }
  *out_own = own;
  return TD_OK;
}

td_status td_pinned_pool_alloc(td_pinned_pool *pool, size_t bytes, td_buffer **out_buffer,
                               td_error *err) {
  size_t capacity;
  int size_class = class_of(bytes, &capacity);
  pthread_mutex_lock(&pool->lock);
  pinned_buffer *own = unpark(pool, size_class), *evicted = NULL;
  size_t used = pool->pinned - pool->idle;
  bool fits = own || capacity <= pool->limit - used;
  if (fits && !own) {
    evicted = evict(pool, pool->limit - capacity);
    pool->pinned += capacity;
  }
  pthread_mutex_unlock(&pool->lock);
  if (!fits)
    return td_refuse(err, OUT_OF_MEMORY, "cannot pin %s: less of the limit of %s is free",
                     td_format_size(bytes).text, td_format_size(pool->limit).text);

  unpin(evicted);
  td_status status = own ? TD_OK : pin(pool, capacity, &own, err);
  if (!own) {
    pthread_mutex_lock(&pool->lock);
    pool->pinned -= capacity;
    pthread_mutex_unlock(&pool->lock);
    return status;
  }
  *own =
      (pinned_buffer){{own->buffer.data, bytes, TD_MEMORY_PINNED, .references = 1, .destroy = park},
                      .pool = pool,
                      .capacity = capacity,
                      .size_class = size_class};
  *out_buffer = &own->buffer;
  return TD_OK;
}

void td_pinned_pool_trim(td_pinned_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pinned_buffer *evicted = evict(pool, 0);
  pthread_mutex_unlock(&pool->lock);
  unpin(evicted);
}
