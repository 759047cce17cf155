/* The listening sockets of one address, which may be a name with several. */
#ifndef TD_HTTP_LISTEN_H
#define TD_HTTP_LISTEN_H

#include "proto/wire/address.h"

enum { TD_HTTP_MAX_SOCKETS = 8 };

/* Starts as zeros. The sockets do not block. */
typedef struct {
  td_address address; /* With the port that was picked. */
  int sockets[TD_HTTP_MAX_SOCKETS];
  int count;
} td_http_listener;

/* Close it after a failure too. */
TD_MUST_USE td_status td_http_listener_open(td_http_listener *listener, const td_address *address,
                                            td_error *err);

/* Removes a Unix socket's file. */
void td_http_listener_close(td_http_listener *listener);

#endif
