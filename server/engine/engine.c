#include <stdio.h>
#include <stdlib.h>

#include "server/engine/internal.h"
#include "server/engine/lock.h"
#include "server/observe/log.h"

/* Smaller blocks are not worth waking a thread for: malloc reuses them. */
#define NOTABLE_HOST_BYTES (64 * TD_KIB)
#define MOST_IDLE_BYTES (2 * TD_GIB)
#define MOST_CACHED_BYTES (64 * TD_MIB)
/* A step has a few kernels at most, and a GPU keeps 1024 loaded. */
enum { MOST_CACHED_PLANS = 1024, MOST_COMPILED_STEPS = 256 };

td_status td_engine_create(const td_engine_options *options, td_engine **out_engine,
                           td_error *err) {
  td_engine *engine = calloc(1, sizeof *engine);
  if (!engine) return td_out_of_memory(err, sizeof *engine);
  engine->options = *options;
  engine->quotas[engine->memory_count++] = (td_quota){.device = "host",
                                                      .flag = "--memory",
                                                      .limit = options->memory_limit,
                                                      .freed = options->freed,
                                                      .notable_bytes = NOTABLE_HOST_BYTES};
  size_t idle_limit = TD_MIN(options->memory_limit, MOST_IDLE_BYTES);
  td_status status = td_host_pool_create(idle_limit, &engine->host_pool, err);
  if (status == TD_OK) status = td_directory_create(engine->quotas, &engine->directory, err);
  if (status == TD_OK)
    status = td_workers_create("td-copy", options->workers, &engine->copiers, err);
  if (status == TD_OK)
    status = td_workers_create("td-plan", options->workers, &engine->planners, err);
  td_plan_cache_limits cached = {
      MOST_CACHED_PLANS, TD_MIN(MOST_CACHED_BYTES, options->memory_limit / 8), MOST_COMPILED_STEPS};
  if (status == TD_OK) status = td_plan_cache_create(cached, &engine->plans, err);
  if (status == TD_OK)
    *out_engine = engine;
  else
    td_engine_destroy(engine);
  return status;
}

void td_engine_destroy(td_engine *engine) {
  if (!engine) return;
  td_workers_destroy(engine->planners);
  td_workers_destroy(engine->compilers);
  td_workers_destroy(engine->copiers);
  td_plan_cache_destroy(engine->plans);
  for (size_t i = 0; i < engine->device_count; i++) {
    td_device *device = &engine->devices[i];
    if (device->backend) device->backend->vtable->destroy(device->backend);
    pthread_mutex_destroy(&device->lock);
  }
  td_host_pool_destroy(engine->host_pool);
  for (int i = 0; i < engine->memory_count; i++) TD_ASSERT(!engine->quotas[i].used);
  td_directory_destroy(engine->directory);
  free(engine);
}

td_host_pool *td_engine_host_pool(td_engine *engine) { return engine->host_pool; }

td_workers *td_engine_copiers(td_engine *engine) { return engine->copiers; }

int td_engine_max_queued(const td_engine *engine) { return engine->options.max_queued; }

td_quota *td_engine_quotas(td_engine *engine) { return engine->quotas; }

td_directory *td_engine_directory(td_engine *engine) { return engine->directory; }

static td_device *new_device(td_engine *engine, const char *name) {
  TD_ASSERT(engine->device_count < TD_MAX_DEVICES);
  td_device *device = &engine->devices[engine->device_count++];
  snprintf(device->name, sizeof device->name, "%s", name);
  td_brief_lock_init(&device->lock);
  return device;
}

td_status td_engine_add_device(td_engine *engine, td_backend *backend, td_error *err) {
  td_device *device = new_device(engine, backend->name);
  device->backend = backend;
  device->in_cache = td_plan_cache_add_backend(engine->plans, backend);
  td_sched_init(&device->sched, backend->concurrency, engine->options.max_queued);
  if (backend->memory_bytes) {
    TD_ASSERT(engine->memory_count < TD_MAX_MEMORIES);
    device->memory = engine->memory_count++;
    engine->quotas[device->memory] = (td_quota){.device = device->name,
                                                .flag = "--gpu-memory",
                                                .limit = backend->memory_bytes,
                                                .freed = engine->options.freed};
  }
  if (!backend->slow_prepare || engine->compilers) return TD_OK;
  return td_workers_create("td-compile", engine->options.workers, &engine->compilers, err);
}

/* Returns false if the device was out of service already. */
static bool retire(td_device *device, const char *reason) {
  pthread_mutex_lock(&device->lock);
  bool first = !device->unusable;
  if (first) snprintf(device->reason, sizeof device->reason, "%s", reason);
  device->unusable = true;
  pthread_mutex_unlock(&device->lock);
  return first;
}

void td_engine_add_unusable(td_engine *engine, const char *name, const char *reason) {
  retire(new_device(engine, name), reason);
}

void td_device_fault(td_engine *engine, td_device *device, const char *reason) {
  if (!retire(device, reason)) return;
  td_log(TD_LOG_ERROR, "%s has failed and is out of service: %s", device->name, reason);
  if (!*td_engine_list_devices(engine).text) td_hook_fire(engine->options.all_faulted);
  td_hook_fire(engine->options.faulted);
}

void td_engine_trim(td_engine *engine) {
  for (size_t i = 0; i < engine->device_count; i++) {
    td_backend *backend = engine->devices[i].backend;
    if (backend) backend->vtable->trim(backend);
  }
  td_host_pool_trim(engine->host_pool, 0);
}

size_t td_engine_report(td_engine *engine, td_device_report out_reports[TD_MAX_DEVICES]) {
  for (size_t i = 0; i < engine->device_count; i++) {
    td_device *device = &engine->devices[i];
    td_quota *quota = &engine->quotas[device->memory];
    pthread_mutex_lock(&device->lock);
    out_reports[i] = (td_device_report){
        .name = device->name,
        .description = device->backend ? device->backend->description : "",
        .unusable = device->unusable ? device->reason : NULL,
        .memory = device->memory,
        .memory_limit = quota->limit,
        .memory_used = quota->used,
        .queued = device->sched.waiting,
        .running = device->sched.running,
        .completed = td_counter_read(&device->completed),
    };
    pthread_mutex_unlock(&device->lock);
  }
  return engine->device_count;
}

td_plan_cache_use td_engine_report_plans(td_engine *engine) {
  return td_plan_cache_report(engine->plans);
}

td_device_list td_engine_list_devices(td_engine *engine) {
  td_device_list list = {""};
  size_t used = 0;
  for (size_t i = 0; i < engine->device_count; i++)
    if (!engine->devices[i].unusable)
      used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? "," : "",
                               engine->devices[i].name);
  return list;
}
