#include "server/engine/workers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct td_workers {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  STAILQ_HEAD(, td_task) tasks;
  bool stopping;
  int count;
  pthread_t threads[];
};

/* NULL when it is time to stop. */
static td_task *wait_for_task(td_workers *workers) {
  pthread_mutex_lock(&workers->lock);
  while (STAILQ_EMPTY(&workers->tasks) && !workers->stopping)
    pthread_cond_wait(&workers->changed, &workers->lock);
  td_task *task = STAILQ_FIRST(&workers->tasks);
  if (task) STAILQ_REMOVE_HEAD(&workers->tasks, link);
  pthread_mutex_unlock(&workers->lock);
  return task;
}

static void *work(void *workers) {
  for (td_task *task; (task = wait_for_task(workers));) task->run(task);
  return NULL;
}

td_status td_workers_create(const char *name, int count, td_workers **out_workers, td_error *err) {
  size_t bytes = sizeof(td_workers) + (size_t)count * sizeof(pthread_t);
  td_workers *workers = calloc(1, bytes);
  if (!workers) return td_out_of_memory(err, bytes);
  pthread_mutex_init(&workers->lock, NULL);
  pthread_cond_init(&workers->changed, NULL);
  STAILQ_INIT(&workers->tasks);
  for (; workers->count < count; workers->count++) {
    int failure = pthread_create(&workers->threads[workers->count], NULL, work, workers);
    if (failure) {
      td_workers_destroy(workers);
      return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
    }
    pthread_setname_np(workers->threads[workers->count], name);
  }
  *out_workers = workers;
  return TD_OK;
}

void td_workers_post(td_workers *workers, td_task *task) {
  pthread_mutex_lock(&workers->lock);
  STAILQ_INSERT_TAIL(&workers->tasks, task, link);
  pthread_mutex_unlock(&workers->lock);
  pthread_cond_signal(&workers->changed);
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
