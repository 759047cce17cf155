#include "client/lib/thread.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "kernels/base/clock.h"

sigset_t td_block_signals(void) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < TD_COUNTOF(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  return before;
}

void td_sem_wait(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0) continue;
}

bool td_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline) {
  const struct timespec until = {deadline / TD_SECOND_NS, deadline % TD_SECOND_NS};
  return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

static bool start_thread(pthread_t *out_thread, void *(*run)(void *argument), void *argument) {
  sigset_t before = td_block_signals();
  bool started = pthread_create(out_thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return started;
}

/* A step takes several times as long as starting a thread does. */
#define COPY_STEP_BYTES TD_MIB
enum { MAX_COPIERS = 4 };

typedef struct {
  char *out;
  const char *from;
  size_t bytes;
  _Atomic size_t taken;
} copy_job;

static void *copy_steps(void *argument) {
  copy_job *job = argument;
  for (size_t at; (at = atomic_fetch_add(&job->taken, COPY_STEP_BYTES)) < job->bytes;)
    memcpy(job->out + at, job->from + at, TD_MIN(COPY_STEP_BYTES, job->bytes - at));
  return NULL;
}

void td_copy_in_parallel(void *out, const void *from, size_t bytes) {
  copy_job job = {out, from, bytes, 0};
  size_t copiers = TD_MIN(bytes / (2 * COPY_STEP_BYTES), MAX_COPIERS);
  cpu_set_t cores;
  if (copiers > 1 && sched_getaffinity(0, sizeof cores, &cores) == 0)
    copiers = TD_MIN(copiers, (size_t)CPU_COUNT(&cores));
  pthread_t helpers[MAX_COPIERS - 1];
  size_t count = 0;
  while (count + 1 < copiers && start_thread(&helpers[count], copy_steps, &job)) count++;
  copy_steps(&job);
  while (count) pthread_join(helpers[--count], NULL);
}

void td_timer_init(td_timer *timer, void (*fire)(void *context), void *context) {
  *timer =
      (td_timer){fire, context, PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
}

static void *run_timer(void *argument) {
  td_timer *timer = argument;
  pthread_mutex_lock(&timer->lock);
  while (!timer->stopped) {
    if (!timer->due) {
      pthread_cond_wait(&timer->changed, &timer->lock);
    } else if (td_now_ns() < timer->due) {
      td_cond_wait_until(&timer->changed, &timer->lock, timer->due);
    } else {
      timer->due = 0;
      pthread_mutex_unlock(&timer->lock);
      timer->fire(timer->context);
      pthread_mutex_lock(&timer->lock);
    }
  }
  pthread_mutex_unlock(&timer->lock);
  return NULL;
}

bool td_timer_set(td_timer *timer, int64_t delay_ns) {
  int64_t due = td_now_ns() + delay_ns;
  pthread_mutex_lock(&timer->lock);
  if (!timer->due || due < timer->due) {
    timer->due = due;
    pthread_cond_signal(&timer->changed);
  }
  if (!timer->started && !timer->stopped)
    timer->started = start_thread(&timer->thread, run_timer, timer);
  bool failed = !timer->started && !timer->stopped;
  pthread_mutex_unlock(&timer->lock);
  return !failed;
}

void td_timer_stop(td_timer *timer) {
  pthread_mutex_lock(&timer->lock);
  timer->stopped = true;
  bool started = timer->started;
  pthread_cond_signal(&timer->changed);
  pthread_mutex_unlock(&timer->lock);
  if (started) pthread_join(timer->thread, NULL);
}
