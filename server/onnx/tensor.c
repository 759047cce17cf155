/* Reads a TensorProto, whose elements are raw, in typed fields or in another file. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/text.h"
#include "server/onnx/reader.h"

enum { DIMS = 1, DATA_TYPE, SEGMENT, FLOAT_DATA, INT32_DATA, INT64_DATA = 7, NAME, RAW_DATA };
enum { DOUBLE_DATA = 10, UINT64_DATA, EXTERNAL_DATA = 13, DATA_LOCATION };

/* By ONNX's number. Those that we lack have no field. */
static const struct {
  const char *name;
  td_dtype dtype;
  unsigned field;
} data_types[] = {
    [1] = {"float", TD_F32, FLOAT_DATA},
    {"uint8", TD_U8, INT32_DATA},
    {"int8", TD_I8, INT32_DATA},
    {"uint16", TD_U16, INT32_DATA},
    {"int16", TD_I16, INT32_DATA},
    {"int32", TD_I32, INT32_DATA},
    {"int64", TD_I64, INT64_DATA},
    {.name = "string"},
    {"bool", TD_BOOL, INT32_DATA},
    {"float16", TD_F16, INT32_DATA},
    {"double", TD_F64, DOUBLE_DATA},
    {"uint32", TD_U32, UINT64_DATA},
    {"uint64", TD_U64, UINT64_DATA},
    {.name = "complex64"},
    {.name = "complex128"},
    {"bfloat16", TD_BF16, INT32_DATA},
    {.name = "float8e4m3fn"},
    {.name = "float8e4m3fnuz"},
    {.name = "float8e5m2"},
    {.name = "float8e5m2fnuz"},
    {.name = "uint4"},
    {.name = "int4"},
    {.name = "float4e2m1"},
    {.name = "float8e8m0"},
    {.name = "uint2"},
    {.name = "int2"},
    {.name = "float6e2m3"},
    {.name = "float6e3m2"},
};

td_status td_onnx_dtype(int64_t data_type, td_dtype *out_dtype, td_error *err) {
  if (data_type <= 0) return td_fail(err, TD_INVALID_ARGUMENT, "no data type is given");
  if ((size_t)data_type >= TD_COUNTOF(data_types))
    return td_fail(err, TD_UNIMPLEMENTED, "data type %" PRId64 " is not supported", data_type);
  if (!data_types[data_type].field)
    return td_fail(err, TD_UNIMPLEMENTED, "data type %s is not supported",
                   data_types[data_type].name);
  *out_dtype = data_types[data_type].dtype;
  return TD_OK;
}

/* All but the elements. */
typedef struct {
  const char *name;
  int64_t data_type, extents[TD_MAX_RANK];
  size_t rank;
  bool segmented, has_raw, external;
  td_range raw;
  const char *location, *offset, *length;
} header;

static void read_entry(td_onnx_reader *reader, td_range message, header *head) {
  const char *key = "", *value = "";
  for (td_field field; td_next_field(reader, &message, &field);) {
    if (field.number == 1) key = td_field_text(reader, &field);
    if (field.number == 2) value = td_field_text(reader, &field);
  }
  if (!strcmp(key, "location")) head->location = value;
  if (!strcmp(key, "offset")) head->offset = value;
  if (!strcmp(key, "length")) head->length = value;
}

static header read_header(td_onnx_reader *reader, td_range message) {
  header head = {.name = "", .location = ""};
  for (td_field field; td_next_field(reader, &message, &field);) {
    switch (field.number) {
      case DIMS:
        for (uint64_t bits; td_next_number(reader, &field, TD_WIRE_VARINT, &bits); head.rank++)
          if (head.rank < TD_MAX_RANK) head.extents[head.rank] = (int64_t)bits;
        break;
      case DATA_TYPE:
        head.data_type = (int64_t)td_field_number(reader, &field, TD_WIRE_VARINT);
        break;
      case SEGMENT: head.segmented = true; break;
      case NAME: head.name = td_field_text(reader, &field); break;
      case RAW_DATA:
        head.has_raw = true;
        head.raw = td_field_range(reader, &field);
        break;
      case EXTERNAL_DATA: read_entry(reader, td_field_range(reader, &field), &head); break;
      case DATA_LOCATION: head.external = td_field_number(reader, &field, TD_WIRE_VARINT); break;
      default: break;
    }
  }
  return head;
}

/* Counts the elements in typed fields, and copies the first room of them. */
static size_t read_typed(td_onnx_reader *reader, td_range message, int64_t data_type, char *out,
                         size_t room) {
  unsigned number = data_types[data_type].field;
  td_dtype dtype = data_types[data_type].dtype;
  td_wire_form form = number == FLOAT_DATA    ? TD_WIRE_FIXED32
                      : number == DOUBLE_DATA ? TD_WIRE_FIXED64
                                              : TD_WIRE_VARINT;
  size_t count = 0, size = td_dtype_size(dtype);
  for (td_field field; td_next_field(reader, &message, &field);) {
    if (field.number != number) continue;
    for (uint64_t bits; td_next_number(reader, &field, form, &bits); count++) {
      if (dtype == TD_BOOL) bits = bits != 0;
      if (count < room) memcpy(out + count * size, &bits, size);
    }
  }
  return count;
}

static td_status read_decimal(const char *what, const char *text, uint64_t *out, td_error *err) {
  if (!text) return TD_OK;
  errno = 0;
  *out = strtoull(text, NULL, 10);
  if (text[0] && !text[strspn(text, "0123456789")] && !errno) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "the %s %s is not a count of bytes", what,
                 td_quote(text).text);
}

static td_status wrong_size(const td_type *type, uint64_t bytes, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "%s takes %zu bytes, and %" PRIu64 " are given",
                 td_format_type(type).text, td_type_bytes(type), bytes);
}

static td_status read_external(td_onnx_reader *reader, const header *head, const td_type *type,
                               td_onnx_tensor **out_tensor, td_error *err) {
  uint64_t bytes = td_type_bytes(type), offset = 0, length = bytes, size;
  TD_TRY(read_decimal("offset", head->offset, &offset, err));
  TD_TRY(read_decimal("length", head->length, &length, err));
  if (length != bytes) return wrong_size(type, length, err);
  int fd;
  TD_TRY(td_open_external(reader, head->location, &fd, &size, err));
  td_status status = TD_OK;
  if (offset > size || bytes > size - offset)
    status = td_fail(err, TD_INVALID_ARGUMENT,
                     "the file is truncated: it has %" PRIu64 " bytes, and %" PRIu64
                     " are wanted from byte %" PRIu64,
                     size, bytes, offset);
  if (status == TD_OK) status = td_onnx_tensor_new(reader->model, type, bytes, out_tensor, err);
  if (status == TD_OK && bytes)
    status = td_read_fully(fd, offset, (*out_tensor)->buffer->data, bytes, err);
  close(fd);
  return status;
}

/* Nothing is allocated until the file is known to hold the elements. */
static td_status read_elements(td_onnx_reader *reader, td_range message, const header *head,
                               td_onnx_tensor **out_tensor, td_error *err) {
  td_dtype dtype;
  td_type type;
  TD_TRY(td_onnx_dtype(head->data_type, &dtype, err));
  if (head->segmented) return td_fail(err, TD_UNIMPLEMENTED, "segments are not supported");
  TD_TRY(td_type_make(dtype, head->extents, head->rank, &type, err));
  if (head->external) {
    td_status status = read_external(reader, head, &type, out_tensor, err);
    if (status != TD_OK) td_error_prefix(err, "external data %s", td_quote(head->location).text);
    return status;
  }
  size_t bytes = td_type_bytes(&type), size = td_dtype_size(dtype);
  uint64_t given = head->has_raw ? head->raw.end - head->raw.at
                                 : read_typed(reader, message, head->data_type, NULL, 0) * size;
  TD_TRY(reader->status);
  if (given != bytes) return wrong_size(&type, given, err);
  TD_TRY(td_onnx_tensor_new(reader->model, &type, bytes, out_tensor, err));
  if (!bytes) return TD_OK;
  char *data = (*out_tensor)->buffer->data;
  if (head->has_raw)
    td_read_range(reader, head->raw, data);
  else if (read_typed(reader, message, head->data_type, data, bytes / size) != bytes / size)
    td_onnx_refuse(reader, "the file changed while it was read");
  return reader->status;
}

td_onnx_tensor *td_read_tensor(td_onnx_reader *reader, td_range message) {
  header head = read_header(reader, message);
  if (reader->status != TD_OK) return NULL;
  td_onnx_tensor *tensor = NULL;
  td_status status = read_elements(reader, message, &head, &tensor, reader->err);
  if (status != TD_OK) td_error_prefix(reader->err, "tensor %s", td_quote(head.name).text);
  if (status == TD_UNIMPLEMENTED) {
    td_onnx_lacks(reader, "%s", reader->err->text);
    status =
        td_onnx_tensor_new(reader->model, &(td_type){.shape.rank = 1}, 0, &tensor, reader->err);
  }
  reader->status = status;
  if (status != TD_OK || !tensor) return NULL;
  tensor->name = head.name;
  return tensor;
}
