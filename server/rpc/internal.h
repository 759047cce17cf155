/* What the files of this folder share. */
#ifndef TD_RPC_INTERNAL_H
#define TD_RPC_INTERNAL_H

#include "server/rpc/credentials.h"
#include "server/rpc/intake.h"
#include "server/rpc/server.h"
#include "server/rpc/watchdog.h"

typedef struct {
  td_rpc_method method; /* Its path is NULL in the route that takes unknown methods. */
  void *registration;
  int number; /* For the meter. */
} td_route;

typedef struct {
  td_rpc_server *server;
  grpc_completion_queue *queue;
  pthread_t id;
  bool started;
  atomic_bool has_pulse;
  td_event *yielded; /* A list that only this thread uses. */
  td_roster roster;
  atomic_int in_flight; /* Its calls that a drain waits for. */
  /* What may still touch its queue or a buffer: posted arrivals, calls, loans and the shutdown.
   * Each is counted while an earlier one still is, so 0 is final. */
  atomic_int unsettled;
  char apart[64]; /* The threads write to no cache line in common. */
} td_network_thread;

/* A call as gRPC announces it. */
typedef struct {
  td_event event;
  td_network_thread *thread;
  const td_route *route;
  grpc_call *call;
  grpc_metadata_array headers;
  grpc_call_details details;
} td_arrival;

enum { TD_MAX_ROUTES = 48 };

struct td_rpc_server {
  td_rpc_options options;
  grpc_server *grpc;
  td_directory *directory;
  td_credentials credentials;
  td_intake intake;
  td_watchdog watchdog;
  td_route routes[TD_MAX_ROUTES];
  int route_count;
  td_arrival *arrivals;

  atomic_bool draining;
  _Atomic int64_t delivered_at; /* When the large replies so far should have arrived. */
  td_event shut_down;
  char apart[64];
  td_network_thread threads[];
};

/* Takes over the arrival's call, and sees it through. It soon hands the arrival back. */
void td_rpc_begin(td_arrival *arrival, const td_route *route);
void td_rpc_await_next(td_arrival *arrival);

/* Takes over the arrival's call, for which there is no memory. */
void td_rpc_turn_away(const td_arrival *arrival);

#endif
