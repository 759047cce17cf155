/* grpc.health.v1, for the daemon as a whole ("") and for each of its two services. */
#ifndef TD_API_HEALTH_H
#define TD_API_HEALTH_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/rpc/server.h"

/* Starts from TD_HEALTH_INIT(), as starting. It must outlive the server's calls. */
typedef struct {
  pthread_mutex_t lock;
  bool started, stopped;
  TAILQ_HEAD(, td_watcher) watchers; /* The oldest first. */
  int watcher_count;
} td_health;

#define TD_HEALTH_INIT(health) \
  { .lock = PTHREAD_MUTEX_INITIALIZER, .watchers = TAILQ_HEAD_INITIALIZER((health).watchers) }

void td_health_serve(td_rpc_server *server, td_health *health);

/* Any thread may call the rest. It serves once it has started, until it has stopped. */
bool td_health_is_serving(td_health *health);
bool td_health_has_stopped(td_health *health);

/* Each tells those who watch. A stop is for good. */
void td_health_start_serving(td_health *health);
void td_health_stop_serving(td_health *health);

#endif
