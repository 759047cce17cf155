/* The shape rules of matmul, convolution, pooling, the norms and attention. */
#include <inttypes.h>
#include <math.h>

#include "kernels/ops/rules.h"

static const td_shape *shape_of(const td_use *use, int input) {
  return input < use->operand_count && use->operands[input] ? &use->operands[input]->type.shape
                                                            : NULL;
}

/* This passes an input that was left out, as td_check_broadcasts() does. */
static td_status check_vector(const td_use *use, int input, int64_t extent, td_error *err) {
  const td_shape *shape = shape_of(use, input);
  if (!shape || (shape->rank == 1 && shape->extents[0] == extent)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "input %s must have shape [%" PRId64 "], got %s",
                 use->op->inputs[input].name, extent, td_format_shape(shape).text);
}

static td_status refuse_pair(const td_shape *a, const td_shape *b, const char *what, int64_t x,
                             int64_t y, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "shapes %s and %s differ in %s (%" PRId64 " against %" PRId64 ")",
                 td_format_shape(a).text, td_format_shape(b).text, what, x, y);
}

static td_status take_epilogue(const td_use *use, int64_t width, td_signature *signature,
                               td_error *err) {
  signature->settings.choice = td_use_choice(use, "activation");
  signature->settings.tf32 = td_use_flag(use, "tf32", false);
  if (signature->settings.choice && !td_is_float(signature->result.dtype))
    return td_fail(err, TD_INVALID_ARGUMENT, "an activation needs floats, and the result is %s",
                   td_dtype_name(signature->result.dtype));
  TD_TRY(check_vector(use, 2, width, err));
  return td_check_broadcasts(use, 3, &signature->result.shape, err);
}

static td_status matmul(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *a = shape_of(use, 0), *b = shape_of(use, 1);
  if (!a->rank || !b->rank)
    return td_fail(err, TD_INVALID_ARGUMENT, "needs rank 1 or more, got shapes %s and %s; use mul",
                   td_format_shape(a).text, td_format_shape(b).text);
  int64_t a_depth = a->extents[a->rank - 1], b_depth = b->extents[TD_MAX(b->rank - 2, 0)];
  if (a_depth != b_depth) return refuse_pair(a, b, "the inner extent", a_depth, b_depth, err);
  td_shape a_batch = *a, b_batch = *b, *shape = &signature->result.shape;
  a_batch.rank = TD_MAX(a->rank - 2, 0);
  b_batch.rank = TD_MAX(b->rank - 2, 0);
  td_status status = td_shape_broadcast(&a_batch, &b_batch, shape, err);
  if (status != TD_OK) {
    td_error_prefix(err, "the batches of %s and %s", td_format_shape(a).text,
                    td_format_shape(b).text);
    return status;
  }
  if (a->rank > 1) shape->extents[shape->rank++] = a->extents[a->rank - 2];
  if (b->rank > 1) shape->extents[shape->rank++] = b->extents[b->rank - 1];
  return take_epilogue(use, b->rank > 1 ? b->extents[b->rank - 1] : 1, signature, err);
}

/* Fills the last of out's spatial axes from an attribute, if it is given. With out_after, the
 * attribute may also list two numbers for each axis. */
static td_status per_axis(const td_use *use, const char *name, int axes, int64_t least,
                          int64_t *out, int64_t *out_after, td_error *err) {
  const td_attr_value *value = td_use_attr(use, name);
  if (!value) return TD_OK;
  int count = value->axes.count;
  const int64_t *items = value->axes.items;
  if (count != 1 && count != axes && !(out_after && count == 2 * axes))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "attribute %s has %d items, and shape %s has %d spatial ax%cs", name, count,
                   td_format_shape(shape_of(use, 0)).text, axes, axes == 1 ? 'i' : 'e');
  for (int i = 0; i < count; i++)
    if (items[i] < least || items[i] > INT32_MAX)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "attribute %s must be from %" PRId64 " to %d, got %" PRId64, name, least,
                     INT32_MAX, items[i]);
  for (int i = 0; i < axes; i++) {
    out[TD_SPATIAL_AXES - axes + i] = items[i % count];
    if (out_after) out_after[TD_SPATIAL_AXES - axes + i] = items[(axes + i) % count];
  }
  return TD_OK;
}

/* Starts from a window of one element, and from a result like x. */
static td_status begin_window(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = shape_of(use, 0);
  if (x->rank < 3 || x->rank > 2 + TD_SPATIAL_AXES)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "x must have a batch, channels and 1 to %d spatial axes, got shape %s",
                   TD_SPATIAL_AXES, td_format_shape(x).text);
  signature->result.shape = *x;
  signature->settings.channels_last = td_use_flag(use, "channels_last", false);
  signature->settings.window = (td_window){{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0}, {0}};
  return TD_OK;
}

/* The window's extents and default strides are set. Gives the result its spatial extents. */
static td_status slide_window(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = shape_of(use, 0);
  td_window *window = &signature->settings.window;
  int axes = x->rank - 2, first = signature->settings.channels_last ? 1 : 2;
  TD_TRY(per_axis(use, "stride", axes, 1, window->strides, NULL, err));
  TD_TRY(per_axis(use, "dilation", axes, 1, window->dilations, NULL, err));
  TD_TRY(per_axis(use, "padding", axes, 0, window->before, window->after, err));
  bool rounds_up = td_use_flag(use, "ceil_mode", false);
  for (int axis = first, i = TD_SPATIAL_AXES - axes; i < TD_SPATIAL_AXES; axis++, i++) {
    int64_t extent = x->extents[axis], stride = window->strides[i], reach, padded;
    if (!extent || !window->extents[i])
      return td_fail(err, TD_INVALID_ARGUMENT, "spatial axis %d of %s is empty", axis,
                     extent ? "the weight" : "x");
    /* With room for a last step, so that no position in a window overflows. */
    if (__builtin_mul_overflow(window->extents[i] - 1, window->dilations[i], &reach) ||
        __builtin_add_overflow(extent, window->before[i] + window->after[i] + stride, &padded))
      return td_fail(err, TD_INVALID_ARGUMENT, "the window along axis %d overflows 64 bits", axis);
    padded -= stride;
    int64_t room = padded - 1 - reach + (rounds_up ? stride - 1 : 0);
    if (room < 0)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "the window spans %" PRIu64 " along axis %d of shape %s, which has %" PRId64
                     " with its padding",
                     (uint64_t)reach + 1, axis, td_format_shape(x).text, padded);
    int64_t count = room / stride + 1, starts = td_ceil_div(window->before[i] + extent, stride);
    signature->result.shape.extents[axis] = rounds_up ? TD_MIN(count, starts) : count;
  }
  return TD_OK;
}

static td_status conv(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(begin_window(use, signature, err));
  const td_shape *x = shape_of(use, 0), *weight = shape_of(use, 1);
  td_settings *settings = &signature->settings;
  if (weight->rank != x->rank) return refuse_pair(x, weight, "rank", x->rank, weight->rank, err);
  int channel = settings->channels_last ? x->rank - 1 : 1, axes = x->rank - 2;
  int64_t groups = settings->groups = td_use_integer(use, "groups", 1);
  int64_t channels = x->extents[channel], outputs = weight->extents[0];
  if (groups < 1 || channels % groups || outputs % groups)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "groups must be positive and divide %" PRId64 " input and %" PRId64
                   " output channels, got %" PRId64,
                   channels, outputs, groups);
  if (weight->extents[channel] != channels / groups)
    return refuse_pair(x, weight, "the channels of a group", channels / groups,
                       weight->extents[channel], err);
  for (int i = 0; i < axes; i++)
    settings->window.extents[TD_SPATIAL_AXES - axes + i] =
        weight->extents[i + (settings->channels_last ? 1 : 2)];
  signature->result.shape.extents[channel] = outputs;
  TD_TRY(slide_window(use, signature, err));
  return take_epilogue(use, outputs, signature, err);
}

static td_status pool(const td_use *use, td_signature *signature, td_error *err) {
  TD_TRY(begin_window(use, signature, err));
  td_window *window = &signature->settings.window;
  TD_TRY(per_axis(use, "window", shape_of(use, 0)->rank - 2, 1, window->extents, NULL, err));
  for (int i = 0; i < TD_SPATIAL_AXES; i++) window->strides[i] = window->extents[i];
  signature->settings.counts_padding = td_use_flag(use, "count_padding", false);
  return slide_window(use, signature, err);
}

static td_status norm(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *x = shape_of(use, 0);
  if (!x->rank) return td_fail(err, TD_INVALID_ARGUMENT, "x must have rank 1 or more, got rank 0");
  td_scalar eps = use->attrs[0].number;
  if (eps.kind == TD_KIND_FLOAT ? !(eps.f >= 0) : eps.kind == TD_KIND_SIGNED && eps.i < 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "attribute eps must be 0 or more, got %s",
                   td_format_scalar(eps).text);
  signature->result.shape = *x;
  int input = 1;
  for (; use->op->inputs[input + 1].name; input++)
    TD_TRY(check_vector(use, input, x->extents[x->rank - 1], err));
  return td_check_broadcasts(use, input, x, err);
}

/* The extent of an axis that is counted from the end, or 1 if it was left out. */
static int64_t from_end(const td_shape *shape, int back) {
  return back <= shape->rank ? shape->extents[shape->rank - back] : 1;
}

static td_status check_same(const td_shape *a, const td_shape *b, int back, const char *what,
                            td_error *err) {
  if (from_end(a, back) == from_end(b, back)) return TD_OK;
  return refuse_pair(a, b, what, from_end(a, back), from_end(b, back), err);
}

static td_status attention(const td_use *use, td_signature *signature, td_error *err) {
  const td_shape *q = shape_of(use, 0), *k = shape_of(use, 1), *v = shape_of(use, 2);
  if (q->rank < 2 || q->rank > 4 || k->rank != q->rank || v->rank != q->rank)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "q, k and v must have one rank from 2 to 4, got shapes %s, %s and %s",
                   td_format_shape(q).text, td_format_shape(k).text, td_format_shape(v).text);
  TD_TRY(check_same(q, k, 1, "the size of a head", err));
  TD_TRY(check_same(k, v, 2, "the count of keys", err));
  TD_TRY(check_same(k, v, 3, "the count of heads", err));
  int64_t heads = from_end(q, 3), shared = from_end(k, 3), depth = from_end(q, 1);
  if (shared ? heads % shared : heads)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the %" PRId64 " heads of k do not divide the %" PRId64 " of q", shared, heads);
  td_shape scores = *q;
  const td_shape *batched = q;
  for (int i = 1; i < 3 && q->rank == 4; i++) {
    if (batched->extents[0] == 1) batched = shape_of(use, i);
    if (shape_of(use, i)->extents[0] != 1)
      TD_TRY(check_same(batched, shape_of(use, i), 4, "the batch", err));
    scores.extents[0] = batched->extents[0];
  }
  signature->result.shape = scores;
  signature->result.shape.extents[q->rank - 1] = from_end(v, 1);
  scores.extents[q->rank - 1] = from_end(k, 2);
  td_type checked;
  TD_TRY(td_type_make(signature->result.dtype, scores.extents, (size_t)scores.rank, &checked, err));
  signature->settings.causal = td_use_flag(use, "causal", false);
  signature->settings.hidden_is_nan = td_use_flag(use, "hidden_is_nan", false);
  signature->number_attrs[0] =
      td_scalar_cast(td_scalar_float(1 / sqrt((double)TD_MAX(depth, 1))), signature->compute_dtype);
  return td_check_broadcasts(use, 3, &scores, err);
}

const td_shape_rule td_shape_rule_matmul = {"matmul", matmul};
const td_shape_rule td_shape_rule_conv = {"conv", conv};
const td_shape_rule td_shape_rule_pool = {"pool", pool};
const td_shape_rule td_shape_rule_norm = {"norm", norm};
const td_shape_rule td_shape_rule_attention = {"attention", attention};
