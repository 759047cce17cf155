/* A mutex that every network thread takes, for less time than a sleep would last. */
#ifndef TD_ENGINE_LOCK_H
#define TD_ENGINE_LOCK_H

#include <pthread.h>

static inline void td_brief_lock_init(pthread_mutex_t *lock) {
  pthread_mutexattr_t spins;
  pthread_mutexattr_init(&spins);
  pthread_mutexattr_settype(&spins, PTHREAD_MUTEX_ADAPTIVE_NP);
  pthread_mutex_init(lock, &spins);
  pthread_mutexattr_destroy(&spins);
}

#endif
