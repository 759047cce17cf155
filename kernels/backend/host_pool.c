#include "kernels/backend/host_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

/* AddressSanitizer cannot see into a mapping that is reused, unless it is told. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
  SMALLEST_POOLED = 64 * 1024, /* Below this malloc is as fast, and its pages are warm. */
  HUGE_PAGE = 2 * 1024 * 1024,
  CLASSES_PER_DOUBLING = 8, /* So at most an eighth of a mapping is beyond its buffer. */
  CLASS_COUNT = 64 * CLASSES_PER_DOUBLING,
};

typedef struct mapping {
  td_buffer buffer;
  td_host_pool *pool;
  size_t capacity;
  LIST_ENTRY(mapping) in_class;
  TAILQ_ENTRY(mapping) by_age;
} mapping;

struct td_host_pool {
  pthread_mutex_t lock;
  size_t idle_limit, idle_bytes;
  atomic_int mapping_count;                  /* Idle or in use. */
  LIST_HEAD(, mapping) classes[CLASS_COUNT]; /* Idle mappings, the warmest first. */
  TAILQ_HEAD(, mapping) idle;                /* The same, the oldest first. */
};

static int top_bit(size_t bytes) { return 63 - __builtin_clzl(bytes); }

static size_t class_capacity(size_t bytes) {
  return td_align_up(bytes, ((size_t)1 << top_bit(bytes)) / CLASSES_PER_DOUBLING);
}

static size_t class_index(size_t capacity) {
  size_t step = ((size_t)1 << top_bit(capacity)) / CLASSES_PER_DOUBLING;
  return (size_t)top_bit(capacity) * CLASSES_PER_DOUBLING + capacity / step % CLASSES_PER_DOUBLING;
}

static void *map_pages(size_t capacity) {
  size_t slack = capacity >= HUGE_PAGE ? HUGE_PAGE : 0;
  char *start =
      mmap(NULL, capacity + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  if (!slack) return start;
  size_t lead = -(uintptr_t)start % HUGE_PAGE;
  if (lead) munmap(start, lead);
  munmap(start + lead + capacity, slack - lead);
  madvise(start + lead, capacity, MADV_HUGEPAGE); /* Without huge pages it is only slower. */
  return start + lead;
}

/* The pool is locked. */
static mapping *take_idle(td_host_pool *pool, mapping *idle) {
  if (!idle) return NULL;
  LIST_REMOVE(idle, in_class);
  TAILQ_REMOVE(&pool->idle, idle, by_age);
  pool->idle_bytes -= idle->capacity;
  return idle;
}

static void unmap(mapping *unused) {
  ASAN_UNPOISON_MEMORY_REGION(unused->buffer.data, unused->capacity);
  munmap(unused->buffer.data, unused->capacity);
  unused->pool->mapping_count--;
  free(unused);
}

void td_host_pool_trim(td_host_pool *pool, size_t keep) {
  for (;;) {
    pthread_mutex_lock(&pool->lock);
    mapping *oldest = pool->idle_bytes > keep ? take_idle(pool, TAILQ_FIRST(&pool->idle)) : NULL;
    pthread_mutex_unlock(&pool->lock);
    if (!oldest) return;
    unmap(oldest);
  }
}

static void recycle(td_buffer *buffer) {
  mapping *unused = TD_CONTAINER_OF(buffer, mapping, buffer);
  td_host_pool *pool = unused->pool;
  if (unused->capacity > pool->idle_limit) {
    unmap(unused);
    return;
  }
  ASAN_POISON_MEMORY_REGION(buffer->data, unused->capacity);
  pthread_mutex_lock(&pool->lock);
  LIST_INSERT_HEAD(&pool->classes[class_index(unused->capacity)], unused, in_class);
  TAILQ_INSERT_TAIL(&pool->idle, unused, by_age);
  pool->idle_bytes += unused->capacity;
  bool over = pool->idle_bytes > pool->idle_limit;
  pthread_mutex_unlock(&pool->lock);
  if (over) td_host_pool_trim(pool, pool->idle_limit);
}

static void free_plain(td_buffer *buffer) { free(buffer); }

static td_buffer *alloc_plain(size_t bytes) {
  /* One plain malloc for both parts: glibc's aligned one bypasses its per-thread cache. */
  td_buffer *buffer = malloc(sizeof *buffer + TD_BUFFER_ALIGNMENT - 1 + bytes);
  if (!buffer) return NULL;
  char *data = (char *)(buffer + 1);
  data += -(uintptr_t)data % TD_BUFFER_ALIGNMENT;
  *buffer = (td_buffer){.data = data, .bytes = bytes, .references = 1, .destroy = free_plain};
  return buffer;
}

static td_buffer *alloc_large(td_host_pool *pool, size_t bytes) {
  if (bytes > SIZE_MAX / 4) return NULL;
  size_t capacity = class_capacity(bytes);
  pthread_mutex_lock(&pool->lock);
  mapping *found = take_idle(pool, LIST_FIRST(&pool->classes[class_index(capacity)]));
  pthread_mutex_unlock(&pool->lock);

  if (!found) {
    int most = bytes < HUGE_PAGE ? TD_POOL_MAPPINGS_FOR_SMALL : TD_POOL_MAPPINGS;
    if (pool->mapping_count >= most) return alloc_plain(bytes);
    if (!(found = malloc(sizeof *found))) return NULL;
    void *data = map_pages(capacity);
    if (!data) {
      td_host_pool_trim(pool, 0);
      data = map_pages(capacity);
    }
    if (!data) {
      free(found);
      return NULL;
    }
    *found = (mapping){.buffer.data = data, .pool = pool, .capacity = capacity};
    pool->mapping_count++;
    ASAN_POISON_MEMORY_REGION(data, capacity);
  }
  found->buffer =
      (td_buffer){.data = found->buffer.data, .bytes = bytes, .references = 1, .destroy = recycle};
  ASAN_UNPOISON_MEMORY_REGION(found->buffer.data, bytes);
  return &found->buffer;
}

td_status td_host_pool_alloc(td_host_pool *pool, size_t bytes, td_buffer **out_buffer,
                             td_error *err) {
  *out_buffer = bytes < SMALLEST_POOLED ? alloc_plain(bytes) : alloc_large(pool, bytes);
  return *out_buffer ? TD_OK : td_out_of_memory(err, bytes);
}

void td_host_pool_populate(const td_buffer *buffer, size_t offset, size_t bytes) {
  /* This fails before Linux 5.14, and on a buffer from malloc, and the writer is only slower. */
  madvise((char *)buffer->data + offset, bytes, MADV_POPULATE_WRITE);
}

size_t td_host_pool_idle_bytes(td_host_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  size_t bytes = pool->idle_bytes;
  pthread_mutex_unlock(&pool->lock);
  return bytes;
}

td_status td_host_pool_create(size_t idle_limit, td_host_pool **out_pool, td_error *err) {
  td_host_pool *pool = calloc(1, sizeof *pool);
  if (!pool) return td_out_of_memory(err, sizeof *pool);
  pthread_mutex_init(&pool->lock, NULL);
  pool->idle_limit = idle_limit;
  TAILQ_INIT(&pool->idle);
  *out_pool = pool;
  return TD_OK;
}

void td_host_pool_destroy(td_host_pool *pool) {
  if (!pool) return;
  td_host_pool_trim(pool, 0);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}
