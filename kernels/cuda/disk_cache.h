/* Compiled kernels in a folder, which several processes may share. The cache only saves time, so
 * trouble with it is never an error: a file that is missing or damaged is a miss. Any thread may
 * call. */
#ifndef TD_CUDA_DISK_CACHE_H
#define TD_CUDA_DISK_CACHE_H

#include <limits.h>
#include <stdatomic.h>

#include "kernels/cuda/compiler.h"

typedef struct {
  char folder[PATH_MAX]; /* Empty if nothing is kept. */
  size_t limit;
  atomic_size_t unchecked; /* Bytes written since the folder's size was last checked. */
} td_disk_cache;

/* folder may be NULL. It is made if need be, for its owner alone. Past limit bytes, the files that
 * were used longest ago are removed. */
void td_disk_cache_init(td_disk_cache *cache, const char *folder, size_t limit);

bool td_disk_cache_read(td_disk_cache *cache, const td_digest *key, td_cubin *out_cubin);
void td_disk_cache_write(td_disk_cache *cache, const td_digest *key, const td_cubin *cubin);

#endif
