/* What gRPC does not tell about its connections: how many bytes each has moved, and whether its
 * client has stopped reading. To count them, connections.c stands in for libc's sendmsg(),
 * recvmsg(), getsockname() and getpeername() in the whole process. Any thread may call, but only
 * the watchdog measures and reviews.
 */
#ifndef TD_RPC_CONNECTIONS_H
#define TD_RPC_CONNECTIONS_H

#include "proto/wire/address.h"
#include "server/observe/hook.h"

/* A connection with a higher descriptor is turned away. */
enum { TD_MAX_DESCRIPTORS = 1 << 16 };

/* A client that keeps the daemon waiting must move so much within each timeout. */
#define TD_STRIDE_BYTES (64 * TD_KIB)

/* Names one connection, and none once that is closed. {0} names none. */
typedef struct {
  int fd;
  uint64_t inode;
} td_link;

/* Before the first connection. shortage fires when one has been turned away. */
void td_connections_open(int64_t timeout_ns, td_hook shortage);
void td_connections_close(void);

/* From now on, what is accepted at this address is gRPC's. False if there are too many. */
bool td_connections_add_listener(const td_address *address);

void td_connections_accepted(int listener, int fd);
void td_connections_turned_away(void);

/* From the name that gRPC gives a call's peer. */
td_link td_connections_find(const char *peer);

/* A count that grows by what the client sends. Any thread may call, and it takes no lock. */
uint64_t td_connections_received(td_link link);

typedef struct {
  uint64_t bytes; /* That the client has sent, or has taken. */
  int waiting;    /* Calls that shared them at the last review; at least 1. */
} td_traffic;

/* For a call that waits on its client, once between two reviews. False if the link is gone. */
bool td_connections_measure(td_link link, bool outbound, td_traffic *out_traffic);

/* Whether a connection has been turned away since this was last asked. */
bool td_connections_are_short(void);

/* Tells the next review that the connection is in use by a tenant. */
void td_connections_keep(td_link link);

/* Closes the connections that have been too full to write to for the timeout. With evict, it also
 * closes those of TCP that are not kept, and have been silent as long, or have not been kept
 * through as long a run of reviews with evict. Returns whether any needs another review. */
bool td_connections_review(int64_t elapsed_ns, bool evict);

#endif
