/* gRPC's own log lines. A stranger can cause some, such as one for each failed handshake. */
#ifndef TD_RPC_LIBRARY_LOG_H
#define TD_RPC_LIBRARY_LOG_H

/* Sends them through the daemon's log. A newer gRPC has no hook for that, and writes its errors to
 * stderr itself. */
void td_capture_grpc_log(void);

#endif
