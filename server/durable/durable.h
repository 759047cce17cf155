/* Durable tensors: keeps the store's durable names and the files of the state folder in step.
 * docs/durable.md has the layout. Any thread may call, and none waits for the disk except in
 * td_durable_open() and td_durable_close(). */
#ifndef TD_DURABLE_DURABLE_H
#define TD_DURABLE_DURABLE_H

#include "server/engine/engine.h"
#include "server/engine/workers.h"
#include "server/store/store.h"

typedef struct td_durable td_durable;

/* Makes or locks the folder, and loads what it has. Only the folder as a whole can fail this: what
 * is wrong with one file is logged. The engine has its devices and its tenants already. */
TD_MUST_USE td_status td_durable_open(const char *path, td_engine *engine, td_tensor_store *store,
                                      td_durable **out_durable, td_error *err);

/* Every change must be done. Takes NULL too. */
void td_durable_close(td_durable *durable);

/* Begins another try at the tensors that are only on disk. Takes NULL too. */
void td_durable_retry(td_durable *durable);

/* Marks a tensor as durable by setting its disk_bytes, if the tenant has room for that. */
TD_MUST_USE td_status td_durable_measure(td_durable *durable, const td_tenant *tenant,
                                         const char *name, td_resident *tensor, td_error *err);

typedef struct td_change td_change;

/* A td_store_publish(), or without tensors a td_store_free(). The owner starts from zeros, and
 * keeps all that it points to alive until done. */
struct td_change {
  const td_caller *caller;
  const td_ref *refs;
  const td_resident *tensors; /* One that is durable comes alone. */
  size_t count;
  bool missing_ok;
  const atomic_bool *cancelled; /* Optional. A file that is being written is then given up. */
  /* Fires exactly once, on any thread, and must not block. */
  void (*done)(td_change *change, td_status status, const td_error *err);

  /* Its own. */
  td_durable *durable;
  td_task task;
  td_disk_step step;
  struct td_session *pin;
  struct td_draft *draft;
};

/* If no name is or becomes durable, done fires before this returns. Otherwise it fires once the
 * disk has the change too. durable is NULL if there is no state folder. */
void td_change_make(td_tensor_store *store, td_durable *durable, td_change *change);

#endif
