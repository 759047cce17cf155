/* What the operator allows one tenant. It is plain data, as the config file gives it. */
#ifndef TD_TENANT_POLICY_H
#define TD_TENANT_POLICY_H

#include "kernels/base/macros.h"

enum {
  TD_MAX_GPUS = 32,
  TD_MAX_TENANTS = 1024, /* Names in the life of one daemon. */
  TD_MAX_TENANT_NAME = 63,
  TD_MAX_TOKENS = 4, /* Of one tenant, so that a new one can overlap the old. */
};

/* The tenant of every request while none is configured. It is an admin then. */
#define TD_ANONYMOUS_NAME "anonymous"

typedef struct {
  uint8_t bytes[32]; /* SHA-256 of the token's text. */
} td_token_hash;

/* A limit of SIZE_MAX, INT_MAX or INT64_MAX leaves only the daemon's own. */
typedef struct {
  char name[TD_MAX_TENANT_NAME + 1];
  td_token_hash tokens[TD_MAX_TOKENS];
  int token_count;
  bool anonymous; /* It takes the requests that carry no token. */
  bool admin;
  double weight;
  size_t host_memory, gpu_memory; /* The second is for each GPU that is not listed next. */
  struct td_gpu_limit {
    int index; /* The N of cuda:N. */
    size_t memory;
  } gpus[TD_MAX_GPUS];
  int gpu_count;
  int64_t max_lease_ns;
  int max_queued; /* On each device. */
  int max_sessions;
  int max_compilations; /* Jobs that wait for, or have, a compiler on each GPU. */
  size_t max_durable_bytes;
} td_tenant_policy;

/* It has no name and no token, a weight of 1, and no limits. */
td_tenant_policy td_default_policy(void);

/* The limit on the memory that a quota calls "host" or "cuda:N". Takes NULL too. */
size_t td_policy_memory(const td_tenant_policy *policy, const char *device);

#endif
