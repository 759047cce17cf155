/* Looking into a protobuf-c struct by its descriptor. */
#ifndef TD_WIRE_FIELD_H
#define TD_WIRE_FIELD_H

#include <protobuf-c/protobuf-c.h>

/* The array of a repeated field, or else the member itself as an array of one: of none, if its
 * oneof holds something else. An absent message is a NULL item. */
static inline const void *td_wire_field_values(const ProtobufCMessage *message,
                                               const ProtobufCFieldDescriptor *field,
                                               size_t *out_count) {
  const void *member = (const char *)message + field->offset;
  const void *quantifier = (const char *)message + field->quantifier_offset;
  if (field->label == PROTOBUF_C_LABEL_REPEATED) {
    *out_count = *(const size_t *)quantifier;
    return *(const void *const *)member;
  }
  *out_count =
      !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32_t *)quantifier == field->id;
  return member;
}

#endif
