/* A thread that looks at the open calls a few times a second. It ends those whose token has been
 * revoked, and those whose client keeps the daemon waiting. With no calls, it sleeps. */
#ifndef TD_RPC_WATCHDOG_H
#define TD_RPC_WATCHDOG_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/rpc/connections.h"
#include "server/rpc/server.h"

typedef enum { TD_AWAITS_NOTHING, TD_AWAITS_REQUEST, TD_AWAITS_READER } td_awaited;

/* What the watchdog knows of one call. It starts as zeros. */
typedef struct {
  /* The call tells it these. */
  atomic_bool reading;
  _Atomic uint64_t
      received_before;       /* By its connection, when a call that may idle asked to read. */
  atomic_size_t moved;       /* The bytes of all messages that have come or left. */
  atomic_size_t reply_bytes; /* Of the latest. */

  LIST_ENTRY(td_rpc) entry;
  td_awaited awaited;
  int64_t waited_ns; /* Since the last stride. */
  size_t moved_before, gained;
  bool looked_up, measured;
  td_link link;
  uint64_t traffic_before;
  size_t credited, credited_at; /* The traffic put down to it since moved was the second. */
  int reviews_since_cut;
} td_vigil;

/* The open calls of one network thread. */
typedef struct {
  pthread_mutex_t lock;
  LIST_HEAD(, td_rpc) calls;
} td_roster;

typedef struct {
  pthread_t id;
  bool started;
  atomic_bool roused; /* Since the last review began. */
  /* Descriptors ran out lately. Only then is it worth finding the connection of every call. */
  atomic_bool evicting;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  bool asleep, stopping;
} td_watchdog;

/* Before any listener, and after all have closed. */
void td_watchdog_init(td_rpc_server *server);
void td_watchdog_destroy(td_rpc_server *server);

/* Returns 0 or an errno. */
int td_watchdog_start(td_rpc_server *server);
void td_watchdog_stop(td_rpc_server *server);

/* From the call's network thread. */
void td_watchdog_add(td_rpc *rpc);
void td_watchdog_remove(td_rpc *rpc);

/* The call is about to ask for a request. Any thread may call. */
void td_watchdog_note_read(td_rpc *rpc);

#endif
