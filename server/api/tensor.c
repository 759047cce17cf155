#include "server/api/tensor.h"

#include <math.h>
#include <string.h>

#include "kernels/base/text.h"
#include "proto/wire/decode.h"

enum { LONGEST_VARINT = 10 };

static td_scalar value_at(const Tensord__V1__Tensor *tensor, size_t i) {
  if (tensor->n_values) return td_scalar_float(tensor->values[i]);
  if (tensor->n_int_values) return td_scalar_int(tensor->int_values[i]);
  return td_scalar_uint(tensor->uint_values[i]);
}

/* From 2^53 on several integers share a double, so the one that was typed may already be lost. */
static td_status fit_value(td_scalar value, td_dtype dtype, td_element *out_element,
                           td_error *err) {
  TD_TRY(td_scalar_fit(value, dtype, out_element, err));
  if (value.kind != TD_KIND_FLOAT || td_is_float(dtype) || fabs(value.f) < 0x1p53) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "%s may have been rounded, since values holds doubles; put integers this large in "
                 "int_values or uint_values",
                 td_format_scalar(value).text);
}

static td_status convert_values(const Tensord__V1__Tensor *tensor, td_dtype dtype, size_t count,
                                char *out, td_error *err) {
  for (size_t i = 0; i < count; i++) {
    td_element element;
    td_status status = fit_value(value_at(tensor, i), dtype, &element, err);
    if (status != TD_OK) {
      td_error_prefix(err, "element %zu", i);
      return status;
    }
    memcpy(out + i * td_dtype_size(dtype), element.bytes, td_dtype_size(dtype));
  }
  return TD_OK;
}

td_status td_tensor_read(const Tensord__V1__Tensor *tensor, bool may_be_bare, td_arena *arena,
                         td_operand *out_operand, td_error *err) {
  td_dtype dtype;
  td_type *type = &out_operand->type;
  TD_TRY(td_dtype_parse(tensor->dtype, &dtype, err));
  TD_TRY(td_type_make(dtype, tensor->shape, tensor->n_shape, type, err));
  size_t count = (size_t)td_shape_count(&type->shape), bytes = td_type_bytes(type);

  if (tensor->n_unknown_axes)
    return td_fail(err, TD_INVALID_ARGUMENT, "unknown_axes is only for the reply to a dry run");
  size_t listed = tensor->n_values + tensor->n_int_values + tensor->n_uint_values;
  int forms =
      !!tensor->data.len + !!tensor->n_values + !!tensor->n_int_values + !!tensor->n_uint_values;
  if (forms && tensor->shared)
    return td_fail(err, TD_INVALID_ARGUMENT, "the elements are both in shared memory and inline");
  if (tensor->shared) return TD_OK;
  if (forms > 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the elements are in more than one of data, values, int_values and uint_values");
  if (!forms && count && may_be_bare) return TD_OK;
  if (listed && listed != count * td_part_count(dtype))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s%s needs %zu values%s, and the list has %zu",
                   td_dtype_name(dtype), td_format_shape(&type->shape).text,
                   count * td_part_count(dtype),
                   td_is_complex(dtype) ? ", real and imaginary in turn" : "", listed);
  if (!listed && tensor->data.len != bytes)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s%s needs %zu bytes of data, and has %zu",
                   td_dtype_name(dtype), td_format_shape(&type->shape).text, bytes,
                   tensor->data.len);
  if (!listed && count > TD_MAX_RANK) return TD_OK;

  char *elements = td_arena_alloc(arena, bytes, 1);
  if (!elements) return td_out_of_memory(err, bytes);
  out_operand->constant = elements;
  if (listed) return convert_values(tensor, td_part_dtype(dtype), listed, elements, err);
  td_wire_copy(&tensor->data, elements);
  return TD_OK;
}

void td_tensor_copy(const Tensord__V1__Tensor *tensor, const td_operand *operand, size_t offset,
                    size_t bytes, void *out) {
  if (operand->constant)
    memcpy(out, (const char *)operand->constant + offset, bytes);
  else
    td_wire_copy_part(&tensor->data, offset, bytes, out);
}

void td_tensor_describe(const td_type *type, Tensord__V1__Tensor *out_tensor) {
  tensord__v1__tensor__init(out_tensor);
  out_tensor->dtype = (char *)td_dtype_name(type->dtype);
  out_tensor->shape = (int64_t *)type->shape.extents;
  out_tensor->n_shape = (size_t)type->shape.rank;
}

td_status td_tensor_add_values(Tensord__V1__Tensor *tensor, const td_type *type, td_arena *arena,
                               size_t *reply_bytes, td_error *err) {
  size_t count = (size_t)td_shape_count(&type->shape);
  if (count > TD_MAX_VALUES)
    return td_refuse(err, TOO_LARGE,
                     "the result has %zu elements, and the limit with as_values is %d", count,
                     TD_MAX_VALUES);
  count *= td_part_count(type->dtype);
  void *list = TD_ARENA_NEW(arena, uint64_t, count);
  if (!list) return td_out_of_memory(err, count * sizeof(uint64_t));
  if (td_is_floating(type->dtype)) {
    tensor->values = list;
    tensor->n_values = count;
    *reply_bytes += count * sizeof(double);
    return TD_OK;
  }
  if (td_dtype_kind(type->dtype) == TD_KIND_UNSIGNED) {
    tensor->uint_values = list;
    tensor->n_uint_values = count;
  } else {
    tensor->int_values = list;
    tensor->n_int_values = count;
  }
  *reply_bytes += count * LONGEST_VARINT;
  return TD_OK;
}

void td_tensor_set_values(Tensord__V1__Tensor *tensor, const td_type *type, const void *elements) {
  const char *element = elements;
  td_dtype dtype = td_part_dtype(type->dtype);
  size_t size = td_dtype_size(dtype);
  for (size_t i = 0; i < tensor->n_values; i++)
    tensor->values[i] = td_scalar_read(dtype, element + i * size).f;
  for (size_t i = 0; i < tensor->n_uint_values; i++)
    tensor->uint_values[i] = td_scalar_read(dtype, element + i * size).u;
  for (size_t i = 0; i < tensor->n_int_values; i++)
    tensor->int_values[i] = td_scalar_read(dtype, element + i * size).i;
}
