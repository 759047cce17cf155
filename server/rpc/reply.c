/* What a call sends: replies, and the status. */
#include <grpc/byte_buffer.h>
#include <stdlib.h>

#include "kernels/base/clock.h"
#include "proto/wire/encode.h"
#include "server/rpc/rpc.h"

/* A buffer that gRPC is reading. */
typedef struct {
  td_buffer *buffer;
  td_network_thread *thread;
} loan;

static void return_loan(void *user_data) {
  loan returned = *(loan *)user_data;
  free(user_data);
  td_buffer_release(returned.buffer);
  returned.thread->unsettled--;
}

static bool lies_in(const td_wire_piece *piece, const td_buffer *buffer) {
  return buffer && piece->bytes <= buffer->bytes &&
         (uintptr_t)piece->data - (uintptr_t)buffer->data <= buffer->bytes - piece->bytes;
}

static grpc_slice lend(td_network_thread *thread, td_buffer *buffer, const td_wire_piece *piece) {
  loan *lent = malloc(sizeof *lent);
  if (!lent) return grpc_slice_from_copied_buffer(piece->data, piece->bytes);
  *lent = (loan){td_buffer_retain(buffer), thread};
  thread->unsettled++;
  return grpc_slice_new_with_user_data((void *)piece->data, piece->bytes, return_loan, lent);
}

static td_status encode(td_rpc *rpc, td_arena *arena, const ProtobufCMessage *reply,
                        td_buffer *const *buffers, size_t buffer_count, td_rpc_message *out_reply,
                        td_error *err) {
  td_wire_encoding encoding;
  TD_TRY(td_wire_encode(reply, arena, &encoding, err));
  grpc_slice *slices = TD_ARENA_NEW(arena, grpc_slice, encoding.piece_count);
  if (!slices) return td_out_of_memory(err, encoding.piece_count * sizeof *slices);
  size_t next = 0;
  for (size_t i = 0; i < encoding.piece_count; i++) {
    const td_wire_piece *piece = &encoding.pieces[i];
    while (piece->borrowed && next < buffer_count && !lies_in(piece, buffers[next])) next++;
    slices[i] = piece->borrowed && next < buffer_count
                    ? lend(rpc->thread, buffers[next], piece)
                    : grpc_slice_from_copied_buffer(piece->data, piece->bytes);
  }
  *out_reply = (td_rpc_message){.bytes = grpc_raw_byte_buffer_create(slices, encoding.piece_count),
                                .length = encoding.bytes};
  for (size_t i = 0; i < encoding.piece_count; i++) grpc_slice_unref(slices[i]);
  return TD_OK;
}

/* The pieces go to an arena of their own, so that a long stream does not grow the call's. */
td_status td_rpc_encode(td_rpc *rpc, const ProtobufCMessage *reply, td_buffer *const *buffers,
                        size_t buffer_count, td_rpc_message *out_reply, td_error *err) {
  char first[2048];
  td_arena arena;
  td_arena_init(&arena, first, sizeof first, SIZE_MAX);
  td_status status = encode(rpc, &arena, reply, buffers, buffer_count, out_reply, err);
  td_arena_free(&arena);
  return status;
}

/* Writes at most two ops, and returns how many. */
static size_t reply_ops(td_rpc *rpc, bool has_reply, grpc_op *ops) {
  size_t count = 0;
  if (!rpc->headers_sent) ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA};
  rpc->headers_sent = true;
  if (has_reply)
    ops[count++] =
        (grpc_op){GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = rpc->reply.bytes};
  return count;
}

static void take_reply(td_rpc *rpc, td_rpc_message reply) {
  TD_ASSERT(!rpc->reply.bytes);
  rpc->reply = reply;
  atomic_store_explicit(&rpc->vigil.reply_bytes, reply.length, memory_order_relaxed);
}

void td_rpc_send_encoded(td_rpc *rpc, td_rpc_message reply, bool more_soon) {
  take_reply(rpc, reply);
  grpc_op ops[2];
  bool is_cut_off = atomic_fetch_or(&rpc->outlet, TD_SENDING) & TD_CUT_OFF;
  size_t count = is_cut_off ? 0 : reply_ops(rpc, true, ops);
  /* Not beside the headers: the batch is done only once they are written, which it would put off.
   */
  if (more_soon && count == 1) ops[0].flags = GRPC_WRITE_BUFFER_HINT;
  rpc->references++;
  td_rpc_start_batch(rpc, ops, count, &rpc->send_event);
}

td_status td_rpc_send(td_rpc *rpc, const ProtobufCMessage *reply, td_buffer *buffer,
                      td_error *err) {
  td_rpc_message encoded;
  TD_TRY(td_rpc_encode(rpc, reply, &buffer, 1, &encoded, err));
  td_rpc_send_encoded(rpc, encoded, false);
  return TD_OK;
}

void td_rpc_set_clock(td_rpc *rpc, int64_t began_ns) { rpc->trace.began_ns = began_ns; }

void td_rpc_restart_clock(td_rpc *rpc) { td_rpc_set_clock(rpc, td_now_ns()); }

void td_rpc_record(td_rpc *rpc, td_status status, const td_error *err) {
  td_tenant *tenant = td_rpc_tenant(rpc);
  td_count_call(rpc->method->counts, tenant, status != TD_OK);
  td_trace_record(&rpc->trace, tenant ? tenant->number : TD_METER_NO_TENANT,
                  tenant ? tenant->name : NULL, status, err);
}

void td_rpc_send_status(td_rpc *rpc, bool has_reply, td_status status, const td_error *err,
                        td_event *event) {
  td_rpc_record(rpc, status, err);

  grpc_op ops[3];
  size_t count = reply_ops(rpc, has_reply, ops);
  grpc_op *last = &ops[count++];
  *last = (grpc_op){GRPC_OP_SEND_STATUS_FROM_SERVER,
                    .data.send_status_from_server.status = (grpc_status_code)status};
  if (status != TD_OK) {
    const char *reason = td_reason_name(err->reason);
    rpc->trailers[0] = (grpc_metadata){.key = grpc_slice_from_static_string("tensord-reason"),
                                       .value = grpc_slice_from_static_string(reason)};
    rpc->trailers[1] =
        (grpc_metadata){.key = grpc_slice_from_static_string("tensord-request-id"),
                        .value = grpc_slice_from_copied_string(td_trace_id(&rpc->trace))};
    rpc->details = grpc_slice_from_copied_string(err->text);
    last->data.send_status_from_server.status_details = &rpc->details;
    last->data.send_status_from_server.trailing_metadata = rpc->trailers;
    last->data.send_status_from_server.trailing_metadata_count = TD_COUNTOF(rpc->trailers);
  }
  td_rpc_start_batch(rpc, ops, count, event);
}

/* The call may be gone when this returns. */
static void finish(td_rpc *rpc, bool has_reply, td_status status, const td_error *err) {
  unsigned before = atomic_fetch_or(&rpc->outlet, TD_FINISHED);
  TD_ASSERT(!(before & TD_FINISHED));
  if (before & TD_CUT_OFF)
    td_rpc_start_batch(rpc, NULL, 0, &rpc->finish_event);
  else
    td_rpc_send_status(rpc, has_reply, status, err, &rpc->finish_event);
}

void td_rpc_finish(td_rpc *rpc, td_status status, const td_error *err) {
  finish(rpc, false, status, err);
}

void td_rpc_finish_with(td_rpc *rpc, td_rpc_message reply) {
  take_reply(rpc, reply);
  finish(rpc, true, TD_OK, NULL);
}

void td_rpc_reply(td_rpc *rpc, const ProtobufCMessage *reply, td_buffer *const *buffers,
                  size_t buffer_count) {
  td_error err;
  td_rpc_message encoded;
  td_status status = td_rpc_encode(rpc, reply, buffers, buffer_count, &encoded, &err);
  if (status == TD_OK) take_reply(rpc, encoded);
  for (size_t i = 0; i < buffer_count; i++) td_buffer_release(buffers[i]);
  finish(rpc, status == TD_OK, status, &err);
}

/* It lies in the memory that gRPC has for the call, and goes with it. */
typedef struct {
  td_event event;
  td_network_thread *thread;
  grpc_call *call;
  grpc_metadata reason;
  grpc_slice details;
} bare_refusal;

static void turned_away(td_event *event, bool ok) {
  (void)ok;
  const bare_refusal *refusal = TD_CONTAINER_OF(event, bare_refusal, event);
  td_network_thread *thread = refusal->thread;
  grpc_call_unref(refusal->call);
  thread->unsettled--;
}

void td_rpc_turn_away(const td_arrival *arrival) {
  bare_refusal *refusal = grpc_call_arena_alloc(arrival->call, sizeof *refusal);
  *refusal = (bare_refusal){
      .event.handle = turned_away,
      .thread = arrival->thread,
      .call = arrival->call,
      .reason = {.key = grpc_slice_from_static_string("tensord-reason"),
                 .value = grpc_slice_from_static_string(td_reason_name(TD_REASON_OUT_OF_MEMORY))},
      .details = grpc_slice_from_static_string("out of memory for another call")};
  refusal->thread->unsettled++;
  grpc_op ops[] = {{.op = GRPC_OP_SEND_INITIAL_METADATA},
                   {GRPC_OP_SEND_STATUS_FROM_SERVER,
                    .data.send_status_from_server = {.trailing_metadata_count = 1,
                                                     .trailing_metadata = &refusal->reason,
                                                     .status = GRPC_STATUS_RESOURCE_EXHAUSTED,
                                                     .status_details = &refusal->details}}};
  grpc_call_error failure =
      grpc_call_start_batch(refusal->call, ops, TD_COUNTOF(ops), &refusal->event, NULL);
  TD_ASSERT(failure == GRPC_CALL_OK);
}
