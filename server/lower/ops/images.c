/* Convolution and pooling. */
#include "server/lower/ops/windows.h"

static void conv(td_builder *b) {
  td_symbol x = td_input(b, 0), weight = td_input(b, 1), bias = td_optional(b, 2);
  td_expect_float(b, x, "X");
  td_expect_dtype(b, weight, "W", td_dtype_of(b, x));
  if (bias) td_expect_dtype(b, bias, "B", td_dtype_of(b, x));
  td_sliding window = td_read_window(b, x, weight);
  td_output(b, 0, td_convolve(b, &window, td_int_attribute(b, "group", 1), x, weight, bias));
}

static td_symbol pool(td_builder *b, td_symbol x, const td_sliding *window) {
  bool rounds_up = td_int_attribute(b, "ceil_mode", 0) && td_read_auto_pad(b) == TD_PADS_GIVEN;
  td_attr attrs[] = {TD_WINDOW_ATTRS(b, window),
                     td_list_attr(b, "window", window->kernel, (size_t)window->axes),
                     td_bool_attr("ceil_mode", rounds_up), td_bool_attr("count_padding", true)};
  size_t count = TD_COUNTOF(attrs) - !td_int_attribute(b, "count_include_pad", 0);
  return td_apply(b, td_row(b)->op, &x, 1, attrs, count);
}

static void average_pool(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_float(b, x, "X");
  td_sliding window = td_read_window(b, x, TD_NO_SYMBOL);
  td_symbol y = pool(b, x, &window);
  /* What hangs over the padding is not counted, as in PyTorch, which has no dilations. */
  for (int i = 0; i < window.axes && td_int_attribute(b, "count_include_pad", 0); i++)
    if (window.dilations[i] > 1 &&
        td_extent_of(b, y, 2 + i) > td_window_count(b, &window, i, td_extent_of(b, x, 2 + i)))
      td_decline(b,
                 "ONNX and ONNX Runtime disagree on count_include_pad for a dilated window that "
                 "ceil_mode lets hang over the padding");
  td_output(b, 0, y);
}

/* What each window of y has at one of its places, from an image that is padded for them all. */
static td_symbol at_place(td_builder *b, td_symbol padded, td_symbol y, const td_sliding *window,
                          int64_t place) {
  for (int i = 0; i < window->axes; place /= window->kernel[i++]) {
    int64_t start = place % window->kernel[i] * window->dilations[i], stride = window->strides[i];
    int64_t stop = start + (td_extent_of(b, y, 2 + i) - 1) * stride + 1;
    padded = td_slice(b, padded, 2 + i, start, stop, stride);
  }
  return padded;
}

/* The row-major position in its image of the first element of each window that equals y. */
static td_symbol first_positions(td_builder *b, td_symbol x, td_symbol y,
                                 const td_sliding *window) {
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0}, places = 1;
  for (int i = 0; i < window->axes; i++) {
    before[2 + i] = window->pads[i];
    after[2 + i] = window->pads[window->axes + i] + window->strides[i] - 1;
    places = td_times(b, places, window->kernel[i]);
  }
  if (!td_can_unroll(b, places)) return TD_NO_SYMBOL;
  td_shape image = *td_shape_of(b, x);
  image.extents[0] = image.extents[1] = 1;
  td_symbol none = td_weak_int(b, INT64_MAX), first = none;
  td_symbol positions = td_reshape_to(b, td_iota(b, td_shape_count(&image)), &image);
  positions = td_pad(b, positions, before, after, "constant", none);
  x = td_pad(b, x, before, after, "constant", TD_NO_SYMBOL);
  for (int64_t place = 0; place < places && td_ok(b); place++) {
    td_symbol met = at_place(b, x, y, window, place);
    td_symbol wins =
        TD_APPLY(b, "logical_or", TD_APPLY(b, "equal", met, y), TD_APPLY(b, "isnan", met));
    td_symbol position = TD_APPLY(b, "where", wins, at_place(b, positions, y, window, place), none);
    first = TD_APPLY(b, "minimum", first, position);
  }
  return first;
}

static td_symbol column_major(td_builder *b, td_symbol positions, td_symbol x) {
  td_symbol turned = td_weak_int(b, 0);
  for (int axis = td_rank_of(b, x) - 1; axis >= 2; axis--) {
    int64_t extent = td_extent_of(b, x, axis);
    turned = TD_APPLY(b, "add", td_with_int(b, "mul", turned, extent),
                      td_with_int(b, "fmod", positions, extent));
    positions = td_with_int(b, "div", positions, extent);
  }
  return turned;
}

static void max_pool(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_sliding window = td_read_window(b, x, TD_NO_SYMBOL);
  td_symbol y = pool(b, x, &window);
  td_output(b, 0, y);
  if (!td_has_output(b, 1)) return;
  td_symbol positions = first_positions(b, x, y, &window);
  if (td_int_attribute(b, "storage_order", 0)) positions = column_major(b, positions, x);
  td_shape images = *td_shape_of(b, x);
  for (int axis = 2; axis < images.rank; axis++) images.extents[axis] = 1;
  td_symbol starts =
      td_with_int(b, "mul", td_iota(b, td_shape_count(&images)), td_span_of(b, x, 2, TD_MAX_RANK));
  td_output(b, 1, TD_APPLY(b, "add", positions, td_reshape_to(b, starts, &images)));
}

static void global_pool(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_float(b, x, "X");
  td_expect_rank(b, x, "X", 2, TD_MAX_RANK);
  td_output(b, 0, td_reduce_over(b, td_row(b)->op, x, td_axis_range(2, td_rank_of(b, x)), true));
}

#define WINDOW "auto_pad dilations kernel_shape pads strides "

const td_translation td_translations_images[] = {
    {"Conv", conv, .attributes = WINDOW "group"},
    {"AveragePool", average_pool, WINDOW "ceil_mode count_include_pad", .op = "avg_pool"},
    {"MaxPool", max_pool, WINDOW "ceil_mode storage_order", .op = "max_pool"},
    {"GlobalAveragePool", global_pool, "", .op = "mean"},
    {"GlobalMaxPool", global_pool, "", .op = "max"},
    {0},
};
