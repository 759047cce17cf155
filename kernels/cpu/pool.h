/* The compute threads. They take chunks from all tasks in turn, so a short task is never stuck
 * behind a long one, and they sleep when there is nothing to do. Any thread may call.
 * Private to kernels/cpu. */
#ifndef TD_CPU_POOL_H
#define TD_CPU_POOL_H

#include <sys/queue.h>

#include "kernels/base/status.h"

typedef struct td_pool td_pool;
typedef struct td_pool_task td_pool_task;

struct td_pool_task {
  int64_t chunk_count; /* At least 1. */
  /* Returning false gives up the chunks that have not started. */
  bool (*run)(td_pool_task *task, int64_t chunk);
  /* Called once, after the last chunk has returned. It may free the task or submit it again. */
  void (*finished)(td_pool_task *task);

  /* The pool's own. */
  int64_t next_chunk;
  int running;
  TAILQ_ENTRY(td_pool_task) turn;
};

TD_MUST_USE td_status td_pool_create(int threads, td_pool **out_pool, td_error *err);

/* Finishes the tasks that it has, and ends the threads. */
void td_pool_destroy(td_pool *pool);

void td_pool_submit(td_pool *pool, td_pool_task *task);

#endif
