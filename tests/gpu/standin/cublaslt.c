/* A model of cuBLASLt. */
#include "tests/gpu/standin/vendor.h"

#ifdef TD_HAS_CUBLASLT
#include <cublasLt.h>
#include <string.h>

typedef struct {
  td_dtype dtype;
  int64_t rows, columns, pitch, batch_stride;
  int32_t batch;
} matrix;

typedef struct {
  cublasComputeType_t compute;
  int32_t operations[2];
  uint32_t epilogue;
  const void *bias;
} product;

typedef struct {
  uint64_t workspace;
  uint32_t schemes, alignments[4];
} wish_list;

typedef struct {
  standin_work work;
  product product;
  matrix a, b, c, d;
  const void *a_data, *b_data, *c_data;
  void *d_data, *workspace;
  size_t workspace_bytes;
  double alpha, beta;
} product_work;

#define SET(field)                                                                              \
  (STANDIN_REQUIRE(sizeInBytes == sizeof(field), "attribute %d has the wrong size", (int)attr), \
   memcpy(&(field), buf, sizeInBytes), CUBLAS_STATUS_SUCCESS)

size_t cublasLtGetVersion(void) { return 1; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
  *lightHandle = standin_create(1);
  return CUBLAS_STATUS_SUCCESS;
}

#define DESTROY(name, Type, object)  \
  cublasStatus_t name(Type object) { \
    standin_destroy(object);         \
    return CUBLAS_STATUS_SUCCESS;    \
  }

DESTROY(cublasLtDestroy, cublasLtHandle_t, lightHandle)
DESTROY(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t, matmulDesc)
DESTROY(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t, matLayout)
DESTROY(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t, pref)

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  STANDIN_REQUIRE(scaleType == (computeType == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F),
                  "the scale does not suit the computation");
  product *made = standin_create(sizeof *made);
  *made = (product){computeType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
  *matmulDesc = (cublasLtMatmulDesc_t)made;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
  product *self = (product *)matmulDesc;
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return SET(self->epilogue);
  if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return SET(self->bias);
  if (attr == CUBLASLT_MATMUL_DESC_TRANSA) return SET(self->operations[0]);
  STANDIN_REQUIRE(attr == CUBLASLT_MATMUL_DESC_TRANSB, "an unknown attribute");
  return SET(self->operations[1]);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  STANDIN_REQUIRE(ld >= (int64_t)rows, "columns overlap");
  matrix *made = standin_create(sizeof *made);
  td_dtype wide = type == CUDA_R_32F ? TD_F32 : TD_F64;
  *made = (matrix){type == CUDA_R_16F    ? TD_F16
                   : type == CUDA_R_16BF ? TD_BF16
                                         : wide,
                   (int64_t)rows, (int64_t)cols, ld, .batch = 1};
  *matLayout = (cublasLtMatrixLayout_t)made;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
  matrix *self = (matrix *)matLayout;
  if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return SET(self->batch);
  STANDIN_REQUIRE(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "an unknown attribute");
  return SET(self->batch_stride);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) {
  wish_list *made = standin_create(sizeof *made);
  *made = (wish_list){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
  *pref = (cublasLtMatmulPreference_t)made;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
  wish_list *self = (wish_list *)pref;
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return SET(self->workspace);
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return SET(self->schemes);
  unsigned operand = (unsigned)attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  STANDIN_REQUIRE(operand < 4, "an unknown attribute");
  return SET(self->alignments[operand]);
}

/* The algorithm is the preference, so that a launch can be held to it. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
  const wish_list *wishes = (wish_list *)preference;
  STANDIN_REQUIRE(
      lightHandle && operationDesc && Adesc && Bdesc && Cdesc && Ddesc && requestedAlgoCount > 0,
      "a bad request for an algorithm");
  STANDIN_REQUIRE(wishes->schemes == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
                  "parts of a sum might be rounded to 16 bits");
  *returnAlgoCount = standin.vendor != STANDIN_REFUSES;
  heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = wishes->workspace};
  memcpy(&heuristicResultsArray[0].algo, wishes, sizeof *wishes);
  return CUBLAS_STATUS_SUCCESS;
}

static int64_t place(const matrix *of, bool transposed, int64_t batch, int64_t row,
                     int64_t column) {
  return batch * of->batch_stride +
         (transposed ? row * of->pitch + column : column * of->pitch + row);
}

static void multiply(const product_work *self, int64_t batch, int64_t row, int64_t column) {
  const standin_work *work = &self->work;
  const product *how = &self->product;
  bool rounds = how->compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  double sum = 0;
  for (int64_t k = 0; k < (how->operations[0] ? self->a.rows : self->a.columns); k++) {
    double a = standin_read(work, self->a_data, self->a.dtype,
                            place(&self->a, how->operations[0], batch, row, k));
    double b = standin_read(work, self->b_data, self->b.dtype,
                            place(&self->b, how->operations[1], batch, k, column));
    sum += rounds ? standin_to_tf32(a) * standin_to_tf32(b) : a * b;
  }
  sum *= self->alpha;
  if (self->beta)
    sum += self->beta * standin_read(work, self->c_data, self->c.dtype,
                                     place(&self->c, false, batch, row, column));
  if (how->epilogue & CUBLASLT_EPILOGUE_BIAS)
    sum += standin_read(work, how->bias, self->d.dtype, row);
  if (how->epilogue & CUBLASLT_EPILOGUE_RELU) sum = standin_relu(sum);
  standin_write(work, self->d_data, self->d.dtype, place(&self->d, false, batch, row, column), sum);
}

static void run_product(standin_work *work, bool healthy) {
  const product_work *self = (product_work *)work;
  if (!healthy) return;
  standin_use_workspace(work, self->workspace, self->workspace_bytes);
  int64_t rows = self->d.rows, columns = self->d.columns;
  for (int64_t i = 0; i < self->d.batch * rows * columns; i++)
    multiply(self, i / rows / columns, i % rows, i / rows % columns);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  if (standin.vendor == STANDIN_FAILS) return CUBLAS_STATUS_EXECUTION_FAILED;
  const matrix *a = (matrix *)Adesc, *b = (matrix *)Bdesc, *c = (matrix *)Cdesc,
               *d = (matrix *)Ddesc;
  const product *how = (product *)computeDesc;
  bool flips_a = how->operations[0], flips_b = how->operations[1];
  STANDIN_REQUIRE(lightHandle && (flips_a ? a->columns : a->rows) == d->rows &&
                      (flips_b ? b->rows : b->columns) == d->columns &&
                      (flips_a ? a->rows : a->columns) == (flips_b ? b->columns : b->rows) &&
                      a->batch == d->batch && b->batch == d->batch && c->batch == d->batch,
                  "the matrices do not fit");
  STANDIN_REQUIRE((a->dtype == TD_F64) == (how->compute == CUBLAS_COMPUTE_64F),
                  "a bad computation");
  wish_list promised;
  memcpy(&promised, algo, sizeof promised);
  const void *data[] = {A, B, C, D};
  for (int i = 0; i < 4; i++)
    STANDIN_REQUIRE((uintptr_t)data[i] % promised.alignments[i] == 0, "a matrix is misaligned");
  STANDIN_REQUIRE(promised.workspace <= workspaceSizeInBytes, "the workspace is too small");
  product_work *work = standin_new(sizeof *work);
  *work = (product_work){{.run = run_product},
                         *how,
                         *a,
                         *b,
                         *c,
                         *d,
                         A,
                         B,
                         C,
                         D,
                         workspace,
                         workspaceSizeInBytes,
                         standin_factor(alpha, a->dtype),
                         standin_factor(beta, a->dtype)};
  standin_enqueue(stream, &work->work);
  return CUBLAS_STATUS_SUCCESS;
}
#endif
