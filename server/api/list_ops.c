/* Compute.ListOps */
#include "kernels/ops/plugin.h"
#include "kernels/ops/resolve.h"
#include "server/api/compute.h"
#include "server/api/message.h"
#include "server/api/small_method.h"
#include "tensord/v1/compute.pb-c.h"

/* protobuf-c only reads the strings that it packs. */
static char *text(const char *string) { return (char *)(string ? string : ""); }

/* These return false when the arena is full. */

static bool describe_inputs(const td_op *op, td_arena *arena, Tensord__V1__Op *out) {
  while (op->inputs[out->n_inputs].name) out->n_inputs++;
  out->inputs = td_new_messages(arena, &tensord__v1__op_input__descriptor, out->n_inputs);
  for (size_t i = 0; out->inputs && i < out->n_inputs; i++) {
    out->inputs[i]->name = text(op->inputs[i].name);
    out->inputs[i]->description = text(op->inputs[i].description);
    out->inputs[i]->optional = op->inputs[i].optional;
    out->inputs[i]->variadic = op->inputs[i].variadic;
  }
  return out->inputs;
}

static bool describe_attrs(const td_op *op, td_arena *arena, Tensord__V1__Op *out) {
  if (!op->attrs) return true;
  while (op->attrs[out->n_attrs].name) out->n_attrs++;
  out->attrs = td_new_messages(arena, &tensord__v1__op_attribute__descriptor, out->n_attrs);
  for (size_t i = 0; out->attrs && i < out->n_attrs; i++) {
    out->attrs[i]->name = text(op->attrs[i].name);
    out->attrs[i]->description = text(op->attrs[i].description);
    out->attrs[i]->type = text(td_attr_type_name(op->attrs[i].type));
    out->attrs[i]->required = op->attrs[i].required;
    out->attrs[i]->default_value = text(op->attrs[i].default_text);
    const char *const *choices = op->attrs[i].choices;
    out->attrs[i]->choices = (char **)choices;
    while (choices && choices[out->attrs[i]->n_choices]) out->attrs[i]->n_choices++;
  }
  return out->attrs;
}

static bool describe_dtypes(const td_op *op, td_arena *arena, Tensord__V1__Op *out) {
  out->dtypes = td_new_messages(arena, &tensord__v1__op_dtype__descriptor, TD_DTYPE_COUNT);
  for (td_dtype dtype = 0; out->dtypes && dtype < TD_DTYPE_COUNT; dtype++) {
    td_dtype result;
    td_contracts contracts;
    if (!td_op_describe(op, dtype, &result, &contracts)) continue;
    Tensord__V1__OpDtype *entry = out->dtypes[out->n_dtypes++];
    entry->dtype = text(td_dtype_name(dtype));
    entry->result_dtype = text(td_dtype_name(result));
    entry->deterministic = !!(contracts.given & TD_CONTRACT_DETERMINISTIC);
    entry->exact = !!(contracts.given & TD_CONTRACT_EXACT);
    if (!(contracts.given & TD_CONTRACT_MAX_ULP)) continue;
    entry->error_bound_case = TENSORD__V1__OP_DTYPE__ERROR_BOUND_MAX_ULP;
    entry->max_ulp = contracts.max_ulp;
  }
  return out->dtypes;
}

static bool describe(const td_op *op, td_arena *arena, Tensord__V1__Op *out) {
  out->name = text(op->name);
  out->aliases = (char **)op->aliases;
  while (op->aliases && op->aliases[out->n_aliases]) out->n_aliases++;
  out->category = text(op->category);
  out->description = text(op->description);
  out->type_rule = text(td_op_type_rule_name(op));
  out->shape_rule = text(td_op_shape_rule_name(op));
  out->accuracy = text(op->accuracy);
  out->extent_bound = text(op->extent_bound);
  out->unknown_axes = (uint32_t *)&op->unknown_axis;
  out->n_unknown_axes = op->extent_bound != NULL;
  return describe_inputs(op, arena, out) && describe_attrs(op, arena, out) &&
         describe_dtypes(op, arena, out);
}

static td_status build_reply(const char *name, td_arena *arena, Tensord__V1__ListOpsReply *reply,
                             td_error *err) {
  const td_op *first = td_ops;
  int count = *name ? 1 : td_op_count();
  if (*name) TD_TRY(td_op_find(name, &first, err));
  reply->ops = td_new_messages(arena, &tensord__v1__op__descriptor, (size_t)count);
  bool fits = reply->ops;
  for (int i = 0; fits && i < count; i++) {
    const td_op *op = td_op_at(first->id + i);
    if (!op->internal) fits = describe(op, arena, reply->ops[reply->n_ops++]);
  }
  return fits ? TD_OK : td_out_of_memory(err, arena->taken);
}

static void list_ops(td_rpc *rpc, const ProtobufCMessage *request) {
  const char *name = ((const Tensord__V1__ListOpsRequest *)request)->name;
  Tensord__V1__ListOpsReply reply = TENSORD__V1__LIST_OPS_REPLY__INIT;
  td_error err;
  td_status status = build_reply(name, td_rpc_arena(rpc), &reply, &err);
  if (status == TD_OK)
    td_rpc_reply(rpc, &reply.base, NULL, 0);
  else
    td_rpc_finish(rpc, status, &err);
}

void td_compute_serve_list_ops(td_rpc_server *server) {
  td_rpc_method method = td_small_method(
      "/tensord.v1.Compute/ListOps", &tensord__v1__list_ops_request__descriptor, list_ops, NULL);
  td_rpc_server_add(server, &method);
}
