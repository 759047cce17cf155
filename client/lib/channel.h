/* One connection to a daemon, and the thread on which its calls end. This module (channel.c,
 * exchange.c, duplex.c, failure.c and watchdog.c) alone uses gRPC. Any thread may call. */
#ifndef TD_CLIENT_CHANNEL_H
#define TD_CLIENT_CHANNEL_H

#include <semaphore.h>

#include "proto/wire/address.h"
#include "proto/wire/encode.h"
#include "proto/wire/reader.h"

typedef struct td_channel td_channel;
typedef struct td_exchange td_exchange; /* One call: a request and its answer, or many of each. */
typedef struct td_received td_received; /* A message, in the buffers that it arrived in. */

enum { TD_SESSION_DIGITS = 32 };

typedef struct {
  td_address address;
  bool tls;
  const char *ca_pem;             /* NULL for the system's roots. */
  const char *cert_pem, *key_pem; /* The client's own, or NULL. */
  const char *token;              /* Printable ASCII, or NULL. */
  char session[TD_SESSION_DIGITS + 1];
} td_channel_settings;

typedef enum {
#define TD_METHOD(name, path, reply) TD_METHOD_##name,
#include "client/lib/methods.def"
#undef TD_METHOD
  TD_METHOD_COUNT
} td_method;

/* What became of a request that failed. */
typedef enum {
  TD_FATE_FINAL,  /* Sending it again would not help. */
  TD_FATE_UNSENT, /* There is no connection, to a daemon that has been there. */
  TD_FATE_BUSY,   /* The daemon has refused it for now, and it had no effect. */
  TD_FATE_LOST,   /* The link broke, and it may have had its effect. */
} td_fate;

typedef struct {
  td_status code;
  td_received *received; /* With TD_OK, except of a duplex. It passes to whoever gets this. */
  const char *reason, *message; /* Otherwise. Only the daemon's own errors have a reason. */
  td_fate fate;
} td_outcome;

typedef struct {
  td_method method;
  int64_t deadline; /* On the clock of td_now_ns(), or 0. */
  /* Runs on the channel's thread, once gRPC has let go of the request's borrowed pieces. */
  void (*done)(void *context, const td_outcome *outcome);
  void *context;
  bool stateless; /* It goes without the session's header, so that a proxy may send it anywhere. */
} td_exchange_spec;

TD_MUST_USE td_status td_channel_open(const td_channel_settings *settings, td_channel **out_channel,
                                      td_error *err);

/* Cancels every exchange and waits until each is done. From then on only CloseSession may start.
 * Neither this nor td_channel_close() may run on the channel's thread. */
void td_channel_drain(td_channel *channel);

/* Waits for what has started since the drain. */
void td_channel_close(td_channel *channel);

/* Safe after the channel is closed. */
bool td_channel_is_own_thread(const td_channel *channel);

/* Takes the daemon for one that was never there, until it is heard from again. */
void td_channel_give_up(td_channel *channel);

/* Sends one message and takes one. On TD_OK done runs exactly once, and otherwise never. If
 * out_exchange is not NULL, it gets a reference before done can run. */
TD_MUST_USE td_status td_exchange_start(td_channel *channel, const td_exchange_spec *spec,
                                        const td_wire_encoding *request, td_exchange **out_exchange,
                                        td_error *err);

/* The same, but it sends nothing. So it ends with DEADLINE_EXCEEDED, unless it is cancelled. */
TD_MUST_USE td_status td_pause_start(td_channel *channel, const td_exchange_spec *spec,
                                     td_exchange **out_exchange, td_error *err);

/* These, and the td_duplex functions, are safe after the exchange is done and its channel closed.
 */
void td_exchange_cancel(td_exchange *exchange);
void td_exchange_release(td_exchange *exchange);

/* Starts an exchange of any number of messages each way. arrived gets the first reply on the
 * channel's thread, and must ask for each later one: done runs only after all have been read. */
TD_MUST_USE td_status td_duplex_start(td_channel *channel, const td_exchange_spec *spec,
                                      void (*arrived)(void *context, td_received *message),
                                      td_exchange **out_exchange, td_error *err);

/* Asks for the next reply, once for each that has arrived. */
void td_duplex_read(td_exchange *exchange);

/* Queues a message, and does no I/O. With returned NULL all of it is copied. Otherwise it has at
 * most one borrowed piece, and returned is posted once nothing needs that any more, also on
 * failure. Returns false if the exchange takes no more messages, and done will then say why. */
bool td_duplex_queue(td_exchange *exchange, const td_wire_encoding *message, sem_t *returned);

/* Sends what is queued, in as few writes as it can. On the channel's thread it first lets the
 * events that are ready run, since their callbacks may queue more. */
void td_duplex_flush(td_exchange *exchange);

/* Sends what is queued, and then the end of the requests. */
void td_duplex_end(td_exchange *exchange);

size_t td_received_span_count(const td_received *received);
void td_received_spans(td_received *received, td_span *out_spans);

/* The highest address at which a span begins. */
uintptr_t td_received_top(const td_received *received);

/* Takes NULL too. */
void td_received_free(td_received *received);

#endif
