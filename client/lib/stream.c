/* Many requests on one call. The daemon answers in order, so a ring holds those that are
 * unanswered, and its size is what bounds the memory. */
#include <stdlib.h>

#include "client/lib/effect.h"
#include "client/lib/error.h"
#include "client/lib/invocation.h"
#include "client/lib/options.h"
#include "client/lib/reply.h"
#include "kernels/base/clock.h"

enum { MAX_UNANSWERED = 1024 };
#define MAX_UNANSWERED_BYTES (64 * TD_MIB)

/* How long a stream with nothing unanswered waits for the daemon to end it. */
#define END_TIMEOUT_NS TD_SECOND_NS

typedef struct {
  uint64_t id;
  size_t bytes;
  tensord_callback *callback;
  void *context;
} unanswered;

struct tensord_stream {
  tensord_client *client; /* Only for the channel's thread: a stream may outlive it. */
  const td_channel *channel;
  td_exchange *exchange;
  td_arena arena; /* For the options' strings. */
  tensord_call_options options;
  _Atomic uint64_t last_id;

  pthread_mutex_t lock; /* Guards the rest. */
  pthread_cond_t changed;
  unanswered ring[MAX_UNANSWERED];
  size_t first, count, bytes;
  bool in_callback;
  tensord_error *failure; /* Why it takes no more requests. */
  bool ended;
};

static tensord_error *repeat(const tensord_error *error) {
  return td_client_error_new((td_status)tensord_error_code(error), tensord_error_reason(error),
                             tensord_error_message(error));
}

/* Keeps the first cause. */
static void fail(tensord_stream *stream, tensord_error *error) {
  pthread_mutex_lock(&stream->lock);
  if (stream->failure)
    tensord_error_free(error);
  else
    stream->failure = error;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
}

/* Takes the oldest request off the ring, so that its callback has room to send another. If id is
 * not NULL, the request must have it. */
static bool take_oldest(tensord_stream *stream, const uint64_t *id, unanswered *out) {
  pthread_mutex_lock(&stream->lock);
  *out = stream->ring[stream->first];
  bool found = stream->count && (!id || *id == out->id);
  if (found) {
    stream->first = (stream->first + 1) % MAX_UNANSWERED;
    stream->count--;
    stream->bytes -= out->bytes;
    stream->in_callback = true;
  }
  pthread_mutex_unlock(&stream->lock);
  return found;
}

static void answer(tensord_stream *stream, const unanswered *request, tensord_reply *reply,
                   tensord_error *error) {
  request->callback(request->context, reply, error);
  pthread_mutex_lock(&stream->lock);
  stream->in_callback = false;
  /* A sender that woke for every reply would send its requests one at a time. */
  if (stream->count <= MAX_UNANSWERED / 2 && stream->bytes <= MAX_UNANSWERED_BYTES / 2)
    pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
}

static void arrived(void *context, td_received *received) {
  tensord_stream *stream = context;
  td_duplex_read(stream->exchange);
  tensord_reply *reply;
  tensord_error *error = td_reply_decode(TD_METHOD_STREAM, received, &reply);
  unanswered request;
  if (!error && take_oldest(stream, &((Tensord__V1__StreamReply *)reply->message)->id, &request)) {
    error = td_reply_unwrap(&reply);
    td_session_expired(&stream->client->session, error);
    answer(stream, &request, reply, td_session_explain(&stream->client->session, error));
    return;
  }
  tensord_reply_free(reply);
  fail(stream, error ? error : td_bad_reply("a stream was answered out of order"));
  td_exchange_cancel(stream->exchange);
}

static void done(void *context, const td_outcome *outcome) {
  tensord_stream *stream = context;
  fail(stream, outcome->code == TD_OK
                   ? td_client_error_new(TD_UNAVAILABLE, "", "the daemon has ended the stream")
                   : td_outcome_error(outcome));
  for (unanswered request; take_oldest(stream, NULL, &request);)
    answer(stream, &request, NULL, repeat(stream->failure));
  pthread_mutex_lock(&stream->lock);
  stream->ended = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->lock);
}

static void destroy(tensord_stream *stream) {
  if (stream->exchange) td_exchange_release(stream->exchange);
  tensord_error_free(stream->failure);
  td_arena_free(&stream->arena);
  pthread_cond_destroy(&stream->changed);
  pthread_mutex_destroy(&stream->lock);
  free(stream);
}

static tensord_error *start(tensord_stream *stream, const tensord_call_options *options) {
  td_error err;
  td_status status = td_read_call_options(options, &stream->options, &err);
  if (status == TD_OK) status = td_own_call_options(&stream->options, &stream->arena, &err);
  tensord_error *error =
      status == TD_OK ? td_client_enter(stream->client) : td_client_error(status, &err);
  if (error) return error;
  const td_exchange_spec spec = {TD_METHOD_STREAM, td_deadline_of(&stream->options), done,
                                 .context = stream};
  /* A later request could not wait for the session without holding up those behind it. */
  error = td_open_session(stream->client, spec.deadline);
  if (!error)
    error = td_client_error(
        td_duplex_start(stream->client->channel, &spec, arrived, &stream->exchange, &err), &err);
  return td_client_leave(stream->client, error);
}

tensord_error *tensord_stream_open(tensord_client *client, const tensord_call_options *options,
                                   tensord_stream **out_stream) {
  *out_stream = NULL;
  tensord_stream *stream = calloc(1, sizeof *stream);
  if (!stream) return td_memory_error(sizeof *stream);
  stream->client = client;
  stream->channel = client->channel;
  td_arena_init(&stream->arena, NULL, 0, SIZE_MAX);
  pthread_mutex_init(&stream->lock, NULL);
  pthread_cond_init(&stream->changed, NULL);
  tensord_error *error = start(stream, options);
  if (error)
    destroy(stream);
  else
    *out_stream = stream;
  return error;
}

static bool is_full(const tensord_stream *stream) {
  return stream->count == MAX_UNANSWERED || stream->bytes >= MAX_UNANSWERED_BYTES;
}

static tensord_error *enqueue(tensord_stream *stream, const td_wire_encoding *encoding,
                              unanswered request) {
  tensord_error *error = NULL;
  pthread_mutex_lock(&stream->lock);
  while (!stream->failure && is_full(stream) && !td_channel_is_own_thread(stream->channel))
    pthread_cond_wait(&stream->changed, &stream->lock);
  if (stream->failure) {
    error = repeat(stream->failure);
  } else if (is_full(stream)) {
    error = td_client_error_new(TD_RESOURCE_EXHAUSTED, "QUEUE_FULL",
                                "the stream is full, and a callback cannot wait for room");
  } else {
    stream->ring[(stream->first + stream->count++) % MAX_UNANSWERED] = request;
    stream->bytes += request.bytes;
    /* If this fails the call is ending, and the request fails with the others. */
    td_duplex_queue(stream->exchange, encoding, NULL);
  }
  pthread_mutex_unlock(&stream->lock);
  if (!error) td_duplex_flush(stream->exchange);
  return error;
}

tensord_error *tensord_stream_send(tensord_stream *stream, const tensord_request *request,
                                   tensord_callback *callback, void *context) {
  if (!callback) return td_null_error("the callback");
  _Alignas(16) char stack[3 * TD_WIRE_BORROW_BYTES];
  td_arena arena;
  td_arena_init(&arena, stack, sizeof stack, SIZE_MAX);
  td_error err;
  td_wire_encoding encoding;
  ProtobufCMessage *run = NULL;
  td_status status = td_request_message(request, &stream->options, false, &arena, &run, &err);
  if (status == TD_OK) td_claim_handles(TD_METHOD_RUN, run);
  Tensord__V1__StreamRequest message = TENSORD__V1__STREAM_REQUEST__INIT;
  message.id = ++stream->last_id;
  message.run = (Tensord__V1__RunRequest *)run;
  if (status == TD_OK) status = td_wire_encode(&message.base, &arena, &encoding, &err);
  tensord_error *error =
      status == TD_OK
          ? enqueue(stream, &encoding, (unanswered){message.id, encoding.bytes, callback, context})
          : td_client_error(status, &err);
  td_arena_free(&arena);
  return error;
}

void tensord_stream_cancel(tensord_stream *stream) {
  if (!stream) return;
  fail(stream, td_client_error_new(TD_CANCELLED, "", "the stream was cancelled"));
  td_exchange_cancel(stream->exchange);
}

/* Returns false if the deadline, which may be 0 for none, comes first. */
static bool await_end(tensord_stream *stream, int64_t deadline) {
  pthread_mutex_lock(&stream->lock);
  while (!stream->ended && deadline &&
         td_cond_wait_until(&stream->changed, &stream->lock, deadline))
    continue;
  while (!stream->ended && !deadline) pthread_cond_wait(&stream->changed, &stream->lock);
  bool ended = stream->ended;
  pthread_mutex_unlock(&stream->lock);
  return ended;
}

void tensord_stream_close(tensord_stream *stream) {
  if (!stream) return;
  pthread_mutex_lock(&stream->lock);
  TD_ASSERT(stream->ended || !td_channel_is_own_thread(stream->channel));
  while (stream->count || stream->in_callback) pthread_cond_wait(&stream->changed, &stream->lock);
  pthread_mutex_unlock(&stream->lock);
  td_duplex_end(stream->exchange);
  if (!await_end(stream, td_now_ns() + END_TIMEOUT_NS)) {
    td_exchange_cancel(stream->exchange);
    await_end(stream, 0);
  }
  destroy(stream);
}
