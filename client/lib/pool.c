#include "client/lib/pool.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "client/lib/region.h"
#include "kernels/base/clock.h"

enum { MAX_BLOCKS = 16 };
#define MAX_BLOCK_BYTES (256 * TD_MIB)
#define MAX_POOL_BYTES (512 * TD_MIB)

#define IDLE_NS (2 * TD_SECOND_NS) /* How long a block waits to be used again. */
#define BACKOFF_NS TD_SECOND_NS    /* After the daemon has refused a region. */

struct td_block {
  LIST_ENTRY(td_block) link;
  td_pool *pool;
  td_region region;
  int64_t idle_since;
};

typedef LIST_HEAD(, td_block) block_list;

struct td_pool {
  td_registry registry;
  bool enabled;
  td_session *session;
  td_timer sweeper;
  _Atomic int64_t retry_at;

  pthread_mutex_t lock; /* Guards the rest. */
  block_list idle, allocated;
  size_t count, bytes; /* Of the blocks that are idle or lent. */
  bool closed;
};

static td_block *new_block(td_pool *pool, size_t bytes) {
  td_block *block = calloc(1, sizeof *block);
  if (!block) return NULL;
  block->pool = pool;
  if (td_region_map(&block->region, bytes)) return block;
  free(block);
  return NULL;
}

static void free_blocks(td_block *first) {
  for (td_block *next; first; first = next) {
    next = LIST_NEXT(first, link);
    td_region_unmap(&first->region);
    free(first);
  }
}

/* Unmapping is slow, so the block waits in doomed until the lock is free. */
static void retire(td_pool *pool, td_block *block, block_list *doomed) {
  pool->count--;
  pool->bytes -= block->region.bytes;
  LIST_INSERT_HEAD(doomed, block, link);
}

static void retire_idle(td_pool *pool, int64_t since, block_list *doomed) {
  for (td_block *block = LIST_FIRST(&pool->idle), *next; block; block = next) {
    next = LIST_NEXT(block, link);
    if (block->idle_since > since) continue;
    LIST_REMOVE(block, link);
    retire(pool, block, doomed);
  }
}

/* The last to leave a closed pool frees it. */
static void unlock_and_free(td_pool *pool, block_list *doomed) {
  bool last = pool->closed && !pool->count;
  pthread_mutex_unlock(&pool->lock);
  free_blocks(LIST_FIRST(doomed));
  if (last) free(pool);
}

static void trim(td_pool *pool, int64_t since) {
  block_list doomed = {0};
  pthread_mutex_lock(&pool->lock);
  retire_idle(pool, since, &doomed);
  if (!LIST_EMPTY(&pool->idle)) td_timer_set(&pool->sweeper, IDLE_NS / 2);
  unlock_and_free(pool, &doomed);
}

static void sweep(void *pool) { trim(pool, td_now_ns() - IDLE_NS); }

void td_pool_trim(td_pool *pool) { trim(pool, INT64_MAX); }

td_pool *td_pool_new(const td_channel_settings *settings, bool enabled, td_session *session) {
  td_pool *pool = malloc(sizeof *pool);
  if (!pool) return NULL;
  *pool = (td_pool){.session = session, .lock = PTHREAD_MUTEX_INITIALIZER};
  pool->enabled = enabled && td_registry_init(&pool->registry, settings);
  td_timer_init(&pool->sweeper, sweep, pool);
  return pool;
}

void td_pool_close(td_pool *pool) {
  td_timer_stop(&pool->sweeper);
  free_blocks(LIST_FIRST(&pool->allocated));
  block_list doomed = {0};
  pthread_mutex_lock(&pool->lock);
  pool->closed = true;
  retire_idle(pool, INT64_MAX, &doomed);
  unlock_and_free(pool, &doomed);
}

bool td_pool_usable(td_pool *pool) {
  return pool->enabled && td_now_ns() >= pool->retry_at && td_registry_exists(&pool->registry);
}

static bool enrol(td_block *block, uint64_t *out_region) {
  td_pool *pool = block->pool;
  td_status status = td_region_register(&block->region, &pool->registry, out_region);
  if (status == TD_NOT_FOUND)
    td_session_lost(pool->session);
  else if (status != TD_OK)
    pool->retry_at = td_now_ns() + BACKOFF_NS;
  return status == TD_OK;
}

/* A much larger block is left for the large tensors that it was made for. */
static td_block *best_fit(const td_pool *pool, size_t bytes) {
  td_block *best = NULL, *block;
  LIST_FOREACH(block, &pool->idle, link) {
    size_t size = block->region.bytes;
    if (size >= bytes && size / 4 <= bytes && (!best || size < best->region.bytes)) best = block;
  }
  return best;
}

static bool has_room(const td_pool *pool, size_t bytes) {
  return pool->count < MAX_BLOCKS && pool->bytes + bytes <= MAX_POOL_BYTES;
}

static td_block *take(td_pool *pool, size_t bytes) {
  block_list doomed = {0};
  pthread_mutex_lock(&pool->lock);
  td_block *block = best_fit(pool, bytes);
  if (block) {
    LIST_REMOVE(block, link);
  } else {
    /* Eight sizes to each doubling, so that tensors of nearly one size share blocks. */
    bytes = td_align_up(bytes, (size_t)1 << (60 - __builtin_clzll(bytes)));
    if (!has_room(pool, bytes)) retire_idle(pool, INT64_MAX, &doomed);
    if (has_room(pool, bytes) && (block = new_block(pool, bytes))) {
      pool->count++;
      pool->bytes += bytes;
    }
  }
  unlock_and_free(pool, &doomed);
  return block;
}

td_block *td_pool_borrow(td_pool *pool, size_t bytes, char **out_data, uint64_t *out_region) {
  if (bytes > MAX_BLOCK_BYTES || td_now_ns() < pool->retry_at) return NULL;
  td_block *block = take(pool, TD_MAX(bytes, TD_SHARED_MIN_BYTES));
  if (block && enrol(block, out_region)) {
    *out_data = block->region.data;
    return block;
  }
  td_block_return(block, false);
  return NULL;
}

void td_block_return(td_block *block, bool reusable) {
  if (!block) return;
  td_pool *pool = block->pool;
  block_list doomed = {0};
  pthread_mutex_lock(&pool->lock);
  if (reusable && !pool->closed && td_timer_set(&pool->sweeper, IDLE_NS)) {
    block->idle_since = td_now_ns();
    LIST_INSERT_HEAD(&pool->idle, block, link);
  } else {
    retire(pool, block, &doomed);
  }
  unlock_and_free(pool, &doomed);
}

static td_block *allocation_at(const td_pool *pool, const void *data) {
  td_block *block;
  LIST_FOREACH(block, &pool->allocated, link) {
    if ((uintptr_t)data - (uintptr_t)block->region.data < block->region.bytes) break;
  }
  return block;
}

bool td_pool_find(td_pool *pool, const void *data, size_t bytes, Tensord__V1__SharedBytes *out) {
  pthread_mutex_lock(&pool->lock);
  td_block *block = allocation_at(pool, data);
  pthread_mutex_unlock(&pool->lock);
  if (!block || td_now_ns() < pool->retry_at) return false;
  out->offset = (size_t)((const char *)data - block->region.data);
  out->length = bytes;
  return out->offset % TD_SHARED_ALIGNMENT == 0 && bytes <= block->region.bytes - out->offset &&
         enrol(block, &out->region);
}

void *td_pool_alloc(td_pool *pool, size_t bytes) {
  td_block *block = new_block(pool, TD_MAX(bytes, 1));
  if (!block) return NULL;
  pthread_mutex_lock(&pool->lock);
  LIST_INSERT_HEAD(&pool->allocated, block, link);
  pthread_mutex_unlock(&pool->lock);
  return block->region.data;
}

void td_pool_free(td_pool *pool, void *data) {
  block_list doomed = {0};
  pthread_mutex_lock(&pool->lock);
  td_block *block = allocation_at(pool, data);
  TD_ASSERT(block && block->region.data == data);
  LIST_REMOVE(block, link);
  LIST_INSERT_HEAD(&doomed, block, link);
  unlock_and_free(pool, &doomed);
}
