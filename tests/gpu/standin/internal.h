/* What the stand-in's files share. */
#ifndef TD_TESTS_GPU_STANDIN_INTERNAL_H
#define TD_TESTS_GPU_STANDIN_INTERNAL_H

#include "tests/gpu/standin/kernel.h"
#include "tests/gpu/standin/standin.h"

__attribute__((noreturn)) void standin_abort(const char *format, ...) TD_PRINTF(1, 2);

#define STANDIN_REQUIRE(condition, ...) ((condition) ? (void)0 : standin_abort(__VA_ARGS__))

/* Begins each call that needs a GPU and can fail. */
#define STANDIN_ENTER()                         \
  do {                                          \
    cudaError_t entered = standin_enter();      \
    if (entered != cudaSuccess) return entered; \
  } while (0)

cudaError_t standin_enter(void);
/* The calling thread's GPU. Unlike CUDA, the stand-in has no default. */
int standin_device(void);
/* What a call that releases returns. It releases even so, which lets tests count leaks. */
cudaError_t standin_health(void);
bool standin_count_down(atomic_long *counter);
/* Zeroed, or aborts. */
void *standin_new(size_t bytes);
const char *standin_cache_folder(void);

/* One piece of queued work, at the start of a block from standin_new(). The pieces of all streams
 * run one at a time, except for prepare. On a faulty GPU run is still called, to clean up. */
typedef struct standin_work {
  struct standin_work *next;
  int64_t due_ns;
  int device;
  atomic_int *uses; /* Counts it while it is queued or in a graph. May be NULL. */
  void (*prepare)(void);
  void (*run)(struct standin_work *work, bool healthy);
} standin_work;

void standin_enqueue(cudaStream_t stream, standin_work *work);

/* Between these two, work is set aside in a list. */
void standin_begin_capture(cudaStream_t stream);
standin_work *standin_end_capture(cudaStream_t stream);
void standin_require_running(cudaStream_t stream);

/* For work that is running: where bytes of device memory really are. */
void *standin_resolve(const void *address, size_t bytes, int device);

void standin_run_grid(const standin_kernel *kernel, void **arguments, unsigned blocks,
                      unsigned threads, int device);

#endif
