#include "server/inference/contents.h"

#include <string.h>

#include "inference/v2/inference.pb-c.h"
#include "proto/wire/decode.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

/* 0 for a dtype that has no field. */
static const uint8_t field_of[TD_DTYPE_COUNT] = {
    [TD_BOOL] = 1, [TD_I8] = 2,  [TD_I16] = 2, [TD_I32] = 2, [TD_I64] = 3, [TD_U8] = 4,
    [TD_U16] = 4,  [TD_U32] = 4, [TD_U64] = 5, [TD_F32] = 6, [TD_F64] = 7,
};

typedef struct {
  td_dtype dtype;
  char *data;
  size_t room, count; /* Elements past room are only counted. */
  td_error *err;
} filler;

static td_status malformed(td_error *err) {
  return td_refuse(err, MALFORMED, "malformed message: contents is cut off or has a wrong type");
}

static const char *field_name(uint64_t number) {
  const ProtobufCMessageDescriptor *type = &inference__infer_tensor_contents__descriptor;
  return number && number <= type->n_fields ? type->fields[number - 1].name : NULL;
}

static td_status store_integer(filler *f, uint64_t bits) {
  td_kind kind = td_dtype_kind(f->dtype);
  if (kind == TD_KIND_BOOL) bits = bits != 0;
  size_t size = td_dtype_size(f->dtype), unused = 64 - 8 * size;
  uint64_t kept = kind == TD_KIND_SIGNED ? (uint64_t)((int64_t)(bits << unused) >> unused)
                                         : bits << unused >> unused;
  if (kept != bits)
    return td_fail(f->err, TD_INVALID_ARGUMENT, "element %zu: %s is out of range for %s", f->count,
                   td_format_scalar((td_scalar){kind, .u = bits}).text,
                   td_dtypes[f->dtype].protocol_name);
  if (f->count < f->room) memcpy(f->data + f->count * size, &bits, size);
  f->count++;
  return TD_OK;
}

/* The reader is confined to the elements. */
static td_status read_elements(filler *f, td_reader *reader) {
  if (td_is_float(f->dtype)) {
    size_t size = td_dtype_size(f->dtype), count = reader->left / size;
    if (reader->left % size) return malformed(f->err);
    bool fits = f->count + count <= f->room;
    td_reader_take(reader, fits ? f->data + f->count * size : NULL, reader->left);
    f->count += count;
  }
  while (reader->left) {
    uint64_t bits;
    if (!td_reader_varint(reader, &bits)) return malformed(f->err);
    TD_TRY(store_integer(f, bits));
  }
  return TD_OK;
}

/* Leaves the reader at the field's value. */
static bool measure_value(td_reader *reader, int wire_type, uint64_t *out_bytes) {
  td_reader ahead = *reader;
  uint64_t value;
  *out_bytes = wire_type == FIXED64 ? 8 : 4;
  if (wire_type == VARINT) {
    if (!td_reader_varint(&ahead, &value)) return false;
    *out_bytes = reader->left - ahead.left;
  } else if (wire_type == DELIMITED) {
    if (!td_reader_varint(reader, out_bytes)) return false;
  } else if (wire_type != FIXED64 && wire_type != FIXED32) {
    return false;
  }
  return *out_bytes <= reader->left;
}

static td_status read_part(filler *f, td_reader reader) {
  int plain = f->dtype == TD_F32 ? FIXED32 : f->dtype == TD_F64 ? FIXED64 : VARINT;
  while (reader.left) {
    uint64_t tag, bytes;
    if (!td_reader_varint(&reader, &tag) || !measure_value(&reader, (int)(tag & 7), &bytes))
      return malformed(f->err);
    td_reader value = reader;
    value.left = bytes;
    td_reader_take(&reader, NULL, bytes);
    const char *name = field_name(tag >> 3), *wanted = field_name(field_of[f->dtype]);
    if (!name) continue;
    if (name != wanted)
      return td_fail(f->err, TD_INVALID_ARGUMENT, "%s goes in %s, and not in %s",
                     td_dtypes[f->dtype].protocol_name, wanted ? wanted : "raw_input_contents",
                     name);
    if ((int)(tag & 7) != plain && (tag & 7) != DELIMITED) return malformed(f->err);
    TD_TRY(read_elements(f, &value));
  }
  return TD_OK;
}

td_status td_contents_read(const ProtobufCBinaryData *parts, size_t part_count, const td_type *type,
                           td_arena *arena, const void **out_data, td_error *err) {
  size_t bytes = 0, count = (size_t)td_shape_count(&type->shape);
  for (size_t i = 0; i < part_count; i++) bytes += parts[i].len;
  /* An element takes a byte at least, so a shape that the data cannot fill gets no memory. */
  filler f = {type->dtype, .room = count <= bytes ? count : 0, .err = err};
  *out_data = f.data = td_arena_alloc(arena, f.room, td_dtype_size(type->dtype));
  if (!f.data) return td_out_of_memory(err, td_type_bytes(type));
  for (size_t i = 0; i < part_count; i++) TD_TRY(read_part(&f, *td_wire_bytes(&parts[i])));
  return td_infer_check_count(type, f.count, err);
}
