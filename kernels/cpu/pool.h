/* The compute threads. Each short turn goes to the share that is furthest behind, and a share's
 * tasks take turns, so a short task is never stuck behind a long one. A thread begins at the same
 * part of every task, where the data may still be in its cache, and then helps with the other
 * parts. The threads sleep when there is nothing to do. Any thread may call. Private to
 * kernels/cpu. */
#ifndef TD_CPU_POOL_H
#define TD_CPU_POOL_H

#include "kernels/backend/fair.h"
#include "kernels/base/status.h"

typedef struct td_pool td_pool;
typedef struct td_pool_task td_pool_task;

enum { TD_POOL_MAX_PARTS = 16 };

/* Chunks that follow one another. */
typedef struct {
  _Atomic int64_t next;
  int64_t end;
  char rest_of_line[48];
} td_pool_part;

struct td_pool_task {
  int64_t chunk_count; /* At least 1. */
  td_share *share;     /* Or NULL. */
  bool recurs;         /* It is likely to come again as soon as it ends. */
  int64_t busy_ns;     /* The pool adds the time of its own threads. */
  /* Returning false gives up the chunks that have not started. */
  bool (*run)(td_pool_task *task, int64_t chunk);
  /* Called once, after the last chunk has returned. It may free the task or submit it again. */
  void (*finished)(td_pool_task *task);

  /* The pool's own, which need no first values. */
  bool led, queued;
  int seats, part_count;
  atomic_int running;
  td_turn turn;
  td_pool_part parts[TD_POOL_MAX_PARTS];
};

TD_MUST_USE td_status td_pool_create(int threads, td_pool **out_pool, td_error *err);

/* Finishes the tasks that it has, and ends the threads. */
void td_pool_destroy(td_pool *pool);

/* from_finished says that the caller is the task's finished, and returns at once. Its thread then
 * takes a chunk, so a pass of one chunk wakes no other. */
void td_pool_submit(td_pool *pool, td_pool_task *task, bool from_finished);

/* Runs the task on this thread, which is not charged, and does not call finished. If the pool is
 * idle, all but one of its threads may help. is_long says that one which sleeps would be in time.
 */
void td_pool_lead(td_pool *pool, td_pool_task *task, bool is_long);

#endif
