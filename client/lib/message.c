/* Turns a request and its options into the message for one call. */
#include <string.h>

#include "client/lib/options.h"
#include "client/lib/request.h"

static bool split_contracts(char *text, td_arena *arena, Tensord__V1__RunRequest *run) {
  run->require = TD_ARENA_NEW(arena, char *, (strlen(text) + 1) / 2);
  if (!run->require) return false;
  for (char *name; (name = strsep(&text, ", "));)
    if (*name) run->require[run->n_require++] = name;
  return true;
}

static uint32_t number_of(const Tensord__V1__RunRequest *run, tensord_value value) {
  if (value == TENSORD_NO_VALUE) return value;
  return value < TD_FIRST_NODE_VALUE ? value - 1
                                     : value - TD_FIRST_NODE_VALUE + (uint32_t)run->n_inputs;
}

static bool number_nodes(Tensord__V1__RunRequest *run, bool is_op, td_arena *arena) {
  Tensord__V1__Node **list = TD_ARENA_NEW(arena, Tensord__V1__Node *, run->n_nodes);
  Tensord__V1__Node *nodes = TD_ARENA_NEW(arena, Tensord__V1__Node, run->n_nodes);
  if (!list || !nodes) return false;
  for (size_t i = 0; i < run->n_nodes; i++) {
    const Tensord__V1__Node *given = run->nodes[i];
    Tensord__V1__Node *node = list[i] = &nodes[i];
    *node = *given;
    if (is_op) node->n_inputs = run->n_inputs;
    if (!(node->inputs = TD_ARENA_NEW(arena, uint32_t, node->n_inputs))) return false;
    for (uint32_t k = 0; k < node->n_inputs; k++)
      node->inputs[k] = is_op ? k : number_of(run, given->inputs[k]);
  }
  run->nodes = list;
  return true;
}

static bool number_outputs(Tensord__V1__RunRequest *run, td_arena *arena) {
  Tensord__V1__Output **list = TD_ARENA_NEW(arena, Tensord__V1__Output *, run->n_outputs);
  Tensord__V1__Output *outputs = TD_ARENA_NEW(arena, Tensord__V1__Output, run->n_outputs);
  if (!list || !outputs) return false;
  for (size_t i = 0; i < run->n_outputs; i++) {
    outputs[i] = *run->outputs[i];
    outputs[i].value = number_of(run, outputs[i].value);
    list[i] = &outputs[i];
  }
  run->outputs = list;
  return true;
}

static ProtobufCMessage *as_run(Tensord__V1__RunRequest run, bool is_op, td_arena *arena) {
  Tensord__V1__RunRequest *message = TD_ARENA_NEW(arena, Tensord__V1__RunRequest, 1);
  if (!message || !number_nodes(&run, is_op, arena) || !number_outputs(&run, arena)) return NULL;
  *message = run;
  return &message->base;
}

static ProtobufCMessage *as_call(const Tensord__V1__RunRequest *run, td_arena *arena) {
  Tensord__V1__CallRequest *call = TD_ARENA_NEW(arena, Tensord__V1__CallRequest, 1);
  if (!call) return NULL;
  const Tensord__V1__Node *node = run->nodes[0];
  *call = (Tensord__V1__CallRequest)TENSORD__V1__CALL_REQUEST__INIT;
  call->op = node->op;
  call->inputs = run->inputs;
  call->n_inputs = run->n_inputs;
  /* An entry is packed by its own descriptor, and the two maps are alike on the wire. */
  call->attrs = (Tensord__V1__CallRequest__AttrsEntry **)node->attrs;
  call->n_attrs = node->n_attrs;
  call->device = run->device;
  call->dry_run = run->dry_run;
  call->require = run->require;
  call->n_require = run->n_require;
  call->keep = run->outputs[0]->keep;
  return &call->base;
}

/* To pass over what a model cannot take would do something else than was asked. */
static td_status as_inference(const tensord_request *request, const tensord_call_options *options,
                              bool may_be_call, td_arena *arena, ProtobufCMessage **out_message,
                              td_error *err) {
  const Tensord__V1__RunRequest *program = &request->program;
  if (!may_be_call) return td_fail(err, TD_INVALID_ARGUMENT, "a stream cannot call a model");
  if (program->n_inputs || program->n_nodes || program->n_free)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "a request for a model takes only named tensors and named outputs");
  if ((options->device && *options->device) || (options->require && *options->require) ||
      options->flags & (TENSORD_CALL_DRY_RUN | TENSORD_CALL_UNFUSED))
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "a call of a model takes a timeout, and no device, contract or flag");
  Inference__ModelInferRequest *message = TD_ARENA_NEW(arena, Inference__ModelInferRequest, 1);
  if (!message) return td_out_of_memory(err, sizeof *message);
  *message = *request->inference;
  *out_message = &message->base;
  return TD_OK;
}

td_status td_request_message(const tensord_request *request, const tensord_call_options *options,
                             bool may_be_call, td_arena *arena, ProtobufCMessage **out_message,
                             td_error *err) {
  if (!request) return td_out_of_memory(err, sizeof *request);
  if (request->status != TD_OK) {
    *err = request->err;
    return request->status;
  }
  if (request->inference)
    return as_inference(request, options, may_be_call, arena, out_message, err);
  tensord_call_options own = *options;
  TD_TRY(td_own_call_options(&own, arena, err));
  Tensord__V1__RunRequest run = request->program;
  run.dry_run = (own.flags & TENSORD_CALL_DRY_RUN) != 0;
  run.unfused = (own.flags & TENSORD_CALL_UNFUSED) != 0;
  if (own.device) run.device = (char *)own.device;
  if (own.require && !split_contracts((char *)own.require, arena, &run))
    return td_out_of_memory(err, strlen(own.require));
  bool is_call = may_be_call && request->is_op && !run.unfused && !run.n_free;
  *out_message = is_call ? as_call(&run, arena) : as_run(run, request->is_op, arena);
  return *out_message ? TD_OK : td_out_of_memory(err, run.n_nodes * sizeof **run.nodes);
}
