/* Addresses as people type them: HOST:PORT, [IPv6]:PORT and unix:PATH. Nothing is resolved. */
#ifndef TD_WIRE_ADDRESS_H
#define TD_WIRE_ADDRESS_H

#include "kernels/base/status.h"

#define TD_DEFAULT_ADDRESS "127.0.0.1:7411"

enum { TD_MAX_SOCKET_PATH = 107 };

typedef struct {
  bool is_unix;
  char host[256]; /* Without brackets. */
  int port;       /* 0 asks a listener to pick one. */
  char path[TD_MAX_SOCKET_PATH + 1];
} td_address;

/* Also takes unix:///PATH, as gRPC's tools write it. The error quotes the text. */
TD_MUST_USE td_status td_address_parse(const char *text, td_address *out_address, td_error *err);

/* True for a Unix socket, "localhost", 127.0.0.0/8 and ::1. Any other name may lead anywhere. */
bool td_address_is_loopback(const td_address *address);

typedef struct {
  char text[3 * TD_MAX_SOCKET_PATH + 8];
} td_address_text;

/* For people, and for td_address_parse(). */
td_address_text td_format_address(const td_address *address);

/* For gRPC, which reads a socket's path as a URI: the same, percent-encoded. */
td_address_text td_format_address_uri(const td_address *address);

#endif
