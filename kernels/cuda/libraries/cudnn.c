/* Convolution and pooling by cuDNN 9, channels last. Its calls with fixed functions are used, which
 * need no objects to be kept for each shape. */
#include "kernels/cuda/libraries/library.h"

#ifdef TD_HAS_CUDNN
#include <cudnn.h>

#include "kernels/cuda/libraries/loader.h"

#define FUNCTIONS(X)                         \
  X(cudnnConvolutionBiasActivationForward)   \
  X(cudnnConvolutionForward)                 \
  X(cudnnCreate)                             \
  X(cudnnCreateActivationDescriptor)         \
  X(cudnnCreateConvolutionDescriptor)        \
  X(cudnnCreateFilterDescriptor)             \
  X(cudnnCreatePoolingDescriptor)            \
  X(cudnnCreateTensorDescriptor)             \
  X(cudnnDestroy)                            \
  X(cudnnDestroyActivationDescriptor)        \
  X(cudnnDestroyConvolutionDescriptor)       \
  X(cudnnDestroyFilterDescriptor)            \
  X(cudnnDestroyPoolingDescriptor)           \
  X(cudnnDestroyTensorDescriptor)            \
  X(cudnnGetConvolutionForwardWorkspaceSize) \
  X(cudnnGetCudartVersion)                   \
  X(cudnnGetVersion)                         \
  X(cudnnPoolingForward)                     \
  X(cudnnSetActivationDescriptor)            \
  X(cudnnSetConvolutionGroupCount)           \
  X(cudnnSetConvolutionMathType)             \
  X(cudnnSetConvolutionNdDescriptor)         \
  X(cudnnSetFilterNdDescriptor)              \
  X(cudnnSetPoolingNdDescriptor)             \
  X(cudnnSetStream)                          \
  X(cudnnSetTensorNdDescriptor)

typedef struct {
  FUNCTIONS(TD_CUDA_DECLARE)
  cudnnHandle_t handle;
} dnn;

enum { X, Y, BIAS, TENSORS };

typedef struct {
  cudnnTensorDescriptor_t tensors[TENSORS];
  cudnnFilterDescriptor_t weight;
  cudnnConvolutionDescriptor_t convolution;
  cudnnActivationDescriptor_t activation;
  cudnnPoolingDescriptor_t pooling;
} descriptors;

/* A window, without its first axis if that does nothing. */
typedef struct {
  int axes, extents[TD_SPATIAL_AXES], padding[TD_SPATIAL_AXES];
  int strides[TD_SPATIAL_AXES], dilations[TD_SPATIAL_AXES];
} plain_window;

static td_status check(cudnnStatus_t code, td_error *err) {
  if (code == CUDNN_STATUS_SUCCESS) return TD_OK;
  return td_fail(err, TD_UNAVAILABLE, "it gave status %d", (int)code);
}

static td_status open_dnn(void *state, size_t *out_version, td_error *err) {
  dnn *api = state;
  static const char *const parts[] = {TD_CUDA_FILE_NAME("libcudnn_graph", CUDNN_MAJOR),
                                      TD_CUDA_FILE_NAME("libcudnn_ops", CUDNN_MAJOR),
                                      TD_CUDA_FILE_NAME("libcudnn_cnn", CUDNN_MAJOR), NULL};
  static const td_cuda_library_file file = {TD_CUDA_FILE_NAME("libcudnn", CUDNN_MAJOR),
                                            "TENSORD_CUDNN", "cudnn", parts};
  void *handle;
  TD_TRY(td_cuda_load(&file, &handle, err));
  FUNCTIONS(TD_CUDA_RESOLVE)
  /* Its builds for each CUDA have the same file names. */
  size_t built_for = api->cudnnGetCudartVersion() / 1000;
  if (built_for != CUDART_VERSION / 1000)
    return td_fail(err, TD_UNAVAILABLE, "it was built for CUDA %zu", built_for);
  *out_version = api->cudnnGetVersion();
  return check(api->cudnnCreate(&api->handle), err);
}

static void close_dnn(void *state) {
  dnn *api = state;
  api->cudnnDestroy(api->handle);
}

static cudnnDataType_t type_of(td_dtype dtype) {
  return dtype == TD_F16    ? CUDNN_DATA_HALF
         : dtype == TD_BF16 ? CUDNN_DATA_BFLOAT16
         : dtype == TD_F32  ? CUDNN_DATA_FLOAT
                            : CUDNN_DATA_DOUBLE;
}

/* cuDNN pads both ends alike, and takes every window that then fits. */
static bool make_plain(const td_routine *routine, plain_window *out) {
  const td_window *window = &routine->product.window;
  const int64_t *x = routine->operands[0].type.shape.extents + 1;
  const int64_t *y = routine->result.type.shape.extents + 1;
  bool pools = routine->kind != TD_ROUTINE_CONV;
  const int64_t *taps = pools ? window->extents : routine->operands[1].type.shape.extents + 1;
  *out = (plain_window){0};
  for (int i = 0; i < TD_SPATIAL_AXES; i++) {
    if (i == 0 && x[0] == 1 && y[0] == 1 && taps[0] == 1 && !window->before[0]) continue;
    int64_t padding = window->before[i], span = (taps[i] - 1) * window->dilations[i] + 1;
    int64_t padded = x[i] + 2 * padding;
    if (padded > INT32_MAX || padded < span || (padded - span) / window->strides[i] + 1 != y[i] ||
        padding >= span || (pools && (span != taps[i] || window->after[i] != padding)))
      return false;
    out->extents[out->axes] = (int)taps[i];
    out->padding[out->axes] = (int)padding;
    out->strides[out->axes] = (int)window->strides[i];
    out->dilations[out->axes++] = (int)window->dilations[i];
  }
  return true;
}

/* Whatever the layout, cuDNN lists the channels second. */
static cudnnStatus_t reorder(const td_shape *shape, int axes, int *extents, int *strides) {
  if (td_shape_count(shape) > INT32_MAX / 8) return CUDNN_STATUS_NOT_SUPPORTED;
  int stride = extents[1] = (int)shape->extents[4];
  strides[1] = 1;
  for (int i = 0; i < axes; i++) {
    strides[axes + 1 - i] = stride;
    stride *= extents[axes + 1 - i] = (int)shape->extents[3 - i];
  }
  extents[0] = (int)shape->extents[0];
  strides[0] = stride;
  return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t describe_convolution(const dnn *api, const td_library_call *call,
                                          const plain_window *window, descriptors *out) {
  const td_routine *routine = call->routine;
  td_dtype dtype = call->result_dtype;
  int extents[5], strides[5];
  TD_LIBRARY_TRY(reorder(&routine->operands[1].type.shape, window->axes, extents, strides));
  TD_LIBRARY_TRY(api->cudnnCreateFilterDescriptor(&out->weight));
  TD_LIBRARY_TRY(api->cudnnSetFilterNdDescriptor(out->weight, type_of(dtype), CUDNN_TENSOR_NHWC,
                                                 window->axes + 2, extents));
  TD_LIBRARY_TRY(api->cudnnCreateConvolutionDescriptor(&out->convolution));
  TD_LIBRARY_TRY(api->cudnnSetConvolutionNdDescriptor(
      out->convolution, window->axes, window->padding, window->strides, window->dilations,
      CUDNN_CROSS_CORRELATION, dtype == TD_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
  TD_LIBRARY_TRY(
      api->cudnnSetConvolutionGroupCount(out->convolution, (int)routine->product.groups));
  /* Its default allows TF32. */
  cudnnMathType_t math = td_dtype_size(dtype) == 2 ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
  if (dtype == TD_F32 && !routine->product.tf32) math = CUDNN_FMA_MATH;
  TD_LIBRARY_TRY(api->cudnnSetConvolutionMathType(out->convolution, math));
  TD_LIBRARY_TRY(api->cudnnCreateActivationDescriptor(&out->activation));
  return api->cudnnSetActivationDescriptor(
      out->activation,
      call->fusion == TD_FUSES_RELU ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY,
      call->fusion == TD_FUSES_RELU ? CUDNN_PROPAGATE_NAN : CUDNN_NOT_PROPAGATE_NAN, 0);
}

static cudnnStatus_t describe(const dnn *api, const td_library_call *call, descriptors *out) {
  const td_routine *routine = call->routine;
  plain_window window;
  if (call->alignment < TD_CUDA_VECTOR_BYTES || !make_plain(routine, &window))
    return CUDNN_STATUS_NOT_SUPPORTED;
  const td_shape *y = &routine->result.type.shape, bias = {5, {1, 1, 1, 1, y->extents[4]}};
  const td_shape *shapes[TENSORS] = {&routine->operands[0].type.shape, y, &bias};
  for (int i = 0; i < TENSORS; i++) {
    int extents[5], strides[5];
    TD_LIBRARY_TRY(reorder(shapes[i], window.axes, extents, strides));
    TD_LIBRARY_TRY(api->cudnnCreateTensorDescriptor(&out->tensors[i]));
    TD_LIBRARY_TRY(api->cudnnSetTensorNdDescriptor(out->tensors[i], type_of(call->result_dtype),
                                                   window.axes + 2, extents, strides));
  }
  if (routine->kind == TD_ROUTINE_CONV) return describe_convolution(api, call, &window, out);
  cudnnPoolingMode_t mode = routine->kind == TD_ROUTINE_MAX_POOL ? CUDNN_POOLING_MAX
                            : routine->product.counts_padding
                                ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  TD_LIBRARY_TRY(api->cudnnCreatePoolingDescriptor(&out->pooling));
  return api->cudnnSetPoolingNdDescriptor(out->pooling, mode, CUDNN_PROPAGATE_NAN, window.axes,
                                          window.extents, window.padding, window.strides);
}

static void forget(const dnn *api, const descriptors *made) {
  for (int i = 0; i < TENSORS; i++)
    if (made->tensors[i]) api->cudnnDestroyTensorDescriptor(made->tensors[i]);
  if (made->weight) api->cudnnDestroyFilterDescriptor(made->weight);
  if (made->convolution) api->cudnnDestroyConvolutionDescriptor(made->convolution);
  if (made->activation) api->cudnnDestroyActivationDescriptor(made->activation);
  if (made->pooling) api->cudnnDestroyPoolingDescriptor(made->pooling);
}

/* These two sum the very products that the op names. FFT and Winograd are less accurate, and spread
 * a NaN to other windows. The fused call needs a bias and the first, and is slow with groups. */
static cudnnStatus_t choose_convolution(const dnn *api, const td_library_call *call,
                                        const descriptors *made, td_algorithm *out_algorithm) {
  static const cudnnConvolutionFwdAlgo_t algorithms[] = {
      CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
  if (call->fusion && (!call->routine->operands[2].given || call->routine->product.groups > 1))
    return CUDNN_STATUS_NOT_SUPPORTED;
  for (size_t i = 0; i < (call->fusion ? 1 : TD_COUNTOF(algorithms)); i++) {
    size_t bytes;
    cudnnStatus_t code = api->cudnnGetConvolutionForwardWorkspaceSize(
        api->handle, made->tensors[X], made->weight, made->convolution, made->tensors[Y],
        algorithms[i], &bytes);
    if (code || bytes > call->workspace_bytes) continue;
    out_algorithm->words[0] = algorithms[i];
    return CUDNN_STATUS_SUCCESS;
  }
  return CUDNN_STATUS_NOT_SUPPORTED;
}

static td_status choose(void *state, const td_library_call *call, td_algorithm *out_algorithm,
                        td_error *err) {
  descriptors made = {0};
  cudnnStatus_t code = describe(state, call, &made);
  if (!code && made.convolution) code = choose_convolution(state, call, &made, out_algorithm);
  forget(state, &made);
  return check(code, err);
}

static cudnnStatus_t queue(const dnn *api, const td_library_call *call, const descriptors *made,
                           cudnnConvolutionFwdAlgo_t algorithm, const td_routine_io *io) {
  const void *one = td_library_factor(call->result_dtype, true);
  const void *zero = td_library_factor(call->result_dtype, false), *residual = io->operands[3];
  cudnnTensorDescriptor_t x = made->tensors[X], y = made->tensors[Y];
  if (made->pooling)
    return api->cudnnPoolingForward(api->handle, made->pooling, one, x, io->operands[0], zero, y,
                                    io->result);
  if (!call->fusion)
    return api->cudnnConvolutionForward(api->handle, one, x, io->operands[0], made->weight,
                                        io->operands[1], made->convolution, algorithm, io->scratch,
                                        call->workspace_bytes, zero, y, io->result);
  return api->cudnnConvolutionBiasActivationForward(
      api->handle, one, x, io->operands[0], made->weight, io->operands[1], made->convolution,
      algorithm, io->scratch, call->workspace_bytes, residual ? one : zero, y,
      residual ? residual : io->result, made->tensors[BIAS], io->operands[2], made->activation, y,
      io->result);
}

static td_status launch(void *state, const td_library_call *call, const td_algorithm *algorithm,
                        const td_routine_io *io, cudaStream_t stream, td_error *err) {
  const dnn *api = state;
  descriptors made = {0};
  cudnnStatus_t code = describe(api, call, &made);
  if (!code) code = api->cudnnSetStream(api->handle, stream);
  if (!code) code = queue(api, call, &made, (cudnnConvolutionFwdAlgo_t)algorithm->words[0], io);
  forget(api, &made);
  return check(code, err);
}

const td_cuda_library td_cudnn = {"cuDNN", sizeof(dnn), open_dnn, close_dnn, choose, launch, true};
#else
const td_cuda_library td_cudnn = {.name = "cuDNN"};
#endif
