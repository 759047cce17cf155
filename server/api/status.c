/* Compute.Status */
#include "kernels/base/clock.h"
#include "server/api/compute.h"
#include "server/api/message.h"
#include "server/api/resident.h"
#include "server/api/small_method.h"
#include "tensord/v1/compute.pb-c.h"

Tensord__V1__Limits td_compute_limits(const td_compute *compute) {
  Tensord__V1__Limits limits = TENSORD__V1__LIMITS__INIT;
  limits.max_message_bytes = compute->max_message;
  limits.max_rank = TD_MAX_RANK;
  limits.max_queued = (uint32_t)compute->max_queued;
  limits.max_nodes = TD_MAX_NODES;
  return limits;
}

/* What one reply is made from. */
typedef struct {
  td_compute *compute;
  td_arena *arena;
  td_directory *directory;
  td_device_report reports[TD_MAX_DEVICES];
  size_t report_count;
} survey;

static bool describe_tenant(const survey *s, td_tenant *tenant, Tensord__V1__Tenant *out) {
  out->name = tenant->name;
  out->removed = !td_directory_is_active(s->directory, tenant);
  out->admin = tenant->admin && !out->removed;
  out->weight = tenant->weight;
  out->errors = tenant->errors; /* First, so that it is never the larger. */
  out->requests = td_counter_read(&tenant->requests);
  out->sessions = tenant->sessions;
  out->durable_bytes = tenant->durable_bytes;
  out->devices =
      td_new_messages(s->arena, &tensord__v1__tenant_device__descriptor, s->report_count);
  if (!out->devices) return false;
  for (const td_device_report *report = s->reports; report < s->reports + s->report_count;
       report++) {
    if (report->unusable) continue;
    td_account *account = &tenant->accounts[report->memory];
    size_t limit = account->limit;
    Tensord__V1__TenantDevice *part = out->devices[out->n_devices++];
    part->name = (char *)report->name;
    part->memory_limit = TD_MIN(limit, report->memory_limit);
    part->memory_used = account->used;
    part->queued = (uint32_t)account->queued;
    part->running = (uint32_t)account->running;
    part->completed = account->completed;
    part->resident_tensors = account->resident_tensors;
    part->resident_bytes = account->resident_bytes;
    part->busy_seconds = (double)account->busy_ns / 1e9;
  }
  return true;
}

/* All of them, unless only is given. */
static bool describe_tenants(const survey *s, td_tenant *only, Tensord__V1__StatusReply *reply) {
  int count = only ? 1 : td_directory_count(s->directory);
  reply->tenants = td_new_messages(s->arena, &tensord__v1__tenant__descriptor, (size_t)count);
  for (int i = 0; reply->tenants && i < count; i++) {
    td_tenant *tenant = only ? only : td_directory_at(s->directory, i);
    if ((only || td_directory_is_present(s->directory, tenant)) &&
        !describe_tenant(s, tenant, reply->tenants[reply->n_tenants++]))
      return false;
  }
  return reply->tenants;
}

static bool name_devices(const survey *s, Tensord__V1__StatusReply *reply) {
  reply->devices = td_new_messages(s->arena, &tensord__v1__device__descriptor, s->report_count);
  reply->unusable_devices =
      td_new_messages(s->arena, &tensord__v1__unusable_device__descriptor, s->report_count);
  if (!reply->devices || !reply->unusable_devices) return false;
  for (const td_device_report *report = s->reports; report < s->reports + s->report_count;
       report++) {
    if (report->unusable) {
      Tensord__V1__UnusableDevice *unusable = reply->unusable_devices[reply->n_unusable_devices++];
      unusable->name = (char *)report->name;
      unusable->reason = (char *)report->unusable;
    } else {
      Tensord__V1__Device *device = reply->devices[reply->n_devices++];
      device->name = (char *)report->name;
      device->description = (char *)report->description;
    }
  }
  return true;
}

/* To a tenant that is no admin, the daemon looks as if it had no other. */
static void count_own_use(Tensord__V1__StatusReply *reply) {
  const Tensord__V1__Tenant *own = reply->tenants[0];
  reply->requests = own->requests;
  reply->errors = own->errors;
  reply->sessions = own->sessions;
  for (size_t i = 0; i < reply->n_devices; i++) {
    const Tensord__V1__TenantDevice *part = own->devices[i];
    Tensord__V1__Device *device = reply->devices[i];
    device->memory_limit = part->memory_limit;
    device->memory_used = part->memory_used;
    device->queued = part->queued;
    device->running = part->running;
    device->completed = part->completed;
    device->resident_tensors = part->resident_tensors;
    device->resident_bytes = part->resident_bytes;
    device->busy_seconds = part->busy_seconds;
  }
}

static void count_all_use(const survey *s, Tensord__V1__StatusReply *reply) {
  td_store_use use = td_store_report(s->compute->store);
  reply->errors = s->compute->calls.errors; /* First, so that it is never the larger. */
  reply->requests = td_counter_read(&s->compute->calls.calls);
  reply->sessions = use.sessions;
  Tensord__V1__Device **next = reply->devices;
  for (const td_device_report *report = s->reports; report < s->reports + s->report_count;
       report++) {
    if (report->unusable) continue;
    Tensord__V1__Device *device = *next++;
    device->memory_limit = report->memory_limit;
    device->memory_used = report->memory_used;
    device->queued = (uint32_t)report->queued;
    device->running = (uint32_t)report->running;
    device->completed = report->completed;
    device->resident_tensors = use.tensors[report->memory];
    device->resident_bytes = use.bytes[report->memory];
    for (int i = td_directory_count(s->directory); i-- > 0;)
      device->busy_seconds +=
          (double)td_directory_at(s->directory, i)->accounts[report->memory].busy_ns / 1e9;
  }
  td_plan_cache_use plans = td_engine_report_plans(s->compute->engine);
  reply->plan_cache->plans = plans.plans;
  reply->plan_cache->bytes = plans.bytes;
  reply->plan_cache->hits = plans.hits;
  reply->plan_cache->misses = plans.misses;
}

static void report_status(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  td_compute *compute = td_rpc_context(rpc);
  td_tenant *caller = td_rpc_tenant(rpc);
  bool admin = caller->admin;
  survey s = {.compute = compute,
              .arena = td_rpc_arena(rpc),
              .directory = td_engine_directory(compute->engine)};
  s.report_count = td_engine_report(compute->engine, s.reports);

  Tensord__V1__Limits limits = td_compute_limits(compute);
  Tensord__V1__PlanCache plan_cache = TENSORD__V1__PLAN_CACHE__INIT;
  Tensord__V1__StatusReply reply = TENSORD__V1__STATUS_REPLY__INIT;
  reply.version = TD_VERSION;
  reply.uptime_seconds = (double)(td_now_ns() - compute->started_at) / 1e9;
  reply.limits = &limits;
  reply.plan_cache = admin ? &plan_cache : NULL;
  reply.tenant = caller->name;
  if (!name_devices(&s, &reply) || !describe_tenants(&s, admin ? NULL : caller, &reply)) {
    td_error err;
    td_rpc_finish(rpc, td_refuse(&err, OUT_OF_MEMORY, "out of memory for the status"), &err);
    return;
  }
  if (admin)
    count_all_use(&s, &reply);
  else
    count_own_use(&reply);
  td_rpc_reply(rpc, &reply.base, NULL, 0);
}

void td_compute_serve_status(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method =
      td_small_method("/tensord.v1.Compute/Status", &tensord__v1__status_request__descriptor,
                      report_status, compute);
  td_rpc_server_add(server, &method);
}
