#include "server/inference/json_request.h"

#include <inttypes.h>
#include <string.h>

#include "server/inference/json_tensor.h"

typedef struct {
  td_infer_request *request;
  td_span binary; /* What no input has taken yet. */
  bool has_inputs;
} request_reader;

/* Its keys may come in any order. */
typedef struct {
  const char *name, *datatype;
  int64_t extents[TD_MAX_RANK];
  size_t rank;
  bool has_shape, is_binary;
  uint64_t binary_bytes;
  td_json unread; /* At data that came before its type. */
  const void *data;
} input_reader;

static bool is_number_next(td_json *json) {
  char first = td_json_peek(json);
  return first == '-' || (first >= '0' && first <= '9');
}

static td_status read_parameter(td_json *json, const char *key, td_parameter *out) {
  *out = (td_parameter){key, .is_scalar = true};
  if (td_json_take(json, "true")) {
    out->scalar = td_scalar_bool(true);
  } else if (td_json_take(json, "false")) {
    out->scalar = td_scalar_bool(false);
  } else if (is_number_next(json)) {
    td_decimal number;
    TD_TRY(td_json_number(json, "a parameter", &number));
    out->scalar.kind = TD_KIND_UNSIGNED;
    if (!td_decimal_store(&number, TD_U64, &out->scalar.u)) *out = (td_parameter){.key = key};
  } else {
    *out =
        (td_parameter){key, .is_blank = td_json_take(json, "null") || td_json_take(json, "\"\"")};
    return out->is_blank ? TD_OK : td_json_skip(json, key, NULL);
  }
  out->is_blank = out->is_scalar && !out->scalar.u;
  return TD_OK;
}

static td_status read_parameters(td_json *json, td_json_visitor *read, void *context) {
  return td_json_object(json, "parameters", &(td_json_field){NULL, read}, context);
}

/* Returns a list with room for one more, which is the same unless count is a power of two. */
static void *extend(td_arena *arena, void *list, size_t count, size_t item_bytes) {
  enum { FIRST = 4 };
  if (count && (count < FIRST || (count & (count - 1)))) return list;
  void *longer = td_arena_alloc(arena, count ? 2 * count : FIRST, item_bytes);
  return longer && count ? memcpy(longer, list, count * item_bytes) : longer;
}

static td_status check_room(td_json *json, size_t count, const char *what) {
  if (count < TD_INFER_MAX_TENSORS) return TD_OK;
  return td_refuse(json->err, TOO_LARGE, "a request may have at most %d %s", TD_INFER_MAX_TENSORS,
                   what);
}

static td_status read_input_name(td_json *json, const char *key, void *input) {
  return td_json_string(json, key, &((input_reader *)input)->name);
}

static td_status read_datatype(td_json *json, const char *key, void *input) {
  return td_json_string(json, key, &((input_reader *)input)->datatype);
}

static td_status read_extent(td_json *json, const char *key, void *context) {
  (void)key;
  input_reader *in = context;
  if (in->rank == TD_MAX_RANK)
    return td_fail(json->err, TD_INVALID_ARGUMENT, "a shape may have at most %d axes", TD_MAX_RANK);
  td_decimal number;
  TD_TRY(td_json_number(json, "an extent", &number));
  if (td_decimal_store(&number, TD_I64, &in->extents[in->rank++])) return TD_OK;
  json->at = number.text;
  return td_json_refuse(json, "an extent", "a whole number below 2^63");
}

static td_status read_shape(td_json *json, const char *key, void *input) {
  ((input_reader *)input)->has_shape = true;
  return td_json_list(json, key, read_extent, input);
}

static td_status read_data(td_json *json, const char *key, void *context) {
  input_reader *in = context;
  if (!in->datatype || !in->has_shape) {
    in->unread = *json;
    return td_json_skip(json, key, NULL);
  }
  td_type type;
  TD_TRY(td_infer_make_type(in->datatype, in->extents, in->rank, &type, json->err));
  return td_json_read_tensor(json, &type, &in->data);
}

static td_status read_input_parameter(td_json *json, const char *key, void *context) {
  input_reader *in = context;
  td_parameter parameter;
  TD_TRY(read_parameter(json, key, &parameter));
  if (strcmp(key, "binary_data_size") != 0)
    return td_infer_check_input_parameter(&parameter, json->err);
  in->is_binary = true;
  return td_parameter_count(&parameter, &in->binary_bytes, json->err);
}

static td_status read_input_parameters(td_json *json, const char *key, void *input) {
  (void)key;
  return read_parameters(json, read_input_parameter, input);
}

static td_status take_binary(td_span *binary, input_reader *in, const td_type *type,
                             td_error *err) {
  if (in->data) return td_fail(err, TD_INVALID_ARGUMENT, "data cannot go with binary_data_size");
  TD_TRY(td_infer_check_bytes(type, in->binary_bytes, err));
  if (in->binary_bytes > binary->bytes)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "binary_data_size is %" PRIu64
                   ", and %zu bytes are left after the JSON, whose "
                   "length " TD_JSON_LENGTH_HEADER " must give",
                   in->binary_bytes, binary->bytes);
  in->data = binary->data;
  *binary = (td_span){(const char *)in->data + in->binary_bytes, binary->bytes - in->binary_bytes};
  return TD_OK;
}

static td_status finish_input(request_reader *r, input_reader *in, td_type *out_type,
                              td_error *err) {
  const char *missing = !in->name        ? "name"
                        : !in->datatype  ? "datatype"
                        : !in->has_shape ? "shape"
                                         : NULL;
  if (missing) return td_fail(err, TD_INVALID_ARGUMENT, "the key '%s' is missing", missing);
  TD_TRY(td_infer_make_type(in->datatype, in->extents, in->rank, out_type, err));
  if (in->unread.at) TD_TRY(td_json_read_tensor(&in->unread, out_type, &in->data));
  if (in->is_binary) return take_binary(&r->binary, in, out_type, err);
  if (in->data || !td_type_bytes(out_type)) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "it has neither data nor a binary_data_size");
}

static td_status name_failure(td_status status, const char *what, const char *name, size_t index,
                              td_error *err) {
  if (status != TD_OK && name) td_error_prefix(err, "%s %s", what, td_quote(name).text);
  if (status != TD_OK && !name) td_error_prefix(err, "%ss[%zu]", what, index);
  return status;
}

static td_status read_input(td_json *json, const char *key, void *context) {
  (void)key;
  static const td_json_field fields[] = {{"name", read_input_name},
                                         {"shape", read_shape},
                                         {"datatype", read_datatype},
                                         {"data", read_data},
                                         {"parameters", read_input_parameters},
                                         {NULL, td_json_skip}};
  request_reader *r = context;
  td_infer_request *request = r->request;
  size_t index = request->input_count;
  TD_TRY(check_room(json, index, "inputs"));
  request->inputs = extend(json->arena, request->inputs, index, sizeof *request->inputs);
  request->sources = extend(json->arena, request->sources, index, sizeof *request->sources);
  if (!request->inputs || !request->sources)
    return td_out_of_memory(json->err, index * sizeof *request->inputs);
  input_reader in = {0};
  td_status status = td_json_object(json, "an input", fields, &in);
  if (status == TD_OK) status = finish_input(r, &in, &request->inputs[index].type, json->err);
  request->inputs[index].name = in.name;
  request->sources[index].data = in.data;
  request->input_count++;
  return name_failure(status, "input", in.name, index, json->err);
}

static td_status read_output_name(td_json *json, const char *key, void *wish) {
  return td_json_string(json, key, &((td_infer_wish *)wish)->name);
}

static td_status read_output_parameter(td_json *json, const char *key, void *wish) {
  td_parameter parameter;
  TD_TRY(read_parameter(json, key, &parameter));
  return td_infer_set_output_parameter(wish, &parameter, json->err);
}

static td_status read_output_parameters(td_json *json, const char *key, void *wish) {
  (void)key;
  return read_parameters(json, read_output_parameter, wish);
}

static td_status read_output(td_json *json, const char *key, void *context) {
  (void)key;
  static const td_json_field fields[] = {
      {"name", read_output_name}, {"parameters", read_output_parameters}, {NULL, td_json_skip}};
  td_infer_request *request = context;
  size_t index = request->wish_count++;
  TD_TRY(check_room(json, index, "outputs"));
  request->wishes = extend(json->arena, request->wishes, index, sizeof *request->wishes);
  if (!request->wishes) return td_out_of_memory(json->err, index * sizeof *request->wishes);
  td_infer_wish *wish = &request->wishes[index];
  td_status status = td_json_object(json, "an output", fields, wish);
  if (status == TD_OK && !wish->name)
    status = td_fail(json->err, TD_INVALID_ARGUMENT, "the key 'name' is missing");
  return name_failure(status, "output", wish->name, index, json->err);
}

static td_status read_inputs(td_json *json, const char *key, void *r) {
  ((request_reader *)r)->has_inputs = true;
  return td_json_list(json, key, read_input, r);
}

static td_status read_outputs(td_json *json, const char *key, void *r) {
  return td_json_list(json, key, read_output, ((request_reader *)r)->request);
}

static td_status read_id(td_json *json, const char *key, void *r) {
  return td_json_string(json, key, &((request_reader *)r)->request->id);
}

static td_status read_request_parameter(td_json *json, const char *key, void *request) {
  td_parameter parameter;
  TD_TRY(read_parameter(json, key, &parameter));
  return td_infer_set_request_parameter(request, &parameter, json->err);
}

static td_status read_request_parameters(td_json *json, const char *key, void *r) {
  (void)key;
  return read_parameters(json, read_request_parameter, ((request_reader *)r)->request);
}

td_status td_json_read_request(td_span body, size_t json_bytes, td_arena *arena,
                               td_infer_request *request, td_error *err) {
  static const td_json_field fields[] = {{"inputs", read_inputs},
                                         {"outputs", read_outputs},
                                         {"id", read_id},
                                         {"parameters", read_request_parameters},
                                         {NULL, td_json_skip}};
  if (json_bytes > body.bytes)
    return td_refuse(err, MALFORMED, TD_JSON_LENGTH_HEADER " is %zu, and the body has %zu bytes",
                     json_bytes, body.bytes);
  td_json json;
  TD_TRY(td_json_open(&json, body.data, json_bytes, arena, err));
  request_reader r = {request, .binary = {json.end, body.bytes - json_bytes}};
  TD_TRY(td_json_object(&json, "the request", fields, &r));
  TD_TRY(td_json_close(&json));
  if (!r.has_inputs)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the key 'inputs' is missing: a list of objects, each with a name, a datatype, "
                   "a shape and data");
  if (!r.binary.bytes) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the body ends with %zu bytes that no input's binary_data_size covers",
                 r.binary.bytes);
}
