#include <inttypes.h>

#include "client/cli/connect.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"

static tensord_error *ask(const td_command_line *line, tensord_client *client,
                          const tensord_call_options *options, tensord_info **out_info) {
  (void)line;
  return tensord_status(client, options, out_info);
}

static uint64_t number(const tensord_info *info, const char *field) {
  return tensord_info_uint(info, field, 0);
}

static void print_device(const tensord_info *device, const char *label, const char *field) {
  putchar('\n');
  td_put_text(stdout, tensord_info_string(device, "name", 0), 9);
  printf(" %s", label);
  td_put_text(stdout, tensord_info_string(device, field, 0), 0);
  putchar('\n');
}

static void print_share(const tensord_info *share) {
  fputs("  ", stdout);
  td_put_text(stdout, tensord_info_string(share, "name", 0), 7);
  printf(" %s of %s, %" PRIu64 " queued, %" PRIu64 " running, %" PRIu64 " completed in %.1f s\n",
         td_rough_size(number(share, "memory_used")).text,
         td_rough_size(number(share, "memory_limit")).text, number(share, "queued"),
         number(share, "running"), number(share, "completed"),
         tensord_info_float(share, "busy_seconds", 0));
}

/* The figures above are all there is to say of a lone tenant. */
static void print_tenants(const tensord_info *status) {
  if (tensord_info_count(status, "tenants") < 2) return;
  const tensord_info *tenant, *share;
  for (size_t i = 0; (tenant = tensord_info_child(status, "tenants", i)); i++) {
    putchar('\n');
    td_put_text(stdout, tensord_info_string(tenant, "name", 0), 9);
    if (tensord_info_bool(tenant, "removed", 0))
      puts(" not configured, and still holds tensors");
    else
      printf(" %s of weight %g\n", tensord_info_bool(tenant, "admin", 0) ? "admin" : "tenant",
             tensord_info_float(tenant, "weight", 0));
    printf("  use     %" PRIu64 " requests, %" PRIu64 " failed, %" PRIu64 " sessions, %s durable\n",
           number(tenant, "requests"), number(tenant, "errors"), number(tenant, "sessions"),
           td_rough_size(number(tenant, "durable_bytes")).text);
    for (size_t j = 0; (share = tensord_info_child(tenant, "devices", j)); j++) print_share(share);
  }
}

static void print(const td_command_line *line, const tensord_info *status) {
  (void)line;
  fputs("version   ", stdout);
  td_put_text(stdout, tensord_info_string(status, "version", 0), 0);
  const tensord_info *limits = tensord_info_child(status, "limits", 0);
  fputs("\ntenant    ", stdout);
  td_put_text(stdout, tensord_info_string(status, "tenant", 0), 0);
  printf("\nuptime    %.0f s\n", tensord_info_float(status, "uptime_seconds", 0));
  printf("requests  %" PRIu64 ", of which %" PRIu64 " failed\n", number(status, "requests"),
         number(status, "errors"));
  const tensord_info *cache = tensord_info_child(status, "plan_cache", 0);
  printf("sessions  %" PRIu64 "\n", number(status, "sessions"));
  if (cache)
    printf("plans     %" PRIu64 " cached in %s, %" PRIu64 " hits, %" PRIu64 " misses\n",
           number(cache, "plans"), td_rough_size(number(cache, "bytes")).text,
           number(cache, "hits"), number(cache, "misses"));
  printf("limits    messages of %s, rank %" PRIu64 ", %" PRIu64 " nodes, %" PRIu64
         " jobs queued for a device\n",
         td_format_size(number(limits, "max_message_bytes")).text, number(limits, "max_rank"),
         number(limits, "max_nodes"), number(limits, "max_queued"));

  const tensord_info *device;
  for (size_t i = 0; (device = tensord_info_child(status, "devices", i)); i++) {
    print_device(device, "", "description");
    printf("  memory  %.1f of %.1f MiB in use\n", (double)number(device, "memory_used") / TD_MIB,
           (double)number(device, "memory_limit") / TD_MIB);
    printf("  tensors %" PRIu64 " resident in %s\n", number(device, "resident_tensors"),
           td_rough_size(number(device, "resident_bytes")).text);
    printf("  jobs    %" PRIu64 " queued, %" PRIu64 " running, %" PRIu64 " completed\n",
           number(device, "queued"), number(device, "running"), number(device, "completed"));
  }
  for (size_t i = 0; (device = tensord_info_child(status, "unusable_devices", i)); i++)
    print_device(device, "unusable: ", "reason");
  print_tenants(status);
}

static td_exit run(const td_command_line *line) { return td_query(line, ask, print); }

const td_command td_status_command = {
    .name = "status",
    .arguments = "",
    .summary = "Show the daemon's version, devices, limits, tenants and use",
    .details = "",
    .examples =
        "  tensorctl status\n"
        "  tensorctl --addr unix:/run/tensord/tensord.sock status --json\n",
    .flags = td_query_flags,
    .run = run,
};
