/* Compute.Put
 *
 * Each chunk is copied once, from the transport's slices. On the host it goes straight into the
 * tensor. For a GPU it goes into one of two pinned lanes, and the GPU empties each while the
 * network fills the other. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "server/api/request.h"
#include "server/api/resident.h"
#include "server/api/tensor.h"
#include "server/engine/transfer.h"

/* A network thread copies a message up to this size itself, while it is still in its cache. */
#define INLINE_COPY_BYTES (4 * TD_MIB)
#define LANE_BYTES (2 * TD_MIB)

typedef struct upload upload;

typedef struct {
  upload *put;
  td_transfer transfer;
  bool busy;
} lane;

struct upload {
  td_rpc *rpc;
  const td_compute *compute;
  td_caller caller;
  td_watch watch;

  /* These belong to the feeder: the one thread at a time that works through the messages. */
  bool has_header, has_memory;
  td_ref keep;
  char name[TD_MAX_NAME_BYTES + 1];
  td_resident tensor;
  td_hold records; /* So that an upload that has arrived is not refused for the lack of these. */
  size_t total, received;
  const Tensord__V1__PutRequest *message;
  td_operand first;    /* The first message's tensor. */
  size_t length, read; /* Of the elements in this message. */
  unsigned filling;    /* Which lane, */
  size_t filled;       /* and how far. */
  td_task task;

  td_transfer from_shared;
  td_session *pin; /* While that runs. */

  pthread_mutex_t lock; /* Guards what follows. The store is never called under it. */
  lane lanes[2];
  bool feeder_waits; /* For its lane, whose transfer then carries on as the feeder. */
  int users;         /* Threads and transfers at work. The last one of an upload that is over */
  bool over;         /* concludes it. */
  td_status status;
  td_error err;
  atomic_bool failed;
};

static td_status publish(upload *put, td_error *err) {
  td_hold_release(&put->records);
  return td_store_publish(put->compute->store, &put->caller, &put->keep, &put->tensor, 1, err);
}

/* The memory goes back before the client hears the outcome. */
static void conclude(upload *put) {
  td_status status = put->status == TD_OK ? publish(put, &put->err) : put->status;
  td_hold_release(&put->records);
  td_buffer_release(put->tensor.buffer);
  td_buffer_release(put->from_shared.from.buffer);
  for (size_t i = 0; i < TD_COUNTOF(put->lanes); i++)
    td_buffer_release(put->lanes[i].transfer.from.buffer);
  td_resident_reply(put->rpc, status, &put->err, put->keep, &put->tensor);
}

static bool enter(upload *put) {
  pthread_mutex_lock(&put->lock);
  bool open = !put->over;
  put->users += open;
  pthread_mutex_unlock(&put->lock);
  return open;
}

/* A failure ends the upload, as ends does. The call may be gone when this returns. */
static void leave(upload *put, bool ends, td_status status, const td_error *err) {
  pthread_mutex_lock(&put->lock);
  if (status != TD_OK && put->status == TD_OK) {
    put->status = status;
    put->err = *err;
    put->failed = true;
  }
  put->over |= ends || status != TD_OK;
  bool last = !--put->users && put->over;
  pthread_mutex_unlock(&put->lock);
  if (last) conclude(put);
}

static void take_elements(upload *put, size_t bytes, void *out) {
  const Tensord__V1__PutRequest *message = put->message;
  if (message->chunk.len)
    td_wire_copy_part(&message->chunk, put->read, bytes, out);
  else
    td_tensor_copy(message->tensor, &put->first, put->read, bytes, out);
  put->read += bytes;
  put->received += bytes;
}

static void submit(upload *put, td_transfer *transfer, lane *through) {
  pthread_mutex_lock(&put->lock);
  put->users++;
  if (through) through->busy = true;
  pthread_mutex_unlock(&put->lock);
  td_transfer_submit(transfer);
}

/* Returns false if the feeder has to wait, and is no longer this thread. */
static bool fill_lane(upload *put) {
  lane *next = &put->lanes[put->filling];
  pthread_mutex_lock(&put->lock);
  bool waits = put->feeder_waits = next->busy;
  pthread_mutex_unlock(&put->lock);
  if (waits) return false;

  td_transfer *transfer = &next->transfer;
  td_buffer *staging = transfer->from.buffer;
  size_t bytes = TD_MIN(put->length - put->read, staging->bytes - put->filled);
  take_elements(put, bytes, (char *)staging->data + put->filled);
  put->filled += bytes;
  if (put->filled < staging->bytes && put->received < put->total) return true;
  transfer->bytes = put->filled;
  transfer->to.offset = put->received - put->filled;
  put->filled = 0;
  put->filling ^= 1;
  submit(put, transfer, next);
  return true;
}

/* Uses up the message, and asks for the next. */
static void feed(upload *put) {
  while (put->read < put->length && !put->failed) {
    if (put->tensor.memory == TD_HOST_MEMORY)
      take_elements(put, put->length, (char *)put->tensor.buffer->data + put->received);
    else if (!fill_lane(put))
      return;
  }
  if (!put->failed) td_rpc_read(put->rpc);
}

static void lane_emptied(td_transfer *transfer, td_status status, const td_error *err) {
  lane *emptied = TD_CONTAINER_OF(transfer, lane, transfer);
  upload *put = emptied->put;
  pthread_mutex_lock(&put->lock);
  emptied->busy = false;
  bool resumes = put->feeder_waits && emptied == &put->lanes[put->filling];
  if (resumes) put->feeder_waits = false;
  pthread_mutex_unlock(&put->lock);
  if (resumes && status == TD_OK) feed(put);
  leave(put, false, status, err);
}

static void shared_copied(td_transfer *transfer, td_status status, const td_error *err) {
  upload *put = TD_CONTAINER_OF(transfer, upload, from_shared);
  td_session_unpin(put->compute->store, put->pin);
  leave(put, false, status, err);
}

static td_status allocate(upload *put, td_error *err) {
  td_engine *engine = put->compute->engine;
  td_tenant *tenant = put->caller.tenant;
  td_resident *tensor = &put->tensor;
  TD_TRY(td_engine_alloc(engine, tenant, tensor->memory, put->total, &tensor->buffer, err));
  put->records.account = &tenant->accounts[TD_HOST_MEMORY];
  size_t records = (size_t)(put->keep.handle != 0) + (*put->keep.name != 0);
  TD_TRY(td_hold_resize(&put->records, records * TD_ENTRY_BYTES, err));

  td_transfer into = {
      engine, tenant, {tensor->buffer, tensor->memory, 0}, .cancelled = &put->failed};
  if (put->from_shared.from.buffer) {
    into.from = put->from_shared.from;
    into.bytes = put->received = put->total;
    into.done = shared_copied;
    put->from_shared = into;
    put->pin = td_session_pin(put->compute->store, &put->caller);
    submit(put, &put->from_shared, NULL);
    return TD_OK;
  }
  if (tensor->memory == TD_HOST_MEMORY) return TD_OK;
  into.done = lane_emptied;
  for (size_t i = 0; i < TD_COUNTOF(put->lanes) && i * LANE_BYTES < put->total; i++) {
    TD_TRY(td_engine_alloc_staging(engine, tenant, tensor->memory, TD_MIN(put->total, LANE_BYTES),
                                   &into.from.buffer, err));
    put->lanes[i] = (lane){put, into, false};
  }
  return TD_OK;
}

static void work(td_task *task) {
  upload *put = TD_CONTAINER_OF(task, upload, task);
  td_error err;
  td_status status = put->has_memory ? TD_OK : allocate(put, &err);
  put->has_memory = true;
  if (status == TD_OK)
    feed(put);
  else
    td_error_prefix(&err, "%s", td_format_type(&put->tensor.type).text);
  leave(put, false, status, &err);
}

static td_status pick_memory(upload *put, const char *device, td_error *err) {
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

static td_status read_tensor(upload *put, const Tensord__V1__Tensor *tensor, td_error *err) {
  TD_TRY(td_tensor_read(tensor, true, td_rpc_arena(put->rpc), &put->first, err));
  put->tensor.type = put->first.type;
  put->total = td_type_bytes(&put->tensor.type);
  bool is_inline = tensor->data.len || put->first.constant;
  if (is_inline) put->length = put->total;
  if (!!put->length + !!tensor->shared + !!put->message->chunk.len > 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the elements are in more than one of the tensor, shared memory and chunk");
  if (!tensor->shared) return TD_OK;
  return td_shared_source(put->compute, &put->caller, tensor->shared, &put->tensor.type,
                          &put->from_shared.from.buffer, err);
}

static td_status read_header(upload *put, td_error *err) {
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
  put->has_header = true;
  return td_watch_begin(store, &put->caller, keep.handle != 0, &put->watch, err);
}

static td_status read_message(upload *put, td_error *err) {
  const Tensord__V1__PutRequest *message = put->message;
  put->length = put->read = 0;
  if (!put->has_header)
    TD_TRY(read_header(put, err));
  else if (message->keep || message->tensor || *message->device)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "only the first message of a Put may have keep, tensor or device");
  else
    td_watch_renew(put->compute->store, &put->watch);
  put->length += message->chunk.len;
  if (put->length <= put->total - put->received) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the upload runs past its length: %s needs %zu bytes, and %zu have come",
                 td_format_type(&put->tensor.type).text, put->total, put->received + put->length);
}

static void request(td_rpc *rpc, const ProtobufCMessage *message) {
  upload *put = td_rpc_state(rpc);
  if (!enter(put)) return;
  put->message = (const Tensord__V1__PutRequest *)message;
  td_error err;
  td_status status = read_message(put, &err);
  if (status != TD_OK)
    leave(put, true, status, &err);
  else if (put->length > INLINE_COPY_BYTES ||
           (!put->has_memory && put->tensor.memory != TD_HOST_MEMORY))
    td_engine_post(put->compute->engine, &put->task);
  else
    work(&put->task);
}

static td_status check_complete(const upload *put, td_error *err) {
  if (td_rpc_was_reset(put->rpc)) return td_refuse(err, CANCELLED, "the upload was cut off");
  if (!put->has_header) return td_refuse(err, MALFORMED, "the Put has no complete message");
  if (put->received == put->total) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the upload stopped short: %s needs %zu bytes, and %zu have come",
                 td_format_type(&put->tensor.type).text, put->total, put->received);
}

static void requests_ended(td_rpc *rpc, td_status status, const td_error *err) {
  upload *put = td_rpc_state(rpc);
  if (!enter(put)) return;
  td_error own;
  if (status == TD_OK)
    leave(put, true, check_complete(put, &own), &own);
  else
    leave(put, true, status, err);
}

static void lapsed(td_watch *watch, td_status status, const td_error *err) {
  upload *put = TD_CONTAINER_OF(watch, upload, watch);
  if (enter(put)) leave(put, true, status, err);
}

static td_status begin(td_rpc *rpc, td_error *err) {
  upload *put = td_rpc_state(rpc);
  put->rpc = rpc;
  put->compute = td_rpc_context(rpc);
  put->watch.lapsed = lapsed;
  put->task.run = work;
  pthread_mutex_init(&put->lock, NULL);
  return td_caller_read(rpc, put->compute, &put->caller, err);
}

static void end(td_rpc *rpc) {
  upload *put = td_rpc_state(rpc);
  td_watch_end(put->compute->store, &put->watch);
  pthread_mutex_destroy(&put->lock);
}

void td_compute_serve_put(td_rpc_server *server, td_compute *compute) {
  td_rpc_server_add(server, &(td_rpc_method){
                                .path = "/tensord.v1.Compute/Put",
                                .request_type = &tensord__v1__put_request__descriptor,
                                .rules = td_call_rules,
                                .max_message = compute->max_message,
                                .max_message_flag = "--max-message",
                                .state_bytes = sizeof(upload),
                                .context = compute,
                                .counts = &compute->calls,
                                .streams_requests = true,
                                .begin = begin,
                                .request = request,
                                .requests_ended = requests_ended,
                                .end = end,
                            });
}
