#include "server/daemon/tuning.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "kernels/base/macros.h"

/* A second one makes a lone call a third slower, since gRPC's pollers take turns. More add little
 * to that. */
int td_network_thread_count(int compute_threads) {
  return compute_threads < 8 ? 1 : TD_MIN(compute_threads / 2, 8);
}

static int arena_count;

static void keep_freed_pages(bool keep) {
  mallopt(M_TRIM_THRESHOLD, keep ? 512 * TD_MIB : 0);
  mallopt(M_TOP_PAD, keep ? 64 * TD_MIB : 0);
}

void td_tune_malloc(int network_threads) {
  mallopt(M_MMAP_THRESHOLD, 32 * TD_MIB);
  keep_freed_pages(true);
  arena_count = network_threads;
  mallopt(M_ARENA_MAX, arena_count);
}

static void *shrink_own_arena(void *unused) {
  void *volatile block = malloc(128 * TD_KIB);
  free(block);
  return unused;
}

/* malloc_trim() shrinks the top of the first arena only. Another's shrinks when a large block of it
 * is freed, and new threads are given the arenas in turn. */
void td_trim_malloc(void) {
  if (arena_count > 1) {
    keep_freed_pages(false);
    pthread_t thread;
    for (int i = 0; i < arena_count && !pthread_create(&thread, NULL, shrink_own_arena, NULL); i++)
      pthread_join(thread, NULL);
    keep_freed_pages(true);
  }
  malloc_trim(0);
}
