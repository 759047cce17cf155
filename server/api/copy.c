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
  td_ref ref; /* Of the result. */
  td_resident source, result;
  td_change change;
  td_task task;
  td_transfer transfer;
  atomic_bool cancelled;
} copy_state;

static void reply(td_change *change, td_status status, const td_error *err) {
  copy_state *copy = TD_CONTAINER_OF(change, copy_state, change);
  td_buffer_release(copy->source.buffer);
  td_buffer_release(copy->result.buffer);
  td_session_unpin(copy->compute->store, copy->pin);
  td_resident_reply(copy->rpc, status, err, copy->ref, &copy->result);
}

static void conclude(copy_state *copy, td_status status, const td_error *failure) {
  td_tensor_store *store = copy->compute->store;
  copy->change = (td_change){
      &copy->caller, &copy->ref, &copy->result, 1, .cancelled = &copy->cancelled, .done = reply};
  if (status != TD_OK) {
    reply(&copy->change, status, failure);
  } else if (copy->request->keep) {
    td_change_make(store, copy->compute->durable, &copy->change);
  } else {
    td_error err;
    if (copy->result.memory != copy->source.memory)
      status =
          td_store_relocate(store, &copy->caller, copy->ref, &copy->source, &copy->result, &err);
    reply(&copy->change, status, &err);
  }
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
  copy->ref = request->keep ? keep : td_ref_read(request->tensor);
  TD_TRY(td_store_check_vacant(compute->store, &copy->caller, &keep, request->keep != NULL, err));
  TD_TRY(td_resident_acquire(compute, &copy->caller, request->tensor, &copy->source, err));
  copy->result = (td_resident){copy->source.type, .memory = copy->source.memory};
  const char *device = request->device;
  bool stays = !*device || !strcmp(device, "auto") ||
               (!strcmp(device, "cuda") && copy->source.memory != TD_HOST_MEMORY);
  if (!stays && !request->keep)
    TD_TRY(td_store_check_own(compute->store, &copy->caller, copy->ref, err));
  if (!stays) TD_TRY(td_engine_find_memory(compute->engine, device, &copy->result.memory, err));
  TD_TRY(td_resident_qualify(compute, &copy->caller, keep, request->durable, request->shared,
                             &copy->result, err));
  if (request->keep) return TD_OK;
  copy->result.shared = copy->source.shared;
  copy->result.disk_bytes = copy->source.disk_bytes;
  return TD_OK;
}

/* A name outlasts whatever the owner does, so only a handle may borrow another tenant's memory. */
static bool needs_own_memory(const copy_state *copy) {
  return copy->result.memory != copy->source.memory ||
         (copy->source.borrowed && copy->request->keep && *copy->ref.name);
}

static void request(td_rpc *rpc, const ProtobufCMessage *message) {
  copy_state *copy = td_rpc_state(rpc);
  copy->rpc = rpc;
  copy->compute = td_rpc_context(rpc);
  copy->request = (const Tensord__V1__CopyRequest *)message;
  td_error err;
  td_status status = prepare(copy, &err);
  if (status == TD_OK && needs_own_memory(copy)) {
    copy->pin = td_session_pin(copy->compute->store, &copy->caller);
    copy->task.run = start_transfer;
    td_engine_post(copy->compute->engine, copy->caller.tenant, &copy->task);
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
