#include "kernels/cuda/run.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/cuda/emit.h"

/* A launch's slots go on after the plan's: those for partial results, then the fault flag. */
enum { FAULT_SLOT = TD_CUDA_PARTIAL_SLOTS, EXTRA_SLOTS };

/* For estimates. The first is what a small call took beyond the CPU's time, on an H200 in a virtual
 * machine. The others are guesses for a mid-range card. */
enum { LAUNCH_NS = 300000, KERNEL_NS = 5000, DEVICE_BYTES_PER_NS = 500 };

/* Longer copies are made without the floor, so that they overlap other tenants' kernels. */
#define SHORT_COPY_BYTES TD_MIB

/* What a walk over all the passes of a plan finds. */
typedef struct {
  size_t passes;
  size_t extra_bytes[EXTRA_SLOTS];
  int64_t most_blocks;
  double traffic; /* Bytes that the kernels read and write. */
} survey;

/* A pass takes kilobytes to describe and little time to work out, so a run keeps none. */
struct td_cuda_run {
  const td_plan *plan;
  td_cuda_thresholds thresholds;
  td_kernel_cache *cache;
  size_t extra_bytes[EXTRA_SLOTS];
  size_t kernel_count;
  td_cuda_kernel *kernels[]; /* One for each pass, in order. */
};

static td_cuda_passes passes_of(const td_plan *plan, size_t step, td_cuda_thresholds thresholds) {
  return (td_cuda_passes){
      .plan = plan, .group = &plan->steps[step].group, .thresholds = thresholds};
}

static survey take_survey(const td_plan *plan, td_cuda_thresholds thresholds) {
  survey found = {0};
  for (size_t step = 0; step < plan->step_count; step++) {
    const td_group *group = &plan->steps[step].group;
    for (int i = 0; i < group->instr_count; i++)
      if (td_cuda_can_fault(&group->instrs[i])) found.extra_bytes[FAULT_SLOT] = sizeof(uint32_t);
    for (int i = 0; i < group->load_count; i++)
      found.traffic +=
          (double)td_shape_count(&group->shape) * (double)td_dtype_size(group->loads[i].dtype);
    for (int i = 0; i < group->store_count; i++)
      found.traffic += (double)plan->slot_bytes[group->stores[i].slot];

    td_cuda_passes passes = passes_of(plan, step, thresholds);
    for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); found.passes++) {
      found.most_blocks = TD_MAX(found.most_blocks, pass.blocks);
      for (size_t i = 0; i < 2 && pass.partial_bytes[i]; i++) {
        size_t *bytes = &found.extra_bytes[pass.partial_slot - plan->slot_count + i];
        *bytes = TD_MAX(*bytes, pass.partial_bytes[i]);
      }
    }
  }
  return found;
}

td_cost td_cuda_estimate(const td_plan *plan, td_cuda_thresholds thresholds) {
  survey found = take_survey(plan, thresholds);
  size_t workspace = td_plan_bytes(plan, 0, plan->slot_count);
  for (int i = 0; i < EXTRA_SLOTS; i++)
    workspace = td_add_saturating(workspace, found.extra_bytes[i]);
  double copied = (double)td_plan_bytes(plan, 0, plan->input_count + plan->output_count);
  double ns = LAUNCH_NS + (double)found.passes * KERNEL_NS + copied / TD_CUDA_BUS_BYTES_PER_NS +
              found.traffic / DEVICE_BYTES_PER_NS;
  return (td_cost){(int64_t)TD_MIN(ns, 0x1p62), workspace};
}

static td_status acquire_kernels(td_cuda_run *run, td_text *text, td_error *err) {
  for (size_t step = 0; step < run->plan->step_count; step++) {
    td_cuda_passes passes = passes_of(run->plan, step, run->thresholds);
    for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); run->kernel_count++) {
      text->length = 0;
      td_cuda_emit(passes.group, &pass.variant, TD_CUDA_KERNEL_NAME, text);
      if (text->failed)
        return td_refuse(err, OUT_OF_MEMORY, "out of memory while writing a GPU kernel");
      TD_TRY(
          td_kernel_cache_acquire(run->cache, text->data, &run->kernels[run->kernel_count], err));
    }
  }
  return TD_OK;
}

td_status td_cuda_prepare(td_kernel_cache *cache, const td_plan *plan,
                          td_cuda_thresholds thresholds, td_cuda_run **out_run, td_error *err) {
  survey found = take_survey(plan, thresholds);
  if (found.most_blocks > INT32_MAX)
    return td_refuse(err, TOO_LARGE, "a step needs %lld blocks of threads, and a GPU takes %d",
                     (long long)found.most_blocks, INT32_MAX);
  size_t size = sizeof(td_cuda_run) + found.passes * sizeof(td_cuda_kernel *);
  td_cuda_run *run = malloc(size);
  if (!run) return td_out_of_memory(err, size);
  *run = (td_cuda_run){.plan = plan, .thresholds = thresholds, .cache = cache};
  memcpy(run->extra_bytes, found.extra_bytes, sizeof run->extra_bytes);
  td_text text = {0};
  td_status status = acquire_kernels(run, &text, err);
  td_text_free(&text);
  if (status == TD_OK)
    *out_run = run;
  else
    td_cuda_discard(run);
  return status;
}

void td_cuda_discard(td_cuda_run *run) {
  for (size_t i = 0; i < run->kernel_count; i++)
    td_kernel_cache_release(run->cache, run->kernels[i]);
  free(run);
}

typedef struct {
  const td_cuda_run *run;
  const td_launch *launch;
  td_device_pool *pool;
  td_cuda_stream *stream;
  td_cuda_turns *turns;
  td_seat seat;
  size_t bound_count, slot_count;
  void **slots;   /* On the device. */
  uint32_t fault; /* The flag's copy on the host. */
} execution;

/* The bytes that the launch takes from the pool for a slot: none for the caller's device buffers.
 */
static size_t own_bytes(const execution *work, size_t slot) {
  const td_plan *plan = work->run->plan;
  if (slot >= plan->slot_count) return work->run->extra_bytes[slot - plan->slot_count];
  size_t bytes = plan->slot_bytes[slot];
  bool resident =
      bytes && slot < work->bound_count && work->launch->buffers[slot]->memory == TD_MEMORY_DEVICE;
  return resident ? 0 : bytes;
}

static td_status bind_slots(execution *work, td_error *err) {
  for (size_t slot = 0; slot < work->slot_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    if (bytes) {
      TD_TRY(td_device_pool_take(work->pool, bytes, work->stream->handle, &work->slots[slot], err));
    } else if (slot < work->bound_count && work->run->plan->slot_bytes[slot]) {
      const td_buffer *buffer = work->launch->buffers[slot];
      if (!td_device_pool_owns(work->pool, buffer))
        return td_fail(err, TD_INTERNAL, "cuda:%d was given a buffer of another device",
                       work->pool->device->index);
      work->slots[slot] = buffer->data;
    }
  }
  return TD_OK;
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

/* Lets any tenant that is due go first, and says how many blocks the next launch may have. */
static td_status await_turn(execution *work, int64_t *out_blocks, td_error *err) {
  td_floor *floor = &work->turns->floor;
  if (!work->seat.granted) take_floor(work);
  td_floor_state state = td_floor_look(floor, td_now_ns());
  if (state == TD_FLOOR_YIELD) {
    TD_TRY(leave_floor(work, err));
    take_floor(work);
  }
  *out_blocks = state == TD_FLOOR_ALONE ? work->turns->slices.alone : work->turns->slices.shared;
  return td_cuda_heed(&work->launch->cancelled, err);
}

static td_status launch_pass(execution *work, size_t step, td_cuda_pass *pass,
                             const td_cuda_kernel *kernel, td_error *err) {
  const td_plan *plan = work->run->plan;
  const td_group *group = &plan->steps[step].group;
  td_params *params = &pass->params;
  for (int i = 0; i < pass->variant.load_count; i++)
    pass->sources[i].data = (char *)work->slots[pass->source_slots[i]] + pass->source_offsets[i];
  for (int i = 0; i < group->store_count; i++)
    params->stores[i] = work->slots[group->stores[i].slot];
  if (pass->partial_bytes[0]) {
    params->partial_values = work->slots[pass->partial_slot];
    params->partial_positions = work->slots[pass->partial_slot + 1];
  }
  params->fault = work->slots[plan->slot_count + FAULT_SLOT];
  params->first_instr = (uint32_t)(step * TD_GROUP_MAX_INSTRS);
  for (int i = 0, count = 0; i < group->instr_count; i++)
    if (group->instrs[i].code == TD_INSTR_SCALAR)
      memcpy(&params->scalars[count++], &work->launch->scalars[group->instrs[i].index],
             sizeof(td_element));

  void *arguments[] = {params, pass->sources};
  for (int64_t first = 0, blocks; first < pass->blocks; first += blocks) {
    if (first) TD_TRY(td_cuda_stream_pace(work->stream, err));
    TD_TRY(await_turn(work, &blocks, err));
    blocks = TD_MIN(blocks, pass->blocks - first);
    params->first_block = (uint32_t)first;
    cudaError_t code =
        cudaLaunchKernel(td_cuda_kernel_function(kernel), (dim3){(unsigned)blocks, 1, 1},
                         (dim3){TD_CUDA_THREADS, 1, 1}, arguments, 0, work->stream->handle);
    TD_TRY(td_cuda_check(work->pool->device, code, "launching a kernel", err));
  }
  return TD_OK;
}

static td_status launch_steps(execution *work, td_error *err) {
  const td_cuda_run *run = work->run;
  size_t launched = 0;
  for (size_t step = 0; step < run->plan->step_count; step++) {
    if (step) TD_TRY(td_cuda_stream_pace(work->stream, err));
    td_cuda_passes passes = passes_of(run->plan, step, run->thresholds);
    for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); launched++)
      TD_TRY(launch_pass(work, step, &pass, run->kernels[launched], err));
  }
  return TD_OK;
}

static td_status enqueue(execution *work, td_error *err) {
  const td_plan *plan = work->run->plan;
  td_buffer *const *buffers = work->launch->buffers;
  const atomic_bool *cancelled = &work->launch->cancelled;
  td_cuda_stream *stream = work->stream;
  TD_TRY(bind_slots(work, err));
  for (size_t slot = 0; slot < plan->input_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    if (bytes)
      TD_TRY(td_cuda_upload(stream, work->slots[slot], buffers[slot], bytes, cancelled, err));
  }
  void *flag = work->slots[plan->slot_count + FAULT_SLOT];
  if (flag)
    TD_TRY(td_cuda_check(stream->device,
                         cudaMemsetAsync(flag, 0xff, sizeof work->fault, stream->handle),
                         "clearing the fault flag", err));

  if (copies_much(work, 0, plan->input_count)) TD_TRY(td_cuda_stream_settle(stream, err));
  TD_TRY(launch_steps(work, err));
  if (copies_much(work, plan->input_count, work->bound_count)) TD_TRY(leave_floor(work, err));

  for (size_t slot = plan->input_count; slot < work->bound_count; slot++) {
    size_t bytes = own_bytes(work, slot);
    if (bytes)
      TD_TRY(td_cuda_download(stream, buffers[slot], work->slots[slot], bytes, cancelled, err));
  }
  td_buffer copy = {.data = &work->fault, .memory = TD_MEMORY_HOST};
  return flag ? td_cuda_download(stream, &copy, flag, sizeof work->fault, cancelled, err) : TD_OK;
}

td_status td_cuda_execute(const td_cuda_run *run, td_launch *launch, td_device_pool *pool,
                          td_cuda_stream *stream, td_cuda_turns *turns, td_error *err) {
  const td_plan *plan = run->plan;
  TD_TRY(td_cuda_heed(&launch->cancelled, err));
  execution work = {run,
                    launch,
                    pool,
                    stream,
                    turns,
                    .bound_count = plan->input_count + plan->output_count,
                    .slot_count = plan->slot_count + EXTRA_SLOTS,
                    .fault = TD_CUDA_NO_FAULT};
  work.slots = calloc(work.slot_count, sizeof *work.slots);
  if (!work.slots) return td_out_of_memory(err, work.slot_count * sizeof *work.slots);

  td_status status = enqueue(&work, err);
  /* Freed in stream order, and before the wait, which then lets every stream reuse the memory. */
  size_t taken = 0;
  for (size_t slot = 0; slot < work.slot_count; slot++) {
    size_t bytes = work.slots[slot] ? own_bytes(&work, slot) : 0;
    if (bytes) cudaFreeAsync(work.slots[slot], stream->handle);
    taken += bytes;
  }
  status = td_cuda_stream_finish(stream, status, err);
  td_floor_leave(&turns->floor, &work.seat, td_now_ns());
  launch->busy_ns = work.seat.busy_ns;
  td_device_pool_refund(pool, taken);
  free(work.slots);
  if (status != TD_OK || work.fault == TD_CUDA_NO_FAULT) return status;
  const td_group *group = &plan->steps[work.fault / TD_GROUP_MAX_INSTRS].group;
  return td_plan_fault(plan, &group->instrs[work.fault % TD_GROUP_MAX_INSTRS], err);
}
