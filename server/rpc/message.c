/* Messages as the transport holds them. */
#include <grpc/byte_buffer.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "proto/wire/inflate.h"
#include "server/rpc/rpc.h"

static td_status check_length(const td_rpc_method *method, size_t bytes, const char *verb,
                              td_error *err) {
  if (bytes <= method->max_message) return TD_OK;
  const char *flag = method->max_message_flag;
  return td_refuse(err, TOO_LARGE, "the request %s %s, and the limit of a message is %s (%s)", verb,
                   td_format_size(bytes).text, td_format_size(method->max_message).text,
                   flag ? flag : method->path);
}

td_status td_rpc_check_length(const td_rpc_method *method, size_t bytes, td_error *err) {
  return check_length(method, bytes, "has", err);
}

/* NULL if the arena is full. */
static const td_span *spans_of(const grpc_slice_buffer *slices, td_arena *arena) {
  td_span *spans = TD_ARENA_NEW(arena, td_span, slices->count);
  for (size_t i = 0; spans && i < slices->count; i++)
    spans[i] =
        (td_span){GRPC_SLICE_START_PTR(slices->slices[i]), GRPC_SLICE_LENGTH(slices->slices[i])};
  return spans;
}

td_status td_rpc_decode(const td_rpc *rpc, const td_rpc_message *request,
                        const td_wire_rules *rules, td_arena *arena, ProtobufCMessage **out_request,
                        td_error *err) {
  TD_TRY(td_rpc_check_length(rpc->method, request->length, err));
  const grpc_slice_buffer *slices = &request->bytes->data.raw.slice_buffer;
  const td_span *spans = spans_of(slices, arena);
  if (!spans)
    return td_refuse(err, TOO_LARGE, "the request came in too many pieces: %zu", slices->count);
  return td_wire_decode(rpc->method->request_type, spans, slices->count, rules, arena, out_request,
                        err);
}

bool td_rpc_is_compressed(const td_rpc_message *request) {
  return request->bytes->data.raw.compression != GRPC_COMPRESS_NONE;
}

typedef struct {
  const td_rpc_method *method;
  td_hold *hold;
  grpc_slice_buffer *slices;
} inflation;

static td_status add_inflated(void *context, td_span piece, td_error *err) {
  const inflation *to = context;
  TD_TRY(check_length(to->method, to->slices->length + piece.bytes, "inflates to at least", err));
  TD_TRY(td_hold_resize(to->hold, to->hold->bytes + piece.bytes, err));
  void *copy = malloc(piece.bytes);
  if (!copy) return td_out_of_memory(err, piece.bytes);
  memcpy(copy, piece.data, piece.bytes);
  grpc_slice_buffer_add_indexed(to->slices, grpc_slice_new(copy, piece.bytes, free));
  return TD_OK;
}

td_status td_rpc_inflate(td_rpc *rpc, td_rpc_message *request, td_hold *hold, td_arena *arena,
                         td_error *err) {
  TD_TRY(td_rpc_check_length(rpc->method, request->length, err));
  const grpc_slice_buffer *packed = &request->bytes->data.raw.slice_buffer;
  const td_span *spans = spans_of(packed, arena);
  if (!spans) return td_out_of_memory(err, packed->count * sizeof *spans);
  grpc_byte_buffer *plain = grpc_raw_byte_buffer_create(NULL, 0);
  inflation to = {rpc->method, hold, &plain->data.raw.slice_buffer};
  td_status status = td_inflate(
      spans, packed->count, "the request is not as its grpc-encoding says", add_inflated, &to, err);
  td_rpc_drop(rpc, request);
  *request = (td_rpc_message){.bytes = plain, .length = to.slices->length};
  return status;
}

uint64_t td_rpc_peek(const td_rpc_message *request, uint32_t field) {
  char first[256];
  td_arena arena;
  td_arena_init(&arena, first, sizeof first, SIZE_MAX);
  const grpc_slice_buffer *slices = &request->bytes->data.raw.slice_buffer;
  const td_span *spans = spans_of(slices, &arena);
  uint64_t value = spans ? td_wire_peek(spans, slices->count, field) : 0;
  td_arena_free(&arena);
  return value;
}

void td_rpc_drop(td_rpc *rpc, td_rpc_message *message) {
  if (!message->bytes) return;
  grpc_byte_buffer_destroy(message->bytes);
  if (message->intake_share) {
    td_intake_expect(&rpc->server->intake, &message->intake_share, 0);
    td_hook_fire(rpc->server->options.freed);
  }
  *message = (td_rpc_message){0};
}
