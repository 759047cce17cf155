#include "server/tenant/tenant.h"

#include <stdio.h>

#include "kernels/base/text.h"

void td_tenant_init(td_tenant *tenant, const char *name, td_quota *quotas) {
  *tenant = (td_tenant){0};
  snprintf(tenant->name, sizeof tenant->name, "%s", name);
  for (int i = 0; i < TD_MAX_MEMORIES; i++) {
    td_account *account = &tenant->accounts[i];
    *account =
        (td_account){.tenant = tenant, .quota = &quotas[i], .share.meter = &account->busy_ns};
    td_queue_init(&account->queue);
  }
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
    account->share.weight = policy->weight;
    account->queue.weight = policy->weight;
    account->queue.max_waiting = policy->max_queued;
  }
}

static void refund(void *owner, size_t bytes) {
  td_account *account = owner;
  account->used -= bytes;
  td_quota_refund(account->quota, bytes);
}

static td_status reserve_own(td_account *account, size_t held, size_t wanted, td_error *err) {
  const char *device = account->quota->device, *name = account->tenant->name;
  size_t limit = account->limit, extra = wanted - held, used = account->used;
  if (wanted > limit)
    return td_refuse(err, TOO_LARGE,
                     "needs %s of %s memory, and the limit of the tenant %s is %s (memory)",
                     td_format_size(wanted).text, device, name, td_format_size(limit).text);
  do {
    if (used > limit - extra)
      return td_refuse(err, QUOTA,
                       "needs %s of %s memory; the tensors and other requests of the tenant %s "
                       "hold %s of its limit of %s (memory)",
                       td_format_size(wanted).text, device, name, td_format_size(used - held).text,
                       td_format_size(limit).text);
  } while (!atomic_compare_exchange_weak(&account->used, &used, used + extra));
  return TD_OK;
}

static td_status grow(td_account *account, size_t held, size_t wanted, td_error *err) {
  td_quota *quota = account->quota;
  /* What no limit of the tenant's could allow is refused in the daemon's name. */
  if (wanted > quota->limit) return td_quota_reserve(quota, held, wanted, err);
  TD_TRY(reserve_own(account, held, wanted, err));
  td_status status = td_quota_reserve(quota, held, wanted, err);
  if (status == TD_OK) return TD_OK;
  account->used -= wanted - held;
  if (account->tenant->admin) return status;
  return td_refuse(err, OUT_OF_MEMORY,
                   "needs %s of %s memory, and that much of the limit of %s (%s) is not free now",
                   td_format_size(wanted).text, quota->device, td_format_size(quota->limit).text,
                   quota->flag);
}

td_status td_hold_resize(td_hold *hold, size_t bytes, td_error *err) {
  if (bytes > hold->bytes) TD_TRY(grow(hold->account, hold->bytes, bytes, err));
  if (bytes < hold->bytes) refund(hold->account, hold->bytes - bytes);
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
