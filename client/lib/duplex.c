/* A call of many messages. gRPC takes one send at a time, so the others wait in a queue, and all
 * but the last of a run are sent with a hint that keeps them in gRPC's buffer. A run then costs one
 * write to the socket. */
#include <grpc/slice_buffer.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/channel_internal.h"

/* A longer run would leave the daemon idle while it builds up. */
enum { MAX_RUN = 32 };

typedef struct outgoing {
  STAILQ_ENTRY(outgoing) link;
  grpc_byte_buffer *buffer;
} outgoing;

typedef STAILQ_HEAD(, outgoing) outgoing_queue;

typedef struct {
  td_exchange exchange; /* Its lock guards the members from queue on. */
  void (*arrived)(void *context, td_received *message);
  td_event sent, received, idle;
  /* What the call still waits for: the status, the end of the replies, the send that is under way
   * and the deferred flush. Only the channel's thread lowers it. */
  atomic_int awaited;
  bool deferred; /* Only the channel's thread uses it. */

  outgoing_queue queue;
  int run;      /* Messages in gRPC's buffer. */
  bool sending; /* Whoever sets it owns exchange.request. */
  bool ending;  /* The end of the requests follows the queue. */
  bool closed;  /* Nothing more can be sent. */
} duplex;

static void settle(duplex *call) {
  if (--call->awaited == 0) td_exchange_end(&call->exchange);
}

static void send_next(duplex *call) {
  td_exchange *exchange = &call->exchange;
  grpc_op op = {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
  pthread_mutex_lock(&exchange->lock);
  outgoing *next = STAILQ_FIRST(&call->queue);
  bool start = !call->sending && !call->closed && (next || call->ending);
  if (start) {
    call->sending = true;
    call->awaited++;
    call->closed = !next;
  }
  if (start && next) {
    STAILQ_REMOVE_HEAD(&call->queue, link);
    exchange->request = next->buffer;
    free(next);
    call->run = STAILQ_EMPTY(&call->queue) ? 0 : (call->run + 1) % MAX_RUN;
    op = (grpc_op){GRPC_OP_SEND_MESSAGE, call->run ? GRPC_WRITE_BUFFER_HINT : 0,
                   .data.send_message = {exchange->request}};
  }
  pthread_mutex_unlock(&exchange->lock);
  if (start) td_exchange_start_batch(exchange, &op, 1, &call->sent);
}

static void stop_sending(duplex *call) {
  pthread_mutex_lock(&call->exchange.lock);
  call->closed = true;
  outgoing *each = STAILQ_FIRST(&call->queue);
  STAILQ_INIT(&call->queue);
  pthread_mutex_unlock(&call->exchange.lock);
  for (outgoing *next; each; each = next) {
    next = STAILQ_NEXT(each, link);
    grpc_byte_buffer_destroy(each->buffer);
    free(each);
  }
}

static void on_sent(td_event *event, bool succeeded) {
  duplex *call = TD_CONTAINER_OF(event, duplex, sent);
  if (succeeded)
    atomic_store_explicit(&call->exchange.channel->heard, true, memory_order_relaxed);
  else
    stop_sending(call);
  pthread_mutex_lock(&call->exchange.lock);
  grpc_byte_buffer *buffer = call->exchange.request;
  call->exchange.request = NULL;
  call->sending = false;
  bool resume = call->run || !call->deferred;
  pthread_mutex_unlock(&call->exchange.lock);
  if (buffer) grpc_byte_buffer_destroy(buffer);
  if (resume) send_next(call);
  settle(call);
}

static void on_idle(td_event *event, bool succeeded) {
  (void)succeeded;
  duplex *call = TD_CONTAINER_OF(event, duplex, idle);
  call->deferred = false;
  send_next(call);
  settle(call);
}

static void on_received(td_event *event, bool succeeded) {
  (void)succeeded;
  duplex *call = TD_CONTAINER_OF(event, duplex, received);
  grpc_byte_buffer *message = call->exchange.reply;
  call->exchange.reply = NULL;
  if (message) td_channel_note_life(call->exchange.channel);
  if (message)
    call->arrived(call->exchange.spec.context, (td_received *)message);
  else
    settle(call);
}

static void on_status(td_event *event, bool succeeded) {
  (void)succeeded;
  duplex *call = TD_CONTAINER_OF(event, duplex, exchange.ended);
  stop_sending(call);
  settle(call);
}

td_status td_duplex_start(td_channel *channel, const td_exchange_spec *spec,
                          void (*arrived)(void *context, td_received *message),
                          td_exchange **out_exchange, td_error *err) {
  TD_TRY(td_exchange_new(channel, spec, sizeof(duplex), out_exchange, err));
  td_exchange *exchange = *out_exchange;
  duplex *call = (duplex *)exchange;
  exchange->references++;
  exchange->is_duplex = true;
  exchange->ended.run = on_status;
  call->arrived = arrived;
  call->sent.run = on_sent;
  call->received.run = on_received;
  call->idle.run = on_idle;
  STAILQ_INIT(&call->queue);
  call->sending = true;
  call->awaited = 3;

  const grpc_op headers = td_exchange_headers_op(exchange, 0);
  const grpc_op status = td_exchange_status_op(exchange);
  const grpc_op first_read[] = {
      {GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&exchange->reply_headers}},
      {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->reply}},
  };
  td_exchange_start_batch(exchange, &headers, 1, &call->sent);
  td_exchange_start_batch(exchange, &status, 1, &exchange->ended);
  td_exchange_start_batch(exchange, first_read, TD_COUNTOF(first_read), &call->received);
  return TD_OK;
}

void td_duplex_read(td_exchange *exchange) {
  const grpc_op op = {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->reply}};
  td_exchange_start_batch(exchange, &op, 1, &((duplex *)exchange)->received);
}

static void post(void *returned) { sem_post(returned); }

static grpc_byte_buffer *make_buffer(const td_wire_encoding *message, sem_t *returned) {
  grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(NULL, 0);
  for (size_t i = 0; i < message->piece_count; i++) {
    const td_wire_piece *piece = &message->pieces[i];
    bool lend = piece->borrowed && returned;
    grpc_slice_buffer_add(
        &buffer->data.raw.slice_buffer,
        lend ? grpc_slice_new_with_user_data((void *)piece->data, piece->bytes, post, returned)
             : grpc_slice_from_copied_buffer(piece->data, piece->bytes));
    if (lend) returned = NULL;
  }
  if (returned) sem_post(returned);
  return buffer;
}

bool td_duplex_queue(td_exchange *exchange, const td_wire_encoding *message, sem_t *returned) {
  duplex *call = (duplex *)exchange;
  grpc_byte_buffer *buffer = make_buffer(message, returned);
  outgoing *entry = malloc(sizeof *entry);
  pthread_mutex_lock(&exchange->lock);
  bool queued = entry && !call->closed && !call->ending;
  if (queued) {
    entry->buffer = buffer;
    STAILQ_INSERT_TAIL(&call->queue, entry, link);
  }
  pthread_mutex_unlock(&exchange->lock);
  if (queued) return true;
  if (!entry) td_exchange_cancel(exchange); /* The messages must have no gap. */
  free(entry);
  grpc_byte_buffer_destroy(buffer);
  return false;
}

void td_duplex_flush(td_exchange *exchange) {
  duplex *call = (duplex *)exchange;
  if (!td_channel_is_own_thread(exchange->channel)) {
    send_next(call);
  } else if (!call->deferred && call->awaited) {
    call->deferred = true;
    call->awaited++;
    call->idle.next_deferred = exchange->channel->deferred;
    exchange->channel->deferred = &call->idle;
  }
}

bool td_duplex_is_sending(td_exchange *exchange) {
  pthread_mutex_lock(&exchange->lock);
  bool sending = ((duplex *)exchange)->sending;
  pthread_mutex_unlock(&exchange->lock);
  return sending;
}

void td_duplex_end(td_exchange *exchange) {
  pthread_mutex_lock(&exchange->lock);
  ((duplex *)exchange)->ending = true;
  pthread_mutex_unlock(&exchange->lock);
  send_next((duplex *)exchange);
}
