#include "server/observe/meter.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define US(count) (INT64_C(1000) * (count))
#define MS(count) (INT64_C(1000000) * (count))

const int64_t td_meter_bounds_ns[TD_METER_BUCKETS] = {
    US(10),   US(25),   US(50),   US(100),  US(250),   US(500),   MS(1),
    US(2500), MS(5),    MS(10),   MS(25),   MS(50),    MS(100),   MS(250),
    MS(500),  MS(1000), MS(2500), MS(5000), MS(10000), MS(60000), INT64_MAX};

typedef struct {
  _Alignas(64) _Atomic uint64_t total_ns;
  _Atomic uint64_t buckets[TD_METER_BUCKETS], failures[TD_REASON_COUNT];
} cell;

/* Only the pages of the tenants and methods that exist are ever touched. */
static cell cells[1 + TD_METER_TENANTS][TD_METER_METHODS];

static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static const char *names[TD_METER_METHODS] = {"unknown"};
static atomic_int name_count = 1;

int td_meter_add_method(const char *name) {
  pthread_mutex_lock(&adding);
  int method = 0;
  while (method < name_count && strcmp(names[method], name) != 0) method++;
  if (method == name_count) {
    TD_ASSERT(method < TD_METER_METHODS);
    names[method] = name;
    name_count++;
  }
  pthread_mutex_unlock(&adding);
  return method;
}

int td_meter_method_count(void) { return name_count; }
const char *td_meter_method_name(int method) { return names[method]; }

void td_meter_record(int tenant, int method, int64_t elapsed_ns, const td_error *err) {
  cell *counts = &cells[1 + tenant][method];
  int bucket = 0;
  while (elapsed_ns > td_meter_bounds_ns[bucket]) bucket++;
  counts->total_ns += (uint64_t)elapsed_ns;
  counts->buckets[bucket]++;
  if (err) counts->failures[err->reason]++;
}

/* Failures are read first, so that they never outnumber the requests. */
td_meter_reading td_meter_read(int tenant, int method) {
  const cell *counts = &cells[1 + tenant][method];
  td_meter_reading reading = {0};
  for (int i = 0; i < TD_REASON_COUNT; i++) reading.failures[i] = counts->failures[i];
  for (int i = 0; i < TD_METER_BUCKETS; i++) {
    reading.buckets[i] = counts->buckets[i];
    reading.requests += reading.buckets[i];
  }
  reading.total_ns = counts->total_ns;
  return reading;
}
