/* Decodes a CallRequest from flat and from scattered bytes, compares both with protobuf-c's own
 * unpack, and takes what passes on through validation and planning. */
#include <stdlib.h>
#include <string.h>

#include "kernels/program/plan.h"
#include "proto/wire/encode.h"
#include "proto/wire/field.h"
#include "server/api/request.h"

static const ProtobufCMessageDescriptor *const type = &tensord__v1__call_request__descriptor;

static void *must(void *memory) {
  TD_ASSERT(memory);
  return memory;
}

/* Replaces each located bytes field by its contents, so that the message can be encoded. */
static void fetch_bytes(const ProtobufCMessage *message, td_arena *arena) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    size_t count;
    const void *values = td_wire_field_values(message, field, &count);
    for (size_t k = 0; k < count; k++) {
      if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = (ProtobufCBinaryData *)values + k;
        uint8_t *contents = must(td_arena_alloc(arena, bytes->len, 1));
        td_wire_copy(bytes, contents);
        bytes->data = contents;
      } else if (field->type == PROTOBUF_C_TYPE_MESSAGE && ((void *const *)values)[k]) {
        fetch_bytes(((void *const *)values)[k], arena);
      }
    }
  }
}

static td_span flatten(const ProtobufCMessage *message, td_arena *arena) {
  td_wire_encoding encoding;
  td_error err;
  TD_ASSERT(td_wire_encode(message, arena, &encoding, &err) == TD_OK);
  char *flat = must(td_arena_alloc(arena, encoding.bytes, 1)), *end = flat;
  for (size_t i = 0; i < encoding.piece_count; i++)
    end = mempcpy(end, encoding.pieces[i].data, encoding.pieces[i].bytes);
  return (td_span){flat, encoding.bytes};
}

static bool same(td_span a, td_span b) {
  return a.bytes == b.bytes && !memcmp(a.data, b.data, a.bytes);
}

/* Finds, in a well-formed message, what protobuf-c reads otherwise than the specification: a
 * message that comes in parts, and a tag or a length that is padded past five bytes. */
static bool trips_protobuf_c(const ProtobufCMessageDescriptor *descriptor, td_reader reader) {
  for (uint64_t seen = 0; reader.left;) {
    uint64_t tag, value;
    size_t before = reader.left;
    TD_ASSERT(td_reader_varint(&reader, &tag));
    if (before - reader.left > 5) return true;
    before = reader.left;
    if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_64BIT) {
      td_reader_take(&reader, NULL, 8);
      continue;
    }
    TD_ASSERT(td_reader_varint(&reader, &value));
    if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_VARINT) continue;
    if (before - reader.left > 5) return true;
    td_reader contents = reader;
    contents.left = value;
    td_reader_take(&reader, NULL, value);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3));
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    if (field->label != PROTOBUF_C_LABEL_REPEATED && seen >> field->id & 1) return true;
    seen |= UINT64_C(1) << field->id;
    if (trips_protobuf_c(field->descriptor, contents)) return true;
  }
  return false;
}

static void plan(const ProtobufCMessage *request, td_arena *arena) {
  td_error err;
  td_program program;
  td_graph graph;
  td_plan planned;
  const td_element *scalars;
  td_status status =
      td_request_to_program((const Tensord__V1__CallRequest *)request, arena, &program, &err);
  if (status == TD_OK) status = td_program_validate(&program, arena, &graph, &err);
  if (status == TD_OK) status = td_plan_build(&graph, arena, &planned, &scalars, &err);
  TD_ASSERT(status != TD_INTERNAL);
  if (status != TD_OK) {
    for (const char *c = err.text; *c; c++) TD_ASSERT(*c >= ' ' && *c <= '~');
    return;
  }
  td_text text = {0};
  td_plan_print(&planned, &text);
  td_text_free(&text);
}

static void check(td_span flat, const td_span *pieces, size_t piece_count, td_arena *arena) {
  td_error err, scattered_err;
  ProtobufCMessage *ours, *scattered;
  td_wire_rules lenient = td_call_rules;
  lenient.skip_unknown = true;
  td_status as_reply = td_wire_decode(type, pieces, piece_count, &lenient, arena, &ours, &err);
  td_status status = td_wire_decode(type, &flat, 1, &td_call_rules, arena, &ours, &err);
  TD_ASSERT(status == td_wire_decode(type, pieces, piece_count, &td_call_rules, arena, &scattered,
                                     &scattered_err));
  if (status != TD_OK) {
    TD_ASSERT(!strcmp(err.text, scattered_err.text));
    TD_ASSERT(as_reply == status || err.reason == TD_REASON_UNKNOWN_FIELD);
    return;
  }
  TD_ASSERT(as_reply == TD_OK);
  plan(scattered, arena);
  fetch_bytes(ours, arena);
  fetch_bytes(scattered, arena);
  td_span canonical = flatten(ours, arena);
  TD_ASSERT(same(canonical, flatten(scattered, arena)));
  if (trips_protobuf_c(type, td_reader_open(&flat, 1))) return;
  ProtobufCMessage *theirs = must(protobuf_c_message_unpack(type, NULL, flat.bytes, flat.data));
  TD_ASSERT(same(canonical, flatten(theirs, arena)));
  protobuf_c_message_free_unpacked(theirs, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena;
  td_arena_init(&arena, NULL, 0, TD_GIB);
  /* Each piece has an allocation of its own, so that a read past its end is caught. */
  td_span *pieces = must(TD_ARENA_NEW(&arena, td_span, size));
  size_t count = 0;
  for (size_t at = 0; at < size; at += pieces[count++].bytes) {
    size_t bytes = TD_MIN(1 + (data[at] + size) % 13, size - at);
    pieces[count] = (td_span){memcpy(must(malloc(bytes)), data + at, bytes), bytes};
  }
  check((td_span){data, size}, pieces, count, &arena);
  for (size_t i = 0; i < count; i++) free((void *)pieces[i].data);
  td_arena_free(&arena);
  return 0;
}
