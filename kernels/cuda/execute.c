#include "kernels/cuda/execute.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

/* Longer copies are made without the floor, so that they overlap other tenants' kernels. */
#define SHORT_COPY_BYTES TD_MIB

enum {
  LEAST_REPLAYED_STEPS = 3,
  MOST_FAILED_RECORDINGS = 3, /* For a run. Another thread's call can spoil one. */
  MOST_COMPLAINTS = 32,
  SLOT_ALIGNMENT = 256,
  TRAY_ITEM_BYTES = 32 << 10,
};

typedef struct {
  td_cuda_queue queue;
  td_cuda_run *run;
  const td_launch *launch;
  td_cuda_stream *stream;
  td_cuda_turns *turns;
  td_seat seat;
  bool paces; /* Something has been launched. */
  size_t bound_count, slot_count;
  void **slots; /* On the device. */
  td_fault_record fault;

  /* For a replay. A booth's memory begins as its tray does: small inputs, the fault record from
   * tray_fault on, and small outputs up to tray_end. */
  uint64_t *key, key_hash;
  td_cuda_booth *booth;
  td_cuda_graph *graph;
  size_t tray_fault, tray_end;
} execution;

/* The bytes that the launch needs for a slot: none for the caller's device buffers. */
static size_t own_bytes(const execution *work, size_t slot) {
  const td_plan *plan = work->run->plan;
  if (slot >= plan->slot_count) return work->run->extra_bytes[slot - plan->slot_count];
  size_t bytes = plan->slot_bytes[slot];
  bool resident =
      bytes && slot < work->bound_count && work->launch->buffers[slot]->memory == TD_MEMORY_DEVICE;
  return resident ? 0 : bytes;
}

static size_t fault_slot(const execution *work) {
  return work->run->plan->slot_count + TD_CUDA_FAULT_SLOT;
}

static td_status bind_residents(execution *work, td_error *err) {
  const td_device_pool *pool = &work->run->context->memory;
  for (size_t slot = 0; slot < work->bound_count; slot++) {
    if (own_bytes(work, slot) || !work->run->plan->slot_bytes[slot]) continue;
    const td_buffer *buffer = work->launch->buffers[slot];
    if (!td_device_pool_owns(pool, buffer))
      return td_fail(err, TD_INTERNAL, "cuda:%d was given a buffer of another device",
                     pool->device->index);
    work->slots[slot] = buffer->data;
  }
  return TD_OK;
}

static td_status bind_from_pool(execution *work, td_error *err) {
  for (size_t slot = 0; slot < work->slot_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    if (bytes)
      TD_TRY(td_device_pool_take(&work->run->context->memory, bytes, work->stream->handle,
                                 &work->slots[slot], err));
  }
  return TD_OK;
}

/* Puts a slot at *at in the booth, unless it needs no memory or has some. */
static void place(execution *work, size_t slot, size_t *at) {
  size_t bytes = own_bytes(work, slot);
  if (!bytes || work->slots[slot]) return;
  work->slots[slot] = work->booth->memory + *at;
  *at += td_align_up(bytes, SLOT_ALIGNMENT);
}

static void place_on_tray(execution *work, size_t first, size_t end, size_t room, size_t *at) {
  for (size_t slot = first; slot < end && *at + TRAY_ITEM_BYTES <= room; slot++)
    if (own_bytes(work, slot) <= TRAY_ITEM_BYTES) place(work, slot, at);
}

static void bind_in_booth(execution *work) {
  size_t at = 0, inputs = work->run->plan->input_count;
  place_on_tray(work, 0, inputs, TD_CUDA_TRAY_BYTES / 2, &at);
  work->tray_fault = at;
  place(work, fault_slot(work), &at);
  place_on_tray(work, inputs, work->bound_count, TD_CUDA_TRAY_BYTES, &at);
  work->tray_end = at;
  for (size_t slot = 0; slot < work->slot_count; slot++) place(work, slot, &at);
}

/* Where a slot that has bytes of its own lies on the tray, or NULL. */
static char *on_tray(const execution *work, size_t slot) {
  if (!work->booth) return NULL;
  size_t at = (size_t)((char *)work->slots[slot] - work->booth->memory);
  return at < work->tray_end ? work->booth->tray + at : NULL;
}

static size_t key_length(const execution *work) {
  return work->bound_count + work->run->plan->scalar_count * TD_ELEMENT_WORDS;
}

/* For when only the resident buffers are bound. */
static void make_key(execution *work) {
  uint64_t hash = 1;
  for (size_t i = 0; i < key_length(work); i++) {
    if (i < work->bound_count)
      work->key[i] = (uintptr_t)work->slots[i];
    else
      memcpy(&work->key[i], (const uint64_t *)work->launch->scalars + (i - work->bound_count),
             sizeof *work->key);
    hash = (hash ^ hash >> 32 ^ work->key[i]) * 0x9e3779b97f4a7c15u;
  }
  work->key_hash = hash | 1;
}

static _Atomic uint64_t *seen_hash(const execution *work) {
  return &work->run->seen[(work->key_hash >> 56) % TD_COUNTOF(work->run->seen)];
}

static bool may_replay(const execution *work) {
  const td_cuda_run *run = work->run;
  double longest_ns =
      TD_CUDA_GRAPH_PARTS / 4.0 * TD_CUDA_BLOCK_NS * (double)work->turns->slices.shared;
  return run->context->replays.booth_limit && run->plan->step_count >= LEAST_REPLAYED_STEPS &&
         run->device_ns <= longest_ns && run->failed_recordings < MOST_FAILED_RECORDINGS;
}

/* Only what has just been launched with the same addresses and scalars is worth a recording. That
 * launch has also let the libraries load their kernels. */
static td_cuda_booth *take_booth(execution *work) {
  if (!may_replay(work)) return NULL;
  make_key(work);
  if (*seen_hash(work) != work->key_hash) return NULL;
  size_t bytes = 0;
  for (size_t slot = 0; slot < work->slot_count; slot++)
    bytes = td_add_saturating(bytes, td_align_up(own_bytes(work, slot), SLOT_ALIGNMENT));
  return td_cuda_booth_take(&work->run->context->replays, bytes, work->stream->handle);
}

static td_status launch_steps(void *context, td_cuda_queue *queue, td_error *err) {
  const execution *work = context;
  for (size_t step = 0; step < work->run->plan->step_count; step++)
    TD_TRY(td_cuda_launch_step(work->run, step, work->slots, work->launch->scalars, queue, err));
  return TD_OK;
}

static void complain(td_cuda_run *run, const td_error *why) {
  if (run->context->replays.complaints++ < MOST_COMPLAINTS)
    td_cuda_log(run->context->memory.device, true, "runs a plan without a CUDA graph: %s",
                why->text);
}

/* Leaves no graph if the recording fails. cuDNN may draw streams of its own into a recording, so
 * nobody else may use it meanwhile. */
static void find_graph(execution *work) {
  td_cuda_run *run = work->run;
  td_cuda_context *context = run->context;
  td_cuda_graph_key key = {run, work->booth, work->key, key_length(work)};
  work->graph = td_cuda_graph_find(&context->replays, key);
  if (work->graph) return;

  td_error err;
  if (run->uses_cudnn) pthread_mutex_lock(&context->libraries.cudnn.lock);
  td_status status =
      td_cuda_graph_record(&context->replays, key, (td_cuda_script){launch_steps, work},
                           work->stream->handle, work->turns->slices.shared, &work->graph, &err);
  if (run->uses_cudnn) pthread_mutex_unlock(&context->libraries.cudnn.lock);
  if (status != TD_OK) {
    run->failed_recordings++;
    complain(run, &err);
  } else if (!context->replays.recordings++) {
    td_cuda_log(work->queue.device, false,
                "replays plans as CUDA graphs; the first has %zu steps and %zu launches",
                run->plan->step_count, work->graph->launches);
  }
}

static bool copies_much(const execution *work, size_t first_slot, size_t end_slot) {
  size_t bytes = 0;
  for (size_t slot = first_slot; slot < end_slot; slot++) bytes += own_bytes(work, slot);
  return bytes > SHORT_COPY_BYTES;
}

static void take_floor(execution *work) {
  int64_t now = td_now_ns();
  td_floor_ask(&work->turns->floor, work->launch->share, &work->seat, now);
  while (!work->seat.granted && td_now_ns() < now + TD_CUDA_POLL_NS) sched_yield();
  if (!work->seat.granted) td_floor_wait(&work->turns->floor, &work->seat);
}

static td_status leave_floor(execution *work, td_error *err) {
  TD_TRY(td_cuda_stream_settle(work->stream, err));
  td_floor_leave(&work->turns->floor, &work->seat, td_now_ns());
  return TD_OK;
}

/* Lets any tenant that is due go first. */
static td_status await_turn(td_cuda_queue *queue, double block_ns, int64_t *blocks, td_error *err) {
  execution *work = TD_CONTAINER_OF(queue, execution, queue);
  td_floor *floor = &work->turns->floor;
  if (work->paces) TD_TRY(td_cuda_stream_pace(work->stream, err));
  work->paces = true;
  if (!work->seat.granted) take_floor(work);
  td_floor_state state = td_floor_look(floor, td_now_ns());
  if (state == TD_FLOOR_YIELD) {
    TD_TRY(leave_floor(work, err));
    take_floor(work);
  }
  td_cuda_slices slices = work->turns->slices;
  int64_t most =
      td_cuda_slice_blocks(state == TD_FLOOR_ALONE ? slices.alone : slices.shared, block_ns);
  *blocks = TD_MIN(*blocks, most);
  return td_cuda_heed(&work->launch->cancelled, err);
}

/* No step writes an input, so if a graph is refused the steps can start again. */
static td_status replay(execution *work, td_error *err) {
  for (int part = 0; part < work->graph->part_count; part++) {
    int64_t blocks = 1;
    TD_TRY(await_turn(&work->queue, TD_CUDA_BLOCK_NS, &blocks, err));
    cudaError_t code = cudaGraphLaunch(work->graph->parts[part], work->stream->handle);
    td_status status = td_cuda_check(work->queue.device, code, "launching a graph", err);
    if (status == TD_OK) continue;
    if (err->reason == TD_REASON_DEVICE_FAULT) return status;
    work->run->failed_recordings++;
    complain(work->run, err);
    return launch_steps(work, &work->queue, err);
  }
  return TD_OK;
}

static td_status copy_in(execution *work, td_error *err) {
  td_buffer *const *buffers = work->launch->buffers;
  const atomic_bool *cancelled = &work->launch->cancelled;
  td_cuda_stream *stream = work->stream;
  for (size_t slot = 0; slot < work->run->plan->input_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    char *spot = bytes ? on_tray(work, slot) : NULL;
    if (spot)
      memcpy(spot, buffers[slot]->data, bytes);
    else if (bytes)
      TD_TRY(td_cuda_upload(stream, work->slots[slot], buffers[slot], bytes, cancelled, err));
  }
  size_t fault_bytes = own_bytes(work, fault_slot(work));
  if (!work->booth) {
    if (!fault_bytes) return TD_OK;
    cudaError_t code =
        cudaMemsetAsync(work->slots[fault_slot(work)], 0xff, fault_bytes, stream->handle);
    return td_cuda_check(stream->device, code, "clearing the fault record", err);
  }
  memset(work->booth->tray + work->tray_fault, 0xff, fault_bytes);
  td_buffer tray = {.data = work->booth->tray, .memory = TD_MEMORY_PINNED};
  size_t bytes = work->tray_fault + fault_bytes;
  return bytes ? td_cuda_upload(stream, work->booth->memory, &tray, bytes, cancelled, err) : TD_OK;
}

static td_status copy_out(execution *work, td_error *err) {
  const atomic_bool *cancelled = &work->launch->cancelled;
  for (size_t slot = work->run->plan->input_count; slot < work->bound_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    if (bytes && !on_tray(work, slot))
      TD_TRY(td_cuda_download(work->stream, work->launch->buffers[slot], work->slots[slot], bytes,
                              cancelled, err));
  }
  td_buffer to = {.data = &work->fault, .memory = TD_MEMORY_HOST};
  const void *from = work->slots[fault_slot(work)];
  size_t bytes = own_bytes(work, fault_slot(work));
  if (work->booth) {
    to = (td_buffer){.data = work->booth->tray + work->tray_fault, .memory = TD_MEMORY_PINNED};
    from = work->booth->memory + work->tray_fault;
    bytes = work->tray_end - work->tray_fault;
  }
  return bytes ? td_cuda_download(work->stream, &to, from, bytes, cancelled, err) : TD_OK;
}

static void clear_tray(execution *work) {
  TD_ASSERT(work->booth->tray);
  for (size_t slot = work->run->plan->input_count; slot < work->bound_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    const char *spot = bytes ? on_tray(work, slot) : NULL;
    if (spot) memcpy(work->launch->buffers[slot]->data, spot, bytes);
  }
  memcpy(&work->fault, work->booth->tray + work->tray_fault, own_bytes(work, fault_slot(work)));
}

static td_status enqueue(execution *work, td_error *err) {
  size_t inputs = work->run->plan->input_count;
  TD_TRY(bind_residents(work, err));
  work->booth = take_booth(work);
  if (work->booth) {
    bind_in_booth(work);
    find_graph(work);
  } else {
    TD_TRY(bind_from_pool(work, err));
  }
  TD_TRY(copy_in(work, err));
  if (copies_much(work, 0, inputs)) TD_TRY(td_cuda_stream_settle(work->stream, err));
  TD_TRY(work->graph ? replay(work, err) : launch_steps(work, &work->queue, err));
  if (copies_much(work, inputs, work->bound_count)) TD_TRY(leave_floor(work, err));
  return copy_out(work, err);
}

td_status td_cuda_execute(td_cuda_run *run, td_launch *launch, td_cuda_stream *stream,
                          td_cuda_turns *turns, td_error *err) {
  const td_plan *plan = run->plan;
  TD_TRY(td_cuda_heed(&launch->cancelled, err));
  execution work = {{stream->device, stream->handle, .admit = await_turn},
                    run,
                    launch,
                    stream,
                    turns,
                    .bound_count = plan->input_count + plan->output_count,
                    .slot_count = plan->slot_count + TD_CUDA_EXTRA_SLOTS,
                    .fault.instr = TD_CUDA_NO_FAULT};
  size_t size = work.slot_count * sizeof *work.slots + key_length(&work) * sizeof *work.key;
  work.slots = calloc(1, size);
  if (!work.slots) return td_out_of_memory(err, size);
  work.key = (uint64_t *)(work.slots + work.slot_count);

  td_status status = enqueue(&work, err);
  /* Freed in stream order, and before the wait, which then lets every stream reuse the memory. */
  size_t taken = 0;
  for (size_t slot = 0; slot < work.slot_count && !work.booth; slot++) {
    size_t bytes = work.slots[slot] ? own_bytes(&work, slot) : 0;
    if (bytes) cudaFreeAsync(work.slots[slot], stream->handle);
    taken += bytes;
  }
  status = td_cuda_stream_finish(stream, status, err);
  td_floor_leave(&turns->floor, &work.seat, td_now_ns());
  launch->busy_ns = work.seat.busy_ns;
  td_device_pool_refund(&run->context->memory, taken);
  if (work.booth) {
    if (status == TD_OK) clear_tray(&work);
    td_cuda_booth_leave(&run->context->replays, work.booth, work.graph);
  } else if (status == TD_OK && work.key_hash) {
    *seen_hash(&work) = work.key_hash;
  }
  free(work.slots);
  return status == TD_OK ? td_cuda_report_fault(plan, &work.fault, err) : status;
}
