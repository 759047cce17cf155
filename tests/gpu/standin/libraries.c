/* Loading and launching kernels. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/gpu/standin/internal.h"

enum { ARGUMENT_BYTES = 4096 };

struct CUlib_st {
  void *handle;
  const standin_kernel *kernel;
  atomic_int queued; /* Launches that have not run, and those in graphs. */
};

typedef struct {
  standin_work work;
  cudaLibrary_t library;
  unsigned blocks, threads;
  _Alignas(8) char arguments[ARGUMENT_BYTES];
} launch_work;

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                enum cudaJitOption *jitOptions, void **jitOptionsValues,
                                unsigned int numJitOptions, enum cudaLibraryOption *libraryOptions,
                                void **libraryOptionValues, unsigned int numLibraryOptions) {
  STANDIN_REQUIRE(!jitOptions && !jitOptionsValues && !numJitOptions && !libraryOptions &&
                      !libraryOptionValues && !numLibraryOptions,
                  "a library has options");
  STANDIN_ENTER();
  /* The loader knows libraries by name, so no name is used twice. */
  static atomic_long serial;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%ld-XXXXXX", standin_cache_folder(), serial++);
  size_t size;
  memcpy(&size, code, sizeof size);
  mkdir(standin_cache_folder(), 0700);
  int file = mkstemp(path);
  STANDIN_REQUIRE(file >= 0 && write(file, (const char *)code + sizeof size, size) == (ssize_t)size,
                  "cannot write %s", path);
  close(file);
  void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  unlink(path);
  STANDIN_REQUIRE(handle, "cannot load a kernel: %s", dlerror());
  *library = standin_new(sizeof **library);
  **library = (struct CUlib_st){.handle = handle, .kernel = dlsym(handle, "standin_export")};
  standin.objects++;
  standin.libraries++;
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  STANDIN_REQUIRE(!library->queued, "a kernel was unloaded while it was queued or in a graph");
  dlclose(library->handle);
  free(library);
  standin.objects--;
  standin.libraries--;
  return standin_health();
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name) {
  STANDIN_ENTER();
  if (strcmp(name, library->kernel->name) != 0) return cudaErrorSymbolNotFound;
  *pKernel = (cudaKernel_t)library;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
  const standin_kernel *kernel = ((const struct CUlib_st *)func)->kernel;
  *attr =
      (struct cudaFuncAttributes){.sharedSizeBytes = (size_t)(kernel->shared_end - kernel->shared)};
  return standin_enter();
}

static void run_launch(standin_work *work, bool healthy) {
  launch_work *launch = (launch_work *)work;
  const standin_kernel *kernel = launch->library->kernel;
  if (healthy && standin_count_down(&standin.fault_at_kernel)) {
    standin.faults[work->device] = cudaErrorIllegalAddress;
  } else if (healthy) {
    void *arguments[] = {launch->arguments, launch->arguments + kernel->argument_bytes[0]};
    standin_run_grid(kernel, arguments, launch->blocks, launch->threads, work->device);
    standin.kernels++;
  }
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(gridDim.x && gridDim.x <= INT32_MAX && gridDim.y == 1 && gridDim.z == 1 &&
                      blockDim.y == 1 && blockDim.z == 1 && !sharedMem,
                  "a bad launch");
  launch_work *launch = standin_new(sizeof *launch);
  *launch = (launch_work){{.prepare = standin.before_kernel, .run = run_launch},
                          (cudaLibrary_t)func,
                          gridDim.x,
                          blockDim.x,
                          ""};
  const unsigned long *bytes = launch->library->kernel->argument_bytes;
  STANDIN_REQUIRE(bytes[0] % 8 == 0 && bytes[0] + bytes[1] <= ARGUMENT_BYTES, "bad arguments");
  memcpy(launch->arguments, args[0], bytes[0]);
  memcpy(launch->arguments + bytes[0], args[1], bytes[1]);
  launch->work.uses = &launch->library->queued;
  standin_enqueue(stream, &launch->work);
  return cudaSuccess;
}
