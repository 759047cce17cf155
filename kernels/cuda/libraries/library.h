/* What the backend asks of cuBLASLt and of cuDNN. A failure here never fails a request, since our
 * own kernels can do the same work. The caller has entered the device. */
#ifndef TD_CUDA_LIBRARIES_LIBRARY_H
#define TD_CUDA_LIBRARIES_LIBRARY_H

#include "kernels/cuda/device.h"
#include "kernels/cuda/routines/stage.h"

/* How much of what follows a product the library does itself. */
typedef enum {
  TD_FUSES_NOTHING,
  TD_FUSES_SUMS, /* The bias and the residual. */
  TD_FUSES_RELU, /* Those, and then relu. */
} td_cuda_fusion;

/* One call. Its routine's offsets are unused. */
typedef struct {
  const td_routine *routine;
  td_cuda_fusion fusion;
  td_dtype result_dtype; /* The routine's, or f32 for a matmul that fuses nothing. */
  uint32_t alignment;    /* Of every operand and the result. */
  size_t workspace_bytes;
} td_library_call;

/* What a library chose for a call. It owns nothing. */
typedef struct {
  uint64_t words[8];
} td_algorithm;

typedef struct {
  const char *name;
  size_t state_bytes;
  /* Fills a zeroed state. NULL if the module was built without the library's headers. */
  td_status (*open)(void *state, size_t *out_version, td_error *err);
  void (*close)(void *state);
  /* Fails if the library cannot do the call. */
  td_status (*choose)(void *state, const td_library_call *call, td_algorithm *out_algorithm,
                      td_error *err);
  /* Queues the call. The workspace is io's scratch. */
  td_status (*launch)(void *state, const td_library_call *call, const td_algorithm *algorithm,
                      const td_routine_io *io, cudaStream_t stream, td_error *err);
  bool is_serial; /* Only one thread at a time may use the state. */
} td_cuda_library;

extern const td_cuda_library td_cublaslt, td_cudnn;

/* Both take their factors as doubles for f64, and otherwise as floats. */
static inline const void *td_library_factor(td_dtype dtype, bool is_one) {
  static const float floats[] = {0, 1};
  static const double doubles[] = {0, 1};
  return dtype == TD_F64 ? (const void *)&doubles[is_one] : (const void *)&floats[is_one];
}

/* Leaves a function that returns the library's own status, in which 0 is success. */
#define TD_LIBRARY_TRY(call)               \
  do {                                     \
    __auto_type library_code = (call);     \
    if (library_code) return library_code; \
  } while (0)

#endif
