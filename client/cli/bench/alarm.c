#include "client/cli/bench/alarm.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "kernels/base/clock.h"

enum { SECOND_NS = 1000000000 };

static sem_t bell;
static _Atomic int64_t interrupted_ns;

/* timeout(1) signals both a process and its group, and the echo must not cost the report. */
static void on_signal(int number) {
  int64_t now = td_now_ns(), first = 0;
  if (!atomic_compare_exchange_strong(&interrupted_ns, &first, now) && now - first >= SECOND_NS) {
    signal(number, SIG_DFL);
    raise(number);
  }
  sem_post(&bell);
}

void td_alarm_install(void) {
  sem_init(&bell, 0, 0);
  /* The kernel may otherwise add 50 us to each sleep, and so to each latency of an open loop. */
  prctl(PR_SET_TIMERSLACK, 1UL);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

bool td_alarm_interrupted(void) { return interrupted_ns != 0; }

void td_alarm_ring(void) { sem_post(&bell); }

void td_alarm_sleep(int64_t until_ns) {
  struct timespec until = {until_ns / SECOND_NS, until_ns % SECOND_NS};
  sem_clockwait(&bell, CLOCK_MONOTONIC, &until);
}
