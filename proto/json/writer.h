/* Appends JSON to a text. */
#ifndef TD_JSON_WRITER_H
#define TD_JSON_WRITER_H

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "kernels/base/dtype.h"
#include "kernels/base/text.h"

/* As it is, for punctuation and keys. */
static inline void td_json_put(td_text *out, const char *text) {
  td_text_append(out, text, strlen(text));
}

/* A byte that is not UTF-8 becomes U+FFFD. Angle brackets are escaped, so it cannot pass for HTML.
 */
void td_json_put_string(td_text *out, const char *text);

/* With commas between them, and no brackets. */
void td_json_put_elements(td_text *out, td_dtype dtype, const void *elements, size_t count);

/* Fields keep their names, enums are names, maps are objects, and 64-bit integers are numbers. A
 * message that is not set is left out. It may have no oneof, bytes or floats. */
void td_json_put_message(td_text *out, const ProtobufCMessage *message);

/* The value of one field. */
void td_json_put_field(td_text *out, const ProtobufCMessage *message, const char *name);

#endif
