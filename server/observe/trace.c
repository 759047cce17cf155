#include "server/observe/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/base/clock.h"
#include "server/observe/log.h"

void td_trace_offer_id(td_trace *trace, const void *text, size_t length) {
  const unsigned char *bytes = text;
  if (length > TD_MAX_REQUEST_ID) return;
  for (size_t i = 0; i < length; i++)
    if (bytes[i] < ' ' || bytes[i] > '~') return;
  if (length) memcpy(trace->id, text, length);
  trace->id[length] = '\0';
}

/* Ids are drawn and not counted, which would tell a tenant how often the others fail. */
static uint64_t draw_id(void) {
  static _Thread_local uint64_t pool[32];
  static _Thread_local size_t left;
  if (!left && getrandom(pool, sizeof pool, GRND_NONBLOCK) == sizeof pool) left = TD_COUNTOF(pool);
  return left ? pool[--left] : (uint64_t)td_now_ns();
}

const char *td_trace_id(td_trace *trace) {
  if (!trace->id[0]) snprintf(trace->id, sizeof trace->id, "%016" PRIx64, draw_id());
  return trace->id;
}

/* Each tenant has a budget of its own, so that one cannot drown the others' lines, and so have the
 * daemon's own faults. */
static td_log_budget *budget_for(int tenant, td_status status) {
  static td_log_budget of_tenant[1 + TD_METER_TENANTS], of_faults;
  return status == TD_INTERNAL ? &of_faults : &of_tenant[1 + tenant];
}

static td_log_level level_of(td_status status) {
  if (status == TD_INTERNAL) return TD_LOG_ERROR;
  return status == TD_OK || status == TD_CANCELLED ? TD_LOG_DEBUG : TD_LOG_INFO;
}

void td_trace_record(td_trace *trace, int tenant, const char *tenant_name, td_status status,
                     const td_error *err) {
  int64_t elapsed_ns = td_now_ns() - trace->began_ns;
  bool failed = status != TD_OK;
  td_meter_record(tenant, trace->method, elapsed_ns, failed ? err : NULL);

  td_log_level level = level_of(status);
  uint64_t skipped;
  if (!td_log_admit(level, budget_for(tenant, status), &skipped)) return;
  char seconds[32];
  snprintf(seconds, sizeof seconds, "%.6f", (double)elapsed_ns / 1e9);
  td_log_field fields[] = {{"request_id", td_trace_id(trace), false},
                           {"tenant", tenant_name, false},
                           {"method", td_meter_method_name(trace->method), false},
                           {"code", td_status_name(status), false},
                           {"seconds", seconds, true},
                           {"reason", failed ? td_reason_name(err->reason) : NULL, false}};
  td_log_write(
      &(td_log_event){level, failed ? err->text : "answered", fields, TD_COUNTOF(fields), skipped});
}
