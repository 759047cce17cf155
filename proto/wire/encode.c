#include "proto/wire/encode.h"

#include <string.h>

#include "kernels/base/text.h"
#include "proto/wire/field.h"

/* The bytes fields to borrow, in the order in which protobuf-c writes them. */
typedef struct {
  const ProtobufCBinaryData **fields; /* NULL to count only. */
  size_t count, bytes;
} loans;

/* protobuf-c hands a bytes field to append() by the field's own pointer, which gives it away. */
typedef struct {
  ProtobufCBuffer base;
  loans loans;
  size_t next_loan;
  uint8_t *copy_to;
  size_t copy_room;
  td_wire_piece *pieces;
  size_t piece_count;
} splitter;

static void find_loans(const ProtobufCMessage *message, loans *found) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    size_t count;
    const void *values = td_wire_field_values(message, field, &count);
    for (size_t k = 0; k < count && field->type == PROTOBUF_C_TYPE_MESSAGE; k++) {
      const ProtobufCMessage *child = ((const ProtobufCMessage *const *)values)[k];
      if (child) find_loans(child, found);
    }
    for (size_t k = 0; k < count && field->type == PROTOBUF_C_TYPE_BYTES; k++) {
      const ProtobufCBinaryData *bytes = (const ProtobufCBinaryData *)values + k;
      if (bytes->len < TD_WIRE_BORROW_BYTES) continue;
      if (found->fields) found->fields[found->count] = bytes;
      found->count++;
      found->bytes = td_add_saturating(found->bytes, bytes->len);
    }
  }
}

static void append(ProtobufCBuffer *buffer, size_t bytes, const uint8_t *data) {
  splitter *s = TD_CONTAINER_OF(buffer, splitter, base);
  if (!bytes) return;
  if (s->next_loan < s->loans.count && s->loans.fields[s->next_loan]->data == data &&
      s->loans.fields[s->next_loan]->len == bytes) {
    s->next_loan++;
    s->pieces[s->piece_count++] = (td_wire_piece){data, bytes, .borrowed = true};
    return;
  }
  TD_ASSERT(bytes <= s->copy_room);
  if (!s->piece_count || s->pieces[s->piece_count - 1].borrowed)
    s->pieces[s->piece_count++] = (td_wire_piece){.data = s->copy_to};
  memcpy(s->copy_to, data, bytes);
  s->pieces[s->piece_count - 1].bytes += bytes;
  s->copy_to += bytes;
  s->copy_room -= bytes;
}

td_status td_wire_encode(const ProtobufCMessage *message, td_arena *arena,
                         td_wire_encoding *out_encoding, td_error *err) {
  size_t bytes = protobuf_c_message_get_packed_size(message);
  if (bytes > INT32_MAX)
    return td_refuse(err, TOO_LARGE, "a message of %s is over protobuf's limit of 2 GiB",
                     td_format_size(bytes).text);
  loans counted = {0};
  if (bytes > TD_WIRE_BORROW_BYTES) find_loans(message, &counted);

  splitter s = {.base = {append}, .copy_room = bytes - counted.bytes};
  s.copy_to = td_arena_alloc(arena, s.copy_room, 1);
  s.pieces = TD_ARENA_NEW(arena, td_wire_piece, 2 * counted.count + 1);
  s.loans.fields = TD_ARENA_NEW(arena, const ProtobufCBinaryData *, counted.count);
  if (!s.copy_to || !s.pieces || !s.loans.fields) return td_out_of_memory(err, s.copy_room);

  if (counted.count) {
    find_loans(message, &s.loans);
    protobuf_c_message_pack_to_buffer(message, &s.base);
  } else if (bytes) {
    protobuf_c_message_pack(message, s.copy_to);
    s.pieces[s.piece_count++] = (td_wire_piece){s.copy_to, bytes, .borrowed = false};
  }
  *out_encoding = (td_wire_encoding){s.pieces, s.piece_count, bytes};
  return TD_OK;
}
