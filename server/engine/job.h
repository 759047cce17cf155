/* The one path of all work: validate, plan, place, reserve, load, prepare, queue, run. */
#ifndef TD_ENGINE_JOB_H
#define TD_ENGINE_JOB_H

#include "server/engine/engine.h"
#include "server/engine/workers.h"
#include "server/sched/sched.h"

typedef struct td_device td_device;
typedef struct td_job td_job;

/* Where an input comes from, or an output goes. */
typedef struct {
  enum {
    TD_BOUND_INLINE,   /* An input that load gives, or an output in host memory. */
    TD_BOUND_RESIDENT, /* An input in buffer, or an output in the device's own memory. */
    TD_BOUND_SHARED,   /* In buffer, to which a client may write at any time. */
  } kind;
  td_buffer *buffer; /* The front end's reference. NULL if there are no bytes. */
  int memory;        /* Where a resident input is. */
  /* Optional: the bytes that load would give. A job may run from these, and spare the copy. */
  const struct td_reader *scattered;
} td_binding;

enum { TD_NO_HOME = -1 };

/* The front end owns the job. It starts from zeros, fills in the first part, and keeps the job and
 * all that it points to alive until done is called. In every case it ends with td_job_release(). */
struct td_job {
  td_engine *engine;
  td_tenant *tenant;
  const td_program *program;
  /* The inputs' and then the outputs'. Those of the outputs may be set once the job is planned. */
  const td_binding *bindings;
  const char *device_name; /* "cpu", "cuda:N" or "cuda". Empty or "auto" leaves it open. */
  int home;                /* The memory to prefer if no resident input decides, or TD_NO_HOME. */
  int64_t deadline_ns;     /* By td_now_ns(); INT64_MAX for none. */
  td_arena *arena;
  /* Copies bytes of an inline input, from offset on. Several threads may call it at once. */
  void (*load)(td_job *job, size_t input, size_t offset, size_t bytes, void *out);
  /* There will be no more loads, and nothing scattered is read from now on. */
  void (*loaded)(td_job *job);
  size_t message_bytes; /* What the front end holds until then, if any input is scattered. */
  /* Optional, for a plan with unknown axes. output_types is set, and no shared memory has been
   * written yet. A failure fails the job. */
  td_status (*sized)(td_job *job, td_error *err);
  /* For td_job_defer(). The status is not TD_OK if the job is no longer wanted. */
  void (*resume)(td_job *job, td_status status, const td_error *err);
  /* Fires on any thread, maybe before td_job_submit() returns, and must not block. */
  void (*done)(td_job *job, td_status status, const td_error *err);

  /* Set by td_job_plan(). */
  const td_plan *plan;
  const char *placed_on;
  int placed_in; /* That device's memory. */
  /* Set for done, on TD_OK. An output of no bytes, or in shared memory, is NULL. The references
   * are the job's. */
  td_buffer **outputs;
  const td_type *output_types; /* The plan's, with the extents that were not known. */
  int64_t queue_ns, run_ns;

  /* The engine's own. */
  td_cached_plan *cached;
  td_device *device;
  _Atomic(td_device *) submitted_to;
  td_cost cost;
  struct td_job_needs {
    size_t host_bytes, device_bytes; /* To reserve. device_bytes is 0 on the CPU. */
    size_t copied_in, copied_out, allocated, scattered_bytes;
    size_t fitted;       /* The bounds of the outputs that have an unknown extent. */
    bool downloads;      /* Some input lies on another GPU. */
    uint32_t scattered;  /* A bit for each input that is read where the front end has it. */
    bool stages_outputs; /* They cannot be computed in shared memory. */
  } needs;
  td_hold host_hold, device_hold, description_hold;
  td_buffer **buffers;
  td_run *run;
  bool run_is_private;
  bool input_failed; /* Then a fault is that of the GPU on which the input lay. */
  td_launch launch;
  td_ticket ticket;
  bool compiling, contended, unscheduled;
  td_task task;
  int64_t admitted_at, started_at;
  td_status refusal;
  td_error refusal_text; /* It is last, since it need not start as zeros. */
};

/* Reserves host memory for a request that has yet to be read or planned. td_job_submit() then
 * counts it towards the inputs. Only engine and tenant need to be set. */
TD_MUST_USE td_status td_job_reserve(td_job *job, size_t bytes, td_error *err);

/* Has the job pay for what its arena takes from now on, before that is touched. */
void td_job_charge_arena(td_job *job);

/* Whoever ran out of arena cannot know that a quota was the cause. If it was, this gives that
 * refusal in place of the failure. */
td_status td_job_explain(const td_job *job, td_status failure, td_error *err);

/* Calls resume on a worker, for a program that is too large to read and plan on this thread. */
TD_MUST_USE td_status td_job_defer(td_job *job, td_error *err);

/* Validates the program, finds or makes its plan, and picks its device. */
TD_MUST_USE td_status td_job_plan(td_job *job, td_error *err);

/* A plan for a program that will run many times with the same scalars. Any number of jobs may share
 * it, and none of them validates or hashes the program. End with td_cached_plan_release(). */
typedef struct {
  td_cached_plan *cached;
  const td_element *scalars;
} td_held_plan;

/* Makes one for the job's program, at the job's expense. Not for a network thread. */
TD_MUST_USE td_status td_job_hold_plan(td_job *job, td_held_plan *out_plan, td_error *err);

/* Readies it for the device with that memory, which may compile. */
TD_MUST_USE td_status td_held_plan_prepare(td_engine *engine, td_held_plan plan, int memory,
                                           td_error *err);

/* In place of td_job_plan(). */
TD_MUST_USE td_status td_job_use_plan(td_job *job, td_held_plan plan, td_error *err);

/* The most that a planned job would hold on its device, resident inputs apart. With the plan this
 * is all of a dry run. */
TD_MUST_USE td_status td_job_peak(td_job *job, size_t *out_bytes, td_error *err);

/* Runs a planned job. done fires exactly once, also when the job is refused. */
void td_job_submit(td_job *job);

/* A waiting job never starts and a running one stops soon. Any thread may call, at any time for as
 * long as the job's memory lasts. */
void td_job_cancel(td_job *job);

/* The same for a job whose deadline has passed, except that a running one goes on. */
void td_job_withdraw(td_job *job);

/* Gives back the outputs, the plan and all that is reserved, and frees the arena. Not between
 * submit and done. A second call does nothing. */
void td_job_release(td_job *job);

#endif
