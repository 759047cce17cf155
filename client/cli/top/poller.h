/* Talks to the daemon on a thread of its own, so that one that hangs does not freeze the screen. */
#ifndef TD_CLI_TOP_POLLER_H
#define TD_CLI_TOP_POLLER_H

#include <pthread.h>

#include "client/cli/top/snapshot.h"
#include "kernels/base/status.h"

/* The caller sets the first four, and gives up the snapshot. */
typedef struct {
  tensord_client *client;
  int64_t interval_ns;
  double timeout;

  /* The lock guards these. */
  json_t *snapshot;  /* The latest that could be had. */
  char trouble[256]; /* Why that is out of date, or empty. */
  char notice[256];  /* How the last eviction went. */
  /* Grows whenever the daemon may have restarted, after which a session's number is another's. */
  uint64_t era;
  uint64_t to_evict;
  bool stopping;

  int changed; /* An eventfd, which is readable once they have changed. */
  pthread_mutex_t lock;
  pthread_cond_t wake;
  pthread_t thread;
} td_poller;

TD_MUST_USE td_status td_poller_start(td_poller *poller, td_error *err);

/* With the lock held. */
void td_poller_evict(td_poller *poller, uint64_t number);

/* After a start that succeeded. Waits for a call in flight, and for an eviction that was asked. */
void td_poller_stop(td_poller *poller);

#endif
