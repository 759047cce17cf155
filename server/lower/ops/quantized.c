/* Quantization, and products of quantized tensors. */
#include "server/lower/ops/windows.h"

/* An f32 holds a sum of so many products of 8-bit differences exactly. The float routines are far
 * faster than the integer ones, so a longer sum is made of such runs. */
enum { EXACT_TERMS = 256, MAX_RUNS = 64 };

static bool is_single(const td_builder *b, td_symbol x) { return td_count_of(b, x) == 1; }

/* A scale or a zero point for the whole of x, for each line along the axis or for each block. */
static td_symbol spread_over(td_builder *b, td_symbol x, size_t input, const char *name) {
  td_symbol given = td_input(b, input);
  int64_t block = td_int_attribute(b, "block_size", 0);
  if (block < 0) td_reject(b, "block_size must not be negative");
  if (is_single(b, given) && (block == 0 || td_rank_of(b, given) == 0)) return td_only(b, given);
  td_shape shape = *td_shape_of(b, x);
  int axis = td_axis(b, td_int_attribute(b, "axis", 1), shape.rank);
  if (!td_ok(b)) return TD_NO_SYMBOL;
  int64_t extent = shape.extents[axis];
  if (block == 0) {
    TD_EXPECT_SHAPE(b, given, name, extent);
    return td_along(b, given, axis, shape.rank);
  }
  shape.extents[axis] = td_ceil_div(extent, block);
  td_expect_like(b, given, name, &shape);
  return td_slice(b, td_repeat(b, given, axis, TD_MIN(block, extent)), axis, 0, extent, 1);
}

/* The cast saturates. zero may be TD_NO_SYMBOL. */
static td_symbol to_steps(td_builder *b, td_symbol ratio, td_symbol zero, td_dtype dtype) {
  if (!td_is_integer(dtype)) td_decline(b, "it quantizes to %s", td_dtype_name(dtype));
  td_symbol steps = TD_APPLY(b, "round", td_to_working(b, ratio));
  return td_cast(b, zero ? TD_APPLY(b, "add", steps, zero) : steps, dtype);
}

/* saturate concerns only 8-bit floats, which are declined. */
static void quantize(td_builder *b) {
  td_symbol x = td_input(b, 0), scale = spread_over(b, x, 1, "y_scale");
  td_symbol zero = td_optional(b, 2) ? spread_over(b, x, 2, "y_zero_point") : TD_NO_SYMBOL;
  td_dtype dtype = td_dtype_attribute(b, "output_dtype", zero ? td_dtype_of(b, zero) : TD_U8);
  if (zero && td_dtype_of(b, zero) != dtype) td_reject(b, "output_dtype is not the zero point's");
  td_dtype precision = td_dtype_attribute(b, "precision", td_dtype_of(b, scale));
  td_symbol ratio = TD_APPLY(b, "true_div", td_cast(b, x, precision), td_cast(b, scale, precision));
  td_output(b, 0, to_steps(b, ratio, zero, dtype));
}

static void dequantize(td_builder *b) {
  td_symbol x = td_input(b, 0), scale = spread_over(b, x, 1, "x_scale");
  td_expect_integer(b, x, "x");
  td_symbol steps = td_cast(b, x, TD_F32);
  if (td_optional(b, 2)) steps = TD_APPLY(b, "sub", steps, spread_over(b, x, 2, "x_zero_point"));
  td_dtype dtype = td_dtype_attribute(b, "output_dtype", td_dtype_of(b, scale));
  td_output(b, 0, td_cast(b, TD_APPLY(b, "mul", steps, scale), dtype));
}

static void quantize_dynamically(td_builder *b) {
  td_symbol x = td_to_working(b, td_input(b, 0));
  td_expect_float(b, x, "x");
  td_symbol some = td_count_of(b, x) ? x : td_full(b, TD_F32, &(td_shape){0}, 0);
  td_symbol low = td_with_float(b, "minimum", TD_APPLY(b, "min", some), 0);
  td_symbol range = TD_APPLY(b, "sub", TD_APPLY(b, "relu", TD_APPLY(b, "max", some)), low);
  td_symbol scale = td_one_for_zero(b, td_with_float(b, "div", range, UINT8_MAX));
  td_symbol below = TD_APPLY(b, "negative", TD_APPLY(b, "div", low, scale));
  td_symbol zero = to_steps(b, below, TD_NO_SYMBOL, TD_U8);
  td_output(b, 0, to_steps(b, TD_APPLY(b, "div", x, scale), zero, TD_U8));
  td_output_as_input(b, 1, scale);
  td_output(b, 2, zero);
}

/* A scale or a zero point of a factor. A vector lies along the axis. */
static td_symbol parameter(td_builder *b, td_symbol given, td_symbol factor, int axis) {
  if (is_single(b, given)) return td_only(b, given);
  if (td_rank_of(b, given) != 1) return given;
  TD_EXPECT_SHAPE(b, given, "a scale or a zero point", td_extent_of(b, factor, axis));
  return td_along(b, given, axis, td_rank_of(b, factor));
}

/* An 8-bit factor less its zero point, in f32. */
static td_symbol centered(td_builder *b, size_t input, size_t zero_input, int axis) {
  td_symbol x = td_input(b, input), zero = td_optional(b, zero_input), y = td_cast(b, x, TD_F32);
  td_dtype dtype = td_dtype_of(b, x);
  if ((dtype != TD_U8 && dtype != TD_I8) || (zero && td_dtype_of(b, zero) != dtype))
    td_reject(b, "input %zu and its zero point must both be u8, or both i8", input);
  if (zero) y = TD_APPLY(b, "sub", y, parameter(b, zero, x, axis));
  td_expect_like(b, y, "a factor less its zero point", td_shape_of(b, x));
  return y;
}

static td_symbol to_i32(td_builder *b, td_symbol sums) {
  sums = TD_APPLY(b, "round", td_at_full_precision(b, sums));
  return td_cast(b, td_dtype_of(b, sums) == TD_F64 ? td_cast(b, sums, TD_I64) : sums, TD_I32);
}

static td_symbol exact_matmul(td_builder *b, td_symbol x, td_symbol y) {
  int inner = TD_MAX(td_rank_of(b, y) - 2, 0);
  int64_t depth = td_extent_of(b, x, -1);
  if (depth > (int64_t)MAX_RUNS * EXACT_TERMS || depth != td_extent_of(b, y, inner))
    return to_i32(b, TD_APPLY(b, "matmul", td_cast(b, x, TD_F64), td_cast(b, y, TD_F64)));
  td_symbol sum = TD_NO_SYMBOL;
  for (int64_t at = 0; at < TD_MAX(depth, 1); at += EXACT_TERMS) {
    td_symbol run = TD_APPLY(b, "matmul", td_slice(b, x, -1, at, at + EXACT_TERMS, 1),
                             td_slice(b, y, inner, at, at + EXACT_TERMS, 1));
    sum = td_accumulate(b, sum, td_cast(b, td_at_full_precision(b, run), TD_I32));
  }
  return sum;
}

static td_symbol exact_conv(td_builder *b, td_symbol x, td_symbol weight) {
  td_sliding window = td_read_window(b, x, weight);
  int64_t groups = td_int_attribute(b, "group", 1), depth = td_extent_of(b, weight, 1);
  if (!td_ok(b)) return TD_NO_SYMBOL;
  int64_t each = EXACT_TERMS / td_span_of(b, weight, 2, TD_MAX_RANK);
  if (depth <= each) return to_i32(b, td_convolve(b, &window, groups, x, weight, TD_NO_SYMBOL));
  if (depth > each * MAX_RUNS || groups != 1 || depth != td_extent_of(b, x, 1))
    return to_i32(b, td_convolve(b, &window, groups, td_cast(b, x, TD_F64),
                                 td_cast(b, weight, TD_F64), TD_NO_SYMBOL));
  td_symbol sum = TD_NO_SYMBOL;
  for (int64_t at = 0; at < depth; at += each) {
    td_symbol run = td_convolve(b, &window, 1, td_slice(b, x, 1, at, at + each, 1),
                                td_slice(b, weight, 1, at, at + each, 1), TD_NO_SYMBOL);
    sum = td_accumulate(b, sum, to_i32(b, run));
  }
  return sum;
}

static void integer_matmul(td_builder *b) {
  td_output(b, 0, exact_matmul(b, centered(b, 0, 2, -2), centered(b, 1, 3, -1)));
}

static void integer_conv(td_builder *b) {
  td_output(b, 0, exact_conv(b, centered(b, 0, 2, 1), centered(b, 1, 3, 0)));
}

enum { X_SCALE = 1, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static void requantize(td_builder *b, td_symbol sums, td_symbol x_scale, td_symbol w_scale) {
  td_symbol both = TD_APPLY(b, "mul", td_to_working(b, x_scale), w_scale);
  td_symbol factor = TD_APPLY(b, "div", both, td_only(b, td_input(b, Y_SCALE)));
  td_symbol zero = td_only(b, td_input(b, Y_ZERO));
  td_output(b, 0, to_steps(b, TD_APPLY(b, "mul", sums, factor), zero, td_dtype_of(b, zero)));
}

static void scaled_matmul(td_builder *b) {
  td_symbol x = centered(b, 0, X_ZERO, -2), w = centered(b, W, W_ZERO, -1);
  td_symbol x_scale = parameter(b, td_input(b, X_SCALE), x, -2);
  td_symbol w_scale = parameter(b, td_input(b, W_SCALE), w, -1);
  if (TD_MIN(td_rank_of(b, x), td_rank_of(b, w)) < 2 &&
      !(is_single(b, x_scale) && is_single(b, w_scale)))
    td_decline(b, "a product with a vector must have single scales");
  requantize(b, exact_matmul(b, x, w), x_scale, w_scale);
}

static void scaled_conv(td_builder *b) {
  td_symbol sums = exact_conv(b, centered(b, 0, X_ZERO, 1), centered(b, W, W_ZERO, 0));
  td_symbol bias = td_optional(b, BIAS);
  if (bias) sums = TD_APPLY(b, "add", sums, parameter(b, bias, sums, 1));
  requantize(b, sums, td_only(b, td_input(b, X_SCALE)),
             parameter(b, td_input(b, W_SCALE), sums, 1));
}

#define CONV "auto_pad dilations group kernel_shape pads strides"

const td_translation td_translations_quantized[] = {
    {"QuantizeLinear", quantize, .attributes = "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear", dequantize, .attributes = "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", quantize_dynamically, .attributes = ""},
    {"MatMulInteger", integer_matmul, "", .since = 10},
    {"ConvInteger", integer_conv, CONV, .since = 10},
    {"QLinearMatMul", scaled_matmul, .attributes = ""},
    {"QLinearConv", scaled_conv, CONV, .since = 10},
    {0},
};
