/* Activations that are formulas over the registry's ops. */
#include "server/lower/ops/activations.h"

static td_symbol unless_negative(td_builder *b, td_symbol x, td_symbol otherwise) {
  return TD_APPLY(b, "where", td_with_float(b, "less", x, 0), otherwise, x);
}

static td_symbol hard_sigmoid(td_builder *b, td_symbol x, double alpha, double beta) {
  return td_with_float(b, "minimum", TD_APPLY(b, "relu", td_affine(b, x, alpha, beta)), 1);
}

static td_symbol elu(td_builder *b, td_symbol x, td_symbol power, double alpha) {
  return unless_negative(b, x, td_with_float(b, "mul", TD_APPLY(b, "expm1", power), alpha));
}

/* exp() is taken of nothing positive, so it cannot overflow. */
static td_symbol softplus(td_builder *b, td_symbol x) {
  td_symbol small = TD_APPLY(b, "exp", TD_APPLY(b, "negative", TD_APPLY(b, "abs", x)));
  return TD_APPLY(b, "add", TD_APPLY(b, "relu", x), TD_APPLY(b, "log1p", small));
}

td_symbol td_activate(td_builder *b, td_formula formula, td_symbol x, double alpha, double beta) {
  switch (formula) {
    case TD_FORMULA_RELU: return TD_APPLY(b, "relu", x);
    case TD_FORMULA_TANH: return TD_APPLY(b, "tanh", x);
    case TD_FORMULA_SIGMOID: return TD_APPLY(b, "sigmoid", x);
    case TD_FORMULA_AFFINE: return td_affine(b, x, alpha, beta);
    case TD_FORMULA_LEAKY_RELU: return unless_negative(b, x, td_with_float(b, "mul", x, alpha));
    case TD_FORMULA_THRESHOLDED_RELU:
      return TD_APPLY(b, "where", td_with_float(b, "greater", x, alpha), x, td_weak_float(b, 0));
    case TD_FORMULA_SCALED_TANH:
      return td_with_float(b, "mul", TD_APPLY(b, "tanh", td_with_float(b, "mul", x, beta)), alpha);
    case TD_FORMULA_HARD_SIGMOID: return hard_sigmoid(b, x, alpha, beta);
    case TD_FORMULA_ELU: return elu(b, x, x, alpha);
    case TD_FORMULA_SOFTSIGN:
      return TD_APPLY(b, "div", x, td_with_float(b, "add", TD_APPLY(b, "abs", x), 1));
    case TD_FORMULA_SOFTPLUS: return softplus(b, x);
    case TD_FORMULA_CELU: return elu(b, x, td_with_float(b, "div", x, alpha), alpha);
    case TD_FORMULA_HARD_SWISH: return TD_APPLY(b, "mul", x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
    case TD_FORMULA_MISH: return TD_APPLY(b, "mul", x, TD_APPLY(b, "tanh", softplus(b, x)));
    case TD_FORMULA_SWISH:
      if (alpha == 1) return TD_APPLY(b, "silu", x);
      return TD_APPLY(b, "mul", x, TD_APPLY(b, "sigmoid", td_with_float(b, "mul", x, alpha)));
  }
  return TD_NO_SYMBOL;
}

double td_default_alpha(td_formula formula) {
  return formula == TD_FORMULA_LEAKY_RELU ? 0.01f : formula == TD_FORMULA_HARD_SIGMOID ? 0.2f : 1;
}

static td_symbol working_input(td_builder *b) { return td_to_working(b, td_input(b, 0)); }

static td_symbol by_row(td_builder *b) {
  td_formula formula = (td_formula)td_row(b)->variant;
  double alpha = td_float_attribute(b, "alpha", td_default_alpha(formula));
  return td_activate(b, formula, working_input(b), alpha, td_float_attribute(b, "beta", 0.5));
}

static void activation(td_builder *b) { td_output_as_input(b, 0, by_row(b)); }

static void selu(td_builder *b) {
  td_symbol x = working_input(b);
  td_symbol y = elu(b, x, x, td_float_attribute(b, "alpha", 1.6732632f));
  td_output_as_input(b, 0, td_with_float(b, "mul", y, td_float_attribute(b, "gamma", 1.050701f)));
}

static void prelu(td_builder *b) {
  td_symbol x = td_input(b, 0), slope = td_broadcast(b, td_input(b, 1), td_shape_of(b, x));
  td_symbol below = td_with_int(b, "less", x, 0);
  td_output_as_input(b, 0, TD_APPLY(b, "where", below, TD_APPLY(b, "mul", x, slope), x));
}

static void shrink(td_builder *b) {
  td_symbol x = working_input(b);
  double bias = td_float_attribute(b, "bias", 0), bound = td_float_attribute(b, "lambd", 0.5);
  td_symbol rest = TD_APPLY(b, "where", td_with_float(b, "greater", x, bound),
                            td_with_float(b, "sub", x, bias), td_weak_float(b, 0));
  td_output_as_input(b, 0,
                     TD_APPLY(b, "where", td_with_float(b, "less", x, -bound),
                              td_with_float(b, "add", x, bias), rest));
}

static void finish_gate(td_builder *b, td_symbol gate) {
  td_expect_like(b, td_input(b, 1), "B", td_shape_of(b, gate));
  td_output_as_input(b, 0, TD_APPLY(b, "mul", gate, td_input(b, 1)));
}

static void swiglu(td_builder *b) { finish_gate(b, by_row(b)); }

static void geglu(td_builder *b) {
  const char *op = TD_CHOICE(b, "approximate", "none", "tanh") ? "gelu" : "gelu_erf";
  finish_gate(b, TD_APPLY(b, op, working_input(b)));
}

const td_translation td_translations_activations[] = {
    {"Celu", activation, "alpha", .variant = TD_FORMULA_CELU},
    {"Elu", activation, "alpha", .variant = TD_FORMULA_ELU},
    {"HardSigmoid", activation, "alpha beta", .variant = TD_FORMULA_HARD_SIGMOID},
    {"HardSwish", activation, "", .variant = TD_FORMULA_HARD_SWISH},
    {"LeakyRelu", activation, "alpha", .variant = TD_FORMULA_LEAKY_RELU},
    {"Mish", activation, "", .variant = TD_FORMULA_MISH},
    {"Softplus", activation, "", .variant = TD_FORMULA_SOFTPLUS},
    {"Softsign", activation, "", .variant = TD_FORMULA_SOFTSIGN},
    {"Swish", activation, "alpha", .variant = TD_FORMULA_SWISH},
    {"ThresholdedRelu", activation, "alpha", .variant = TD_FORMULA_THRESHOLDED_RELU},
    {"SwiGLU", swiglu, "alpha", .variant = TD_FORMULA_SWISH},
    {"GeGLU", geglu, .attributes = "approximate"},
    {"Selu", selu, .attributes = "alpha gamma"},
    {"PRelu", prelu, .attributes = ""},
    {"Shrink", shrink, .attributes = "bias lambd", .since = 9},
    {0},
};
