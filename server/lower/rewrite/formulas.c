/* Finds activations and norms that an exporter has written out. */
#include <math.h>

#include "server/lower/rewrite/match.h"

enum { MAX_POWER = 3, MAX_DEPTH = 5, STEP_NS = 50 };

/* An activation is a polynomial in x and a gate, which is a function of a polynomial in x.
 * Comparing coefficients finds it however the products are grouped and ordered. */
typedef struct {
  double terms[2][MAX_POWER + 1]; /* By the power of the gate, and of x. */
} polynomial;

static const struct {
  td_op_id gate;
  const char *op;
  polynomial inside, whole;
} activations[] = {
    {TD_OP_erf, "gelu_erf", {{{0, M_SQRT1_2}}}, {{{0, 0.5}, {0, 0.5}}}},
    {TD_OP_tanh,
     "gelu",
     {{{0, M_2_SQRTPI *M_SQRT1_2, 0, M_2_SQRTPI *M_SQRT1_2 * 0.044715}}},
     {{{0, 0.5}, {0, 0.5}}}},
    {TD_OP_sigmoid, "silu", {{{0, 1}}}, {{{0}, {0, 1}}}},
};

typedef struct {
  td_builder *b;
  td_symbol root, gate, x;
  size_t row;
} search;

static bool is_arithmetic(const td_builder *b, td_symbol x) {
  return td_is(b, x, TD_OP_add) || td_is(b, x, TD_OP_mul) || td_is(b, x, TD_OP_div) ||
         td_is(b, x, TD_OP_pow) || td_is(b, x, TD_OP_square);
}

/* Fails if a power would be too high. */
static bool multiply(polynomial p, polynomial q, polynomial *out) {
  *out = (polynomial){0};
  for (int i = 0; i < 2 * (MAX_POWER + 1); i++)
    for (int k = 0; k < 2 * (MAX_POWER + 1); k++) {
      double product = p.terms[i % 2][i / 2] * q.terms[k % 2][k / 2];
      if (product == 0) continue;
      if (i % 2 + k % 2 > 1 || i / 2 + k / 2 > MAX_POWER) return false;
      out->terms[i % 2 + k % 2][i / 2 + k / 2] += product;
    }
  return true;
}

static bool expand(const search *at, td_symbol symbol, int depth, polynomial *out) {
  td_builder *b = at->b;
  *out = (polynomial){{{td_number_of(b, symbol)}}};
  if (symbol == at->x) *out = (polynomial){{{0, 1}}};
  if (symbol == at->gate) *out = (polynomial){{{0}, {1}}};
  /* With no negative number, nothing cancels. */
  if (out->terms[0][0] >= 0) return true;
  polynomial p, q;
  if (depth > MAX_DEPTH || !is_arithmetic(b, symbol) || !td_spend(b, STEP_NS) ||
      !expand(at, td_operand_of(b, symbol, 0), depth + 1, &p))
    return false;
  if (td_is(b, symbol, TD_OP_square)) return multiply(p, p, out);
  double number = td_number_of(b, td_operand_of(b, symbol, 1));
  if (td_is(b, symbol, TD_OP_pow)) return number == 3 && multiply(p, p, &q) && multiply(p, q, out);
  if (td_is(b, symbol, TD_OP_div))
    return number > 0 && multiply(p, (polynomial){{{1 / number}}}, out);
  if (!expand(at, td_operand_of(b, symbol, 1), depth + 1, &q)) return false;
  if (td_is(b, symbol, TD_OP_mul)) return multiply(p, q, out);
  for (int gated = 0; gated < 2; gated++)
    for (int i = 0; i <= MAX_POWER; i++)
      out->terms[gated][i] = p.terms[gated][i] + q.terms[gated][i];
  return true;
}

/* The constants in a file are rounded to its dtype, and some were typed with few digits. */
static bool expands_to(const search *at, td_symbol symbol, const polynomial *wanted) {
  td_dtype dtype = td_dtype_of(at->b, at->root);
  double tolerance = ldexp(dtype == TD_F32 ? 64 : 4, -td_dtypes[dtype].digits);
  polynomial found;
  if (!expand(at, symbol, 0, &found)) return false;
  for (int gated = 0; gated < 2; gated++)
    for (int i = 0; i <= MAX_POWER; i++)
      if (!(fabs(found.terms[gated][i] - wanted->terms[gated][i]) <=
            tolerance * wanted->terms[gated][i]))
        return false;
  return true;
}

static bool find_x(search *at, td_symbol candidate, int depth) {
  td_builder *b = at->b;
  if (!candidate || depth > MAX_DEPTH || !td_same_type(b, candidate, at->root)) return false;
  at->x = candidate;
  if (expands_to(at, td_operand_of(b, at->gate, 0), &activations[at->row].inside) &&
      expands_to(at, at->root, &activations[at->row].whole))
    return true;
  return is_arithmetic(b, candidate) && (find_x(at, td_operand_of(b, candidate, 0), depth + 1) ||
                                         find_x(at, td_operand_of(b, candidate, 1), depth + 1));
}

static bool find_gate(search *at, td_symbol candidate, int depth) {
  td_builder *b = at->b;
  at->gate = candidate;
  for (at->row = 0; at->row < TD_COUNTOF(activations); at->row++)
    if (td_is(b, candidate, activations[at->row].gate))
      return find_x(at, td_operand_of(b, candidate, 0), 0);
  return depth < 3 && is_arithmetic(b, candidate) &&
         (find_gate(at, td_operand_of(b, candidate, 0), depth + 1) ||
          find_gate(at, td_operand_of(b, candidate, 1), depth + 1));
}

/* What x is the mean of, over the last axis and keeping that. */
static td_symbol averaged(const td_builder *b, td_symbol x) {
  td_symbol whole = td_inside(b, x, TD_OP_mean);
  int rank = td_rank_of(b, whole);
  bool last = rank && td_definition_of(b, x)->signature->reduced_axes == 1u << (rank - 1);
  return last && td_rank_of(b, x) == rank ? whole : TD_NO_SYMBOL;
}

/* What x is, less its mean. */
static td_symbol centred(const td_builder *b, td_symbol x) {
  td_symbol whole = td_inside(b, x, TD_OP_sub);
  return whole == averaged(b, td_operand_of(b, x, 1)) ? whole : TD_NO_SYMBOL;
}

/* What x is one over the square root of. */
static td_symbol under_inverse_root(const td_builder *b, td_symbol x) {
  td_symbol first = td_operand_of(b, x, 0), second = td_operand_of(b, x, 1);
  if (td_is(b, x, TD_OP_pow) && td_number_of(b, second) == -0.5) return first;
  if (td_is(b, x, TD_OP_div) && td_number_of(b, first) == 1)
    return td_inside(b, second, TD_OP_sqrt);
  return td_inside(b, td_inside(b, x, TD_OP_reciprocal), TD_OP_sqrt);
}

/* The y for which spread is mean(y * y) + eps. */
static td_symbol spread_of(const td_builder *b, td_symbol spread, td_attr *out_eps) {
  for (size_t i = 0; i < 2 && td_is(b, spread, TD_OP_add); i++) {
    double eps = td_number_of(b, td_operand_of(b, spread, i));
    td_symbol squared = td_inside(b, averaged(b, td_operand_of(b, spread, !i)), TD_OP_square);
    *out_eps = td_float_attr("eps", eps);
    if (squared && eps >= 0) return squared;
  }
  return TD_NO_SYMBOL;
}

/* For a root that is x / sqrt(spread). */
static td_symbol norm(td_builder *b, td_symbol root, td_symbol x, td_symbol spread) {
  td_attr eps;
  td_symbol squared = spread_of(b, spread, &eps), whole = centred(b, x);
  if (!squared || !td_same_type(b, x, root)) return TD_NO_SYMBOL;
  if (whole && whole == centred(b, squared) && td_same_type(b, whole, root))
    return TD_APPLY_WITH(b, "layer_norm", TD_ATTRS(eps), whole);
  return squared == x ? TD_APPLY_WITH(b, "rms_norm", TD_ATTRS(eps), x) : TD_NO_SYMBOL;
}

/* What product is factor times. */
static td_symbol cofactor(const td_builder *b, td_symbol product, td_symbol factor) {
  for (size_t i = 0; i < 2 && td_is(b, product, TD_OP_mul); i++)
    if (td_operand_of(b, product, i) == factor) return td_operand_of(b, product, !i);
  return TD_NO_SYMBOL;
}

/* For a root that is x * f + (bias - mean(x) * f), where f is weight / sqrt(spread), as in Keras.
 */
static td_symbol expanded_norm(td_builder *b, td_symbol root, td_symbol scaled, td_symbol shift) {
  td_symbol bias = td_inside(b, shift, TD_OP_sub);
  for (size_t i = 0; i < 4 && bias && td_is(b, scaled, TD_OP_mul); i++) {
    td_symbol x = td_operand_of(b, scaled, i / 2), f = td_operand_of(b, scaled, !(i / 2));
    td_symbol spread = under_inverse_root(b, td_operand_of(b, f, i % 2));
    td_attr eps;
    if (!td_is(b, f, TD_OP_mul) || !td_same_type(b, x, root) ||
        x != averaged(b, cofactor(b, td_operand_of(b, shift, 1), f)) ||
        x != centred(b, spread_of(b, spread, &eps)))
      continue;
    td_symbol y = TD_APPLY_WITH(b, "layer_norm", TD_ATTRS(eps), x);
    return TD_APPLY(b, "add", TD_APPLY(b, "mul", y, td_operand_of(b, f, !(i % 2))), bias);
  }
  return TD_NO_SYMBOL;
}

/* The axes over which x is that reduction of whole, if it keeps them. */
static td_axis_set kept_axes(const td_builder *b, td_symbol x, td_op_id op, td_symbol whole) {
  if (!whole || td_inside(b, x, op) != whole || td_rank_of(b, x) != td_rank_of(b, whole)) return 0;
  return td_definition_of(b, x)->signature->reduced_axes;
}

/* For a root that is s - log(sum(exp(s))), where s is x - max(x), along one axis. */
static td_symbol log_softmax(td_builder *b, td_symbol root) {
  td_symbol shifted = td_operand_of(b, root, 0), x = td_inside(b, shifted, TD_OP_sub);
  td_symbol sum = td_inside(b, td_operand_of(b, root, 1), TD_OP_log);
  td_symbol powers = td_inside(b, sum, TD_OP_sum);
  td_axis_set axes = kept_axes(b, td_operand_of(b, shifted, 1), TD_OP_max, x);
  bool found = __builtin_popcount(axes) == 1 && axes == kept_axes(b, sum, TD_OP_sum, powers) &&
               td_inside(b, powers, TD_OP_exp) == shifted && td_same_type(b, x, root);
  if (!found) return TD_NO_SYMBOL;
  return TD_APPLY_WITH(b, "log_softmax", TD_ATTRS(td_int_attr("axis", __builtin_ctz(axes))), x);
}

td_symbol td_rewrite_formula(td_builder *b, td_symbol root) {
  if (td_is(b, root, TD_OP_sub)) return log_softmax(b, root);
  if (!is_arithmetic(b, root)) return TD_NO_SYMBOL;
  td_symbol first = td_operand_of(b, root, 0), second = td_operand_of(b, root, 1), found = 0;
  bool multiplies = td_is(b, root, TD_OP_mul), raises = td_is(b, root, TD_OP_pow);
  if (td_same_type(b, first, root)) {
    if ((multiplies && first == second) || (raises && td_number_of(b, second) == 2))
      return TD_APPLY(b, "square", first);
    if ((multiplies || raises) && td_number_of(b, second) == 1) return first;
  }
  if (td_is(b, root, TD_OP_div)) found = norm(b, root, first, td_inside(b, second, TD_OP_sqrt));
  if (multiplies) found = norm(b, root, first, under_inverse_root(b, second));
  if (multiplies && !found) found = norm(b, root, second, under_inverse_root(b, first));
  if (td_is(b, root, TD_OP_add)) found = expanded_norm(b, root, first, second);
  if (td_is(b, root, TD_OP_add) && !found) found = expanded_norm(b, root, second, first);
  search at = {b, .root = root};
  if (!found && find_gate(&at, root, 0)) found = TD_APPLY(b, activations[at.row].op, at.x);
  return found;
}
