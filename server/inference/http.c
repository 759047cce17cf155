/* The routes under /v2 that run no model. */
#include "proto/json/reader.h"
#include "proto/json/writer.h"
#include "server/api/small_method.h"
#include "server/inference/describe.h"
#include "server/inference/http_infer.h"

enum { NOT_FOUND = 404, NOT_READY = 503 };

typedef struct {
  td_model_change change;
  td_http_call *call;
  bool only_ready;
} change_state;

/* With a field's name, only that field is sent. */
static td_status describe(td_http_call *call, td_describer *describer, bool only_ready,
                          const char *field, td_error *err) {
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_question question = {call->context, call->captures[0], call->captures[1],
                          only_ready,    call->tenant,      &arena};
  ProtobufCMessage *answer;
  td_status status = describer(&question, &answer, err);
  if (status == TD_OK && field) td_json_put_field(&call->reply.body, answer, field);
  if (status == TD_OK && !field) td_json_put_message(&call->reply.body, answer);
  td_arena_free(&arena);
  return status;
}

/* Clients expect both fields from either route. */
static bool describe_health(td_http_call *call) {
  bool ready = td_server_is_ready(call->context);
  td_text_printf(&call->reply.body, "{\"live\": true, \"ready\": %s}\n", ready ? "true" : "false");
  return ready;
}

static td_status server_live(td_http_call *call, td_error *err) {
  (void)err;
  describe_health(call);
  return TD_OK;
}

static td_status server_ready(td_http_call *call, td_error *err) {
  (void)err;
  if (!describe_health(call)) call->reply.code = NOT_READY;
  return TD_OK;
}

static td_status server_metadata(td_http_call *call, td_error *err) {
  return describe(call, td_describe_server_metadata, false, NULL, err);
}

/* That a model is not ready is an answer, and is not logged as a failure. */
static td_status model_ready(td_http_call *call, td_error *err) {
  td_status status = td_check_model_ready(call->context, call->captures[0], call->captures[1], err);
  if (status == TD_INVALID_ARGUMENT) return status;
  td_text *body = &call->reply.body;
  td_json_put(body, "{\"name\":");
  td_json_put_string(body, call->captures[0]);
  td_json_put(body, status == TD_OK ? ",\"ready\":true" : ",\"ready\":false,\"error\":");
  if (status != TD_OK) {
    td_json_put_string(body, err->text);
    call->reply.code = status == TD_NOT_FOUND ? NOT_FOUND : NOT_READY;
  }
  td_json_put(body, "}");
  return TD_OK;
}

static td_status model_metadata(td_http_call *call, td_error *err) {
  return describe(call, td_describe_model_metadata, false, NULL, err);
}

static td_status model_config(td_http_call *call, td_error *err) {
  return describe(call, td_describe_model_config, false, "config", err);
}

static td_status model_statistics(td_http_call *call, td_error *err) {
  return describe(call, td_describe_model_statistics, false, NULL, err);
}

static td_status read_only_ready(td_json *json, const char *key, void *context) {
  change_state *state = context;
  state->only_ready = td_json_take(json, "true");
  if (state->only_ready || td_json_take(json, "false")) return TD_OK;
  return td_json_refuse(json, key, "true or false");
}

static td_status read_parameter(td_json *json, const char *key, void *context) {
  const change_state *state = context;
  if (state->change.kind == TD_MODEL_LOAD) TD_TRY(td_check_load_parameter(key, json->err));
  return td_json_skip(json, key, NULL);
}

static td_status read_parameters(td_json *json, const char *key, void *state) {
  return td_json_object(json, key, &(td_json_field){NULL, read_parameter}, state);
}

/* There need be none. */
static td_status read_body(change_state *state, td_error *err) {
  static const td_json_field fields[] = {
      {"ready", read_only_ready}, {"parameters", read_parameters}, {NULL, td_json_skip}};
  TD_TRY(td_http_inflate(state->call, err));
  td_json json;
  TD_TRY(td_json_open(&json, state->call->body.data, state->call->body.bytes, NULL, err));
  if (td_json_peek(&json)) TD_TRY(td_json_object(&json, "the request", fields, state));
  return td_json_close(&json);
}

static void changed(td_model_change *change, td_status status, const td_error *failure) {
  const change_state *state = TD_CONTAINER_OF(change, change_state, change);
  td_http_call *call = state->call;
  if (status == TD_OK && change->kind == TD_MODEL_REFRESH) {
    td_error err;
    status = describe(call, td_describe_repository_index, state->only_ready, "models", &err);
    td_http_finish(call, status, &err);
    return;
  }
  td_json_put(&call->reply.body, "{}");
  td_http_finish(call, status, failure);
}

static void make_change(td_http_call *call, td_model_change change) {
  const td_inference_service *service = call->context;
  change_state *state = call->state;
  *state = (change_state){change, .call = call};
  state->change.name = call->captures[0];
  state->change.done = changed;
  td_error err;
  td_status status = read_body(state, &err);
  if (status == TD_OK)
    td_repository_change(service->repository, &state->change);
  else
    td_http_finish(call, status, &err);
}

static void repository_index(td_http_call *call) {
  make_change(call, (td_model_change){.kind = TD_MODEL_REFRESH});
}

static void load(td_http_call *call) {
  make_change(call, (td_model_change){.kind = TD_MODEL_LOAD});
}

static void unload(td_http_call *call) {
  make_change(call, (td_model_change){.kind = TD_MODEL_UNLOAD});
}

static td_status admit_admin(td_http_call *call, td_error *err) {
  return td_check_may_change(call->tenant, err);
}

void td_inference_serve_http(td_http_server *server, td_inference_service *service) {
  td_serve_http_infer(server, service);
  static const td_http_route routes[] = {
      {"GET /v2/health/live", .open = true, .answer = server_live},
      {"GET /v2/health/ready", .open = true, .answer = server_ready},
      {"GET /v2", .answer = server_metadata},
      {"GET /v2/models/stats", .answer = model_statistics},
      {TD_MODEL_ROUTE("GET", ""), .answer = model_metadata},
      {TD_MODEL_ROUTE("GET", "/ready"), .answer = model_ready},
      {TD_MODEL_ROUTE("GET", "/config"), .answer = model_config},
      {TD_MODEL_ROUTE("GET", "/stats"), .answer = model_statistics},
      {"POST /v2/repository/index", .start = repository_index},
      {"POST /v2/repository/models/{model}/load", .begin = admit_admin, .start = load},
      {"POST /v2/repository/models/{model}/unload", .begin = admit_admin, .start = unload},
  };
  for (size_t i = 0; i < TD_COUNTOF(routes); i++) {
    td_http_route route = routes[i];
    route.context = service;
    route.does_work = route.begin == admit_admin;
    route.any_host = !route.does_work;
    route.state_bytes = sizeof(change_state);
    route.max_body = route.start ? TD_SMALL_MESSAGE_BYTES : 0;
    td_http_server_add(server, &route);
  }
}
