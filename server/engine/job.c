#include "kernels/backend/hop.h"
#include "kernels/base/clock.h"
#include "server/engine/internal.h"

/* A job that was measured to take this long is not tiny, whatever its estimate says. It is also the
 * most that a tenant may run on network threads, while others compete, before it takes a turn. */
enum { MOST_INLINE_NS = 1000000 };
/* A network thread copies inputs up to this size itself, while they are still in its cache. */
#define INLINE_COPY_BYTES (4 * TD_MIB)
enum { COPIED_BYTES_PER_NS = 16 };
/* A larger copy of shared memory is shared out, and so waits for other threads. */
#define INLINE_SHARED_BYTES TD_MIB
/* A GPU's driver may take a while to find more memory than this. */
#define INLINE_GPU_BYTES TD_MIB

/* A job's two holds on the host grow as one, so that what can never fit is refused as such. */
static td_status resize_on_host(td_job *job, td_hold *hold, size_t bytes, td_error *err) {
  hold->account = &job->tenant->accounts[TD_HOST_MEMORY];
  td_hold both = {hold->account, job->host_hold.bytes + job->description_hold.bytes};
  TD_TRY(td_hold_resize(&both, td_add_saturating(both.bytes - hold->bytes, bytes), err));
  hold->bytes = bytes;
  return TD_OK;
}

td_status td_job_reserve(td_job *job, size_t bytes, td_error *err) {
  return resize_on_host(job, &job->host_hold, bytes, err);
}

static bool pay_for_description(void *owner, size_t bytes) {
  td_job *job = owner;
  td_hold *hold = &job->description_hold;
  job->refusal =
      resize_on_host(job, hold, td_add_saturating(hold->bytes, bytes), &job->refusal_text);
  return job->refusal == TD_OK;
}

void td_job_charge_arena(td_job *job) {
  job->arena->may_take = pay_for_description;
  job->arena->owner = job;
}

td_status td_job_explain(const td_job *job, td_status failure, td_error *err) {
  if (job->refusal == TD_OK) return failure;
  *err = job->refusal_text;
  td_error_prefix(err, "reading and planning the request");
  return job->refusal;
}

td_status td_job_plan(td_job *job, td_error *err) {
  td_graph graph;
  TD_TRY(td_program_validate(job->program, job->arena, &graph, err));
  TD_TRY(td_plan_cache_acquire(job->engine->plans, job->tenant, &graph, job->arena, &job->cached,
                               err));
  job->plan = &job->cached->plan;
  TD_TRY(td_plan_scalars(job->plan, &graph, job->arena, &job->launch.scalars, err));
  return td_place(job, err);
}

td_status td_job_hold_plan(td_job *job, td_held_plan *out_plan, td_error *err) {
  td_graph graph;
  TD_TRY(td_program_validate(job->program, job->arena, &graph, err));
  return td_plan_cache_build_held(job->engine->plans, &graph, job->arena, &out_plan->cached,
                                  &out_plan->scalars, err);
}

td_status td_held_plan_prepare(td_engine *engine, td_held_plan plan, int memory, td_error *err) {
  td_device *device = td_device_of(engine, memory);
  td_run *run;
  bool is_private;
  td_status status = td_cached_plan_prepare(plan.cached, device->in_cache, &run, &is_private, err);
  return td_device_note_outcome(engine, device, status, err);
}

td_status td_job_use_plan(td_job *job, td_held_plan plan, td_error *err) {
  plan.cached->references++;
  job->cached = plan.cached;
  job->plan = &plan.cached->plan;
  job->launch.scalars = plan.scalars;
  return td_place(job, err);
}

td_status td_job_peak(td_job *job, size_t *out_bytes, td_error *err) {
  TD_TRY(td_buffers_measure(job, err));
  *out_bytes = job->placed_in == TD_HOST_MEMORY ? job->needs.host_bytes : job->needs.device_bytes;
  *out_bytes = td_add_saturating(*out_bytes, job->needs.fitted);
  return TD_OK;
}

void td_job_release(td_job *job) {
  td_buffers_release(job, false);
  job->buffers = job->outputs = NULL;
  td_cached_plan_release(job->cached);
  job->cached = NULL;
  job->plan = NULL;
  td_arena_free(job->arena);
  td_hold_release(&job->host_hold);
  td_hold_release(&job->description_hold);
}

/* Gives back what the job needed to run, and tells its owner. Its ticket is out of the scheduler.
 */
static void conclude(td_job *job, td_status status, const td_error *err) {
  td_backend *backend = job->device->backend;
  if (status != TD_OK && err->reason == TD_REASON_DEVICE_FAULT && !job->input_failed)
    td_device_fault(job->engine, job->device, err->text);
  if (job->run_is_private) backend->vtable->discard(backend, job->run);
  if (job->needs.scattered) job->loaded(job);
  td_buffers_release(job, status == TD_OK);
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

static void resume(td_task *task) {
  td_job *job = TD_CONTAINER_OF(task, td_job, task);
  td_planner_leave(job);
  td_error err;
  job->resume(job, check_wanted(job, &err), &err);
}

td_status td_job_defer(td_job *job, td_error *err) {
  TD_TRY(td_planner_join(job, err));
  job->task.run = resume;
  td_workers_post(job->engine->planners, job->tenant, &job->task);
  return TD_OK;
}

/* Gives up the device's lock, once the account shows what its queue holds. */
static void publish_and_unlock(td_device *device, td_account *account) {
  atomic_store_explicit(&account->queued, account->queue.waiting, memory_order_relaxed);
  atomic_store_explicit(&account->running, account->queue.running, memory_order_relaxed);
  bool has_jobs = device->sched.waiting || device->sched.running;
  if (device->has_jobs != has_jobs) device->has_jobs = has_jobs;
  pthread_mutex_unlock(&device->lock);
}

static void leave_scheduler(td_job *job) {
  td_device *device = job->device;
  td_compiler_leave(job);
  pthread_mutex_lock(&device->lock);
  if (job->run_ns && !job->launch.on_caller)
    td_sched_note_end(&job->ticket, job->launch.cancelled, job->started_at + job->run_ns);
  td_sched_finish(&device->sched, &job->ticket);
  publish_and_unlock(device, td_job_account(job));
}

/* On TD_OK the job may already be gone. */
static td_status launch(td_job *job, td_error *err) {
  TD_TRY(check_wanted(job, err));
  td_backend *backend = job->device->backend;
  job->started_at = td_now_ns();
  job->queue_ns = job->started_at - job->admitted_at;
  return backend->vtable->submit(backend, job->run, &job->launch, err);
}

/* Fills a tenant's free slots. One thread does so at a time and looks again after each job, so a
 * launch that ends inside submit does not recurse. */
static void dispatch(td_device *device, td_account *account) {
  pthread_mutex_lock(&device->lock);
  while (!account->dispatching && account->queue.waiting) {
    td_ticket *ticket = td_sched_next(&device->sched, &account->queue, td_now_ns());
    if (!ticket) break;
    account->dispatching = true;
    bool shed = ticket->state == TD_TICKET_OUT;
    publish_and_unlock(device, account);

    td_job *job = TD_CONTAINER_OF(ticket, td_job, ticket);
    td_error err;
    td_status status = shed ? check_wanted(job, &err) : launch(job, &err);
    if (shed && status == TD_OK)
      status = td_refuse_admission(job->engine, device, job->tenant, TD_TOO_LATE, &err);
    if (status != TD_OK) {
      leave_scheduler(job);
      conclude(job, status, &err);
    }

    pthread_mutex_lock(&device->lock);
    account->dispatching = false;
  }
  pthread_mutex_unlock(&device->lock);
}

static void deliver_and_conclude(td_task *task) {
  td_job *job = TD_CONTAINER_OF(task, td_job, task);
  td_error err;
  conclude(job, td_buffers_deliver(job, &err), &err);
}

static bool delivers_slowly(const td_job *job) {
  const struct td_job_needs *needs = &job->needs;
  return td_add_saturating(needs->copied_out, needs->fitted) > INLINE_SHARED_BYTES ||
         (needs->fitted && job->placed_in != TD_HOST_MEMORY);
}

static void end_job(td_job *job, td_status status, const td_error *err) {
  if (status == TD_OK) {
    td_counter_raise(&job->device->completed);
    td_job_account(job)->completed++;
  }
  if (!job->unscheduled) {
    leave_scheduler(job);
    /* The next job goes first, so that the device works while this one's reply is written. */
    dispatch(job->device, td_job_account(job));
  }
  job->task.run = deliver_and_conclude;
  if (status != TD_OK || !(job->needs.copied_out || job->plan->unknown_axes))
    conclude(job, status, err);
  else if (delivers_slowly(job))
    td_workers_post(job->engine->copiers, job->tenant, &job->task);
  else
    deliver_and_conclude(&job->task);
}

static int threads_of(const td_device *device) { return TD_MAX(device->backend->threads, 1); }

/* Charges for work that the backend did on this thread, and learns what the plan costs. */
static void account_for(td_job *job, td_status status) {
  td_account *account = td_job_account(job);
  int64_t ns = job->run_ns;
  if (job->launch.on_caller) {
    int64_t charge = ns / threads_of(job->device);
    account->busy_ns += (uint64_t)charge;
    if (job->contended) account->share.owed_ns += charge;
  } else {
    ns = job->launch.busy_ns;
  }
  td_cached_plan_note_run(job->cached, job->device->in_cache, ns, status == TD_OK);
}

static void launch_done(td_launch *finished, td_status status, const td_error *err) {
  td_job *job = TD_CONTAINER_OF(finished, td_job, launch);
  job->run_ns = td_now_ns() - job->started_at;
  account_for(job, status);
  end_job(job, status, err);
}

/* Readies the buffers and the run. */
static td_status stage(td_job *job, td_error *err) {
  TD_TRY(check_wanted(job, err));
  TD_TRY(td_buffers_fill(job, err));
  if (!job->needs.scattered) job->loaded(job);
  return td_cached_plan_prepare(job->cached, job->device->in_cache, &job->run, &job->run_is_private,
                                err);
}

static void stage_and_queue(td_task *task) {
  td_job *job = TD_CONTAINER_OF(task, td_job, task);
  td_device *device = job->device;
  td_account *account = td_job_account(job);
  td_error err;
  td_status status = stage(job, &err);
  td_compiler_leave(job);
  if (status == TD_OK) {
    /* Under the lock, so that a cancellation is either seen here or finds the job in the queue. */
    pthread_mutex_lock(&device->lock);
    status = check_wanted(job, &err);
    if (status == TD_OK) td_sched_ready(&device->sched, &job->ticket);
    pthread_mutex_unlock(&device->lock);
  }
  if (status == TD_OK)
    dispatch(device, account);
  else
    end_job(job, status, &err);
}

/* Who stages the job. NULL if that is quick enough for this thread. */
static td_workers *stagers(td_job *job) {
  const struct td_job_needs *needs = &job->needs;
  if (job->device->backend->slow_prepare && !td_cached_plan_run(job->cached, job->device->in_cache))
    return job->engine->compilers;
  bool slow = needs->downloads || needs->copied_in > INLINE_COPY_BYTES ||
              (job->placed_in != TD_HOST_MEMORY && needs->allocated > INLINE_GPU_BYTES);
  return slow ? job->engine->copiers : NULL;
}

/* On an idle device, this thread may also spend the time that scattered inputs have spared it. */
static int64_t most_ns_here(const td_job *job) {
  size_t spared = job->needs.scattered_bytes;
  if (!spared || spared > INLINE_COPY_BYTES || job->device->has_jobs) return TD_THREAD_HOP_NS;
  return TD_THREAD_HOP_NS + (int64_t)spared / COPIED_BYTES_PER_NS;
}

/* Whether a tiny job may run on this thread. While others compete, a tenant does so only on a small
 * credit, which its next turn in the backend settles. The device is locked. */
static bool start_here(td_job *job, td_account *account) {
  td_sched *sched = &job->device->sched;
  job->contended = td_sched_is_contended(sched, &account->queue);
  if (job->contended && (account->queue.running ||
                         account->share.owed_ns * threads_of(job->device) >= MOST_INLINE_NS))
    return false;
  return td_sched_start_if_idle(sched, &job->ticket);
}

/* On TD_OK the job may already be gone. */
static td_status run_here(td_job *job, td_error *err) {
  job->launch.on_caller = true;
  TD_TRY(stage(job, err));
  return launch(job, err);
}

/* On TD_OK the job may already be gone. */
static td_status admit(td_job *job, td_error *err) {
  TD_TRY(td_buffers_measure(job, err));
  TD_TRY(td_buffers_reserve(job, err));
  td_device *device = job->device;
  td_account *account = td_job_account(job);
  td_workers *workers = stagers(job);
  if (workers && workers == job->engine->compilers) TD_TRY(td_compiler_join(job, err));
  bool tiny = !workers && device->backend->runs_on_caller && job->cost.ns <= most_ns_here(job) &&
              td_cached_plan_measured(job->cached, device->in_cache) < MOST_INLINE_NS;
  /* With nobody to take turns with, the network threads need not meet at the device's lock. */
  job->unscheduled = tiny && !device->has_jobs;
  if (job->unscheduled) return run_here(job, err);

  pthread_mutex_lock(&device->lock);
  bool here = tiny && start_here(job, account);
  td_admission verdict =
      here ? TD_ADMITTED : td_sched_admit(&device->sched, &job->ticket, job->admitted_at);
  publish_and_unlock(device, account);
  if (verdict != TD_ADMITTED)
    return td_refuse_admission(job->engine, device, job->tenant, verdict, err);
  if (here) return run_here(job, err);
  if (workers)
    td_workers_post(workers, job->tenant, &job->task);
  else
    stage_and_queue(&job->task);
  return TD_OK;
}

static td_ticket ticket_for(const td_job *job) {
  const td_device *device = job->device;
  int64_t measured = td_cached_plan_measured(job->cached, device->in_cache);
  size_t bindings = job->plan->input_count + job->plan->output_count;
  return (td_ticket){
      .queue = &td_job_account(job)->queue,
      .cost_ns = measured ? measured / threads_of(device) : td_cost_on(job, device, bindings).ns,
      .deadline_ns = job->deadline_ns,
      .measured = measured != 0};
}

void td_job_submit(td_job *job) {
  job->admitted_at = td_now_ns();
  job->ticket = ticket_for(job);
  job->launch.share = &td_job_account(job)->share;
  job->launch.done = launch_done;
  job->task.run = stage_and_queue;
  job->submitted_to = job->device;
  td_error err;
  td_status status = admit(job, &err);
  if (status == TD_OK) return;
  status = td_job_explain(job, status, &err);
  if (job->program->node_count == 1) td_error_prefix(&err, "%s", job->plan->node_names[0]);
  end_job(job, status, &err);
}

void td_job_cancel(td_job *job) {
  /* In this order, so that a job which is not submitted yet will see the flag. */
  job->launch.cancelled = true;
  td_job_withdraw(job);
}

void td_job_withdraw(td_job *job) {
  td_device *device = job->submitted_to;
  if (!device) return;
  pthread_mutex_lock(&device->lock);
  bool was_queued = job->ticket.state == TD_TICKET_READY;
  if (was_queued) td_sched_finish(&device->sched, &job->ticket);
  publish_and_unlock(device, td_job_account(job));
  td_error err;
  if (was_queued) conclude(job, check_wanted(job, &err), &err);
}
