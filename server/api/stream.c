/* Compute.Stream
 *
 * One program runs at a time, while one more request is read. The next starts only if there is room
 * for its reply, so a client that does not read is held back by HTTP/2's flow control. All of this
 * happens on the call's network thread: a program that ends elsewhere only wakes it. */
#include <pthread.h>

#include "server/api/execution.h"
#include "server/rpc/outbox.h"

/* After so many programs with no pause in the requests, other connections get a turn. */
enum { MOST_IN_A_ROW = 128 };

typedef struct {
  td_rpc *rpc;
  pthread_t network_thread;
  td_caller caller;
  td_outbox outbox;
  td_rpc_message waiting; /* Read, and not started. */
  bool running;
  /* The network thread is inside td_execution_start(), and the program ended there. */
  bool starting, answered_here;
  int in_a_row;
  td_rpc_waker on_answer, on_turn;

  /* No more requests will be read. The call ends so once the earlier ones are answered. */
  bool ending;
  td_status end_status;
  td_error end_error;

  /* The running program's outcome. With no reply, not even an error could be encoded. */
  td_rpc_message reply;
  td_execution execution;
} stream_state;

static void end_with(stream_state *stream, td_status status, const td_error *err) {
  if (stream->end_status != TD_OK) return;
  stream->ending = true;
  stream->end_status = status;
  if (status != TD_OK) stream->end_error = *err;
}

/* For when no further reply can reach the client. */
static void give_up(stream_state *stream, td_status status, const td_error *err) {
  end_with(stream, status, err);
  td_rpc_drop(stream->rpc, &stream->waiting);
  if (stream->running) td_execution_cancel(&stream->execution);
}

static td_rpc_message encode_error(const td_execution *execution, td_status status,
                                   const td_error *err) {
  Tensord__V1__Error error = TENSORD__V1__ERROR__INIT;
  error.code = status;
  error.reason = (char *)td_reason_name(err->reason);
  error.message = (char *)err->text;
  Tensord__V1__StreamReply reply = TENSORD__V1__STREAM_REPLY__INIT;
  reply.id = execution->id;
  reply.outcome_case = TENSORD__V1__STREAM_REPLY__OUTCOME_ERROR;
  reply.error = &error;
  td_rpc_message encoded;
  td_error ignored;
  if (td_rpc_encode(execution->rpc, &reply.base, NULL, 0, &encoded, &ignored) == TD_OK)
    return encoded;
  return (td_rpc_message){0};
}

static void executed(td_execution *execution, td_status status, const td_error *err,
                     td_rpc_message reply) {
  stream_state *stream = TD_CONTAINER_OF(execution, stream_state, execution);
  td_rpc *rpc = stream->rpc;
  td_rpc_record(rpc, status, err);
  stream->reply = status == TD_OK ? reply : encode_error(execution, status, err);
  if (pthread_equal(pthread_self(), stream->network_thread) && stream->starting)
    stream->answered_here = true;
  else
    td_rpc_wake(rpc, &stream->on_answer);
}

static void collect(stream_state *stream) {
  stream->running = false;
  if (stream->reply.bytes) {
    td_outbox_add(&stream->outbox, stream->reply);
    return;
  }
  td_error err;
  give_up(stream, td_out_of_memory(&err, sizeof err), &err);
}

static void start_next(stream_state *stream) {
  td_rpc_message request = stream->waiting;
  stream->waiting = (td_rpc_message){0};
  if (!stream->ending) td_rpc_read(stream->rpc);
  td_rpc_restart_clock(stream->rpc);
  td_execution_init(&stream->execution, stream->rpc, TD_FROM_STREAM, &stream->caller, executed);
  stream->running = stream->starting = true;
  stream->answered_here = false;
  td_execution_start(&stream->execution, request);
  stream->starting = false;
  if (stream->answered_here) collect(stream);
  stream->in_a_row = stream->running || !td_rpc_next_is_in(stream->rpc) ? 0 : stream->in_a_row + 1;
  if (stream->in_a_row == MOST_IN_A_ROW) td_rpc_yield(stream->rpc, &stream->on_turn);
}

static void advance(stream_state *stream) {
  if (stream->waiting.bytes && !stream->running && stream->in_a_row < MOST_IN_A_ROW &&
      td_outbox_has_room(&stream->outbox))
    start_next(stream);
  /* A reply waits to share a write only with that of a request which is here already. */
  if (stream->running || !td_rpc_next_is_in(stream->rpc)) td_outbox_flush(&stream->outbox);
  if (stream->waiting.bytes || stream->running || !td_outbox_is_empty(&stream->outbox)) return;
  if (stream->ending) {
    td_rpc_restart_clock(stream->rpc); /* How long a stream stayed open is no latency. */
    td_rpc_finish(stream->rpc, stream->end_status, &stream->end_error);
  } else {
    td_rpc_rest(stream->rpc);
  }
}

static void answered(td_rpc *rpc) {
  stream_state *stream = td_rpc_state(rpc);
  collect(stream);
  advance(stream);
}

static void turn_came(td_rpc *rpc) {
  stream_state *stream = td_rpc_state(rpc);
  stream->in_a_row = 0;
  advance(stream);
}

static td_status begin(td_rpc *rpc, td_error *err) {
  stream_state *stream = td_rpc_state(rpc);
  stream->rpc = stream->outbox.rpc = rpc;
  stream->network_thread = pthread_self();
  stream->on_answer.woken = answered;
  stream->on_turn.woken = turn_came;
  td_rpc_rest(rpc);
  return td_caller_read(rpc, td_rpc_context(rpc), &stream->caller, err);
}

static void message(td_rpc *rpc, td_rpc_message request) {
  stream_state *stream = td_rpc_state(rpc);
  td_error err;
  td_status status = td_rpc_resume(rpc, &err);
  if (status != TD_OK) end_with(stream, status, &err);
  if (stream->ending)
    td_rpc_drop(rpc, &request);
  else
    stream->waiting = request;
  advance(stream);
}

static void requests_ended(td_rpc *rpc, td_status status, const td_error *err) {
  end_with(td_rpc_state(rpc), status, err);
  advance(td_rpc_state(rpc));
}

static void sent(td_rpc *rpc) {
  stream_state *stream = td_rpc_state(rpc);
  td_outbox_sent(&stream->outbox);
  advance(stream);
}

/* What is left in the outbox fails to be sent, which is as good as dropping it. */
static void cancelled(td_rpc *rpc) {
  stream_state *stream = td_rpc_state(rpc);
  td_error err;
  give_up(stream, td_refuse(&err, CANCELLED, "the stream was cancelled, or ran out of time"), &err);
  advance(stream);
}

void td_compute_serve_stream(td_rpc_server *server, td_compute *compute) {
  td_rpc_server_add(server, &(td_rpc_method){
                                .path = "/tensord.v1.Compute/Stream",
                                .request_type = &tensord__v1__stream_request__descriptor,
                                .max_message = compute->max_message,
                                .max_message_flag = "--max-message",
                                .state_bytes = sizeof(stream_state),
                                .context = compute,
                                .counts = &compute->calls,
                                .streams_requests = true,
                                .may_idle = true,
                                .begin = begin,
                                .message = message,
                                .requests_ended = requests_ended,
                                .sent = sent,
                                .cancelled = cancelled,
                            });
}
