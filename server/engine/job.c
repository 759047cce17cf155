#include "kernels/base/clock.h"
#include "server/engine/internal.h"

/* About what it costs to wake another thread and to hear back from it. */
enum { THREAD_HOP_NS = 40000 };
/* A network thread copies inputs up to this size itself, while they are still in its cache. */
#define INLINE_COPY_BYTES (4 * TD_MIB)
#define COPY_PIECE_BYTES TD_MIB
/* A job of this size may need fresh pages while buffers of other sizes lie idle. */
#define LARGE_JOB_BYTES TD_MIB

static size_t bound_count(const td_job *job) {
  return job->plan.input_count + job->plan.output_count;
}

td_status td_job_reserve(td_job *job, size_t bytes, td_error *err) {
  job->host_hold.account = &job->tenant->accounts[TD_HOST_MEMORY];
  return td_hold_resize(&job->host_hold, bytes, err);
}

void td_job_abandon(td_job *job) { td_hold_release(&job->host_hold); }

td_status td_job_plan(td_job *job, td_error *err) {
  td_graph graph;
  TD_TRY(td_program_validate(job->program, job->arena, &graph, err));
  TD_TRY(td_plan_build(&graph, job->arena, &job->plan, &job->launch.scalars, err));
  return td_place(job, err);
}

/* Gives back all that the job holds, and tells its owner. Its ticket is out of the scheduler. */
static void conclude(td_job *job, td_status status, const td_error *err) {
  td_backend *backend = job->device->backend;
  if (status != TD_OK && err->reason == TD_REASON_DEVICE_FAULT)
    td_device_fault(job->engine, job->device, err->text);
  if (job->run) backend->vtable->discard(backend, job->run);
  if (job->buffers) {
    size_t unwanted = status == TD_OK ? job->plan.input_count : bound_count(job);
    for (size_t i = 0; i < unwanted; i++) td_buffer_release(job->buffers[i]);
    job->outputs = job->buffers + job->plan.input_count;
  }
  td_hold_release(&job->host_hold);
  td_hold_release(&job->device_hold);
  job->done(job, status, err);
}

/* Why a job that has not started should not. */
static td_status check_wanted(td_job *job, td_error *err) {
  if (job->deadline_ns != INT64_MAX && td_now_ns() >= job->deadline_ns)
    return td_refuse(err, DEADLINE, "the deadline passed before the job started");
  if (job->launch.cancelled) return td_refuse(err, CANCELLED, "the job was cancelled");
  return TD_OK;
}

static void leave_scheduler(td_job *job, bool completed) {
  td_device *device = job->device;
  pthread_mutex_lock(&device->lock);
  td_sched_finish(&device->sched, &job->ticket);
  device->completed += completed;
  pthread_mutex_unlock(&device->lock);
}

/* On TD_OK the job may already be gone. */
static td_status launch(td_job *job, td_error *err) {
  TD_TRY(check_wanted(job, err));
  td_backend *backend = job->device->backend;
  job->started_at = td_now_ns();
  job->queue_ns = job->started_at - job->admitted_at;
  return backend->vtable->submit(backend, job->run, &job->launch, err);
}

/* Fills the device's free slots. One thread does so at a time and looks again after each job, so a
 * launch that ends inside submit does not recurse. */
static void dispatch(td_device *device) {
  pthread_mutex_lock(&device->lock);
  while (!device->dispatching && device->sched.waiting) {
    td_ticket *ticket = td_sched_next(&device->sched, td_now_ns());
    if (!ticket) break;
    device->dispatching = true;
    pthread_mutex_unlock(&device->lock);

    td_job *job = TD_CONTAINER_OF(ticket, td_job, ticket);
    td_error err;
    td_status status = launch(job, &err);
    if (status != TD_OK) {
      leave_scheduler(job, false);
      conclude(job, status, &err);
    }

    pthread_mutex_lock(&device->lock);
    device->dispatching = false;
  }
  pthread_mutex_unlock(&device->lock);
}

static void end_job(td_job *job, td_status status, const td_error *err) {
  leave_scheduler(job, status == TD_OK);
  /* The next job goes first, so that the device works while this one's reply is written. */
  dispatch(job->device);
  conclude(job, status, err);
}

static void launch_done(td_launch *finished, td_status status, const td_error *err) {
  td_job *job = TD_CONTAINER_OF(finished, td_job, launch);
  job->run_ns = td_now_ns() - job->started_at;
  end_job(job, status, err);
}

static td_status reserve(td_job *job, td_error *err) {
  job->buffers = TD_ARENA_NEW(job->arena, td_buffer *, bound_count(job));
  if (!job->buffers) return td_out_of_memory(err, bound_count(job) * sizeof *job->buffers);
  job->launch.buffers = job->buffers;

  size_t host_bytes = td_plan_bytes(&job->plan, 0, bound_count(job));
  host_bytes = td_add_saturating(host_bytes, job->arena->taken);
  if (job->device->memory == TD_HOST_MEMORY)
    return td_job_reserve(job, td_add_saturating(host_bytes, job->cost.workspace_bytes), err);
  job->device_hold.account = &job->tenant->accounts[job->device->memory];
  TD_TRY(td_hold_resize(&job->device_hold, job->cost.workspace_bytes, err));
  return td_job_reserve(job, host_bytes, err);
}

static td_status allocate(td_job *job, size_t slot, td_error *err) {
  td_backend *backend = job->device->backend;
  size_t bytes = job->plan.slot_bytes[slot];
  if (!bytes) return TD_OK;
  td_buffer *buffer;
  td_status status = backend->vtable->alloc(backend, TD_MEMORY_PINNED, bytes, &buffer, err);
  if (status == TD_RESOURCE_EXHAUSTED)
    status = td_host_pool_alloc(job->engine->host_pool, bytes, &buffer, err);
  TD_TRY(status);
  td_hold_hand_over(&job->host_hold, buffer);
  job->buffers[slot] = buffer;
  return TD_OK;
}

typedef struct {
  td_job *job;
  size_t input;
} loading;

static void load_piece(void *context, size_t piece) {
  const loading *at = context;
  td_job *job = at->job;
  size_t offset = piece * COPY_PIECE_BYTES;
  size_t bytes = TD_MIN(job->plan.slot_bytes[at->input] - offset, COPY_PIECE_BYTES);
  job->load(job, at->input, offset, bytes, (char *)job->buffers[at->input]->data + offset);
}

/* One thread alone cannot fill the memory bus, so several copy a large input. */
static void load(td_job *job, size_t input) {
  size_t bytes = job->plan.slot_bytes[input];
  if (bytes > INLINE_COPY_BYTES)
    td_workers_share(job->engine->copiers, (bytes - 1) / COPY_PIECE_BYTES + 1, load_piece,
                     &(loading){job, input});
  else if (bytes)
    job->load(job, input, 0, bytes, job->buffers[input]->data);
}

/* Readies the buffers and the run. */
static td_status stage(td_job *job, td_error *err) {
  TD_TRY(check_wanted(job, err));
  bool large = job->host_hold.bytes >= LARGE_JOB_BYTES;
  for (size_t slot = 0; slot < bound_count(job); slot++) TD_TRY(allocate(job, slot, err));
  if (large) {
    /* Idle buffers make way before the new ones are touched, so that both fit in the limit. */
    td_quota *host = job->host_hold.account->quota;
    td_host_pool_trim(job->engine->host_pool, host->limit - host->used);
  }
  for (size_t i = 0; i < job->plan.input_count; i++) load(job, i);
  job->loaded(job);
  td_backend *backend = job->device->backend;
  td_run *run;
  TD_TRY(backend->vtable->prepare(backend, &job->plan, &run, err));
  job->run = run;
  return TD_OK;
}

static void stage_and_queue(td_task *task) {
  td_job *job = TD_CONTAINER_OF(task, td_job, task);
  td_device *device = job->device;
  td_error err;
  td_status status = stage(job, &err);
  if (status == TD_OK) {
    /* Under the lock, so that a cancellation is either seen here or finds the job in the queue. */
    pthread_mutex_lock(&device->lock);
    status = check_wanted(job, &err);
    if (status == TD_OK) td_sched_ready(&device->sched, &job->ticket);
    pthread_mutex_unlock(&device->lock);
  }
  if (status == TD_OK)
    dispatch(device);
  else
    end_job(job, status, &err);
}

/* On TD_OK the job may already be gone. */
static td_status admit(td_job *job, td_error *err) {
  TD_TRY(reserve(job, err));
  td_device *device = job->device;
  td_workers *workers = NULL;
  if (device->backend->slow_prepare)
    workers = job->engine->compilers;
  else if (td_plan_bytes(&job->plan, 0, job->plan.input_count) > INLINE_COPY_BYTES)
    workers = job->engine->copiers;
  bool tiny = !workers && device->backend->runs_on_caller && job->cost.ns <= THREAD_HOP_NS;

  pthread_mutex_lock(&device->lock);
  bool here = tiny && td_sched_start_if_idle(&device->sched, &job->ticket);
  bool admitted = here || td_sched_admit(&device->sched, &job->ticket);
  pthread_mutex_unlock(&device->lock);
  if (!admitted)
    return td_refuse(err, QUEUE_FULL,
                     "the queue of %s is full: %d jobs wait, which is the limit (--max-queued)",
                     device->name, job->engine->options.max_queued);
  if (here) {
    job->launch.on_caller = true;
    TD_TRY(stage(job, err));
    return launch(job, err);
  }
  if (workers)
    td_workers_post(workers, &job->task);
  else
    stage_and_queue(&job->task);
  return TD_OK;
}

void td_job_submit(td_job *job) {
  job->admitted_at = td_now_ns();
  job->ticket = (td_ticket){.cost_ns = job->cost.ns, .deadline_ns = job->deadline_ns};
  job->launch.done = launch_done;
  job->task.run = stage_and_queue;
  td_error err;
  td_status status = admit(job, &err);
  if (status == TD_OK) return;
  if (job->program->node_count == 1) td_error_prefix(&err, "%s", job->plan.node_names[0]);
  end_job(job, status, &err);
}

void td_job_cancel(td_job *job) {
  td_device *device = job->device;
  pthread_mutex_lock(&device->lock);
  job->launch.cancelled = true;
  bool was_queued = job->ticket.state == TD_TICKET_READY;
  if (was_queued) td_sched_finish(&device->sched, &job->ticket);
  pthread_mutex_unlock(&device->lock);
  td_error err;
  if (was_queued) conclude(job, check_wanted(job, &err), &err);
}
