/* Moves a bias, a residual and an activation into the product before them, and a weight, a bias and
 * a residual into a norm. Only a value that nothing else uses is done away with. */
#include <string.h>

#include "server/lower/rewrite/match.h"

enum { WEIGHT = 1, BIAS, RESIDUAL };

/* Node again, with one input changed, and maybe an activation. */
static td_symbol with_input(td_builder *b, td_symbol node, size_t index, td_symbol input,
                            const char *activation) {
  const td_definition *old = td_definition_of(b, node);
  td_symbol inputs[TD_MAX_OP_INPUTS];
  td_attr attrs[TD_MAX_OP_ATTRS + 1];
  if (!td_ok(b)) return TD_NO_SYMBOL;
  for (size_t i = 0; i < TD_MAX_OP_INPUTS; i++)
    inputs[i] = i == index ? input : td_operand_of(b, node, i);
  memcpy(attrs, old->attrs, old->attr_count * sizeof *attrs);
  attrs[old->attr_count] = td_string_attr("activation", activation);
  return td_apply(b, old->op->name, inputs, TD_MAX(old->input_count, index + 1), attrs,
                  old->attr_count + (activation != NULL));
}

/* Whether x has one element for each index along an axis of result, and repeats along the rest. */
static bool lies_along(const td_builder *b, td_symbol x, td_symbol result, int axis) {
  const td_shape *own = td_shape_of(b, x), *shape = td_shape_of(b, result);
  int own_axis = axis - (shape->rank - own->rank);
  return axis >= 0 && own_axis >= 0 && own->extents[own_axis] == shape->extents[axis] &&
         td_count_of(b, x) == shape->extents[axis] && td_dtype_of(b, x) == td_dtype_of(b, result);
}

static td_symbol flat(td_builder *b, td_symbol x) { return TD_RESHAPE(b, x, td_count_of(b, x)); }

static bool is_open_product(const td_builder *b, td_symbol x) {
  return (td_is(b, x, TD_OP_matmul) || td_is(b, x, TD_OP_conv)) && td_is_used_once(b, x) &&
         td_definition_of(b, x)->signature->settings.choice == TD_ACTIVATION_NONE;
}

static td_symbol add_to_product(td_builder *b, td_symbol product, td_symbol term) {
  if (!is_open_product(b, product)) return TD_NO_SYMBOL;
  int axis = td_is(b, product, TD_OP_conv) ? 1 : td_rank_of(b, product) - 1;
  if (!td_operand_of(b, product, BIAS) && td_rank_of(b, td_operand_of(b, product, WEIGHT)) > 1 &&
      lies_along(b, term, product, axis))
    return with_input(b, product, BIAS, flat(b, term), NULL);
  /* One that is broadcast would first have to be written out. */
  if (td_operand_of(b, product, RESIDUAL) || !td_same_type(b, term, product) ||
      !td_rank_of(b, term))
    return TD_NO_SYMBOL;
  return with_input(b, product, RESIDUAL, term, NULL);
}

static bool is_norm(const td_builder *b, td_symbol x) {
  return td_is(b, x, TD_OP_layer_norm) || td_is(b, x, TD_OP_rms_norm);
}

static size_t residual_of_norm(const td_builder *b, td_symbol norm) {
  return td_is(b, norm, TD_OP_layer_norm) ? RESIDUAL : BIAS;
}

static td_symbol give_to_norm(td_builder *b, td_symbol norm, size_t input, td_symbol vector) {
  if (!is_norm(b, norm) || !td_is_used_once(b, norm) ||
      !lies_along(b, vector, norm, td_rank_of(b, norm) - 1) || input == residual_of_norm(b, norm))
    return TD_NO_SYMBOL;
  for (size_t i = input; i < residual_of_norm(b, norm); i++)
    if (td_operand_of(b, norm, i)) return TD_NO_SYMBOL;
  return with_input(b, norm, input, flat(b, vector), NULL);
}

static td_symbol take_in_sum(td_builder *b, td_symbol norm) {
  td_symbol sum = td_operand_of(b, norm, 0);
  td_symbol x = td_inside(b, sum, TD_OP_add), y = td_operand_of(b, sum, 1);
  size_t residual = residual_of_norm(b, norm);
  if (!x || !td_is_used_once(b, sum) || td_operand_of(b, norm, residual) ||
      !td_same_type(b, x, norm) || !td_same_type(b, y, norm))
    return TD_NO_SYMBOL;
  /* In one step, since the norm of a constant x alone would be computed at once. */
  td_symbol inputs[] = {x, td_operand_of(b, norm, WEIGHT), td_operand_of(b, norm, BIAS), y};
  inputs[residual] = y;
  return td_apply_like(b, norm, inputs, residual + 1);
}

/* A Gemm has its rows merged and then split again. Splitting them first lets what follows in. */
static td_symbol reshape_first(td_builder *b, td_symbol root) {
  td_symbol product = td_operand_of(b, root, 0), rows = td_inside(b, product, TD_OP_matmul);
  td_shape shape = *td_shape_of(b, root);
  if (!rows || !is_open_product(b, product) || td_operand_of(b, product, RESIDUAL) || !shape.rank ||
      td_rank_of(b, td_operand_of(b, product, WEIGHT)) != 2 ||
      td_extent_of(b, product, -1) != shape.extents[shape.rank - 1])
    return TD_NO_SYMBOL;
  shape.extents[shape.rank - 1] = td_extent_of(b, rows, -1);
  return with_input(b, product, 0, td_reshape_to(b, rows, &shape), NULL);
}

td_symbol td_rewrite_epilogue(td_builder *b, td_symbol root) {
  const td_op *op = td_definition_of(b, root)->op;
  td_symbol found = TD_NO_SYMBOL;
  if (is_norm(b, root)) return take_in_sum(b, root);
  if (op->id == TD_OP_reshape) return reshape_first(b, root);
  for (size_t i = 0; i < 2 && !found; i++) {
    td_symbol x = td_operand_of(b, root, i), other = td_operand_of(b, root, !i);
    if (!td_same_type(b, x, root)) continue;
    switch (op->id) {
      case TD_OP_add:
        found = is_norm(b, x) ? give_to_norm(b, x, BIAS, other) : add_to_product(b, x, other);
        break;
      case TD_OP_mul: found = give_to_norm(b, x, WEIGHT, other); break;
      case TD_OP_relu:
      case TD_OP_gelu:
      case TD_OP_gelu_erf:
      case TD_OP_silu:
        if (is_open_product(b, x)) found = with_input(b, x, 0, td_operand_of(b, x, 0), op->name);
        break;
      default: break;
    }
  }
  return found;
}
