/* Runs the network ops of an f32 graph in f16 or bf16. A narrow value stands behind a cast to f32,
 * which the planner fuses with whatever elementwise work follows. So shapes, positions and masks
 * are never worked out in the narrow dtype. */
#include "server/lower/rewrite/match.h"

enum { MAX_VIEWS = 8, MASK = 3 };

static td_symbol narrow_form(const td_builder *b, td_symbol x, td_dtype precision) {
  td_symbol narrow = td_inside(b, x, TD_OP_cast);
  return td_dtype_of(b, narrow) == precision ? narrow : TD_NO_SYMBOL;
}

/* A finite number stays finite. With -inf for -3.4e38, a query that sees no key would give NaN. */
static td_symbol saturate(td_builder *b, td_symbol x, td_dtype precision) {
  double most = td_largest_finite(precision);
  td_symbol clipped = TD_APPLY(b, "clip", x, td_weak_float(b, -most), td_weak_float(b, most));
  return TD_APPLY(b, "where", TD_APPLY(b, "isinf", x), x, clipped);
}

/* The cast goes before any views, where it can join the work that made x. */
static td_symbol narrowed(td_builder *b, td_symbol x, td_dtype precision, bool is_mask, int views) {
  if (!x || td_dtype_of(b, x) != TD_F32) return x;
  if (narrow_form(b, x, precision)) return narrow_form(b, x, precision);
  if (views < MAX_VIEWS && (td_is(b, x, TD_OP_reshape) || td_is(b, x, TD_OP_permute_dims) ||
                            td_is(b, x, TD_OP_broadcast_to))) {
    td_symbol shown = narrowed(b, td_operand_of(b, x, 0), precision, is_mask, views + 1);
    return td_apply_like(b, x, &shown, 1);
  }
  return td_cast(b, is_mask ? saturate(b, x, precision) : x, precision);
}

/* An op that only moves elements follows its data. */
static bool is_better_narrow(td_builder *b, const td_definition *node, td_dtype precision) {
  if (node->at_full_precision) return false;
  switch (node->op->id) {
    /* An outer product, as of positions and rotary frequencies, is elementwise work. */
    case TD_OP_matmul: return td_extent_of(b, node->inputs[0], -1) > 1;
    case TD_OP_conv:
    case TD_OP_attention:
    case TD_OP_layer_norm:
    case TD_OP_rms_norm: return true;
    case TD_OP_concat:
      for (size_t i = 0; i < node->input_count; i++)
        if (!narrow_form(b, node->inputs[i], precision)) return false;
      return true;
    case TD_OP_pad:
      return !node->inputs[node->input_count - 1] && narrow_form(b, node->inputs[0], precision);
    case TD_OP_take:
    case TD_OP_take_along_axis:
    case TD_OP_max_pool:
    case TD_OP_avg_pool:
    case TD_OP_softmax: return narrow_form(b, node->inputs[0], precision);
    default: return node->op->kind == TD_OP_VIEW && narrow_form(b, node->inputs[0], precision);
  }
}

td_symbol td_rewrite_precision(td_builder *b, td_symbol root, td_dtype precision) {
  const td_definition *node = td_definition_of(b, root);
  if (td_dtype_of(b, root) != TD_F32 || !is_better_narrow(b, node, precision)) return TD_NO_SYMBOL;
  td_symbol *inputs = td_scratch(b, node->input_count, sizeof *inputs);
  if (!inputs) return TD_NO_SYMBOL;
  for (size_t i = 0; i < node->input_count; i++) {
    /* Where attention stays in steps, its mask may have become a product's bias or residual. */
    bool is_mask =
        node->op->id == TD_OP_attention ? i == MASK : node->op->id == TD_OP_matmul && i > 1;
    inputs[i] = narrowed(b, node->inputs[i], precision, is_mask, 0);
  }
  return td_cast(b, td_apply_like(b, root, inputs, node->input_count), TD_F32);
}
