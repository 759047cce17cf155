#include "server/api/request.h"

#include "kernels/base/text.h"
#include "kernels/ops/registry.h"
#include "server/api/tensor.h"

/* Far more than any op takes, so that the registry can name the op's own arity. */
enum { MAX_OPERANDS = 1024 };

const td_wire_rules td_call_rules = {.max_small_bytes = 2 * TD_MIB, .max_items = TD_MAX_VALUES};

static td_status read_scalar(const Tensord__V1__Scalar *in, td_scalar *out, td_error *err) {
  switch (in->value_case) {
    case TENSORD__V1__SCALAR__VALUE_BOOL_VALUE: *out = td_scalar_bool(in->bool_value); break;
    case TENSORD__V1__SCALAR__VALUE_INT_VALUE: *out = td_scalar_int(in->int_value); break;
    case TENSORD__V1__SCALAR__VALUE_UINT_VALUE: *out = td_scalar_uint(in->uint_value); break;
    case TENSORD__V1__SCALAR__VALUE_FLOAT_VALUE: *out = td_scalar_float(in->float_value); break;
    default: return td_fail(err, TD_INVALID_ARGUMENT, "a scalar has no value");
  }
  return TD_OK;
}

static td_status read_operand(const Tensord__V1__Operand *in, bool may_be_bare, td_arena *arena,
                              td_operand *out, td_error *err) {
  if (in->value_case == TENSORD__V1__OPERAND__VALUE_TENSOR)
    return td_tensor_read(in->tensor, may_be_bare, arena, out, err);
  if (in->value_case != TENSORD__V1__OPERAND__VALUE_SCALAR)
    return td_fail(err, TD_INVALID_ARGUMENT, "it is neither a tensor nor a scalar");
  out->weak = true;
  return read_scalar(in->scalar, &out->scalar, err);
}

static td_status read_list(const Tensord__V1__ScalarList *in, td_arena *arena, td_attr *out,
                           td_error *err) {
  td_scalar *items = TD_ARENA_NEW(arena, td_scalar, in->n_items);
  if (!items) return td_out_of_memory(err, in->n_items * sizeof *items);
  for (size_t i = 0; i < in->n_items; i++) TD_TRY(read_scalar(in->items[i], &items[i], err));
  out->form = TD_VALUE_LIST;
  out->list = items;
  out->list_count = in->n_items;
  return TD_OK;
}

static td_status read_attribute(const Tensord__V1__Attribute *in, td_arena *arena, td_attr *out,
                                td_error *err) {
  out->form = TD_VALUE_SCALAR;
  switch (in ? in->value_case : TENSORD__V1__ATTRIBUTE__VALUE__NOT_SET) {
    case TENSORD__V1__ATTRIBUTE__VALUE_BOOL_VALUE:
      out->scalar = td_scalar_bool(in->bool_value);
      return TD_OK;
    case TENSORD__V1__ATTRIBUTE__VALUE_INT_VALUE:
      out->scalar = td_scalar_int(in->int_value);
      return TD_OK;
    case TENSORD__V1__ATTRIBUTE__VALUE_UINT_VALUE:
      out->scalar = td_scalar_uint(in->uint_value);
      return TD_OK;
    case TENSORD__V1__ATTRIBUTE__VALUE_FLOAT_VALUE:
      out->scalar = td_scalar_float(in->float_value);
      return TD_OK;
    case TENSORD__V1__ATTRIBUTE__VALUE_STRING_VALUE:
      out->form = TD_VALUE_STRING;
      out->string = in->string_value;
      return TD_OK;
    case TENSORD__V1__ATTRIBUTE__VALUE_LIST_VALUE:
      return read_list(in->list_value, arena, out, err);
    default: return td_fail(err, TD_INVALID_ARGUMENT, "it has no value");
  }
}

static td_status translate(const Tensord__V1__CallRequest *request, td_arena *arena,
                           td_program *program, td_error *err) {
  size_t count = request->n_inputs;
  if (count > MAX_OPERANDS || request->n_attrs > MAX_OPERANDS)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "got %zu inputs and %zu attributes, and the limit of each is %d", count,
                   request->n_attrs, MAX_OPERANDS);
  td_program_input *inputs = TD_ARENA_NEW(arena, td_program_input, count);
  td_value_id *ids = TD_ARENA_NEW(arena, td_value_id, count + 1);
  td_attr *attrs = TD_ARENA_NEW(arena, td_attr, request->n_attrs);
  td_node *node = TD_ARENA_NEW(arena, td_node, 1);
  if (!inputs || !ids || !attrs || !node) return td_out_of_memory(err, count * sizeof *inputs);
  for (size_t i = 0; i <= count; i++) ids[i] = (td_value_id)i;
  *node = (td_node){request->op, ids, count, attrs, request->n_attrs};
  *program = (td_program){inputs, count, node, 1, .outputs = &ids[count], .output_count = 1};

  for (size_t i = 0; i < count; i++) {
    td_status status =
        read_operand(request->inputs[i], request->dry_run, arena, &inputs[i].operand, err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "input %zu", i + 1);
    return status;
  }
  for (size_t i = 0; i < request->n_attrs; i++) {
    attrs[i].name = request->attrs[i]->key;
    td_status status = read_attribute(request->attrs[i]->value, arena, &attrs[i], err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "attribute %s", td_quote(attrs[i].name).text);
    return status;
  }
  for (size_t i = 0; i < request->n_require; i++) {
    td_contract contract;
    TD_TRY(td_contract_parse(request->require[i], &contract, err));
    program->require |= contract;
  }
  return TD_OK;
}

td_status td_request_to_program(const Tensord__V1__CallRequest *request, td_arena *arena,
                                td_program *out_program, td_error *err) {
  td_status status = translate(request, arena, out_program, err);
  if (status == TD_OK) return TD_OK;
  /* An unknown op is the first thing to mend, and only a known name is safe to print. */
  const td_op *op;
  TD_TRY(td_op_find(request->op, &op, err));
  td_error_prefix(err, "%s", request->op);
  return status;
}
