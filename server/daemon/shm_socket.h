/* The sockets over which clients on this host hand over shared memory. docs/resident.md has the
 * exchange. Only the loop's thread may call. */
#ifndef TD_DAEMON_SHM_SOCKET_H
#define TD_DAEMON_SHM_SOCKET_H

#include <uv.h>

#include "server/store/store.h"

typedef struct td_shm_socket td_shm_socket;

/* Listens on PATH.shm, beside the Unix socket that the daemon has at path. */
TD_MUST_USE td_status td_shm_socket_open(uv_loop_t *loop, td_tensor_store *store,
                                         td_directory *directory, const char *path,
                                         td_shm_socket **out_socket, td_error *err);

/* After a reload: drops the regions that came with a token that is gone. Takes NULL too. */
void td_shm_socket_drop_revoked(td_shm_socket *shm);

/* Drops its regions and removes it. The loop must run once more to free it. Takes NULL too. */
void td_shm_socket_close(td_shm_socket *shm);

#endif
