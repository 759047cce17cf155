/* One connection to a daemon, and the thread on which its calls end. This module alone uses gRPC.
 * Any thread may call. */
#ifndef TD_CLIENT_CHANNEL_H
#define TD_CLIENT_CHANNEL_H

#include "proto/wire/address.h"
#include "proto/wire/encode.h"
#include "proto/wire/reader.h"

typedef struct td_channel td_channel;
typedef struct td_exchange td_exchange; /* A request and its answer. */
typedef struct td_received td_received; /* A message, in the buffers that it arrived in. */

typedef struct {
  td_address address;
  bool tls;
  const char *ca_pem; /* NULL for the system's roots. */
  const char *token;  /* Printable ASCII, or NULL. */
} td_channel_settings;

typedef enum { TD_METHOD_CALL, TD_METHOD_LIST_OPS, TD_METHOD_STATUS, TD_METHOD_COUNT } td_method;

typedef struct {
  td_status code;
  td_received *received;        /* With TD_OK. It passes to whoever gets the outcome. */
  const char *reason, *message; /* Otherwise. Only the daemon's own errors have a reason. */
} td_outcome;

typedef struct {
  td_method method;
  td_wire_encoding request;
  double timeout; /* In seconds, or 0. */
  /* Runs on the channel's thread, once gRPC has let go of the request's borrowed pieces. */
  void (*done)(void *context, const td_outcome *outcome);
  void *context;
} td_exchange_spec;

TD_MUST_USE td_status td_channel_open(const td_channel_settings *settings, td_channel **out_channel,
                                      td_error *err);

/* Cancels every exchange and waits until each is done. Not on the channel's thread. */
void td_channel_close(td_channel *channel);

bool td_channel_is_own_thread(const td_channel *channel);

/* On TD_OK done runs exactly once, and otherwise never. If out_exchange is not NULL, it gets a
 * reference before done can run. */
TD_MUST_USE td_status td_channel_start(td_channel *channel, const td_exchange_spec *spec,
                                       td_exchange **out_exchange, td_error *err);

/* Both are safe after the exchange is done, and after its channel is closed. */
void td_exchange_cancel(td_exchange *exchange);
void td_exchange_release(td_exchange *exchange);

size_t td_received_span_count(const td_received *received);
void td_received_spans(td_received *received, td_span *out_spans);

/* Takes NULL too. */
void td_received_free(td_received *received);

#endif
