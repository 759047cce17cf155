/* Opens NVIDIA's libraries. The tests' stand-in has its own version of these two functions. */
#ifndef TD_CUDA_LIBRARIES_LOADER_H
#define TD_CUDA_LIBRARIES_LOADER_H

#include "kernels/base/status.h"

typedef struct {
  const char *file;         /* Its name for the dynamic loader. */
  const char *variable;     /* Of the environment. It may name the file, or be "none". */
  const char *wheel;        /* The folder that it has among NVIDIA's Python wheels. */
  const char *const *parts; /* Files beside it without which it would abort. Ends with NULL. */
} td_cuda_library_file;

/* The library stays loaded. */
TD_MUST_USE td_status td_cuda_load(const td_cuda_library_file *library, void **out_handle,
                                   td_error *err);

/* Or NULL. */
void *td_cuda_symbol(void *handle, const char *name);

/* For a list of functions in an X macro. The second needs api, handle and err in scope. */
#define TD_CUDA_DECLARE(name) __typeof__(name) *(name);
#define TD_CUDA_RESOLVE(name)                                    \
  api->name = (__typeof__(name) *)td_cuda_symbol(handle, #name); \
  if (!api->name) return td_fail(err, TD_UNAVAILABLE, "it has no " #name);

#define TD_CUDA_QUOTE(number) #number
#define TD_CUDA_FILE_NAME(stem, major) stem ".so." TD_CUDA_QUOTE(major)

#endif
