/* The limit of one memory, the host's or a GPU's. Bytes are reserved here before they are touched.
 * Any thread may call. */
#ifndef TD_TENANT_QUOTA_H
#define TD_TENANT_QUOTA_H

#include <stdatomic.h>

#include "kernels/base/status.h"
#include "server/observe/hook.h"

#define TD_QUOTA_STEP_BYTES (16 * TD_MIB)

typedef struct {
  const char *device, *flag; /* For messages: "cuda:0" and "--gpu-memory". */
  size_t limit;
  atomic_size_t used;
  atomic_size_t peak; /* About the most that was used since its reader last set it. */
  /* Fires on each refund of at least notable_bytes, which leaves idle memory in some pool, and
   * whenever smaller ones take the use below a multiple of TD_QUOTA_STEP_BYTES. */
  td_hook freed;
  size_t notable_bytes;
} td_quota;

/* Takes a reservation from held bytes to wanted, all or nothing. What could never fit is
 * TOO_LARGE, and what does not fit beside the others is OUT_OF_MEMORY. */
TD_MUST_USE td_status td_quota_reserve(td_quota *quota, size_t held, size_t wanted, td_error *err);

void td_quota_refund(td_quota *quota, size_t bytes);

#endif
