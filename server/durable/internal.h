/* What the files of this folder share. */
#ifndef TD_DURABLE_INTERNAL_H
#define TD_DURABLE_INTERNAL_H

#include <pthread.h>

#include "server/durable/durable.h"
#include "server/durable/file.h"

/* A tensor of a GPU passes through host memory in pieces of this size, and a long write gives way
 * to others after each. */
#define TD_DISK_PIECE_BYTES (4 * TD_MIB)

struct td_durable {
  td_engine *engine;
  td_tensor_store *store;
  td_folder *folder;
  td_workers *workers;
  /* Held from a change's last checks until both the folder and the store have it. Files are
   * written and read without it. */
  pthread_mutex_t commit;
  atomic_size_t drafted[TD_MAX_TENANTS]; /* The sizes of each tenant's unfinished files. */

  td_task retry;
  atomic_int retries_wanted;
  atomic_bool closing;
  struct td_unloaded *unloaded; /* The start's, and then the retry's. */
};

/* Enters every file in the store, and loads those that it can. */
TD_MUST_USE td_status td_restore_all(td_durable *durable, td_error *err);

/* Tries again to load the rest. */
void td_restore_unloaded(td_durable *durable);

void td_forget_unloaded(td_durable *durable);

#endif
