#include "kernels/cpu/pool.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

/* Tiles live on the stack: at most 64 registers of 16 KiB, and a reduction's partials. */
enum { STACK_BYTES = 2 * 1024 * 1024 };
enum { GRACE_NS = 2000000 };
/* A thread takes chunks of one task for this long, unless another task arrives. */
enum { TURN_NS = 100000 };
/* A model has hundreds of short passes, and a sleeping thread would come late to each. */
enum { LINGER_FOR_PASS_NS = 300000 };
/* Threads wait this long for a new job, but only if the last one came as soon. */
enum { LINGER_FOR_JOB_NS = 50000 };

typedef struct {
  td_pool *pool;
  pthread_t thread;
  atomic_bool asleep; /* Set under the pool's lock. Whoever clears it posts wake. */
  sem_t wake;
} worker;

struct td_pool {
  /* Threads that linger read this, and must not take the lock's line from its holder. */
  atomic_uint arrivals;
  char rest_of_line[60];
  pthread_mutex_t lock;
  int working; /* Threads that have a turn, or are in a finished. */
  bool brisk;  /* The latest job came soon after the work before it. */
  bool stopping;
  int64_t ended_at; /* The latest turn or led task. */
  td_fair tasks;    /* Those with chunks to start and a seat free. */
  int thread_count;
  worker workers[];
};

static void deal(const td_pool *pool, td_pool_task *task, bool led) {
  task->led = led;
  task->queued = false;
  atomic_init(&task->running, led);
  task->seats = (int)TD_MIN(task->chunk_count, pool->thread_count);
  task->part_count = TD_MIN(task->seats, TD_POOL_MAX_PARTS);
  int64_t each = task->chunk_count / task->part_count, over = task->chunk_count % task->part_count;
  for (int64_t i = 0, first = 0; i < task->part_count; first = task->parts[i++].end) {
    atomic_init(&task->parts[i].next, first);
    task->parts[i].end = first + each + (i < over);
  }
}

static bool is_spent(const td_pool_part *part) {
  return atomic_load_explicit(&part->next, memory_order_relaxed) >= part->end;
}

/* Runs a chunk of the first part from *at on that has any. Returns false if none has. */
static bool run_chunk(td_pool_task *task, int *at) {
  for (int tried = 0; tried < task->part_count; tried++, *at = (*at + 1) % task->part_count) {
    td_pool_part *part = &task->parts[*at];
    if (is_spent(part)) continue;
    int64_t chunk = atomic_fetch_add_explicit(&part->next, 1, memory_order_relaxed);
    if (chunk >= part->end) continue;
    if (task->run(task, chunk)) return true;
    for (int i = 0; i < task->part_count; i++) task->parts[i].next = task->parts[i].end;
  }
  return false;
}

static bool has_chunks(const td_pool_task *task) {
  for (int i = 0; i < task->part_count; i++)
    if (!is_spent(&task->parts[i])) return true;
  return false;
}

/* Puts the task last among its share's, or takes it out. The pool is locked. */
static void requeue(td_pool *pool, td_pool_task *task, bool wants_threads) {
  if (task->queued) td_fair_remove(&pool->tasks, &task->turn);
  if (wants_threads) td_fair_push(&pool->tasks, task->share, &task->turn);
  task->queued = wants_threads;
}

/* The pool is locked on entry and on return. Returns until when to wait awake for more work. */
static int64_t take_turn(td_pool *pool, int place, td_pool_task *task) {
  td_share *share = task->turn.share;
  td_fair_serve(&pool->tasks, share);
  requeue(pool, task, ++task->running < task->seats);
  pool->working++;
  unsigned seen = pool->arrivals;
  pthread_mutex_unlock(&pool->lock);

  int64_t began = td_now_ns(), now = began;
  bool more = true;
  for (int at = place % task->part_count; more;) {
    more = run_chunk(task, &at);
    now = td_now_ns();
    if (now - began >= TURN_NS || pool->arrivals != seen) break;
  }

  pthread_mutex_lock(&pool->lock);
  td_fair_charge(&pool->tasks, share, (now - began) / pool->thread_count);
  task->busy_ns += now - began;
  pool->ended_at = now;
  more = more && has_chunks(task);
  if (more != task->queued) requeue(pool, task, more);
  bool led = task->led;
  int64_t linger_ns = task->recurs ? LINGER_FOR_PASS_NS : pool->brisk ? LINGER_FOR_JOB_NS : 0;
  /* A leader counts as running for ever, and its task may be gone after this. */
  if (--task->running == 0 && !more) {
    pthread_mutex_unlock(&pool->lock);
    task->finished(task);
    pthread_mutex_lock(&pool->lock);
  }
  pool->working--;
  return led && place == 0 ? 0 : now + linger_ns; /* A leader has the first thread's processor. */
}

/* One round of a busy wait. Giving way to other threads takes as long as a short chunk, so it is
 * done only every few microseconds. */
static void spin(unsigned round) {
  enum { ROUNDS_PER_YIELD = 128 };
  if (round % ROUNDS_PER_YIELD == 0) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
}

/* Waits awake for the next arrival. */
static void linger(td_pool *pool, int64_t until) {
  unsigned seen = pool->arrivals;
  pthread_mutex_unlock(&pool->lock);
  for (unsigned round = 1; pool->arrivals == seen && td_now_ns() < until; round++) spin(round);
  pthread_mutex_lock(&pool->lock);
}

/* Returns until when to wait awake, if the work is gone by then. */
static int64_t sleep_until_roused(worker *self) {
  self->asleep = true;
  pthread_mutex_unlock(&self->pool->lock);
  while (sem_wait(&self->wake) != 0) continue;
  pthread_mutex_lock(&self->pool->lock);
  return self->pool->brisk ? td_now_ns() + LINGER_FOR_JOB_NS : 0;
}

static bool rouse(worker *sleeper) {
  if (!sleeper->asleep || !atomic_exchange(&sleeper->asleep, false)) return false;
  sem_post(&sleeper->wake);
  return true;
}

static void *work(void *argument) {
  worker *self = argument;
  td_pool *pool = self->pool;
  pthread_setname_np(pthread_self(), "td-compute");
  pthread_mutex_lock(&pool->lock);
  int64_t awake_until = 0;
  for (td_turn *turn; (turn = td_fair_first(&pool->tasks, INT_MAX)) || !pool->stopping;) {
    if (turn)
      awake_until =
          take_turn(pool, (int)(self - pool->workers), TD_CONTAINER_OF(turn, td_pool_task, turn));
    else if (td_now_ns() < awake_until)
      linger(pool, awake_until);
    else
      awake_until = sleep_until_roused(self);
  }
  pthread_mutex_unlock(&pool->lock);
  return NULL;
}

void td_pool_submit(td_pool *pool, td_pool_task *task, bool from_finished) {
  deal(pool, task, false);
  int wanted = task->seats - from_finished; /* The task may be gone once the lock is released. */
  int64_t now = from_finished ? 0 : td_now_ns();
  pthread_mutex_lock(&pool->lock);
  if (!from_finished) pool->brisk = now - pool->ended_at < LINGER_FOR_JOB_NS;
  requeue(pool, task, true);
  pthread_mutex_unlock(&pool->lock);
  if (wanted) pool->arrivals++;
  /* Those that linger do not count: one that has given way may be long in coming back. */
  for (int i = 0; wanted && i < pool->thread_count; i++) wanted -= rouse(&pool->workers[i]);
}

/* Returns whether the task was queued. Beside other work it is not: queueing settles what its share
 * owes, and the share must wait for a turn to do that. */
static bool invite(td_pool *pool, td_pool_task *task, bool is_long) {
  int64_t now = td_now_ns();
  pthread_mutex_lock(&pool->lock);
  bool idle = !pool->working && !td_fair_first(&pool->tasks, INT_MAX);
  bool brisk = pool->brisk = now - pool->ended_at < LINGER_FOR_JOB_NS;
  requeue(pool, task, idle);
  pthread_mutex_unlock(&pool->lock);
  if (!idle) return false;
  pool->arrivals++;
  /* A thread that comes too late for a short task is in time for the next, if they come briskly. */
  for (int i = 1; (is_long || brisk) && i < task->seats; i++) rouse(&pool->workers[i]);
  return true;
}

void td_pool_lead(td_pool *pool, td_pool_task *task, bool is_long) {
  deal(pool, task, true);
  bool invited = task->seats > 1 && invite(pool, task, is_long);
  for (int at = 0; run_chunk(task, &at);) continue;
  if (!invited) return;
  int64_t now = td_now_ns();
  pthread_mutex_lock(&pool->lock);
  requeue(pool, task, false);
  pool->ended_at = now;
  pthread_mutex_unlock(&pool->lock);
  /* Each helper is in its last chunk. */
  for (unsigned round = 1; task->running > 1; round++) spin(round);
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
    worker *next = &pool->workers[pool->thread_count];
    next->pool = pool;
    sem_init(&next->wake, 0, 0);
    error = pthread_create(&next->thread, &attributes, work, next);
    pool->thread_count += !error;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return error;
}

td_status td_pool_create(int threads, td_pool **out_pool, td_error *err) {
  size_t bytes = sizeof(td_pool) + (size_t)threads * sizeof(worker);
  td_pool *pool = calloc(1, bytes);
  if (!pool) return td_out_of_memory(err, bytes);
  pthread_mutexattr_t brief; /* It is held for less time than a sleep takes. */
  pthread_mutexattr_init(&brief);
  pthread_mutexattr_settype(&brief, PTHREAD_MUTEX_ADAPTIVE_NP);
  pthread_mutex_init(&pool->lock, &brief);
  pthread_mutexattr_destroy(&brief);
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
  for (int i = 0; i < pool->thread_count; i++) rouse(&pool->workers[i]);
  for (int i = 0; i < pool->thread_count; i++) pthread_join(pool->workers[i].thread, NULL);
  for (int i = 0; i < pool->thread_count; i++) sem_destroy(&pool->workers[i].wake);
  pthread_mutex_destroy(&pool->lock);
  free(pool);
}
