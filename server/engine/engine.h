/* The engine owns the devices, their queues and their memory limits. Every front end runs its work
 * through it, as jobs (job.h). Set it up on one thread; after that any thread may call. */
#ifndef TD_ENGINE_ENGINE_H
#define TD_ENGINE_ENGINE_H

#include "kernels/backend/backend.h"
#include "kernels/backend/host_pool.h"
#include "server/engine/plan_cache.h"
#include "server/engine/workers.h"
#include "server/tenant/directory.h"

typedef struct td_engine td_engine;

typedef struct {
  size_t memory_limit; /* Of the host. */
  int max_queued;      /* For each device. */
  int workers;         /* Threads that copy large inputs; as many plan, and as many compile. */
  td_hook freed;       /* There is now something for td_engine_trim() to give back. */
  td_hook faulted;     /* A GPU has failed, and is out of service. */
  td_hook all_faulted; /* The last usable device has failed. */
} td_engine_options;

/* The engine begins with no devices. */
TD_MUST_USE td_status td_engine_create(const td_engine_options *options, td_engine **out_engine,
                                       td_error *err);

/* Every job must be done and every buffer released. Takes NULL too. */
void td_engine_destroy(td_engine *engine);

td_host_pool *td_engine_host_pool(td_engine *engine);

/* The threads that copy large inputs. A front end may convert large tensors there too. */
td_workers *td_engine_copiers(td_engine *engine);

/* The limit of --max-queued. */
int td_engine_max_queued(const td_engine *engine);

/* The limits of the memories, by number. */
td_quota *td_engine_quotas(td_engine *engine);

/* Apply policies to it only once the devices have been added. */
td_directory *td_engine_directory(td_engine *engine);

/* The engine takes the backend, also on failure. There is room for one CPU and TD_MAX_GPUS. */
TD_MUST_USE td_status td_engine_add_device(td_engine *engine, td_backend *backend, td_error *err);

/* Records why a GPU is not served. name is "cuda:N", or "cuda" for all of them. */
void td_engine_add_unusable(td_engine *engine, const char *name, const char *reason);

/* Refuses a tenant for which no device has a place, so that its request need not be read. */
TD_MUST_USE td_status td_engine_check_room(td_engine *engine, td_tenant *tenant, td_error *err);

/* Gives idle memory back to the system and the drivers. */
void td_engine_trim(td_engine *engine);

/* The strings last as long as the engine. */
typedef struct {
  const char *name, *description;
  const char *unusable; /* The reason, or NULL if the device is served. */
  int memory;           /* Its number among the memories. */
  size_t memory_limit, memory_used;
  int queued, running;
  uint64_t completed;
} td_device_report;

enum { TD_MAX_DEVICES = 1 + TD_MAX_GPUS };

/* Describes the devices, the unusable ones too, and returns how many there are. */
size_t td_engine_report(td_engine *engine, td_device_report out_reports[TD_MAX_DEVICES]);

td_plan_cache_use td_engine_report_plans(td_engine *engine);

/* "cpu,cuda:0": the devices that are served. */
typedef struct {
  char text[TD_MAX_DEVICES * sizeof(((td_backend *)0)->name)];
} td_device_list;

td_device_list td_engine_list_devices(td_engine *engine);

#endif
