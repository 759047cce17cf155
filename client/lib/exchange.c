/* The beginning and the end of every call, and the call of one message each way. */
#include <grpc/slice_buffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/channel_internal.h"
#include "kernels/base/clock.h"

/* A longer request says its size in a header, so that the daemon can refuse it before it is sent.
 */
#define ANNOUNCED_BYTES (64 * TD_KIB)

void td_copy_slice_text(char *out, size_t capacity, grpc_slice slice) {
  size_t length = TD_MIN(GRPC_SLICE_LENGTH(slice), capacity - 1);
  memcpy(out, GRPC_SLICE_START_PTR(slice), length);
  out[length] = '\0';
}

/* Lets go of everything that might hold the request's slices. */
void td_exchange_end(td_exchange *exchange) {
  for (size_t i = 0; i < exchange->trailers.count; i++) {
    const grpc_metadata *trailer = &exchange->trailers.metadata[i];
    if (!grpc_slice_str_cmp(trailer->key, "tensord-reason"))
      td_copy_slice_text(exchange->reason, sizeof exchange->reason, trailer->value);
  }
  grpc_metadata_array_destroy(&exchange->reply_headers);
  grpc_metadata_array_destroy(&exchange->trailers);
  if (exchange->request) grpc_byte_buffer_destroy(exchange->request);
  pthread_mutex_lock(&exchange->lock);
  grpc_call *call = exchange->call;
  exchange->call = NULL;
  pthread_mutex_unlock(&exchange->lock);
  grpc_call_unref(call);
  exchange->next_lingering = exchange->channel->lingering;
  exchange->channel->lingering = exchange;
}

static void deliver(td_channel *channel, td_exchange *exchange) {
  td_outcome outcome = {.code = TD_OK, .received = (td_received *)exchange->reply};
  td_error err;
  if (exchange->code == GRPC_STATUS_OK || exchange->reason[0]) td_channel_note_life(channel);
  if (exchange->code != GRPC_STATUS_OK || (!exchange->reply && !exchange->is_duplex)) {
    td_received_free(outcome.received);
    outcome = td_exchange_failure(exchange, &err);
  }
  exchange->spec.done(exchange->spec.context, &outcome);
  grpc_slice_unref(exchange->details);

  pthread_mutex_lock(&channel->lock);
  LIST_REMOVE(exchange, in_flight);
  if (channel->closing) pthread_cond_signal(&channel->drained);
  pthread_mutex_unlock(&channel->lock);
  td_exchange_release(exchange);
}

void td_deliver_returned(td_channel *channel) {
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

grpc_op td_exchange_headers_op(td_exchange *exchange, size_t request_bytes) {
  const td_channel *channel = exchange->channel;
  grpc_metadata *out = exchange->headers;
  size_t count = 0;
  if (!exchange->spec.stateless) {
    out[count].key = grpc_slice_from_static_string("tensord-session");
    out[count++].value = channel->session;
  }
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
  return (grpc_op){GRPC_OP_SEND_INITIAL_METADATA,
                   .data.send_initial_metadata = {.count = count, .metadata = out}};
}

grpc_op td_exchange_status_op(td_exchange *exchange) {
  return (grpc_op){GRPC_OP_RECV_STATUS_ON_CLIENT,
                   .data.recv_status_on_client = {.trailing_metadata = &exchange->trailers,
                                                  .status = &exchange->code,
                                                  .status_details = &exchange->details}};
}

void td_exchange_start_batch(td_exchange *exchange, const grpc_op *ops, size_t count,
                             td_event *event) {
  TD_ASSERT(grpc_call_start_batch(exchange->call, ops, count, event, NULL) == GRPC_CALL_OK);
}

/* gRPC's monotonic clock starts elsewhere than ours. */
static gpr_timespec grpc_deadline(int64_t deadline) {
  if (!deadline) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(deadline - td_now_ns(), GPR_TIMESPAN));
}

td_status td_exchange_new(td_channel *channel, const td_exchange_spec *spec, size_t bytes,
                          td_exchange **out_exchange, td_error *err) {
  td_exchange *exchange = malloc(bytes);
  if (!exchange) return td_out_of_memory(err, bytes);
  memset(exchange + 1, 0, bytes - sizeof *exchange);
  *exchange = (td_exchange){
      .channel = channel, .spec = *spec, .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
  pthread_mutex_lock(&channel->lock);
  bool refused = channel->closing && spec->method != TD_METHOD_CLOSE_SESSION;
  if (!refused) {
    exchange->call = grpc_channel_create_registered_call(
        channel->grpc, NULL, GRPC_PROPAGATE_DEFAULTS, channel->queue,
        channel->methods[spec->method], grpc_deadline(spec->deadline), NULL);
    LIST_INSERT_HEAD(&channel->exchanges, exchange, in_flight);
    if (!channel->watched) td_watchdog_wake(channel->watchdog);
  }
  pthread_mutex_unlock(&channel->lock);
  if (refused) {
    free(exchange);
    return td_fail(err, TD_CANCELLED, "the client is being closed");
  }
  *out_exchange = exchange;
  return TD_OK;
}

static void answered(td_event *event, bool succeeded) {
  (void)succeeded;
  td_exchange_end(TD_CONTAINER_OF(event, td_exchange, ended));
}

td_status td_exchange_start(td_channel *channel, const td_exchange_spec *spec,
                            const td_wire_encoding *request, td_exchange **out_exchange,
                            td_error *err) {
  td_exchange *exchange;
  TD_TRY(td_exchange_new(channel, spec, sizeof *exchange, &exchange, err));
  if (out_exchange) {
    exchange->references++;
    *out_exchange = exchange;
  }
  exchange->ended.run = answered;
  exchange->request = lend(exchange, request);
  const grpc_op ops[] = {
      td_exchange_headers_op(exchange, request->bytes),
      {GRPC_OP_SEND_MESSAGE, .data.send_message = {exchange->request}},
      {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
      {GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&exchange->reply_headers}},
      {GRPC_OP_RECV_MESSAGE, .data.recv_message = {&exchange->reply}},
      td_exchange_status_op(exchange),
  };
  td_exchange_start_batch(exchange, ops, TD_COUNTOF(ops), &exchange->ended);
  return TD_OK;
}

td_status td_pause_start(td_channel *channel, const td_exchange_spec *spec,
                         td_exchange **out_exchange, td_error *err) {
  TD_TRY(td_exchange_new(channel, spec, sizeof **out_exchange, out_exchange, err));
  td_exchange *exchange = *out_exchange;
  exchange->references++;
  exchange->ended.run = answered;
  const grpc_op status = td_exchange_status_op(exchange);
  td_exchange_start_batch(exchange, &status, 1, &exchange->ended);
  return TD_OK;
}

void td_exchange_cancel(td_exchange *exchange) {
  exchange->cancelled = true;
  pthread_mutex_lock(&exchange->lock);
  if (exchange->call) grpc_call_cancel(exchange->call, NULL);
  pthread_mutex_unlock(&exchange->lock);
}

void td_exchange_release(td_exchange *exchange) {
  if (atomic_fetch_sub_explicit(&exchange->references, 1, memory_order_acq_rel) != 1) return;
  pthread_mutex_destroy(&exchange->lock);
  free(exchange);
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

uintptr_t td_received_top(const td_received *received) {
  const grpc_slice_buffer *buffer = &((const grpc_byte_buffer *)received)->data.raw.slice_buffer;
  uintptr_t top = 0;
  for (size_t i = 0; i < buffer->count; i++)
    if (buffer->slices[i].refcount)
      top = TD_MAX(top, (uintptr_t)buffer->slices[i].data.refcounted.bytes);
  return top;
}

void td_received_free(td_received *received) {
  if (received) grpc_byte_buffer_destroy((grpc_byte_buffer *)received);
}
