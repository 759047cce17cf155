/* Norms, softmax and GELU. */
#include "server/lower/ops/norms.h"

static double epsilon_of(td_builder *b) { return td_float_attribute(b, "epsilon", 1e-5f); }

static td_symbol deviation(td_builder *b, td_symbol variance, double epsilon) {
  return TD_APPLY(b, "sqrt", td_with_float(b, "add", variance, epsilon));
}

static td_symbol variance_around(td_builder *b, td_symbol x, td_symbol mean, td_axis_set axes) {
  return td_reduce_over(b, "mean", TD_APPLY(b, "square", TD_APPLY(b, "sub", x, mean)), axes, true);
}

td_channel_map td_batch_norm_map(td_builder *b, const td_symbol given[4], int64_t channels,
                                 double epsilon) {
  static const char *const names[] = {"scale", "B", "input_mean", "input_var"};
  td_symbol parts[4];
  for (size_t i = 0; i < 4; i++) {
    td_expect_float(b, given[i], names[i]);
    TD_EXPECT_SHAPE(b, given[i], names[i], channels);
    parts[i] = td_to_working(b, given[i]);
  }
  td_symbol factor = TD_APPLY(b, "div", parts[0], deviation(b, parts[3], epsilon));
  return (td_channel_map){factor,
                          TD_APPLY(b, "sub", parts[1], TD_APPLY(b, "mul", parts[2], factor))};
}

/* Puts the batch's own mean and variance in place of the running ones, which move toward them. */
static void train(td_builder *b, td_symbol x, td_symbol running[2]) {
  td_axis_set axes = td_axis_range(0, td_rank_of(b, x)) & ~2u;
  td_symbol mean = td_reduce_over(b, "mean", x, axes, true);
  td_symbol found[] = {mean, variance_around(b, x, mean, axes)};
  double momentum = td_float_attribute(b, "momentum", 0.9f);
  for (size_t i = 0; i < 2; i++) {
    td_symbol own = td_reshape_to(b, found[i], td_shape_of(b, running[i]));
    td_symbol moved = TD_APPLY(b, "add", td_with_float(b, "mul", running[i], momentum),
                               td_with_float(b, "mul", own, 1 - momentum));
    td_output(b, 1 + i, td_cast(b, moved, td_dtype_of(b, running[i])));
    running[i] = own;
  }
}

static void batch_norm(td_builder *b) {
  td_symbol given[4], original = td_input(b, 0), x = td_to_working(b, original);
  td_expect_float(b, x, "X");
  if (td_rank_of(b, x) == 1) x = td_unsqueeze(b, x, 1);
  for (size_t i = 0; i < 4; i++) given[i] = td_input(b, 1 + i);
  if (td_int_attribute(b, "training_mode", 0)) train(b, x, &given[2]);
  td_channel_map map = td_batch_norm_map(b, given, td_extent_of(b, x, 1), epsilon_of(b));
  int rank = td_rank_of(b, x);
  x = TD_APPLY(b, "mul", x, td_along(b, map.factor, 1, rank));
  x = TD_APPLY(b, "add", x, td_along(b, map.shift, 1, rank));
  td_output(b, 0,
            td_cast(b, td_reshape_to(b, x, td_shape_of(b, original)), td_dtype_of(b, original)));
}

/* Applies an op over the last axis to all of those from axis on. */
static td_symbol over_tail(td_builder *b, td_symbol x, int axis, td_attr attr) {
  td_shape rows = {0};
  td_append_extents(b, &rows, x, 0, axis);
  td_append_extent(b, &rows, td_span_of(b, x, axis, TD_MAX_RANK));
  td_expect_float(b, x, "the input");
  td_symbol y = TD_APPLY_WITH(b, td_row(b)->op, TD_ATTRS(attr), td_reshape_to(b, x, &rows));
  return td_reshape_to(b, y, td_shape_of(b, x));
}

/* The scale and the bias may have any shape that broadcasts. A rewrite takes in the usual ones. */
static td_symbol normalise(td_builder *b, td_symbol x, int axis, td_symbol bias) {
  td_symbol scale = td_input(b, 1);
  bool wider = td_dtype_attribute(b, "stash_type", TD_F32) == TD_F64;
  td_symbol y =
      over_tail(b, wider ? td_cast(b, x, TD_F64) : x, axis, td_float_attr("eps", epsilon_of(b)));
  y = TD_APPLY(b, "mul", td_cast(b, y, td_dtype_of(b, scale)), scale);
  if (bias) y = TD_APPLY(b, "add", y, bias);
  td_expect_like(b, y, "the scaled result", td_shape_of(b, x));
  return y;
}

static int first_axis(td_builder *b, td_symbol x, int absent) {
  return td_axis(b, td_int_attribute(b, "axis", absent), td_rank_of(b, x));
}

static void layer_norm(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int axis = first_axis(b, x, -1);
  td_output(b, 0, td_cast(b, normalise(b, x, axis, td_optional(b, 2)), td_dtype_of(b, x)));
  if (!td_has_output(b, 1) && !td_has_output(b, 2)) return;
  td_dtype stash = td_dtype_attribute(b, "stash_type", TD_F32);
  td_axis_set axes = td_axis_range(axis, td_rank_of(b, x));
  x = td_to_working(b, x);
  td_symbol mean = td_reduce_over(b, "mean", x, axes, true);
  td_symbol spread = deviation(b, variance_around(b, x, mean, axes), epsilon_of(b));
  td_output(b, 1, td_cast(b, mean, stash));
  td_output(b, 2, td_cast(b, TD_APPLY(b, "reciprocal", spread), stash));
}

static void rms_norm(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_output(b, 0, normalise(b, x, first_axis(b, x, -1), TD_NO_SYMBOL));
}

/* Before opset 13, the axes from the named one on count as one. */
static void softmax(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_float(b, x, "the input");
  if (td_opset(b) < 13)
    td_output(b, 0, over_tail(b, x, first_axis(b, x, 1), td_int_attr("axis", -1)));
  else
    td_output(
        b, 0,
        TD_APPLY_WITH(b, td_row(b)->op, TD_ATTRS(td_int_attr("axis", first_axis(b, x, -1))), x));
}

static void gelu(td_builder *b) {
  const char *op = TD_CHOICE(b, "approximate", "none", "tanh") ? "gelu" : "gelu_erf";
  td_expect_float(b, td_input(b, 0), "X");
  td_output(b, 0, TD_APPLY(b, op, td_input(b, 0)));
}

const td_translation td_translations_norms[] = {
    {"BatchNormalization", batch_norm, .attributes = "epsilon momentum training_mode"},
    {"LayerNormalization", layer_norm, "axis epsilon stash_type", .op = "layer_norm"},
    {"RMSNormalization", rms_norm, "axis epsilon stash_type", .op = "rms_norm"},
    {"Softmax", softmax, "axis", .op = "softmax"},
    {"LogSoftmax", softmax, "axis", .op = "log_softmax"},
    {"Gelu", gelu, .attributes = "approximate"},
    {0},
};
