/* The CUDA backend is a shared library that is loaded at run time, so that one build of the
 * daemon serves on hosts with and without CUDA. */
#ifndef TD_BACKEND_GPU_MODULE_H
#define TD_BACKEND_GPU_MODULE_H

#include "kernels/backend/backend.h"

/* Takes a line about libraries and graphs, from any thread. There are only so many. */
typedef void td_gpu_log(bool is_warning, const char *line);

typedef struct {
  size_t memory_limit;   /* On the device. 0 takes a share of what is free. */
  size_t pinned_limit;   /* Of pinned host memory. 0 takes a default. */
  const char *cache_dir; /* Where compiled kernels are kept between starts; NULL for nowhere. */
  td_gpu_log *log;       /* NULL for stderr. */
} td_gpu_options;

/* What the module exports, under the name TD_GPU_MODULE_SYMBOL. */
typedef struct {
  /* TD_VERSION. The module shares the daemon's private types, so the two must match. */
  const char *version;
  /* Fails, with the reason in words for an operator, when there is no driver or no GPU. */
  td_status (*count)(int *out_count, td_error *err);
  td_status (*open)(int index, const td_gpu_options *options, td_backend **out_backend,
                    td_error *err);
} td_gpu_module;

#define TD_GPU_MODULE_SYMBOL "td_gpu_module_v1"

/* Loads the file that TENSORD_CUDA_MODULE names, or else lib/tensord/libtensord_cuda.so beside the
 * program's own bin folder. The module stays loaded. The error says why there is no CUDA. */
TD_MUST_USE td_status td_gpu_module_load(const td_gpu_module **out_module, td_error *err);

#endif
