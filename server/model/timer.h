/* A thread that rings alarms. It and they are guarded by a lock of their owner's. */
#ifndef TD_MODEL_TIMER_H
#define TD_MODEL_TIMER_H

#include <pthread.h>
#include <sys/queue.h>

#include "kernels/base/status.h"

typedef struct td_timer td_timer;

/* It starts as zeros, but for ring. */
typedef struct td_alarm {
  /* Is called with the lock, which it gives up. The alarm is no longer set by then. */
  void (*ring)(struct td_alarm *alarm);
  int64_t due_at; /* 0 unless it is set. */
  TAILQ_ENTRY(td_alarm) link;
} td_alarm;

TD_MUST_USE td_status td_timer_create(const char *name, pthread_mutex_t *lock, td_timer **out_timer,
                                      td_error *err);

/* Without the lock. Takes NULL too. */
void td_timer_destroy(td_timer *timer);

/* With the lock. due_at is by td_now_ns(), and either 0 or INT64_MAX turns the alarm off. */
void td_timer_set(td_timer *timer, td_alarm *alarm, int64_t due_at);

#endif
