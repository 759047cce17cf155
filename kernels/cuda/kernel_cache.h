/* The kernels that are loaded on one GPU, by their text. Any thread may call. */
#ifndef TD_CUDA_KERNEL_CACHE_H
#define TD_CUDA_KERNEL_CACHE_H

#include <pthread.h>
#include <sys/queue.h>

#include "kernels/cuda/device.h"
#include "kernels/cuda/disk_cache.h"

/* What the kernel in a cached text must be called. */
#define TD_CUDA_KERNEL_NAME "td_kernel"

typedef struct td_cuda_kernel td_cuda_kernel;

typedef struct {
  td_cuda_device *device;
  td_cuda_compiler compiler;
  td_disk_cache disk;
  size_t limit;
  pthread_mutex_t lock;
  pthread_cond_t settled;                              /* Some kernel has loaded, or failed to. */
  TAILQ_HEAD(td_cuda_kernels, td_cuda_kernel) kernels; /* The latest to be used comes first. */
  size_t count;
} td_kernel_cache;

/* Past limit kernels, loading one unloads those that were used longest ago, unless they are held.
 * folder and disk_limit are td_disk_cache_init()'s. */
TD_MUST_USE td_status td_kernel_cache_init(td_kernel_cache *cache, td_cuda_device *device,
                                           size_t limit, const char *folder, size_t disk_limit,
                                           td_error *err);

/* Every kernel must have been released. */
void td_kernel_cache_destroy(td_kernel_cache *cache);

/* Holds the kernel until it is released. May compile, with no lock held; threads that ask for the
 * same text meanwhile wait for that. The caller has entered the device. */
TD_MUST_USE td_status td_kernel_cache_acquire(td_kernel_cache *cache, const char *text,
                                              td_cuda_kernel **out_kernel, td_error *err);

/* Never calls CUDA, since unloading may wait for the whole GPU. */
void td_kernel_cache_release(td_kernel_cache *cache, td_cuda_kernel *kernel);

/* What cudaLaunchKernel() takes. */
const void *td_cuda_kernel_function(const td_cuda_kernel *kernel);

#endif
