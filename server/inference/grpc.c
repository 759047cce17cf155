/* The methods of inference.GRPCInferenceService that run no model. */
#include "server/api/small_method.h"
#include "server/inference/describe.h"
#include "server/inference/grpc_infer.h"

typedef struct {
  td_model_change change;
  td_rpc *rpc;
  bool only_ready;
} change_state;

static void describe(td_rpc *rpc, td_describer *describer, td_question question) {
  question.tenant = td_rpc_tenant(rpc);
  question.service = td_rpc_context(rpc);
  question.arena = td_rpc_arena(rpc);
  ProtobufCMessage *answer;
  td_error err;
  td_status status = describer(&question, &answer, &err);
  if (status == TD_OK)
    td_rpc_reply(rpc, answer, NULL, 0);
  else
    td_rpc_finish(rpc, status, &err);
}

static void server_live(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  Inference__ServerLiveResponse out = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
  out.live = true;
  td_rpc_reply(rpc, &out.base, NULL, 0);
}

static void server_ready(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  Inference__ServerReadyResponse out = INFERENCE__SERVER_READY_RESPONSE__INIT;
  out.ready = td_server_is_ready(td_rpc_context(rpc));
  td_rpc_reply(rpc, &out.base, NULL, 0);
}

static void server_metadata(td_rpc *rpc, const ProtobufCMessage *request) {
  (void)request;
  describe(rpc, td_describe_server_metadata, (td_question){0});
}

static void model_ready(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__ModelReadyRequest *in = (const void *)request;
  td_error err;
  td_status status = td_check_model_ready(td_rpc_context(rpc), in->name, in->version, &err);
  Inference__ModelReadyResponse out = INFERENCE__MODEL_READY_RESPONSE__INIT;
  out.ready = status == TD_OK;
  if (status == TD_INVALID_ARGUMENT)
    td_rpc_finish(rpc, status, &err);
  else
    td_rpc_reply(rpc, &out.base, NULL, 0);
}

static void model_metadata(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__ModelMetadataRequest *in = (const void *)request;
  describe(rpc, td_describe_model_metadata, (td_question){.model = in->name, in->version});
}

static void model_config(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__ModelConfigRequest *in = (const void *)request;
  describe(rpc, td_describe_model_config, (td_question){.model = in->name, in->version});
}

static void model_statistics(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__ModelStatisticsRequest *in = (const void *)request;
  describe(rpc, td_describe_model_statistics, (td_question){.model = in->name, in->version});
}

static void changed(td_model_change *change, td_status status, const td_error *err) {
  change_state *state = TD_CONTAINER_OF(change, change_state, change);
  /* An unload's response is as empty. */
  Inference__RepositoryModelLoadResponse empty = INFERENCE__REPOSITORY_MODEL_LOAD_RESPONSE__INIT;
  if (status != TD_OK)
    td_rpc_finish(state->rpc, status, err);
  else if (change->kind == TD_MODEL_REFRESH)
    describe(state->rpc, td_describe_repository_index,
             (td_question){.only_ready = state->only_ready});
  else
    td_rpc_reply(state->rpc, &empty.base, NULL, 0);
}

static void make_change(td_rpc *rpc, const char *repository_name, td_model_change change) {
  const td_inference_service *service = td_rpc_context(rpc);
  change_state *state = td_rpc_state(rpc);
  state->rpc = rpc;
  state->change = change;
  state->change.done = changed;
  td_error err;
  if (*repository_name)
    td_rpc_finish(rpc,
                  td_fail(&err, TD_NOT_FOUND, "there is no repository %s; leave the name empty",
                          td_quote(repository_name).text),
                  &err);
  else
    td_repository_change(service->repository, &state->change);
}

static void repository_index(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__RepositoryIndexRequest *in = (const void *)request;
  ((change_state *)td_rpc_state(rpc))->only_ready = in->ready;
  make_change(rpc, in->repository_name, (td_model_change){TD_MODEL_REFRESH, .name = ""});
}

static void load(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__RepositoryModelLoadRequest *in = (const void *)request;
  for (size_t i = 0; i < in->n_parameters; i++) {
    td_error err;
    td_status status = td_check_load_parameter(in->parameters[i]->key, &err);
    if (status == TD_OK) continue;
    td_rpc_finish(rpc, status, &err);
    return;
  }
  make_change(rpc, in->repository_name, (td_model_change){TD_MODEL_LOAD, .name = in->model_name});
}

static void unload(td_rpc *rpc, const ProtobufCMessage *request) {
  const Inference__RepositoryModelUnloadRequest *in = (const void *)request;
  make_change(rpc, in->repository_name, (td_model_change){TD_MODEL_UNLOAD, .name = in->model_name});
}

static td_status admit_admin(td_rpc *rpc, td_error *err) {
  return td_check_may_change(td_rpc_tenant(rpc), err);
}

void td_inference_serve_grpc(td_rpc_server *server, td_inference_service *service) {
  static const struct {
    const char *path;
    const ProtobufCMessageDescriptor *request_type;
    void (*request)(td_rpc *, const ProtobufCMessage *);
    enum { ANYONE, TENANT, ADMIN } caller;
  } rows[] = {
#define ROW(name, type, ...) \
  {TD_INFERENCE_METHOD(name), &inference__##type##_request__descriptor, __VA_ARGS__}
      ROW("ServerLive", server_live, server_live, ANYONE),
      ROW("ServerReady", server_ready, server_ready, ANYONE),
      ROW("ServerMetadata", server_metadata, server_metadata, TENANT),
      ROW("ModelReady", model_ready, model_ready, TENANT),
      ROW("ModelMetadata", model_metadata, model_metadata, TENANT),
      ROW("ModelConfig", model_config, model_config, TENANT),
      ROW("ModelStatistics", model_statistics, model_statistics, TENANT),
      ROW("RepositoryIndex", repository_index, repository_index, TENANT),
      ROW("RepositoryModelLoad", repository_model_load, load, ADMIN),
      ROW("RepositoryModelUnload", repository_model_unload, unload, ADMIN),
#undef ROW
  };
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    td_rpc_method method =
        td_small_method(rows[i].path, rows[i].request_type, rows[i].request, service);
    method.rules.skip_unknown = true;
    method.state_bytes = sizeof(change_state);
    method.needs_no_token = rows[i].caller == ANYONE;
    method.passive = rows[i].caller != ADMIN;
    if (rows[i].caller == ADMIN) method.begin = admit_admin;
    td_rpc_server_add(server, &method);
  }
  td_serve_model_infer(server, service);
  td_serve_model_stream_infer(server, service);
}
