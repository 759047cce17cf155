#include <stdlib.h>

#include "server/durable/internal.h"

/* So that one file's sync does not hold up all others. */
enum { DISK_THREADS = 2 };

static void retry(td_task *task) {
  td_durable *durable = TD_CONTAINER_OF(task, td_durable, retry);
  for (int wanted = durable->retries_wanted; wanted;) {
    td_restore_unloaded(durable);
    wanted = atomic_fetch_sub(&durable->retries_wanted, wanted) - wanted;
  }
}

void td_durable_retry(td_durable *durable) {
  if (durable && !durable->retries_wanted++)
    td_workers_post(durable->workers, NULL, &durable->retry);
}

td_status td_durable_open(const char *path, td_engine *engine, td_tensor_store *store,
                          td_durable **out_durable, td_error *err) {
  td_durable *durable = malloc(sizeof *durable);
  if (!durable) return td_out_of_memory(err, sizeof *durable);
  *durable = (td_durable){engine, store, .commit = PTHREAD_MUTEX_INITIALIZER, .retry.run = retry};
  td_status status = td_folder_open(path, &durable->folder, err);
  if (status == TD_OK) status = td_workers_create("td-disk", DISK_THREADS, &durable->workers, err);
  if (status == TD_OK) status = td_restore_all(durable, err);
  if (status == TD_OK) {
    *out_durable = durable;
  } else {
    td_error_prefix(err, "--state-dir %s", path);
    td_durable_close(durable);
  }
  return status;
}

void td_durable_close(td_durable *durable) {
  if (!durable) return;
  durable->closing = true;
  td_workers_destroy(durable->workers);
  td_forget_unloaded(durable);
  td_folder_close(durable->folder);
  pthread_mutex_destroy(&durable->commit);
  free(durable);
}
