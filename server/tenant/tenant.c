#include "server/tenant/tenant.h"

#include <stdio.h>

void td_tenant_init(td_tenant *tenant, const char *name, td_quota *quotas) {
  *tenant = (td_tenant){0};
  snprintf(tenant->name, sizeof tenant->name, "%s", name);
  for (int i = 0; i < TD_MAX_MEMORIES; i++)
    tenant->accounts[i] = (td_account){.tenant = tenant, .quota = &quotas[i]};
  td_tenant_policy policy = td_default_policy();
  td_tenant_adopt(tenant, &policy);
}

void td_tenant_adopt(td_tenant *tenant, const td_tenant_policy *policy) {
  tenant->admin = policy->admin;
  tenant->weight = policy->weight;
  tenant->max_lease_ns = policy->max_lease_ns;
  tenant->max_queued = policy->max_queued;
  tenant->max_sessions = policy->max_sessions;
  tenant->max_compilations = policy->max_compilations;
  tenant->max_durable_bytes = policy->max_durable_bytes;
  for (int i = 0; i < TD_MAX_MEMORIES; i++) {
    td_account *account = &tenant->accounts[i];
    account->limit = td_policy_memory(policy, account->quota->device);
  }
}

static void refund(void *owner, size_t bytes) {
  td_account *account = owner;
  td_quota_refund(account->quota, bytes);
}

td_status td_hold_resize(td_hold *hold, size_t bytes, td_error *err) {
  TD_TRY(td_quota_reserve(hold->account->quota, hold->bytes, bytes, err));
  hold->bytes = bytes;
  return TD_OK;
}

void td_hold_hand_over(td_hold *hold, td_buffer *buffer) {
  TD_ASSERT(buffer->bytes <= hold->bytes && !buffer->refund);
  hold->bytes -= buffer->bytes;
  buffer->owner = hold->account;
  buffer->refund = refund;
}

void td_hold_release(td_hold *hold) {
  if (hold->bytes) refund(hold->account, hold->bytes);
  hold->bytes = 0;
}
