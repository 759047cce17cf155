/* A few threads for work that is too slow for a network thread. Any thread may post. */
#ifndef TD_ENGINE_WORKERS_H
#define TD_ENGINE_WORKERS_H

#include "server/tenant/tenant.h"

typedef struct td_workers td_workers;

/* The poster owns it, and may free it from run on. */
typedef struct td_task {
  void (*run)(struct td_task *task);
  td_turn turn;
  bool queued;
} td_task;

/* name shows in top and in debuggers. One tenant may have count threads at once, and one more is
 * kept for the others. */
TD_MUST_USE td_status td_workers_create(const char *name, int count, td_workers **out_workers,
                                        td_error *err);

/* Tenants share the threads' time by weight, and the tasks of one start in order. Those with NULL
 * for a tenant count as one more. */
void td_workers_post(td_workers *workers, const td_tenant *tenant, td_task *task);

/* Calls work for each piece from 0 to count - 1, on this thread and on any workers that are free,
 * and returns when all are done. A worker may call it too. */
void td_workers_share(td_workers *workers, size_t count, void (*work)(void *context, size_t piece),
                      void *context);

/* Runs what was posted, and joins the threads. Takes NULL too. */
void td_workers_destroy(td_workers *workers);

#endif
