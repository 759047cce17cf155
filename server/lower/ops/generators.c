/* Ops that make a pattern: ranges, fills, diagonals and one-hot codes. */
#include <math.h>

#include "server/lower/helpers.h"

static void constant_of_shape(td_builder *b) {
  td_integers asked = td_read_integers(b, td_input(b, 0));
  td_shape shape = {0};
  for (size_t i = 0; i < asked.count && td_ok(b); i++) td_append_extent(b, &shape, asked.items[i]);
  td_symbol value = td_has_attribute(b, "value") ? td_only(b, td_tensor_attribute(b, "value"))
                                                 : td_full(b, TD_F32, &(td_shape){0}, 0);
  td_output(b, 0, td_broadcast(b, value, &shape));
}

static td_symbol integer_range(td_builder *b) {
  int64_t start = td_read_integer(b, td_input(b, 0)), limit = td_read_integer(b, td_input(b, 1));
  int64_t delta = td_read_integer(b, td_input(b, 2));
  if (delta == 0) {
    td_reject(b, "delta is 0");
    return TD_NO_SYMBOL;
  }
  int64_t count = 0;
  if (delta > 0 ? start < limit : start > limit) {
    int64_t span = td_minus(b, limit, start + (delta > 0 ? 1 : -1));
    count = td_plus(b, delta == -1 ? td_minus(b, 0, span) : span / delta, 1);
  }
  td_symbol y = td_iota(b, count);
  if (delta != 1) y = td_with_int(b, "mul", y, delta);
  return start ? td_with_int(b, "add", y, start) : y;
}

static td_symbol float_range(td_builder *b, td_dtype dtype) {
  double start = td_read_number(b, td_input(b, 0)), limit = td_read_number(b, td_input(b, 1));
  double delta = td_read_number(b, td_input(b, 2));
  double steps = delta == 0 ? NAN : ceil((limit - start) / delta);
  if (!(steps < 0x1p62)) {
    td_reject(b, "a range from %g to %g by %g has no end", start, limit, delta);
    return TD_NO_SYMBOL;
  }
  if (td_working_dtype(dtype) != dtype && td_int_attribute(b, "stash_type", 1) != 1)
    td_decline(b, "only a stash_type of 1 is supported");
  td_symbol y = td_cast(b, td_iota(b, steps > 0 ? (int64_t)steps : 0), TD_F64);
  return td_with_float(b, "add", td_with_float(b, "mul", y, delta), start);
}

static void range(td_builder *b) {
  td_dtype dtype = td_dtype_of(b, td_input(b, 0));
  td_output(b, 0, td_cast(b, td_is_float(dtype) ? float_range(b, dtype) : integer_range(b), dtype));
}

/* The column less the row, over the last two axes of x. */
static td_symbol diagonals(td_builder *b, td_symbol x) {
  td_symbol rows = td_unsqueeze(b, td_iota(b, td_extent_of(b, x, -2)), 1);
  return TD_APPLY(b, "sub", td_iota(b, td_extent_of(b, x, -1)), rows);
}

static void trilu(td_builder *b) {
  td_symbol x = td_input(b, 0), k = td_optional(b, 1);
  td_expect_rank(b, x, "the input", 2, TD_MAX_RANK);
  td_symbol kept = TD_APPLY(b, td_int_attribute(b, "upper", 1) ? "greater_equal" : "less_equal",
                            diagonals(b, x), k ? td_only(b, k) : td_weak_int(b, 0));
  td_output(b, 0, TD_APPLY(b, "where", kept, x, td_full(b, td_dtype_of(b, x), &(td_shape){0}, 0)));
}

static void eye_like(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_expect_rank(b, x, "the input", 2, 2);
  td_symbol ones = td_with_int(b, "equal", diagonals(b, x), td_int_attribute(b, "k", 0));
  td_output(b, 0, td_cast(b, ones, td_dtype_attribute(b, "dtype", td_dtype_of(b, x))));
}

static void one_hot(td_builder *b) {
  td_symbol indices = td_cast(b, td_input(b, 0), TD_I64), values = td_input(b, 2);
  int64_t depth = td_read_integer(b, td_cast(b, td_input(b, 1), TD_I64));
  int rank = td_rank_of(b, indices) + 1, axis = td_axis(b, td_int_attribute(b, "axis", -1), rank);
  TD_EXPECT_SHAPE(b, values, "values", 2);
  indices = TD_APPLY(b, "where", td_with_int(b, "less", indices, 0),
                     td_with_int(b, "add", indices, depth), indices);
  td_symbol hot = TD_APPLY(b, "equal", td_unsqueeze(b, indices, axis),
                           td_along(b, td_iota(b, depth), axis, rank));
  td_output(b, 0, TD_APPLY(b, "where", hot, td_pick(b, values, 0, 1), td_pick(b, values, 0, 0)));
}

const td_translation td_translations_generators[] = {
    {"ConstantOfShape", constant_of_shape, .attributes = "value"},
    {"Range", range, .attributes = "stash_type"},
    {"Trilu", trilu, .attributes = "upper"},
    {"EyeLike", eye_like, .attributes = "dtype k"},
    {"OneHot", one_hot, .attributes = "axis"},
    {0},
};
