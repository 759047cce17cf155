#include "server/model/timer.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"

struct td_timer {
  pthread_mutex_t *lock;
  pthread_t thread;
  pthread_cond_t wanted;
  TAILQ_HEAD(alarm_list, td_alarm) alarms; /* The soonest is first. */
  int64_t wakes_at;
  bool stopping;
};

/* Most alarms belong at one end or the other. */
static void insert(td_timer *timer, td_alarm *alarm) {
  td_alarm *before = TAILQ_LAST(&timer->alarms, alarm_list);
  if (!before || alarm->due_at <= TAILQ_FIRST(&timer->alarms)->due_at) {
    TAILQ_INSERT_HEAD(&timer->alarms, alarm, link);
    return;
  }
  while (before->due_at > alarm->due_at) before = TAILQ_PREV(before, alarm_list, link);
  TAILQ_INSERT_AFTER(&timer->alarms, before, alarm, link);
}

void td_timer_set(td_timer *timer, td_alarm *alarm, int64_t due_at) {
  if (due_at == INT64_MAX) due_at = 0;
  if (alarm->due_at == due_at) return;
  if (alarm->due_at) TAILQ_REMOVE(&timer->alarms, alarm, link);
  alarm->due_at = due_at;
  if (!due_at) return;
  insert(timer, alarm);
  if (due_at >= timer->wakes_at) return;
  timer->wakes_at = due_at;
  pthread_cond_signal(&timer->wanted);
}

/* It sleeps out the time of an alarm that has been turned off, so that later ones, which will
 * mostly be turned off too, need not wake it. */
static void *keep_time(void *argument) {
  td_timer *timer = argument;
  pthread_mutex_lock(timer->lock);
  while (!timer->stopping) {
    td_alarm *soonest = TAILQ_FIRST(&timer->alarms);
    int64_t now = td_now_ns();
    if (soonest && soonest->due_at <= now) {
      td_timer_set(timer, soonest, 0);
      soonest->ring(soonest);
      pthread_mutex_lock(timer->lock);
      continue;
    }
    if (timer->wakes_at <= now) timer->wakes_at = soonest ? soonest->due_at : INT64_MAX;
    struct timespec until = {timer->wakes_at / 1000000000, timer->wakes_at % 1000000000};
    if (timer->wakes_at == INT64_MAX)
      pthread_cond_wait(&timer->wanted, timer->lock);
    else
      pthread_cond_timedwait(&timer->wanted, timer->lock, &until);
  }
  pthread_mutex_unlock(timer->lock);
  return NULL;
}

td_status td_timer_create(const char *name, pthread_mutex_t *lock, td_timer **out_timer,
                          td_error *err) {
  td_timer *timer = calloc(1, sizeof *timer);
  if (!timer) return td_out_of_memory(err, sizeof *timer);
  timer->lock = lock;
  TAILQ_INIT(&timer->alarms);
  pthread_condattr_t monotonic;
  pthread_condattr_init(&monotonic);
  pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
  pthread_cond_init(&timer->wanted, &monotonic);
  pthread_condattr_destroy(&monotonic);
  int failure = pthread_create(&timer->thread, NULL, keep_time, timer);
  if (failure) {
    pthread_cond_destroy(&timer->wanted);
    free(timer);
    return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
  }
  pthread_setname_np(timer->thread, name);
  *out_timer = timer;
  return TD_OK;
}

void td_timer_destroy(td_timer *timer) {
  if (!timer) return;
  pthread_mutex_lock(timer->lock);
  timer->stopping = true;
  pthread_cond_signal(&timer->wanted);
  pthread_mutex_unlock(timer->lock);
  pthread_join(timer->thread, NULL);
  pthread_cond_destroy(&timer->wanted);
  free(timer);
}
