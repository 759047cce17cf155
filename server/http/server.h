/* The HTTP server: a few routes behind the same tokens and certificates as gRPC. It has one thread,
 * which sleeps while no client is there. Another thread sets it up, reloads it and destroys it. */
#ifndef TD_HTTP_SERVER_H
#define TD_HTTP_SERVER_H

#include "kernels/base/text.h"
#include "proto/wire/address.h"
#include "server/http/tls.h"
#include "server/tenant/directory.h"

typedef struct td_http_server td_http_server;

typedef struct {
  int code;                 /* 200 at first, */
  const char *content_type; /* and JSON. */
  td_text body;
} td_http_reply;

typedef struct {
  /* "GET /metrics", which also answers HEAD. It must last: it names the route in logs and metrics.
   */
  const char *name;
  bool open; /* It needs no token, and gets no tenant. */
  void *context;
  /* Runs on the server's thread, and must not block. A failure is sent as {"error": ...}. */
  td_status (*answer)(void *context, td_tenant *tenant, td_http_reply *reply, td_error *err);
} td_http_route;

/* Past this, a new connection takes the place of an old one, and first of one that never got in. */
enum { TD_HTTP_MAX_CONNECTIONS = 128 };

/* Binds the address, and replaces a port of 0 by the one picked. A client has timeout_ns to send a
 * request, and as long to take the reply. */
TD_MUST_USE td_status td_http_server_create(td_address *address, int64_t timeout_ns,
                                            td_http_server **out_server, td_error *err);

/* Before the start. Keeps a copy of route. */
void td_http_server_add(td_http_server *server, const td_http_route *route);

/* Takes over tls, for the connections from now on. Whether it has had any by the start decides
 * whether the server speaks TLS. A Unix socket never does. Takes NULL for either too. */
void td_http_server_use_tls(td_http_server *server, td_http_tls *tls);

TD_MUST_USE td_status td_http_server_start(td_http_server *server, td_directory *directory,
                                           td_error *err);

/* Closes the connections, and returns when no route is running. Takes NULL too. */
void td_http_server_destroy(td_http_server *server);

#endif
