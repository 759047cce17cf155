#include "server/inference/request.h"

#include <inttypes.h>
#include <string.h>

static bool is_named(const td_parameter *parameter, const char *key) {
  return !strcmp(parameter->key, key);
}

td_status td_parameter_count(const td_parameter *parameter, uint64_t *out_count, td_error *err) {
  td_element element;
  if (!parameter->is_scalar || parameter->scalar.kind == TD_KIND_BOOL ||
      td_scalar_fit(parameter->scalar, TD_U64, &element, err) != TD_OK)
    return td_fail(err, TD_INVALID_ARGUMENT, "the parameter %s must be a whole number, 0 or more",
                   parameter->key);
  memcpy(out_count, element.bytes, sizeof *out_count);
  return TD_OK;
}

static td_status read_flag(const td_parameter *parameter, bool *out_flag, td_error *err) {
  if (!parameter->is_scalar || parameter->scalar.kind != TD_KIND_BOOL)
    return td_fail(err, TD_INVALID_ARGUMENT, "the parameter %s must be true or false",
                   parameter->key);
  *out_flag = parameter->scalar.i;
  return TD_OK;
}

td_status td_infer_check_input_parameter(const td_parameter *parameter, td_error *err) {
  static const char shared[] = "shared_memory_";
  if (strncmp(parameter->key, shared, strlen(shared)) != 0) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the parameter %s is not supported: send tensors in the request and the response",
                 td_quote(parameter->key).text);
}

td_status td_infer_set_request_parameter(td_infer_request *request, const td_parameter *parameter,
                                         td_error *err) {
  if (is_named(parameter, "timeout"))
    return td_parameter_count(parameter, &request->timeout_us, err);
  if (is_named(parameter, "binary_data_output")) return read_flag(parameter, &request->binary, err);
  bool of_sequence = is_named(parameter, "sequence_id") || is_named(parameter, "sequence_start") ||
                     is_named(parameter, "sequence_end");
  if (of_sequence && !parameter->is_blank)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the parameter '%s' is not supported: models keep no state between requests",
                   parameter->key);
  return td_infer_check_input_parameter(parameter, err);
}

td_status td_infer_set_output_parameter(td_infer_wish *wish, const td_parameter *parameter,
                                        td_error *err) {
  if (is_named(parameter, "classification"))
    return td_parameter_count(parameter, &wish->classes, err);
  if (!is_named(parameter, "binary_data")) return td_infer_check_input_parameter(parameter, err);
  wish->chooses_form = true;
  return read_flag(parameter, &wish->binary, err);
}

td_status td_infer_make_type(const char *datatype, const int64_t *extents, size_t rank,
                             td_type *out_type, td_error *err) {
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
    if (!td_is_complex(dtype) && !strcmp(datatype, td_dtypes[dtype].protocol_name))
      return td_type_make(dtype, extents, rank, out_type, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the datatype %s is not one of BOOL, INT8 to INT64, UINT8 to UINT64, FP16, BF16, "
                 "FP32 and FP64%s",
                 td_quote(datatype).text,
                 strcmp(datatype, "BYTES") ? "" : "; models take numbers, so tokenise text first");
}

td_status td_infer_check_bytes(const td_type *type, size_t bytes, td_error *err) {
  if (bytes == td_type_bytes(type)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s %s takes %zu bytes, and the data has %zu",
                 td_dtypes[type->dtype].protocol_name, td_format_shape(&type->shape).text,
                 td_type_bytes(type), bytes);
}

td_status td_infer_check_count(const td_type *type, size_t count, td_error *err) {
  int64_t wanted = td_shape_count(&type->shape);
  if (count == (size_t)wanted) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the shape %s takes %" PRId64 " elements, and the data has %zu",
                 td_format_shape(&type->shape).text, wanted, count);
}
