/* A stand-in for the CUDA runtime, NVRTC, cuBLASLt and cuDNN, for tests on machines with no GPU. It
 * runs the very source that NVRTC would get, and is stricter than CUDA: whatever would be a race or
 * a memory error there prints a message and aborts here. It says nothing about speed.
 *
 * A test that loads it as a module sets it up through the environment:
 *   TENSORD_STANDIN_DEVICES=N          how many GPUs there are (1)
 *   TENSORD_STANDIN_DRIVER=N           the driver's CUDA version, such as 12040; 0 for no driver
 *   TENSORD_STANDIN_SM=N               their compute capability (90)
 *   TENSORD_STANDIN_MEMORY=BYTES       the memory of each (4 GiB)
 *   TENSORD_STANDIN_FAULT_AT_KERNEL=N  the Nth kernel to run makes its GPU unusable
 *   TENSORD_STANDIN_VENDOR=N           a standin_vendor (0)
 *   TENSORD_STANDIN_CACHE=DIR          where compiled source is kept (in the build folder)
 * One that links it uses what follows. */
#ifndef TD_TESTS_GPU_STANDIN_H
#define TD_TESTS_GPU_STANDIN_H

#include <cuda_runtime_api.h>
#include <stdatomic.h>

#include "kernels/base/macros.h"

enum { STANDIN_MAX_DEVICES = 8 };

/* How cuBLASLt and cuDNN behave. */
typedef enum {
  STANDIN_SOUND,
  STANDIN_ABSENT,
  STANDIN_REFUSES,     /* No algorithm is found. */
  STANDIN_FAILS,       /* Every launch fails. */
  STANDIN_WRONG,       /* One element in a hundred. */
  STANDIN_LOSES_NAN,   /* relu makes 0 of it. */
  STANDIN_MIXES_ZEROS, /* A maximum is the first of -0 and +0. */
} standin_vendor;

typedef struct {
  int devices, driver, sm;
  _Atomic standin_vendor vendor;
  atomic_bool spoils_captures;
  size_t memory;
  /* Each counts down, and acts when it reaches 0 from 1. Calls that only release do not count. */
  atomic_long fail_at_call, fault_at_kernel;
  cudaError_t failure; /* What that call returns. If it is cudaErrorIllegalAddress, it sticks. */
  atomic_int faults[STANDIN_MAX_DEVICES];
  /* Called on a stream's thread before each kernel, and on the caller's in each compilation. */
  void (*before_kernel)(void), (*while_compiling)(void);

  /* What exists now. Objects are streams, events, pools, programs, libraries and so on. */
  atomic_long objects, libraries, graphs, pinned_bytes, device_bytes[STANDIN_MAX_DEVICES];
  /* What has happened so far. */
  atomic_long calls, compilations, kernels, copies, pinnings, trims, replays, vendor_calls;
} standin_state;

extern standin_state standin;

/* Back to the environment's settings, with no failures. Nothing may exist. */
void standin_reset(void);

#endif
