/* The norms that have no routine of their own, and losses. */
#include "server/lower/helpers.h"

static td_symbol float_input(td_builder *b, int least_rank) {
  td_symbol x = td_input(b, 0);
  td_expect_float(b, x, "the input");
  td_expect_rank(b, x, "the input", least_rank, TD_MAX_RANK);
  return td_to_working(b, x);
}

/* The scale and the bias have an item for each channel, or else for each group. */
static void normalize_groups(td_builder *b, td_symbol x, int64_t groups, bool by_channel) {
  int64_t batch = td_extent_of(b, x, 0), channels = td_extent_of(b, x, 1);
  int64_t area = td_span_of(b, x, 2, TD_MAX_RANK), size = groups ? channels / groups : 0;
  td_symbol y = TD_RESHAPE(b, x, batch, groups, size * area);
  td_attr eps = td_float_attr("eps", td_float_attribute(b, "epsilon", 1e-5f));
  y = TD_APPLY_WITH(b, "layer_norm", TD_ATTRS(eps), y);
  if (by_channel) y = td_reshape_to(b, y, td_shape_of(b, x));
  for (size_t i = 1; i <= 2; i++) {
    TD_EXPECT_SHAPE(b, td_input(b, i), i == 1 ? "scale" : "bias", by_channel ? channels : groups);
    y = TD_APPLY(b, i == 1 ? "mul" : "add", y, td_along(b, td_input(b, i), 1, td_rank_of(b, y)));
  }
  td_output_as_input(b, 0, td_reshape_to(b, y, td_shape_of(b, x)));
}

static void instance_norm(td_builder *b) {
  td_symbol x = float_input(b, 2);
  normalize_groups(b, x, td_extent_of(b, x, 1), true);
}

static void group_norm(td_builder *b) {
  td_symbol x = float_input(b, 2);
  int64_t groups = td_int_attribute(b, "num_groups", 0);
  if (td_int_attribute(b, "stash_type", 1) != 1)
    td_decline(b, "only a stash_type of 1 is supported");
  if (groups < 1 || td_extent_of(b, x, 1) % groups)
    td_reject(b, "num_groups must be positive, and divide the channels");
  normalize_groups(b, x, groups, td_opset(b) >= 21);
}

static void lp_norm(td_builder *b) {
  td_symbol x = float_input(b, 1);
  int axis = td_axis(b, td_int_attribute(b, "axis", -1), td_rank_of(b, x));
  int64_t p = td_int_attribute(b, "p", 2);
  if (p != 1 && p != 2) td_reject(b, "p must be 1 or 2");
  td_symbol sizes = TD_APPLY(b, p == 1 ? "abs" : "square", x);
  td_symbol norm = td_reduce_over(b, "sum", sizes, 1u << axis, true);
  if (p == 2) norm = TD_APPLY(b, "sqrt", norm);
  td_output_as_input(b, 0, TD_APPLY(b, "div", x, td_one_for_zero(b, norm)));
}

static void mean_variance_norm(td_builder *b) {
  td_symbol x = float_input(b, 0);
  int rank = td_rank_of(b, x);
  td_integers listed = td_has_attribute(b, "axes") ? td_ints_attribute(b, "axes")
                                                   : (td_integers){TD_LIST_OF(int64_t, 0, 2, 3)};
  td_axis_set axes = listed.count ? td_axis_set_of(b, listed, rank) : td_axis_range(0, rank);
  td_symbol centered = TD_APPLY(b, "sub", x, td_reduce_over(b, "mean", x, axes, true));
  td_symbol variance = td_reduce_over(b, "mean", TD_APPLY(b, "square", centered), axes, true);
  td_symbol spread = td_with_float(b, "add", TD_APPLY(b, "sqrt", variance),
                                   td_float_attribute(b, "epsilon", 1e-9f));
  td_output_as_input(b, 0, TD_APPLY(b, "div", centered, spread));
}

static void local_response_norm(td_builder *b) {
  td_symbol x = float_input(b, 2), y = x;
  int64_t size = td_int_attribute(b, "size", 0);
  if (size < 1) td_reject(b, "size must be positive");
  if (td_ok(b) && td_count_of(b, x)) {
    /* The channels as the rows of an image, which a pool then slides down. */
    td_symbol image = TD_RESHAPE(b, TD_APPLY(b, "square", x), td_extent_of(b, x, 0), 1,
                                 td_extent_of(b, x, 1), td_span_of(b, x, 2, TD_MAX_RANK));
    td_symbol mean = TD_APPLY_WITH(
        b, "avg_pool",
        TD_ATTRS(td_list_attr(b, "window", TD_LIST_OF(int64_t, size, 1)), td_int_attr("stride", 1),
                 td_list_attr(b, "padding", TD_LIST_OF(int64_t, (size - 1) / 2, 0, size / 2, 0)),
                 td_bool_attr("count_padding", true)),
        image);
    td_symbol base =
        td_affine(b, td_reshape_to(b, mean, td_shape_of(b, x)),
                  td_float_attribute(b, "alpha", 1e-4f), td_float_attribute(b, "bias", 1));
    y = TD_APPLY(b, "div", x, td_with_float(b, "pow", base, td_float_attribute(b, "beta", 0.75)));
  }
  td_output_as_input(b, 0, y);
}

static void output_loss(td_builder *b, td_symbol log_odds) {
  enum { MEAN, SUM, NONE };
  td_symbol target = td_input(b, 1), weight = td_optional(b, 2), zero = td_weak_int(b, 0);
  td_shape shape = {0};
  td_append_extents(b, &shape, log_odds, 0, 1);
  td_append_extents(b, &shape, log_odds, 2, TD_MAX_RANK);
  td_expect_like(b, target, "the target", &shape);
  td_symbol counts = td_full(b, TD_BOOL, &shape, 1);
  if (td_has_attribute(b, "ignore_index"))
    counts = td_with_int(b, "not_equal", target, td_int_attribute(b, "ignore_index", 0));
  target = td_never_negative(b, TD_APPLY(b, "where", counts, target, zero));

  td_symbol picked = TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(td_int_attr("axis", 1)), log_odds,
                                   td_unsqueeze(b, target, 1));
  td_symbol factors = td_cast(b, counts, td_dtype_of(b, log_odds));
  if (weight) {
    TD_EXPECT_SHAPE(b, weight, "the weight", td_extent_of(b, log_odds, 1));
    factors = TD_APPLY(b, "mul", factors, td_take(b, weight, target, 0));
  }
  td_symbol loss = TD_APPLY(b, "negative", TD_APPLY(b, "mul", td_pick(b, picked, 1, 0), factors));
  loss = TD_APPLY(b, "where", counts, loss, zero);
  int reduction = TD_CHOICE(b, "reduction", "mean", "sum", "none");
  if (reduction != NONE) loss = TD_APPLY(b, "sum", loss);
  if (reduction == MEAN) loss = TD_APPLY(b, "div", loss, TD_APPLY(b, "sum", factors));
  td_output_as_input(b, 0, loss);
}

static void likelihood_loss(td_builder *b) { output_loss(b, float_input(b, 2)); }

static void cross_entropy_loss(td_builder *b) {
  td_symbol log_odds =
      TD_APPLY_WITH(b, "log_softmax", TD_ATTRS(td_int_attr("axis", 1)), float_input(b, 2));
  output_loss(b, log_odds);
  td_output_as_input(b, 1, log_odds);
}

const td_translation td_translations_statistics[] = {
    {"InstanceNormalization", instance_norm, .attributes = "epsilon"},
    {"GroupNormalization", group_norm, .attributes = "epsilon num_groups stash_type"},
    {"LpNormalization", lp_norm, .attributes = "axis p"},
    {"MeanVarianceNormalization", mean_variance_norm, .attributes = "axes epsilon"},
    {"LRN", local_response_norm, .attributes = "alpha beta bias size"},
    {"NegativeLogLikelihoodLoss", likelihood_loss, .attributes = "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss, .attributes = "ignore_index reduction"},
    {0},
};
