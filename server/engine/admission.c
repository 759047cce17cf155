/* How much a tenant may have waiting, and what it is told when it asks for more. */
#include "server/engine/internal.h"

td_status td_refuse_admission(const td_engine *engine, const td_device *device,
                              const td_tenant *tenant, td_admission verdict, td_error *err) {
  if (verdict == TD_OVER_OWN_LIMIT)
    return td_refuse(
        err, QUOTA,
        "one more job cannot wait for %s: the limit of the tenant %s is %d (max_queued)",
        device->name, tenant->name, tenant->max_queued);
  if (verdict == TD_OVER_SHARE)
    return td_refuse(err, QUEUE_FULL,
                     "the queue of %s is full: %d jobs wait, which is the limit (--max-queued)",
                     device->name, engine->options.max_queued);
  return td_refuse(err, QUEUE_FULL,
                   "%s is too busy to finish the job before its deadline, so it was not started",
                   device->name);
}

td_status td_engine_check_room(td_engine *engine, td_tenant *tenant, td_error *err) {
  td_device *full = NULL;
  td_admission verdict = TD_ADMITTED;
  for (size_t i = 0; i < engine->device_count; i++) {
    td_device *device = &engine->devices[i];
    if (device->unusable) continue;
    td_account *account = &tenant->accounts[device->memory];
    if (!account->queued) return TD_OK;
    pthread_mutex_lock(&device->lock);
    verdict = td_sched_room(&device->sched, &account->queue);
    pthread_mutex_unlock(&device->lock);
    if (verdict == TD_ADMITTED) return TD_OK;
    full = device;
  }
  return full ? td_refuse_admission(engine, full, tenant, verdict, err) : TD_OK;
}

td_status td_planner_join(td_job *job, td_error *err) {
  td_engine *engine = job->engine;
  td_tenant *tenant = job->tenant;
  int own = tenant->awaiting_planner++, all = engine->awaiting_planner++;
  if (!own) engine->tenants_awaiting_planner++;
  int tenants = engine->tenants_awaiting_planner, limit = engine->options.max_queued;
  int own_limit = tenant->max_queued;
  if (own < own_limit && (all < limit || (int64_t)own * tenants < limit)) return TD_OK;
  td_planner_leave(job);
  if (own >= own_limit)
    return td_refuse(err, QUOTA,
                     "one more large program cannot wait to be planned: the limit of the tenant %s "
                     "is %d (max_queued)",
                     tenant->name, own_limit);
  return td_refuse(err, QUEUE_FULL,
                   "%d large programs wait to be planned, which is the limit (--max-queued)",
                   limit);
}

void td_planner_leave(td_job *job) {
  job->engine->awaiting_planner--;
  if (!--job->tenant->awaiting_planner) job->engine->tenants_awaiting_planner--;
}

td_status td_compiler_join(td_job *job, td_error *err) {
  int limit = job->tenant->max_compilations;
  job->compiling = true;
  if (td_job_account(job)->compiling++ < limit) return TD_OK;
  td_compiler_leave(job);
  return td_refuse(err, QUOTA,
                   "one more job cannot have its kernels compiled for %s now: the limit of the "
                   "tenant %s is %d (max_compilations)",
                   job->device->name, job->tenant->name, limit);
}

void td_compiler_leave(td_job *job) {
  if (job->compiling) td_job_account(job)->compiling--;
  job->compiling = false;
}
