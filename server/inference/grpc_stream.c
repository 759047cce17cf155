/* ModelStreamInfer
 *
 * Requests run side by side, so that they can share batches, and are answered in order, as Triton
 * answers them. The next is read only if there is room for it, so a client that does not read is
 * held back by HTTP/2's flow control. All of this happens on the call's network thread: a request
 * that ends only marks its turn and wakes that thread. */
#include <pthread.h>
#include <stdlib.h>

#include "kernels/base/clock.h"
#include "server/inference/grpc_infer.h"
#include "server/rpc/outbox.h"

enum { MOST_TURNS = 256 };
/* After so many requests, other connections get a chance. */
enum { MOST_IN_A_ROW = 128 };

typedef struct turn {
  STAILQ_ENTRY(turn) link;
  int64_t began_ns;
  bool over; /* Under the lock. The next three are set by then. */
  td_rpc_message reply;
  td_status status;
  td_error err;
  td_grpc_infer infer;
} turn;

typedef struct {
  td_rpc *rpc;
  td_outbox outbox;
  STAILQ_HEAD(, turn) turns;
  size_t turn_count;
  td_hold hold; /* For all turns but one. */
  bool reading;
  int in_a_row;
  td_rpc_waker on_answer, on_chance;
  pthread_mutex_t lock;
  bool waking; /* Under the lock. */

  /* No more requests will be read. The call ends so once the earlier ones are answered. */
  bool ending;
  td_status end_status;
  td_error end_error;
} infer_stream;

static void stop_reading(infer_stream *stream, td_status status, const td_error *err) {
  stream->ending = true;
  if (stream->end_status != TD_OK || status == TD_OK) return;
  stream->end_status = status;
  stream->end_error = *err;
}

static void mark_over(td_grpc_infer *infer, td_status status, const td_error *err,
                      td_rpc_message reply) {
  turn *t = TD_CONTAINER_OF(infer, turn, infer);
  infer_stream *stream = td_rpc_state(infer->rpc);
  t->reply = reply;
  t->status = status;
  if (status != TD_OK) t->err = *err;
  pthread_mutex_lock(&stream->lock);
  t->over = true;
  if (!stream->waking) td_rpc_wake(stream->rpc, &stream->on_answer);
  stream->waking = true;
  pthread_mutex_unlock(&stream->lock);
}

static turn *take_answered(infer_stream *stream) {
  turn *first = STAILQ_FIRST(&stream->turns);
  if (!first || !td_outbox_has_room(&stream->outbox)) return NULL;
  pthread_mutex_lock(&stream->lock);
  bool over = first->over;
  pthread_mutex_unlock(&stream->lock);
  if (!over) return NULL;
  STAILQ_REMOVE_HEAD(&stream->turns, link);
  stream->turn_count--;
  return first;
}

/* A tenant that cannot pay for another turn waits for the earlier ones. */
static bool has_room(infer_stream *stream) {
  td_error ignored;
  return td_hold_resize(&stream->hold, stream->turn_count * sizeof(turn), &ignored) == TD_OK &&
         stream->turn_count < MOST_TURNS && td_outbox_has_room(&stream->outbox);
}

static void advance(infer_stream *stream) {
  td_rpc *rpc = stream->rpc;
  for (turn *t; (t = take_answered(stream)); free(t)) {
    td_rpc_set_clock(rpc, t->began_ns);
    td_rpc_record(rpc, t->status, &t->err);
    if (t->reply.bytes)
      td_outbox_add(&stream->outbox, t->reply);
    else
      stop_reading(stream, t->status, &t->err);
  }
  td_outbox_flush(&stream->outbox);
  if (has_room(stream) && !stream->reading && !stream->ending && stream->in_a_row < MOST_IN_A_ROW) {
    stream->reading = true;
    td_rpc_read(rpc);
  }
  if (stream->turn_count || !td_outbox_is_empty(&stream->outbox)) return;
  if (stream->ending) {
    td_rpc_restart_clock(rpc);
    td_rpc_finish(rpc, stream->end_status, &stream->end_error);
  } else {
    td_rpc_rest(rpc);
  }
}

static void answered(td_rpc *rpc) {
  infer_stream *stream = td_rpc_state(rpc);
  pthread_mutex_lock(&stream->lock);
  stream->waking = false;
  pthread_mutex_unlock(&stream->lock);
  advance(stream);
}

static void chance_given(td_rpc *rpc) {
  infer_stream *stream = td_rpc_state(rpc);
  stream->in_a_row = 0;
  advance(stream);
}

static td_status begin(td_rpc *rpc, td_error *err) {
  (void)err;
  infer_stream *stream = td_rpc_state(rpc);
  stream->rpc = stream->outbox.rpc = rpc;
  STAILQ_INIT(&stream->turns);
  stream->hold.account = &td_rpc_tenant(rpc)->accounts[TD_HOST_MEMORY];
  stream->reading = true;
  stream->on_answer.woken = answered;
  stream->on_chance.woken = chance_given;
  pthread_mutex_init(&stream->lock, NULL);
  td_rpc_rest(rpc);
  return TD_OK;
}

/* On TD_OK it has taken over the request. */
static td_status start_turn(infer_stream *stream, td_rpc_message request, td_error *err) {
  TD_TRY(td_rpc_resume(stream->rpc, err));
  turn *t = malloc(sizeof *t);
  if (!t) return td_out_of_memory(err, sizeof *t);
  t->began_ns = td_now_ns();
  t->over = false;
  STAILQ_INSERT_TAIL(&stream->turns, t, link);
  stream->turn_count++;
  td_grpc_infer_init(&t->infer, stream->rpc, true, mark_over);
  td_grpc_infer_start(&t->infer, request);
  if (++stream->in_a_row == MOST_IN_A_ROW) td_rpc_yield(stream->rpc, &stream->on_chance);
  return TD_OK;
}

static void message(td_rpc *rpc, td_rpc_message request) {
  infer_stream *stream = td_rpc_state(rpc);
  stream->reading = false;
  td_error err;
  if (!stream->ending) {
    td_status status = start_turn(stream, request, &err);
    if (status != TD_OK) stop_reading(stream, status, &err);
  }
  if (stream->ending) td_rpc_drop(rpc, &request);
  advance(stream);
}

static void requests_ended(td_rpc *rpc, td_status status, const td_error *err) {
  stop_reading(td_rpc_state(rpc), status, err);
  advance(td_rpc_state(rpc));
}

static void sent(td_rpc *rpc) {
  infer_stream *stream = td_rpc_state(rpc);
  td_outbox_sent(&stream->outbox);
  advance(stream);
}

static void cancelled(td_rpc *rpc) {
  infer_stream *stream = td_rpc_state(rpc);
  td_error err;
  stop_reading(stream, td_refuse(&err, CANCELLED, "the stream was cancelled, or ran out of time"),
               &err);
  for (turn *t = STAILQ_FIRST(&stream->turns); t; t = STAILQ_NEXT(t, link))
    td_exchange_cancel(&t->infer.exchange);
  advance(stream);
}

static void end(td_rpc *rpc) {
  infer_stream *stream = td_rpc_state(rpc);
  td_hold_release(&stream->hold);
  pthread_mutex_destroy(&stream->lock);
}

void td_serve_model_stream_infer(td_rpc_server *server, td_inference_service *service) {
  td_rpc_method method = td_grpc_infer_method(TD_INFERENCE_METHOD("ModelStreamInfer"), service);
  method.state_bytes = sizeof(infer_stream);
  method.streams_requests = method.may_idle = true;
  method.begin = begin;
  method.message = message;
  method.requests_ended = requests_ended;
  method.sent = sent;
  method.cancelled = cancelled;
  method.end = end;
  td_rpc_server_add(server, &method);
}
