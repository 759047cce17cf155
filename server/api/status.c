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

static void add_device(const td_device_report *report, const td_store_use *use,
                       Tensord__V1__StatusReply *reply) {
  if (report->unusable) {
    Tensord__V1__UnusableDevice *unusable = reply->unusable_devices[reply->n_unusable_devices++];
    unusable->name = (char *)report->name;
    unusable->reason = (char *)report->unusable;
    return;
  }
  Tensord__V1__Device *device = reply->devices[reply->n_devices++];
  device->name = (char *)report->name;
  device->description = (char *)report->description;
  device->memory_limit = report->memory_limit;
  device->memory_used = report->memory_used;
  device->queued = (uint32_t)report->queued;
  device->running = (uint32_t)report->running;
  device->completed = report->completed;
  device->resident_tensors = use->tensors[report->memory];
  device->resident_bytes = use->bytes[report->memory];
}

static void report_status(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  td_compute *compute = td_rpc_context(rpc);
  Tensord__V1__Limits limits = td_compute_limits(compute);
  td_store_use use = td_store_report(compute->store);

  Tensord__V1__StatusReply reply = TENSORD__V1__STATUS_REPLY__INIT;
  reply.version = TD_VERSION;
  reply.uptime_seconds = (double)(td_now_ns() - compute->started_at) / 1e9;
  reply.limits = &limits;
  reply.errors = compute->calls.errors; /* First, so that it is never the larger. */
  reply.requests = compute->calls.calls;
  reply.sessions = use.sessions;

  td_plan_cache_use plans = td_engine_report_plans(compute->engine);
  Tensord__V1__PlanCache plan_cache = TENSORD__V1__PLAN_CACHE__INIT;
  plan_cache.plans = plans.plans;
  plan_cache.bytes = plans.bytes;
  plan_cache.hits = plans.hits;
  plan_cache.misses = plans.misses;
  reply.plan_cache = &plan_cache;

  td_device_report reports[TD_MAX_DEVICES];
  size_t count = td_engine_report(compute->engine, reports);
  td_arena *arena = td_rpc_arena(rpc);
  reply.devices = td_new_messages(arena, &tensord__v1__device__descriptor, count);
  reply.unusable_devices = td_new_messages(arena, &tensord__v1__unusable_device__descriptor, count);
  if (!reply.devices || !reply.unusable_devices) {
    td_error err;
    td_rpc_finish(rpc, td_out_of_memory(&err, count * sizeof(Tensord__V1__Device)), &err);
    return;
  }
  for (size_t i = 0; i < count; i++) add_device(&reports[i], &use, &reply);
  td_rpc_reply(rpc, &reply.base, NULL, 0);
}

void td_compute_serve_status(td_rpc_server *server, td_compute *compute) {
  td_rpc_method method =
      td_small_method("/tensord.v1.Compute/Status", &tensord__v1__status_request__descriptor,
                      report_status, compute);
  td_rpc_server_add(server, &method);
}
