/* Compute.Copy */
#include <string.h>

#include "server/api/resident.h"
#include "server/engine/transfer.h"

typedef struct {
  td_caller caller;
  td_rpc *rpc;
  const td_compute *compute;
  const Tensord__V1__CopyRequest *request;
  td_session *pin;
  td_resident source, result;
  td_task task;
  td_transfer transfer;
  atomic_bool cancelled;
} copy_state;

static void conclude(copy_state *copy, td_status status, const td_error *failure) {
  td_tensor_store *store = copy->compute->store;
  const Tensord__V1__CopyRequest *request = copy->request;
  td_ref ref = td_ref_read(request->keep ? request->keep : request->tensor);
  td_error err;
  if (status != TD_OK)
    err = *failure;
  else if (request->keep)
    status = td_store_publish(store, &copy->caller, &ref, &copy->result, 1, &err);
  else if (copy->result.memory != copy->source.memory)
    status = td_store_relocate(store, &copy->caller, ref, &copy->source, &copy->result, &err);
  td_buffer_release(copy->source.buffer);
  td_buffer_release(copy->result.buffer);
  td_session_unpin(store, copy->pin);
  td_resident_reply(copy->rpc, status, &err, ref, &copy->result);
}

static void copied(td_transfer *transfer, td_status status, const td_error *err) {
  conclude(TD_CONTAINER_OF(transfer, copy_state, transfer), status, err);
}

static void start_transfer(td_task *task) {
  copy_state *copy = TD_CONTAINER_OF(task, copy_state, task);
  td_engine *engine = copy->compute->engine;
  td_resident *result = &copy->result;
  size_t bytes = td_type_bytes(&result->type);
  td_error err;
  td_status status =
      td_engine_alloc(engine, copy->caller.tenant, result->memory, bytes, &result->buffer, &err);
  if (status != TD_OK) {
    td_error_prefix(&err, "%s", td_format_type(&result->type).text);
    conclude(copy, status, &err);
    return;
  }
  copy->transfer = (td_transfer){engine,
                                 copy->caller.tenant,
                                 .to = {result->buffer, result->memory, 0},
                                 .from = {copy->source.buffer, copy->source.memory, 0},
                                 .bytes = bytes,
                                 .cancelled = &copy->cancelled,
                                 .done = copied};
  td_transfer_submit(&copy->transfer);
}

static td_status prepare(copy_state *copy, td_error *err) {
  const td_compute *compute = copy->compute;
  const Tensord__V1__CopyRequest *request = copy->request;
  td_ref keep = td_ref_read(request->keep);
  TD_TRY(td_store_check_vacant(compute->store, &copy->caller, &keep, request->keep != NULL, err));
  TD_TRY(td_resident_acquire(compute, &copy->caller, request->tensor, &copy->source, err));
  copy->result = (td_resident){copy->source.type, NULL, copy->source.memory};
  const char *device = request->device;
  bool stays = !*device || !strcmp(device, "auto") ||
               (!strcmp(device, "cuda") && copy->source.memory != TD_HOST_MEMORY);
  return stays ? TD_OK : td_engine_find_memory(compute->engine, device, &copy->result.memory, err);
}

static void request(td_rpc *rpc, const ProtobufCMessage *message) {
  copy_state *copy = td_rpc_state(rpc);
  copy->rpc = rpc;
  copy->compute = td_rpc_context(rpc);
  copy->request = (const Tensord__V1__CopyRequest *)message;
  td_error err;
  td_status status = prepare(copy, &err);
  if (status == TD_OK && copy->result.memory != copy->source.memory) {
    copy->pin = td_session_pin(copy->compute->store, &copy->caller);
    copy->task.run = start_transfer;
    td_engine_post(copy->compute->engine, &copy->task);
    return;
  }
  if (copy->source.buffer) copy->result.buffer = td_buffer_retain(copy->source.buffer);
  conclude(copy, status, &err);
}

static void cancelled(td_rpc *rpc) { ((copy_state *)td_rpc_state(rpc))->cancelled = true; }

void td_compute_serve_copy(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method = td_caller_method("/tensord.v1.Compute/Copy",
                                          &tensord__v1__copy_request__descriptor, request, compute);
  method.state_bytes = sizeof(copy_state);
  method.counts = &compute->calls;
  method.passive = false;
  method.cancelled = cancelled;
  td_rpc_server_add(server, &method);
}
