#include "server/tenant/tenant.h"

void td_tenant_init(td_tenant *tenant, const char *name, td_quota *quotas) {
  tenant->name = name;
  for (int i = 0; i < TD_MAX_MEMORIES; i++) tenant->accounts[i] = (td_account){tenant, &quotas[i]};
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
