#include "kernels/cpu/cpu.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/backend/hop.h"
#include "kernels/cpu/map.h"
#include "kernels/cpu/pool.h"
#include "kernels/cpu/reduce.h"
#include "kernels/cpu/routines.h"

typedef struct {
  td_backend base;
  td_host_pool *memory;
  td_pool *pool;
  pthread_mutex_t fault_lock;
  td_loops loops;
} cpu_backend;

typedef struct {
  enum { STEP_MAP, STEP_REDUCTION, STEP_ROUTINE } kind;
  int64_t pass_count;
  size_t workspace_bytes;
  double ns; /* On one thread. */
  union {
    td_cut cut;
    td_map map;
    td_reduction reduction;
  };
} cpu_step;

/* The steps' walks follow the steps, in the same allocation. */
struct td_run {
  const td_plan *plan;
  size_t workspace_bytes; /* The most that a step needs. */
  double ns;              /* On one thread. */
  cpu_step steps[];
};

/* A launch on its way through the passes of its steps, some of which are empty. */
typedef struct {
  cpu_backend *cpu;
  const td_run *run;
  td_launch *launch;
  td_bindings bindings;
  td_buffer *workspace;
  size_t step;
  int64_t pass;
  _Atomic(const td_instr *) fault;
  atomic_bool abandoned;
  /* The first chunk that met a bad index, or NO_CHUNK, and that index. Set under fault_lock. */
  _Atomic int64_t bad_chunk;
  int64_t bad_index;
  td_pool_task task;
} cpu_job;

#define NO_CHUNK INT64_MAX

static size_t walk_count(const td_step *step) {
  return step->kind == TD_STEP_GROUP ? (size_t)step->group.load_count : 0;
}

/* Nanoseconds for one element on one thread, to within a factor of a few. */
static double element_ns(const td_group *group) {
  double ns = 0;
  for (int i = 0; i < group->instr_count; i++) {
    const td_instr *instr = &group->instrs[i];
    double per_byte = instr->code == TD_INSTR_SCALAR ? 0
                      : instr->code == TD_INSTR_LOAD ? 0.04
                                                     : 0.02;
    if (instr->code == TD_INSTR_APPLY &&
        (instr->op->form == TD_FORM_MATH || instr->op->costly || instr->op->fault))
      per_byte = instr->op->fault && td_is_floating(instr->dtype) ? 0.06 : 0.3;
    if (instr->code == TD_INSTR_APPLY && td_is_complex(instr->dtype) && instr->op->complex_ulp[0])
      ns += instr->op->form == TD_FORM_MATH ? 50 : 1;
    ns += per_byte * (double)td_dtype_size(instr->dtype);
  }
  return TD_MAX(ns, 0.02);
}

static double group_ns(const td_group *group) {
  return (double)td_shape_count(&group->shape) * element_ns(group);
}

/* Into how many chunks to cut a group at least, so that every thread has the same few. */
static int64_t fewest_chunks(double ns, int threads) {
  enum { SHORTEST_NS = 8000, FOR_EACH_THREAD = 4 };
  if (threads == 1) return 1;
  int64_t count = (int64_t)fmin(ns / SHORTEST_NS, FOR_EACH_THREAD * threads);
  return count > threads ? count - count % threads : TD_MAX(count, 1);
}

static void init_step(const cpu_backend *cpu, const td_step *from, td_walk *walks, cpu_step *step) {
  if (from->kind == TD_STEP_ROUTINE) {
    td_routine_cut(from->routine, &cpu->loops, &step->cut);
    step->kind = STEP_ROUTINE;
    step->pass_count = step->cut.pass_count;
    step->workspace_bytes = step->cut.workspace_bytes;
    step->ns = step->cut.ns;
    return;
  }
  step->ns = group_ns(&from->group);
  int64_t chunks = fewest_chunks(step->ns, cpu->base.threads);
  if (from->group.reduce_at >= 0) {
    td_reduction_init(&step->reduction, &from->group, &cpu->loops, chunks, walks);
    step->kind = STEP_REDUCTION;
    step->pass_count = 2;
    step->workspace_bytes = step->reduction.workspace_bytes;
  } else {
    td_map_init(&step->map, &from->group, &cpu->loops, chunks, walks);
    step->kind = STEP_MAP;
    step->pass_count = 1;
    step->workspace_bytes = 0;
  }
}

static td_status prepare(td_backend *backend, const td_plan *plan, td_run **out_run,
                         td_error *err) {
  if (plan->in_planes) plan = plan->in_planes;
  size_t bytes = sizeof(td_run) + plan->step_count * sizeof(cpu_step);
  for (size_t i = 0; i < plan->step_count; i++)
    bytes += walk_count(&plan->steps[i]) * sizeof(td_walk);
  td_run *run = malloc(bytes);
  if (!run) return td_out_of_memory(err, bytes);
  run->plan = plan;
  run->workspace_bytes = 0;
  run->ns = 0;
  td_walk *walks = (td_walk *)&run->steps[plan->step_count];
  for (size_t i = 0; i < plan->step_count; i++) {
    init_step((cpu_backend *)backend, &plan->steps[i], walks, &run->steps[i]);
    walks += walk_count(&plan->steps[i]);
    run->workspace_bytes = TD_MAX(run->workspace_bytes, run->steps[i].workspace_bytes);
    run->ns += run->steps[i].ns;
  }
  *out_run = run;
  return TD_OK;
}

static void discard(td_backend *backend, td_run *run) {
  (void)backend;
  free(run);
}

/* The chunks before a bad one still run, so the index that is reported does not depend on timing.
 */
static void run_routine_chunk(cpu_job *job, const td_cut *cut, char *workspace, int64_t chunk) {
  int64_t index;
  if (chunk > job->bad_chunk ||
      td_routine_run(job->run->plan->steps[job->step].routine, &job->cpu->loops, cut,
                     &job->bindings, workspace, job->pass, chunk, &index))
    return;
  pthread_mutex_lock(&job->cpu->fault_lock);
  if (chunk < job->bad_chunk) {
    job->bad_chunk = chunk;
    job->bad_index = index;
  }
  pthread_mutex_unlock(&job->cpu->fault_lock);
}

static bool run_chunk(td_pool_task *task, int64_t chunk) {
  cpu_job *job = TD_CONTAINER_OF(task, cpu_job, task);
  if (atomic_load_explicit(&job->launch->cancelled, memory_order_relaxed)) {
    atomic_store(&job->abandoned, true);
    return false;
  }
  const cpu_step *step = &job->run->steps[job->step];
  char *workspace = job->workspace ? job->workspace->data : NULL;
  if (step->kind == STEP_ROUTINE) {
    run_routine_chunk(job, &step->cut, workspace, chunk);
    return true;
  }
  const td_instr *fault =
      step->kind == STEP_MAP
          ? td_map_run(&step->map, &job->bindings, chunk)
          : td_reduction_run(&step->reduction, &job->bindings, workspace, (int)job->pass, chunk);
  if (fault) atomic_store(&job->fault, fault);
  return !fault;
}

/* Moves to the first pass from job->pass on that has chunks. Returns false when the job is over. */
static bool find_work(cpu_job *job) {
  if (job->fault || job->abandoned || job->bad_chunk != NO_CHUNK) return false;
  for (; job->step < job->run->plan->step_count; job->step++, job->pass = 0) {
    const cpu_step *step = &job->run->steps[job->step];
    for (; job->pass < step->pass_count; job->pass++) {
      job->task.chunk_count = step->kind == STEP_ROUTINE ? step->cut.chunk_count
                              : step->kind == STEP_MAP   ? step->map.chunk_count
                                                         : step->reduction.chunk_counts[job->pass];
      job->task.recurs = job->step + 1 < job->run->plan->step_count ||
                         (step->kind == STEP_ROUTINE && job->pass + 1 < step->pass_count);
      if (job->task.chunk_count) return true;
    }
  }
  return false;
}

static td_status outcome(const cpu_job *job, td_error *err) {
  const td_plan *plan = job->run->plan;
  if (job->fault) return td_plan_fault(plan, job->fault, err);
  if (job->bad_chunk != NO_CHUNK)
    return td_plan_index_fault(plan, plan->steps[job->step].routine, job->bad_index, err);
  return job->abandoned ? td_fail(err, TD_CANCELLED, "cancelled") : TD_OK;
}

/* The job is on the heap, unless it ran on the caller. */
static void complete(cpu_job *job, cpu_job *to_free) {
  td_error err;
  td_status status = outcome(job, &err);
  td_launch *launch = job->launch;
  launch->busy_ns = job->task.busy_ns;
  td_buffer_release(job->workspace);
  td_host_slots_release(&job->bindings.slots);
  if (to_free) free(to_free);
  launch->done(launch, status, &err);
}

/* Hands the next pass to the pool, or completes the job. */
static void carry_on(cpu_job *job, bool in_pool) {
  if (find_work(job))
    td_pool_submit(job->cpu->pool, &job->task, in_pool);
  else
    complete(job, job);
}

static void pass_finished(td_pool_task *task) {
  cpu_job *job = TD_CONTAINER_OF(task, cpu_job, task);
  job->pass++;
  carry_on(job, true);
}

/* Sets each field by itself, since clearing the whole task would take as long as a small job. */
static td_status begin(cpu_job *job, cpu_backend *cpu, const td_run *run, td_launch *launch,
                       td_error *err) {
  job->cpu = cpu;
  job->run = run;
  job->launch = launch;
  job->bindings.scalars = launch->scalars;
  job->workspace = NULL;
  job->step = 0;
  job->pass = 0;
  atomic_init(&job->fault, NULL);
  atomic_init(&job->abandoned, false);
  atomic_init(&job->bad_chunk, NO_CHUNK);
  job->task.share = launch->share;
  job->task.busy_ns = 0;
  job->task.run = run_chunk;
  job->task.finished = pass_finished;
  td_status status = td_host_slots_bind(run->plan, launch, cpu->memory, &job->bindings.slots, err);
  if (status == TD_OK && run->workspace_bytes)
    status = td_host_pool_alloc(cpu->memory, run->workspace_bytes, &job->workspace, err);
  if (status != TD_OK) td_host_slots_release(&job->bindings.slots);
  return status;
}

static td_status run_here(cpu_backend *cpu, const td_run *run, td_launch *launch, td_error *err) {
  cpu_job job;
  TD_TRY(begin(&job, cpu, run, launch, err));
  for (; find_work(&job); job.pass++) {
    if (job.task.chunk_count == 1)
      run_chunk(&job.task, 0);
    else
      td_pool_lead(cpu->pool, &job.task, run->ns > 2 * TD_THREAD_HOP_NS);
  }
  complete(&job, NULL);
  return TD_OK;
}

static td_status submit(td_backend *backend, td_run *run, td_launch *launch, td_error *err) {
  cpu_backend *cpu = (cpu_backend *)backend;
  if (launch->on_caller) return run_here(cpu, run, launch, err);
  cpu_job *job = malloc(sizeof *job);
  if (!job) return td_out_of_memory(err, sizeof *job);
  td_status status = begin(job, cpu, run, launch, err);
  if (status == TD_OK)
    carry_on(job, false);
  else
    free(job);
  return status;
}

static uint32_t scattered_inputs(const cpu_backend *cpu, const td_plan *plan) {
  if (plan->step_count != 1 || plan->steps->kind != TD_STEP_GROUP) return 0;
  td_walk walks[TD_GROUP_MAX_LOADS];
  cpu_step step;
  init_step(cpu, plan->steps, walks, &step);
  return step.kind == STEP_MAP ? td_map_slots_in_order(&step.map) : 0;
}

static td_cost estimate(td_backend *backend, const td_plan *plan) {
  enum { SHARED_FROM_NS = 20000 }; /* About one chunk. */
  const cpu_backend *cpu = (cpu_backend *)backend;
  if (plan->in_planes) plan = plan->in_planes;
  double total = 0;
  size_t workspace = 0;
  for (size_t i = 0; i < plan->step_count; i++) {
    const td_step *from = &plan->steps[i];
    td_walk walks[TD_GROUP_MAX_LOADS];
    cpu_step step;
    if (from->kind == TD_STEP_ROUTINE || from->group.reduce_at >= 0) {
      init_step(cpu, from, walks, &step);
      workspace = TD_MAX(workspace, step.workspace_bytes);
    }
    if (from->kind == TD_STEP_ROUTINE) {
      total += step.cut.ns / (double)TD_MIN(step.cut.chunk_count, backend->threads);
      continue;
    }
    double ns = group_ns(&from->group);
    total += ns <= SHARED_FROM_NS ? ns : SHARED_FROM_NS + (ns - SHARED_FROM_NS) / backend->threads;
  }
  return (td_cost){(int64_t)fmin(total, 1e18),
                   td_add_saturating(workspace, td_host_slots_bytes(plan)),
                   scattered_inputs(cpu, plan)};
}

static td_status alloc(td_backend *backend, td_memory memory, size_t bytes, td_buffer **out_buffer,
                       td_error *err) {
  (void)memory;
  return td_host_pool_alloc(((cpu_backend *)backend)->memory, bytes, out_buffer, err);
}

static void trim(td_backend *backend) { td_host_pool_trim(((cpu_backend *)backend)->memory, 0); }

static void destroy(td_backend *backend) {
  td_pool_destroy(((cpu_backend *)backend)->pool);
  pthread_mutex_destroy(&((cpu_backend *)backend)->fault_lock);
  free(backend);
}

td_status td_cpu_open(const td_cpu_options *options, td_host_pool *memory, td_backend **out_backend,
                      td_error *err) {
  static const td_backend_vtable vtable = {alloc,  estimate, prepare, discard,
                                           submit, trim,     destroy, NULL};
  int threads = options->threads ? options->threads : td_cpu_count();
  if (threads < 1 || threads > TD_CPU_MAX_THREADS)
    return td_fail(err, TD_INVALID_ARGUMENT, "%d threads is outside 1 to %d", threads,
                   TD_CPU_MAX_THREADS);
  cpu_backend *cpu = malloc(sizeof *cpu);
  if (!cpu) return td_out_of_memory(err, sizeof *cpu);
  td_status status = td_loops_select(options->max_isa, &cpu->loops, err);
  if (status == TD_OK) status = td_pool_create(threads, &cpu->pool, err);
  if (status != TD_OK) {
    free(cpu);
    return status;
  }
  /* More launches than threads, so that a short one gets in beside long ones. */
  cpu->base = (td_backend){&vtable, "cpu", .concurrency = 2 * threads + 4, .runs_on_caller = true};
  snprintf(cpu->base.description, sizeof cpu->base.description, "%s, %d thread%s", cpu->loops.isa,
           threads, threads == 1 ? "" : "s");
  cpu->base.run_step_bytes = sizeof(cpu_step) + TD_GROUP_MAX_LOADS * sizeof(td_walk);
  cpu->base.threads = threads;
  cpu->base.panel_width = cpu->loops.panel_bytes / (int)sizeof(float);
  pthread_mutex_init(&cpu->fault_lock, NULL);
  cpu->memory = memory;
  *out_backend = &cpu->base;
  return TD_OK;
}
