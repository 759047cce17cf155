/* What the rewrites have in common. Private to server/lower/rewrite. */
#ifndef TD_LOWER_REWRITE_MATCH_H
#define TD_LOWER_REWRITE_MATCH_H

#include "server/lower/helpers.h"
#include "server/lower/rewrite/rewrite.h"

/* Each is tried at every node, inputs first, and gives a symbol of the same type to take the node's
 * place, or TD_NO_SYMBOL. */
td_symbol td_rewrite_formula(td_builder *b, td_symbol root);
td_symbol td_rewrite_attention(td_builder *b, td_symbol root);
td_symbol td_rewrite_epilogue(td_builder *b, td_symbol root);
td_symbol td_rewrite_precision(td_builder *b, td_symbol root, td_dtype precision);

/* These take any symbol, TD_NO_SYMBOL too. */

static inline bool td_is(const td_builder *b, td_symbol x, td_op_id op) {
  const td_definition *node = td_definition_of(b, x);
  return node->kind == TD_IS_NODE && node->op->id == (int)op;
}

static inline td_symbol td_operand_of(const td_builder *b, td_symbol x, size_t index) {
  const td_definition *node = td_definition_of(b, x);
  return node->kind == TD_IS_NODE && index < node->input_count ? node->inputs[index] : TD_NO_SYMBOL;
}

/* The first input of x if it is a node of op, and otherwise TD_NO_SYMBOL. */
static inline td_symbol td_inside(const td_builder *b, td_symbol x, td_op_id op) {
  return td_is(b, x, op) ? td_operand_of(b, x, 0) : TD_NO_SYMBOL;
}

static inline bool td_is_used_once(const td_builder *b, td_symbol x) {
  return td_definition_of(b, x)->uses == 1;
}

static inline bool td_same_type(const td_builder *b, td_symbol x, td_symbol y) {
  return td_dtype_of(b, x) == td_dtype_of(b, y) &&
         td_shape_equal(td_shape_of(b, x), td_shape_of(b, y));
}

/* The value of a constant of one element. For anything else it is NaN. */
double td_number_of(const td_builder *b, td_symbol x);

/* The same op and attributes as node, over other inputs. */
td_symbol td_apply_like(td_builder *b, td_symbol node, const td_symbol *inputs, size_t count);

#endif
