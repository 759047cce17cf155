/* Matrix products. */
#include <math.h>

#include "server/lower/helpers.h"

static td_symbol multiply(td_builder *b, td_symbol left, td_symbol right) {
  td_expect_dtype(b, right, "B", td_dtype_of(b, left));
  return TD_APPLY(b, "matmul", left, right);
}

static void matmul(td_builder *b) { td_output(b, 0, multiply(b, td_input(b, 0), td_input(b, 1))); }

static td_symbol factor(td_builder *b, size_t input, const char *name, const char *transposed) {
  td_symbol x = td_input(b, input);
  bool any_rank = input == 0 && td_opset(b) >= 29;
  td_expect_rank(b, x, name, any_rank ? 1 : 2, any_rank ? TD_MAX_RANK : 2);
  return td_int_attribute(b, transposed, 0) && td_rank_of(b, x) > 1 ? td_move_axis(b, x, -1, -2)
                                                                    : x;
}

static td_symbol scaled(td_builder *b, td_symbol x, double by) {
  if (by == 1) return x;
  if (td_is_float(td_dtype_of(b, x))) return td_with_float(b, "mul", td_to_working(b, x), by);
  if (by != trunc(by) || fabs(by) > 0x1p62)
    td_decline(b, "integers take only a whole alpha and beta");
  return td_ok(b) ? td_with_int(b, "mul", x, (int64_t)by) : TD_NO_SYMBOL;
}

static void gemm(td_builder *b) {
  td_symbol y = multiply(b, factor(b, 0, "A", "transA"), factor(b, 1, "B", "transB"));
  td_symbol c = td_optional(b, 2);
  td_dtype dtype = td_dtype_of(b, y);
  const td_shape *shape = td_shape_of(b, y);
  double beta = td_float_attribute(b, "beta", 1);
  y = scaled(b, y, td_float_attribute(b, "alpha", 1));
  if (c && beta != 0) y = TD_APPLY(b, "add", y, scaled(b, c, beta));
  td_expect_like(b, y, "the sum with C", shape);
  td_output(b, 0, td_cast(b, y, dtype));
}

const td_translation td_translations_products[] = {
    {"MatMul", matmul, .attributes = ""},
    {"Gemm", gemm, .attributes = "alpha beta transA transB"},
    {0},
};
