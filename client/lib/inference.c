#include "client/lib/inference.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/reply.h"
#include "kernels/base/shape.h"
#include "proto/wire/decode.h"

const char *td_datatype_of(const char *dtype) {
  td_error err;
  td_dtype known;
  return td_dtype_parse(dtype, &known, &err) == TD_OK ? td_dtypes[known].protocol_name : dtype;
}

td_status td_inference_as_call(const Inference__ModelInferResponse *response, td_arena *arena,
                               ProtobufCMessage **out_message, td_error *err) {
  size_t count = response->n_outputs, raw_count = response->n_raw_output_contents;
  if (raw_count && raw_count != count)
    return td_refuse(err, MALFORMED, "it has %zu outputs, and the contents of %zu", count,
                     raw_count);
  Tensord__V1__CallReply *reply = TD_ARENA_NEW(arena, Tensord__V1__CallReply, 1);
  Tensord__V1__Tensor **list = TD_ARENA_NEW(arena, Tensord__V1__Tensor *, count);
  Tensord__V1__Tensor *tensors = TD_ARENA_NEW(arena, Tensord__V1__Tensor, count);
  if (!reply || !list || !tensors) return td_out_of_memory(err, count * sizeof *tensors);
  tensord__v1__call_reply__init(reply);
  reply->outputs = list;
  reply->n_outputs = count;
  for (size_t i = 0; i < count; i++) {
    const Inference__ModelInferResponse__InferOutputTensor *output = response->outputs[i];
    td_dtype dtype;
    bool known = td_dtype_parse(output->datatype, &dtype, err) == TD_OK;
    tensord__v1__tensor__init(list[i] = &tensors[i]);
    tensors[i].dtype = known ? (char *)td_dtype_name(dtype) : output->datatype;
    tensors[i].shape = output->shape;
    tensors[i].n_shape = output->n_shape;
    if (raw_count) tensors[i].data = response->raw_output_contents[i];
  }
  *out_message = &reply->base;
  return TD_OK;
}

typedef struct {
  const void *items;
  size_t count, item_bytes;
} typed_list;

#define LIST_OF(contents, field) \
  (typed_list) { (contents)->field, (contents)->n_##field, sizeof *(contents)->field }

static typed_list list_for(const Inference__InferTensorContents *contents, td_dtype dtype) {
  switch (dtype) {
    case TD_BOOL: return LIST_OF(contents, bool_contents);
    case TD_I64: return LIST_OF(contents, int64_contents);
    case TD_U64: return LIST_OF(contents, uint64_contents);
    case TD_F32: return LIST_OF(contents, fp32_contents);
    case TD_F64: return LIST_OF(contents, fp64_contents);
    default:
      if (td_is_floating(dtype)) return (typed_list){0};
      return td_dtype_kind(dtype) == TD_KIND_SIGNED ? LIST_OF(contents, int_contents)
                                                    : LIST_OF(contents, uint_contents);
  }
}

static td_status allocate(size_t bytes, void **out_data, size_t *out_bytes, td_error *err) {
  *out_data = aligned_alloc(TD_DATA_ALIGNMENT, td_align_up(bytes + 1, TD_DATA_ALIGNMENT));
  *out_bytes = bytes;
  return *out_data ? TD_OK : td_out_of_memory(err, bytes);
}

/* In the raw form, each string follows its length. */
static td_status unpack_strings(const Inference__InferTensorContents *contents, void **out_data,
                                size_t *out_bytes, td_error *err) {
  size_t bytes = 0;
  for (size_t i = 0; i < contents->n_bytes_contents; i++)
    bytes += sizeof(uint32_t) + contents->bytes_contents[i].len;
  TD_TRY(allocate(bytes, out_data, out_bytes, err));
  char *next = *out_data;
  for (size_t i = 0; i < contents->n_bytes_contents; i++) {
    uint32_t length = (uint32_t)contents->bytes_contents[i].len;
    next = mempcpy(next, &length, sizeof length);
    td_wire_copy(&contents->bytes_contents[i], next);
    next += length;
  }
  return TD_OK;
}

td_status td_inference_unpack(const Inference__ModelInferResponse__InferOutputTensor *output,
                              void **out_data, size_t *out_bytes, td_error *err) {
  static const Inference__InferTensorContents none = INFERENCE__INFER_TENSOR_CONTENTS__INIT;
  const Inference__InferTensorContents *contents = output->contents ? output->contents : &none;
  td_type type;
  if (td_dtype_parse(output->datatype, &type.dtype, err) != TD_OK)
    return unpack_strings(contents, out_data, out_bytes, err);
  TD_TRY(td_type_make(type.dtype, output->shape, output->n_shape, &type, err));
  typed_list list = list_for(contents, type.dtype);
  if (list.count != (size_t)td_shape_count(&type.shape))
    return td_refuse(err, MALFORMED, "%s came with %zu elements", td_format_type(&type).text,
                     list.count);
  size_t size = td_dtype_size(type.dtype);
  TD_TRY(allocate(list.count * size, out_data, out_bytes, err));
  /* A narrow integer is the first bytes of its little-endian item. */
  for (size_t i = 0; i < list.count; i++)
    memcpy((char *)*out_data + i * size, (const char *)list.items + i * list.item_bytes, size);
  return TD_OK;
}
