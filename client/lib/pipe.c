#include "client/lib/pipe.h"

#include "client/lib/error.h"
#include "client/lib/reply.h"

static void arrived(void *context, td_received *message) {
  td_pipe *pipe = context;
  pipe->waiting = message;
  sem_post(&pipe->news);
}

static void done(void *context, const td_outcome *outcome) {
  td_pipe *pipe = context;
  if (outcome->code != TD_OK) pipe->error = td_outcome_error(outcome);
  arrived(pipe, NULL);
}

tensord_error *td_pipe_open(td_pipe *pipe, tensord_client *client, td_method method,
                            int64_t deadline) {
  *pipe = (td_pipe){.client = client, .method = method};
  sem_init(&pipe->news, 0, 0);
  td_error err;
  const td_exchange_spec spec = {method, deadline, done, .context = pipe};
  return td_client_error(td_duplex_start(client->channel, &spec, arrived, &pipe->exchange, &err),
                         &err);
}

tensord_error *td_pipe_send(td_pipe *pipe, const ProtobufCMessage *message, sem_t *returned,
                            bool *out_ended) {
  _Alignas(16) char stack[2 * TD_WIRE_BORROW_BYTES];
  td_arena arena;
  td_arena_init(&arena, stack, sizeof stack, SIZE_MAX);
  td_error err;
  td_wire_encoding encoding;
  td_status status = td_wire_encode(message, &arena, &encoding, &err);
  if (status != TD_OK && returned) sem_post(returned);
  *out_ended = status != TD_OK || !td_duplex_queue(pipe->exchange, &encoding, returned);
  td_duplex_flush(pipe->exchange);
  td_arena_free(&arena);
  return td_client_error(status, &err);
}

static td_received *take(td_pipe *pipe) {
  if (pipe->ended) return NULL;
  td_sem_wait(&pipe->news);
  td_received *message = pipe->waiting;
  pipe->ended = !message;
  if (message) td_duplex_read(pipe->exchange);
  return message;
}

tensord_error *td_pipe_receive(td_pipe *pipe, tensord_reply **out_reply) {
  *out_reply = NULL;
  td_received *message = take(pipe);
  return message ? td_reply_decode(pipe->method, message, out_reply) : NULL;
}

tensord_error *td_pipe_close(td_pipe *pipe, tensord_error *error) {
  if (error) td_exchange_cancel(pipe->exchange);
  while (!pipe->ended) td_received_free(take(pipe));
  td_exchange_release(pipe->exchange);
  sem_destroy(&pipe->news);
  td_session_expired(&pipe->client->session, pipe->error);
  if (!error) return td_session_explain(&pipe->client->session, pipe->error);
  tensord_error_free(pipe->error);
  return error;
}
