#include "server/api/request.h"

#include <string.h>

#include "kernels/base/text.h"
#include "kernels/ops/registry.h"
#include "server/api/message.h"
#include "server/api/tensor.h"

/* Far more than any op takes, so that the registry can name the op's own arity. */
enum { MAX_OPERANDS = 1024 };

const td_wire_rules td_call_rules = {.max_small_bytes = 2 * TD_MIB, .max_items = TD_MAX_VALUES};
const td_wire_rules td_small_program_rules = {.max_small_bytes = 16 * TD_KIB,
                                              .max_items = TD_MAX_NODES};
const td_wire_rules td_program_rules = {.max_small_bytes = 32 * TD_MIB, .max_items = TD_MAX_NODES};
_Static_assert((int)TD_MAX_NODES == (int)TD_MAX_VALUES, "one bound on items serves for both");

td_status td_call_as_run(const Tensord__V1__CallRequest *call, td_arena *arena,
                         const Tensord__V1__RunRequest **out_run, td_error *err) {
  Tensord__V1__RunRequest *run = TD_ARENA_NEW(arena, Tensord__V1__RunRequest, 1);
  Tensord__V1__Node **nodes = td_new_messages(arena, &tensord__v1__node__descriptor, 1);
  Tensord__V1__Output **outputs = td_new_messages(arena, &tensord__v1__output__descriptor, 1);
  Tensord__V1__Node__AttrsEntry **attrs =
      td_new_messages(arena, &tensord__v1__node__attrs_entry__descriptor, call->n_attrs);
  uint32_t *ids = TD_ARENA_NEW(arena, uint32_t, call->n_inputs);
  if (!run || !nodes || !outputs || !attrs || !ids)
    return td_out_of_memory(err, call->n_attrs * sizeof **attrs);

  for (uint32_t i = 0; i < call->n_inputs; i++) ids[i] = i;
  for (size_t i = 0; i < call->n_attrs; i++) {
    attrs[i]->key = call->attrs[i]->key;
    attrs[i]->value = call->attrs[i]->value;
  }
  nodes[0]->op = call->op;
  nodes[0]->inputs = ids;
  nodes[0]->n_inputs = call->n_inputs;
  nodes[0]->attrs = attrs;
  nodes[0]->n_attrs = call->n_attrs;
  outputs[0]->value = (uint32_t)call->n_inputs;
  outputs[0]->keep = call->keep;
  outputs[0]->into = call->into;
  *run = (Tensord__V1__RunRequest){
      .base = PROTOBUF_C_MESSAGE_INIT(&tensord__v1__run_request__descriptor),
      .inputs = call->inputs,
      .n_inputs = call->n_inputs,
      .nodes = nodes,
      .n_nodes = 1,
      .outputs = outputs,
      .n_outputs = 1,
      .device = call->device,
      .dry_run = call->dry_run,
      .require = call->require,
      .n_require = call->n_require,
      .as_values = call->as_values};
  *out_run = run;
  return TD_OK;
}

static td_status read_scalar(const Tensord__V1__Scalar *in, td_scalar *out, td_error *err) {
  switch (in->value_case) {
    case TENSORD__V1__SCALAR__VALUE_BOOL_VALUE: *out = td_scalar_bool(in->bool_value); break;
    case TENSORD__V1__SCALAR__VALUE_INT_VALUE: *out = td_scalar_int(in->int_value); break;
    case TENSORD__V1__SCALAR__VALUE_UINT_VALUE: *out = td_scalar_uint(in->uint_value); break;
    case TENSORD__V1__SCALAR__VALUE_FLOAT_VALUE: *out = td_scalar_float(in->float_value); break;
    case TENSORD__V1__SCALAR__VALUE_COMPLEX_VALUE:
      *out = td_scalar_complex(in->complex_value->real, in->complex_value->imag);
      break;
    default: return td_fail(err, TD_INVALID_ARGUMENT, "a scalar has no value");
  }
  return TD_OK;
}

/* A few elements may fix a shape, so they are copied before anything looks at them. */
static td_status read_shared(td_request *request, const Tensord__V1__SharedBytes *in,
                             td_operand *out, td_binding *binding, td_error *err) {
  TD_TRY(
      td_shared_source(request->compute, request->caller, in, &out->type, &binding->buffer, err));
  if (td_shape_count(&out->type.shape) > TD_MAX_RANK) {
    binding->kind = TD_BOUND_SHARED;
    return TD_OK;
  }
  size_t bytes = td_type_bytes(&out->type);
  void *elements = td_arena_alloc(request->arena, bytes, 1);
  if (!elements) return td_out_of_memory(err, bytes);
  out->constant = bytes ? memcpy(elements, binding->buffer->data, bytes) : elements;
  return TD_OK;
}

static td_status read_operand(td_request *request, const Tensord__V1__Operand *in, td_operand *out,
                              td_binding *binding, td_error *err) {
  td_resident tensor;
  switch (in->value_case) {
    case TENSORD__V1__OPERAND__VALUE_TENSOR:
      TD_TRY(td_tensor_read(in->tensor, request->run->dry_run, request->arena, out, err));
      if (in->tensor->shared) return read_shared(request, in->tensor->shared, out, binding, err);
      if (in->tensor->data.len) binding->scattered = td_wire_bytes(&in->tensor->data);
      return TD_OK;
    case TENSORD__V1__OPERAND__VALUE_SCALAR:
      out->weak = true;
      return read_scalar(in->scalar, &out->scalar, err);
    case TENSORD__V1__OPERAND__VALUE_RESIDENT:
      TD_TRY(td_resident_acquire(request->compute, request->caller, in->resident, &tensor, err));
      out->type = tensor.type;
      *binding = (td_binding){TD_BOUND_RESIDENT, tensor.buffer, .memory = tensor.memory};
      return TD_OK;
    default: return td_fail(err, TD_INVALID_ARGUMENT, "it is neither a tensor nor a scalar");
  }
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

/* An unknown op is the first thing to mend, and only a known name is safe to print. */
static td_status blame_op(const char *name, td_status failure, td_error *err) {
  const td_op *op;
  TD_TRY(td_op_find(name, &op, err));
  td_error_prefix(err, "%s", name);
  return failure;
}

static td_status read_node(const Tensord__V1__Node *in, td_arena *arena, td_node *out,
                           td_error *err) {
  td_attr *attrs = in->n_attrs ? TD_ARENA_NEW(arena, td_attr, in->n_attrs) : NULL;
  if (in->n_attrs && !attrs) return td_out_of_memory(err, in->n_attrs * sizeof *attrs);
  *out = (td_node){in->op, in->inputs, in->n_inputs, attrs, in->n_attrs};
  if (in->n_inputs > MAX_OPERANDS || in->n_attrs > MAX_OPERANDS)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "got %zu inputs and %zu attributes, and the limit of each is %d", in->n_inputs,
                   in->n_attrs, MAX_OPERANDS);
  for (size_t i = 0; i < in->n_attrs; i++) {
    attrs[i].name = in->attrs[i]->key;
    td_status status = read_attribute(in->attrs[i]->value, arena, &attrs[i], err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "attribute %s", td_quote(attrs[i].name).text);
    return status;
  }
  return TD_OK;
}

static td_status read_nodes(td_request *request, td_error *err) {
  const Tensord__V1__RunRequest *run = request->run;
  td_node *nodes = TD_ARENA_NEW(request->arena, td_node, run->n_nodes);
  if (!nodes) return td_out_of_memory(err, run->n_nodes * sizeof *nodes);
  request->program.nodes = nodes;
  request->program.node_count = run->n_nodes;
  for (size_t i = 0; i < run->n_nodes; i++) {
    td_status status = read_node(run->nodes[i], request->arena, &nodes[i], err);
    if (status == TD_OK) continue;
    status = blame_op(run->nodes[i]->op, status, err);
    if (run->n_nodes > 1) td_error_prefix(err, "node %zu", i);
    return status;
  }
  return TD_OK;
}

static td_status read_outputs(td_request *request, td_error *err) {
  const Tensord__V1__RunRequest *run = request->run;
  td_value_id *ids = TD_ARENA_NEW(request->arena, td_value_id, run->n_outputs);
  request->keeps = TD_ARENA_NEW(request->arena, td_ref, run->n_outputs);
  if (!ids || !request->keeps) return td_out_of_memory(err, run->n_outputs * sizeof(td_ref));
  request->program.outputs = ids;
  request->program.output_count = run->n_outputs;
  for (size_t i = 0; i < run->n_outputs; i++) {
    const Tensord__V1__Output *output = run->outputs[i];
    ids[i] = output->value;
    if (output->keep && output->into)
      return td_fail(err, TD_INVALID_ARGUMENT,
                     "output %zu has both keep and into, and can go to only one place", i);
    if (output->keep) request->keeps[request->keep_count++] = td_ref_read(output->keep);
    td_binding *binding = &request->bindings[run->n_inputs + i];
    if (output->keep) binding->kind = TD_BOUND_RESIDENT;
    if (output->into) binding->kind = TD_BOUND_SHARED;
  }
  if (!request->keep_count) return TD_OK;
  return td_store_check_vacant(request->compute->store, request->caller, request->keeps,
                               request->keep_count, err);
}

static td_status read_inputs(td_request *request, td_error *err) {
  const Tensord__V1__RunRequest *run = request->run;
  td_program_input *inputs = TD_ARENA_NEW(request->arena, td_program_input, run->n_inputs);
  if (!inputs) return td_out_of_memory(err, run->n_inputs * sizeof *inputs);
  request->program.inputs = inputs;
  request->program.input_count = run->n_inputs;
  for (size_t i = 0; i < run->n_inputs; i++) {
    td_status status =
        read_operand(request, run->inputs[i], &inputs[i].operand, &request->bindings[i], err);
    if (status == TD_OK) continue;
    td_error_prefix(err, "input %zu", i + request->is_call);
    return status;
  }
  return TD_OK;
}

static td_status read_the_rest(td_request *request, td_error *err) {
  const Tensord__V1__RunRequest *run = request->run;
  size_t count = run->n_inputs + run->n_outputs;
  request->bindings = TD_ARENA_NEW(request->arena, td_binding, count);
  if (!request->bindings) return td_out_of_memory(err, count * sizeof(td_binding));
  TD_TRY(read_outputs(request, err));
  TD_TRY(read_inputs(request, err));
  request->program.unfused = run->unfused;
  for (size_t i = 0; i < run->n_require; i++) {
    td_contract contract;
    TD_TRY(td_contract_parse(run->require[i], &contract, err));
    request->program.require |= contract;
  }
  return TD_OK;
}

static bool uses_store(const Tensord__V1__RunRequest *run) {
  for (size_t i = 0; i < run->n_inputs; i++) {
    const Tensord__V1__Operand *input = run->inputs[i];
    if (input->value_case == TENSORD__V1__OPERAND__VALUE_RESIDENT ||
        (input->value_case == TENSORD__V1__OPERAND__VALUE_TENSOR && input->tensor->shared))
      return true;
  }
  for (size_t i = 0; i < run->n_outputs; i++)
    if (run->outputs[i]->keep || run->outputs[i]->into) return true;
  return run->n_free;
}

td_status td_request_translate(td_request *request, td_error *err) {
  if (request->caller->has_session && uses_store(request->run))
    request->session = td_session_pin(request->compute->store, request->caller);
  TD_TRY(read_nodes(request, err));
  td_status status = read_the_rest(request, err);
  if (status == TD_OK || !request->is_call) return status;
  return blame_op(request->run->nodes[0]->op, status, err);
}

void td_request_release(td_request *request) {
  size_t count = request->bindings ? request->run->n_inputs + request->run->n_outputs : 0;
  for (size_t i = 0; i < count; i++) td_buffer_release(request->bindings[i].buffer);
  request->bindings = NULL;
  if (request->session) td_session_unpin(request->compute->store, request->session);
  request->session = NULL;
}
