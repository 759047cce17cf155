#include "kernels/cpu/pool.h"

#include <pthread.h>
#include <semaphore.h>

#include "tests/harness/check.h"

enum { MOST_CHUNKS = 300, CALLERS = 3, ROUNDS = 200 };

typedef struct {
  td_pool_task task;
  td_share share;
  td_pool *pool;
  int64_t give_up_at;
  int passes_left, wrong;
  int runs[MOST_CHUNKS];
  sem_t done;
} counter;

static bool count_run(td_pool_task *task, int64_t chunk) {
  counter *self = TD_CONTAINER_OF(task, counter, task);
  self->runs[chunk]++;
  if (chunk % 16 == 1) sched_yield(); /* Lets other threads in, even on one processor. */
  return chunk != self->give_up_at;
}

static void go_again(td_pool_task *task) {
  counter *self = TD_CONTAINER_OF(task, counter, task);
  if (--self->passes_left)
    td_pool_submit(self->pool, task, true);
  else
    sem_post(&self->done);
}

static void *call(void *argument) {
  counter *self = argument;
  for (int round = 0; round < ROUNDS; round++) {
    int64_t count = round % 5 ? 1 + round % 23 : MOST_CHUNKS;
    bool leads = round % 3;
    int passes = self->passes_left = leads ? 1 : 2;
    self->task.chunk_count = count;
    self->give_up_at = round % 7 ? -1 : count / 2;
    if (leads) {
      td_pool_lead(self->pool, &self->task, round % 2);
    } else {
      td_pool_submit(self->pool, &self->task, false);
      sem_wait(&self->done);
    }
    for (int i = 0; i < MOST_CHUNKS; i++) {
      int most = i < count ? passes : 0;
      self->wrong += self->runs[i] > most || (self->give_up_at < 0 && self->runs[i] < most);
      self->runs[i] = 0;
    }
  }
  return NULL;
}

static void every_chunk_runs_once(void **state) {
  (void)state;
  static const struct {
    int threads, callers;
  } cases[] = {{1, 2}, {2, 1}, {3, CALLERS}, {TD_POOL_MAX_PARTS + 3, 1}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_pool *pool;
    td_error err;
    assert_int_equal(td_pool_create(cases[i].threads, &pool, &err), TD_OK);
    counter counters[CALLERS];
    pthread_t callers[CALLERS];
    for (int k = 0; k < cases[i].callers; k++) {
      counters[k] =
          (counter){.task = {.share = &counters[k].share, .run = count_run, .finished = go_again},
                    .pool = pool};
      sem_init(&counters[k].done, 0, 0);
      assert_int_equal(pthread_create(&callers[k], NULL, call, &counters[k]), 0);
    }
    for (int k = 0; k < cases[i].callers; k++) pthread_join(callers[k], NULL);
    td_pool_destroy(pool);
    for (int k = 0; k < cases[i].callers; k++)
      if (counters[k].wrong) fail_msg("%d threads: %d wrong", cases[i].threads, counters[k].wrong);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_chunk_runs_once)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
