/* Arithmetic, comparisons, logic and conversions. */
#include "server/lower/helpers.h"

/* The result keeps the input's dtype, even where the registry would give a float. */
static void unary(td_builder *b) {
  td_symbol x = td_input(b, 0);
  td_output(b, 0, td_cast(b, TD_APPLY(b, td_row(b)->op, x), td_dtype_of(b, x)));
}

static void predicate(td_builder *b) {
  td_output(b, 0, TD_APPLY(b, td_row(b)->op, td_input(b, 0)));
}

static void binary(td_builder *b) {
  td_output(b, 0, TD_APPLY(b, td_row(b)->op, td_input(b, 0), td_input(b, 1)));
}

static td_symbol fold_inputs(td_builder *b) {
  td_symbol result = td_input(b, 0);
  for (size_t i = 1; i < td_input_count(b) && td_ok(b); i++)
    result = TD_APPLY(b, td_row(b)->op, result, td_input(b, i));
  return result;
}

static void variadic(td_builder *b) { td_output(b, 0, fold_inputs(b)); }

static void mean(td_builder *b) {
  td_output(b, 0, td_with_int(b, "div", fold_inputs(b), (int64_t)td_input_count(b)));
}

/* An integer to a negative power is the fraction truncated: 0, unless the base is 1 or -1. */
static td_symbol integer_power(td_builder *b, td_symbol base, td_symbol exponent) {
  base = td_cast(b, base, TD_I64);
  exponent = td_cast(b, exponent, TD_I64);
  td_symbol negative = td_with_int(b, "less", exponent, 0);
  td_symbol parity = td_with_int(b, "bitwise_and", exponent, 1);
  td_symbol power = TD_APPLY(b, "pow", base, TD_APPLY(b, "where", negative, parity, exponent));
  td_symbol shrinks = td_with_int(b, "not_equal", TD_APPLY(b, "abs", base), 1);
  td_symbol vanishes = TD_APPLY(b, "logical_and", negative, shrinks);
  return TD_APPLY(b, "where", vanishes, td_weak_int(b, 0), power);
}

/* The result has the dtype of the base, whatever the exponent's. */
static void power(td_builder *b) {
  td_symbol base = td_input(b, 0), exponent = td_input(b, 1);
  td_dtype dtype = td_dtype_of(b, base);
  td_symbol result;
  if (td_is_float(dtype))
    result = TD_APPLY(b, "pow", base, exponent);
  else if (td_is_float(td_dtype_of(b, exponent)))
    result = TD_APPLY(b, "pow", td_cast(b, base, TD_F64), exponent);
  else
    result = integer_power(b, base, exponent);
  td_output(b, 0, td_cast(b, result, dtype));
}

static void modulo(td_builder *b) {
  int64_t truncates = td_int_attribute(b, "fmod", 0);
  if (truncates != 0 && truncates != 1) td_reject(b, "fmod must be 0 or 1");
  td_output(b, 0, TD_APPLY(b, truncates ? "fmod" : "remainder", td_input(b, 0), td_input(b, 1)));
}

static void bit_shift(td_builder *b) {
  if (!td_has_attribute(b, "direction")) td_reject(b, "direction is missing");
  bool right = TD_CHOICE(b, "direction", "LEFT", "RIGHT");
  const char *op = right ? "bitwise_right_shift" : "bitwise_left_shift";
  td_output(b, 0, TD_APPLY(b, op, td_input(b, 0), td_input(b, 1)));
}

static void is_inf(td_builder *b) {
  td_symbol x = td_input(b, 0), found = TD_APPLY(b, "isinf", x);
  if (!td_int_attribute(b, "detect_negative", 1))
    found = TD_APPLY(b, "logical_and", found, td_with_int(b, "greater", x, 0));
  if (!td_int_attribute(b, "detect_positive", 1))
    found = TD_APPLY(b, "logical_and", found, td_with_int(b, "less", x, 0));
  td_output(b, 0, found);
}

static bool is_known_false(td_builder *b, td_symbol condition) {
  td_symbol any = td_is_known(b, condition) ? TD_APPLY(b, "any", condition) : TD_NO_SYMBOL;
  return td_is_known(b, any) && !td_read_integer(b, any);
}

/* A guard that never applies is dropped, since it would hide attention from the rewrites. */
static void where(td_builder *b) {
  td_symbol condition = td_input(b, 0), otherwise = td_input(b, 2);
  td_symbol y = TD_APPLY(b, "where", condition, td_input(b, 1), otherwise);
  if (is_known_false(b, condition))
    y = td_broadcast(b, td_cast(b, otherwise, td_dtype_of(b, y)), td_shape_of(b, y));
  td_output(b, 0, y);
}

/* A bound that is left out is the dtype's last finite number. */
static td_symbol bounded(td_builder *b, const char *op, td_symbol x, size_t input, double sign) {
  td_dtype dtype = td_dtype_of(b, x);
  if (td_optional(b, input)) return TD_APPLY(b, op, x, td_only(b, td_input(b, input)));
  return td_is_float(dtype) ? td_with_float(b, op, x, sign * td_largest_finite(dtype)) : x;
}

/* Where the bounds cross, the upper one wins. */
static void clip(td_builder *b) {
  td_output(b, 0, bounded(b, "minimum", bounded(b, "maximum", td_input(b, 0), 1, -1), 2, 1));
}

static td_dtype target_dtype(td_builder *b) {
  if (!td_has_attribute(b, "to")) td_reject(b, "to is missing");
  return td_dtype_attribute(b, "to", TD_F32);
}

/* saturate and round_mode concern only 8-bit floats, which are declined. */
static void cast(td_builder *b) { td_output(b, 0, td_cast(b, td_input(b, 0), target_dtype(b))); }

static void cast_like(td_builder *b) {
  td_output(b, 0, td_cast(b, td_input(b, 0), td_dtype_of(b, td_input(b, 1))));
}

static void dropout(td_builder *b) {
  td_symbol x = td_input(b, 0), ratio = td_optional(b, 1), training = td_optional(b, 2);
  if (training && td_read_integer(b, training) && (!ratio || td_read_number(b, ratio) != 0))
    td_decline(b, "training mode draws random numbers, which is not supported");
  td_output(b, 0, x);
  if (td_has_output(b, 1)) td_output(b, 1, td_full(b, TD_BOOL, td_shape_of(b, x), 1));
}

#define ROW(name, translate, registry_op) \
  { name, translate, "", .op = registry_op }

const td_translation td_translations_elementwise[] = {
    ROW("Abs", unary, "abs"),
    ROW("Acos", unary, "acos"),
    ROW("Acosh", unary, "acosh"),
    ROW("Asin", unary, "asin"),
    ROW("Asinh", unary, "asinh"),
    ROW("Atan", unary, "atan"),
    ROW("Atanh", unary, "atanh"),
    ROW("BitwiseNot", unary, "bitwise_invert"),
    ROW("Ceil", unary, "ceil"),
    ROW("Cos", unary, "cos"),
    ROW("Cosh", unary, "cosh"),
    ROW("Erf", unary, "erf"),
    ROW("Exp", unary, "exp"),
    ROW("Expm1", unary, "expm1"),
    ROW("Floor", unary, "floor"),
    ROW("Log", unary, "log"),
    ROW("Log1p", unary, "log1p"),
    ROW("Neg", unary, "negative"),
    ROW("Reciprocal", unary, "reciprocal"),
    ROW("Relu", unary, "relu"),
    ROW("Round", unary, "round"),
    ROW("Sigmoid", unary, "sigmoid"),
    ROW("Sign", unary, "sign"),
    ROW("Sin", unary, "sin"),
    ROW("Sinh", unary, "sinh"),
    ROW("Sqrt", unary, "sqrt"),
    ROW("Tan", unary, "tan"),
    ROW("Tanh", unary, "tanh"),
    ROW("IsNaN", predicate, "isnan"),
    {"Not", predicate, "", "logical_not", .since = 1},
    ROW("Add", binary, "add"),
    ROW("Sub", binary, "sub"),
    ROW("Mul", binary, "mul"),
    ROW("Div", binary, "div"),
    {"And", binary, "", "logical_and", .since = 7},
    {"Or", binary, "", "logical_or", .since = 7},
    {"Xor", binary, "", "logical_xor", .since = 7},
    ROW("BitwiseAnd", binary, "bitwise_and"),
    ROW("BitwiseOr", binary, "bitwise_or"),
    ROW("BitwiseXor", binary, "bitwise_xor"),
    ROW("Equal", binary, "equal"),
    ROW("Greater", binary, "greater"),
    ROW("GreaterOrEqual", binary, "greater_equal"),
    ROW("Less", binary, "less"),
    ROW("LessOrEqual", binary, "less_equal"),
    ROW("Max", variadic, "maximum"),
    ROW("Min", variadic, "minimum"),
    ROW("Sum", variadic, "add"),
    ROW("Mean", mean, "add"),
    {"Pow", power, .attributes = ""},
    {"Mod", modulo, .attributes = "fmod"},
    {"BitShift", bit_shift, .attributes = "direction"},
    {"IsInf", is_inf, .attributes = "detect_negative detect_positive"},
    {"Where", where, .attributes = ""},
    {"Clip", clip, .attributes = ""},
    {"Cast", cast, .attributes = "to saturate round_mode"},
    {"CastLike", cast_like, .attributes = "saturate round_mode"},
    {"Dropout", dropout, .attributes = "ratio seed"},
    {0},
};
