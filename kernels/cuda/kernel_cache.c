#include "kernels/cuda/kernel_cache.h"

#include <stdlib.h>
#include <string.h>

struct td_cuda_kernel {
  TAILQ_ENTRY(td_cuda_kernel) link;
  td_digest key;
  size_t holders;
  cudaLibrary_t library;
  cudaKernel_t function;
  /* One that fails leaves the list, so that a later request tries again. Its last holder frees it.
   */
  bool settled;
  td_status status;
  td_error error;
};

td_status td_kernel_cache_init(td_kernel_cache *cache, td_cuda_device *device, size_t limit,
                               const char *folder, size_t disk_limit, td_error *err) {
  *cache = (td_kernel_cache){.device = device,
                             .limit = limit,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .settled = PTHREAD_COND_INITIALIZER};
  TAILQ_INIT(&cache->kernels);
  td_disk_cache_init(&cache->disk, folder, disk_limit);
  return td_cuda_compiler_init(device->sm, &cache->compiler, err);
}

/* Unloads kernels that nobody holds, the oldest first, until at most keep are left. */
static void shrink(td_kernel_cache *cache, size_t keep) {
  for (;;) {
    pthread_mutex_lock(&cache->lock);
    td_cuda_kernel *oldest =
        cache->count > keep ? TAILQ_LAST(&cache->kernels, td_cuda_kernels) : NULL;
    while (oldest && oldest->holders) oldest = TAILQ_PREV(oldest, td_cuda_kernels, link);
    if (oldest) {
      TAILQ_REMOVE(&cache->kernels, oldest, link);
      cache->count--;
    }
    pthread_mutex_unlock(&cache->lock);
    if (!oldest) return;
    cudaLibraryUnload(oldest->library);
    free(oldest);
  }
}

void td_kernel_cache_destroy(td_kernel_cache *cache) {
  shrink(cache, 0);
  TD_ASSERT(cache->count == 0);
}

static td_status load(td_kernel_cache *cache, const char *text, td_cuda_kernel *kernel) {
  td_cubin cubin;
  if (!td_disk_cache_read(&cache->disk, &kernel->key, &cubin)) {
    TD_TRY(td_cuda_compile(&cache->compiler, text, &cubin, NULL, &kernel->error));
    td_disk_cache_write(&cache->disk, &kernel->key, &cubin);
  }
  cudaError_t code =
      cudaLibraryLoadData(&kernel->library, cubin.bytes, NULL, NULL, 0, NULL, NULL, 0);
  if (code == cudaSuccess) {
    code = cudaLibraryGetKernel(&kernel->function, kernel->library, TD_CUDA_KERNEL_NAME);
    /* Loading is lazy. Asking about the kernel does it now, and not in the middle of a launch. */
    struct cudaFuncAttributes attributes;
    if (code == cudaSuccess) code = cudaFuncGetAttributes(&attributes, kernel->function);
    if (code != cudaSuccess) cudaLibraryUnload(kernel->library);
  }
  free(cubin.bytes);
  return td_cuda_check(cache->device, code, "loading a kernel", &kernel->error);
}

td_status td_kernel_cache_acquire(td_kernel_cache *cache, const char *text,
                                  td_cuda_kernel **out_kernel, td_error *err) {
  td_digest key;
  TD_TRY(td_digest_extend(&cache->compiler.digest, text, strlen(text), &key, err));
  pthread_mutex_lock(&cache->lock);
  td_cuda_kernel *kernel = TAILQ_FIRST(&cache->kernels);
  while (kernel && memcmp(&kernel->key, &key, sizeof key) != 0) kernel = TAILQ_NEXT(kernel, link);
  bool is_new = !kernel;
  if (kernel) {
    TAILQ_REMOVE(&cache->kernels, kernel, link);
  } else if ((kernel = calloc(1, sizeof *kernel))) {
    kernel->key = key;
    cache->count++;
  } else {
    pthread_mutex_unlock(&cache->lock);
    return td_out_of_memory(err, sizeof *kernel);
  }
  TAILQ_INSERT_HEAD(&cache->kernels, kernel, link);
  kernel->holders++;

  if (is_new) {
    pthread_mutex_unlock(&cache->lock);
    shrink(cache, cache->limit);
    td_status status = load(cache, text, kernel);
    pthread_mutex_lock(&cache->lock);
    kernel->settled = true;
    kernel->status = status;
    if (status != TD_OK) {
      TAILQ_REMOVE(&cache->kernels, kernel, link);
      cache->count--;
    }
    pthread_cond_broadcast(&cache->settled);
  }
  while (!kernel->settled) pthread_cond_wait(&cache->settled, &cache->lock);
  td_status status = kernel->status;
  if (status == TD_OK) {
    *out_kernel = kernel;
  } else {
    *err = kernel->error;
    if (--kernel->holders == 0) free(kernel);
  }
  pthread_mutex_unlock(&cache->lock);
  return status;
}

void td_kernel_cache_release(td_kernel_cache *cache, td_cuda_kernel *kernel) {
  pthread_mutex_lock(&cache->lock);
  kernel->holders--;
  pthread_mutex_unlock(&cache->lock);
}

const void *td_cuda_kernel_function(const td_cuda_kernel *kernel) { return kernel->function; }
