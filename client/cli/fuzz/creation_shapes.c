/* The shape rules of the ops that read no tensor, turned round. */
#include "client/cli/fuzz/shapes.h"

static bool count(td_shape_draw *draw) {
  if (draw->result->rank != 1) return false;
  td_step_set(draw->step, (td_attr){"count", .scalar = td_scalar_int(draw->result->extents[0])});
  return true;
}

/* Few drawn numbers would do as seeds, or as bounds. */
static bool shape(td_shape_draw *draw) {
  td_step_set_list(draw->step, "shape", draw->result->extents, draw->result->rank);
  for (size_t i = 0; i < draw->step->input_count; i++) {
    td_scalar *number = &draw->operands[i].operand.scalar;
    if (i < 2) {
      number->u = td_roll(draw->dice);
      number->u >>= td_below(draw->dice, 2) * 62;
      number->kind = number->u > INT64_MAX ? TD_KIND_UNSIGNED : TD_KIND_SIGNED;
    } else if (td_chance(draw->dice, 30)) {
      *number = td_scalar_int(i == 3);
    }
  }
  return true;
}

const td_named_inverse td_creation_inverses[] = {{"count", count}, {"shape", shape}, {0}};
