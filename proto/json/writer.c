#include "proto/json/writer.h"

#include "kernels/base/utf8.h"
#include "proto/json/decimal.h"
#include "proto/wire/field.h"

void td_json_put_string(td_text *out, const char *text) {
  td_json_put(out, "\"");
  const char *plain = text;
  for (size_t length; *text; text += length) {
    uint32_t code;
    length = td_utf8_decode(text, &code);
    bool is_mark = code == '"' || code == '\\';
    if (length && code >= ' ' && !is_mark && code != '<' && code != '>') continue;
    td_text_append(out, plain, (size_t)(text - plain));
    td_text_printf(out, length && is_mark ? "\\%c" : "\\u%04x", length ? code : 0xfffd);
    length = 1;
    plain = text + 1;
  }
  td_text_append(out, plain, (size_t)(text - plain));
  td_json_put(out, "\"");
}

void td_json_put_elements(td_text *out, td_dtype dtype, const void *elements, size_t count) {
  char batch[4096], *at = batch;
  for (size_t i = 0; i < count; i++) {
    if (i) *at++ = ',';
    at = td_decimal_print(dtype, (const char *)elements + i * td_dtype_size(dtype), at);
    if (i + 1 < count && batch + sizeof batch - at > TD_DECIMAL_MAX_PRINTED) continue;
    td_text_append(out, batch, (size_t)(at - batch));
    at = batch;
  }
}

static td_dtype dtype_of(ProtobufCType type) {
  switch (type) {
    case PROTOBUF_C_TYPE_INT32: return TD_I32;
    case PROTOBUF_C_TYPE_INT64: return TD_I64;
    default: TD_ASSERT(type == PROTOBUF_C_TYPE_UINT64); return TD_U64;
  }
}

static void put_value(td_text *out, const ProtobufCFieldDescriptor *field, const void *values,
                      size_t i) {
  if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
    td_json_put_message(out, ((const ProtobufCMessage *const *)values)[i]);
  } else if (field->type == PROTOBUF_C_TYPE_STRING) {
    td_json_put_string(out, ((const char *const *)values)[i]);
  } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
    td_json_put(out, ((const protobuf_c_boolean *)values)[i] ? "true" : "false");
  } else if (field->type == PROTOBUF_C_TYPE_ENUM) {
    int number = ((const int *)values)[i];
    td_json_put_string(out, protobuf_c_enum_descriptor_get_value(field->descriptor, number)->name);
  } else {
    td_dtype dtype = dtype_of(field->type);
    td_json_put_elements(out, dtype, (const char *)values + i * td_dtype_size(dtype), 1);
  }
}

static bool is_map(const ProtobufCFieldDescriptor *field) {
  const ProtobufCMessageDescriptor *entry = field->descriptor;
  return field->type == PROTOBUF_C_TYPE_MESSAGE && entry->n_fields == 2 &&
         !strcmp(entry->fields[0].name, "key");
}

static void put_entry(td_text *out, const ProtobufCMessage *entry) {
  td_json_put_field(out, entry, "key");
  td_json_put(out, ":");
  td_json_put_field(out, entry, "value");
}

void td_json_put_field(td_text *out, const ProtobufCMessage *message, const char *name) {
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
  size_t count;
  const void *values = td_wire_field_values(message, field, &count);
  bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED, map = is_map(field);
  if (repeated) td_json_put(out, map ? "{" : "[");
  for (size_t i = 0; i < count; i++) {
    if (i) td_json_put(out, ",");
    if (map)
      put_entry(out, ((const ProtobufCMessage *const *)values)[i]);
    else
      put_value(out, field, values, i);
  }
  if (repeated) td_json_put(out, map ? "}" : "]");
}

static bool is_unset(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  size_t count;
  return field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED &&
         !*(const void *const *)td_wire_field_values(message, field, &count);
}

void td_json_put_message(td_text *out, const ProtobufCMessage *message) {
  td_json_put(out, "{");
  for (unsigned i = 0, written = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (is_unset(message, field)) continue;
    td_text_printf(out, "%s\"%s\":", written++ ? "," : "", field->name);
    td_json_put_field(out, message, field->name);
  }
  td_json_put(out, "}");
}
