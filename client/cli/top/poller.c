#include "client/cli/top/poller.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kernels/base/clock.h"

/* These two are called with the lock, and let go of it while they wait for the daemon. */

static void evict(td_poller *poller) {
  uint64_t number = poller->to_evict;
  poller->to_evict = 0;
  tensord_call_options options = {.size = sizeof options, .timeout = poller->timeout};
  pthread_mutex_unlock(&poller->lock);
  tensord_error *error = tensord_evict_session(poller->client, number, &options);
  pthread_mutex_lock(&poller->lock);
  snprintf(poller->notice, sizeof poller->notice, "Session %" PRIu64 " was %s%s", number,
           error ? "not evicted: " : "evicted.", tensord_error_message(error));
  tensord_error_free(error);
}

static void refresh(td_poller *poller) {
  const json_t *before = poller->trouble[0] ? NULL : poller->snapshot;
  json_t *snapshot;
  pthread_mutex_unlock(&poller->lock);
  tensord_error *error = td_snapshot_take(poller->client, poller->timeout, before, &snapshot);
  pthread_mutex_lock(&poller->lock);
  poller->trouble[0] = '\0';
  if (snapshot) {
    json_decref(poller->snapshot);
    poller->snapshot = snapshot;
  } else {
    snprintf(poller->trouble, sizeof poller->trouble, "%s",
             error ? tensord_error_message(error) : "out of memory");
  }
  if (!json_is_number(json_object_get(snapshot, "interval_seconds"))) poller->era++;
  tensord_error_free(error);
}

static void *poll_daemon(void *context) {
  td_poller *poller = context;
  pthread_mutex_lock(&poller->lock);
  for (;;) {
    int64_t due = td_now_ns() + poller->interval_ns;
    struct timespec until = {due / 1000000000, due % 1000000000};
    while (!poller->stopping && !poller->to_evict &&
           !pthread_cond_clockwait(&poller->wake, &poller->lock, CLOCK_MONOTONIC, &until))
      continue;
    if (poller->to_evict) evict(poller);
    if (poller->stopping) break;
    refresh(poller);
    eventfd_write(poller->changed, 1);
  }
  pthread_mutex_unlock(&poller->lock);
  return NULL;
}

td_status td_poller_start(td_poller *poller, td_error *err) {
  pthread_mutex_init(&poller->lock, NULL);
  pthread_cond_init(&poller->wake, NULL);
  poller->changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  int failure =
      poller->changed < 0 ? errno : pthread_create(&poller->thread, NULL, poll_daemon, poller);
  if (!failure) return TD_OK;
  if (poller->changed >= 0) close(poller->changed);
  json_decref(poller->snapshot);
  return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
}

void td_poller_evict(td_poller *poller, uint64_t number) {
  poller->to_evict = number;
  pthread_cond_signal(&poller->wake);
}

void td_poller_stop(td_poller *poller) {
  pthread_mutex_lock(&poller->lock);
  poller->stopping = true;
  pthread_cond_signal(&poller->wake);
  pthread_mutex_unlock(&poller->lock);
  pthread_join(poller->thread, NULL);
  close(poller->changed);
  json_decref(poller->snapshot);
}
