/* The activations, for the ops of their names and for the gates of recurrent layers. */
#ifndef TD_LOWER_OPS_ACTIVATIONS_H
#define TD_LOWER_OPS_ACTIVATIONS_H

#include "server/lower/helpers.h"

typedef enum {
  TD_FORMULA_RELU,
  TD_FORMULA_TANH,
  TD_FORMULA_SIGMOID,
  TD_FORMULA_AFFINE,
  TD_FORMULA_LEAKY_RELU,
  TD_FORMULA_THRESHOLDED_RELU,
  TD_FORMULA_SCALED_TANH,
  TD_FORMULA_HARD_SIGMOID,
  TD_FORMULA_ELU,
  TD_FORMULA_SOFTSIGN,
  TD_FORMULA_SOFTPLUS,
  TD_FORMULA_CELU,
  TD_FORMULA_HARD_SWISH,
  TD_FORMULA_MISH,
  TD_FORMULA_SWISH,
} td_formula;

/* A formula that has no use for alpha or beta passes over them. */
td_symbol td_activate(td_builder *b, td_formula formula, td_symbol x, double alpha, double beta);
double td_default_alpha(td_formula formula);

#endif
