/* grpc.health.v1, for the daemon as a whole ("") and for each of its two services. */
#ifndef TD_API_HEALTH_H
#define TD_API_HEALTH_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/rpc/server.h"

/* Starts from TD_HEALTH_INIT(), as serving. It must outlive the server's calls. */
typedef struct {
  pthread_mutex_t lock;
  bool stopped;
  TAILQ_HEAD(, td_watcher) watchers; /* The oldest first. */
  int watcher_count;
} td_health;

#define TD_HEALTH_INIT(health) \
  { .lock = PTHREAD_MUTEX_INITIALIZER, .watchers = TAILQ_HEAD_INITIALIZER((health).watchers) }

void td_health_serve(td_rpc_server *server, td_health *health);

/* Any thread may call. */
bool td_health_is_serving(td_health *health);

/* Turns to NOT_SERVING, and tells those who watch. Any thread may call. */
void td_health_stop_serving(td_health *health);

#endif
