#include "server/api/metrics.h"

#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/ops/plugin.h"
#include "server/observe/exposition.h"
#include "server/observe/log.h"

_Static_assert((int)TD_MAX_TENANTS <= (int)TD_METER_TENANTS, "the meter counts every tenant");

/* What one scrape covers. */
typedef struct {
  td_text *out;
  bool admin;
  td_tenant *tenants[TD_MAX_TENANTS + 1]; /* NULL stands for requests that had none. */
  size_t tenant_count;
  td_device_report devices[TD_MAX_DEVICES + 1];
  size_t device_count;
} scope;

static void choose_tenants(scope *s, td_directory *directory, td_tenant *viewer) {
  s->tenants[s->tenant_count++] = s->admin ? NULL : viewer;
  for (int i = 0, count = s->admin ? td_directory_count(directory) : 0; i < count; i++) {
    td_tenant *tenant = td_directory_at(directory, i);
    if (td_directory_is_present(directory, tenant)) s->tenants[s->tenant_count++] = tenant;
  }
}

static void put_durations(td_text *out, const char *name, const char *tenant, const char *method,
                          const td_meter_reading *reading) {
  td_expose_histogram(out, name, TD_LABELS("tenant", tenant, "method", method), reading);
}

static void put_errors(td_text *out, const char *name, const char *tenant, const char *method,
                       const td_meter_reading *reading) {
  static const td_status codes[] = {
#define TD_REASON(name, code) TD_##code,
#include "kernels/base/reasons.def"
#undef TD_REASON
  };
  for (td_reason reason = 0; reason < TD_REASON_COUNT; reason++)
    if (reading->failures[reason])
      td_expose_sample(out, name,
                       TD_LABELS("tenant", tenant, "method", method, "code",
                                 td_status_name(codes[reason]), "reason", td_reason_name(reason)),
                       (double)reading->failures[reason]);
}

static void for_each_reading(const scope *s, const char *name, __typeof__(put_errors) *put) {
  for (size_t i = 0; i < s->tenant_count; i++)
    for (int method = 0; method < td_meter_method_count(); method++) {
      const td_tenant *tenant = s->tenants[i];
      td_meter_reading reading =
          td_meter_read(tenant ? tenant->number : TD_METER_NO_TENANT, method);
      if (reading.requests)
        put(s->out, name, tenant ? tenant->name : "", td_meter_method_name(method), &reading);
    }
}

static void write_requests(const scope *s) {
  const char *name = "tensord_request_errors_total";
  td_expose_family(s->out, name, "Requests that failed.");
  for_each_reading(s, name, put_errors);
  name = "tensord_request_duration_seconds";
  td_expose_histogram_family(s->out, name, "Time from a request's arrival to its outcome.");
  for_each_reading(s, name, put_durations);
}

typedef struct {
  const char *name, *help;
  double value;
} figure;

enum { MOST_FIGURES = 12 };

/* They end at one with no name. */
typedef struct {
  figure list[MOST_FIGURES];
} figures;

static figures of_tenant(const td_tenant *tenant) {
  return (figures){{
      {"tensord_tenant_weight", "The tenant's share of a contended device.", tenant->weight},
      {"tensord_sessions", "Open sessions.", (double)tenant->sessions},
      {"tensord_durable_bytes", "What durable tensors take on disk.",
       (double)tenant->durable_bytes},
  }};
}

static figures of_account(const td_account *account, const td_device_report *device) {
  size_t limit = account->limit;
  return (figures){{
      {"tensord_jobs_queued", "Jobs that wait for the device.", account->queued},
      {"tensord_jobs_running", "Jobs that the device has begun.", account->running},
      {"tensord_jobs_completed_total", "Jobs that the device has run.", (double)account->completed},
      {"tensord_busy_seconds_total", "Device time. A device that is all at work gives 1 a second.",
       (double)account->busy_ns / 1e9},
      {"tensord_memory_used_bytes", "Memory that is resident, temporary or in transit.",
       (double)account->used},
      {"tensord_memory_limit_bytes", "The most memory that the tenant may use.",
       (double)TD_MIN(limit, device->memory_limit)},
      {"tensord_resident_tensors", "Tensors with a handle or a name.",
       (double)account->resident_tensors},
      {"tensord_resident_bytes", "Their part of the memory in use.",
       (double)account->resident_bytes},
  }};
}

/* A family's samples must stand together, so the figures are gone over once for each. */
static void write_tenants(const scope *s, const td_tenant *viewer) {
  figures families = of_tenant(viewer);
  for (int f = 0; families.list[f].name; f++) {
    const char *name = families.list[f].name;
    td_expose_family(s->out, name, families.list[f].help);
    for (size_t i = 0; i < s->tenant_count; i++)
      if (s->tenants[i])
        td_expose_sample(s->out, name, TD_LABELS("tenant", s->tenants[i]->name),
                         of_tenant(s->tenants[i]).list[f].value);
  }
}

static void write_accounts(const scope *s, const td_tenant *viewer) {
  figures families = of_account(viewer->accounts, s->devices);
  for (int f = 0; families.list[f].name; f++) {
    const char *name = families.list[f].name;
    td_expose_family(s->out, name, families.list[f].help);
    for (size_t i = 0; i < s->tenant_count; i++)
      for (const td_device_report *d = s->devices; d < s->devices + s->device_count; d++) {
        const td_tenant *tenant = s->tenants[i];
        if (tenant && !d->unusable)
          td_expose_sample(s->out, name, TD_LABELS("tenant", tenant->name, "device", d->name),
                           of_account(&tenant->accounts[d->memory], d).list[f].value);
      }
  }
}

/* Tenants hold host memory even where the CPU is not served. */
static void add_host(scope *s, const td_tenant *viewer) {
  for (size_t i = 0; i < s->device_count; i++)
    if (!strcmp(s->devices[i].name, "cpu")) return;
  s->devices[s->device_count++] =
      (td_device_report){.name = "cpu",
                         .memory = TD_HOST_MEMORY,
                         .memory_limit = viewer->accounts[TD_HOST_MEMORY].quota->limit};
}

static void write_device_health(const scope *s) {
  const char *name = "tensord_device_up";
  td_expose_family(s->out, name, "1 for a device that is served, and 0 for one that is unusable.");
  for (size_t i = 0; i < s->device_count; i++)
    td_expose_sample(s->out, name, TD_LABELS("device", s->devices[i].name),
                     !s->devices[i].unusable);
}

static void write_device_limits(const scope *s) {
  const td_device_report *end = s->devices + s->device_count;
  const char *name = "tensord_device_memory_limit_bytes";
  td_expose_family(s->out, name, "The most memory that all tenants together may use.");
  for (const td_device_report *d = s->devices; d < end; d++)
    if (!d->unusable)
      td_expose_sample(s->out, name, TD_LABELS("device", d->name), (double)d->memory_limit);
}

static void write_plugins(td_text *out) {
  const char *name = "tensord_plugin_op_info";
  td_expose_family(out, name, "1 for each op that a plugin adds.");
  for (int id = TD_OP_COUNT; id < td_op_count(); id++) {
    const td_plugin_op *row = td_as_plugin(td_op_at(id));
    td_expose_sample(out, name, TD_LABELS("op", row->op.name, "version", row->version), 1);
  }
}

static void write_plans(td_text *out, td_plan_cache_use use) {
  td_expose_one(out, "tensord_plan_cache_hits_total", "Programs whose plan was cached.",
                (double)use.hits);
  td_expose_one(out, "tensord_plan_cache_misses_total", "Programs that had to be planned.",
                (double)use.misses);
  td_expose_one(out, "tensord_plan_cache_plans", "Cached plans.", (double)use.plans);
  td_expose_one(out, "tensord_plan_cache_bytes", "Memory that they take.", (double)use.bytes);
}

static void write_process(td_text *out, int64_t started_at) {
  const char *name = "tensord_log_lines_dropped_total";
  td_log_losses losses = td_log_report();
  td_expose_family(out, name, "Lines that were left out of the log.");
  td_expose_sample(out, name, TD_LABELS("cause", "rate"), (double)losses.over_budget);
  td_expose_sample(out, name, TD_LABELS("cause", "unread"), (double)losses.unread);

  /* Worked out once, since a start time that wavers reads as a restart. */
  static _Atomic double start_time;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  if (!start_time)
    start_time = (double)now.tv_sec + (double)(now.tv_nsec - (td_now_ns() - started_at)) / 1e9;
  td_expose_one(out, "process_start_time_seconds", "When the daemon began to serve.", start_time);
  td_expose_process(out);
}

void td_write_metrics(td_compute *compute, bool serving, td_tenant *viewer, td_text *out) {
  scope s = {.out = out, .admin = viewer->admin};
  choose_tenants(&s, td_engine_directory(compute->engine), viewer);
  s.device_count = td_engine_report(compute->engine, s.devices);

  td_expose_family(out, "tensord_build_info", "Always 1.");
  td_expose_sample(out, "tensord_build_info", TD_LABELS("version", TD_VERSION), 1);
  td_expose_one(out, "tensord_serving", "0 while the daemon loads its models, drains or recovers.",
                serving);
  write_plugins(out);
  write_device_health(&s);
  add_host(&s, viewer);
  write_device_limits(&s);
  write_tenants(&s, viewer);
  write_accounts(&s, viewer);
  write_requests(&s);
  td_repository_write_metrics(compute->repository, viewer, out);
  if (!s.admin) return;
  write_plans(out, td_engine_report_plans(compute->engine));
  write_process(out, compute->started_at);
}
