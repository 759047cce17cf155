/* Compute.Get
 *
 * Chunks are slices of a block of host memory, lent to the transport. On the host the tensor itself
 * is the one block. From a GPU the blocks are pinned, and the next is fetched while one is sent. */
#include <pthread.h>

#include "server/api/resident.h"
#include "server/engine/transfer.h"

#define DEFAULT_CHUNK_BYTES TD_MIB
#define LARGEST_CHUNK_BYTES (16 * TD_MIB)
#define LEAST_BLOCK_BYTES (2 * TD_MIB)
/* A chunk's tag and length. */
enum { CHUNK_SLACK_BYTES = 8 };

typedef struct {
  td_caller caller;
  td_rpc *rpc;
  const td_compute *compute;
  td_watch watch;
  td_ref ref;
  td_resident tensor;
  size_t total, chunk_bytes;
  td_task task;
  td_transfer transfer; /* To the next block, or to shared memory. */
  td_session *pin;      /* During the latter. */
  atomic_bool cancelled;

  pthread_mutex_t lock; /* Guards what follows. The store is never called under it. */
  bool info_sent, sending, fetching;
  td_buffer *block, *next_block;
  size_t block_sent, fetched;
  td_status status;
  td_error err;
} download;

static td_status send_next(download *get, td_error *err) {
  Tensord__V1__GetReply reply = TENSORD__V1__GET_REPLY__INIT;
  Tensord__V1__TensorInfo info;
  Tensord__V1__Ref ref;
  if (!get->info_sent) {
    td_resident_describe(get->compute, get->ref, &get->tensor, &info, &ref);
    reply.info = &info;
    get->info_sent = true;
  } else {
    if (!get->block || get->block_sent == get->block->bytes) {
      td_buffer_release(get->block);
      get->block = get->next_block;
      get->next_block = NULL;
      get->block_sent = 0;
    }
    if (!get->block) return TD_OK;
    reply.chunk.len = TD_MIN(get->block->bytes - get->block_sent, get->chunk_bytes);
    reply.chunk.data = (uint8_t *)get->block->data + get->block_sent;
    get->block_sent += reply.chunk.len;
  }
  TD_TRY(td_rpc_send(get->rpc, &reply.base, get->block, err));
  get->sending = true;
  return TD_OK;
}

/* Takes the lock held, starts whatever can start, and unlocks. With nothing under way the call is
 * finished, and may be gone when this returns. */
static void advance(download *get) {
  if (get->status == TD_OK && get->cancelled)
    get->status = td_refuse(&get->err, CANCELLED, "the call was cancelled");
  if (get->status == TD_OK && !get->sending) get->status = send_next(get, &get->err);
  if (get->status == TD_OK && !get->fetching && !get->next_block && get->fetched < get->total) {
    get->fetching = true;
    td_engine_post(get->compute->engine, get->caller.tenant, &get->task);
  }
  bool over = !get->sending && !get->fetching;
  pthread_mutex_unlock(&get->lock);
  if (!over) return;
  td_buffer_release(get->block);
  td_buffer_release(get->next_block);
  td_buffer_release(get->tensor.buffer);
  td_rpc_finish(get->rpc, get->status, &get->err);
}

static void note_fetched(download *get, td_buffer *block, td_status status, const td_error *err) {
  pthread_mutex_lock(&get->lock);
  get->fetching = false;
  get->next_block = block;
  get->fetched += get->transfer.bytes;
  if (status != TD_OK && get->status == TD_OK) {
    get->status = status;
    get->err = *err;
  }
  advance(get);
}

static void fetch_block(td_task *task) {
  download *get = TD_CONTAINER_OF(task, download, task);
  td_transfer *transfer = &get->transfer;
  size_t whole_chunks = (LEAST_BLOCK_BYTES + get->chunk_bytes - 1) / get->chunk_bytes;
  transfer->bytes = TD_MIN(get->total - get->fetched, whole_chunks * get->chunk_bytes);
  transfer->from.offset = get->fetched;
  td_error err;
  td_status status = td_engine_alloc_staging(transfer->engine, transfer->tenant, get->tensor.memory,
                                             transfer->bytes, &transfer->to.buffer, &err);
  if (status == TD_OK) status = td_transfer_run(transfer, &err);
  note_fetched(get, transfer->to.buffer, status, &err);
}

static void shared_written(td_transfer *transfer, td_status status, const td_error *err) {
  download *get = TD_CONTAINER_OF(transfer, download, transfer);
  td_buffer_release(transfer->to.buffer);
  td_session_unpin(get->compute->store, get->pin);
  note_fetched(get, NULL, status, err);
}

static td_status prepare(download *get, const Tensord__V1__GetRequest *request, td_error *err) {
  const td_compute *compute = get->compute;
  td_resident *tensor = &get->tensor;
  get->ref = td_ref_read(request->tensor);
  TD_TRY(td_resident_acquire(compute, &get->caller, request->tensor, tensor, err));
  get->total = td_type_bytes(&tensor->type);
  size_t asked = request->chunk_bytes ? request->chunk_bytes : DEFAULT_CHUNK_BYTES;
  size_t most = TD_MIN(compute->max_message - CHUNK_SLACK_BYTES, LARGEST_CHUNK_BYTES);
  get->chunk_bytes = TD_MIN(asked, most);
  get->transfer = (td_transfer){compute->engine,
                                get->caller.tenant,
                                .from = {tensor->buffer, tensor->memory, 0},
                                .bytes = get->total,
                                .cancelled = &get->cancelled,
                                .done = shared_written};
  TD_TRY(td_watch_begin(compute->store, &get->caller, false, &get->watch, err));
  if (!request->into) return TD_OK;
  return td_shared_target(compute, &get->caller, request->into, &tensor->type,
                          &get->transfer.to.buffer, err);
}

static void request(td_rpc *rpc, const ProtobufCMessage *message) {
  download *get = td_rpc_state(rpc);
  get->status = prepare(get, (const Tensord__V1__GetRequest *)message, &get->err);
  if (get->transfer.to.buffer) {
    get->fetching = true;
    get->pin = td_session_pin(get->compute->store, &get->caller);
    td_transfer_submit(&get->transfer);
    return;
  }
  if (get->tensor.buffer && get->tensor.memory == TD_HOST_MEMORY) {
    get->block = td_buffer_retain(get->tensor.buffer);
    get->fetched = get->total;
  }
  pthread_mutex_lock(&get->lock);
  advance(get);
}

static void sent(td_rpc *rpc) {
  download *get = td_rpc_state(rpc);
  td_watch_renew(get->compute->store, &get->watch);
  pthread_mutex_lock(&get->lock);
  get->sending = false;
  advance(get);
}

/* A send or a fetch is always under way, and its end sees the flag. */
static void cancelled(td_rpc *rpc) { ((download *)td_rpc_state(rpc))->cancelled = true; }

/* A status would wait behind the chunk that the client is not reading. */
static void lapsed(td_watch *watch, td_status status, const td_error *err) {
  download *get = TD_CONTAINER_OF(watch, download, watch);
  td_rpc_abort(get->rpc, status, err);
}

static td_status begin(td_rpc *rpc, td_error *err) {
  download *get = td_rpc_state(rpc);
  get->rpc = rpc;
  get->compute = td_rpc_context(rpc);
  get->watch.lapsed = lapsed;
  get->task.run = fetch_block;
  pthread_mutex_init(&get->lock, NULL);
  return td_caller_read(rpc, get->compute, &get->caller, err);
}

static void end(td_rpc *rpc) {
  download *get = td_rpc_state(rpc);
  td_watch_end(get->compute->store, &get->watch);
  pthread_mutex_destroy(&get->lock);
}

void td_compute_serve_get(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method = td_caller_method("/tensord.v1.Compute/Get",
                                          &tensord__v1__get_request__descriptor, request, compute);
  method.state_bytes = sizeof(download);
  method.counts = &compute->calls;
  method.passive = false;
  method.begin = begin;
  method.sent = sent;
  method.cancelled = cancelled;
  method.end = end;
  td_rpc_server_add(server, &method);
}
