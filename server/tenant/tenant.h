/* Who is charged. Every job belongs to a tenant, and every buffer to one of its accounts. */
#ifndef TD_TENANT_TENANT_H
#define TD_TENANT_TENANT_H

#include "kernels/backend/buffer.h"
#include "kernels/backend/fair.h"
#include "server/observe/counter.h"
#include "server/sched/sched.h"
#include "server/tenant/policy.h"
#include "server/tenant/quota.h"

/* Memories are numbered: the host's, then each GPU's. A device has the number of its memory. */
enum { TD_HOST_MEMORY = 0, TD_MAX_MEMORIES = 1 + TD_MAX_GPUS };

typedef struct td_tenant td_tenant;

/* One tenant's use of one device and its memory. Any thread may read the counts. */
typedef struct {
  td_tenant *tenant;
  td_quota *quota;
  atomic_size_t limit, used; /* limit is SIZE_MAX for none, and a reload may take it below used. */
  atomic_size_t resident_tensors, resident_bytes; /* The store keeps these, */
  atomic_int queued, running;                     /* and the engine the rest. */
  _Atomic uint64_t completed, busy_ns; /* Of the whole device: all threads, on the CPU. */

  /* The engine's own. */
  td_share share;
  td_queue queue;   /* Under the device's lock, */
  bool dispatching; /* as is this: some thread is handing the queue's jobs to the backend. */
  atomic_int compiling;
} td_account;

struct td_tenant {
  char name[TD_MAX_TENANT_NAME + 1];
  int number; /* From 0, and below TD_MAX_TENANTS. */

  /* From its policy. A reload may change them at any time. */
  atomic_bool admin;
  _Atomic double weight;
  _Atomic int64_t max_lease_ns;
  atomic_int max_queued, max_sessions, max_compilations;
  atomic_size_t max_durable_bytes;

  td_counter requests;
  _Atomic uint64_t errors;
  atomic_int awaiting_planner;
  atomic_size_t sessions, durable_bytes;
  atomic_int streams; /* Open calls that may idle. */
  td_account accounts[TD_MAX_MEMORIES];
};

/* Gives it the default policy. quotas has TD_MAX_MEMORIES items. The tenant must outlive its holds
 * and buffers. */
void td_tenant_init(td_tenant *tenant, const char *name, td_quota *quotas);

/* Takes all of the policy but the name and the tokens. The quotas must have their devices' names.
 */
void td_tenant_adopt(td_tenant *tenant, const td_tenant_policy *policy);

/* Calls that have been finished, and how many of those with an error. */
typedef struct {
  td_counter calls;
  _Atomic uint64_t errors;
} td_call_counts;

/* Counts one for the tenant too, if there is one. With no counts it does nothing. */
static inline void td_count_call(td_call_counts *counts, td_tenant *tenant, bool failed) {
  if (!counts) return;
  td_counter_raise(&counts->calls);
  if (tenant) td_counter_raise(&tenant->requests);
  if (failed) counts->errors++;
  if (tenant && failed) tenant->errors++;
}

/* What one request has reserved in one account. One thread at a time may use it. */
typedef struct {
  td_account *account;
  size_t bytes;
} td_hold;

/* Growth must fit the tenant's limit (QUOTA) and the device's (OUT_OF_MEMORY); what could never fit
 * either is TOO_LARGE. Only an admin is told what others hold. A failure leaves the hold as it was.
 */
TD_MUST_USE td_status td_hold_resize(td_hold *hold, size_t bytes, td_error *err);

/* Moves buffer->bytes of the hold to the buffer, whose last release refunds them. */
void td_hold_hand_over(td_hold *hold, td_buffer *buffer);

/* Refunds what is left. Takes a hold of {0} too. */
void td_hold_release(td_hold *hold);

#endif
