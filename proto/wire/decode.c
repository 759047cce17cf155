#include "proto/wire/decode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/text.h"
#include "proto/wire/field.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { LARGEST_FIELD_NUMBER = (1 << 29) - 1, FIRST_CAPACITY = 4 };

typedef struct {
  td_reader reader;
  const td_wire_rules *rules;
  td_arena *arena;
  td_error *err;
  size_t small_bytes;
  int depth;
  bool has_maps;
} decoder;

/* The field being read, in the message being filled. */
typedef struct {
  ProtobufCMessage *message;
  const ProtobufCFieldDescriptor *field;
} place;

static const struct {
  uint8_t wire_type, size; /* size is of the struct's member. */
} types[] = {
    [PROTOBUF_C_TYPE_INT32] = {VARINT, 4},
    [PROTOBUF_C_TYPE_SINT32] = {VARINT, 4},
    [PROTOBUF_C_TYPE_SFIXED32] = {FIXED32, 4},
    [PROTOBUF_C_TYPE_INT64] = {VARINT, 8},
    [PROTOBUF_C_TYPE_SINT64] = {VARINT, 8},
    [PROTOBUF_C_TYPE_SFIXED64] = {FIXED64, 8},
    [PROTOBUF_C_TYPE_UINT32] = {VARINT, 4},
    [PROTOBUF_C_TYPE_FIXED32] = {FIXED32, 4},
    [PROTOBUF_C_TYPE_UINT64] = {VARINT, 8},
    [PROTOBUF_C_TYPE_FIXED64] = {FIXED64, 8},
    [PROTOBUF_C_TYPE_FLOAT] = {FIXED32, 4},
    [PROTOBUF_C_TYPE_DOUBLE] = {FIXED64, 8},
    [PROTOBUF_C_TYPE_BOOL] = {VARINT, sizeof(protobuf_c_boolean)},
    [PROTOBUF_C_TYPE_ENUM] = {VARINT, 4},
    [PROTOBUF_C_TYPE_STRING] = {DELIMITED, sizeof(char *)},
    [PROTOBUF_C_TYPE_BYTES] = {DELIMITED, sizeof(ProtobufCBinaryData)},
    [PROTOBUF_C_TYPE_MESSAGE] = {DELIMITED, sizeof(ProtobufCMessage *)},
};

static void *member(place at) { return (char *)at.message + at.field->offset; }
static void *quantifier(place at) { return (char *)at.message + at.field->quantifier_offset; }

static td_status malformed(decoder *d, place at, const char *problem) {
  return td_refuse(d->err, MALFORMED, "malformed message: %s.%s %s",
                   at.message->descriptor->short_name, at.field->name, problem);
}

static void explain_full(const td_arena *arena, td_error *err) {
  if (arena->starved)
    td_error_set(err, TD_REASON_OUT_OF_MEMORY, "out of memory while decoding the message");
  else
    td_error_set(err, TD_REASON_TOO_LARGE,
                 "the message has too many parts: decoding it takes more than the limit of %s",
                 td_format_size(arena->limit).text);
}

/* It has no branch, so that static analysis sees which code comes back. */
static td_status arena_full(decoder *d) {
  explain_full(d->arena, d->err);
  return TD_RESOURCE_EXHAUSTED;
}

/* Counts bytes that are not bulk, before any work is spent on them. */
static td_status charge(decoder *d, size_t bytes) {
  d->small_bytes += bytes;
  if (d->small_bytes <= d->rules->max_small_bytes) return TD_OK;
  return td_refuse(d->err, TOO_LARGE,
                   "apart from tensor data the message has at least %s, and the limit is %s; "
                   "send large tensors in the data field",
                   td_format_size(d->small_bytes).text,
                   td_format_size(d->rules->max_small_bytes).text);
}

/* The others are groups, or nothing. */
static bool is_supported(int wire_type) { return wire_type <= DELIMITED || wire_type == FIXED32; }

/* Reads a varint, a fixed number, or the length of a delimited field, whose bytes are all there. */
static bool read_head(td_reader *reader, int wire_type, uint64_t *out_value) {
  if (wire_type == VARINT) return td_reader_varint(reader, out_value);
  if (wire_type == DELIMITED)
    return td_reader_varint(reader, out_value) && *out_value <= reader->left;
  size_t bytes = wire_type == FIXED64 ? 8 : 4;
  if (bytes > reader->left) return false;
  *out_value = 0;
  td_reader_take(reader, out_value, bytes);
  return true;
}

/* Finds the member that takes the field's next value. */
static td_status next_slot(decoder *d, place at, void **out_slot) {
  size_t size = types[at.field->type].size;
  if (at.field->label != PROTOBUF_C_LABEL_REPEATED) {
    if (at.field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
      uint32_t *chosen = quantifier(at);
      if (*chosen != at.field->id) memset(member(at), 0, size);
      *chosen = at.field->id;
    }
    *out_slot = member(at);
    return TD_OK;
  }

  size_t *count = quantifier(at);
  char **items = member(at);
  if (*count >= d->rules->max_items)
    return td_refuse(d->err, TOO_LARGE, "%s.%s has more than the limit of %zu items",
                     at.message->descriptor->short_name, at.field->name, d->rules->max_items);
  /* The capacity is the next power of two, so it need not be stored. */
  if (!*count || (*count >= FIRST_CAPACITY && !(*count & (*count - 1)))) {
    char *grown = td_arena_alloc(d->arena, *count ? *count * 2 : FIRST_CAPACITY, size);
    if (!grown) return arena_full(d);
    if (*count) memcpy(grown, *items, *count * size);
    *items = grown;
  }
  *out_slot = *items + (*count)++ * size;
  return TD_OK;
}

static td_status store_number(decoder *d, place at, uint64_t value) {
  ProtobufCType type = at.field->type;
  if (type == PROTOBUF_C_TYPE_BOOL) value = value != 0;
  if (type == PROTOBUF_C_TYPE_SINT32) value = (uint32_t)value;
  if (type == PROTOBUF_C_TYPE_SINT32 || type == PROTOBUF_C_TYPE_SINT64)
    value = (value >> 1) ^ -(value & 1);
  void *slot;
  TD_TRY(next_slot(d, at, &slot));
  memcpy(slot, &value, types[type].size);
  return TD_OK;
}

static td_status read_packed(decoder *d, place at) {
  TD_TRY(charge(d, d->reader.left));
  while (d->reader.left) {
    uint64_t value;
    if (!read_head(&d->reader, types[at.field->type].wire_type, &value))
      return malformed(d, at, "has a number that is cut off or too long");
    TD_TRY(store_number(d, at, value));
  }
  return TD_OK;
}

static td_status read_string(decoder *d, place at, char **out_text) {
  size_t length = d->reader.left;
  TD_TRY(charge(d, length));
  char *text = td_arena_alloc(d->arena, length + 1, 1);
  if (!text) return arena_full(d);
  td_reader_take(&d->reader, text, length);
  if (strlen(text) != length) return malformed(d, at, "contains a NUL character");
  if (!td_is_utf8(text)) return malformed(d, at, "is not valid UTF-8");
  *out_text = text;
  return TD_OK;
}

static td_status locate_bytes(decoder *d, ProtobufCBinaryData *out_field) {
  td_reader *start = TD_ARENA_NEW(d->arena, td_reader, 1);
  if (!start) return arena_full(d);
  *start = d->reader;
  *out_field = (ProtobufCBinaryData){.len = start->left, .data = (uint8_t *)start};
  td_reader_take(&d->reader, NULL, start->left);
  return TD_OK;
}

const td_reader *td_wire_bytes(const ProtobufCBinaryData *field) {
  return (const td_reader *)field->data;
}

void td_wire_copy(const ProtobufCBinaryData *field, void *out) {
  td_wire_copy_part(field, 0, field->len, out);
}

void td_wire_copy_part(const ProtobufCBinaryData *field, size_t offset, size_t bytes, void *out) {
  if (!bytes) return;
  td_reader reader = *td_wire_bytes(field);
  td_reader_take(&reader, NULL, offset);
  td_reader_take(&reader, out, bytes);
}

/* protobuf-c's descriptors do not mark maps, so they are known by the form that protoc gives. */
static bool is_string_map(const ProtobufCFieldDescriptor *field) {
  if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->label != PROTOBUF_C_LABEL_REPEATED)
    return false;
  const ProtobufCMessageDescriptor *entry = field->descriptor;
  return entry->n_fields == 2 && entry->fields[0].type == PROTOBUF_C_TYPE_STRING &&
         !strcmp(entry->fields[0].name, "key") && !strcmp(entry->fields[1].name, "value");
}

static td_status read_message(decoder *d, const ProtobufCMessageDescriptor *descriptor,
                              ProtobufCMessage **slot);

/* The reader is confined to the field's contents, and they are all read. */
static td_status read_delimited(decoder *d, place at) {
  if (types[at.field->type].wire_type != DELIMITED) return read_packed(d, at);
  void *slot;
  TD_TRY(next_slot(d, at, &slot));
  if (at.field->type == PROTOBUF_C_TYPE_STRING) return read_string(d, at, slot);
  if (at.field->type == PROTOBUF_C_TYPE_BYTES) return locate_bytes(d, slot);
  d->has_maps |= is_string_map(at.field);
  return read_message(d, at.field->descriptor, slot);
}

/* Fields are mostly numbered from 1 with no gap, which spares the search. */
static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *descriptor,
                                                  unsigned number) {
  if (number <= descriptor->n_fields && descriptor->fields[number - 1].id == number)
    return &descriptor->fields[number - 1];
  return protobuf_c_message_descriptor_get_field(descriptor, number);
}

static td_status read_field(decoder *d, ProtobufCMessage *message) {
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  size_t left_before = d->reader.left;
  uint64_t tag = 0, value;
  bool has_tag = td_reader_varint(&d->reader, &tag);
  uint64_t number = tag >> 3;
  int wire_type = (int)(tag & 7);
  if (!has_tag || !number || number > LARGEST_FIELD_NUMBER || !is_supported(wire_type))
    return td_refuse(d->err, MALFORMED, "malformed message: %s has a field with an invalid tag",
                     descriptor->short_name);
  if (!read_head(&d->reader, wire_type, &value))
    return td_refuse(d->err, MALFORMED,
                     "malformed message: field %" PRIu64 " of %s is cut off or too long", number,
                     descriptor->short_name);
  TD_TRY(charge(d, left_before - d->reader.left));

  place at = {message, find_field(descriptor, (unsigned)number)};
  if (!at.field) {
    if (!d->rules->skip_unknown)
      return td_refuse(d->err, UNKNOWN_FIELD,
                       "%s has no field %" PRIu64 " in tensord " TD_VERSION
                       "; the client may be newer than the daemon",
                       descriptor->name, number);
    if (wire_type == DELIMITED) td_reader_take(&d->reader, NULL, value);
    return TD_OK;
  }

  bool may_be_packed = at.field->label == PROTOBUF_C_LABEL_REPEATED && wire_type == DELIMITED;
  if (wire_type != types[at.field->type].wire_type && !may_be_packed)
    return malformed(d, at, "has the wrong wire type");
  if (wire_type != DELIMITED) return store_number(d, at, value);

  size_t after = d->reader.left - value;
  d->reader.left = value;
  TD_TRY(read_delimited(d, at));
  d->reader.left = after;
  return TD_OK;
}

/* Reading on into a message that is already there is exactly protobuf's merge. */
static td_status read_message(decoder *d, const ProtobufCMessageDescriptor *descriptor,
                              ProtobufCMessage **slot) {
  if (++d->depth > TD_WIRE_MAX_DEPTH)
    return td_refuse(d->err, TOO_LARGE, "messages are nested deeper than the limit of %d",
                     TD_WIRE_MAX_DEPTH);
  if (!*slot) {
    *slot = td_arena_alloc(d->arena, 1, descriptor->sizeof_message);
    if (!*slot) return arena_full(d);
    protobuf_c_message_init(descriptor, *slot);
  }
  while (d->reader.left) TD_TRY(read_field(d, *slot));
  d->depth--;
  return TD_OK;
}

static int compare_keys(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static td_status check_keys(decoder *d, place at, ProtobufCMessage *const *entries, size_t count) {
  const char **keys = TD_ARENA_NEW(d->arena, const char *, count);
  if (!keys) return arena_full(d);
  for (size_t i = 0; i < count; i++)
    keys[i] = *(const char **)member((place){entries[i], entries[i]->descriptor->fields});
  qsort(keys, count, sizeof *keys, compare_keys);
  for (size_t i = 1; i < count; i++)
    if (!strcmp(keys[i - 1], keys[i]))
      return td_refuse(d->err, MALFORMED, "malformed message: %s.%s has the key %s twice",
                       at.message->descriptor->short_name, at.field->name, td_quote(keys[i]).text);
  return TD_OK;
}

/* A pass of its own, because a map is complete only after the last merge. */
static td_status check_maps(decoder *d, ProtobufCMessage *message) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    place at = {message, &message->descriptor->fields[i]};
    if (at.field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    size_t count;
    ProtobufCMessage *const *children = td_wire_field_values(message, at.field, &count);
    if (count > 1 && is_string_map(at.field)) TD_TRY(check_keys(d, at, children, count));
    for (size_t k = 0; k < count; k++)
      if (children[k]) TD_TRY(check_maps(d, children[k]));
  }
  return TD_OK;
}

td_status td_wire_decode(const ProtobufCMessageDescriptor *descriptor, const td_span *spans,
                         size_t span_count, const td_wire_rules *rules, td_arena *arena,
                         ProtobufCMessage **out_message, td_error *err) {
  decoder d = {td_reader_open(spans, span_count), rules, arena, err, 0, 0, false};
  *out_message = NULL;
  TD_TRY(read_message(&d, descriptor, out_message));
  return d.has_maps ? check_maps(&d, *out_message) : TD_OK;
}

uint64_t td_wire_peek(const td_span *spans, size_t span_count, uint32_t field) {
  enum { MOST_FIELDS = 64 };
  td_reader reader = td_reader_open(spans, span_count);
  uint64_t found = 0, tag, value;
  for (int i = 0; i < MOST_FIELDS && td_reader_varint(&reader, &tag); i++) {
    int wire_type = (int)(tag & 7);
    if (!is_supported(wire_type) || !read_head(&reader, wire_type, &value)) break;
    if (wire_type == DELIMITED) td_reader_take(&reader, NULL, value);
    if (wire_type == VARINT && tag >> 3 == field) found = value;
  }
  return found;
}
