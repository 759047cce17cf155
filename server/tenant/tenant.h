/* Who is charged. Every job belongs to a tenant, and every buffer to one of its accounts. */
#ifndef TD_TENANT_TENANT_H
#define TD_TENANT_TENANT_H

#include "kernels/backend/buffer.h"
#include "server/tenant/quota.h"

/* Memories are numbered: the host's, then each GPU's. */
enum { TD_HOST_MEMORY = 0, TD_MAX_GPUS = 32, TD_MAX_MEMORIES = 1 + TD_MAX_GPUS };

typedef struct td_tenant td_tenant;

/* One tenant's use of one memory. */
typedef struct {
  td_tenant *tenant;
  td_quota *quota;
} td_account;

struct td_tenant {
  const char *name;
  td_account accounts[TD_MAX_MEMORIES];
};

/* quotas has TD_MAX_MEMORIES items. The tenant must outlive its holds and buffers. */
void td_tenant_init(td_tenant *tenant, const char *name, td_quota *quotas);

/* What one request has reserved in one account. One thread at a time may use it. */
typedef struct {
  td_account *account;
  size_t bytes;
} td_hold;

/* After a failure the hold is as it was. */
TD_MUST_USE td_status td_hold_resize(td_hold *hold, size_t bytes, td_error *err);

/* Moves buffer->bytes of the hold to the buffer, whose last release refunds them. */
void td_hold_hand_over(td_hold *hold, td_buffer *buffer);

/* Refunds what is left. Takes a hold of {0} too. */
void td_hold_release(td_hold *hold);

#endif
