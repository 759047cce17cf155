/* Host buffers. Fresh pages cost more than most ops do, so large buffers sit on huge pages and
 * are kept for reuse, up to a bound. Any thread may call. */
#ifndef TD_BACKEND_HOST_POOL_H
#define TD_BACKEND_HOST_POOL_H

#include "kernels/backend/buffer.h"
#include "kernels/base/status.h"

typedef struct td_host_pool td_host_pool;

/* Linux gives a process 65,530 mappings by default, and with none left even unmapping fails. So a
 * pool that has this many turns to malloc: early for buffers under a huge page, which lose least.
 */
enum { TD_POOL_MAPPINGS_FOR_SMALL = 8192, TD_POOL_MAPPINGS = 32768 };

/* The pool keeps at most idle_limit bytes that nobody is using. */
TD_MUST_USE td_status td_host_pool_create(size_t idle_limit, td_host_pool **out_pool,
                                          td_error *err);

/* Every buffer must have been released. Takes NULL too. */
void td_host_pool_destroy(td_host_pool *pool);

/* Gives a TD_MEMORY_HOST buffer with one reference. bytes may be 0. */
TD_MUST_USE td_status td_host_pool_alloc(td_host_pool *pool, size_t bytes, td_buffer **out_buffer,
                                         td_error *err);

/* Has the system supply the pages of part of a large buffer now, so that whoever writes there later
 * does not wait for them. It changes no byte, and may do nothing. offset is a multiple of the page
 * size. */
void td_host_pool_populate(const td_buffer *buffer, size_t offset, size_t bytes);

size_t td_host_pool_idle_bytes(td_host_pool *pool);

/* Returns idle memory to the system, oldest first, until at most keep bytes are left. */
void td_host_pool_trim(td_host_pool *pool, size_t keep);

#endif
