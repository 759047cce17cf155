#include "kernels/program/validate.h"

#include <inttypes.h>

#include "kernels/ops/registry.h"
#include "kernels/program/simplify.h"

static td_status check_contracts(unsigned required, const td_signature *signature, td_error *err) {
  unsigned missing = required & ~signature->contracts.given;
  if (!missing) return TD_OK;
  return td_refuse(
      err, CONTRACT, "the request requires %s, which is not given %s %s",
      td_contract_name((td_contract)missing),
      td_is_floating(signature->result.dtype) ? "for a result in" : "for these inputs in",
      td_dtype_name(signature->result.dtype));
}

static bool is_in_panels(const td_program *program, td_value_id id) {
  return id < program->input_count && program->inputs[id].panel_width;
}

static td_status check_panels(const td_program *program, const td_node *node,
                              const td_typed_node *typed, td_error *err) {
  for (size_t i = 0; i < node->input_count; i++) {
    if (!is_in_panels(program, node->inputs[i])) continue;
    const td_program_input *input = &program->inputs[node->inputs[i]];
    const td_type *type = &input->operand.type;
    bool multiplies = typed->op->id == TD_OP_matmul
                          ? type->shape.rank == 2
                          : typed->op->id == TD_OP_conv && typed->signature.settings.groups == 1;
    if (i != 1 || !multiplies || type->dtype != TD_F32 || typed->signature.result.dtype != TD_F32 ||
        input->panel_width < 0 || input->strides)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "input %zu lies in panels, which only the f32 weights of matmul, with rank 2, "
                     "or of a conv with one group may",
                     i);
  }
  return TD_OK;
}

/* values holds the value_count values before this node. */
static td_status type_node(const td_program *program, const td_node *node, const td_operand *values,
                           size_t value_count, td_arena *arena, td_typed_node *typed,
                           td_error *err) {
  const td_operand *few[TD_MAX_OP_INPUTS] = {0}, **inputs = few;
  typed->reads = typed->few_reads;
  typed->read_count = TD_MAX_OP_INPUTS;
  /* With any more inputs than these the arity is refused before one of them is looked at. */
  if (typed->op->inputs->variadic && node->input_count > TD_MAX_OP_INPUTS &&
      node->input_count <= TD_MAX_VARIADIC) {
    typed->read_count = (uint32_t)node->input_count;
    typed->reads = TD_ARENA_NEW(arena, td_value_id, node->input_count);
    inputs = TD_ARENA_NEW(arena, const td_operand *, node->input_count);
    if (!typed->reads || !inputs) return td_out_of_memory(err, node->input_count * sizeof(void *));
  }
  bool has_panels = false;
  for (size_t i = 0; i < TD_MIN(node->input_count, typed->read_count); i++) {
    td_value_id id = node->inputs[i];
    if (id == TD_NO_VALUE) continue;
    if (id >= value_count)
      return td_fail(
          err, TD_INVALID_ARGUMENT,
          "input %zu is value %" PRIu32
          ", but only %zu values come before this node; a node cannot use itself or a later one",
          i, id, value_count);
    inputs[i] = &values[id];
    has_panels |= is_in_panels(program, id);
  }
  TD_TRY(td_op_resolve(typed->op, inputs, node->input_count, node->attrs, node->attr_count,
                       &typed->signature, err));
  if (has_panels) TD_TRY(check_panels(program, node, typed, err));
  return check_contracts(program->require, &typed->signature, err);
}

/* Plans are made for known shapes. */
static td_status check_known(const td_program *program, const td_node *node,
                             const td_typed_node *nodes, td_error *err) {
  for (size_t i = 0; i < node->input_count; i++) {
    size_t maker = node->inputs[i] - program->input_count;
    if (node->inputs[i] >= program->input_count && maker < (size_t)(node - program->nodes) &&
        nodes[maker].op->extent_bound)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "it reads the result of %s, whose shape depends on the data, so it can only "
                     "end a program; keep that result, and use it in the next request",
                     nodes[maker].op->name);
  }
  return TD_OK;
}

static td_status check_outputs(const td_program *program, const td_operand *values,
                               size_t value_count, td_error *err) {
  for (size_t i = 0; i < program->output_count; i++) {
    td_value_id id = program->outputs[i];
    if (id >= value_count)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "output %zu is value %" PRIu32 ", but the program has only %zu values", i, id,
                     value_count);
    if (is_in_panels(program, id))
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "output %zu is value %" PRIu32 ", which lies in panels", i, id);
    if (values[id].weak)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "output %zu is value %" PRIu32 ", a weak scalar, which has no dtype", i, id);
  }
  return TD_OK;
}

static td_status check_count(size_t count, const char *what, td_error *err) {
  if (count <= TD_MAX_NODES) return TD_OK;
  return td_refuse(err, TOO_LARGE, "the program has %zu %s, and the limit is %d", count, what,
                   TD_MAX_NODES);
}

td_status td_program_check_size(const td_program *program, td_error *err) {
  TD_TRY(check_count(program->node_count, "nodes", err));
  TD_TRY(check_count(program->input_count, "inputs", err));
  TD_TRY(check_count(program->output_count, "outputs", err));
  /* Each part of a concat is a step of its own, so the count of nodes does not bound a plan. */
  enum { MAX_USES = TD_MAX_NODES * TD_MAX_OP_INPUTS };
  size_t uses = 0;
  for (size_t i = 0; i < program->node_count; i++) uses += program->nodes[i].input_count;
  if (uses <= MAX_USES) return TD_OK;
  return td_refuse(err, TOO_LARGE,
                   "the program's nodes have %zu inputs in all, and the limit is %d", uses,
                   MAX_USES);
}

td_status td_program_validate(const td_program *program, td_arena *arena, td_graph *out_graph,
                              td_error *err) {
  TD_TRY(td_program_check_size(program, err));
  size_t capacity = program->input_count + program->node_count;
  td_operand *values = TD_ARENA_NEW(arena, td_operand, capacity);
  td_typed_node *nodes = TD_ARENA_NEW(arena, td_typed_node, program->node_count);
  if (!values || !nodes) return td_out_of_memory(err, capacity * sizeof *values);

  size_t count = 0;
  for (; count < program->input_count; count++) {
    const td_operand *given = &program->inputs[count].operand;
    if (!given->weak) {
      values[count] = *given;
      continue;
    }
    values[count].weak = true;
    values[count].scalar = given->scalar;
  }
  for (size_t i = 0; i < program->node_count; i++) {
    const td_node *node = &program->nodes[i];
    td_status status = td_op_find(node->op, &nodes[i].op, err);
    if (status == TD_OK) {
      if (i) status = check_known(program, node, nodes, err);
      if (status == TD_OK) status = type_node(program, node, values, count, arena, &nodes[i], err);
      if (status != TD_OK) td_error_prefix(err, "%s", node->op);
    }
    if (status != TD_OK) {
      if (program->node_count > 1) td_error_prefix(err, "node %zu", i);
      return status;
    }
    nodes[i].first_output = (td_value_id)count;
    values[count++].type = nodes[i].signature.result;
  }
  TD_TRY(check_outputs(program, values, count, err));
  *out_graph = (td_graph){program, nodes, values, count, program->outputs};
  return td_simplify(out_graph, nodes, arena, err);
}
