#include "server/rpc/settings.h"

#include "kernels/base/macros.h"

/* From connecting, through TLS, to the first HTTP/2 settings. */
enum { LONGEST_HANDSHAKE_MS = 20000 };

static const struct {
  const char *key;
  int value;
} settings[] = {
    /* Leaves out the filters for compression and for message size. The second would only refuse a
     * message after it has arrived, which call.c does too, and with a reason. */
    {GRPC_ARG_MINIMAL_STACK, 1},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1},
#ifdef GRPC_ARG_ENABLE_DEADLINE_CHECKS /* Without it, gRPC always checks. */
    {GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1},
#endif
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
    /* gRPC would inflate a small message past every limit, so td_rpc_inflate() does that. */
    {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0},
    /* Otherwise two daemons share a port in silence. */
    {GRPC_ARG_ALLOW_REUSEPORT, 0},
    {GRPC_ARG_MAX_CONCURRENT_STREAMS, 1024},
#ifdef GRPC_ARG_SERVER_MAX_PENDING_REQUESTS
    /* By default it cancels calls at random, and with no reason, once 1,000 of a burst wait for a
     * network thread. The quota in intake.h still bounds their memory. */
    {GRPC_ARG_SERVER_MAX_PENDING_REQUESTS, 1 << 16},
    {GRPC_ARG_SERVER_MAX_PENDING_REQUESTS_HARD_LIMIT, 1 << 16},
#endif
    /* By default a client that pings more often than every five minutes is cut off. */
    {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, (1 << 24) - 1},
};

grpc_server *td_rpc_new_grpc_server(grpc_resource_quota *quota, int64_t client_timeout_ns) {
  grpc_arg args[TD_COUNTOF(settings) + 2];
  size_t count = 0;
  for (; count < TD_COUNTOF(settings); count++)
    args[count] = (grpc_arg){GRPC_ARG_INTEGER, (char *)settings[count].key,
                             .value.integer = settings[count].value};
  int64_t handshake_ms = client_timeout_ns ? client_timeout_ns / 1000000 + 1 : INT64_MAX;
  args[count++] = (grpc_arg){GRPC_ARG_INTEGER, (char *)GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             .value.integer = (int)TD_MIN(handshake_ms, LONGEST_HANDSHAKE_MS)};
  if (quota)
    args[count++] = (grpc_arg){GRPC_ARG_POINTER, (char *)GRPC_ARG_RESOURCE_QUOTA,
                               .value.pointer = {quota, grpc_resource_quota_arg_vtable()}};
  return grpc_server_create(&(grpc_channel_args){count, args}, NULL);
}
