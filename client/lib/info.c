/* A tensord_info is a protobuf-c message, read through its descriptor. The outermost one is a copy
 * that sits behind a pointer to the reply that owns it all. */
#include "client/lib/info.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "client/lib/error.h"
#include "proto/wire/field.h"

typedef struct {
  tensord_reply *reply;
  _Alignas(16) char message[];
} outermost;

tensord_error *td_info_wrap(tensord_reply *reply, const ProtobufCMessage *message,
                            tensord_info **out_info) {
  size_t bytes = message->descriptor->sizeof_message;
  outermost *outer = out_info ? td_arena_alloc(&reply->arena, 1, sizeof *outer + bytes) : NULL;
  if (!outer) {
    tensord_reply_free(reply);
    return out_info ? td_memory_error(bytes) : NULL;
  }
  outer->reply = reply;
  *out_info = memcpy(outer->message, message, bytes);
  return NULL;
}

void tensord_info_free(tensord_info *info) {
  if (info) tensord_reply_free(TD_CONTAINER_OF(info, outermost, message)->reply);
}

typedef struct {
  ProtobufCType type;
  const void *descriptor; /* Of an enum or a message. */
  const void *items;
  size_t count;
} field_values;

static field_values find(const tensord_info *info, const char *name) {
  const ProtobufCMessage *message = (const ProtobufCMessage *)info;
  const ProtobufCFieldDescriptor *field =
      info ? protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name) : NULL;
  field_values values = {0};
  if (!field) return values;
  values.type = field->type;
  values.descriptor = field->descriptor;
  values.items = td_wire_field_values(message, field, &values.count);
  if (field->type == PROTOBUF_C_TYPE_MESSAGE && values.count && !*(void *const *)values.items)
    values.count = 0;
  return values;
}

/* The field's array, if it has that type and reaches the index. */
static const void *items(const tensord_info *info, const char *name, ProtobufCType type,
                         size_t index) {
  field_values values = find(info, name);
  return values.type == type && index < values.count ? values.items : NULL;
}

size_t tensord_info_count(const tensord_info *info, const char *field) {
  return find(info, field).count;
}

const tensord_info *tensord_info_child(const tensord_info *info, const char *field, size_t index) {
  const tensord_info *const *children = items(info, field, PROTOBUF_C_TYPE_MESSAGE, index);
  return children ? children[index] : NULL;
}

const char *tensord_info_string(const tensord_info *info, const char *field, size_t index) {
  const char *const *strings = items(info, field, PROTOBUF_C_TYPE_STRING, index);
  const int *codes = items(info, field, PROTOBUF_C_TYPE_ENUM, index);
  if (!codes) return strings ? strings[index] : NULL;
  const ProtobufCEnumValue *value =
      protobuf_c_enum_descriptor_get_value(find(info, field).descriptor, codes[index]);
  return value ? value->name : "";
}

bool tensord_info_bool(const tensord_info *info, const char *field, size_t index) {
  const protobuf_c_boolean *flags = items(info, field, PROTOBUF_C_TYPE_BOOL, index);
  return flags && flags[index];
}

int64_t tensord_info_int(const tensord_info *info, const char *field, size_t index) {
  const int64_t *wide = items(info, field, PROTOBUF_C_TYPE_INT64, index);
  const int32_t *narrow = items(info, field, PROTOBUF_C_TYPE_INT32, index);
  return wide ? wide[index] : narrow ? narrow[index] : 0;
}

uint64_t tensord_info_uint(const tensord_info *info, const char *field, size_t index) {
  const uint64_t *wide = items(info, field, PROTOBUF_C_TYPE_UINT64, index);
  const uint32_t *narrow = items(info, field, PROTOBUF_C_TYPE_UINT32, index);
  return wide ? wide[index] : narrow ? narrow[index] : 0;
}

double tensord_info_float(const tensord_info *info, const char *field, size_t index) {
  const double *numbers = items(info, field, PROTOBUF_C_TYPE_DOUBLE, index);
  return numbers ? numbers[index] : 0;
}

static json_t *message_json(const tensord_info *info);

static json_t *value_json(const tensord_info *info, const ProtobufCFieldDescriptor *field,
                          size_t index) {
  const char *name = field->name;
  switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE: return message_json(tensord_info_child(info, name, index));
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_STRING: return json_string(tensord_info_string(info, name, index));
    case PROTOBUF_C_TYPE_BOOL: return json_boolean(tensord_info_bool(info, name, index));
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_INT64: return json_integer(tensord_info_int(info, name, index));
    case PROTOBUF_C_TYPE_DOUBLE: {
      double number = tensord_info_float(info, name, index);
      return isfinite(number) ? json_real(number) : json_null();
    }
    default: {
      TD_ASSERT(field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_UINT64);
      uint64_t number = tensord_info_uint(info, name, index);
      return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
    }
  }
}

static json_t *field_json(const tensord_info *info, const ProtobufCFieldDescriptor *field) {
  size_t count = tensord_info_count(info, field->name);
  if (field->label != PROTOBUF_C_LABEL_REPEATED)
    return count ? value_json(info, field, 0) : json_null();
  json_t *array = json_array();
  for (size_t i = 0; i < count; i++) {
    if (json_array_append_new(array, value_json(info, field, i)) == 0) continue;
    json_decref(array);
    return NULL;
  }
  return array;
}

static json_t *message_json(const tensord_info *info) {
  if (!info) return json_null();
  const ProtobufCMessageDescriptor *descriptor = ((const ProtobufCMessage *)info)->descriptor;
  json_t *object = json_object();
  for (unsigned i = 0; i < descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
    if (json_object_set_new(object, field->name, field_json(info, field)) == 0) continue;
    json_decref(object);
    return NULL;
  }
  return object;
}

char *tensord_info_json(const tensord_info *info) {
  json_t *tree = message_json(info);
  char *text = json_dumps(tree, JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
  json_decref(tree);
  return text;
}
