#include "kernels/program/lower.h"

#include <math.h>

#include "kernels/base/convert.h"
#include "kernels/ops/plugin.h"
#include "kernels/program/creation.h"
#include "kernels/program/simplify.h"

typedef struct {
  td_group_builder *builder;
  const td_graph *graph;
  const td_node *node;
  const td_signature *signature;
  const uint8_t *tensors;
} lowering;

/* Gives input i in the compute dtype. */
static uint8_t operand(const lowering *at, size_t i) {
  const td_signature *signature = at->signature;
  td_value_id id = at->node->inputs[i];
  if (at->graph->values[id].weak)
    return td_group_scalar(at->builder, signature->compute_dtype,
                           (td_scalar_source){TD_SCALAR_INPUT, .index = (uint32_t)i});
  uint8_t value = at->tensors[i];
  if (!td_converts_losslessly(signature->operand_dtype, at->graph->values[id].type.dtype))
    value = td_group_cast(at->builder, value, signature->operand_dtype);
  return td_group_cast(at->builder, value, signature->compute_dtype);
}

static bool has_weak_input(const lowering *at) {
  for (size_t i = 0; i < at->node->input_count; i++)
    if (at->graph->values[at->node->inputs[i]].weak) return true;
  return false;
}

/* NULL if the row is a single instruction here. */
static const td_term *recipe_of(const lowering *at, const td_op *op) {
  if (td_is_complex(at->signature->compute_dtype) && op->complex_recipe) return op->complex_recipe;
  if (!td_is_integer(at->signature->compute_dtype)) return op->recipe;
  if (op->clamped_recipe && has_weak_input(at)) return op->clamped_recipe;
  return op->integer_recipe ? op->integer_recipe : op->recipe;
}

/* Applies an elementwise row of any form to values in the compute dtype. */
static uint8_t apply(const lowering *at, const td_op *op, const uint8_t *args) {
  const td_term *term = recipe_of(at, op);
  if (!term) return td_group_apply(at->builder, op, args);
  td_dtype dtype = at->signature->compute_dtype;
  uint8_t stack[TD_GROUP_MAX_INSTRS] = {0};
  int depth = 0;
  for (; term->kind != TD_TERM_END; term++) {
    uint8_t value;
    if (term->kind == TD_TERM_INPUT) {
      value = args[term->index];
    } else if (term->kind == TD_TERM_ATTR) {
      value = td_group_scalar(at->builder, dtype,
                              (td_scalar_source){TD_SCALAR_ATTR, .index = (uint32_t)term->index});
    } else {
      const td_op *part = &td_ops[term->index];
      TD_ASSERT(part->arity > 0 && depth >= part->arity);
      depth -= part->arity;
      value = td_group_apply(at->builder, part, &stack[depth]);
    }
    stack[depth++] = value;
  }
  TD_ASSERT(depth == 1);
  return stack[0];
}

static uint8_t lower_elementwise(const lowering *at, const td_op *op) {
  uint8_t args[TD_MAX_OP_INPUTS] = {0};
  for (size_t i = 0; i < at->node->input_count; i++) args[i] = operand(at, i);
  for (int i = (int)at->node->input_count; td_as_plugin(op) && i < op->arity; i++)
    args[i] = td_group_scalar(
        at->builder, at->signature->compute_dtype,
        (td_scalar_source){TD_SCALAR_ATTR, .index = (uint32_t)(i - at->node->input_count)});
  /* Its step is the one thing that the working dtype cannot stand in for. */
  td_dtype dtype = at->signature->result.dtype;
  if (op->id == TD_OP_nextafter && dtype != td_working_dtype(dtype))
    op = &td_ops[dtype == TD_F16 ? TD_OP_nextafter_f16 : TD_OP_nextafter_bf16];
  return apply(at, op, args);
}

static uint8_t lower_reduction(const lowering *at, const td_op *op, int64_t count) {
  const td_signature *signature = at->signature;
  /* Backends reduce two elements or more, so fewer become elementwise groups. */
  if (td_reduces_to_constant(op, count))
    return td_group_constant(
        at->builder, signature->result.dtype,
        op->averages ? td_scalar_complex(NAN, NAN) : td_scalar_int(op->over_nothing));
  uint8_t value = operand(at, 0);
  if (count == 1) return value;

  value = td_group_reduce(at->builder, op, value);
  if (!op->averages) return value;
  td_dtype dtype = signature->compute_dtype;
  uint8_t args[TD_MAX_OP_INPUTS] = {value,
                                    td_group_constant(at->builder, dtype, td_scalar_int(count))};
  return apply(at, &td_ops[td_is_floating(dtype) ? TD_OP_div : TD_OP_floor_div], args);
}

const td_shape *td_node_domain(const td_graph *graph, size_t node, uint32_t *out_reduced_axes) {
  const td_typed_node *typed = &graph->nodes[node];
  *out_reduced_axes = 0;
  if (typed->op->kind == TD_OP_ELEMENTWISE || typed->reads[0] == TD_NO_VALUE)
    return &typed->signature.result.shape;
  if (td_reduced_count(graph, node) > 1) *out_reduced_axes = typed->signature.reduced_axes;
  return &graph->values[typed->reads[0]].type.shape;
}

uint8_t td_lower_node(td_group_builder *builder, const td_graph *graph, size_t node,
                      const uint8_t *tensors) {
  const td_typed_node *typed = &graph->nodes[node];
  lowering at = {builder, graph, &graph->program->nodes[node], &typed->signature, tensors};
  builder->node = (uint32_t)node;
  uint8_t value;
  if (typed->op->kind == TD_OP_REDUCTION)
    value = lower_reduction(&at, typed->op, td_reduced_count(graph, node));
  else if (typed->op->kind == TD_OP_VIEW)
    value = typed->reads[0] == TD_NO_VALUE ? operand(&at, 0) : tensors[0];
  else if (typed->op->form == TD_FORM_CREATION)
    value = td_lower_creation(builder, typed);
  else
    value = lower_elementwise(&at, typed->op);
  return td_group_cast(builder, value, typed->signature.result.dtype);
}
