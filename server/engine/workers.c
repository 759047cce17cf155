#include "server/engine/workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

enum { GRACE_NS = 2000000 };

struct td_workers {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  td_fair tasks;
  td_share shares[TD_MAX_TENANTS];
  bool stopping;
  int count, most_each;
  pthread_t threads[];
};

static void dequeue(td_workers *workers, td_task *task) {
  td_fair_remove(&workers->tasks, &task->turn);
  task->queued = false;
}

/* The workers are locked on entry and on return. */
static void run_task(td_workers *workers, td_task *task) {
  td_share *share = task->turn.share;
  td_fair_serve(&workers->tasks, share);
  dequeue(workers, task);
  share->running++;
  /* A task that was held back for its tenant's sake has had no thread woken for it since. */
  if (td_fair_first(&workers->tasks, workers->most_each)) pthread_cond_signal(&workers->changed);
  pthread_mutex_unlock(&workers->lock);
  int64_t began = td_now_ns();
  task->run(task);
  int64_t took = td_now_ns() - began;
  pthread_mutex_lock(&workers->lock);
  share->running--;
  td_fair_charge(&workers->tasks, share, took);
}

static void *run_tasks(void *argument) {
  td_workers *workers = argument;
  pthread_mutex_lock(&workers->lock);
  for (td_turn *turn;
       (turn = td_fair_first(&workers->tasks, workers->most_each)) || !workers->stopping;) {
    if (turn)
      run_task(workers, TD_CONTAINER_OF(turn, td_task, turn));
    else
      pthread_cond_wait(&workers->changed, &workers->lock);
  }
  pthread_mutex_unlock(&workers->lock);
  return NULL;
}

td_status td_workers_create(const char *name, int count, td_workers **out_workers, td_error *err) {
  size_t bytes = sizeof(td_workers) + (size_t)(count + 1) * sizeof(pthread_t);
  td_workers *workers = calloc(1, bytes);
  if (!workers) return td_out_of_memory(err, bytes);
  pthread_mutex_init(&workers->lock, NULL);
  pthread_cond_init(&workers->changed, NULL);
  td_fair_init(&workers->tasks, GRACE_NS);
  workers->most_each = count;
  for (; workers->count <= count; workers->count++) {
    int failure = pthread_create(&workers->threads[workers->count], NULL, run_tasks, workers);
    if (failure) {
      td_workers_destroy(workers);
      return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
    }
    pthread_setname_np(workers->threads[workers->count], name);
  }
  *out_workers = workers;
  return TD_OK;
}

void td_workers_post(td_workers *workers, const td_tenant *tenant, td_task *task) {
  td_share *share = tenant ? &workers->shares[tenant->number] : NULL;
  pthread_mutex_lock(&workers->lock);
  if (share) share->weight = tenant->weight;
  td_fair_push(&workers->tasks, share, &task->turn);
  task->queued = true;
  /* Under the lock, since the workers may be destroyed as soon as the task has run. */
  pthread_cond_signal(&workers->changed);
  pthread_mutex_unlock(&workers->lock);
}

typedef struct {
  void (*work)(void *context, size_t piece);
  void *context;
  size_t count;
  atomic_size_t next;
  sem_t helper_left;
} shared_work;

typedef struct {
  td_task task;
  shared_work *shared;
} helper;

static void take_pieces(shared_work *shared) {
  for (size_t piece; (piece = shared->next++) < shared->count;)
    shared->work(shared->context, piece);
}

static void help(td_task *task) {
  shared_work *shared = TD_CONTAINER_OF(task, helper, task)->shared;
  take_pieces(shared);
  sem_post(&shared->helper_left);
}

void td_workers_share(td_workers *workers, size_t count, void (*work)(void *context, size_t piece),
                      void *context) {
  enum { MOST_HELPERS = 3 }; /* More would only wait for memory. */
  shared_work shared = {work, context, .count = count};
  sem_init(&shared.helper_left, 0, 0);
  helper helpers[MOST_HELPERS];
  int posted = 0;
  for (; posted < TD_MIN(MOST_HELPERS, workers->most_each - 1) && (size_t)posted + 1 < count;
       posted++) {
    helpers[posted] = (helper){{.run = help}, &shared};
    td_workers_post(workers, NULL, &helpers[posted].task);
  }
  take_pieces(&shared);

  /* A helper that has not started is taken back, since every worker may be waiting here. */
  int started = posted;
  pthread_mutex_lock(&workers->lock);
  for (int i = 0; i < posted; i++) {
    if (!helpers[i].task.queued) continue;
    dequeue(workers, &helpers[i].task);
    started--;
  }
  pthread_mutex_unlock(&workers->lock);
  while (started) started -= sem_wait(&shared.helper_left) == 0;
  sem_destroy(&shared.helper_left);
}

void td_workers_destroy(td_workers *workers) {
  if (!workers) return;
  pthread_mutex_lock(&workers->lock);
  workers->stopping = true;
  pthread_cond_broadcast(&workers->changed);
  pthread_mutex_unlock(&workers->lock);
  for (int i = 0; i < workers->count; i++) pthread_join(workers->threads[i], NULL);
  pthread_cond_destroy(&workers->changed);
  pthread_mutex_destroy(&workers->lock);
  free(workers);
}
