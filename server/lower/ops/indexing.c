/* Gathers and scatters: ops that move elements by indices that only the run may know. */
#include <inttypes.h>

#include "server/lower/helpers.h"

static int axis_of(td_builder *b, td_symbol x, int64_t absent) {
  return td_axis(b, td_int_attribute(b, "axis", absent), td_rank_of(b, x));
}

static void gather(td_builder *b) {
  td_symbol x = td_input(b, 0), indices = td_input(b, 1);
  int axis = axis_of(b, x, 0);
  td_expect_integer(b, indices, "indices");
  if (td_rank_of(b, indices) == 0 && td_is_known(b, indices)) /* A view copies nothing. */
    td_output(b, 0, td_pick(b, x, axis, td_read_integer(b, indices)));
  else
    td_output(b, 0, td_take(b, x, indices, axis));
}

/* The corner of x that indices covers. Along the other axes it may be shorter than x. */
static td_symbol covered(td_builder *b, td_symbol x, td_symbol indices, int axis) {
  int rank = td_rank_of(b, x);
  td_expect_rank(b, indices, "indices", rank, rank);
  for (int i = 0; i < rank && td_ok(b); i++) {
    if (i == axis) continue;
    int64_t extent = td_extent_of(b, indices, i);
    if (extent > td_extent_of(b, x, i)) td_reject(b, "indices is longer than data on axis %d", i);
    x = td_slice(b, x, i, 0, extent, 1);
  }
  return x;
}

static void gather_elements(td_builder *b) {
  td_symbol x = td_input(b, 0), indices = td_input(b, 1);
  int axis = axis_of(b, x, 0);
  td_output(b, 0,
            TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(td_int_attr("axis", axis)),
                          covered(b, x, indices, axis), indices));
}

static td_symbol combined(td_builder *b, const char *op, const char *combine, td_symbol x,
                          td_symbol indices, td_symbol updates, int axis) {
  return TD_APPLY_WITH(b, op,
                       TD_ATTRS(td_int_attr("axis", axis), td_string_attr("combine", combine)), x,
                       indices, updates);
}

static td_symbol scattered(td_builder *b, const char *op, td_symbol x, td_symbol indices,
                           td_symbol updates, int axis) {
  static const char *const combines[] = {"replace", "add", "mul", "maximum", "minimum"};
  size_t how = (size_t)TD_CHOICE(b, "reduction", "none", "add", "mul", "max", "min", "mean");
  if (how < TD_COUNTOF(combines)) return combined(b, op, combines[how], x, indices, updates, axis);
  td_dtype dtype = td_dtype_of(b, x);
  td_dtype wide = td_is_float(dtype) ? TD_F64 : dtype == TD_U64 ? TD_U64 : TD_I64;
  td_symbol sums = combined(b, op, "add", td_cast(b, x, wide), indices, updates, axis);
  td_symbol ones = td_full(b, wide, td_shape_of(b, x), 1);
  td_symbol counts = combined(b, op, "add", ones, indices, td_weak_int(b, 1), axis);
  return td_cast(b, TD_APPLY(b, wide == TD_F64 ? "div" : "floor_div", sums, counts), dtype);
}

static void scatter_elements(td_builder *b) {
  td_symbol x = td_input(b, 0), indices = td_input(b, 1), updates = td_input(b, 2);
  int axis = axis_of(b, x, 0), rank = td_rank_of(b, x);
  td_expect_like(b, updates, "updates", td_shape_of(b, indices));
  td_symbol y =
      scattered(b, "scatter_along_axis", covered(b, x, indices, axis), indices, updates, axis);
  /* Grows the changed corner back to the whole, an axis at a time. */
  for (int i = 0; i < rank && td_ok(b); i++) {
    if (td_extent_of(b, y, i) == td_extent_of(b, x, i)) continue;
    td_symbol rest = td_slice(b, x, i, td_extent_of(b, y, i), INT64_MAX, 1);
    for (int j = i + 1; j < rank; j++) rest = td_slice(b, rest, j, 0, td_extent_of(b, y, j), 1);
    y = td_concat(b, (td_symbol[]){y, rest}, 2, i);
  }
  td_output(b, 0, y);
}

/* The last axis of indices holds a position on each of some axes of x, after batch shared ones.
 * Merges all those axes in out_rows, and gives the positions there. Each is checked against its own
 * axis, since one past the end would otherwise land in the next row. */
static td_symbol merge_positions(td_builder *b, td_symbol x, td_symbol indices, int64_t batch,
                                 td_symbol *out_rows) {
  int rank = td_rank_of(b, x), last = td_rank_of(b, indices) - 1;
  int64_t depth = td_extent_of(b, indices, -1);
  *out_rows = TD_NO_SYMBOL;
  if (batch < 0 || batch > last || depth > rank - batch) {
    td_reject(b, "indices of shape %s, with %" PRId64 " batch axes, do not fit rank %d",
              td_format_shape(td_shape_of(b, indices)).text, batch, rank);
    return TD_NO_SYMBOL;
  }
  int end = (int)(batch + depth);
  td_shape each = {0}, rows = {0};
  td_append_extents(b, &each, indices, 0, last);
  td_symbol merged = td_full(b, TD_I64, &each, 0);
  for (int i = 0; i < end; i++) {
    int64_t extent = td_extent_of(b, x, i);
    if (i < batch && td_extent_of(b, indices, i) != extent)
      td_reject(b, "data and indices differ on batch axis %d", i);
    td_symbol position = i < batch
                             ? td_along(b, td_iota(b, extent), i, last)
                             : td_checked_indices(b, td_pick(b, indices, last, i - batch), extent);
    merged = TD_APPLY(b, "add", td_with_int(b, "mul", merged, extent), position);
  }
  td_append_extent(b, &rows, td_span_of(b, x, 0, end));
  td_append_extents(b, &rows, x, end, rank);
  *out_rows = td_reshape_to(b, x, &rows);
  return merged;
}

static void gather_nd(td_builder *b) {
  td_symbol rows, positions = merge_positions(b, td_input(b, 0), td_input(b, 1),
                                              td_int_attribute(b, "batch_dims", 0), &rows);
  td_output(b, 0, td_take(b, rows, positions, 0));
}

static void scatter_nd(td_builder *b) {
  td_symbol x = td_input(b, 0), updates = td_input(b, 2);
  td_symbol rows, positions = merge_positions(b, x, td_input(b, 1), 0, &rows);
  td_shape shape = *td_shape_of(b, positions);
  td_append_extents(b, &shape, rows, 1, TD_MAX_RANK);
  td_expect_like(b, updates, "updates", &shape);
  td_symbol y = scattered(b, "scatter", rows, positions, updates, 0);
  td_output(b, 0, td_reshape_to(b, y, td_shape_of(b, x)));
}

static void tensor_scatter(td_builder *b) {
  td_symbol cache = td_input(b, 0), update = td_input(b, 1), firsts = td_optional(b, 2);
  int axis = axis_of(b, cache, -2), rank = td_rank_of(b, cache);
  td_shape shape = *td_shape_of(b, cache);
  int64_t room = shape.extents[axis], length = td_extent_of(b, update, axis);
  shape.extents[axis] = length;
  if (axis == 0) td_reject(b, "axis must not be the batch axis");
  if (length > room) td_reject(b, "update is longer than the cache");
  td_expect_like(b, update, "update", &shape);
  td_symbol places = td_along(b, td_iota(b, length), axis, rank);
  if (firsts) {
    TD_EXPECT_SHAPE(b, firsts, "write_indices", shape.extents[0]);
    places = TD_APPLY(b, "add", places, td_along(b, firsts, 0, rank));
  }
  places = TD_CHOICE(b, "mode", "linear", "circular")
               ? td_with_int(b, "remainder", places, TD_MAX(room, 1))
               : td_never_negative(b, places);
  places = td_broadcast(b, places, &shape);
  td_output(b, 0, scattered(b, "scatter_along_axis", cache, places, update, axis));
}

static void reverse_sequence(td_builder *b) {
  td_symbol x = td_input(b, 0), lengths = td_input(b, 1);
  int rank = td_rank_of(b, x);
  int batch = td_axis(b, td_int_attribute(b, "batch_axis", 1), rank);
  int time = td_axis(b, td_int_attribute(b, "time_axis", 0), rank);
  if (batch + time != 1) td_reject(b, "batch_axis and time_axis must be 0 and 1, in either order");
  TD_EXPECT_SHAPE(b, lengths, "sequence_lens", td_extent_of(b, x, batch));
  lengths = td_along(b, lengths, batch, rank);
  td_symbol steps = td_along(b, td_iota(b, td_extent_of(b, x, time)), time, rank);
  td_symbol mirrored = TD_APPLY(b, "sub", td_with_int(b, "sub", lengths, 1), steps);
  td_symbol places = TD_APPLY(b, "where", TD_APPLY(b, "less", steps, lengths), mirrored, steps);
  td_output(b, 0,
            TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(td_int_attr("axis", time)), x, places));
}

static void grouped_matmul(td_builder *b) {
  td_symbol x = td_input(b, 0), weights = td_input(b, 1), bias = td_optional(b, 3);
  td_symbol groups = td_never_negative(b, td_input(b, 2));
  td_expect_rank(b, weights, "weights", 3, 3);
  td_expect_rank(b, groups, "group_indices", 2, 2);
  if (td_int_attribute(b, "transB", 0)) weights = TD_PERMUTE(b, weights, 0, 2, 1);
  int64_t rows = td_extent_of(b, groups, 0), depth = td_extent_of(b, weights, 1);
  int64_t count = td_extent_of(b, weights, 0), width = td_extent_of(b, weights, 2);
  TD_EXPECT_SHAPE(b, x, "input", rows, depth);
  td_symbol y;
  if (td_times(b, rows, td_extent_of(b, groups, 1)) <= count) {
    y = TD_APPLY(b, "matmul", TD_RESHAPE(b, x, rows, 1, 1, depth), td_take(b, weights, groups, 0));
    y = td_pick(b, y, 2, 0);
  } else { /* A copy of a matrix for each selection would be larger than the weights. */
    y = TD_PERMUTE(b, TD_APPLY(b, "matmul", x, weights), 1, 0, 2);
    y = TD_APPLY_WITH(b, "take_along_axis", TD_ATTRS(td_int_attr("axis", 1)), y,
                      td_unsqueeze(b, groups, 2));
  }
  if (bias) {
    TD_EXPECT_SHAPE(b, bias, "bias", count, width);
    y = TD_APPLY(b, "add", y, td_take(b, bias, groups, 0));
  }
  td_output(b, 0, y);
}

/* The flat positions of what is not zero. They decide a shape, so x must be readable. */
static td_symbol true_positions(td_builder *b, td_symbol x) {
  td_integers truths = td_read_integers(b, td_cast(b, td_cast(b, x, TD_BOOL), TD_U8));
  int64_t *positions = td_scratch(b, truths.count + 1, sizeof *positions), count = 0;
  if (!positions) return TD_NO_SYMBOL;
  for (size_t i = 0; i < truths.count; i++)
    if (truths.items[i]) positions[count++] = (int64_t)i;
  return td_constant(b, TD_I64, &count, 1, positions);
}

static void non_zero(td_builder *b) {
  td_symbol x = td_input(b, 0), flat = td_unsqueeze(b, true_positions(b, x), 0);
  td_symbol rows[TD_MAX_RANK] = {td_slice(b, flat, 0, 0, 0, 1)};
  int rank = td_rank_of(b, x);
  for (int i = rank - 1; i >= 0; i--) {
    int64_t extent = TD_MAX(td_extent_of(b, x, i), 1);
    rows[i] = td_with_int(b, "remainder", flat, extent);
    flat = td_with_int(b, "div", flat, extent);
  }
  td_output(b, 0, td_concat(b, rows, (size_t)TD_MAX(rank, 1), 0));
}

static void compress(td_builder *b) {
  td_symbol x = td_input(b, 0), condition = td_input(b, 1);
  td_expect_rank(b, condition, "condition", 1, 1);
  if (!td_has_attribute(b, "axis")) x = TD_RESHAPE(b, x, td_count_of(b, x));
  td_output(b, 0, td_take(b, x, true_positions(b, condition), axis_of(b, x, 0)));
}

const td_translation td_translations_indexing[] = {
    {"Gather", gather, .attributes = "axis"},
    {"GatherElements", gather_elements, .attributes = "axis"},
    {"GatherND", gather_nd, .attributes = "batch_dims"},
    {"Scatter", scatter_elements, .attributes = "axis"},
    {"ScatterElements", scatter_elements, .attributes = "axis reduction"},
    {"ScatterND", scatter_nd, .attributes = "reduction"},
    {"TensorScatter", tensor_scatter, .attributes = "axis mode"},
    {"ReverseSequence", reverse_sequence, .attributes = "batch_axis time_axis"},
    {"GroupedMatMul", grouped_matmul, .attributes = "transB"},
    {"NonZero", non_zero, .attributes = ""},
    {"Compress", compress, .attributes = "axis"},
    {0},
};
