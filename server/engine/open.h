/* Opens the devices that the operator asked for, and adds them to the engine. */
#ifndef TD_ENGINE_OPEN_H
#define TD_ENGINE_OPEN_H

#include "kernels/backend/gpu_module.h"
#include "kernels/cpu/cpu.h"
#include "server/engine/engine.h"

typedef struct {
  bool cpu;
  bool usable_gpus;    /* Takes those that work, and logs why the others do not. */
  bool needs_gpu;      /* It is an error if none of those works. */
  uint32_t named_gpus; /* Bit N is cuda:N, which must work. */
  bool forgiving;      /* No GPU must work after all: the daemon is back from a fault. */
} td_device_choice;

/* Adds "auto", "cpu", "cuda" or "cuda:N" to a choice. */
TD_MUST_USE td_status td_device_choice_add(td_device_choice *choice, const char *name,
                                           td_error *err);

/* Whether the GPUs that must work exist. It opens none. */
TD_MUST_USE td_status td_device_choice_check(const td_device_choice *choice, td_error *err);

/* CUDA is loaded only if the choice has a GPU in it. */
TD_MUST_USE td_status td_engine_open_devices(td_engine *engine, const td_device_choice *choice,
                                             const td_cpu_options *cpu_options,
                                             const td_gpu_options *gpu_options, td_error *err);

#endif
