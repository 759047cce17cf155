/* A model of cuDNN. */
#include "tests/gpu/standin/vendor.h"

#ifdef TD_HAS_CUDNN
#include <cudnn.h>
#include <math.h>

enum { AXES = 3, WORKSPACE_BYTES = 4096 };

struct cudnnContext {
  cudaStream_t stream;
};

/* Two spatial axes become the last of three. */
struct cudnnTensorStruct {
  td_dtype dtype;
  int rank;
  int64_t extents[2 + AXES], strides[2 + AXES];
};

struct cudnnFilterStruct {
  struct cudnnTensorStruct tensor;
};

typedef struct {
  int extents[AXES], padding[AXES], strides[AXES], dilations[AXES];
} window;

struct cudnnConvolutionStruct {
  window window;
  int groups;
  cudnnMathType_t math;
};

struct cudnnPoolingStruct {
  window window;
  cudnnPoolingMode_t mode;
};

struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
};

typedef struct {
  standin_work work;
  struct cudnnTensorStruct x, w, y;
  const void *x_data, *w_data, *z_data, *bias;
  void *y_data, *workspace;
  window window;
  int groups; /* 0 for pooling. */
  cudnnPoolingMode_t mode;
  bool rounds, rectifies;
  double alpha, beta;
} window_work;

#define LIFE(create, destroy, Type, object)    \
  cudnnStatus_t create(Type *object) {         \
    *object = standin_create(sizeof **object); \
    return CUDNN_STATUS_SUCCESS;               \
  }                                            \
  cudnnStatus_t destroy(Type object) {         \
    standin_destroy(object);                   \
    return CUDNN_STATUS_SUCCESS;               \
  }
#define DESCRIPTOR(Name, object)                                                                 \
  LIFE(cudnnCreate##Name##Descriptor, cudnnDestroy##Name##Descriptor, cudnn##Name##Descriptor_t, \
       object)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
LIFE(cudnnCreate, cudnnDestroy, cudnnHandle_t, handle)
DESCRIPTOR(Tensor, tensorDesc)
DESCRIPTOR(Filter, filterDesc)
DESCRIPTOR(Convolution, convDesc)
DESCRIPTOR(Pooling, poolingDesc)
DESCRIPTOR(Activation, activationDesc)
/* NOLINTEND(bugprone-macro-parentheses) */

size_t cudnnGetVersion(void) { return 1; }
size_t cudnnGetCudartVersion(void) { return CUDART_VERSION; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensorDesc,
                                         cudnnDataType_t dataType, int nbDims, const int dimA[],
                                         const int strideA[]) {
  STANDIN_REQUIRE(nbDims == 4 || nbDims == 5, "a tensor has %d axes", nbDims);
  td_dtype wide = dataType == CUDNN_DATA_FLOAT ? TD_F32 : TD_F64;
  *tensorDesc = (struct cudnnTensorStruct){dataType == CUDNN_DATA_HALF       ? TD_F16
                                           : dataType == CUDNN_DATA_BFLOAT16 ? TD_BF16
                                                                             : wide,
                                           nbDims, .extents[2] = 1};
  for (int i = 0; i < nbDims; i++) {
    tensorDesc->extents[i < 2 ? i : i + 5 - nbDims] = dimA[i];
    tensorDesc->strides[i < 2 ? i : i + 5 - nbDims] = strideA[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filterDesc,
                                         cudnnDataType_t dataType, cudnnTensorFormat_t format,
                                         int nbDims, const int filterDimA[]) {
  STANDIN_REQUIRE(format == CUDNN_TENSOR_NHWC && nbDims >= 4 && nbDims <= 5, "a bad filter");
  int strides[5] = {filterDimA[1], 1};
  for (int i = nbDims - 1; i >= 2; strides[0] *= filterDimA[i--]) strides[i] = strides[0];
  return cudnnSetTensorNdDescriptor(&filterDesc->tensor, dataType, nbDims, filterDimA, strides);
}

static window window_of(int axes, const int *extents, const int *padding, const int *strides,
                        const int *dilations) {
  window made = {{1, 1, 1}, {0}, {1, 1, 1}, {1, 1, 1}};
  for (int i = 0, at = AXES - axes; i < axes; i++, at++) {
    made.extents[at] = extents ? extents[i] : 1;
    made.padding[at] = padding[i];
    made.strides[at] = strides[i];
    made.dilations[at] = dilations ? dilations[i] : 1;
  }
  return made;
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convDesc,
                                              int arrayLength, const int padA[],
                                              const int filterStrideA[], const int dilationA[],
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
  STANDIN_REQUIRE(mode == CUDNN_CROSS_CORRELATION && computeType != CUDNN_DATA_HALF,
                  "a convolution would be flipped, or summed in 16 bits");
  *convDesc = (struct cudnnConvolutionStruct){
      window_of(arrayLength, NULL, padA, filterStrideA, dilationA), 1, CUDNN_DEFAULT_MATH};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  convDesc->groups = groupCount;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc,
                                          cudnnMathType_t mathType) {
  convDesc->math = mathType;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t poolingDesc,
                                          const cudnnPoolingMode_t mode,
                                          const cudnnNanPropagation_t maxpoolingNanOpt, int nbDims,
                                          const int windowDimA[], const int paddingA[],
                                          const int strideA[]) {
  STANDIN_REQUIRE(maxpoolingNanOpt == CUDNN_PROPAGATE_NAN, "a maximum would lose NaN");
  *poolingDesc =
      (struct cudnnPoolingStruct){window_of(nbDims, windowDimA, paddingA, strideA, NULL), mode};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activationDesc,
                                           cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t reluNanOpt, double coef) {
  STANDIN_REQUIRE(!coef && (mode == CUDNN_ACTIVATION_IDENTITY || reluNanOpt), "a bad activation");
  activationDesc->mode = mode;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, const cudnnTensorDescriptor_t xDesc, const cudnnFilterDescriptor_t wDesc,
    const cudnnConvolutionDescriptor_t convDesc, const cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
  STANDIN_REQUIRE(handle && algo <= CUDNN_CONVOLUTION_FWD_ALGO_GEMM && xDesc->rank == yDesc->rank &&
                      xDesc->extents[1] == wDesc->tensor.extents[1] * convDesc->groups,
                  "a bad convolution");
  *sizeInBytes = WORKSPACE_BYTES;
  return standin.vendor == STANDIN_REFUSES ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

static int64_t place(const struct cudnnTensorStruct *tensor, const int64_t *at) {
  int64_t offset = 0;
  for (int i = 0; i < 2 + AXES; i++) offset += at[i] * tensor->strides[i];
  return offset;
}

static double fold_window(const window_work *self, const int64_t *out) {
  const window *by = &self->window;
  int64_t channels = self->groups ? self->w.extents[1] : 1, met = 0;
  int64_t first = self->groups ? out[1] / (self->y.extents[1] / self->groups) * channels : out[1];
  int64_t taps = (int64_t)by->extents[0] * by->extents[1] * by->extents[2];
  bool is_maximum = !self->groups && self->mode == CUDNN_POOLING_MAX;
  double total = is_maximum ? -INFINITY : 0;
  for (int64_t i = 0; i < channels * taps; i++) {
    int64_t tap[2 + AXES] = {out[1], i / taps}, in[2 + AXES] = {out[0], first + i / taps};
    bool inside = true;
    for (int64_t axis = AXES - 1, rest = i; axis >= 0; rest /= by->extents[axis--]) {
      tap[2 + axis] = rest % by->extents[axis];
      in[2 + axis] = out[2 + axis] * by->strides[axis] + tap[2 + axis] * by->dilations[axis] -
                     by->padding[axis];
      inside &= in[2 + axis] >= 0 && in[2 + axis] < self->x.extents[2 + axis];
    }
    if (!inside) continue;
    met++;
    double x = standin_read(&self->work, self->x_data, self->x.dtype, place(&self->x, in)), w = 1;
    if (self->groups)
      w = standin_read(&self->work, self->w_data, self->w.dtype, place(&self->w, tap));
    bool breaks_tie = x == total && !signbit(x) && standin.vendor != STANDIN_MIXES_ZEROS;
    if (is_maximum)
      total = x > total || isnan(x) || breaks_tie ? x : total;
    else
      total += self->rounds ? standin_to_tf32(x) * standin_to_tf32(w) : x * w;
  }
  if (self->groups || is_maximum) return total;
  return total / (double)(self->mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? taps : met);
}

static void run_windows(standin_work *work, bool healthy) {
  const window_work *self = (window_work *)work;
  if (!healthy) return;
  standin_use_workspace(work, self->workspace, self->groups ? WORKSPACE_BYTES : 0);
  td_dtype dtype = self->y.dtype;
  int64_t count = 1, out[2 + AXES];
  for (int axis = 0; axis < 2 + AXES; axis++) count *= self->y.extents[axis];
  for (int64_t i = 0; i < count; i++) {
    for (int64_t axis = 0, rest = i; axis < 2 + AXES; rest /= self->y.extents[axis++])
      out[axis] = rest % self->y.extents[axis];
    int64_t at = place(&self->y, out);
    double y = self->alpha * fold_window(self, out);
    if (self->beta) y += self->beta * standin_read(work, self->z_data, dtype, at);
    if (self->bias) y += standin_read(work, self->bias, dtype, out[1]);
    standin_write(work, self->y_data, dtype, at, self->rectifies ? standin_relu(y) : y);
  }
}

static cudnnStatus_t enqueue(cudnnHandle_t handle, window_work work, const void *alpha,
                             const void *beta) {
  if (standin.vendor == STANDIN_FAILS) return CUDNN_STATUS_EXECUTION_FAILED;
  for (int i = 0; i < AXES; i++) {
    if (work.groups) work.window.extents[i] = (int)work.w.extents[2 + i];
    const window *by = &work.window;
    int64_t room =
        work.x.extents[2 + i] + 2L * by->padding[i] - (by->extents[i] - 1L) * by->dilations[i];
    STANDIN_REQUIRE(work.y.extents[2 + i] == (room - 1) / by->strides[i] + 1, "y does not fit");
  }
  STANDIN_REQUIRE(
      ((uintptr_t)work.x_data | (uintptr_t)work.w_data | (uintptr_t)work.y_data) % 16 == 0,
      "a tensor is misaligned");
  work.work.run = run_windows;
  work.alpha = standin_factor(alpha, work.x.dtype);
  work.beta = standin_factor(beta, work.x.dtype);
  window_work *queued = standin_new(sizeof work);
  *queued = work;
  standin_enqueue(handle->stream, &queued->work);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, const cudnnPoolingDescriptor_t poolingDesc,
                                  const void *alpha, const cudnnTensorDescriptor_t xDesc,
                                  const void *x, const void *beta,
                                  const cudnnTensorDescriptor_t yDesc, void *y) {
  window_work work = {.x = *xDesc,
                      .y = *yDesc,
                      .x_data = x,
                      .z_data = y,
                      .y_data = y,
                      .window = poolingDesc->window,
                      .mode = poolingDesc->mode};
  return enqueue(handle, work, alpha, beta);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void *alpha1, const cudnnTensorDescriptor_t xDesc, const void *x,
    const cudnnFilterDescriptor_t wDesc, const void *w, const cudnnConvolutionDescriptor_t convDesc,
    cudnnConvolutionFwdAlgo_t algo, void *workSpace, size_t workSpaceSizeInBytes,
    const void *alpha2, const cudnnTensorDescriptor_t zDesc, const void *z,
    const cudnnTensorDescriptor_t biasDesc, const void *bias,
    const cudnnActivationDescriptor_t activationDesc, const cudnnTensorDescriptor_t yDesc,
    void *y) {
  STANDIN_REQUIRE(zDesc == yDesc && workSpaceSizeInBytes >= WORKSPACE_BYTES, "a bad convolution");
  STANDIN_REQUIRE(!biasDesc || (bias && biasDesc->extents[1] == yDesc->extents[1] &&
                                algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM),
                  "a bad fused convolution");
  window_work work = {{0},
                      *xDesc,
                      wDesc->tensor,
                      *yDesc,
                      x,
                      w,
                      z,
                      bias,
                      y,
                      workSpace,
                      convDesc->window,
                      convDesc->groups,
                      .rounds = xDesc->dtype == TD_F32 && convDesc->math != CUDNN_FMA_MATH,
                      .rectifies = activationDesc && activationDesc->mode == CUDNN_ACTIVATION_RELU};
  return enqueue(handle, work, alpha1, alpha2);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      const cudnnTensorDescriptor_t xDesc, const void *x,
                                      const cudnnFilterDescriptor_t wDesc, const void *w,
                                      const cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void *workSpace,
                                      size_t workSpaceSizeInBytes, const void *beta,
                                      const cudnnTensorDescriptor_t yDesc, void *y) {
  return cudnnConvolutionBiasActivationForward(handle, alpha, xDesc, x, wDesc, w, convDesc, algo,
                                               workSpace, workSpaceSizeInBytes, beta, yDesc, y,
                                               NULL, NULL, NULL, yDesc, y);
}
#endif
