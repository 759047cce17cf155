/* Counts requests by tenant and method: how long they took, and why they failed. Like the log, the
 * counts belong to the process. Recording takes no lock and no memory. Any thread may call. */
#ifndef TD_OBSERVE_METER_H
#define TD_OBSERVE_METER_H

#include "kernels/base/status.h"

enum {
  TD_METER_TENANTS = 1024,
  TD_METER_NO_TENANT = -1, /* For a request that needed no token, or had no good one. */
  TD_METER_METHODS = 64,
  TD_METER_UNKNOWN_METHOD = 0,
  TD_METER_BUCKETS = 21,
};

/* The upper ends of the buckets. The last is INT64_MAX. */
extern const int64_t td_meter_bounds_ns[TD_METER_BUCKETS];

/* Gives a method its number, or the one that it has. The name must last, and is never a client's.
 */
int td_meter_add_method(const char *name);
int td_meter_method_count(void);
const char *td_meter_method_name(int method);

/* err is NULL for a success. */
void td_meter_record(int tenant, int method, int64_t elapsed_ns, const td_error *err);

typedef struct {
  uint64_t requests, total_ns;
  uint64_t buckets[TD_METER_BUCKETS]; /* Each request is in one. */
  uint64_t failures[TD_REASON_COUNT];
} td_meter_reading;

td_meter_reading td_meter_read(int tenant, int method);

#endif
