/* The buffers of a job's inputs and outputs: which are used where they lie, and which are made. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/spans.h"
#include "server/engine/internal.h"
#include "server/engine/transfer.h"

#define COPY_PIECE_BYTES TD_MIB
/* One thread alone cannot fill the memory bus, so several copy more than this. */
#define SHARED_COPY_BYTES (4 * TD_MIB)
/* A job of this size may need fresh pages while buffers of other sizes lie idle. */
#define LARGE_JOB_BYTES TD_MIB
/* A job that runs from a message holds all of it, and is charged only for its scattered inputs. */
#define MOST_UNCHARGED_BYTES (64 * TD_KIB)

typedef enum { IN_PLACE, SCATTERED, NEW_ON_HOST, NEW_KEPT } treatment;

static size_t bound_count(const td_job *job) {
  return job->plan->input_count + job->plan->output_count;
}

static bool has_unknown_extent(const td_job *job, size_t slot) {
  size_t inputs = job->plan->input_count;
  return slot >= inputs && td_plan_unknown_axis(job->plan, slot - inputs) >= 0;
}

static treatment treatment_of(const td_job *job, size_t slot) {
  const td_binding *binding = &job->bindings[slot];
  bool is_input = slot < job->plan->input_count;
  /* It stays on the device until its size is known, so that no more than that crosses a bus. */
  if (has_unknown_extent(job, slot)) return NEW_KEPT;
  if (binding->kind == TD_BOUND_INLINE)
    return slot < 32 && job->needs.scattered >> slot & 1 ? SCATTERED : NEW_ON_HOST;
  if (binding->kind == TD_BOUND_SHARED) {
    bool staged = is_input ? job->plan->trusts_elements : job->needs.stages_outputs;
    return staged ? NEW_ON_HOST : IN_PLACE;
  }
  if (!is_input) return NEW_KEPT;
  /* A GPU copies in from the host by itself. */
  bool in_reach = binding->memory == job->placed_in || binding->memory == TD_HOST_MEMORY;
  return in_reach ? IN_PLACE : NEW_ON_HOST;
}

typedef struct {
  uintptr_t start, end;
  size_t slot;
} stretch;

static int compare_starts(const void *a, const void *b) {
  uintptr_t x = ((const stretch *)a)->start, y = ((const stretch *)b)->start;
  return (x > y) - (x < y);
}

/* The most of the client's memory that a slot stands for. */
static size_t shared_bytes(const td_job *job, size_t slot) {
  const td_plan *plan = job->plan;
  if (job->bindings[slot].kind != TD_BOUND_SHARED) return 0;
  return slot < plan->input_count ? plan->slot_bytes[slot]
                                  : td_type_bytes(&plan->output_types[slot - plan->input_count]);
}

static bool is_shared(const td_job *job, size_t slot) { return shared_bytes(job, slot); }

/* An output may take the place of an input, but must not be written while that is read. */
static td_status check_overlaps(td_job *job, td_error *err) {
  size_t count = 0, first_output = job->plan->input_count;
  for (size_t slot = 0; slot < bound_count(job); slot++) count += is_shared(job, slot);
  if (count < 2) return TD_OK;
  stretch *all = TD_ARENA_NEW(job->arena, stretch, count);
  if (!all) return td_out_of_memory(err, count * sizeof *all);
  for (size_t slot = 0, i = 0; slot < bound_count(job); slot++) {
    if (!is_shared(job, slot)) continue;
    uintptr_t start = (uintptr_t)job->bindings[slot].buffer->data;
    all[i++] = (stretch){start, start + shared_bytes(job, slot), slot};
  }
  qsort(all, count, sizeof *all, compare_starts);

  stretch input = {0}, output = {0}; /* Of those so far, the ones that reach furthest. */
  for (const stretch *at = all; at < all + count; at++) {
    bool is_output = at->slot >= first_output;
    if (is_output && at->start < output.end)
      return td_fail(err, TD_INVALID_ARGUMENT, "outputs %zu and %zu overlap in shared memory",
                     TD_MIN(output.slot, at->slot) - first_output,
                     TD_MAX(output.slot, at->slot) - first_output);
    if (at->start < (is_output ? input.end : output.end)) job->needs.stages_outputs = true;
    stretch *furthest = is_output ? &output : &input;
    if (at->end > furthest->end) *furthest = *at;
  }
  return TD_OK;
}

static void add(size_t *sum, size_t bytes) { *sum = td_add_saturating(*sum, bytes); }

/* A job that would wait behind others in a queue has its inputs copied, which leaves the
 * transport's memory to the requests that are arriving. */
static uint32_t choose_scattered(const td_job *job) {
  if (td_job_account(job)->queued) return 0;
  uint32_t chosen = 0;
  size_t bytes = 0;
  for (size_t i = 0; i < TD_MIN(job->plan->input_count, 32); i++) {
    if (!job->bindings[i].scattered || !(job->cost.scattered_inputs >> i & 1)) continue;
    chosen |= UINT32_C(1) << i;
    bytes += job->plan->slot_bytes[i];
  }
  return job->message_bytes <= bytes + MOST_UNCHARGED_BYTES ? chosen : 0;
}

td_status td_buffers_measure(td_job *job, td_error *err) {
  struct td_job_needs *needs = &job->needs;
  *needs =
      (struct td_job_needs){.stages_outputs = job->plan->trusts_elements || job->plan->unknown_axes,
                            .scattered = choose_scattered(job)};
  TD_TRY(check_overlaps(job, err));
  /* A GPU's workspace counts every input and output, and the CPU's none. */
  bool on_gpu = job->placed_in != TD_HOST_MEMORY;
  size_t workspace = job->cost.workspace_bytes;
  for (size_t slot = 0; slot < bound_count(job); slot++) {
    const td_binding *binding = &job->bindings[slot];
    size_t bytes = job->plan->slot_bytes[slot];
    treatment how = treatment_of(job, slot);
    if (how == IN_PLACE) {
      bool on_device = binding->kind == TD_BOUND_RESIDENT && binding->memory != TD_HOST_MEMORY;
      if (on_device && workspace != SIZE_MAX) workspace -= bytes;
      continue;
    }
    if (how != NEW_KEPT || !on_gpu) add(&needs->host_bytes, bytes);
    if (how == SCATTERED) {
      add(&needs->scattered_bytes, bytes);
      continue;
    }
    add(&needs->allocated, bytes);
    if (slot < job->plan->input_count) {
      add(&needs->copied_in, bytes);
      needs->downloads |= bytes && binding->kind == TD_BOUND_RESIDENT;
    } else if (has_unknown_extent(job, slot)) {
      add(&needs->fitted, bytes);
    } else if (binding->kind == TD_BOUND_SHARED) {
      add(&needs->copied_out, bytes);
    }
  }
  add(on_gpu ? &needs->device_bytes : &needs->host_bytes, workspace);
  return TD_OK;
}

static td_status mark_scattered(td_job *job, td_error *err) {
  const td_reader **all = TD_ARENA_NEW(job->arena, const td_reader *, job->plan->input_count);
  if (!all) return td_out_of_memory(err, job->plan->input_count * sizeof *all);
  job->launch.scattered = all;
  for (size_t i = 0; i < job->plan->input_count; i++) {
    if (treatment_of(job, i) != SCATTERED) continue;
    const td_reader *start = job->bindings[i].scattered;
    size_t count = td_mark_count(start->left);
    td_reader *marks = TD_ARENA_NEW(job->arena, td_reader, count);
    if (!marks) return td_out_of_memory(err, count * sizeof *marks);
    td_marks_fill(*start, marks);
    all[i] = marks;
  }
  return TD_OK;
}

td_status td_buffers_reserve(td_job *job, td_error *err) {
  job->buffers = TD_ARENA_NEW(job->arena, td_buffer *, bound_count(job));
  if (!job->buffers) return td_out_of_memory(err, bound_count(job) * sizeof *job->buffers);
  job->launch.buffers = job->buffers;
  if (job->needs.scattered) TD_TRY(mark_scattered(job, err));
  job->outputs = job->buffers + job->plan->input_count;
  job->output_types = job->plan->output_types;
  if (job->placed_in != TD_HOST_MEMORY) {
    job->device_hold.account = &job->tenant->accounts[job->placed_in];
    TD_TRY(td_hold_resize(&job->device_hold, job->needs.device_bytes, err));
  }
  return td_job_reserve(job, job->needs.host_bytes, err);
}

static td_status provide(td_job *job, size_t slot, td_error *err) {
  size_t bytes = job->plan->slot_bytes[slot];
  treatment how = treatment_of(job, slot);
  if (!bytes || how == SCATTERED) return TD_OK;
  if (how == IN_PLACE) {
    job->buffers[slot] = td_buffer_retain(job->bindings[slot].buffer);
    return TD_OK;
  }
  td_backend *backend = job->device->backend;
  td_memory kind = how == NEW_KEPT ? TD_MEMORY_DEVICE : TD_MEMORY_PINNED;
  td_buffer *buffer;
  td_status status = backend->vtable->alloc(backend, kind, bytes, &buffer, err);
  if (status == TD_RESOURCE_EXHAUSTED && how == NEW_ON_HOST)
    status = td_host_pool_alloc(job->engine->host_pool, bytes, &buffer, err);
  TD_TRY(status);
  bool on_gpu = how == NEW_KEPT && job->placed_in != TD_HOST_MEMORY;
  td_hold_hand_over(on_gpu ? &job->device_hold : &job->host_hold, buffer);
  job->buffers[slot] = buffer;
  return TD_OK;
}

static td_status transfer(td_job *job, td_location to, td_location from, size_t bytes,
                          const atomic_bool *cancelled, td_error *err) {
  td_transfer copy = {job->engine, job->tenant, to, from, bytes, .cancelled = cancelled};
  return td_transfer_run(&copy, err);
}

typedef struct {
  td_job *job;
  size_t input;
} loading;

static void load_piece(void *context, size_t piece) {
  const loading *at = context;
  td_job *job = at->job;
  size_t offset = piece * COPY_PIECE_BYTES;
  size_t bytes = TD_MIN(job->plan->slot_bytes[at->input] - offset, COPY_PIECE_BYTES);
  job->load(job, at->input, offset, bytes, (char *)job->buffers[at->input]->data + offset);
}

static td_status load(td_job *job, size_t input, td_error *err) {
  const td_binding *binding = &job->bindings[input];
  size_t bytes = job->plan->slot_bytes[input];
  if (!bytes || treatment_of(job, input) != NEW_ON_HOST) return TD_OK;
  if (binding->kind != TD_BOUND_INLINE)
    return transfer(job, (td_location){.buffer = job->buffers[input]},
                    (td_location){.buffer = binding->buffer, .memory = binding->memory}, bytes,
                    &job->launch.cancelled, err);
  if (bytes > SHARED_COPY_BYTES)
    td_workers_share(job->engine->copiers, (bytes - 1) / COPY_PIECE_BYTES + 1, load_piece,
                     &(loading){job, input});
  else
    job->load(job, input, 0, bytes, job->buffers[input]->data);
  return TD_OK;
}

td_status td_buffers_fill(td_job *job, td_error *err) {
  bool large = job->host_hold.bytes >= LARGE_JOB_BYTES;
  for (size_t slot = 0; slot < bound_count(job); slot++) TD_TRY(provide(job, slot, err));
  if (large) {
    /* Idle buffers make way before the new ones are touched, so that both fit in the limit. */
    td_quota *host = job->host_hold.account->quota;
    td_host_pool_trim(job->engine->host_pool, host->limit - host->used);
  }
  for (size_t i = 0; i < job->plan->input_count; i++) {
    td_status status = load(job, i, err);
    job->input_failed = status != TD_OK;
    TD_TRY(status);
  }
  return TD_OK;
}

static td_location location_of(const td_job *job, size_t slot) {
  return (td_location){job->buffers[slot], job->placed_in, .offset = 0};
}

static td_status read_extent(td_job *job, size_t output, td_type *type, td_error *err) {
  int64_t *extent = &type->shape.extents[td_plan_unknown_axis(job->plan, output)];
  td_location from = location_of(job, job->plan->input_count + output);
  from.offset = td_extent_offset(type);
  td_buffer to = {.data = extent, .bytes = sizeof *extent, .memory = TD_MEMORY_HOST};
  return *extent ? transfer(job, (td_location){.buffer = &to}, from, to.bytes, NULL, err) : TD_OK;
}

/* Swaps an output's buffer for one of its true size, which is charged only now, since it is usually
 * far below the bound. A reply may be sent from a host buffer that is half full. */
static td_status fit(td_job *job, size_t slot, size_t bytes, td_error *err) {
  td_location from = location_of(job, slot), to = {.memory = job->placed_in};
  bool is_kept = job->bindings[slot].kind == TD_BOUND_RESIDENT;
  bool may_stay = !is_kept && job->placed_in == TD_HOST_MEMORY;
  if (!from.buffer || (may_stay && bytes >= from.buffer->bytes / 2)) return TD_OK;
  TD_TRY((is_kept ? td_engine_alloc : td_engine_alloc_staging)(job->engine, job->tenant, to.memory,
                                                               bytes, &to.buffer, err));
  td_status status = transfer(job, to, from, bytes, &job->launch.cancelled, err);
  td_buffer_release(from.buffer);
  job->buffers[slot] = to.buffer;
  return status;
}

static td_status find_types(td_job *job, td_error *err) {
  size_t count = job->plan->output_count;
  td_type *types = TD_ARENA_NEW(job->arena, td_type, count);
  if (!types) return td_job_explain(job, td_out_of_memory(err, count * sizeof *types), err);
  job->output_types = memcpy(types, job->plan->output_types, count * sizeof *types);
  for (size_t i = 0; i < count; i++)
    if (td_plan_unknown_axis(job->plan, i) >= 0) TD_TRY(read_extent(job, i, &types[i], err));
  return TD_OK;
}

/* All that can refuse the job, so that one which is refused leaves shared memory as it was. */
static td_status settle_sizes(td_job *job, td_error *err) {
  /* The run has given back what these still stand for. */
  td_hold_release(&job->host_hold);
  td_hold_release(&job->device_hold);
  TD_TRY(find_types(job, err));
  if (job->sized) TD_TRY(job->sized(job, err));
  for (size_t i = 0, slot = job->plan->input_count; slot < bound_count(job); i++, slot++)
    if (has_unknown_extent(job, slot) && job->bindings[slot].kind != TD_BOUND_SHARED)
      TD_TRY(fit(job, slot, td_type_bytes(&job->output_types[i]), err));
  return TD_OK;
}

td_status td_buffers_deliver(td_job *job, td_error *err) {
  if (job->plan->unknown_axes) TD_TRY(settle_sizes(job, err));
  for (size_t i = 0, slot = job->plan->input_count; slot < bound_count(job); i++, slot++)
    if (job->bindings[slot].kind == TD_BOUND_SHARED)
      TD_TRY(transfer(job, (td_location){.buffer = job->bindings[slot].buffer},
                      location_of(job, slot), td_type_bytes(&job->output_types[i]), NULL, err));
  return TD_OK;
}

void td_buffers_release(td_job *job, bool keep_results) {
  for (size_t slot = 0; job->buffers && slot < bound_count(job); slot++) {
    bool is_result = slot >= job->plan->input_count && job->bindings[slot].kind != TD_BOUND_SHARED;
    if (is_result && keep_results) continue;
    td_buffer_release(job->buffers[slot]);
    job->buffers[slot] = NULL;
  }
}
