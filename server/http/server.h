/* The HTTP server: routes behind the same tokens and certificates as gRPC. Its threads sleep while
 * no client is there. Another thread sets it up, reloads it and destroys it. */
#ifndef TD_HTTP_SERVER_H
#define TD_HTTP_SERVER_H

#include "proto/wire/address.h"
#include "server/http/call.h"
#include "server/http/tls.h"
#include "server/tenant/directory.h"

typedef struct td_http_server td_http_server;

typedef struct {
  int threads;
  /* Past this, a new connection takes the place of one that waits for its client, and first of one
   * that never got in. */
  int max_connections;
  /* A client has so long to send its headers, and as long for each 64 KiB of a body or a reply. */
  int64_t timeout_ns;
} td_http_options;

/* Binds the address, and replaces a port of 0 by the one picked. */
TD_MUST_USE td_status td_http_server_create(td_address *address, const td_http_options *options,
                                            td_http_server **out_server, td_error *err);

/* Before the start. Keeps a copy of route. */
void td_http_server_add(td_http_server *server, const td_http_route *route);

/* Takes over tls, for the connections from now on. Whether it has had any by the start decides
 * whether the server speaks TLS. A Unix socket never does. Takes NULL for either too. */
void td_http_server_use_tls(td_http_server *server, td_http_tls *tls);

TD_MUST_USE td_status td_http_server_start(td_http_server *server, td_directory *directory,
                                           td_error *err);

/* The next three take NULL too. */

/* From now on, routes that do work get DRAINING, and each reply closes its connection. */
void td_http_server_drain(td_http_server *server);

/* The calls that a drain waits for. */
int td_http_server_calls_in_flight(td_http_server *server);

/* Cancels what is left and closes the connections. Returns when every call has ended. */
void td_http_server_destroy(td_http_server *server);

#endif
