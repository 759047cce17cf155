#include "client/cli/fuzz/model.h"
#include "kernels/ops/registry.h"

/* Element (i, j, ...) of a view is element first + i * strides[0] + j * strides[1] + ... of its
 * input. */
typedef struct {
  td_shape shape;
  int64_t first, strides[TD_MAX_RANK];
} window;

static size_t length_of(const td_attr *attr) {
  return !attr ? 0 : attr->form == TD_VALUE_LIST ? attr->list_count : 1;
}

static __int128 item(const td_attr *attr, size_t index, __int128 otherwise) {
  if (!attr) return otherwise;
  td_scalar x = attr->form == TD_VALUE_LIST ? attr->list[index] : attr->scalar;
  return x.kind == TD_KIND_UNSIGNED ? (__int128)x.u : (__int128)x.i;
}

static int axis_at(const td_attr *attr, size_t index, int otherwise, int rank) {
  int axis = (int)item(attr, index, otherwise);
  return axis < 0 ? axis + rank : axis;
}

static void permute(const td_ref_call *call, window *w) {
  const window input = *w;
  int rank = w->shape.rank;
  for (int i = 0; i < rank; i++) {
    int from = axis_at(td_model_attr(call, "axes"), (size_t)i, rank - 1 - i, rank);
    w->shape.extents[i] = input.shape.extents[from];
    w->strides[i] = input.strides[from];
  }
}

/* As Python clamps the ends of a slice. */
static __int128 bound(__int128 index, int64_t extent, bool backward) {
  if (index < 0) index += extent;
  return TD_MIN(TD_MAX(index, backward ? -1 : 0), backward ? extent - 1 : extent);
}

static void slice(const td_ref_call *call, window *w) {
  const td_attr *starts = td_model_attr(call, "start"), *stops = td_model_attr(call, "stop");
  const td_attr *steps = td_model_attr(call, "step"), *axes = td_model_attr(call, "axis");
  size_t count = TD_MAX(length_of(starts), TD_MAX(length_of(stops), length_of(steps)));
  for (size_t i = 0; i < count; i++) {
    int axis = axis_at(axes, i, (int)i, w->shape.rank);
    int64_t extent = w->shape.extents[axis];
    __int128 step = item(steps, i, 1);
    bool backward = step < 0;
    __int128 start = bound(item(starts, i, backward ? INT64_MAX : 0), extent, backward);
    __int128 stop = bound(item(stops, i, backward ? INT64_MIN : INT64_MAX), extent, backward);
    __int128 span = backward ? start - stop : stop - start;
    int64_t kept = span > 0 ? (int64_t)((span - 1) / (backward ? -step : step) + 1) : 0;
    w->shape.extents[axis] = kept;
    w->first += kept ? (int64_t)start * w->strides[axis] : 0;
    w->strides[axis] *= kept > 1 ? (int64_t)step : 0;
  }
}

/* An extent of -1 is whatever makes so many elements. */
static td_shape named_shape(const td_ref_call *call, int64_t count) {
  const td_attr *extents = td_model_attr(call, "shape");
  td_shape shape = {.rank = (int)length_of(extents)};
  for (int i = 0; i < shape.rank; i++) {
    shape.extents[i] = (int64_t)item(extents, (size_t)i, 0);
    if (shape.extents[i] > 0) count /= shape.extents[i];
  }
  for (int i = 0; i < shape.rank; i++)
    if (shape.extents[i] < 0) shape.extents[i] = count;
  return shape;
}

static void broadcast(const td_ref_call *call, window *w) {
  const window input = *w;
  *w = (window){.shape = named_shape(call, 0)};
  int added = w->shape.rank - input.shape.rank;
  for (int i = 0; i < input.shape.rank; i++)
    if (input.shape.extents[i] != 1) w->strides[added + i] = input.strides[i];
}

static bool find_window(const td_op *op, const td_ref_call *call, window *out) {
  *out = (window){.shape = call->inputs[0].type.shape};
  if (op->id == TD_OP_reshape) out->shape = named_shape(call, td_shape_count(&out->shape));
  td_dense_strides(&out->shape, out->strides);
  switch (op->id) {
    case TD_OP_reshape: return true;
    case TD_OP_permute_dims: return permute(call, out), true;
    case TD_OP_slice: return slice(call, out), true;
    case TD_OP_broadcast_to: return broadcast(call, out), true;
    default: return false;
  }
}

td_status td_model_check_view(const td_op *op, const td_ref_call *call, const td_operand *got,
                              td_error *err) {
  const td_operand *input = &call->inputs[0];
  window w;
  if (input->weak || !find_window(op, call, &w)) return TD_OK;
  if (!td_shape_equal(&w.shape, &got->type.shape))
    return td_fail(err, TD_INTERNAL, "its shape is %s, and the op's definition gives %s",
                   td_format_shape(&got->type.shape).text, td_format_shape(&w.shape).text);
  td_dtype dtype = got->type.dtype;
  size_t size = td_dtype_size(dtype);
  int64_t count = td_shape_count(&w.shape), dense[TD_MAX_RANK];
  td_dense_strides(&w.shape, dense);
  for (int64_t at = 0; at < count; at += td_model_stride(count)) {
    int64_t source = w.first, rest = at;
    for (int axis = 0; axis < w.shape.rank; rest %= dense[axis++])
      source += rest / dense[axis] * w.strides[axis];
    const char *x = (const char *)got->constant + (size_t)at * size;
    const char *y = (const char *)input->constant + (size_t)source * size;
    if (dtype == TD_BOOL ? *x != (*y != 0) : !td_same_element(dtype, x, y))
      return td_fail(err, TD_INTERNAL, "element %lld is not element %lld of its input",
                     (long long)at, (long long)source);
  }
  return TD_OK;
}
