/* The CPU backend: SIMD loops over tiles that stay in L1, on a pool of threads. */
#ifndef TD_CPU_CPU_H
#define TD_CPU_CPU_H

#include "kernels/backend/backend.h"
#include "kernels/backend/host_pool.h"

enum { TD_CPU_MAX_THREADS = 1024 };

typedef struct {
  int threads; /* 0 takes td_cpu_count(). */
  /* The highest instruction set to use: "baseline", "avx2" or "avx512" on x86-64, and "baseline"
   * (NEON) on aarch64. NULL takes the best that the processor has. */
  const char *max_isa;
} td_cpu_options;

/* Whether this build knows the name as a max_isa. */
TD_MUST_USE td_status td_cpu_check_isa(const char *name, td_error *err);

/* The pool must outlive the backend. The description begins with the instruction set in use. */
TD_MUST_USE td_status td_cpu_open(const td_cpu_options *options, td_host_pool *memory,
                                  td_backend **out_backend, td_error *err);

/* The processors that this process may use, by its affinity and its cgroup's quota. */
int td_cpu_count(void);

/* The memory that this process may use, by the machine and its cgroup's limit. */
size_t td_host_memory_bytes(void);

#endif
