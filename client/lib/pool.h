/* A client's shared memory: a bounded set of regions that calls borrow, and those that the program
 * has allocated. A reply may keep its block after the client is closed. Any thread may call. */
#ifndef TD_CLIENT_POOL_H
#define TD_CLIENT_POOL_H

#include "client/lib/session.h"

typedef struct td_pool td_pool;
typedef struct td_block td_block;

/* A smaller tensor crosses the socket in less time than it takes to arrange anything else. */
#define TD_SHARED_MIN_BYTES (256 * TD_KIB)

enum { TD_SHARED_ALIGNMENT = 64 };

/* Returns NULL when memory has run out. */
td_pool *td_pool_new(const td_channel_settings *settings, bool enabled, td_session *session);

/* When no call is left. Frees all but the blocks that replies hold. */
void td_pool_close(td_pool *pool);

/* Whether it is worth trying to share memory now. */
bool td_pool_usable(td_pool *pool);

/* Lends a registered block of at least this size, or returns NULL. Like td_pool_find(), it needs an
 * open session, and notes it if the daemon knows of none. */
td_block *td_pool_borrow(td_pool *pool, size_t bytes, char **out_data, uint64_t *out_region);

/* Takes NULL too. A block that the daemon may still be using is not reusable: it is unmapped, so
 * that whatever the daemon does to it reaches no one. */
void td_block_return(td_block *block, bool reusable);

/* Frees the blocks that are not lent, which count against the daemon's memory. */
void td_pool_trim(td_pool *pool);

/* Returns whether the bytes lie in the program's own shared memory, and can be read there. */
bool td_pool_find(td_pool *pool, const void *data, size_t bytes, Tensord__V1__SharedBytes *out);

void *td_pool_alloc(td_pool *pool, size_t bytes);
void td_pool_free(td_pool *pool, void *data);

#endif
