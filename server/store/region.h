/* Memory that a client on this host shares with the daemon. Any thread may call.
 *
 * The client can write to it at any time. So it is used in place only as plain elements, and what
 * fixes a shape, is trusted by a kernel or becomes resident is copied first. */
#ifndef TD_STORE_REGION_H
#define TD_STORE_REGION_H

#include "server/store/store.h"

/* The second is of all tenants, but one that is under its share may pass it. */
enum { TD_MAX_SESSION_REGIONS = 64, TD_MAX_REGIONS = 4096 };

/* Maps all of a memfd for the caller's session, and charges it to the host's memory. The descriptor
 * stays the caller's. The tenant is never given the id again. */
TD_MUST_USE td_status td_region_add(td_tensor_store *store, const td_caller *caller, int fd,
                                    uint64_t *out_id, td_error *err);

/* Does nothing if it has gone with its session. The mapping lasts until its last user is done. */
void td_region_remove(td_tensor_store *store, const td_caller *caller, uint64_t id);

/* Gives a host buffer of length bytes, with one reference, that keeps the mapping alive. It is
 * aligned as any other, and charged to nobody. */
TD_MUST_USE td_status td_region_acquire(td_tensor_store *store, const td_caller *caller,
                                        uint64_t id, uint64_t offset, uint64_t length,
                                        td_buffer **out_buffer, td_error *err);

#endif
