#include "kernels/cuda/libraries/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/scalar.h"

/* The arrays lie one after another on the host, and likewise on the device, where scratch follows.
 */
enum { OURS = TD_ROUTINE_MAX_OPERANDS, THEIRS, ARRAYS };
enum { ARRAY_BYTES = 1 << 16, ALL_BYTES = ARRAYS * ARRAY_BYTES, CHANNELS = 16 };

static bool is_matmul(const td_routine *routine) { return routine->kind == TD_ROUTINE_MATMUL; }

/* Whether it has a third axis: a batch of matrices, or depth. */
static bool is_deep(const td_routine *routine) {
  const td_shape *x = &routine->operands[0].type.shape;
  if (!is_matmul(routine)) return x->extents[1] > 1;
  return td_shape_count(x) > x->extents[x->rank - 2] * x->extents[x->rank - 1];
}

unsigned td_cuda_trial_kind(const td_routine *routine, td_cuda_fusion fusion) {
  _Static_assert(TD_ROUTINE_MATMUL == 0 && TD_ROUTINE_AVG_POOL == 3, "the kind has two bits");
  td_dtype dtype = routine->result.type.dtype;
  bool matmul = is_matmul(routine);
  const bool features[] = {
      dtype == TD_F16 || dtype == TD_F32,
      td_dtype_size(dtype) == 2,
      routine->operands[2].given,
      routine->operands[3].given,
      routine->product.activation,
      routine->product.tf32,
      is_deep(routine),
      matmul ? td_cuda_is_row_major(&routine->operands[0]) : routine->product.groups > 1,
      matmul ? td_cuda_is_row_major(&routine->operands[1]) : routine->product.counts_padding,
  };
  unsigned kind = (unsigned)routine->kind << 2 | fusion;
  for (size_t i = 0; i < TD_COUNTOF(features); i++) kind = kind << 1 | features[i];
  return kind;
}

/* Keeps whether the array is given, and its dtype. */
static void reshape(td_array *array, td_shape shape) {
  *array = (td_array){.given = array->given, .type = {array->type.dtype, shape}};
  for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape.extents[axis--])
    array->strides[axis] = stride;
}

static void shrink_matmul(const td_routine *like, td_routine *small) {
  int64_t batch = 1 + is_deep(like), extents[] = {24, 40, 32};
  for (int i = 0; i < 2; i++) {
    reshape(&small->operands[i], (td_shape){3, {batch, extents[i], extents[i + 1]}});
    if (td_cuda_is_row_major(&like->operands[i])) continue;
    small->operands[i].strides[1] = 1;
    small->operands[i].strides[2] = extents[i];
  }
  reshape(&small->result, (td_shape){3, {batch, extents[0], extents[2]}});
}

static void shrink_windows(const td_routine *like, td_routine *small) {
  int64_t deep = is_deep(like), groups = like->product.groups > 1 ? 2 : 1;
  small->product.groups = groups;
  small->product.window =
      (td_window){{1 + deep, 3, 3}, {1, 1, 2}, {1, 1, 1}, .before = {0, 1, 1}, .after = {0, 1, 1}};
  reshape(&small->operands[0], (td_shape){5, {2, 1 + 2 * deep, 6, 7, CHANNELS}});
  reshape(&small->operands[1], (td_shape){5, {CHANNELS, 1 + deep, 3, 3, CHANNELS / groups}});
  reshape(&small->result, (td_shape){5, {2, 1 + deep, 6, 4, CHANNELS}});
}

static td_routine shrink(const td_routine *like) {
  td_routine small = *like;
  (is_matmul(like) ? shrink_matmul : shrink_windows)(like, &small);
  const td_shape *shape = &small.result.type.shape;
  reshape(&small.operands[2], (td_shape){1, {shape->extents[shape->rank - 1]}});
  reshape(&small.operands[3], *shape);
  if (like->product.activation) small.product.activation = TD_ACTIVATION_RELU;
  return small;
}

/* Results start as NaN, which shows if they are read. Whatever picks the larger of two numbers must
 * pass on a NaN. A maximum must not be stuck above -inf, mix up the zeros or flush subnormals. */
static void fill(char *host, const td_routine *small, td_cuda_fusion fusion) {
  td_dtype dtype = small->result.type.dtype;
  size_t size = td_dtype_size(dtype);
  bool is_maximum = small->kind == TD_ROUTINE_MAX_POOL;
  double subnormal = dtype == TD_F16 ? 0x1p-15 : dtype == TD_F64 ? 0x1p-1023 : 0x1p-127;
  uint64_t random = 1;
  for (size_t i = 0; i < (size_t)OURS * ARRAY_BYTES / size; i++) {
    random = random * 6364136223846793005u + 1442695040888963407u;
    double value = (double)(int64_t)random * 0x1p-63;
    if (i == 0 && (is_maximum || fusion == TD_FUSES_RELU)) value = NAN;
    if (i % CHANNELS == 1 && is_maximum) value = -INFINITY;
    if (i % CHANNELS == 2 && is_maximum) value *= 0;
    if (i % CHANNELS == 3 && is_maximum) value *= subnormal;
    td_element element = td_scalar_cast(td_scalar_float(value), dtype);
    memcpy(host + i * size, &element, size);
  }
  memset(host + (size_t)OURS * ARRAY_BYTES, 0xff, (size_t)2 * ARRAY_BYTES);
}

/* The room is for a few roundings of sums that stay near 8. In f32 it is too little for TF32. A
 * maximum has none. */
static td_status compare(const char *host, const td_routine *small, td_error *err) {
  td_dtype dtype = small->result.type.dtype;
  double unit = dtype == TD_F64    ? 0x1p-44
                : dtype == TD_BF16 ? 0x1p-7
                : dtype == TD_F16  ? 0x1p-10
                                   : (small->product.tf32 ? 0x1p-8 : 0x1p-17);
  for (int64_t i = 0; i < td_shape_count(&small->result.type.shape); i++) {
    const char *at = host + (size_t)OURS * ARRAY_BYTES + (size_t)i * td_dtype_size(dtype);
    double ours = td_scalar_read(dtype, at).f, theirs = td_scalar_read(dtype, at + ARRAY_BYTES).f;
    bool is_same =
        isnan(ours) ? isnan(theirs) : ours == theirs && !signbit(ours) == !signbit(theirs);
    bool agrees = isfinite(ours) && small->kind != TD_ROUTINE_MAX_POOL
                      ? fabs(theirs - ours) <= unit * (fabs(ours) + 8)
                      : is_same;
    if (!agrees)
      return td_fail(err, TD_UNAVAILABLE, "in a trial it gave %.9g, and our kernel %.9g", theirs,
                     ours);
  }
  return TD_OK;
}

static td_status run_both(const td_cuda_way *way, const td_routine *small,
                          const td_cuda_routine_kernels *kernels, td_buffer *host, char *memory,
                          td_cuda_stream *stream, td_error *err) {
  atomic_bool never = false;
  td_cuda_queue queue = {stream->device, .stream = stream->handle};
  td_routine_io io = {.result = memory + (size_t)OURS * ARRAY_BYTES, .scratch = memory + ALL_BYTES};
  for (size_t i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++)
    if (small->operands[i].given) io.operands[i] = memory + i * ARRAY_BYTES;
  TD_TRY(td_cuda_upload(stream, memory, host, ALL_BYTES, &never, err));
  TD_TRY(td_cuda_launch_stages(small, TD_CUDA_THRESHOLDS, kernels, &io, &queue, err));
  io.result = memory + (size_t)THEIRS * ARRAY_BYTES;
  TD_TRY(td_cuda_way_launch(way, small, kernels->finish, &io, &queue, err));
  return td_cuda_download(stream, host, memory, ALL_BYTES, &never, err);
}

td_status td_cuda_try(td_cuda_way way, const td_routine *like,
                      const td_cuda_routine_kernels *kernels, td_device_pool *pool,
                      td_cuda_stream *stream, td_error *err) {
  td_routine small = shrink(like);
  TD_TRY(td_cuda_way_plan(&way, &small, TD_CUDA_THRESHOLDS, err));
  td_cuda_stage stage;
  td_cuda_stage_at(&small, TD_CUDA_THRESHOLDS, 0, &stage);
  size_t bytes = ALL_BYTES + stage.scratch_bytes + td_cuda_way_scratch(&small);
  td_buffer host = {.data = malloc(ALL_BYTES), .memory = TD_MEMORY_HOST};
  if (!host.data) return td_out_of_memory(err, ALL_BYTES);
  fill(host.data, &small, way.fusion);

  void *memory;
  td_status status = td_cuda_check(
      pool->device, cudaMallocFromPoolAsync(&memory, bytes, pool->pool, stream->handle),
      "trying a library", err);
  if (status == TD_OK) {
    status = run_both(&way, &small, kernels, &host, memory, stream, err);
    cudaFreeAsync(memory, stream->handle);
  }
  status = td_cuda_stream_finish(stream, status, err);
  if (status == TD_OK) status = compare(host.data, &small, err);
  free(host.data);
  return status;
}
