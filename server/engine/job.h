/* The one path of all work: validate, plan, place, reserve, load, prepare, queue, run. */
#ifndef TD_ENGINE_JOB_H
#define TD_ENGINE_JOB_H

#include "server/engine/engine.h"
#include "server/engine/workers.h"
#include "server/sched/sched.h"

typedef struct td_device td_device;
typedef struct td_job td_job;

/* The front end owns the job. It starts from zeros, fills in the first part, and keeps the job, the
 * program and the arena alive until done is called. */
struct td_job {
  td_engine *engine;
  td_tenant *tenant;
  const td_program *program;
  const char *device_name; /* "cpu", "cuda:N" or "cuda". Empty or "auto" leaves it open. */
  int64_t deadline_ns;     /* By td_now_ns(); INT64_MAX for none. */
  td_arena *arena;
  /* Copies bytes of an input, from offset on. Several threads may call it at once. */
  void (*load)(td_job *job, size_t input, size_t offset, size_t bytes, void *out);
  /* There will be no more loads. */
  void (*loaded)(td_job *job);
  /* Fires on any thread, maybe before td_job_submit() returns, and must not block. On TD_OK it
   * takes over the reference to each of outputs, where one of no bytes is NULL. */
  void (*done)(td_job *job, td_status status, const td_error *err);

  /* Set by td_job_plan(). */
  td_plan plan;
  const char *placed_on;
  /* Set for done. */
  td_buffer **outputs;
  int64_t queue_ns, run_ns;

  /* The engine's own. */
  td_device *device;
  td_cost cost;
  td_hold host_hold, device_hold;
  td_buffer **buffers;
  td_run *run;
  td_launch launch;
  td_ticket ticket;
  td_task task;
  int64_t admitted_at, started_at;
};

/* Reserves host memory for a request that has yet to be read. td_job_submit() then counts it
 * towards the inputs. Only engine and tenant need to be set. */
TD_MUST_USE td_status td_job_reserve(td_job *job, size_t bytes, td_error *err);

/* Refunds that reservation if the job was never submitted. Does nothing to one that is done. */
void td_job_abandon(td_job *job);

/* Validates the program, plans it and picks its device. This is all of a dry run. */
TD_MUST_USE td_status td_job_plan(td_job *job, td_error *err);

/* Runs a planned job. done fires exactly once, also when the job is refused. By then the job holds
 * no memory but its outputs. */
void td_job_submit(td_job *job);

/* A waiting job never starts and a running one stops soon. Any thread may call, once submit has
 * returned and for as long as the job's memory lasts, so also after done. */
void td_job_cancel(td_job *job);

#endif
