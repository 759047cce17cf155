/* The gRPC server: its listeners and its network threads. One thread sets it up and stops it. */
#ifndef TD_RPC_SERVER_H
#define TD_RPC_SERVER_H

#include "proto/wire/address.h"
#include "server/observe/hook.h"
#include "server/rpc/call.h"
#include "server/rpc/tls.h"
#include "server/tenant/directory.h"

typedef struct td_rpc_server td_rpc_server;

typedef struct {
  int threads;
  size_t memory_limit; /* The most that requests in transit may add to the transport's memory. */
  bool insecure;       /* Allows listeners that other hosts can reach. */
  td_hook freed;       /* The transport has freed a large request. */
  td_tls *tls; /* For every TCP listener, or NULL. The server takes a reference of its own. */
  int64_t client_timeout_ns; /* How long a client may keep the daemon waiting; 0 for ever. */
  int64_t pulse_ms; /* How often an idle network thread wakes, to show that it can; 0 for never. */
} td_rpc_options;

TD_MUST_USE td_status td_rpc_server_create(const td_rpc_options *options,
                                           td_rpc_server **out_server, td_error *err);

/* Before the start. Keeps a copy of method. Any other path is answered with UNIMPLEMENTED. */
void td_rpc_server_add(td_rpc_server *server, const td_rpc_method *method);

/* Before the start. Refuses an address in use. A port of 0 is replaced by the one picked. */
TD_MUST_USE td_status td_rpc_server_listen(td_rpc_server *server, td_address *address,
                                           td_error *err);

/* The directory says who gets in, until the stop. Calls whose tokens it drops end by themselves. */
TD_MUST_USE td_status td_rpc_server_start(td_rpc_server *server, td_directory *directory,
                                          td_error *err);

/* New connections get these, which td_tls_check_successor() has passed. Open ones go on. */
void td_rpc_server_set_tls(td_rpc_server *server, td_tls *tls);

/* Whether every network thread has come back from gRPC since the last time that this was asked. */
bool td_rpc_server_has_pulse(td_rpc_server *server);

/* From now on new calls get DRAINING, except those of passive methods. */
void td_rpc_server_drain(td_rpc_server *server);

/* The calls that a drain waits for. */
int td_rpc_server_calls_in_flight(td_rpc_server *server);

/* True once those have ended, and the last replies have had time to reach their clients. */
bool td_rpc_server_drained(td_rpc_server *server);

/* Cancels what is left, closes the listeners and removes their sockets. Returns when every call
 * has ended and every lent buffer is released. Takes NULL too. */
void td_rpc_server_stop(td_rpc_server *server);

/* After the stop, and after every thread that finished calls has been joined. Takes NULL too. */
void td_rpc_server_destroy(td_rpc_server *server);

#endif
