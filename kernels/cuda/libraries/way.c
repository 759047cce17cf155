#include "kernels/cuda/libraries/way.h"

enum {
  F32_TERMS_PER_NS = 8000,  /* A guess, like those in pass.h. */
  ROW_GRAIN = 256,          /* Pieces of fewer rows would be slow. */
  MOST_MATRICES = 65535,    /* In one call. */
  LONGEST_PIECES = 16,      /* What cannot be cut finer than this many goes to our own kernels. */
  POOLING_THRESHOLDS = 256, /* Pooling is worth a library only at this many times the work. */
  SMALL_CONVOLUTION = 1 << 21, /* Results. */
};

#define WORKSPACE_BYTES (8 * TD_MIB)

static bool pools(const td_routine *routine) {
  return routine->kind == TD_ROUTINE_MAX_POOL || routine->kind == TD_ROUTINE_AVG_POOL;
}

static bool is_half(const td_routine *routine) {
  return td_dtype_size(routine->result.type.dtype) == 2;
}

static size_t bytes_of(const td_array *array) {
  return (size_t)td_shape_count(&array->type.shape) * td_dtype_size(array->type.dtype);
}

static double terms_of(const td_routine *routine) {
  if (!pools(routine)) return td_cuda_product_terms(routine);
  double terms = (double)td_shape_count(&routine->result.type.shape);
  for (int i = 0; i < TD_SPATIAL_AXES; i++) terms *= (double)routine->product.window.extents[i];
  return terms;
}

double td_cuda_way_ns(const td_routine *routine) {
  double speed = pools(routine)                         ? 1.0 / 32
                 : is_half(routine)                     ? 6
                 : routine->result.type.dtype == TD_F64 ? 1.0 / 8
                                                        : 1;
  return terms_of(routine) / (speed * F32_TERMS_PER_NS) +
         (double)bytes_of(&routine->result) / TD_CUDA_DEVICE_BYTES_PER_NS;
}

/* The axis of the result along which pieces are cut, or -1 for a batch of several axes. */
static int axis_of(const td_routine *routine) {
  if (routine->kind != TD_ROUTINE_MATMUL) return 0;
  const td_shape *shape = &routine->result.type.shape;
  int rows = shape->rank - 2, found = rows;
  for (int axis = 0; axis < rows; axis++)
    if (shape->extents[axis] > 1) found = found == rows ? axis : -1;
  return found;
}

static bool cuts_rows(const td_routine *routine) {
  return routine->kind == TD_ROUTINE_MATMUL &&
         axis_of(routine) == routine->result.type.shape.rank - 2;
}

/* Gives 0 if the smallest piece is too long. */
static int64_t piece_length(const td_routine *routine, td_cuda_thresholds thresholds) {
  int64_t count = routine->result.type.shape.extents[axis_of(routine)];
  int64_t grain = cuts_rows(routine) ? TD_MIN(count, ROW_GRAIN) : 1;
  double fitting = (double)thresholds.piece_ns / td_cuda_way_ns(routine) * (double)count;
  if (fitting * LONGEST_PIECES < (double)grain) return 0;
  if (!cuts_rows(routine)) fitting = TD_MIN(fitting, MOST_MATRICES);
  return fitting >= (double)count ? count : TD_MAX((int64_t)fitting / grain, 1) * grain;
}

/* Without tensor cores a small convolution needs its terms split to fill a GPU, as ours are. */
static bool suits_our_convolution(const td_routine *routine) {
  bool has_tensor_cores = (is_half(routine) || routine->product.tf32) &&
                          routine->operands[0].type.shape.extents[4] % 8 == 0;
  return !has_tensor_cores && routine->product.groups == 1 &&
         td_shape_count(&routine->result.type.shape) < SMALL_CONVOLUTION;
}

/* Our kernel visits only the taps that meet x, and a library may visit them all. */
static bool has_long_window(const td_routine *routine) {
  for (int i = 0; i < TD_SPATIAL_AXES; i++)
    if (routine->product.window.extents[i] > routine->operands[0].type.shape.extents[1 + i])
      return true;
  return false;
}

const td_cuda_library *td_cuda_library_for(const td_routine *routine,
                                           td_cuda_thresholds thresholds) {
  bool multiplies = td_cuda_multiplies(routine);
  if (!(multiplies || pools(routine)) || !td_is_float(routine->result.type.dtype)) return NULL;
  double least = (double)thresholds.library_terms * (multiplies ? 1 : POOLING_THRESHOLDS);
  if (terms_of(routine) < least || axis_of(routine) < 0 || !piece_length(routine, thresholds))
    return NULL;
  if (routine->kind == TD_ROUTINE_MATMUL) return &td_cublaslt;
  if (!multiplies) return has_long_window(routine) ? NULL : &td_cudnn;
  return least > 0 && suits_our_convolution(routine) ? NULL : &td_cudnn;
}

/* Whether a matmul leaves f32 sums in scratch, so that its result is rounded only once. */
static bool leaves_sums(const td_routine *routine, td_cuda_fusion fusion) {
  return routine->kind == TD_ROUTINE_MATMUL && is_half(routine) && !fusion &&
         (routine->operands[2].given || routine->operands[3].given || routine->product.activation);
}

static size_t sums_bytes(const td_routine *routine) {
  if (!leaves_sums(routine, TD_FUSES_NOTHING)) return 0;
  return td_align_up(2 * bytes_of(&routine->result), 256);
}

/* cuDNN may copy its operands to pad their channels. */
static size_t workspace_bytes(const td_routine *routine) {
  if (routine->kind != TD_ROUTINE_CONV) return pools(routine) ? 0 : WORKSPACE_BYTES;
  double copies = 4.0 * (double)bytes_of(&routine->operands[0]) +
                  2.0 * (double)bytes_of(&routine->operands[1]) +
                  2.0 * (double)bytes_of(&routine->result);
  return WORKSPACE_BYTES + td_align_up((size_t)TD_MIN(copies, (double)(128 * TD_MIB)), 256);
}

size_t td_cuda_way_scratch(const td_routine *routine) {
  return td_add_saturating(sums_bytes(routine), workspace_bytes(routine));
}

/* Whether an operand is cut along with the result. */
static bool is_cut(const td_routine *routine, int operand) {
  if (operand == 1) return routine->kind == TD_ROUTINE_MATMUL && !cuts_rows(routine);
  return operand != 2 && routine->operands[operand].given;
}

static int64_t step_bytes(const td_routine *routine, const td_array *array) {
  return array->strides[axis_of(routine)] * (int64_t)td_dtype_size(array->type.dtype);
}

/* The call for a piece of that length, which goes to out_piece. */
static td_library_call call_for(const td_cuda_way *way, const td_routine *routine, int64_t length,
                                td_routine *out_piece) {
  int axis = axis_of(routine);
  uint64_t each = way->each < routine->result.type.shape.extents[axis] ? (uint64_t)way->each : 0;
  uint64_t bits =
      td_cuda_alignment(&routine->result) | each * (uint64_t)step_bytes(routine, &routine->result);
  *out_piece = *routine;
  out_piece->result.type.shape.extents[axis] = length;
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++) {
    bits |= td_cuda_alignment(&routine->operands[i]);
    if (!is_cut(routine, i)) continue;
    out_piece->operands[i].type.shape.extents[axis] = length;
    bits |= each * (uint64_t)step_bytes(routine, &routine->operands[i]);
  }
  return (td_library_call){out_piece, way->fusion,
                           leaves_sums(routine, way->fusion) ? TD_F32 : routine->result.type.dtype,
                           (uint32_t)(bits & -bits), workspace_bytes(routine)};
}

static void take_turn(td_library_instance *library) {
  if (library->calls->is_serial) pthread_mutex_lock(&library->lock);
}

static void end_turn(td_library_instance *library) {
  if (library->calls->is_serial) pthread_mutex_unlock(&library->lock);
}

td_status td_cuda_way_plan(td_cuda_way *way, const td_routine *routine,
                           td_cuda_thresholds thresholds, td_error *err) {
  td_library_instance *library = way->library;
  way->each = piece_length(routine, thresholds);
  TD_ASSERT(way->each);
  int64_t lengths[] = {way->each, routine->result.type.shape.extents[axis_of(routine)] % way->each};
  for (int i = 0; i < 2 && lengths[i]; i++) {
    td_routine piece;
    td_library_call call = call_for(way, routine, lengths[i], &piece);
    if (way->fusion && call.alignment < TD_CUDA_VECTOR_BYTES)
      return td_fail(err, TD_UNAVAILABLE, "an operand is not aligned");
    take_turn(library);
    td_status status = library->calls->choose(library->state, &call, &way->algorithms[i], err);
    end_turn(library);
    TD_TRY(status);
  }
  return TD_OK;
}

static td_status launch_piece(const td_cuda_way *way, const td_routine *routine, int64_t first,
                              td_routine_io io, td_cuda_queue *queue, td_error *err) {
  int64_t count = routine->result.type.shape.extents[axis_of(routine)];
  int64_t length = TD_MIN(way->each, count - first), blocks = 1;
  double ns = td_cuda_way_ns(routine) * (double)length / (double)count;
  if (queue->admit) TD_TRY(queue->admit(queue, ns, &blocks, err));

  td_routine piece;
  td_library_call call = call_for(way, routine, length, &piece);
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++)
    if (is_cut(routine, i))
      io.operands[i] =
          (const char *)io.operands[i] + first * step_bytes(routine, &routine->operands[i]);
  int64_t skipped = first * step_bytes(routine, &routine->result);
  io.result =
      leaves_sums(routine, way->fusion) ? io.scratch + 2 * skipped : (char *)io.result + skipped;
  if (io.scratch) io.scratch += sums_bytes(routine);

  td_library_instance *library = way->library;
  take_turn(library);
  td_status status = library->calls->launch(
      library->state, &call, &way->algorithms[length < way->each], &io, queue->stream, err);
  end_turn(library);
  return status;
}

td_status td_cuda_way_launch(const td_cuda_way *way, const td_routine *routine,
                             const td_cuda_kernel *finish, const td_routine_io *io,
                             td_cuda_queue *queue, td_error *err) {
  int64_t count = routine->result.type.shape.extents[axis_of(routine)];
  for (int64_t first = 0; first < count; first += way->each)
    TD_TRY(launch_piece(way, routine, first, *io, queue, err));
  td_cuda_stage stage;
  if (pools(routine) || way->fusion == TD_FUSES_RELU ||
      !td_cuda_finish_stage(routine, !way->fusion, &stage))
    return TD_OK;
  stage.params.finish.parts = leaves_sums(routine, way->fusion);
  return td_cuda_launch_stage(&stage, finish, *io, queue, err);
}
