/* Decodes a request of Call, Run or Stream from flat and from scattered bytes, compares both with
 * protobuf-c's own unpack, and takes what passes on through the store, validation and planning. The
 * first byte picks the method. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/program/plan.h"
#include "proto/wire/encode.h"
#include "proto/wire/field.h"
#include "server/api/request.h"
#include "server/engine/transfer.h"

enum { CALL, RUN, STREAM };
static const ProtobufCMessageDescriptor *const types[] = {
    &tensord__v1__call_request__descriptor,
    &tensord__v1__run_request__descriptor,
    &tensord__v1__stream_request__descriptor,
};

static td_compute compute;
static td_caller caller = {.has_session = true};
static uint64_t region;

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

/* A session with handle 1, which is also the name "w", and a region. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  td_error err;
  td_engine_options options = {.memory_limit = TD_GIB};
  TD_ASSERT(td_engine_create(&options, &compute.engine, &err) == TD_OK &&
            td_store_create((td_hook){0}, &compute.store, &err) == TD_OK);
  caller.tenant = td_directory_at(td_engine_directory(compute.engine), 0);
  td_session_terms terms = {.lease_ns = TD_DEFAULT_LEASE_NS};
  td_resident tensor = {.type = {TD_F32, {.rank = 2, .extents = {2, 3}}}};
  int fd = memfd_create("fuzz", MFD_ALLOW_SEALING);
  TD_ASSERT(
      td_session_open(compute.store, &caller, false, &terms, &err) == TD_OK &&
      td_engine_alloc(compute.engine, caller.tenant, TD_HOST_MEMORY, 24, &tensor.buffer, &err) ==
          TD_OK &&
      td_store_publish(compute.store, &caller, &(td_ref){1, "w"}, &tensor, 1, NULL, &err) == TD_OK);
  TD_ASSERT(!ftruncate(fd, 4096) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) &&
            td_region_add(compute.store, &caller, fd, &region, &err) == TD_OK);
  td_buffer_release(tensor.buffer);
  close(fd);
  return 0;
}

static td_status plan(td_request *request, td_error *err) {
  td_graph graph;
  td_plan_key key;
  td_plan planned;
  const td_element *scalars;
  TD_TRY(td_request_translate(request, err));
  TD_TRY(td_program_validate(&request->program, request->arena, &graph, err));
  TD_TRY(td_plan_key_make(&graph, request->arena, &key, err));
  TD_TRY(td_plan_build(&graph, request->arena, &planned, &scalars, err));
  /* No step may read past what a client gave. */
  for (size_t i = 0; i < planned.input_count; i++) {
    const td_operand *input = &request->program.inputs[i].operand;
    TD_ASSERT(planned.slot_bytes[i] <= (input->weak ? 0 : td_type_bytes(&input->type)));
  }
  td_text text = {0};
  td_plan_print(&planned, &text);
  td_text_free(&text);
  return TD_OK;
}

/* Lets an input call the region 1. Doing it again undoes it. */
static void swap_region_ids(const Tensord__V1__RunRequest *run) {
  for (size_t i = 0; i < run->n_inputs; i++) {
    const Tensord__V1__Operand *input = run->inputs[i];
    if (input->value_case == TENSORD__V1__OPERAND__VALUE_TENSOR && input->tensor->shared)
      input->tensor->shared->region ^= region ^ 1;
  }
}

static void serve(int method, const void *message, td_arena *arena) {
  td_error err;
  td_request request = {&compute, &caller, arena, message, .is_call = method == CALL};
  if (method == CALL) TD_ASSERT(td_call_as_run(message, arena, &request.run, &err) == TD_OK);
  if (method == STREAM) request.run = ((const Tensord__V1__StreamRequest *)message)->run;
  if (!request.run) return;
  swap_region_ids(request.run);
  td_status status = plan(&request, &err);
  swap_region_ids(request.run);
  td_request_release(&request);
  TD_ASSERT(status != TD_INTERNAL);
  for (const char *c = err.text; status != TD_OK && *c; c++) TD_ASSERT(*c >= ' ' && *c <= '~');
}

static void check(int method, td_span flat, const td_span *pieces, size_t piece_count,
                  td_arena *arena) {
  const ProtobufCMessageDescriptor *type = types[method];
  uint64_t id = td_wire_peek(&flat, 1, 1);
  TD_ASSERT(id == td_wire_peek(pieces, piece_count, 1));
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
  /* A field takes two bytes at least, so the peek has seen all those of a short message. */
  if (method == STREAM && flat.bytes <= 128)
    TD_ASSERT(id == ((const Tensord__V1__StreamRequest *)ours)->id);
  serve(method, scattered, arena);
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
  if (!size--) return 0;
  int method = *data++ % (int)TD_COUNTOF(types);
  td_arena arena;
  td_arena_init(&arena, NULL, 0, TD_GIB);
  /* Each piece has an allocation of its own, so that a read past its end is caught. */
  td_span *pieces = must(TD_ARENA_NEW(&arena, td_span, size));
  size_t count = 0;
  for (size_t at = 0; at < size; at += pieces[count++].bytes) {
    size_t bytes = TD_MIN(1 + (data[at] + size) % 13, size - at);
    pieces[count] = (td_span){memcpy(must(malloc(bytes)), data + at, bytes), bytes};
  }
  check(method, (td_span){data, size}, pieces, count, &arena);
  for (size_t i = 0; i < count; i++) free((void *)pieces[i].data);
  td_arena_free(&arena);
  return 0;
}
