#include "server/tenant/quota.h"

#include "kernels/base/text.h"

td_status td_quota_reserve(td_quota *quota, size_t held, size_t wanted, td_error *err) {
  if (wanted <= held) {
    td_quota_refund(quota, held - wanted);
    return TD_OK;
  }
  if (wanted > quota->limit)
    return td_refuse(err, TOO_LARGE, "needs %s%s of %s memory, and the limit is %s (%s)",
                     wanted == SIZE_MAX ? "over " : "", td_format_size(wanted).text, quota->device,
                     td_format_size(quota->limit).text, quota->flag);
  size_t extra = wanted - held, used = atomic_load(&quota->used);
  do {
    if (extra > quota->limit - used)
      return td_refuse(err, OUT_OF_MEMORY,
                       "needs %s of %s memory; resident tensors and other requests hold %s of the "
                       "limit of %s (%s)",
                       td_format_size(wanted).text, quota->device, td_format_size(used - held).text,
                       td_format_size(quota->limit).text, quota->flag);
  } while (!atomic_compare_exchange_weak(&quota->used, &used, used + extra));
  if (used + extra > quota->peak) quota->peak = used + extra;
  return TD_OK;
}

void td_quota_refund(td_quota *quota, size_t bytes) {
  if (!bytes) return;
  size_t before = atomic_fetch_sub(&quota->used, bytes);
  TD_ASSERT(before >= bytes);
  bool stepped_down = bytes > before % TD_QUOTA_STEP_BYTES;
  if (bytes >= quota->notable_bytes || stepped_down) td_hook_fire(quota->freed);
}
