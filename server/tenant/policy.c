#include "server/tenant/policy.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

td_tenant_policy td_default_policy(void) {
  return (td_tenant_policy){.weight = 1,
                            .host_memory = SIZE_MAX,
                            .gpu_memory = SIZE_MAX,
                            .max_lease_ns = INT64_MAX,
                            .max_queued = INT_MAX,
                            .max_sessions = INT_MAX,
                            .max_compilations = INT_MAX,
                            .max_durable_bytes = SIZE_MAX};
}

size_t td_policy_memory(const td_tenant_policy *policy, const char *device) {
  if (!device || !strcmp(device, "host")) return policy->host_memory;
  for (int i = 0; i < policy->gpu_count; i++) {
    char name[sizeof "cuda:-2147483648"];
    snprintf(name, sizeof name, "cuda:%d", policy->gpus[i].index);
    if (!strcmp(name, device)) return policy->gpus[i].memory;
  }
  return policy->gpu_memory;
}
