#include "server/engine/transfer.h"

#include <string.h>

#include "server/engine/internal.h"

/* A transfer yields its worker, and heeds a cancellation, after each turn. */
#define TURN_BYTES (16 * TD_MIB)
#define PIECE_BYTES TD_MIB
#define RELAY_BYTES (4 * TD_MIB)

td_device *td_device_of(td_engine *engine, int memory) {
  for (size_t i = 0; i < engine->device_count; i++)
    if (engine->devices[i].backend && engine->devices[i].memory == memory)
      return &engine->devices[i];
  return NULL;
}

static bool is_less_used(const td_engine *engine, const td_device *a, const td_device *b) {
  if (a->memory == TD_HOST_MEMORY || b->memory == TD_HOST_MEMORY)
    return a->memory != TD_HOST_MEMORY;
  return engine->quotas[a->memory].used < engine->quotas[b->memory].used;
}

td_status td_engine_find_memory(td_engine *engine, const char *device_name, int *out_memory,
                                td_error *err) {
  const td_device *best = NULL;
  for (size_t i = 0; i < engine->device_count; i++) {
    const td_device *device = &engine->devices[i];
    if (!device->unusable && td_device_answers_to(device, device_name) &&
        (!best || is_less_used(engine, device, best)))
      best = device;
  }
  *out_memory = best ? best->memory : TD_HOST_MEMORY;
  return best ? TD_OK : td_refuse_device(engine, device_name, err);
}

const char *td_engine_memory_name(td_engine *engine, int memory) {
  return memory == TD_HOST_MEMORY ? "cpu" : engine->quotas[memory].device;
}

int td_engine_panel_width(td_engine *engine, int memory) {
  return td_device_of(engine, memory)->backend->panel_width;
}

td_status td_engine_check_memory(td_engine *engine, int memory, td_error *err) {
  const td_device *device = memory == TD_HOST_MEMORY ? NULL : td_device_of(engine, memory);
  if (!device || !device->unusable) return TD_OK;
  return td_refuse(err, DEVICE_FAULT, "%s has failed, and the tensors on it are lost: %s",
                   device->name, device->reason);
}

td_status td_device_note_outcome(td_engine *engine, td_device *device, td_status status,
                                 td_error *err) {
  if (status != TD_OK && err->reason == TD_REASON_DEVICE_FAULT)
    td_device_fault(engine, device, err->text);
  return status;
}

static td_status take(td_engine *engine, int memory, td_memory kind, size_t bytes,
                      td_buffer **out_buffer, td_error *err) {
  if (memory != TD_HOST_MEMORY) {
    td_device *device = td_device_of(engine, memory);
    td_status status =
        device->backend->vtable->alloc(device->backend, kind, bytes, out_buffer, err);
    if (kind == TD_MEMORY_DEVICE || status != TD_RESOURCE_EXHAUSTED)
      return td_device_note_outcome(engine, device, status, err);
  }
  TD_TRY(td_host_pool_alloc(engine->host_pool, bytes, out_buffer, err));
  /* Idle buffers make way before the new one is touched, so that both fit in the limit. */
  const td_quota *host = &engine->quotas[TD_HOST_MEMORY];
  if (bytes >= TD_MIB) td_host_pool_trim(engine->host_pool, host->limit - host->used);
  return TD_OK;
}

static td_status allocate(td_engine *engine, td_tenant *tenant, int memory, td_memory kind,
                          size_t bytes, td_buffer **out_buffer, td_error *err) {
  *out_buffer = NULL;
  TD_TRY(td_engine_check_memory(engine, memory, err));
  if (!bytes) return TD_OK;
  td_hold hold = {.account = &tenant->accounts[kind == TD_MEMORY_DEVICE ? memory : TD_HOST_MEMORY]};
  TD_TRY(td_hold_resize(&hold, bytes, err));
  td_buffer *buffer;
  td_status status = take(engine, memory, kind, bytes, &buffer, err);
  if (status == TD_OK) td_hold_hand_over(&hold, *out_buffer = buffer);
  td_hold_release(&hold);
  return status;
}

td_status td_engine_alloc(td_engine *engine, td_tenant *tenant, int memory, size_t bytes,
                          td_buffer **out_buffer, td_error *err) {
  return allocate(engine, tenant, memory, TD_MEMORY_DEVICE, bytes, out_buffer, err);
}

td_status td_engine_alloc_staging(td_engine *engine, td_tenant *tenant, int memory, size_t bytes,
                                  td_buffer **out_buffer, td_error *err) {
  return allocate(engine, tenant, memory, TD_MEMORY_PINNED, bytes, out_buffer, err);
}

void td_engine_post(td_engine *engine, const td_tenant *tenant, td_task *task) {
  td_workers_post(engine->copiers, tenant, task);
}

static bool on_gpu(td_location at) { return at.buffer->memory == TD_MEMORY_DEVICE; }

static td_location advanced(td_location at, size_t bytes) {
  at.offset += bytes;
  return at;
}

typedef struct {
  char *to;
  const char *from;
  size_t bytes;
} host_copy;

static void copy_piece(void *context, size_t piece) {
  const host_copy *copy = context;
  size_t at = piece * PIECE_BYTES;
  memcpy(copy->to + at, copy->from + at, TD_MIN(copy->bytes - at, PIECE_BYTES));
}

/* They are not on two GPUs. */
static td_status copy_directly(td_engine *engine, td_location to, td_location from, size_t bytes,
                               td_error *err) {
  if (!on_gpu(to) && !on_gpu(from)) {
    host_copy copy = {(char *)to.buffer->data + to.offset,
                      (const char *)from.buffer->data + from.offset, bytes};
    td_workers_share(engine->copiers, (bytes - 1) / PIECE_BYTES + 1, copy_piece, &copy);
    return TD_OK;
  }
  int memory = on_gpu(to) ? to.memory : from.memory;
  TD_TRY(td_engine_check_memory(engine, memory, err));
  td_device *device = td_device_of(engine, memory);
  td_status status = device->backend->vtable->copy(device->backend, to.buffer, to.offset,
                                                   from.buffer, from.offset, bytes, err);
  return td_device_note_outcome(engine, device, status, err);
}

static td_status relay(const td_transfer *transfer, td_location to, td_location from, size_t bytes,
                       td_error *err) {
  td_engine *engine = transfer->engine;
  td_location chunk = {0};
  TD_TRY(td_engine_alloc_staging(engine, transfer->tenant, from.memory, bytes, &chunk.buffer, err));
  td_status status = copy_directly(engine, chunk, from, bytes, err);
  if (status == TD_OK) status = copy_directly(engine, to, chunk, bytes, err);
  td_buffer_release(chunk.buffer);
  return status;
}

static td_status take_turn(td_transfer *transfer, td_error *err) {
  if (transfer->cancelled && *transfer->cancelled)
    return td_refuse(err, CANCELLED, "the transfer was cancelled");
  size_t left = transfer->bytes - transfer->copied;
  if (!left) return TD_OK;
  td_location to = advanced(transfer->to, transfer->copied);
  td_location from = advanced(transfer->from, transfer->copied);
  bool relayed = on_gpu(to) && on_gpu(from) && to.memory != from.memory;
  size_t most = relayed ? RELAY_BYTES : TURN_BYTES, bytes = TD_MIN(left, most);
  transfer->copied += bytes;
  return relayed ? relay(transfer, to, from, bytes, err)
                 : copy_directly(transfer->engine, to, from, bytes, err);
}

td_status td_transfer_run(td_transfer *transfer, td_error *err) {
  for (transfer->copied = 0; transfer->copied < transfer->bytes;) TD_TRY(take_turn(transfer, err));
  return TD_OK;
}

static void work(td_task *task) {
  td_transfer *transfer = TD_CONTAINER_OF(task, td_transfer, task);
  td_error err;
  td_status status = take_turn(transfer, &err);
  if (status == TD_OK && transfer->copied < transfer->bytes)
    td_workers_post(transfer->engine->copiers, transfer->tenant, task);
  else
    transfer->done(transfer, status, &err);
}

void td_transfer_submit(td_transfer *transfer) {
  transfer->copied = 0;
  transfer->task.run = work;
  td_workers_post(transfer->engine->copiers, transfer->tenant, &transfer->task);
}
