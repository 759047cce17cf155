#include "server/inference/grpc_infer.h"

#include "inference/v2/inference.pb-c.h"
#include "server/api/message.h"
#include "server/inference/contents.h"
#include "server/inference/outline.pb-c.h"

static const td_wire_rules rules = {
    .skip_unknown = true, .max_small_bytes = 256 * TD_KIB, .max_items = TD_INFER_MAX_TENSORS};

static td_grpc_infer *from_exchange(td_exchange *exchange) {
  return TD_CONTAINER_OF(exchange, td_grpc_infer, exchange);
}

static td_parameter parameter_of(const InferOutline__Entry *entry) {
  const InferOutline__Parameter *value = entry->value;
  td_parameter out = {entry->key, .is_scalar = true};
  switch (value ? value->choice_case : INFER_OUTLINE__PARAMETER__CHOICE__NOT_SET) {
#define IS(name) INFER_OUTLINE__PARAMETER__CHOICE_##name##_PARAM
    case IS(BOOL): out.scalar = td_scalar_bool(value->bool_param); break;
    case IS(INT64): out.scalar = td_scalar_int(value->int64_param); break;
    case IS(UINT64): out.scalar = td_scalar_uint(value->uint64_param); break;
    case IS(DOUBLE): out.scalar = td_scalar_float(value->double_param); break;
    case IS(STRING): return (td_parameter){entry->key, .is_blank = !value->string_param.len};
#undef IS
    default: return (td_parameter){entry->key, .is_blank = true};
  }
  out.is_blank = !out.scalar.u;
  return out;
}

static size_t contents_bytes(const InferOutline__Input *input) {
  size_t bytes = 0;
  for (size_t i = 0; i < input->n_contents; i++) bytes += input->contents[i].len;
  return bytes;
}

static td_status read_input(td_exchange *exchange, const InferOutline__Input *in,
                            const ProtobufCBinaryData *raw, size_t index, td_error *err) {
  for (size_t i = 0; i < in->n_parameters; i++) {
    td_parameter parameter = parameter_of(in->parameters[i]);
    TD_TRY(td_infer_check_input_parameter(&parameter, err));
  }
  td_inference_input *input = &exchange->request.inputs[index];
  td_infer_source *source = &exchange->request.sources[index];
  input->name = in->name;
  TD_TRY(td_infer_make_type(in->datatype, in->shape, in->n_shape, &input->type, err));
  if (!raw)
    return td_contents_read(in->contents, in->n_contents, &input->type, &exchange->arena,
                            &source->data, err);
  if (contents_bytes(in))
    return td_fail(err, TD_INVALID_ARGUMENT, "contents cannot go with raw_input_contents");
  source->field = raw;
  return td_infer_check_bytes(&input->type, raw->len, err);
}

static td_status read_wish(const InferOutline__Output *in, td_infer_wish *wish, td_error *err) {
  wish->name = in->name;
  for (size_t i = 0; i < in->n_parameters; i++) {
    td_parameter parameter = parameter_of(in->parameters[i]);
    td_status status = td_infer_set_output_parameter(wish, &parameter, err);
    if (status != TD_OK) td_error_prefix(err, "output %s", td_quote(in->name).text);
    TD_TRY(status);
  }
  return TD_OK;
}

static td_status decode(td_grpc_infer *infer, td_error *err) {
  td_exchange *exchange = &infer->exchange;
  ProtobufCMessage *decoded;
  TD_TRY(td_rpc_decode(infer->rpc, &infer->message, &rules, &exchange->arena, &decoded, err));
  infer->decoded = decoded;
  exchange->request.id = ((const InferOutline__ModelInferRequest *)decoded)->id;
  return TD_OK;
}

static td_status read_request(td_exchange *exchange, td_error *err) {
  td_grpc_infer *infer = from_exchange(exchange);
  if (td_rpc_is_compressed(&infer->message)) {
    TD_TRY(td_rpc_inflate(infer->rpc, &infer->message, &exchange->hold, &exchange->arena, err));
    TD_TRY(decode(infer, err));
  }
  const InferOutline__ModelInferRequest *in = (const void *)infer->decoded;
  td_infer_request *request = &exchange->request;
  request->model = in->model_name;
  request->version = in->model_version;
  request->inputs = TD_ARENA_NEW(&exchange->arena, td_inference_input, in->n_inputs);
  request->sources = TD_ARENA_NEW(&exchange->arena, td_infer_source, in->n_inputs);
  request->wishes = TD_ARENA_NEW(&exchange->arena, td_infer_wish, in->n_outputs);
  if (!request->inputs || !request->sources || !request->wishes)
    return td_out_of_memory(err, in->n_inputs * sizeof *request->inputs);
  request->input_count = in->n_inputs;
  request->wish_count = in->n_outputs;
  for (size_t i = 0; i < in->n_parameters; i++) {
    td_parameter parameter = parameter_of(in->parameters[i]);
    TD_TRY(td_infer_set_request_parameter(request, &parameter, err));
  }
  for (size_t i = 0; i < in->n_outputs; i++)
    TD_TRY(read_wish(in->outputs[i], &request->wishes[i], err));
  size_t raw_count = in->n_raw_input_contents;
  if (raw_count && raw_count != in->n_inputs)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the request has %zu inputs and %zu raw_input_contents; give one for each input",
                   in->n_inputs, raw_count);
  for (size_t i = 0; i < in->n_inputs; i++) {
    const ProtobufCBinaryData *raw = raw_count ? &in->raw_input_contents[i] : NULL;
    td_status status = read_input(exchange, in->inputs[i], raw, i, err);
    if (status != TD_OK) td_error_prefix(err, "input %s", td_quote(in->inputs[i]->name).text);
    TD_TRY(status);
  }
  return TD_OK;
}

/* Clients of Triton's streams count a request as answered by this parameter. */
static td_status encode_streamed(td_grpc_infer *infer, Inference__ModelInferResponse *response,
                                 const char *failure, td_buffer *const *buffers, td_error *err) {
  Inference__InferParameter yes = INFERENCE__INFER_PARAMETER__INIT;
  yes.parameter_choice_case = INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM;
  yes.bool_param = true;
  Inference__ModelInferResponse__ParametersEntry entry =
      INFERENCE__MODEL_INFER_RESPONSE__PARAMETERS_ENTRY__INIT;
  entry.key = "triton_final_response";
  entry.value = &yes;
  Inference__ModelInferResponse__ParametersEntry *entries = &entry;
  Inference__ModelInferResponse last = *response;
  last.parameters = &entries;
  last.n_parameters = 1;
  Inference__ModelStreamInferResponse wrapped = INFERENCE__MODEL_STREAM_INFER_RESPONSE__INIT;
  wrapped.error_message = (char *)failure;
  wrapped.infer_response = &last;
  return td_rpc_encode(infer->rpc, &wrapped.base, buffers, last.n_outputs, &infer->reply, err);
}

static Inference__ModelInferResponse empty_response(const td_exchange *exchange) {
  Inference__ModelInferResponse response = INFERENCE__MODEL_INFER_RESPONSE__INIT;
  if (exchange->request.id) response.id = (char *)exchange->request.id;
  return response;
}

static td_status write_reply(td_exchange *exchange, td_error *err) {
  td_grpc_infer *infer = from_exchange(exchange);
  size_t count = exchange->result_count;
  Inference__ModelInferResponse response = empty_response(exchange);
  response.model_name = (char *)exchange->model->name;
  response.model_version = exchange->version;
  response.n_outputs = response.n_raw_output_contents = count;
  response.outputs = td_new_messages(
      &exchange->arena, &inference__model_infer_response__infer_output_tensor__descriptor, count);
  response.raw_output_contents = TD_ARENA_NEW(&exchange->arena, ProtobufCBinaryData, count);
  td_buffer **buffers = TD_ARENA_NEW(&exchange->arena, td_buffer *, count);
  if (!response.outputs || !response.raw_output_contents || !buffers)
    return td_out_of_memory(err, count * sizeof **response.outputs);
  for (size_t i = 0; i < count; i++) {
    td_infer_result *result = &exchange->results[i];
    response.outputs[i]->name = (char *)result->name;
    response.outputs[i]->datatype = (char *)td_result_datatype(result);
    response.outputs[i]->shape = result->type.shape.extents;
    response.outputs[i]->n_shape = (size_t)result->type.shape.rank;
    response.raw_output_contents[i] = (ProtobufCBinaryData){result->bytes, (void *)result->data};
    buffers[i] = result->buffer;
  }
  if (infer->streamed) return encode_streamed(infer, &response, "", buffers, err);
  return td_rpc_encode(infer->rpc, &response.base, buffers, count, &infer->reply, err);
}

static void exchanged(td_exchange *exchange, td_status status, const td_error *err) {
  td_grpc_infer *infer = from_exchange(exchange);
  if (status != TD_OK && infer->streamed) {
    Inference__ModelInferResponse response = empty_response(exchange);
    td_error ignored;
    if (encode_streamed(infer, &response, err->text, NULL, &ignored) != TD_OK)
      infer->reply = (td_rpc_message){0};
  }
  td_rpc_drop(infer->rpc, &infer->message);
  td_exchange_release(exchange);
  infer->done(infer, status, err, infer->reply);
}

void td_grpc_infer_init(td_grpc_infer *infer, td_rpc *rpc, bool streamed,
                        td_grpc_infer_done *done) {
  static const td_exchange_transport transport = {read_request, write_reply, .done = exchanged};
  infer->rpc = rpc;
  infer->streamed = streamed;
  infer->done = done;
  infer->message = infer->reply = (td_rpc_message){0};
  td_exchange_init(&infer->exchange, td_rpc_context(rpc), &transport, td_rpc_tenant(rpc),
                   td_rpc_deadline(rpc));
}

/* The request's bytes stay until it has run, so the tenant pays for them. */
static td_status accept_message(td_grpc_infer *infer, bool *out_heavy, td_error *err) {
  td_exchange *exchange = &infer->exchange;
  size_t reserved = exchange->hold.bytes, length = infer->message.length, typed_bytes = 0;
  bool compressed = td_rpc_is_compressed(&infer->message);
  if (!compressed) {
    TD_TRY(decode(infer, err));
    const InferOutline__ModelInferRequest *in = (const void *)infer->decoded;
    for (size_t i = 0; i < in->n_inputs; i++) typed_bytes += contents_bytes(in->inputs[i]);
  }
  *out_heavy = compressed || typed_bytes > TD_EXCHANGE_LIGHT_BYTES;
  return td_exchange_charge(exchange, length - TD_MIN(length, reserved), err);
}

void td_grpc_infer_start(td_grpc_infer *infer, td_rpc_message request) {
  infer->message = request;
  td_error err;
  bool heavy = false;
  td_status status = accept_message(infer, &heavy, &err);
  if (status == TD_OK)
    td_exchange_start(&infer->exchange, heavy);
  else
    td_exchange_fail(&infer->exchange, status, &err);
}

td_rpc_method td_grpc_infer_method(const char *path, td_inference_service *service) {
  return (td_rpc_method){.path = path,
                         .request_type = &infer_outline__model_infer_request__descriptor,
                         .max_message = service->max_message,
                         .max_message_flag = "--max-message",
                         .context = service,
                         .counts = service->counts,
                         .rare = true,
                         .inflates = true};
}

static void answer(td_grpc_infer *infer, td_status status, const td_error *err,
                   td_rpc_message reply) {
  if (status == TD_OK)
    td_rpc_finish_with(infer->rpc, reply);
  else
    td_rpc_finish(infer->rpc, status, err);
}

static td_status begin(td_rpc *rpc, td_error *err) {
  td_grpc_infer *infer = td_rpc_state(rpc);
  td_grpc_infer_init(infer, rpc, false, answer);
  TD_TRY(td_engine_check_room(infer->exchange.service->engine, td_rpc_tenant(rpc), err));
  return td_exchange_charge(&infer->exchange, td_rpc_declared_bytes(rpc), err);
}

static void message(td_rpc *rpc, td_rpc_message request) {
  td_grpc_infer_start(td_rpc_state(rpc), request);
}

static td_exchange *exchange_of(td_rpc *rpc) {
  return &((td_grpc_infer *)td_rpc_state(rpc))->exchange;
}

static void cancelled(td_rpc *rpc) { td_exchange_cancel(exchange_of(rpc)); }

static void end(td_rpc *rpc) { td_exchange_release(exchange_of(rpc)); }

void td_serve_model_infer(td_rpc_server *server, td_inference_service *service) {
  td_rpc_method method = td_grpc_infer_method(TD_INFERENCE_METHOD("ModelInfer"), service);
  method.state_bytes = method.unset_bytes = sizeof(td_grpc_infer);
  method.frequent = service->repository;
  method.rare = !method.frequent;
  method.begin = begin;
  method.message = message;
  method.cancelled = cancelled;
  method.end = end;
  td_rpc_server_add(server, &method);
}
