#include "server/daemon/tuning.h"

#include <malloc.h>

#include "kernels/base/macros.h"

int td_network_thread_count(int compute_threads) {
  return TD_MIN(TD_MAX(compute_threads / 4, 1), 8);
}

void td_tune_malloc(int network_threads) {
  mallopt(M_MMAP_THRESHOLD, 32 * TD_MIB);
  mallopt(M_TRIM_THRESHOLD, 512 * TD_MIB);
  mallopt(M_TOP_PAD, 64 * TD_MIB);
  /* malloc_trim() shrinks the top of the first arena only, so each further one may keep its pad. */
  mallopt(M_ARENA_MAX, network_threads);
}

void td_trim_malloc(void) { malloc_trim(0); }
