/* What the files behind channel.h share. */
#ifndef TD_CLIENT_CHANNEL_INTERNAL_H
#define TD_CLIENT_CHANNEL_INTERNAL_H

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "client/lib/channel.h"
#include "client/lib/thread.h"

/* The tag of a batch, or work that waits for the channel's thread to be idle. */
typedef struct td_event td_event;
struct td_event {
  void (*run)(td_event *event, bool succeeded);
  td_event *next_deferred;
};

struct td_exchange {
  LIST_ENTRY(td_exchange) in_flight;
  td_exchange *next_lingering;
  td_channel *channel;
  td_exchange_spec spec;
  atomic_int references;
  atomic_int lent;      /* Slices of the caller's memory that gRPC still holds. */
  pthread_mutex_t lock; /* Keeps call alive while it is being cancelled. */
  grpc_call *call;      /* NULL once it has ended. */
  td_event ended;       /* Of the batch that takes the status. */
  bool is_duplex;
  atomic_bool cancelled;
  int overdue_checks; /* The watchdog's. */

  grpc_metadata headers[3];
  grpc_byte_buffer *request, *reply;
  grpc_metadata_array reply_headers, trailers;
  grpc_status_code code;
  grpc_slice details;
  char reason[48];
};

typedef struct td_watchdog td_watchdog;

struct td_channel {
  grpc_channel *grpc;
  grpc_completion_queue *queue;
  void *methods[TD_METHOD_COUNT];
  grpc_slice authorization; /* Empty with no token. */
  grpc_slice session;
  td_address_text address;
  bool tls, is_unix, has_ca, has_cert;
  bool token_is_hash; /* By its looks. */
  pthread_t thread;
  td_watchdog *watchdog;
  atomic_bool reached; /* The daemon has been there. */
  atomic_bool heard;   /* It has sent or taken a message since the watchdog last looked. */

  /* Only the channel's thread uses these. */
  td_exchange *lingering; /* Ended, with slices still lent. */
  td_event *deferred;

  pthread_mutex_t lock; /* Guards the rest. */
  pthread_cond_t drained;
  LIST_HEAD(, td_exchange) exchanges;
  bool closing, watched;
};

/* Makes a call with no batch started, at the front of a zeroed block of this many bytes. */
TD_MUST_USE td_status td_exchange_new(td_channel *channel, const td_exchange_spec *spec,
                                      size_t bytes, td_exchange **out_exchange, td_error *err);

grpc_op td_exchange_headers_op(td_exchange *exchange, size_t request_bytes);
grpc_op td_exchange_status_op(td_exchange *exchange);
void td_exchange_start_batch(td_exchange *exchange, const grpc_op *ops, size_t count,
                             td_event *event);

/* On the channel's thread, when no batch is left. */
void td_exchange_end(td_exchange *exchange);

/* Runs done for the ended exchanges that have all their slices back. */
void td_deliver_returned(td_channel *channel);

static inline void td_channel_note_life(td_channel *channel) {
  if (!atomic_load_explicit(&channel->heard, memory_order_relaxed)) channel->heard = true;
  if (!atomic_load_explicit(&channel->reached, memory_order_relaxed)) channel->reached = true;
}

/* Whether a duplex waits for a send. Otherwise it may only be waiting for its own reader. */
bool td_duplex_is_sending(td_exchange *exchange);

void td_copy_slice_text(char *out, size_t capacity, grpc_slice slice);

/* The outcome of an exchange that has failed. Its message lies in text. */
td_outcome td_exchange_failure(const td_exchange *exchange, td_error *text);

/* The watchdog breaks a connection whose peer has stopped reading. It is NULL for lack of memory.
 */
td_watchdog *td_watchdog_new(td_channel *channel);

/* Through this argument of the channel, gRPC shows it each new socket. */
grpc_arg td_watchdog_arg(td_watchdog *watchdog);

/* With the channel's lock held, when an exchange begins and the channel is not watched. */
void td_watchdog_wake(td_watchdog *watchdog);

/* When no exchange is left. */
void td_watchdog_close(td_watchdog *watchdog);

#endif
