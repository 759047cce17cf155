/* POST /v2/models/{model}/infer */
#include "server/inference/http_infer.h"

#include <stdlib.h>
#include <string.h>

#include "server/inference/describe.h"
#include "server/inference/json_request.h"
#include "server/inference/json_response.h"

#define ALL_JSON SIZE_MAX

typedef struct {
  td_http_call *call;
  size_t json_bytes;
  td_exchange exchange;
} http_infer;

static http_infer *from_exchange(td_exchange *exchange) {
  return TD_CONTAINER_OF(exchange, http_infer, exchange);
}

static td_exchange *exchange_of(td_http_call *call) {
  return &((http_infer *)call->state)->exchange;
}

/* The input is one row of a batch, and its bytes decide the one size that may be free. */
static td_status deduce_input(const td_model_info *model, size_t bytes, td_arena *arena,
                              td_inference_input *input, td_error *err) {
  const td_port *port = model->input_count == 1 ? &model->inputs->port : NULL;
  td_shape shape = port ? port->shape : (td_shape){0};
  if (model->max_batch_size > 0) shape.extents[0] = 1;
  int free_axis = 0, free_count = 0;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.extents[axis] == TD_ANY_EXTENT) shape.extents[free_axis = axis] = 1, free_count++;
  if (!port || port->any_rank || free_count > 1)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "with an " TD_JSON_LENGTH_HEADER
                   " of 0, the model must have one input with at "
                   "most one free size");
  TD_TRY(td_type_make(port->dtype, shape.extents, (size_t)shape.rank, &input->type, err));
  size_t unit = td_type_bytes(&input->type), name_bytes = strlen(port->name) + 1;
  if (free_count && unit) input->type.shape.extents[free_axis] = (int64_t)(bytes / unit);
  char *name = td_arena_alloc(arena, name_bytes, 1);
  if (!name) return td_out_of_memory(err, name_bytes);
  input->name = memcpy(name, port->name, name_bytes);
  return td_infer_check_bytes(&input->type, bytes, err);
}

/* A body with no JSON is the bytes of the model's one input. */
static td_status read_bare_tensor(td_exchange *exchange, td_span body, td_error *err) {
  td_infer_request *request = &exchange->request;
  request->inputs = TD_ARENA_NEW(&exchange->arena, td_inference_input, 1);
  request->sources = TD_ARENA_NEW(&exchange->arena, td_infer_source, 1);
  if (!request->inputs || !request->sources) return td_out_of_memory(err, sizeof *request->inputs);
  request->input_count = 1;
  request->sources->data = body.data;
  request->binary = true;
  td_model *model;
  TD_TRY(td_find_model(exchange->service, request->model, request->version, &model, err));
  td_status status =
      deduce_input(td_model_describe(model), body.bytes, &exchange->arena, request->inputs, err);
  td_model_release(model);
  return status;
}

static td_status read_request(td_exchange *exchange, td_error *err) {
  const http_infer *infer = from_exchange(exchange);
  td_http_call *call = infer->call;
  exchange->request.model = call->captures[0];
  exchange->request.version = call->captures[1];
  TD_TRY(td_http_inflate(call, err));
  if (!infer->json_bytes) return read_bare_tensor(exchange, call->body, err);
  size_t json_bytes = infer->json_bytes == ALL_JSON ? call->body.bytes : infer->json_bytes;
  TD_TRY(td_json_read_request(call->body, json_bytes, &exchange->arena, &exchange->request, err));
  if (json_bytes == call->body.bytes) td_http_drop_body(call);
  return TD_OK;
}

static td_status write_reply(td_exchange *exchange, td_error *err) {
  td_http_call *call = from_exchange(exchange)->call;
  td_http_drop_body(call);
  return td_json_write_response(exchange, &call->reply, err);
}

static void exchanged(td_exchange *exchange, td_status status, const td_error *err) {
  td_http_finish(from_exchange(exchange)->call, status, err);
}

static td_status begin(td_http_call *call, td_error *err) {
  enum { MOST_DIGITS = 18 };
  const char *length = td_http_header(call, TD_JSON_LENGTH_HEADER);
  size_t digits = length ? strspn(length, "0123456789") : 0;
  if (length && (!digits || digits > MOST_DIGITS || length[digits]))
    return td_refuse(err, MALFORMED, TD_JSON_LENGTH_HEADER " is %s, and must be a number of bytes",
                     td_quote(length).text);
  http_infer *infer = call->state;
  infer->call = call;
  infer->json_bytes = length ? strtoull(length, NULL, 10) : ALL_JSON;
  const td_inference_service *service = call->context;
  return td_engine_check_room(service->engine, call->tenant, err);
}

static void start(td_http_call *call) {
  static const td_exchange_transport transport = {read_request, write_reply, exchanged,
                                                  .has_text_form = true};
  http_infer *infer = call->state;
  size_t text_bytes = TD_MIN(infer->json_bytes, call->body.bytes);
  td_exchange_init(&infer->exchange, call->context, &transport, call->tenant, INT64_MAX);
  td_exchange_start(&infer->exchange, call->compressed || text_bytes > TD_EXCHANGE_LIGHT_BYTES);
}

static void cancelled(td_http_call *call) { td_exchange_cancel(exchange_of(call)); }

static void end(td_http_call *call) { td_exchange_release(exchange_of(call)); }

void td_serve_http_infer(td_http_server *server, td_inference_service *service) {
  td_http_route route = {
      TD_MODEL_ROUTE("POST", "/infer"),
      .any_host = true,
      .does_work = true,
      .max_body = service->max_message,
      .max_body_flag = "--max-message",
      .state_bytes = sizeof(http_infer),
      .context = service,
      .counts = service->counts,
      .begin = begin,
      .start = start,
      .cancelled = cancelled,
      .end = end,
  };
  td_http_server_add(server, &route);
}
