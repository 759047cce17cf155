/* The library's own threads, and waiting for them. */
#ifndef TD_CLIENT_THREAD_H
#define TD_CLIENT_THREAD_H

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "kernels/base/status.h"

#define TD_SECOND_NS INT64_C(1000000000)

/* New threads inherit the mask, so signals meant for the program never land on those that start
 * after this. Returns the mask to put back. */
sigset_t td_block_signals(void);

/* Waits on, whatever signal handlers run. */
void td_sem_wait(sem_t *semaphore);

/* Returns false once the deadline, on the clock of td_now_ns(), has passed. */
bool td_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

/* As memcpy(), on a few threads if it is large: one core cannot keep the memory busy. */
void td_copy_in_parallel(void *out, const void *from, size_t bytes);

/* Runs a function at a set time, on a thread that starts when it is first set. Any thread may
 * call. */
typedef struct {
  void (*fire)(void *context);
  void *context;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  pthread_t thread;
  int64_t due; /* 0 if it is not set. */
  bool started, stopped;
} td_timer;

void td_timer_init(td_timer *timer, void (*fire)(void *context), void *context);

/* Makes it fire once after this long, unless it is due sooner. Returns false if no thread could
 * be started. */
bool td_timer_set(td_timer *timer, int64_t delay_ns);

/* Waits for a fire that is under way. Setting it does nothing from then on. */
void td_timer_stop(td_timer *timer);

#endif
