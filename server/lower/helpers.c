#include "server/lower/helpers.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

enum { LISTED_IOTA = 4096, CONCAT_PARTS = 1024 };

double td_largest_finite(td_dtype dtype) {
  if (dtype == TD_F16) return 65504;
  if (dtype == TD_BF16) return 0x1.fep127;
  return dtype == TD_F32 ? FLT_MAX : DBL_MAX;
}

static int64_t overflowed(td_builder *b) {
  td_reject(b, "a size does not fit in 64 bits");
  return 0;
}

int64_t td_plus(td_builder *b, int64_t x, int64_t y) {
  int64_t result;
  return __builtin_add_overflow(x, y, &result) ? overflowed(b) : result;
}

int64_t td_minus(td_builder *b, int64_t x, int64_t y) {
  int64_t result;
  return __builtin_sub_overflow(x, y, &result) ? overflowed(b) : result;
}

int64_t td_times(td_builder *b, int64_t x, int64_t y) {
  int64_t result;
  return __builtin_mul_overflow(x, y, &result) ? overflowed(b) : result;
}

int td_axis(td_builder *b, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  td_reject(b, "axis %" PRId64 " is out of range for rank %d", axis, rank);
  return 0;
}

int64_t td_read_integer(td_builder *b, td_symbol symbol) {
  td_integers read = td_read_integers(b, symbol);
  if (read.count == 1) return read.items[0];
  td_reject(b, "expected one integer, got %s", td_format_type(td_type_of(b, symbol)).text);
  return 0;
}

double td_read_number(td_builder *b, td_symbol symbol) {
  td_numbers read = td_read_numbers(b, symbol);
  if (read.count == 1) return read.items[0];
  td_reject(b, "expected one number, got %s", td_format_type(td_type_of(b, symbol)).text);
  return 0;
}

int td_choice_attribute(td_builder *b, const char *name, const char *const *choices) {
  const char *given = td_string_attribute(b, name, choices[0]);
  for (int i = 0; choices[i]; i++)
    if (strcmp(given, choices[i]) == 0) return i;
  td_decline(b, "%s \"%.64s\" is not supported", name, given);
  return 0;
}

td_integers td_moved_list(td_builder *b, const char *attribute, size_t input, int since) {
  td_symbol given = td_optional(b, input);
  bool moved = td_opset(b) >= since;
  if (moved ? td_has_attribute(b, attribute) : given != TD_NO_SYMBOL)
    td_reject(b, "%s is an %s in opset %d", attribute, moved ? "input" : "attribute", td_opset(b));
  return given ? td_read_integers(b, given) : td_ints_attribute(b, attribute);
}

td_axis_set td_axis_set_of(td_builder *b, td_integers axes, int rank) {
  td_axis_set set = 0;
  for (size_t i = 0; i < axes.count && td_ok(b); i++) {
    int axis = td_axis(b, axes.items[i], rank);
    if (set >> axis & 1) td_reject(b, "axis %d is named twice", axis);
    set |= 1u << axis;
  }
  return td_ok(b) ? set : 0;
}

size_t td_listed_axes(td_builder *b, td_integers list, size_t count, int rank,
                      int out_axes[TD_MAX_RANK]) {
  td_axis_set_of(b, list, rank);
  if (list.count) count = list.count;
  if (count > (size_t)rank) td_reject(b, "%zu axes are too many for rank %d", count, rank);
  if (!td_ok(b)) return 0;
  for (size_t i = 0; i < count; i++)
    out_axes[i] = list.count ? td_axis(b, list.items[i], rank) : (int)i;
  return count;
}

bool td_can_unroll(td_builder *b, int64_t steps) {
  if (steps > TD_MAX_UNROLLED) td_decline(b, "it takes more than %d steps", TD_MAX_UNROLLED);
  return td_ok(b);
}

int64_t td_extent_of(td_builder *b, td_symbol symbol, int64_t axis) {
  const td_shape *shape = td_shape_of(b, symbol);
  int found = td_axis(b, axis, shape->rank);
  return td_ok(b) ? shape->extents[found] : 0;
}

int64_t td_span_of(const td_builder *b, td_symbol symbol, int from, int to) {
  const td_shape *shape = td_shape_of(b, symbol);
  int64_t span = 1;
  for (int i = from < 0 ? 0 : from; i < to && i < shape->rank; i++) span *= shape->extents[i];
  return span;
}

static bool rank_fits(td_builder *b, size_t rank) {
  if (rank > TD_MAX_RANK) td_decline(b, "it needs rank %zu, and the most is %d", rank, TD_MAX_RANK);
  return td_ok(b);
}

void td_append_extent(td_builder *b, td_shape *shape, int64_t extent) {
  if (rank_fits(b, (size_t)shape->rank + 1)) shape->extents[shape->rank++] = extent;
}

void td_append_extents(td_builder *b, td_shape *shape, td_symbol symbol, int from, int to) {
  const td_shape *source = td_shape_of(b, symbol);
  for (int i = from < 0 ? 0 : from; i < to && i < source->rank; i++)
    td_append_extent(b, shape, source->extents[i]);
}

bool td_expect_rank(td_builder *b, td_symbol symbol, const char *name, int least, int most) {
  int rank = td_rank_of(b, symbol);
  if (rank < least || rank > most)
    td_reject(b, "%s must have rank %s%d, and is %s", name,
              least == most  ? ""
              : rank < least ? "at least "
                             : "at most ",
              rank < least ? least : most, td_format_type(td_type_of(b, symbol)).text);
  return td_ok(b);
}

static bool has_shape(const td_builder *b, td_symbol x, const int64_t *extents, size_t rank) {
  const td_shape *shape = td_shape_of(b, x);
  return (size_t)shape->rank == rank &&
         (rank == 0 || memcmp(shape->extents, extents, rank * sizeof *extents) == 0);
}

bool td_expect_shape(td_builder *b, td_symbol symbol, const char *name, const int64_t *extents,
                     size_t rank) {
  if (has_shape(b, symbol, extents, rank)) return td_ok(b);
  td_shape wanted = {0};
  for (size_t i = 0; i < rank; i++) td_append_extent(b, &wanted, extents[i]);
  td_reject(b, "%s must have shape %s, and is %s", name, td_format_shape(&wanted).text,
            td_format_type(td_type_of(b, symbol)).text);
  return false;
}

bool td_expect_like(td_builder *b, td_symbol symbol, const char *name, const td_shape *shape) {
  return td_expect_shape(b, symbol, name, shape->extents, (size_t)shape->rank);
}

bool td_expect_items(td_builder *b, const char *name, size_t count, size_t wanted) {
  if (count != wanted) td_reject(b, "%s needs %zu items, and has %zu", name, wanted, count);
  return td_ok(b);
}

bool td_expect_dtype(td_builder *b, td_symbol symbol, const char *name, td_dtype dtype) {
  td_dtype given = td_dtype_of(b, symbol);
  if (given != dtype)
    td_reject(b, "%s must hold %s, not %s", name, td_dtype_name(dtype), td_dtype_name(given));
  return td_ok(b);
}

bool td_expect_float(td_builder *b, td_symbol symbol, const char *name) {
  td_dtype dtype = td_dtype_of(b, symbol);
  if (!td_is_float(dtype)) td_reject(b, "%s must hold floats, not %s", name, td_dtype_name(dtype));
  return td_ok(b);
}

bool td_expect_integer(td_builder *b, td_symbol symbol, const char *name) {
  td_dtype dtype = td_dtype_of(b, symbol);
  if (!td_is_integer(dtype))
    td_reject(b, "%s must hold integers, not %s", name, td_dtype_name(dtype));
  return td_ok(b);
}

td_symbol td_reshape(td_builder *b, td_symbol x, const int64_t *extents, size_t rank) {
  if (!rank_fits(b, rank)) return TD_NO_SYMBOL;
  if (has_shape(b, x, extents, rank)) return x;
  for (size_t i = 0; i < rank; i++)
    if (extents[i] < 0) td_reject(b, "an extent would be %" PRId64, extents[i]);
  return TD_APPLY_WITH(b, "reshape", TD_ATTRS(td_list_attr(b, "shape", extents, rank)), x);
}

td_symbol td_reshape_to(td_builder *b, td_symbol x, const td_shape *shape) {
  return td_reshape(b, x, shape->extents, (size_t)shape->rank);
}

td_symbol td_permute(td_builder *b, td_symbol x, const int64_t *axes, size_t count) {
  if (!rank_fits(b, count)) return TD_NO_SYMBOL;
  bool same = count == (size_t)td_rank_of(b, x);
  for (size_t i = 0; i < count; i++) same &= axes[i] == (int64_t)i;
  if (same) return x;
  return TD_APPLY_WITH(b, "permute_dims", TD_ATTRS(td_list_attr(b, "axes", axes, count)), x);
}

td_symbol td_move_axis(td_builder *b, td_symbol x, int from, int to) {
  int rank = td_rank_of(b, x);
  from = td_axis(b, from, rank);
  to = td_axis(b, to, rank);
  int64_t axes[TD_MAX_RANK] = {0};
  for (int i = 0, next = 0; i < rank; i++) {
    if (next == from) next++;
    axes[i] = i == to ? from : next++;
  }
  return td_permute(b, x, axes, (size_t)rank);
}

td_symbol td_broadcast(td_builder *b, td_symbol x, const td_shape *shape) {
  if (td_shape_equal(td_shape_of(b, x), shape)) return x;
  td_attr extents = td_list_attr(b, "shape", shape->extents, (size_t)shape->rank);
  return TD_APPLY_WITH(b, "broadcast_to", TD_ATTRS(extents), x);
}

td_symbol td_unsqueeze(td_builder *b, td_symbol x, int axis) {
  axis = td_axis(b, axis, td_rank_of(b, x) + 1);
  td_shape shape = {0};
  td_append_extents(b, &shape, x, 0, axis);
  td_append_extent(b, &shape, 1);
  td_append_extents(b, &shape, x, axis, TD_MAX_RANK);
  return td_reshape_to(b, x, &shape);
}

td_symbol td_along(td_builder *b, td_symbol x, int axis, int rank) {
  axis = td_axis(b, axis, rank);
  td_shape shape = {0};
  for (int i = 0; i < rank; i++) td_append_extent(b, &shape, i == axis ? td_count_of(b, x) : 1);
  return td_reshape_to(b, x, &shape);
}

td_symbol td_only(td_builder *b, td_symbol x) {
  if (td_count_of(b, x) != 1)
    td_reject(b, "expected one element, got %s", td_format_type(td_type_of(b, x)).text);
  return td_reshape_to(b, x, &(td_shape){0});
}

td_symbol td_slice(td_builder *b, td_symbol x, int axis, int64_t start, int64_t stop,
                   int64_t step) {
  if (start == 0 && step == 1 && stop >= td_extent_of(b, x, axis)) return x;
  return TD_APPLY_WITH(b, "slice",
                       TD_ATTRS(td_int_attr("start", start), td_int_attr("stop", stop),
                                td_int_attr("step", step), td_int_attr("axis", axis)),
                       x);
}

td_symbol td_pick(td_builder *b, td_symbol x, int axis, int64_t index) {
  axis = td_axis(b, axis, td_rank_of(b, x));
  int64_t extent = td_extent_of(b, x, axis);
  if (index < -extent || index >= extent) {
    td_reject(b, "index %" PRId64 " is out of range for extent %" PRId64, index, extent);
    return TD_NO_SYMBOL;
  }
  if (index < 0) index += extent;
  td_shape shape = {0};
  td_append_extents(b, &shape, x, 0, axis);
  td_append_extents(b, &shape, x, axis + 1, TD_MAX_RANK);
  return td_reshape_to(b, td_slice(b, x, axis, index, index + 1, 1), &shape);
}

td_symbol td_flip(td_builder *b, td_symbol x, int axis) {
  return td_extent_of(b, x, axis) <= 1 ? x : td_slice(b, x, axis, -1, INT64_MIN, -1);
}

td_symbol td_cast(td_builder *b, td_symbol x, td_dtype dtype) {
  if (td_dtype_of(b, x) == dtype) return x;
  return TD_APPLY_WITH(b, "cast", TD_ATTRS(td_string_attr("dtype", td_dtype_name(dtype))), x);
}

td_symbol td_to_working(td_builder *b, td_symbol x) {
  return td_cast(b, x, td_working_dtype(td_dtype_of(b, x)));
}

td_symbol td_as_float(td_builder *b, td_symbol x) {
  return td_is_float(td_dtype_of(b, x)) ? td_to_working(b, x) : td_cast(b, x, TD_F64);
}

td_symbol td_repeat(td_builder *b, td_symbol x, int axis, int64_t times) {
  axis = td_axis(b, axis, td_rank_of(b, x));
  if (times == 1 || !td_ok(b)) return x;
  td_shape shape = *td_shape_of(b, x);
  shape.extents[axis] = td_times(b, shape.extents[axis], times);
  x = td_unsqueeze(b, x, axis + 1);
  if (!td_ok(b)) return TD_NO_SYMBOL;
  td_shape repeated = *td_shape_of(b, x);
  repeated.extents[axis + 1] = times;
  return td_reshape_to(b, td_broadcast(b, x, &repeated), &shape);
}

void td_output_as_input(td_builder *b, size_t index, td_symbol value) {
  td_output(b, index, td_cast(b, value, td_dtype_of(b, td_input(b, 0))));
}

td_symbol td_full(td_builder *b, td_dtype dtype, const td_shape *shape, double value) {
  td_element element = td_scalar_cast(td_scalar_float(value), dtype);
  return td_broadcast(b, td_constant(b, dtype, shape->extents, 0, element.bytes), shape);
}

td_symbol td_iota(td_builder *b, int64_t count) {
  if (count < 0) td_reject(b, "an extent would be %" PRId64, count);
  if (count > LISTED_IOTA) {
    /* The sum of two short lists, so that translating costs little whatever the count. */
    int64_t rows = (count - 1) / LISTED_IOTA + 1;
    td_symbol firsts = TD_APPLY(b, "mul", td_iota(b, rows), td_weak_int(b, LISTED_IOTA));
    td_symbol table = TD_APPLY(b, "add", td_unsqueeze(b, firsts, 1), td_iota(b, LISTED_IOTA));
    return td_slice(b, TD_RESHAPE(b, table, td_count_of(b, table)), 0, 0, count, 1);
  }
  int64_t *items = td_ok(b) ? td_scratch(b, (size_t)count + 1, sizeof *items) : NULL;
  if (!items) return TD_NO_SYMBOL;
  for (int64_t i = 0; i < count; i++) items[i] = i;
  return td_constant(b, TD_I64, &count, 1, items);
}

td_symbol td_with_float(td_builder *b, const char *op, td_symbol x, double number) {
  return TD_APPLY(b, op, x, td_weak_float(b, number));
}

td_symbol td_with_int(td_builder *b, const char *op, td_symbol x, int64_t number) {
  return TD_APPLY(b, op, x, td_weak_int(b, number));
}

td_symbol td_affine(td_builder *b, td_symbol x, double factor, double offset) {
  return td_with_float(b, "add", td_with_float(b, "mul", x, factor), offset);
}

td_symbol td_accumulate(td_builder *b, td_symbol sum, td_symbol term) {
  return sum ? TD_APPLY(b, "add", sum, term) : term;
}

td_symbol td_one_for_zero(td_builder *b, td_symbol x) {
  return TD_APPLY(b, "where", td_with_int(b, "equal", x, 0), td_weak_int(b, 1), x);
}

td_symbol td_reduce_over(td_builder *b, const char *op, td_symbol x, td_axis_set axes, bool keep) {
  int64_t list[TD_MAX_RANK] = {0};
  size_t count = 0;
  for (int i = 0; i < TD_MAX_RANK; i++)
    if (axes >> i & 1) list[count++] = i;
  return TD_APPLY_WITH(
      b, op, TD_ATTRS(td_list_attr(b, "axis", list, count), td_bool_attr("keepdims", keep)), x);
}

td_symbol td_take(td_builder *b, td_symbol x, td_symbol indices, int axis) {
  return TD_APPLY_WITH(b, "take", TD_ATTRS(td_int_attr("axis", axis)), x, indices);
}

td_symbol td_checked_indices(td_builder *b, td_symbol indices, int64_t extent) {
  return td_take(b, td_iota(b, extent), indices, 0);
}

td_symbol td_never_negative(td_builder *b, td_symbol indices) {
  td_expect_integer(b, indices, "indices");
  indices = td_cast(b, indices, TD_I64);
  return TD_APPLY(b, "where", td_with_int(b, "less", indices, 0), td_weak_int(b, INT64_MIN),
                  indices);
}

td_symbol td_concat(td_builder *b, const td_symbol *parts, size_t count, int axis) {
  if (count == 1) return parts[0];
  if (count <= CONCAT_PARTS)
    return td_apply(b, "concat", parts, count, TD_ATTRS(td_int_attr("axis", axis)));
  size_t half = count / 2;
  td_symbol halves[] = {td_concat(b, parts, half, axis),
                        td_concat(b, parts + half, count - half, axis)};
  return td_concat(b, halves, 2, axis);
}

td_symbol td_pad(td_builder *b, td_symbol x, const int64_t *before, const int64_t *after,
                 const char *mode, td_symbol value) {
  td_shape shape = *td_shape_of(b, x);
  int64_t front[TD_MAX_RANK] = {0}, back[TD_MAX_RANK] = {0};
  bool grows = false;
  for (int i = 0; i < shape.rank && td_ok(b); i++) {
    int64_t extent = td_plus(b, td_plus(b, shape.extents[i], before[i]), after[i]);
    if (extent < 0) td_reject(b, "the pads take more than axis %d has", i);
    int64_t start = before[i] < 0 ? td_minus(b, 0, before[i]) : 0;
    int64_t stop = after[i] < 0 ? shape.extents[i] + after[i] : shape.extents[i];
    if (start < stop) {
      front[i] = before[i] > 0 ? before[i] : 0;
      back[i] = after[i] > 0 ? after[i] : 0;
    } else { /* Nothing of x is left. */
      start = stop = 0;
      back[i] = extent;
    }
    x = td_slice(b, x, i, start, stop, 1);
    grows |= front[i] || back[i];
  }
  if (!grows) return x;
  size_t rank = (size_t)shape.rank;
  return TD_APPLY_WITH(b, "pad",
                       TD_ATTRS(td_list_attr(b, "before", front, rank),
                                td_list_attr(b, "after", back, rank), td_string_attr("mode", mode)),
                       x, value);
}
