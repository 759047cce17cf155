/* Decodes any proto3 message into its protobuf-c struct, by its descriptor, straight from the spans
 * in which it arrived. Fields may come in any order.
 *
 * protobuf-c's own unpack needs flat input and copies every bytes field, which makes two copies of
 * a tensor. It also lets bad text through, and drops the first part of a oneof's message that comes
 * in two. Here a bytes field is only located, to be copied once, to where it is needed. A message
 * that appears twice is merged and otherwise the last value wins, as protobuf specifies.
 *
 * Refused: strings with invalid UTF-8 or a NUL, a string key that a map has twice, a field of the
 * wrong wire type, groups, and nesting deeper than TD_WIRE_MAX_DEPTH. Any thread may call. */
#ifndef TD_WIRE_DECODE_H
#define TD_WIRE_DECODE_H

#include <protobuf-c/protobuf-c.h>

#include "kernels/base/arena.h"
#include "kernels/base/status.h"
#include "proto/wire/reader.h"

enum { TD_WIRE_MAX_DEPTH = 16 };

typedef struct {
  /* For replies, which a newer daemon may have added to. Otherwise an unknown field is refused. */
  bool skip_unknown;
  size_t max_small_bytes; /* Of the message apart from the contents of its bytes fields. */
  size_t max_items;       /* In any one repeated field. */
} td_wire_rules;

/* The message lives in arena, whose limit bounds the memory that it takes. The data member of
 * a bytes field is NOT its contents, so such a message cannot be encoded again: use len, and
 * td_wire_copy(). For that the array of spans and their bytes must still be alive.
 *
 * The reason of a failure is MALFORMED, UNKNOWN_FIELD or TOO_LARGE. */
TD_MUST_USE td_status td_wire_decode(const ProtobufCMessageDescriptor *descriptor,
                                     const td_span *spans, size_t span_count,
                                     const td_wire_rules *rules, td_arena *arena,
                                     ProtobufCMessage **out_message, td_error *err);

/* The value of a varint field at the top level of a message that may be broken or too large, so
 * that a refusal can say what it answers. Looks at the first few fields only; 0 if it is not there.
 */
uint64_t td_wire_peek(const td_span *spans, size_t span_count, uint32_t field);

/* Copies the field->len bytes of a field that td_wire_decode() found. */
void td_wire_copy(const ProtobufCBinaryData *field, void *out);

/* A reader that is confined to them. It lies in the message's arena. */
const td_reader *td_wire_bytes(const ProtobufCBinaryData *field);

/* Copies some of them, from offset on. */
void td_wire_copy_part(const ProtobufCBinaryData *field, size_t offset, size_t bytes, void *out);

#endif
