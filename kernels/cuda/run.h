/* Plans made ready for a GPU: what they cost, their kernels and their libraries. Any thread may
 * call, after entering the device for all but the estimate and discarding. */
#ifndef TD_CUDA_RUN_H
#define TD_CUDA_RUN_H

#include "kernels/backend/backend.h"
#include "kernels/cuda/libraries/libraries.h"
#include "kernels/cuda/replay.h"

/* A launch's slots go on after the plan's: those for partial results, of which the first is also a
 * routine's scratch, and then the td_fault_record. */
enum { TD_CUDA_FAULT_SLOT = TD_CUDA_PARTIAL_SLOTS, TD_CUDA_EXTRA_SLOTS };

enum { TD_CUDA_BUS_BYTES_PER_NS = 8 }; /* For estimates, from the speed of PCIe. */

/* What all of a GPU's runs use. */
typedef struct {
  td_cuda_thresholds thresholds;
  td_device_pool memory;
  td_kernel_cache kernels;
  td_cuda_libraries libraries;
  td_cuda_replays replays;
} td_cuda_context;

/* A pass takes kilobytes to describe and little time to work out, so a run keeps none. */
typedef struct {
  /* For a group, one for each pass in order. For a routine, as in td_cuda_routine_kernels. */
  td_cuda_kernel **kernels;
  td_cuda_ways *ways; /* Or NULL. */
} td_cuda_step;

typedef struct {
  const td_plan *plan;
  td_cuda_context *context;
  size_t extra_bytes[TD_CUDA_EXTRA_SLOTS];
  double device_ns;
  bool uses_cudnn;

  /* Launches write these: hashes of what some of them had bound, and how many recordings failed. */
  _Atomic uint64_t seen[8];
  atomic_int failed_recordings;

  size_t kernel_count;
  td_cuda_kernel **kernels; /* Of all steps. */
  td_cuda_step steps[];
} td_cuda_run;

td_cost td_cuda_estimate(const td_plan *plan, td_cuda_thresholds thresholds);

/* Compiles on several threads. The run holds its kernels until it is discarded. */
TD_MUST_USE td_status td_cuda_prepare(td_cuda_context *context, const td_plan *plan,
                                      td_cuda_run **out_run, td_error *err);
void td_cuda_discard(td_cuda_run *run);

/* Queues one step. slots has the address of every slot on the device. */
TD_MUST_USE td_status td_cuda_launch_step(const td_cuda_run *run, size_t step, void *const *slots,
                                          const td_element *scalars, td_cuda_queue *queue,
                                          td_error *err);

/* Reports what a launch left in its record, if anything. */
TD_MUST_USE td_status td_cuda_report_fault(const td_plan *plan, const td_fault_record *fault,
                                           td_error *err);

#endif
