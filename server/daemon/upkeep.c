/* The timers that give idle memory back and end leases. Both are off while there is nothing to do.
 */
#include <string.h>

#include "kernels/base/clock.h"
#include "server/daemon/state.h"
#include "server/daemon/tuning.h"
#include "server/store/session.h"

enum { TRIM_AFTER_MS = 2000, MOST_BUSY_PERIODS = 30 };
/* Leases that end within this time of each other share one walk over the sessions. */
enum { LEASE_GRAIN_MS = 50 };

/* Whether some pool has grown for work that is over, by more than the present work would have to
 * take anew. A steady load keeps its warm buffers. */
static bool note_peaks(td_daemon *d) {
  td_account *accounts = td_directory_at(td_engine_directory(d->engine), 0)->accounts;
  td_store_use resident = td_store_report(d->store);
  bool has_fallen = false;
  for (int i = 0; i < TD_MAX_MEMORIES; i++) {
    td_quota *quota = accounts[i].quota;
    size_t peak = atomic_exchange(&quota->peak, quota->used);
    size_t working = peak - TD_MIN(peak, resident.bytes[i]);
    d->peaks[i] = TD_MAX(d->peaks[i], peak);
    has_fallen |= d->peaks[i] - peak >= TD_MAX(working, TD_QUOTA_STEP_BYTES);
  }
  return has_fallen;
}

/* Once a whole period has passed with nothing freed, it trims and the timer stays off. Under load
 * it trims when the load has fallen, and now and then for buffers of sizes that nobody asks for. */
static void trim_if_due(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  bool busy = atomic_exchange(&d->freed_lately, false);
  if (!note_peaks(d) && busy && ++d->busy_periods < MOST_BUSY_PERIODS) return;
  if (!busy) uv_timer_stop(timer);
  d->busy_periods = 0;
  memset(d->peaks, 0, sizeof d->peaks);
  td_engine_trim(d->engine);
  td_trim_malloc();
  td_log(TD_LOG_DEBUG, "gave idle memory back");
}

static void arm_trim_timer(uv_async_t *async) {
  td_daemon *d = async->loop->data;
  if (!uv_is_active((uv_handle_t *)&d->trim_timer))
    uv_timer_start(&d->trim_timer, trim_if_due, TRIM_AFTER_MS, TRIM_AFTER_MS);
}

void td_upkeep_note_freed(void *context) {
  td_daemon *d = context;
  if (!d->freed_lately && !atomic_exchange(&d->freed_lately, true)) uv_async_send(&d->trim_wanted);
}

/* With no lease running, the timer stays off. */
static void expire_leases(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  int64_t now = td_now_ns(), due = td_store_expire(d->store, now);
  if (due == INT64_MAX)
    uv_timer_stop(timer);
  else
    uv_timer_start(timer, expire_leases, (uint64_t)(due - now) / 1000000 + LEASE_GRAIN_MS, 0);
}

static void review_leases(uv_async_t *async) {
  expire_leases(&((td_daemon *)async->loop->data)->lease_timer);
}

int td_upkeep_init(td_daemon *d) {
  uv_timer_init(&d->loop, &d->trim_timer);
  uv_timer_init(&d->loop, &d->lease_timer);
  int failure = uv_async_init(&d->loop, &d->trim_wanted, arm_trim_timer);
  return failure ? failure : uv_async_init(&d->loop, &d->leases_changed, review_leases);
}
