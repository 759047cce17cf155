/* How the transport is tuned. The benchmark's server that does no work uses the same. */
#ifndef TD_RPC_SETTINGS_H
#define TD_RPC_SETTINGS_H

#include <grpc/grpc.h>

/* Calls that each network thread is ready to accept at once, for each frequent method. */
enum { TD_RPC_ACCEPT_SLOTS = 16 };

/* A server with the daemon's channel settings. quota may be NULL, and the timeout 0 for none. */
grpc_server *td_rpc_new_grpc_server(grpc_resource_quota *quota, int64_t client_timeout_ns);

#endif
