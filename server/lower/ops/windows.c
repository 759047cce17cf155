/* Sliding windows, and the ops over them that have no routine of their own. */
#include "server/lower/ops/windows.h"

#include <inttypes.h>

/* An absent list leaves out_items as they are. */
static void take_list(td_builder *b, const char *name, td_integers list, int count, int64_t least,
                      int64_t *out_items) {
  if (!list.count || !td_expect_items(b, name, list.count, (size_t)count)) return;
  for (int i = 0; i < count; i++) {
    out_items[i] = list.items[i];
    if (list.items[i] < least || list.items[i] > INT32_MAX)
      td_reject(b, "%s must be from %" PRId64 " to %d, and has %" PRId64, name, least, INT32_MAX,
                list.items[i]);
  }
}

static void read_list(td_builder *b, const char *name, int count, int64_t least, int64_t *out) {
  take_list(b, name, td_ints_attribute(b, name), count, least, out);
}

/* kernel_shape, strides, dilations and pads, as they are written. kernel may be NULL. If it is not,
 * kernel_shape must be absent or agree. */
static td_sliding read_sliding(td_builder *b, int axes, const int64_t *kernel) {
  if (axes < 1) td_reject(b, "the input needs a batch, channels and a spatial axis");
  if (axes > TD_SPATIAL_AXES) td_decline(b, "it has more than %d spatial axes", TD_SPATIAL_AXES);
  if (!td_ok(b)) return (td_sliding){0};
  td_sliding window = {axes, .strides = {1, 1, 1}, .dilations = {1, 1, 1}};
  if (kernel)
    take_list(b, "the kernel", (td_integers){kernel, (size_t)axes}, axes, 1, window.kernel);
  read_list(b, "kernel_shape", axes, 1, window.kernel);
  read_list(b, "strides", axes, 1, window.strides);
  read_list(b, "dilations", axes, 1, window.dilations);
  read_list(b, "pads", 2 * axes, 0, window.pads);
  if (!window.kernel[0]) td_reject(b, "kernel_shape is missing");
  for (int i = 0; kernel && i < axes; i++)
    if (kernel[i] != window.kernel[i]) td_reject(b, "kernel_shape is not that of the weight");
  return td_ok(b) ? window : (td_sliding){0};
}

td_auto_pad td_read_auto_pad(td_builder *b) {
  int choice = TD_CHOICE(b, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "");
  td_auto_pad rule = choice > TD_PADS_LOWER ? TD_PADS_GIVEN : (td_auto_pad)choice;
  td_integers pads = td_ints_attribute(b, "pads");
  for (size_t i = 0; i < pads.count && rule != TD_PADS_GIVEN; i++)
    if (pads.items[i]) td_reject(b, "pads and auto_pad cannot both be set");
  return rule;
}

static td_sliding sliding_over(td_builder *b, td_symbol x, td_symbol weight) {
  int rank = td_rank_of(b, x);
  if (weight) td_expect_rank(b, weight, "the weight", rank, rank);
  return read_sliding(b, rank - 2, weight ? td_shape_of(b, weight)->extents + 2 : NULL);
}

static void share_padding(td_sliding *window, int axis, int64_t total, td_auto_pad rule) {
  window->pads[axis] = rule == TD_PADS_UPPER ? total / 2 : total - total / 2;
  window->pads[window->axes + axis] = total - window->pads[axis];
}

td_sliding td_read_window(td_builder *b, td_symbol x, td_symbol weight) {
  td_auto_pad rule = td_read_auto_pad(b);
  td_sliding window = sliding_over(b, x, weight);
  for (int i = 0; i < window.axes && rule >= TD_PADS_UPPER; i++) {
    int64_t last = (td_extent_of(b, x, 2 + i) - 1) % window.strides[i] + 1;
    share_padding(&window, i, TD_MAX(td_window_span(&window, i) - last, 0), rule);
  }
  return window;
}

static int64_t padded_extent(td_builder *b, const td_sliding *window, int axis, int64_t extent) {
  return td_plus(b, extent, window->pads[axis] + window->pads[window->axes + axis]);
}

int64_t td_window_count(td_builder *b, const td_sliding *window, int axis, int64_t extent) {
  int64_t padded = padded_extent(b, window, axis, extent), span = td_window_span(window, axis);
  if (padded < span) td_reject(b, "the window is longer than spatial axis %d", axis);
  return td_ok(b) ? (padded - span) / window->strides[axis] + 1 : 0;
}

td_symbol td_convolve(td_builder *b, const td_sliding *window, int64_t groups, td_symbol x,
                      td_symbol weight, td_symbol bias) {
  return TD_APPLY_WITH(b, "conv",
                       TD_ATTRS(TD_WINDOW_ATTRS(b, window), td_int_attr("groups", groups)), x,
                       weight, bias);
}

/* Zeros before and after along one axis. A negative count crops. */
static td_symbol pad_axis(td_builder *b, td_symbol x, int axis, int64_t front, int64_t back) {
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0};
  axis = td_axis(b, axis, td_rank_of(b, x));
  before[axis] = front;
  after[axis] = back;
  return td_pad(b, x, before, after, "constant", TD_NO_SYMBOL);
}

/* x with an axis, and the one after it, reshaped to first and second. */
static td_symbol regroup(td_builder *b, td_symbol x, int axis, int64_t first, int64_t second) {
  td_shape shape = *td_shape_of(b, x);
  shape.extents[axis] = first;
  shape.extents[axis + 1] = second;
  return td_reshape_to(b, x, &shape);
}

/* Splits a kernel's axis in two: the taps of an ordinary convolution, and the phases of a stride.
 */
static td_symbol split_phases(td_builder *b, const td_sliding *window, int i, td_symbol weight,
                              int axis) {
  int64_t stride = window->strides[i], dilation = window->dilations[i];
  weight = td_unsqueeze(b, weight, axis + 1);
  if (stride > 1) {
    int64_t span = td_window_span(window, i), taps = td_ceil_div(span, stride);
    int64_t spread = window->kernel[i] * dilation;
    weight = regroup(b, pad_axis(b, weight, axis + 1, 0, dilation - 1), axis, spread, 1);
    weight = regroup(b, pad_axis(b, weight, axis, 0, taps * stride - spread), axis, taps, stride);
  }
  return td_flip(b, weight, axis);
}

/* The transposed convolution before any cropping. Each phase of the strides is an output channel
 * of one ordinary convolution, which multiplies none of the zeros that a stride would insert. */
static td_symbol transposed(td_builder *b, const td_sliding *window, int64_t groups, td_symbol x,
                            td_symbol weight) {
  int axes = window->axes;
  int64_t inputs = td_extent_of(b, weight, 0) / groups, outputs = td_extent_of(b, weight, 1);
  td_shape shape = {2, {groups, inputs}};
  td_append_extents(b, &shape, weight, 1, TD_MAX_RANK);
  weight = td_reshape_to(b, weight, &shape);
  td_sliding plain = {axes, .strides = {1, 1, 1}};
  int64_t weight_order[TD_MAX_RANK] = {0, 2}, result_order[TD_MAX_RANK] = {0, 1};
  for (int i = 0; i < axes; i++) {
    weight = split_phases(b, window, i, weight, 3 + 2 * i);
    plain.kernel[i] = td_extent_of(b, weight, 3 + 2 * i);
    plain.dilations[i] = window->strides[i] > 1 ? 1 : window->dilations[i];
    plain.pads[i] = plain.pads[axes + i] = td_window_span(&plain, i) - 1;
    weight_order[2 + i] = 4 + 2 * i;
    weight_order[3 + axes + i] = 3 + 2 * i;
    result_order[2 + 2 * i] = 2 + axes + i;
    result_order[3 + 2 * i] = 2 + i;
  }
  weight_order[2 + axes] = 1;
  weight = td_permute(b, weight, weight_order, 3 + 2 * (size_t)axes);
  shape = (td_shape){1, {td_span_of(b, weight, 0, 2 + axes)}};
  td_append_extents(b, &shape, weight, 2 + axes, TD_MAX_RANK);
  td_symbol y = td_convolve(b, &plain, groups, x, td_reshape_to(b, weight, &shape), TD_NO_SYMBOL);

  td_shape phases = {2, {td_extent_of(b, x, 0), td_times(b, groups, outputs)}}, whole = phases;
  for (int i = 0; i < axes; i++) {
    td_append_extent(b, &phases, window->strides[i]);
    td_append_extent(b, &whole, td_times(b, window->strides[i], td_extent_of(b, y, 2 + i)));
  }
  td_append_extents(b, &phases, y, 2, TD_MAX_RANK);
  y = td_permute(b, td_reshape_to(b, y, &phases), result_order, 2 + 2 * (size_t)axes);
  return td_reshape_to(b, y, &whole);
}

/* The extent that count windows cover. */
static int64_t covered(td_builder *b, const td_sliding *window, int axis, int64_t count) {
  return td_plus(b, td_times(b, count - 1, window->strides[axis]), td_window_span(window, axis));
}

static int64_t cropped(td_builder *b, const td_sliding *window, int axis, int64_t extent) {
  return td_minus(b, extent, window->pads[axis] + window->pads[window->axes + axis]);
}

static void conv_transpose(td_builder *b) {
  td_symbol x = td_input(b, 0), weight = td_input(b, 1), bias = td_optional(b, 2);
  td_auto_pad rule = td_read_auto_pad(b);
  td_sliding window = sliding_over(b, x, weight);
  int64_t groups = td_int_attribute(b, "group", 1), channels = td_extent_of(b, x, 1);
  int64_t extra[TD_SPATIAL_AXES] = {0}, asked[TD_SPATIAL_AXES] = {0};
  if (groups < 1 || channels % groups || td_extent_of(b, weight, 0) != channels)
    td_reject(b, "the input's channels must be the weight's first extent, and divide by group");
  td_integers listed = td_ints_attribute(b, "output_shape");
  if (listed.count == (size_t)window.axes + 2) /* Some exporters include N and C. */
    listed = (td_integers){listed.items + 2, listed.count - 2};
  take_list(b, "output_shape", listed, window.axes, 1, asked);
  read_list(b, "output_padding", window.axes, 0, extra);
  if (!td_ok(b)) return;

  td_symbol y = transposed(b, &window, groups, x, weight);
  for (int i = 0; i < window.axes && td_ok(b); i++) {
    int64_t count = td_extent_of(b, x, 2 + i);
    int64_t full = td_plus(b, covered(b, &window, i, count), extra[i]);
    if (!asked[i] && rule >= TD_PADS_UPPER) asked[i] = td_times(b, count, window.strides[i]);
    /* What is asked for beyond the full extent comes at the end. */
    if (asked[i]) share_padding(&window, i, TD_MAX(full - asked[i], 0), rule);
    int64_t extent = asked[i] ? asked[i] : cropped(b, &window, i, full);
    if (extent < 0) td_reject(b, "the pads take more than spatial axis %d has", i);
    y = pad_axis(b, y, 2 + i, -window.pads[i], window.pads[i] + extent - td_extent_of(b, y, 2 + i));
  }
  if (bias && TD_EXPECT_SHAPE(b, bias, "B", td_extent_of(b, y, 1)))
    y = TD_APPLY(b, "add", y, td_along(b, bias, 1, td_rank_of(b, y)));
  td_output(b, 0, y);
}

static td_symbol powers(td_builder *b, td_symbol x) {
  int64_t p = td_int_attribute(b, "p", 2);
  if (p < 1) td_reject(b, "p must be positive");
  td_expect_float(b, x, "X");
  return td_with_int(b, "pow", TD_APPLY(b, "abs", td_to_working(b, x)), p);
}

static void output_root(td_builder *b, td_symbol sums) {
  td_output_as_input(b, 0, td_with_float(b, "pow", sums, 1 / (double)td_int_attribute(b, "p", 2)));
}

static void lp_pool(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_sliding window = td_read_window(b, x, TD_NO_SYMBOL);
  double size = 1;
  for (int i = 0; i < window.axes; i++) {
    size *= (double)window.kernel[i];
    if (!td_int_attribute(b, "ceil_mode", 0) || td_read_auto_pad(b) != TD_PADS_GIVEN) continue;
    /* More padding, so that a last window that hangs over is still divided by its whole size. */
    int64_t *after = &window.pads[window.axes + i], stride = window.strides[i];
    int64_t span = td_window_span(&window, i);
    if (*after < span) *after = TD_MIN(*after + stride - 1, span - 1);
  }
  td_symbol means =
      TD_APPLY_WITH(b, "avg_pool",
                    TD_ATTRS(td_list_attr(b, "window", window.kernel, (size_t)window.axes),
                             TD_WINDOW_ATTRS(b, &window), td_bool_attr("count_padding", true)),
                    powers(b, x));
  output_root(b, td_with_float(b, "mul", means, size));
}

static void global_lp_pool(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_rank(b, x, "X", 2, TD_MAX_RANK);
  output_root(b, td_reduce_over(b, "sum", powers(b, x), td_axis_range(2, td_rank_of(b, x)), true));
}

static void max_unpool(td_builder *b) {
  td_symbol x = td_input(b, 0), indices = td_input(b, 1), given = td_optional(b, 2);
  td_sliding window = sliding_over(b, x, TD_NO_SYMBOL);
  td_shape shape = *td_shape_of(b, x);
  td_expect_like(b, indices, "I", &shape);
  for (int i = 0; i < window.axes; i++)
    shape.extents[2 + i] = cropped(b, &window, i, covered(b, &window, i, shape.extents[2 + i]));
  if (given) {
    td_integers asked = td_read_integers(b, given);
    if (!td_expect_items(b, "output_shape", asked.count, (size_t)shape.rank)) return;
    for (int i = 0; i < shape.rank; i++) shape.extents[i] = asked.items[i];
  }
  td_symbol zeros = td_full(b, td_dtype_of(b, x), &shape, 0);
  td_output(b, 0, TD_APPLY(b, "scatter", zeros, td_never_negative(b, indices), x));
}

static void col2im(td_builder *b) {
  td_symbol x = td_input(b, 0), places = td_full(b, TD_I64, &(td_shape){0}, 0);
  td_integers image = td_read_integers(b, td_input(b, 1));
  td_integers block = td_read_integers(b, td_input(b, 2));
  td_expect_items(b, "block_shape", block.count, image.count);
  td_sliding window = read_sliding(b, (int)TD_MIN(image.count, TD_MAX_RANK), block.items);
  td_shape padded = {2, {td_extent_of(b, x, 0)}};
  int64_t size = 1, count = 1, area = 1;
  for (int i = 0, axes = window.axes; i < axes; i++) {
    if (image.items[i] < 0) td_reject(b, "image_shape must not be negative");
    int64_t extent = padded_extent(b, &window, i, image.items[i]);
    int64_t windows = td_window_count(b, &window, i, image.items[i]);
    td_symbol taps = td_with_int(b, "mul", td_iota(b, window.kernel[i]), window.dilations[i]);
    td_symbol starts = td_with_int(b, "mul", td_iota(b, windows), window.strides[i]);
    td_symbol along =
        TD_APPLY(b, "add", td_along(b, taps, i, 2 * axes), td_along(b, starts, axes + i, 2 * axes));
    places = TD_APPLY(b, "add", td_with_int(b, "mul", places, extent), along);
    td_append_extent(b, &padded, extent);
    size = td_times(b, size, window.kernel[i]);
    count = td_times(b, count, windows);
    area = td_times(b, area, extent);
  }
  if (!td_ok(b)) return;
  int64_t batch = padded.extents[0], channels = padded.extents[1] = td_extent_of(b, x, 1) / size;
  TD_EXPECT_SHAPE(b, x, "the input", batch, channels * size, count);
  td_symbol columns = TD_RESHAPE(b, td_to_working(b, x), batch, channels, size, count);
  td_symbol zeros = td_full(b, td_dtype_of(b, columns), &(td_shape){3, {batch, channels, area}}, 0);
  td_symbol y = TD_APPLY_WITH(b, "scatter",
                              TD_ATTRS(td_int_attr("axis", 2), td_string_attr("combine", "add")),
                              zeros, TD_RESHAPE(b, places, size, count), columns);
  y = td_reshape_to(b, y, &padded);
  for (int i = 0; i < window.axes; i++)
    y = pad_axis(b, y, 2 + i, -window.pads[i], -window.pads[window.axes + i]);
  td_output_as_input(b, 0, y);
}

static void causal_conv(td_builder *b) {
  td_symbol x = td_input(b, 0), weight = td_input(b, 1), past = td_optional(b, 3);
  td_expect_rank(b, x, "the input", 3, 3);
  td_sliding window = sliding_over(b, x, weight);
  int64_t dilation = td_int_attribute(b, "dilation", 1);
  take_list(b, "dilation", (td_integers){&dilation, 1}, 1, 1, window.dilations);
  if (!td_ok(b)) return;
  int64_t channels = td_extent_of(b, x, 1), length = td_extent_of(b, x, 2);
  td_shape state = {3, {td_extent_of(b, x, 0), channels, td_window_span(&window, 0) - 1}};
  TD_EXPECT_SHAPE(b, weight, "the weight", channels, 1, window.kernel[0]);
  if (past) td_expect_like(b, past, "past_state", &state);
  td_symbol all =
      past ? td_concat(b, (td_symbol[]){past, x}, 2, 2) : pad_axis(b, x, 2, state.extents[2], 0);
  td_symbol y =
      td_count_of(b, x) ? td_convolve(b, &window, channels, all, weight, td_optional(b, 2)) : x;
  td_output(b, 0, TD_CHOICE(b, "activation", "none", "silu", "swish") ? TD_APPLY(b, "silu", y) : y);
  td_output(b, 1, td_slice(b, all, 2, length, INT64_MAX, 1));
}

const td_translation td_translations_windows[] = {
    {"ConvTranspose", conv_transpose,
     .attributes =
         "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"LpPool", lp_pool, .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"GlobalLpPool", global_lp_pool, .attributes = "p"},
    {"MaxUnpool", max_unpool, .attributes = "kernel_shape pads strides"},
    {"Col2Im", col2im, .attributes = "dilations pads strides"},
    {"CausalConvWithState", causal_conv, .attributes = "activation dilation"},
    {0},
};
