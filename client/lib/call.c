/* The methods of one message each way. */
#include "client/lib/error.h"
#include "client/lib/info.h"
#include "client/lib/invocation.h"
#include "client/lib/options.h"
#include "client/lib/ref.h"

tensord_error *tensord_call_async(tensord_client *client, const tensord_request *request,
                                  const tensord_call_options *options, tensord_callback *callback,
                                  void *context, tensord_pending **out_pending) {
  if (out_pending) *out_pending = NULL;
  if (!callback) return td_null_error("the callback");
  td_error err;
  tensord_call_options known;
  td_status status = td_read_call_options(options, &known, &err);
  if (status != TD_OK) return td_client_error(status, &err);
  const td_invocation what = {request, &known, .deadline = td_deadline_of(&known)};
  return td_invoke_async(client, &what, callback, context, out_pending);
}

tensord_error *tensord_call(tensord_client *client, const tensord_request *request,
                            const tensord_call_options *options, tensord_reply **out_reply) {
  *out_reply = NULL;
  td_error err;
  tensord_call_options known;
  td_status status = td_read_call_options(options, &known, &err);
  tensord_error *error = status == TD_OK ? td_client_enter(client) : td_client_error(status, &err);
  if (error) return error;
  const td_invocation what = {request, &known, .deadline = td_deadline_of(&known)};
  return td_client_leave(client, td_invoke(client, &what, out_reply));
}

/* Waits for the reply, and gives it as an info. */
static tensord_error *ask(tensord_client *client, td_invocation what,
                          const tensord_call_options *options, tensord_info **out_info) {
  tensord_error *error = td_client_enter(client);
  if (error) return error;
  what.deadline = td_deadline_of(options);
  tensord_reply *reply;
  error = td_invoke(client, &what, &reply);
  return td_client_leave(client, error ? error : td_info_wrap(reply, reply->message, out_info));
}

static tensord_error *ask_about_daemon(tensord_client *client, td_method method,
                                       ProtobufCMessage *message,
                                       const tensord_call_options *options,
                                       tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  td_error err;
  tensord_call_options known;
  td_status status = td_read_call_options(options, &known, &err);
  if (status != TD_OK) return td_client_error(status, &err);
  return ask(client, (td_invocation){.method = method, .message = message}, &known, out_info);
}

tensord_error *tensord_status(tensord_client *client, const tensord_call_options *options,
                              tensord_info **out_info) {
  Tensord__V1__StatusRequest message = TENSORD__V1__STATUS_REQUEST__INIT;
  return ask_about_daemon(client, TD_METHOD_STATUS, &message.base, options, out_info);
}

tensord_error *tensord_list_ops(tensord_client *client, const char *name,
                                const tensord_call_options *options, tensord_info **out_info) {
  Tensord__V1__ListOpsRequest message = TENSORD__V1__LIST_OPS_REQUEST__INIT;
  if (name) message.name = (char *)name;
  return ask_about_daemon(client, TD_METHOD_LIST_OPS, &message.base, options, out_info);
}

tensord_error *tensord_evict_session(tensord_client *client, uint64_t number,
                                     const tensord_call_options *options) {
  Tensord__V1__EvictSessionRequest message = TENSORD__V1__EVICT_SESSION_REQUEST__INIT;
  message.number = number;
  return ask_about_daemon(client, TD_METHOD_EVICT_SESSION, &message.base, options, NULL);
}

tensord_error *tensord_list_models(tensord_client *client, const tensord_call_options *options,
                                   tensord_info **out_info) {
  Inference__RepositoryIndexRequest message = INFERENCE__REPOSITORY_INDEX_REQUEST__INIT;
  return ask_about_daemon(client, TD_METHOD_LIST_MODELS, &message.base, options, out_info);
}

/* The three requests about a model are alike on the wire. */
static tensord_error *ask_about_model(tensord_client *client, td_method method, const char *model,
                                      const char *version, const tensord_call_options *options,
                                      tensord_info **out_info) {
  Inference__ModelMetadataRequest message = INFERENCE__MODEL_METADATA_REQUEST__INIT;
  if (model) message.name = (char *)model;
  if (version) message.version = (char *)version;
  return ask_about_daemon(client, method, &message.base, options, out_info);
}

tensord_error *tensord_model_metadata(tensord_client *client, const char *model,
                                      const char *version, const tensord_call_options *options,
                                      tensord_info **out_info) {
  return ask_about_model(client, TD_METHOD_MODEL_METADATA, model, version, options, out_info);
}

tensord_error *tensord_model_config(tensord_client *client, const char *model, const char *version,
                                    const tensord_call_options *options, tensord_info **out_info) {
  return ask_about_model(client, TD_METHOD_MODEL_CONFIG, model, version, options, out_info);
}

tensord_error *tensord_model_statistics(tensord_client *client, const char *model,
                                        const char *version, const tensord_call_options *options,
                                        tensord_info **out_info) {
  return ask_about_model(client, TD_METHOD_MODEL_STATISTICS, model, version, options, out_info);
}

/* So are these two. */
static tensord_error *change_model(tensord_client *client, td_method method, const char *model,
                                   const tensord_call_options *options) {
  if (!model) return td_null_error("the model's name");
  Inference__RepositoryModelLoadRequest message = INFERENCE__REPOSITORY_MODEL_LOAD_REQUEST__INIT;
  message.model_name = (char *)model;
  return ask_about_daemon(client, method, &message.base, options, NULL);
}

tensord_error *tensord_load_model(tensord_client *client, const char *model,
                                  const tensord_call_options *options) {
  return change_model(client, TD_METHOD_LOAD_MODEL, model, options);
}

tensord_error *tensord_unload_model(tensord_client *client, const char *model,
                                    const tensord_call_options *options) {
  return change_model(client, TD_METHOD_UNLOAD_MODEL, model, options);
}

/* as is NULL to move it, and device NULL to take the options'. */
static tensord_error *copy(tensord_client *client, tensord_ref tensor, const tensord_ref *as,
                           const char *device, const tensord_call_options *options,
                           tensord_info **out_info) {
  td_error err;
  tensord_call_options known;
  Tensord__V1__Ref source, keep;
  td_status status = td_read_resident_options(options, as, &known, &err);
  if (status == TD_OK) status = td_ref_message(tensor, &source, &err);
  if (status == TD_OK && as) status = td_ref_message(*as, &keep, &err);
  if (status != TD_OK) return td_client_error(status, &err);
  Tensord__V1__CopyRequest message = TENSORD__V1__COPY_REQUEST__INIT;
  message.tensor = &source;
  message.keep = as ? &keep : NULL;
  message.durable = (known.flags & TENSORD_CALL_DURABLE) != 0;
  message.shared = (known.flags & TENSORD_CALL_SHARED) != 0;
  if (device || known.device) message.device = (char *)(device ? device : known.device);
  td_session_use use = tensor.handle      ? TD_SESSION_READS
                       : as && as->handle ? TD_SESSION_STORES
                                          : TD_SESSION_UNUSED;
  return ask(client, (td_invocation){.method = TD_METHOD_COPY, &message.base, use}, &known,
             out_info);
}

tensord_error *tensord_copy(tensord_client *client, tensord_ref tensor, tensord_ref as,
                            const tensord_call_options *options, tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  return copy(client, tensor, &as, NULL, options, out_info);
}

tensord_error *tensord_move(tensord_client *client, tensord_ref tensor, const char *device,
                            const tensord_call_options *options, tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  return device ? copy(client, tensor, NULL, device, options, out_info)
                : td_null_error("the device");
}

/* A move to where the tensor is changes nothing. */
tensord_error *tensord_describe(tensord_client *client, tensord_ref tensor,
                                const tensord_call_options *options, tensord_info **out_info) {
  return tensord_move(client, tensor, "", options, out_info);
}

static td_status free_message(const tensord_ref *tensors, size_t count, td_arena *arena,
                              Tensord__V1__FreeRequest *message, td_session_use *out_use,
                              td_error *err) {
  Tensord__V1__Ref *refs = TD_ARENA_NEW(arena, Tensord__V1__Ref, count);
  message->tensors = TD_ARENA_NEW(arena, Tensord__V1__Ref *, count);
  if (!refs || !message->tensors) return td_out_of_memory(err, count * sizeof *refs);
  message->n_tensors = count;
  for (size_t i = 0; i < count; i++) {
    TD_TRY(td_ref_message(tensors[i], message->tensors[i] = &refs[i], err));
    if (tensors[i].handle) *out_use = message->missing_ok ? TD_SESSION_STORES : TD_SESSION_READS;
  }
  return TD_OK;
}

tensord_error *tensord_drop(tensord_client *client, const tensord_ref *tensors, size_t count,
                            const tensord_call_options *options) {
  if (!tensors && count) return td_null_error("the list of tensors");
  td_error err;
  tensord_call_options known;
  td_status status = td_read_resident_options(options, NULL, &known, &err);
  if (status != TD_OK) return td_client_error(status, &err);
  Tensord__V1__FreeRequest message = TENSORD__V1__FREE_REQUEST__INIT;
  message.missing_ok = (known.flags & TENSORD_CALL_MISSING_OK) != 0;
  td_invocation what = {.method = TD_METHOD_FREE, &message.base};
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  status = free_message(tensors, count, &arena, &message, &what.session_use, &err);
  tensord_error *error =
      status == TD_OK ? ask(client, what, &known, NULL) : td_client_error(status, &err);
  td_arena_free(&arena);
  return error;
}
