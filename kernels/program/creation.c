#include "kernels/program/creation.h"

#include <math.h>

#include "kernels/ops/registry.h"

static uint8_t input(td_group_builder *builder, td_dtype dtype, uint32_t index) {
  return td_group_scalar(builder, dtype, (td_scalar_source){TD_SCALAR_INPUT, .index = index});
}

static uint8_t word(td_group_builder *builder, uint64_t value) {
  return td_group_constant(builder, TD_U64, td_scalar_uint(value));
}

/* Signed integers convert faster, and narrow ones in vectors. */
static uint8_t to_float(td_group_builder *builder, uint8_t whole, int bits, td_dtype dtype) {
  return td_group_cast(builder, td_group_cast(builder, whole, bits < 32 ? TD_I32 : TD_I64), dtype);
}

/* factor * whole / 2^bits. */
static uint8_t scaled(td_group_builder *builder, uint8_t whole, int bits, double factor,
                      td_dtype dtype) {
  uint8_t value = to_float(builder, whole, bits, dtype);
  return TD_GROUP_APPLY(builder, mul, value,
                        td_group_constant(builder, dtype, td_scalar_float(ldexp(factor, -bits))));
}

static uint8_t top_bits(td_group_builder *builder, uint8_t value, int bits) {
  return TD_GROUP_APPLY(builder, bitwise_right_shift, value, word(builder, 64 - (uint64_t)bits));
}

static uint8_t progression(td_group_builder *builder, td_dtype dtype) {
  uint8_t steps = td_group_position(builder);
  if (td_is_float(dtype)) steps = to_float(builder, steps, 63, dtype);
  uint8_t distance = TD_GROUP_APPLY(builder, mul, steps, input(builder, dtype, 1));
  return TD_GROUP_APPLY(builder, add, distance, input(builder, dtype, 0));
}

typedef struct {
  td_group_builder *builder;
  uint8_t args[TD_MAX_ARITY];
} generator;

static uint8_t draw(const generator *from, td_op_id half) {
  return td_group_apply(from->builder, &td_ops[half], from->args);
}

static uint8_t uniform(const generator *from, const td_signature *signature) {
  int bits = td_dtypes[signature->result.dtype].digits;
  uint8_t whole = top_bits(from->builder, draw(from, TD_OP_philox_low), bits);
  return scaled(from->builder, whole, bits, 1, signature->compute_dtype);
}

/* Box and Muller's. In f32, half a block has enough bits for both the radius and the angle. */
static uint8_t normal(const generator *from, td_dtype dtype) {
  td_group_builder *builder = from->builder;
  int angle_bits = td_dtypes[dtype].digits;
  int radius_bits = dtype == TD_F64 ? angle_bits : 64 - angle_bits;
  uint8_t low = draw(from, TD_OP_philox_low);
  uint8_t turn = dtype == TD_F64 ? top_bits(builder, draw(from, TD_OP_philox_high), angle_bits)
                                 : TD_GROUP_APPLY(builder, bitwise_and, low,
                                                  word(builder, (1u << angle_bits) - 1));
  uint8_t cosine = TD_GROUP_APPLY(builder, cos, scaled(builder, turn, angle_bits, 2 * M_PI, dtype));

  uint8_t whole = top_bits(builder, low, radius_bits);
  whole = TD_GROUP_APPLY(builder, add, whole, word(builder, 1));
  uint8_t logarithm = TD_GROUP_APPLY(builder, log, scaled(builder, whole, radius_bits, 1, dtype));
  uint8_t square =
      TD_GROUP_APPLY(builder, mul, logarithm, td_group_constant(builder, dtype, td_scalar_int(-2)));
  return TD_GROUP_APPLY(builder, mul, TD_GROUP_APPLY(builder, sqrt, square), cosine);
}

static uint8_t integers(const generator *from) {
  td_group_builder *builder = from->builder;
  uint8_t upper = draw(from, TD_OP_philox_low), lower = draw(from, TD_OP_philox_high);
  uint8_t share = TD_GROUP_APPLY(builder, share_of_span, upper, lower, input(builder, TD_U64, 3));
  return TD_GROUP_APPLY(builder, add, share, input(builder, TD_U64, 2));
}

uint8_t td_lower_creation(td_group_builder *builder, const td_typed_node *node) {
  const td_signature *signature = &node->signature;
  if (node->op->id == TD_OP_arange) return progression(builder, signature->compute_dtype);
  generator from = {.builder = builder};
  for (uint32_t i = 0; i < 2; i++) from.args[i] = input(builder, TD_U64, i);
  from.args[2] = td_group_position(builder);
  if (node->op->id == TD_OP_random_uniform) return uniform(&from, signature);
  if (node->op->id == TD_OP_random_normal) return normal(&from, signature->compute_dtype);
  return integers(&from);
}
