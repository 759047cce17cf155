/* Matrix products by cuBLASLt. Its matrices are column-major, so it is asked for the transpose,
 * b^T @ a^T, and its first operand is our second. */
#include "kernels/cuda/libraries/library.h"

#ifdef TD_HAS_CUBLASLT
#include <cublasLt.h>
#include <string.h>

#include "kernels/cuda/libraries/loader.h"

#define FUNCTIONS(X)                      \
  X(cublasLtCreate)                       \
  X(cublasLtDestroy)                      \
  X(cublasLtGetVersion)                   \
  X(cublasLtMatmul)                       \
  X(cublasLtMatmulAlgoGetHeuristic)       \
  X(cublasLtMatmulDescCreate)             \
  X(cublasLtMatmulDescDestroy)            \
  X(cublasLtMatmulDescSetAttribute)       \
  X(cublasLtMatmulPreferenceCreate)       \
  X(cublasLtMatmulPreferenceDestroy)      \
  X(cublasLtMatmulPreferenceSetAttribute) \
  X(cublasLtMatrixLayoutCreate)           \
  X(cublasLtMatrixLayoutDestroy)          \
  X(cublasLtMatrixLayoutSetAttribute)

typedef struct {
  FUNCTIONS(TD_CUDA_DECLARE)
  cublasLtHandle_t handle;
} blas;

_Static_assert(sizeof(cublasLtMatmulAlgo_t) == sizeof(td_algorithm), "a choice holds it");

enum { LEFT, RIGHT, RESULT, MATRICES };

typedef struct {
  cublasLtMatmulDesc_t product;
  cublasLtMatrixLayout_t layouts[MATRICES];
  cublasLtMatmulPreference_t preference;
} descriptors;

static td_status check(cublasStatus_t code, td_error *err) {
  if (code == CUBLAS_STATUS_SUCCESS) return TD_OK;
  return td_fail(err, TD_UNAVAILABLE, "it gave status %d", (int)code);
}

static td_status open_blas(void *state, size_t *out_version, td_error *err) {
  blas *api = state;
  static const td_cuda_library_file file = {TD_CUDA_FILE_NAME("libcublasLt", CUBLAS_VER_MAJOR),
                                            "TENSORD_CUBLASLT", "cublas", NULL};
  void *handle;
  TD_TRY(td_cuda_load(&file, &handle, err));
  FUNCTIONS(TD_CUDA_RESOLVE)
  *out_version = api->cublasLtGetVersion();
  return check(api->cublasLtCreate(&api->handle), err);
}

static void close_blas(void *state) {
  blas *api = state;
  api->cublasLtDestroy(api->handle);
}

static cudaDataType type_of(td_dtype dtype) {
  return dtype == TD_F16    ? CUDA_R_16F
         : dtype == TD_BF16 ? CUDA_R_16BF
         : dtype == TD_F32  ? CUDA_R_32F
                            : CUDA_R_64F;
}

/* At most one axis of the batch is longer than 1. */
static cublasStatus_t lay_out(const blas *api, const td_array *array, td_dtype dtype,
                              cublasLtMatrixLayout_t *out_layout) {
  const int64_t *extents = array->type.shape.extents;
  int rows = array->type.shape.rank - 2;
  int inner = td_cuda_is_row_major(array) ? rows + 1 : rows, outer = 2 * rows + 1 - inner;
  int64_t pitch = TD_MAX(array->strides[outer], extents[inner]);
  if (pitch > INT32_MAX || extents[outer] > INT32_MAX) return CUBLAS_STATUS_NOT_SUPPORTED;
  TD_LIBRARY_TRY(api->cublasLtMatrixLayoutCreate(
      out_layout, type_of(dtype), (uint64_t)extents[inner], (uint64_t)extents[outer], pitch));
  for (int axis = 0; axis < rows; axis++) {
    if (extents[axis] == 1) continue;
    int32_t count = (int32_t)extents[axis];
    int64_t stride = array->strides[axis];
    if (stride < 0) return CUBLAS_STATUS_NOT_SUPPORTED;
    TD_LIBRARY_TRY(api->cublasLtMatrixLayoutSetAttribute(
        *out_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
    TD_LIBRARY_TRY(api->cublasLtMatrixLayoutSetAttribute(
        *out_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
  }
  return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe(const blas *api, const td_library_call *call, const void *bias,
                               descriptors *out) {
  const td_routine *routine = call->routine;
  td_dtype dtype = routine->result.type.dtype;
  cublasComputeType_t compute = dtype == TD_F64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (dtype == TD_F32 && routine->product.tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  TD_LIBRARY_TRY(api->cublasLtMatmulDescCreate(&out->product, compute,
                                               dtype == TD_F64 ? CUDA_R_64F : CUDA_R_32F));
  for (int side = LEFT; side <= RIGHT; side++) {
    const td_array *array = &routine->operands[side == LEFT];
    int32_t operation = td_cuda_is_row_major(array) ? CUBLAS_OP_N : CUBLAS_OP_T;
    TD_LIBRARY_TRY(api->cublasLtMatmulDescSetAttribute(
        out->product, side == LEFT ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB,
        &operation, sizeof operation));
    TD_LIBRARY_TRY(lay_out(api, array, dtype, &out->layouts[side]));
  }
  TD_LIBRARY_TRY(lay_out(api, &routine->result, call->result_dtype, &out->layouts[RESULT]));

  static const uint32_t epilogues[2][2] = {{CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
                                           {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS}};
  bool has_bias = call->fusion && routine->operands[2].given;
  if (has_bias)
    TD_LIBRARY_TRY(api->cublasLtMatmulDescSetAttribute(
        out->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
  return api->cublasLtMatmulDescSetAttribute(out->product, CUBLASLT_MATMUL_DESC_EPILOGUE,
                                             &epilogues[call->fusion == TD_FUSES_RELU][has_bias],
                                             sizeof(uint32_t));
}

static void forget(const blas *api, const descriptors *made) {
  if (made->product) api->cublasLtMatmulDescDestroy(made->product);
  for (int i = 0; i < MATRICES; i++)
    if (made->layouts[i]) api->cublasLtMatrixLayoutDestroy(made->layouts[i]);
  if (made->preference) api->cublasLtMatmulPreferenceDestroy(made->preference);
}

/* Unless it is told, it counts on 256 bytes of alignment and may add up parts in 16 bits. */
static cublasStatus_t prefer(const blas *api, const td_library_call *call,
                             cublasLtMatmulPreference_t *out_preference) {
  static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
  uint64_t workspace = call->workspace_bytes;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  TD_LIBRARY_TRY(api->cublasLtMatmulPreferenceCreate(out_preference));
  for (size_t i = 0; i < TD_COUNTOF(alignments); i++)
    TD_LIBRARY_TRY(api->cublasLtMatmulPreferenceSetAttribute(
        *out_preference, alignments[i], &call->alignment, sizeof call->alignment));
  TD_LIBRARY_TRY(api->cublasLtMatmulPreferenceSetAttribute(
      *out_preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes));
  return api->cublasLtMatmulPreferenceSetAttribute(
      *out_preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace);
}

static td_status choose(void *state, const td_library_call *call, td_algorithm *out_algorithm,
                        td_error *err) {
  const blas *api = state;
  descriptors made = {0};
  cublasLtMatmulHeuristicResult_t best;
  int count = 0;
  /* Only the bias's alignment can matter here. */
  cublasStatus_t code = describe(api, call, (const void *)(uintptr_t)call->alignment, &made);
  if (!code) code = prefer(api, call, &made.preference);
  if (!code)
    code = api->cublasLtMatmulAlgoGetHeuristic(
        api->handle, made.product, made.layouts[LEFT], made.layouts[RIGHT], made.layouts[RESULT],
        made.layouts[RESULT], made.preference, 1, &best, &count);
  if (!code) code = count ? best.state : CUBLAS_STATUS_NOT_SUPPORTED;
  if (!code) memcpy(out_algorithm, &best.algo, sizeof best.algo);
  forget(api, &made);
  return check(code, err);
}

static td_status launch(void *state, const td_library_call *call, const td_algorithm *algorithm,
                        const td_routine_io *io, cudaStream_t stream, td_error *err) {
  const blas *api = state;
  descriptors made = {0};
  cublasLtMatmulAlgo_t chosen;
  memcpy(&chosen, algorithm, sizeof chosen);
  bool adds = call->fusion && io->operands[3];
  cublasStatus_t code = describe(api, call, io->operands[2], &made);
  if (!code)
    code = api->cublasLtMatmul(api->handle, made.product, td_library_factor(call->result_dtype, 1),
                               io->operands[1], made.layouts[LEFT], io->operands[0],
                               made.layouts[RIGHT], td_library_factor(call->result_dtype, adds),
                               adds ? io->operands[3] : io->result, made.layouts[RESULT],
                               io->result, made.layouts[RESULT], &chosen, io->scratch,
                               call->workspace_bytes, stream);
  forget(api, &made);
  return check(code, err);
}

const td_cuda_library td_cublaslt = {"cuBLASLt", sizeof(blas), open_blas, close_blas,
                                     choose,     launch,       false};
#else
const td_cuda_library td_cublaslt = {.name = "cuBLASLt"};
#endif
