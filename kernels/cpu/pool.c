#include "kernels/cpu/pool.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

/* Tiles live on the stack: at most 64 registers of 16 KiB, and a reduction's partials. */
enum { STACK_BYTES = 2 * 1024 * 1024 };
enum { GRACE_NS = 2000000 };
/* A model has hundreds of short passes, and a sleeping thread would come late to each. */
enum { LINGER_NS = 300000 };

struct td_pool {
  pthread_mutex_t lock;
  pthread_cond_t wake;
  td_fair tasks; /* Those with chunks to start. */
  atomic_uint submissions;
  bool stopping;
  int thread_count;
  pthread_t threads[];
};

/* The pool is locked on entry and on return. Returns whether another thread will soon submit the
 * task again. */
static bool run_one_chunk(td_pool *pool, td_pool_task *task) {
  int64_t chunk = task->next_chunk++;
  task->running++;
  td_share *share = task->turn.share;
  td_fair_serve(&pool->tasks, share);
  td_fair_remove(&pool->tasks, &task->turn);
  if (task->next_chunk < task->chunk_count) td_fair_push(&pool->tasks, share, &task->turn);

  pthread_mutex_unlock(&pool->lock);
  int64_t began = td_now_ns();
  bool go_on = task->run(task, chunk);
  int64_t took = td_now_ns() - began;
  pthread_mutex_lock(&pool->lock);

  td_fair_charge(&pool->tasks, share, took / pool->thread_count);
  task->busy_ns += took;
  if (!go_on && task->next_chunk < task->chunk_count) {
    task->next_chunk = task->chunk_count;
    td_fair_remove(&pool->tasks, &task->turn);
  }
  if (--task->running > 0 || task->next_chunk < task->chunk_count) return task->recurs;
  pthread_mutex_unlock(&pool->lock);
  task->finished(task);
  pthread_mutex_lock(&pool->lock);
  return false;
}

/* Waits awake for the next submission, and gives way to any thread that has work. */
static void linger(td_pool *pool) {
  unsigned seen = pool->submissions;
  pthread_mutex_unlock(&pool->lock);
  for (int64_t end = td_now_ns() + LINGER_NS; pool->submissions == seen && td_now_ns() < end;)
    sched_yield();
  pthread_mutex_lock(&pool->lock);
}

static void *work(void *argument) {
  td_pool *pool = argument;
  pthread_setname_np(pthread_self(), "td-compute");
  pthread_mutex_lock(&pool->lock);
  bool expects_more = false;
  for (td_turn *turn; (turn = td_fair_first(&pool->tasks, INT_MAX)) || !pool->stopping;) {
    if (turn) {
      expects_more = run_one_chunk(pool, TD_CONTAINER_OF(turn, td_pool_task, turn));
    } else if (expects_more) {
      linger(pool);
      expects_more = false;
    } else {
      pthread_cond_wait(&pool->wake, &pool->lock);
    }
  }
  pthread_mutex_unlock(&pool->lock);
  return NULL;
}

void td_pool_submit(td_pool *pool, td_pool_task *task, bool from_finished) {
  /* The task may be gone once the lock is released. */
  int64_t chunks = task->chunk_count - from_finished;
  task->next_chunk = 0;
  task->running = 0;
  pthread_mutex_lock(&pool->lock);
  td_fair_push(&pool->tasks, task->share, &task->turn);
  if (chunks > 0) pool->submissions++;
  pthread_mutex_unlock(&pool->lock);
  if (chunks >= pool->thread_count)
    pthread_cond_broadcast(&pool->wake);
  else
    for (int64_t i = 0; i < chunks; i++) pthread_cond_signal(&pool->wake);
}

/* Returns 0 or an errno. Signals are for the program's own threads, so these block them. */
static int start_threads(td_pool *pool, int count) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t all, before;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  int error = 0;
  while (!error && pool->thread_count < count) {
    error = pthread_create(&pool->threads[pool->thread_count], &attributes, work, pool);
    pool->thread_count += !error;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

td_status td_pool_create(int threads, td_pool **out_pool, td_error *err) {
  size_t bytes = sizeof(td_pool) + (size_t)threads * sizeof(pthread_t);
  td_pool *pool = calloc(1, bytes);
  if (!pool) return td_out_of_memory(err, bytes);
  pthread_mutexattr_t brief; /* It is held for less time than a sleep takes. */
  pthread_mutexattr_init(&brief);
  pthread_mutexattr_settype(&brief, PTHREAD_MUTEX_ADAPTIVE_NP);
  pthread_mutex_init(&pool->lock, &brief);
  pthread_mutexattr_destroy(&brief);
  pthread_cond_init(&pool->wake, NULL);
  td_fair_init(&pool->tasks, GRACE_NS);
  int error = start_threads(pool, threads);
  if (error) {
    td_pool_destroy(pool);
    return td_refuse(err, OUT_OF_MEMORY, "cannot start %d compute threads: %s", threads,
                     strerror(error));
  }
  *out_pool = pool;
  return TD_OK;
}

void td_pool_destroy(td_pool *pool) {
  pthread_mutex_lock(&pool->lock);
  pool->stopping = true;
  pthread_mutex_unlock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  for (int i = 0; i < pool->thread_count; i++) pthread_join(pool->threads[i], NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}
