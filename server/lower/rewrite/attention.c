/* Finds softmax(q @ k^T, scaled and masked) @ v. */
#include <math.h>

#include "server/lower/rewrite/match.h"

enum { MAX_STEPS = 8 };

/* So low that adding a score to it changes nothing, which makes putting it in a score's place the
 * same as adding it. */
static bool absorbs_scores(double number, td_dtype dtype) {
  return number <= (dtype == TD_F64 ? -1e40 : -1e30);
}

/* One thing that is done to the product on its way to the softmax. */
typedef struct {
  td_symbol node;
  size_t scores; /* Which of its inputs they are. */
} step;

typedef struct {
  step steps[MAX_STEPS]; /* The last one first. */
  size_t count;
  td_symbol product;
} path;

/* The number by which x is its input times a number, or NaN. */
static double factor_of(const td_builder *b, td_symbol x, size_t input) {
  double number = td_number_of(b, td_operand_of(b, x, !input));
  if (td_is(b, x, TD_OP_div) && input == 0 && number != 0)
    number = 1 / number;
  else if (!td_is(b, x, TD_OP_mul))
    return NAN;
  bool plain = number > 1e-12 && number < 1e12 && td_same_type(b, x, td_operand_of(b, x, input));
  return plain ? number : NAN;
}

/* Whether x is a reshape of all but the last two axes, as between a batched product and a mask. */
static bool regroups(const td_builder *b, td_symbol x) {
  const td_shape *to = td_shape_of(b, x), *from = td_shape_of(b, td_inside(b, x, TD_OP_reshape));
  bool keeps = to->rank >= 2 && from->rank >= 2;
  for (int i = 1; keeps && i <= 2; i++)
    keeps = to->extents[to->rank - i] == from->extents[from->rank - i];
  return keeps;
}

static bool passes_scores(const td_builder *b, td_symbol x, size_t input) {
  if (regroups(b, x)) return input == 0;
  if (!td_same_type(b, x, td_operand_of(b, x, input))) return false;
  if (td_is(b, x, TD_OP_where))
    return input > 0 &&
           absorbs_scores(td_number_of(b, td_operand_of(b, x, 3 - input)), td_dtype_of(b, x));
  return input < 2 && (td_is(b, x, TD_OP_add) || factor_of(b, x, input) > 0);
}

static bool trace(const td_builder *b, td_symbol x, path *found) {
  if (!x || !td_is_used_once(b, x)) return false;
  found->product = x;
  if (td_is(b, x, TD_OP_matmul)) return !td_operand_of(b, x, 2) && !td_operand_of(b, x, 3);
  size_t at = found->count;
  for (size_t i = 0; i < 3 && at < MAX_STEPS; i++) {
    found->steps[at] = (step){x, i};
    found->count = at + 1;
    if (passes_scores(b, x, i) && trace(b, td_operand_of(b, x, i), found)) return true;
  }
  return false;
}

static td_symbol without_factor(const td_builder *b, td_symbol x, double *scale) {
  for (size_t i = 0; i < 2; i++) {
    if (!(factor_of(b, x, i) > 0) || !td_is_used_once(b, x)) continue;
    *scale *= factor_of(b, x, i);
    return td_operand_of(b, x, i);
  }
  return x;
}

static bool swaps_last_two(const td_builder *b, td_symbol x) {
  int rank = td_rank_of(b, x);
  bool swaps = td_is(b, x, TD_OP_permute_dims);
  for (int i = 0; swaps && i < rank; i++)
    swaps = td_definition_of(b, x)->signature->selection.axes[i] ==
            (i < rank - 2 ? i : 2 * rank - 3 - i);
  return swaps;
}

/* PyTorch's exporter merges the batch and the heads to transpose the keys, which would be a copy.
 */
static td_symbol keys_from(td_builder *b, td_symbol transposed) {
  td_shape shape = *td_shape_of(b, transposed);
  int last = shape.rank - 1;
  shape.extents[last] = td_extent_of(b, transposed, -2);
  shape.extents[last - 1] = td_extent_of(b, transposed, -1);
  td_symbol merged = td_inside(b, transposed, TD_OP_reshape);
  if (swaps_last_two(b, merged) && td_extent_of(b, merged, -1) == shape.extents[last - 1] &&
      td_extent_of(b, merged, -2) == shape.extents[last])
    return td_reshape_to(b, td_operand_of(b, merged, 0), &shape);
  return td_move_axis(b, transposed, last, last - 1);
}

static bool masks(const td_builder *b, step next) {
  return !regroups(b, next.node) && !(factor_of(b, next.node, next.scores) > 0);
}

/* The shape that the scores have wherever they are masked, or NULL if that differs. */
static const td_shape *masked_shape(const td_builder *b, const path *found) {
  const td_shape *shape = NULL;
  for (size_t i = 0; i < found->count; i++) {
    if (!masks(b, found->steps[i])) continue;
    if (shape && !td_shape_equal(shape, td_shape_of(b, found->steps[i].node))) return NULL;
    shape = td_shape_of(b, found->steps[i].node);
  }
  return shape ? shape : td_shape_of(b, found->product);
}

/* The keys that are seen, if all the masking is one choice between a score and -inf. Unlike a mask
 * to add, that also hides a score that is NaN. */
static td_symbol keys_seen(td_builder *b, const path *found) {
  const step *only = NULL;
  for (const step *next = found->steps; next < found->steps + found->count; next++) {
    if (!masks(b, *next)) continue;
    if (only) return TD_NO_SYMBOL;
    only = next;
  }
  if (!only || !td_is(b, only->node, TD_OP_where) ||
      !isinf(td_number_of(b, td_operand_of(b, only->node, 3 - only->scores))))
    return TD_NO_SYMBOL;
  td_symbol condition = td_operand_of(b, only->node, 0);
  if (td_dtype_of(b, condition) != TD_BOOL) return TD_NO_SYMBOL;
  return only->scores == 1 ? condition : TD_APPLY(b, "logical_not", condition);
}

/* Applies the steps to a mask in place of the scores, and gives it. */
static td_symbol gather_mask(td_builder *b, const path *found, double *scale) {
  td_dtype dtype = td_dtype_of(b, found->product);
  td_symbol mask = TD_NO_SYMBOL;
  for (size_t i = found->count; i-- > 0;) {
    step next = found->steps[i];
    if (regroups(b, next.node)) continue;
    bool chooses = td_is(b, next.node, TD_OP_where);
    td_symbol inputs[3];
    for (size_t k = 0; k < 3; k++) inputs[k] = td_operand_of(b, next.node, k);
    if (!masks(b, next)) {
      *scale *= factor_of(b, next.node, next.scores);
      if (!mask) continue;
    } else if (!mask && !chooses) {
      mask = inputs[!next.scores];
      if (td_definition_of(b, mask)->kind == TD_IS_WEAK)
        mask = td_full(b, dtype, &(td_shape){0}, td_number_of(b, mask));
      continue;
    }
    inputs[next.scores] = mask ? mask : td_full(b, dtype, &(td_shape){0}, 0);
    mask = td_apply_like(b, next.node, inputs, 2 + chooses);
  }
  td_symbol seen = keys_seen(b, found);
  if (seen) return seen;
  return mask ? td_cast(b, mask, dtype) : TD_NO_SYMBOL;
}

/* What x is with zeros in place of its NaNs, as PyTorch treats a query that sees no key. */
static td_symbol without_guard(const td_builder *b, td_symbol x) {
  td_symbol kept = td_operand_of(b, x, 2), test = td_inside(b, x, TD_OP_where);
  bool guards = kept && td_inside(b, test, TD_OP_isnan) == kept && td_is_used_once(b, test) &&
                td_number_of(b, td_operand_of(b, x, 1)) == 0 && td_same_type(b, x, kept) &&
                td_definition_of(b, kept)->uses == 2;
  return guards ? kept : x;
}

static bool can_be_heads(const td_builder *b, td_symbol x, td_symbol result) {
  const td_shape *shape = td_shape_of(b, x), *wanted = td_shape_of(b, result);
  const td_onnx_tensor *tensor = td_definition_of(b, x)->tensor;
  bool fits = shape->rank >= 2 && shape->rank == wanted->rank &&
              td_dtype_of(b, x) == td_dtype_of(b, result) && td_count_of(b, x) &&
              !(tensor && tensor->panel_width);
  for (int i = 0; fits && i < shape->rank - 2; i++) fits = shape->extents[i] == wanted->extents[i];
  return fits;
}

/* x with the leading axes of scores. */
static td_symbol grouped_like(td_builder *b, td_symbol x, td_shape scores) {
  for (int i = 1; i <= 2; i++) scores.extents[scores.rank - i] = td_extent_of(b, x, -i);
  return td_reshape_to(b, x, &scores);
}

/* Makes y what it is with zeros for NaN probabilities. Those give 0 * v, summed over the keys. Any
 * other NaN in y is from a column of v that is not finite, whose sum is NaN too. */
static td_symbol guard(td_builder *b, td_symbol y, td_symbol v) {
  int last = td_rank_of(b, y) - 1, heads = TD_MAX(last - 2, 0);
  /* The heads come after the queries, as attention writes them, so that no copy follows. */
  y = td_move_axis(b, y, heads, last - 1);
  v = td_with_float(b, "mul", td_move_axis(b, v, heads, last - 1), 0);
  td_symbol zeros = td_cast(b, td_reduce_over(b, "sum", v, 1u << heads, true), td_dtype_of(b, y));
  return td_move_axis(b, TD_APPLY(b, "where", TD_APPLY(b, "isnan", y), zeros, y), last - 1, heads);
}

static td_symbol attend(td_builder *b, td_symbol root, const path *found, bool guarded) {
  td_symbol q = td_operand_of(b, found->product, 0), k = td_operand_of(b, found->product, 1);
  td_symbol v = td_operand_of(b, root, 1);
  const td_shape *scores = masked_shape(b, found);
  if (!scores || scores->rank > 4 || !can_be_heads(b, q, found->product) ||
      !can_be_heads(b, k, found->product) || !can_be_heads(b, v, root) ||
      !can_be_heads(b, td_operand_of(b, root, 0), root))
    return TD_NO_SYMBOL;
  double scale = 1;
  q = without_factor(b, q, &scale);
  k = without_factor(b, k, &scale);
  td_symbol unturned = swaps_last_two(b, k) ? td_operand_of(b, k, 0) : TD_NO_SYMBOL;
  k = unturned && td_is_used_once(b, k) ? without_factor(b, unturned, &scale) : keys_from(b, k);
  td_symbol inputs[] = {q, k, v, gather_mask(b, found, &scale)};
  for (size_t i = 0; i < 3; i++) inputs[i] = grouped_like(b, inputs[i], *scores);
  td_symbol y =
      td_apply(b, "attention", inputs, 4,
               TD_ATTRS(td_float_attr("scale", scale), td_bool_attr("hidden_is_nan", true)));
  if (guarded && td_ok(b)) y = guard(b, y, inputs[2]);
  return td_reshape_to(b, y, td_shape_of(b, root));
}

td_symbol td_rewrite_attention(td_builder *b, td_symbol root) {
  /* The graph may undo the reshape with which a replacement ends. */
  if (td_is(b, td_inside(b, root, TD_OP_reshape), TD_OP_reshape))
    return td_reshape_to(b, td_operand_of(b, td_operand_of(b, root, 0), 0), td_shape_of(b, root));
  td_symbol weights = td_inside(b, root, TD_OP_matmul);
  if (regroups(b, weights) && td_is_used_once(b, weights)) weights = td_operand_of(b, weights, 0);
  td_symbol softmax = without_guard(b, weights);
  path found = {.count = 0};
  if (!td_is(b, softmax, TD_OP_softmax) || !td_is_used_once(b, weights) ||
      td_operand_of(b, root, 2) || td_operand_of(b, root, 3) ||
      td_definition_of(b, softmax)->signature->settings.axis != td_rank_of(b, softmax) - 1 ||
      !trace(b, td_operand_of(b, softmax, 0), &found))
    return TD_NO_SYMBOL;
  return attend(b, root, &found, softmax != weights);
}
