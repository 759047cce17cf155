/* The timers that give idle memory back and end leases. Both are off while there is nothing to do.
 */
#include "kernels/base/clock.h"
#include "server/daemon/state.h"
#include "server/daemon/tuning.h"
#include "server/store/session.h"

enum { TRIM_AFTER_MS = 2000 };
/* Leases that end within this time of each other share one walk over the sessions. */
enum { LEASE_GRAIN_MS = 50 };

/* Trims once a whole period has passed with nothing freed. Then the timer stays off. */
static void trim_if_quiet(uv_timer_t *timer) {
  td_daemon *d = timer->loop->data;
  if (atomic_exchange(&d->freed_lately, false)) return;
  uv_timer_stop(timer);
  td_engine_trim(d->engine);
  td_trim_malloc();
  td_log(TD_LOG_DEBUG, "gave idle memory back");
}

static void arm_trim_timer(uv_async_t *async) {
  td_daemon *d = async->loop->data;
  if (!uv_is_active((uv_handle_t *)&d->trim_timer))
    uv_timer_start(&d->trim_timer, trim_if_quiet, TRIM_AFTER_MS, TRIM_AFTER_MS);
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
