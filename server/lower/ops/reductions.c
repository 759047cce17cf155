/* Reductions, positions of extremes, and scans. */
#include <math.h>

#include "server/lower/helpers.h"

typedef enum { SUM, PROD, MEAN, MAX, MIN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP } reduction;

static int64_t count_over(const td_builder *b, td_symbol x, td_axis_set axes) {
  int64_t count = 1;
  for (int i = 0; i < td_rank_of(b, x); i++)
    if (axes >> i & 1) count *= td_shape_of(b, x)->extents[i];
  return count;
}

/* Over nothing it is the far end of the dtype's range. */
static td_symbol extreme(td_builder *b, bool largest, td_symbol x, td_axis_set axes, bool keep) {
  if (count_over(b, x, axes)) return td_reduce_over(b, largest ? "max" : "min", x, axes, keep);
  td_dtype dtype = td_dtype_of(b, x);
  double value = !largest ? INFINITY : dtype == TD_BOOL ? 0 : -INFINITY;
  return td_full(b, dtype, td_shape_of(b, td_reduce_over(b, "any", x, axes, keep)), value);
}

static td_symbol log_sum_exp(td_builder *b, td_symbol x, td_axis_set axes, bool keep) {
  td_symbol top = extreme(b, true, x, axes, true);
  td_symbol shift = TD_APPLY(b, "where", TD_APPLY(b, "isfinite", top), top, td_weak_float(b, 0));
  td_symbol powers = TD_APPLY(b, "exp", TD_APPLY(b, "sub", x, shift));
  td_symbol rest = TD_APPLY(b, "log", td_reduce_over(b, "sum", powers, axes, keep));
  return TD_APPLY(b, "add", rest, td_reshape_to(b, shift, td_shape_of(b, rest)));
}

static td_symbol sum_of_squares(td_builder *b, td_symbol x, td_axis_set axes, bool keep) {
  return td_reduce_over(b, "sum", TD_APPLY(b, "mul", x, x), axes, keep);
}

static td_symbol reduced(td_builder *b, reduction kind, td_symbol x, td_axis_set axes, bool keep) {
  switch (kind) {
    case SUM: return td_reduce_over(b, "sum", x, axes, keep);
    case PROD: return td_reduce_over(b, "prod", x, axes, keep);
    case MEAN: /* That of integers truncates, where the registry's gives the floor. */
      if (td_is_float(td_dtype_of(b, x))) return td_reduce_over(b, "mean", x, axes, keep);
      return td_with_int(b, "div", td_reduce_over(b, "sum", x, axes, keep), count_over(b, x, axes));
    case MAX:
    case MIN: return extreme(b, kind == MAX, x, axes, keep);
    case L1: return td_reduce_over(b, "sum", TD_APPLY(b, "abs", x), axes, keep);
    case L2: return TD_APPLY(b, "sqrt", sum_of_squares(b, td_as_float(b, x), axes, keep));
    case SUM_SQUARE: return sum_of_squares(b, td_to_working(b, x), axes, keep);
    case LOG_SUM:
      return TD_APPLY(b, "log", td_reduce_over(b, "sum", td_as_float(b, x), axes, keep));
    case LOG_SUM_EXP: return log_sum_exp(b, td_as_float(b, x), axes, keep);
  }
  return TD_NO_SYMBOL;
}

static void reduce(td_builder *b) {
  reduction kind = (reduction)td_row(b)->variant;
  td_symbol x = td_input(b, 0);
  int rank = td_rank_of(b, x);
  td_axis_set axes = td_axis_set_of(b, td_moved_list(b, "axes", 1, kind == SUM ? 13 : 18), rank);
  if (!axes && !td_int_attribute(b, "noop_with_empty_axes", 0)) axes = td_axis_range(0, rank);
  td_symbol y = reduced(b, kind, x, axes, td_int_attribute(b, "keepdims", 1));
  td_output(b, 0, td_cast(b, y, td_dtype_of(b, x)));
}

static td_symbol position(td_builder *b, const char *op, td_symbol x, int axis, bool keep) {
  return TD_APPLY_WITH(b, op, TD_ATTRS(td_int_attr("axis", axis), td_bool_attr("keepdims", keep)),
                       x);
}

static void arg_extreme(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, x));
  bool last = td_int_attribute(b, "select_last_index", 0);
  td_symbol found = position(b, td_row(b)->op, last ? td_flip(b, x, axis) : x, axis,
                             td_int_attribute(b, "keepdims", 1));
  if (last) found = TD_APPLY(b, "sub", td_weak_int(b, td_extent_of(b, x, axis) - 1), found);
  td_output(b, 0, found);
}

/* Before opset 13, the axes from axis on count as one. */
static void hardmax(td_builder *b) {
  td_symbol x = td_input(b, 0), rows = x;
  bool flattens = td_opset(b) < 13;
  int axis = td_axis(b, td_int_attribute(b, "axis", flattens ? 1 : -1), td_rank_of(b, x));
  if (td_count_of(b, x) == 0) {
    td_output(b, 0, x);
    return;
  }
  if (flattens) {
    rows = TD_RESHAPE(b, x, td_span_of(b, x, 0, axis), td_span_of(b, x, axis, TD_MAX_RANK));
    axis = 1;
  }
  td_symbol places =
      td_along(b, td_iota(b, td_extent_of(b, rows, axis)), axis, td_rank_of(b, rows));
  td_symbol hot = TD_APPLY(b, "equal", places, position(b, "argmax", rows, axis, true));
  td_output(b, 0, td_reshape_to(b, td_cast(b, hot, td_dtype_of(b, x)), td_shape_of(b, x)));
}

/* Sorted is among the orders that sorted=0 allows. */
static void top_k(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_attr axis = td_int_attr("axis", td_int_attribute(b, "axis", -1));
  td_attr k = td_int_attr("k", td_read_integer(b, td_input(b, 1)));
  td_attr largest = td_bool_attr("largest", td_int_attribute(b, "largest", 1));
  td_symbol places = TD_APPLY_WITH(b, "argtopk", TD_ATTRS(k, axis, largest), x);
  td_output(b, 0, TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(axis), x, places));
  td_output(b, 1, places);
}

static void cumulative(td_builder *b) {
  td_symbol x = td_input(b, 0);
  int axis = td_axis(b, td_read_integer(b, td_input(b, 1)), td_rank_of(b, x));
  bool reverse = td_int_attribute(b, "reverse", 0), exclusive = td_int_attribute(b, "exclusive", 0);
  td_symbol y =
      TD_APPLY_WITH(b, td_row(b)->op,
                    TD_ATTRS(td_int_attr("axis", axis), td_bool_attr("include_initial", exclusive)),
                    reverse ? td_flip(b, x, axis) : x);
  y = td_slice(b, y, axis, 0, td_extent_of(b, x, axis), 1);
  td_output(b, 0, td_cast(b, reverse ? td_flip(b, y, axis) : y, td_dtype_of(b, x)));
}

static td_symbol log_add_exp(td_builder *b, td_symbol x, td_symbol y) {
  td_symbol high = TD_APPLY(b, "maximum", x, y);
  td_symbol ratio = TD_APPLY(b, "exp", TD_APPLY(b, "sub", TD_APPLY(b, "minimum", x, y), high));
  td_symbol sum = TD_APPLY(b, "add", high, TD_APPLY(b, "log1p", ratio));
  return TD_APPLY(b, "where", TD_APPLY(b, "isfinite", high), sum, high);
}

/* Each round doubles the length of the prefixes that are complete. */
static void log_cumulative_sum_exp(td_builder *b) {
  td_symbol x = td_input(b, 0), y = td_to_working(b, x);
  int axis = td_axis(b, td_int_attribute(b, "axis", 0), td_rank_of(b, x));
  int64_t extent = td_extent_of(b, x, axis);
  td_expect_float(b, x, "X");
  for (int64_t done = 1; done < extent && td_ok(b); done *= 2) {
    td_symbol parts[] = {td_slice(b, y, axis, 0, done, 1),
                         log_add_exp(b, td_slice(b, y, axis, done, extent, 1),
                                     td_slice(b, y, axis, 0, extent - done, 1))};
    y = td_concat(b, parts, 2, axis);
  }
  td_output(b, 0, td_cast(b, y, td_dtype_of(b, x)));
}

#define REDUCTION(name, kind) \
  { name, reduce, "axes keepdims noop_with_empty_axes", .variant = kind }

const td_translation td_translations_reductions[] = {
    REDUCTION("ReduceSum", SUM),
    REDUCTION("ReduceProd", PROD),
    REDUCTION("ReduceMean", MEAN),
    REDUCTION("ReduceMax", MAX),
    REDUCTION("ReduceMin", MIN),
    REDUCTION("ReduceL1", L1),
    REDUCTION("ReduceL2", L2),
    REDUCTION("ReduceSumSquare", SUM_SQUARE),
    REDUCTION("ReduceLogSum", LOG_SUM),
    REDUCTION("ReduceLogSumExp", LOG_SUM_EXP),
    {"ArgMax", arg_extreme, "axis keepdims select_last_index", .op = "argmax"},
    {"ArgMin", arg_extreme, "axis keepdims select_last_index", .op = "argmin"},
    {"Hardmax", hardmax, .attributes = "axis"},
    {"TopK", top_k, .attributes = "axis largest sorted"},
    {"CumSum", cumulative, "exclusive reverse", .op = "cumulative_sum"},
    {"CumProd", cumulative, "exclusive reverse", .op = "cumulative_prod"},
    {"LogCumSumExp", log_cumulative_sum_exp, .attributes = "axis"},
    {0},
};
