/* Turns kernel text into machine code with NVRTC. Needs no GPU. Any thread may call. */
#ifndef TD_CUDA_COMPILER_H
#define TD_CUDA_COMPILER_H

#include "kernels/base/status.h"

typedef struct {
  unsigned char bytes[32];
} td_digest;

/* The SHA-256 of a digest followed by some bytes. */
TD_MUST_USE td_status td_digest_extend(const td_digest *start, const void *bytes, size_t size,
                                       td_digest *out_digest, td_error *err);

typedef struct {
  char architecture[32]; /* As an option. */
  td_digest digest;      /* Of NVRTC's version, every option and the prelude. */
} td_cuda_compiler;

/* The caller frees bytes. */
typedef struct {
  char *bytes;
  size_t size;
} td_cubin;

/* sm is the GPU's compute capability, as major * 10 + minor. */
TD_MUST_USE td_status td_cuda_compiler_init(int sm, td_cuda_compiler *out_compiler, td_error *err);

/* Compiles the prelude followed by text. If out_ptx is not NULL, it gets a string to free. */
TD_MUST_USE td_status td_cuda_compile(const td_cuda_compiler *compiler, const char *text,
                                      td_cubin *out_cubin, char **out_ptx, td_error *err);

#endif
