/* What the engine's own files share. */
#ifndef TD_ENGINE_INTERNAL_H
#define TD_ENGINE_INTERNAL_H

#include <pthread.h>

#include "server/engine/job.h"

struct td_device {
  td_backend *backend; /* NULL if it could not be opened. */
  char name[sizeof(((td_backend *)0)->name)];
  int memory;           /* Its number among the memories. */
  size_t in_cache;      /* Its number in the plan cache. */
  atomic_bool unusable; /* Set once, after reason. */
  char reason[sizeof(((td_error *)0)->text)];

  atomic_bool has_jobs; /* In the scheduler. It is written under the lock. */
  td_counter completed;

  pthread_mutex_t lock; /* Guards what follows. */
  td_sched sched;
};

struct td_engine {
  td_engine_options options;
  td_host_pool *host_pool;
  td_quota quotas[TD_MAX_MEMORIES];
  int memory_count;
  td_directory *directory;
  td_workers *copiers, *planners, *compilers;
  atomic_int awaiting_planner, tenants_awaiting_planner;
  td_plan_cache *plans;
  td_device devices[TD_MAX_DEVICES];
  size_t device_count;
};

/* Sets the device and the cost of a job that has its plan. */
TD_MUST_USE td_status td_place(td_job *job, td_error *err);

/* The estimate for a device, less the copies that the first so many of the job's bindings spare. */
td_cost td_cost_on(const td_job *job, const td_device *device, size_t bindings);

static inline td_account *td_job_account(const td_job *job) {
  return &job->tenant->accounts[job->placed_in];
}

/* What a tenant may have waiting, in admission.c. This gives the refusal for a verdict. */
TD_MUST_USE td_status td_refuse_admission(const td_engine *engine, const td_device *device,
                                          const td_tenant *tenant, td_admission verdict,
                                          td_error *err);
/* These take and give back a place in the line for a planner, and for a compiler. */
TD_MUST_USE td_status td_planner_join(td_job *job, td_error *err);
void td_planner_leave(td_job *job);
TD_MUST_USE td_status td_compiler_join(td_job *job, td_error *err);
void td_compiler_leave(td_job *job); /* Does nothing for a job that has none. */

/* A job's buffers, in buffers.c. The first works out job->needs, and the next reserves that. */
TD_MUST_USE td_status td_buffers_measure(td_job *job, td_error *err);
TD_MUST_USE td_status td_buffers_reserve(td_job *job, td_error *err);
/* Allocates them, and fills the inputs. */
TD_MUST_USE td_status td_buffers_fill(td_job *job, td_error *err);
/* Copies to shared memory the outputs that could not be computed there. Those with an unknown
 * extent get their type, and go where they are bound at their true size. May wait for a GPU. */
TD_MUST_USE td_status td_buffers_deliver(td_job *job, td_error *err);
/* With keep_results, the outputs that are not in shared memory stay. */
void td_buffers_release(td_job *job, bool keep_results);

/* name is as a request gives it. */
bool td_device_answers_to(const td_device *device, const char *name);

/* Says why no usable device answers to the name. */
TD_MUST_USE td_status td_refuse_device(td_engine *engine, const char *name, td_error *err);

/* Takes a device out of service for good. */
void td_device_fault(td_engine *engine, td_device *device, const char *reason);

/* Does so if the outcome is a fault. Returns status. */
td_status td_device_note_outcome(td_engine *engine, td_device *device, td_status status,
                                 td_error *err);

/* NULL for the host of a daemon that serves only GPUs. */
td_device *td_device_of(td_engine *engine, int memory);

#endif
