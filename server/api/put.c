/* Compute.Put */
#include <stdio.h>
#include <string.h>

#include "server/api/request.h"
#include "server/api/resident.h"
#include "server/api/tensor.h"
#include "server/engine/upload.h"

/* A network thread copies a message up to this size itself, while it is still in its cache. */
#define INLINE_COPY_BYTES (4 * TD_MIB)
#define ARENA_LIMIT (16 * TD_MIB)

typedef struct {
  td_rpc *rpc;
  const td_compute *compute;
  td_caller caller;
  td_watch watch;
  td_upload upload;

  /* From the first message. */
  bool has_header, has_memory;
  td_ref keep;
  char name[TD_MAX_NAME_BYTES + 1];
  td_resident tensor;
  td_hold records; /* So that an upload that has arrived is not refused for the lack of these. */
  size_t total, received;
  td_operand first;
  td_transfer from_shared;
  td_session *pin; /* While that runs. */
  td_change change;
  atomic_bool cancelled;

  /* The message at hand. */
  td_rpc_message encoded;
  const Tensord__V1__PutRequest *message;
  size_t length; /* Of its elements. */
  bool next_asked_for;
  td_task task;
  td_arena arena;
  _Alignas(16) char first_block[4096];
} put_state;

static put_state *put_of(td_upload *upload) { return TD_CONTAINER_OF(upload, put_state, upload); }

static void drop_message(put_state *put) {
  td_rpc_drop(put->rpc, &put->encoded);
  td_arena_free(&put->arena);
}

static void load(td_upload *upload, size_t offset, size_t bytes, void *out) {
  put_state *put = put_of(upload);
  if (put->message->chunk.len)
    td_wire_copy_part(&put->message->chunk, offset, bytes, out);
  else
    td_tensor_copy(put->message->tensor, &put->first, offset, bytes, out);
}

static void fed(td_upload *upload) {
  put_state *put = put_of(upload);
  drop_message(put);
  if (!put->next_asked_for) td_rpc_read(put->rpc);
}

/* The memory goes back before the client hears the outcome. */
static void reply(td_change *change, td_status status, const td_error *err) {
  put_state *put = TD_CONTAINER_OF(change, put_state, change);
  td_buffer_release(put->tensor.buffer);
  td_resident_reply(put->rpc, status, err, put->keep, &put->tensor);
}

/* A failure may come with the store locked, and so leaves the store alone. */
static void conclude(td_upload *upload, td_status status, const td_error *failure) {
  put_state *put = put_of(upload);
  put->tensor.buffer = upload->buffer;
  td_hold_release(&put->records);
  td_buffer_release(put->from_shared.from.buffer);
  drop_message(put);
  put->change = (td_change){&put->caller, &put->keep, &put->tensor, 1, .cancelled = &put->cancelled,
                            .done = reply};
  if (status == TD_OK)
    td_change_make(put->compute->store, put->compute->durable, &put->change);
  else
    reply(&put->change, status, failure);
}

static void shared_copied(td_transfer *transfer, td_status status, const td_error *err) {
  put_state *put = TD_CONTAINER_OF(transfer, put_state, from_shared);
  td_session_unpin(put->compute->store, put->pin);
  td_upload_leave(&put->upload, false, status, err);
}

static td_status allocate(put_state *put, td_error *err) {
  td_upload *upload = &put->upload;
  td_location shared = put->from_shared.from;
  TD_TRY(td_upload_allocate(upload, put->tensor.memory, put->total, !shared.buffer, err));
  put->records.account = &upload->tenant->accounts[TD_HOST_MEMORY];
  size_t records = (size_t)(put->keep.handle != 0) + (*put->keep.name != 0);
  TD_TRY(td_hold_resize(&put->records, records * TD_ENTRY_BYTES, err));
  if (!shared.buffer || !td_upload_enter(upload)) return TD_OK;

  put->from_shared = (td_transfer){
      upload->engine,       upload->tenant,      .to = {upload->buffer, put->tensor.memory, 0},
      .from = shared,       .bytes = put->total, .cancelled = &upload->failed,
      .done = shared_copied};
  put->pin = td_session_pin(put->compute->store, &put->caller);
  td_transfer_submit(&put->from_shared);
  return TD_OK;
}

static void use_message(td_task *task) {
  put_state *put = TD_CONTAINER_OF(task, put_state, task);
  td_error err;
  td_status status = put->has_memory ? TD_OK : allocate(put, &err);
  put->has_memory = true;
  if (status == TD_OK)
    td_upload_feed(&put->upload, put->length);
  else
    td_error_prefix(&err, "%s", td_format_type(&put->tensor.type).text);
  td_upload_leave(&put->upload, false, status, &err);
}

static td_status pick_memory(put_state *put, const char *device, td_error *err) {
  td_engine *engine = put->compute->engine;
  td_session_terms terms;
  bool named = *device && strcmp(device, "auto") != 0;
  /* A session whose GPU has failed fares as if there were none. */
  if (named || td_session_renew(put->compute->store, &put->caller, &terms, err) != TD_OK ||
      td_engine_check_memory(engine, terms.memory, err) != TD_OK)
    return td_engine_find_memory(engine, device, &put->tensor.memory, err);
  put->tensor.memory = terms.memory;
  return TD_OK;
}

static td_status read_tensor(put_state *put, const Tensord__V1__Tensor *tensor, td_error *err) {
  TD_TRY(td_tensor_read(tensor, true, &put->arena, &put->first, err));
  put->tensor.type = put->first.type;
  put->total = td_type_bytes(&put->tensor.type);
  bool is_inline = tensor->data.len || put->first.constant;
  if (is_inline) put->length = put->total;
  if (!!put->length + !!tensor->shared + !!put->message->chunk.len > 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the elements are in more than one of the tensor, shared memory and chunk");
  if (!tensor->shared) return TD_OK;
  put->received = put->total;
  return td_shared_source(put->compute, &put->caller, tensor->shared, &put->tensor.type,
                          &put->from_shared.from.buffer, err);
}

static td_status read_header(put_state *put, td_error *err) {
  const Tensord__V1__PutRequest *message = put->message;
  if (!message->keep || !message->tensor)
    return td_fail(err, TD_INVALID_ARGUMENT, "the first message of a Put needs keep and tensor");
  td_tensor_store *store = put->compute->store;
  td_ref keep = td_ref_read(message->keep);
  TD_TRY(td_store_check_vacant(store, &put->caller, &keep, 1, err));
  snprintf(put->name, sizeof put->name, "%s", keep.name);
  put->keep = (td_ref){keep.handle, put->name};
  TD_TRY(read_tensor(put, message->tensor, err));
  TD_TRY(pick_memory(put, message->device, err));
  TD_TRY(td_resident_qualify(put->compute, &put->caller, keep, message->durable, message->shared,
                             &put->tensor, err));
  put->has_header = true;
  return td_watch_begin(store, &put->caller, keep.handle != 0, &put->watch, err);
}

static td_status read_message(put_state *put, td_error *err) {
  ProtobufCMessage *decoded;
  td_arena_init(&put->arena, put->first_block, sizeof put->first_block, ARENA_LIMIT);
  TD_TRY(td_rpc_decode(put->rpc, &put->encoded, &td_call_rules, &put->arena, &decoded, err));
  const Tensord__V1__PutRequest *message = put->message = (const void *)decoded;
  put->length = 0;
  if (!put->has_header)
    TD_TRY(read_header(put, err));
  else if (message->keep || message->tensor || *message->device || message->durable ||
           message->shared)
    return td_fail(
        err, TD_INVALID_ARGUMENT,
        "only the first message of a Put may have keep, tensor or device, or be durable or shared");
  else
    td_watch_renew(put->compute->store, &put->watch);
  put->length += message->chunk.len;
  put->received += put->length;
  if (put->received <= put->total) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the upload runs past its length: %s needs %zu bytes, and %zu have come",
                 td_format_type(&put->tensor.type).text, put->total, put->received);
}

static void message_arrived(td_rpc *rpc, td_rpc_message encoded) {
  put_state *put = td_rpc_state(rpc);
  if (!td_upload_enter(&put->upload)) {
    td_rpc_drop(rpc, &encoded);
    return;
  }
  put->encoded = encoded;
  td_error err;
  td_status status = read_message(put, &err);
  if (status != TD_OK) {
    td_upload_leave(&put->upload, true, status, &err);
    return;
  }
  bool on_host = put->tensor.memory == TD_HOST_MEMORY;
  bool here = put->length <= INLINE_COPY_BYTES && (on_host || put->has_memory);
  /* The client may send on during the copy. That ends on this thread, before the next callback. */
  put->next_asked_for = here && on_host && put->has_memory;
  if (put->next_asked_for) td_rpc_read(rpc);
  if (here)
    use_message(&put->task);
  else
    td_engine_post(put->compute->engine, put->caller.tenant, &put->task);
}

static td_status check_complete(const put_state *put, td_error *err) {
  if (td_rpc_was_reset(put->rpc)) return td_refuse(err, CANCELLED, "the upload was cut off");
  if (!put->has_header) return td_refuse(err, MALFORMED, "the Put has no complete message");
  if (put->received == put->total) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the upload stopped short: %s needs %zu bytes, and %zu have come",
                 td_format_type(&put->tensor.type).text, put->total, put->received);
}

static void requests_ended(td_rpc *rpc, td_status status, const td_error *err) {
  put_state *put = td_rpc_state(rpc);
  if (!td_upload_enter(&put->upload)) return;
  td_error own;
  if (status == TD_OK)
    td_upload_leave(&put->upload, true, check_complete(put, &own), &own);
  else
    td_upload_leave(&put->upload, true, status, err);
}

static void lapsed(td_watch *watch, td_status status, const td_error *err) {
  td_upload *upload = &TD_CONTAINER_OF(watch, put_state, watch)->upload;
  if (td_upload_enter(upload)) td_upload_leave(upload, true, status, err);
}

/* An upload sees this in its next read. Only the disk needs telling. */
static void cancelled(td_rpc *rpc) { ((put_state *)td_rpc_state(rpc))->cancelled = true; }

static td_status begin(td_rpc *rpc, td_error *err) {
  put_state *put = td_rpc_state(rpc);
  put->rpc = rpc;
  put->compute = td_rpc_context(rpc);
  put->watch.lapsed = lapsed;
  put->task.run = use_message;
  td_status status = td_caller_read(rpc, put->compute, &put->caller, err);
  put->upload = (td_upload){put->compute->engine, put->caller.tenant, .load = load, .fed = fed,
                            .done = conclude};
  td_upload_init(&put->upload);
  return status;
}

static void end(td_rpc *rpc) {
  put_state *put = td_rpc_state(rpc);
  td_watch_end(put->compute->store, &put->watch);
  td_upload_destroy(&put->upload);
}

void td_compute_serve_put(td_rpc_server *server, td_compute *compute) {
  td_rpc_server_add(server, &(td_rpc_method){
                                .path = "/tensord.v1.Compute/Put",
                                .request_type = &tensord__v1__put_request__descriptor,
                                .max_message = compute->max_message,
                                .max_message_flag = "--max-message",
                                .state_bytes = sizeof(put_state),
                                .context = compute,
                                .counts = &compute->calls,
                                .streams_requests = true,
                                .begin = begin,
                                .message = message_arrived,
                                .requests_ended = requests_ended,
                                .cancelled = cancelled,
                                .end = end,
                            });
}
