#include "client/lib/channel.h"

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/slice_buffer.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

/* A longer request says its size in a header, so that the daemon can refuse it before it is sent.
 */
#define ANNOUNCED_BYTES (64 * TD_KIB)

struct td_exchange {
  LIST_ENTRY(td_exchange) in_flight;
  td_exchange *next_lingering;
  atomic_int references;
  atomic_int lent;      /* Slices of the caller's memory that gRPC still holds. */
  pthread_mutex_t lock; /* Keeps call alive while it is being cancelled. */
  grpc_call *call;      /* NULL once it has ended. */
  void (*done)(void *context, const td_outcome *outcome);
  void *context;

  grpc_metadata headers[2];
  grpc_byte_buffer *request, *reply;
  grpc_metadata_array reply_headers, trailers;
  grpc_status_code code;
  grpc_slice details;
  char reason[48];
};

struct td_channel {
  grpc_channel *grpc;
  grpc_completion_queue *queue;
  void *methods[TD_METHOD_COUNT];
  grpc_slice authorization; /* Empty with no token. */
  td_address_text address;
  bool tls;
  pthread_t thread;
  td_exchange *lingering; /* Ended, with slices still lent. Only the channel's thread uses it. */

  pthread_mutex_t lock; /* Guards the rest. */
  pthread_cond_t drained;
  LIST_HEAD(, td_exchange) exchanges;
  bool closing;
};

static gpr_timespec deadline_after(double seconds) {
  if (seconds <= 0 || seconds > 1e9) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos((int64_t)(seconds * 1e9), GPR_TIMESPAN));
}

static void copy_text(char *out, size_t capacity, grpc_slice slice) {
  size_t length = TD_MIN(GRPC_SLICE_LENGTH(slice), capacity - 1);
  memcpy(out, GRPC_SLICE_START_PTR(slice), length);
  out[length] = '\0';
}

/* gRPC's own errors do not say where the call was going. */
static void explain(const td_channel *channel, const td_exchange *exchange, td_error *out) {
  static const char last_error[] = "last error: ";
  char details[sizeof out->text];
  copy_text(details, sizeof details, exchange->details);
  const char *address = channel->address.text, *cause = strstr(details, last_error);
  cause = cause ? cause + strlen(last_error) : details;
  if (exchange->reason[0])
    td_error_set(out, 0, "%s", details);
  else if (exchange->code == GRPC_STATUS_OK)
    td_error_set(out, 0, "the server at %s sent no reply", address);
  else if (exchange->code == GRPC_STATUS_DEADLINE_EXCEEDED)
    td_error_set(out, 0, "no reply from %s within the timeout", address);
  else if (exchange->code == GRPC_STATUS_CANCELLED)
    td_error_set(out, 0, "the call to %s was cancelled", address);
  else if (exchange->code == GRPC_STATUS_UNAVAILABLE)
    td_error_set(out, 0, "cannot reach the daemon at %s%s: %s", address,
                 channel->tls ? " over TLS" : "", cause);
  else
    td_error_set(out, 0, "the call to %s failed: %s", address, details);
}

/* Lets go of everything that might hold the request's slices. */
static void end_call(td_exchange *exchange) {
  for (size_t i = 0; i < exchange->trailers.count; i++) {
    const grpc_metadata *trailer = &exchange->trailers.metadata[i];
    if (!grpc_slice_str_cmp(trailer->key, "tensord-reason"))
      copy_text(exchange->reason, sizeof exchange->reason, trailer->value);
  }
  grpc_metadata_array_destroy(&exchange->reply_headers);
  grpc_metadata_array_destroy(&exchange->trailers);
  grpc_byte_buffer_destroy(exchange->request);
  pthread_mutex_lock(&exchange->lock);
  grpc_call *call = exchange->call;
  exchange->call = NULL;
  pthread_mutex_unlock(&exchange->lock);
  grpc_call_unref(call);
}

static void deliver(td_channel *channel, td_exchange *exchange) {
  td_outcome outcome = {.code = TD_OK, .received = (td_received *)exchange->reply};
  td_error err;
  if (exchange->code != GRPC_STATUS_OK || !exchange->reply) {
    explain(channel, exchange, &err);
    td_received_free(outcome.received);
    bool known = exchange->code > GRPC_STATUS_OK && exchange->code <= GRPC_STATUS_UNAUTHENTICATED;
    outcome = (td_outcome){known ? (td_status)exchange->code : TD_UNKNOWN, NULL, exchange->reason,
                           err.text};
  }
  exchange->done(exchange->context, &outcome);
  grpc_slice_unref(exchange->details);

  pthread_mutex_lock(&channel->lock);
  LIST_REMOVE(exchange, in_flight);
  if (channel->closing) pthread_cond_signal(&channel->drained);
  pthread_mutex_unlock(&channel->lock);
  td_exchange_release(exchange);
}

static void deliver_returned(td_channel *channel) {
  for (td_exchange **link = &channel->lingering; *link;) {
    td_exchange *exchange = *link;
    if (atomic_load_explicit(&exchange->lent, memory_order_acquire)) {
      link = &exchange->next_lingering;
    } else {
      *link = exchange->next_lingering;
      deliver(channel, exchange);
    }
  }
}

/* A call that fails early can end while the transport still holds its slices. Their destructor runs
 * deep inside gRPC and has no way to post an event, so that rare case is polled. */
static void *run_queue(void *argument) {
  td_channel *channel = argument;
  for (;;) {
    gpr_timespec wake = deadline_after(channel->lingering ? 1e-3 : 0);
    grpc_event event = grpc_completion_queue_next(channel->queue, wake, NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    if (event.type == GRPC_OP_COMPLETE) {
      td_exchange *exchange = event.tag;
      end_call(exchange);
      exchange->next_lingering = channel->lingering;
      channel->lingering = exchange;
    }
    deliver_returned(channel);
  }
}

static void give_back(void *argument) {
  td_exchange *exchange = argument;
  atomic_fetch_sub_explicit(&exchange->lent, 1, memory_order_release);
}

static grpc_byte_buffer *lend(td_exchange *exchange, const td_wire_encoding *encoding) {
  grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(NULL, 0);
  for (size_t i = 0; i < encoding->piece_count; i++) {
    const td_wire_piece *piece = &encoding->pieces[i];
    if (piece->borrowed) atomic_fetch_add_explicit(&exchange->lent, 1, memory_order_relaxed);
    grpc_slice_buffer_add(
        &buffer->data.raw.slice_buffer,
        piece->borrowed
            ? grpc_slice_new_with_user_data((void *)piece->data, piece->bytes, give_back, exchange)
            : grpc_slice_from_copied_buffer(piece->data, piece->bytes));
  }
  return buffer;
}

static size_t fill_headers(const td_channel *channel, size_t request_bytes, grpc_metadata *out) {
  size_t count = 0;
  if (!GRPC_SLICE_IS_EMPTY(channel->authorization)) {
    out[count].key = grpc_slice_from_static_string("authorization");
    out[count++].value = channel->authorization;
  }
  if (request_bytes > ANNOUNCED_BYTES) {
    /* Ten digits fit inside the slice itself, so there is nothing to release. */
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", request_bytes);
    out[count].key = grpc_slice_from_static_string("tensord-bytes");
    out[count++].value = grpc_slice_from_copied_string(digits);
  }
  return count;
}

static void start_batch(const td_channel *channel, td_exchange *exchange,
                        const td_wire_encoding *request) {
  exchange->request = lend(exchange, request);
  size_t header_count = fill_headers(channel, request->bytes, exchange->headers);
  const grpc_op ops[] = {
      {GRPC_OP_SEND_INITIAL_METADATA,
       .data.send_initial_metadata = {.count = header_count, .metadata = exchange->headers}},
      {GRPC_OP_SEND_MESSAGE, .data.send_message = {exchange->request}},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&exchange->reply_headers}},
      {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->reply}},
      {GRPC_OP_RECV_STATUS_ON_CLIENT,
       .data.recv_status_on_client = {.trailing_metadata = &exchange->trailers,
                                      .status = &exchange->code,
                                      .status_details = &exchange->details}},
  };
  TD_ASSERT(grpc_call_start_batch(exchange->call, ops, TD_COUNTOF(ops), exchange, NULL) ==
            GRPC_CALL_OK);
}

td_status td_channel_start(td_channel *channel, const td_exchange_spec *spec,
                           td_exchange **out_exchange, td_error *err) {
  td_exchange *exchange = malloc(sizeof *exchange);
  if (!exchange) return td_out_of_memory(err, sizeof *exchange);
  *exchange = (td_exchange){.references = out_exchange ? 2 : 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .done = spec->done,
                            .context = spec->context};
  pthread_mutex_lock(&channel->lock);
  bool closing = channel->closing;
  if (!closing) {
    exchange->call = grpc_channel_create_registered_call(
        channel->grpc, NULL, GRPC_PROPAGATE_DEFAULTS, channel->queue,
        channel->methods[spec->method], deadline_after(spec->timeout), NULL);
    LIST_INSERT_HEAD(&channel->exchanges, exchange, in_flight);
  }
  pthread_mutex_unlock(&channel->lock);
  if (closing) {
    free(exchange);
    return td_fail(err, TD_CANCELLED, "the client is being closed");
  }
  if (out_exchange) *out_exchange = exchange;
  start_batch(channel, exchange, &spec->request);
  return TD_OK;
}

void td_exchange_cancel(td_exchange *exchange) {
  pthread_mutex_lock(&exchange->lock);
  if (exchange->call) grpc_call_cancel(exchange->call, NULL);
  pthread_mutex_unlock(&exchange->lock);
}

void td_exchange_release(td_exchange *exchange) {
  if (atomic_fetch_sub_explicit(&exchange->references, 1, memory_order_acq_rel) != 1) return;
  pthread_mutex_destroy(&exchange->lock);
  free(exchange);
}

#define INTEGER_ARG(name, number)                 \
  {                                               \
    GRPC_ARG_INTEGER, name, { .integer = number } \
  }

typedef struct {
  char text[sizeof(td_address_text) + sizeof "dns:///"];
} target;

static target make_target(const td_address *address) {
  target out;
  /* localhost gets plain text, so no resolver may say where it is. One scheme takes one family, and
   * gRPC dials a mapped address over IPv4. */
  if (!strcasecmp(address->host, "localhost"))
    snprintf(out.text, sizeof out.text, "ipv6:[::1]:%d,[::ffff:127.0.0.1]:%d", address->port,
             address->port);
  else /* With no scheme in front, a host named like one of gRPC's would pick that resolver. */
    snprintf(out.text, sizeof out.text, "%s%s", address->is_unix ? "" : "dns:///",
             td_format_address_uri(address).text);
  return out;
}

static grpc_channel *dial(const td_channel_settings *settings) {
  td_address_text authority = settings->address.is_unix ? (td_address_text){"localhost"}
                                                        : td_format_address(&settings->address);
  grpc_arg args[] = {
      INTEGER_ARG(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1),
      INTEGER_ARG(GRPC_ARG_ENABLE_HTTP_PROXY, !td_address_is_loopback(&settings->address)),
      /* Of gRPC's optional work on each call, only the deadline is wanted. */
      INTEGER_ARG(GRPC_ARG_MINIMAL_STACK, 1),
      INTEGER_ARG(GRPC_ARG_ENABLE_DEADLINE_CHECKS, 1),
      INTEGER_ARG(GRPC_ARG_ENABLE_RETRIES, 0),
      INTEGER_ARG(GRPC_ARG_ENABLE_CHANNELZ, 0),
      INTEGER_ARG(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1),
      /* Each client has its own connection, and finds a restarted daemon within a second. */
      INTEGER_ARG(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
      INTEGER_ARG(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100),
      INTEGER_ARG(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000),
      /* Servers punish pings that are under five minutes apart. Turning them on also makes gRPC set
       * TCP_USER_TIMEOUT, which ends a write to a dead peer. */
      INTEGER_ARG(GRPC_ARG_KEEPALIVE_TIME_MS, 6 * 60 * 1000),
      INTEGER_ARG(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20 * 1000),
      {GRPC_ARG_STRING, GRPC_ARG_PRIMARY_USER_AGENT_STRING, {.string = "libtensord/" TD_VERSION}},
      {GRPC_ARG_STRING, GRPC_ARG_DEFAULT_AUTHORITY, {.string = authority.text}},
  };
  grpc_channel_credentials *credentials =
      settings->tls ? grpc_ssl_credentials_create(settings->ca_pem, NULL, NULL, NULL)
                    : grpc_insecure_credentials_create();
  grpc_channel *channel = grpc_channel_create(make_target(&settings->address).text, credentials,
                                              &(grpc_channel_args){TD_COUNTOF(args), args});
  grpc_channel_credentials_release(credentials);
  return channel;
}

static void destroy(td_channel *channel) {
  grpc_channel_destroy(channel->grpc);
  grpc_completion_queue_destroy(channel->queue);
  grpc_slice_unref(channel->authorization);
  pthread_cond_destroy(&channel->drained);
  pthread_mutex_destroy(&channel->lock);
  free(channel);
}

static int set_up(td_channel *channel, const td_channel_settings *settings) {
  static const char *const paths[TD_METHOD_COUNT] = {
      [TD_METHOD_CALL] = "/tensord.v1.Compute/Call",
      [TD_METHOD_LIST_OPS] = "/tensord.v1.Compute/ListOps",
      [TD_METHOD_STATUS] = "/tensord.v1.Compute/Status",
  };
  /* gRPC is never shut down, since a reply holds its buffers and may outlive every client. */
  static pthread_once_t started = PTHREAD_ONCE_INIT;
  pthread_once(&started, grpc_init);

  channel->grpc = dial(settings);
  channel->queue = grpc_completion_queue_create_for_next(NULL);
  for (int i = 0; i < TD_METHOD_COUNT; i++)
    channel->methods[i] = grpc_channel_register_call(channel->grpc, paths[i], NULL, NULL);
  if (settings->token) {
    static const char scheme[] = "Bearer ";
    channel->authorization = grpc_slice_malloc(strlen(scheme) + strlen(settings->token));
    char *rest = mempcpy(GRPC_SLICE_START_PTR(channel->authorization), scheme, strlen(scheme));
    mempcpy(rest, settings->token, strlen(settings->token));
  }
  return pthread_create(&channel->thread, NULL, run_queue, channel);
}

td_status td_channel_open(const td_channel_settings *settings, td_channel **out_channel,
                          td_error *err) {
  td_channel *channel = malloc(sizeof *channel);
  if (!channel) return td_out_of_memory(err, sizeof *channel);
  *channel = (td_channel){.address = td_format_address(&settings->address),
                          .tls = settings->tls,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .drained = PTHREAD_COND_INITIALIZER};

  /* New threads inherit the mask, so signals meant for the program never land on ours or gRPC's. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < TD_COUNTOF(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  int cause = set_up(channel, settings);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (cause) {
    destroy(channel);
    return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(cause));
  }
  *out_channel = channel;
  return TD_OK;
}

void td_channel_close(td_channel *channel) {
  TD_ASSERT(!td_channel_is_own_thread(channel));
  pthread_mutex_lock(&channel->lock);
  channel->closing = true;
  td_exchange *exchange;
  LIST_FOREACH(exchange, &channel->exchanges, in_flight) td_exchange_cancel(exchange);
  while (!LIST_EMPTY(&channel->exchanges)) pthread_cond_wait(&channel->drained, &channel->lock);
  pthread_mutex_unlock(&channel->lock);
  grpc_completion_queue_shutdown(channel->queue);
  pthread_join(channel->thread, NULL);
  destroy(channel);
}

bool td_channel_is_own_thread(const td_channel *channel) {
  return pthread_equal(pthread_self(), channel->thread);
}

size_t td_received_span_count(const td_received *received) {
  return ((const grpc_byte_buffer *)received)->data.raw.slice_buffer.count;
}

void td_received_spans(td_received *received, td_span *out_spans) {
  /* A short slice holds its bytes inside itself, so it must be read in place. */
  const grpc_slice_buffer *buffer = &((grpc_byte_buffer *)received)->data.raw.slice_buffer;
  for (size_t i = 0; i < buffer->count; i++)
    out_spans[i] =
        (td_span){GRPC_SLICE_START_PTR(buffer->slices[i]), GRPC_SLICE_LENGTH(buffer->slices[i])};
}

void td_received_free(td_received *received) {
  if (received) grpc_byte_buffer_destroy((grpc_byte_buffer *)received);
}
