#include "client/lib/reply.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/error.h"
#include "client/lib/inference.h"
#include "kernels/base/shape.h"
#include "proto/wire/decode.h"
#include "tensord/v1/compute.pb-c.h"

/* Of a reply apart from its tensor data, on the wire and once decoded. */
#define MAX_SMALL_BYTES (16 * TD_MIB)
#define MAX_DECODED_BYTES (256 * TD_MIB)

struct tensord_tensor {
  const Tensord__V1__Tensor *message;
  size_t bytes;
  const char *name;   /* Of a model's output. */
  const void *shared; /* The elements, if they are not in the message. */
  pthread_mutex_t lock;
  void *data; /* Made by the first tensord_tensor_data(). */
};

static const ProtobufCMessageDescriptor *const reply_types[TD_METHOD_COUNT] = {
#define TD_METHOD(name, path, reply) &reply,
#include "client/lib/methods.def"
#undef TD_METHOD
};

void tensord_reply_free(tensord_reply *reply) {
  for (tensord_reply *next; reply; reply = next) {
    next = reply->next_page;
    for (size_t i = 0; i < reply->output_count; i++) {
      pthread_mutex_destroy(&reply->outputs[i].lock);
      free(reply->outputs[i].data);
    }
    td_block_return(reply->block, true);
    td_received_free(reply->received);
    td_arena_free(&reply->arena);
    free(reply);
  }
}

static const Tensord__V1__CallReply *call_reply(const tensord_reply *reply) {
  return (const Tensord__V1__CallReply *)reply->message;
}

static td_status list_outputs(tensord_reply *reply, td_error *err) {
  size_t count = call_reply(reply)->n_outputs;
  reply->outputs = TD_ARENA_NEW(&reply->arena, tensord_tensor, count);
  if (!reply->outputs) return td_out_of_memory(err, count * sizeof *reply->outputs);
  for (size_t i = 0; i < count; i++) {
    const Tensord__V1__Tensor *output = call_reply(reply)->outputs[i];
    reply->outputs[i] =
        (tensord_tensor){output, output->data.len, "", .lock = PTHREAD_MUTEX_INITIALIZER};
  }
  reply->output_count = count;
  return TD_OK;
}

/* A model's answer is read as a CallReply, so that one set of accessors serves both. */
static td_status list_model_outputs(tensord_reply *reply, td_error *err) {
  const Inference__ModelInferResponse *response = (void *)reply->message;
  TD_TRY(td_inference_as_call(response, &reply->arena, &reply->message, err));
  TD_TRY(list_outputs(reply, err));
  reply->model_version = response->model_version;
  for (size_t i = 0; i < response->n_outputs; i++) {
    tensord_tensor *tensor = &reply->outputs[i];
    tensor->name = response->outputs[i]->name;
    if (response->n_raw_output_contents) continue;
    TD_TRY(td_inference_unpack(response->outputs[i], &tensor->data, &tensor->bytes, err));
    tensor->shared = tensor->data;
  }
  return TD_OK;
}

static td_status decode(tensord_reply *reply, const ProtobufCMessageDescriptor *type,
                        td_error *err) {
  static const td_wire_rules rules = {
      .skip_unknown = true, .max_small_bytes = MAX_SMALL_BYTES, .max_items = MAX_SMALL_BYTES};
  size_t count = td_received_span_count(reply->received);
  td_span *spans = TD_ARENA_NEW(&reply->arena, td_span, count);
  if (!spans) return td_out_of_memory(err, count * sizeof *spans);
  td_received_spans(reply->received, spans);
  TD_TRY(td_wire_decode(type, spans, count, &rules, &reply->arena, &reply->message, err));
  if (type == &inference__model_infer_response__descriptor) return list_model_outputs(reply, err);
  return type == &tensord__v1__call_reply__descriptor ? list_outputs(reply, err) : TD_OK;
}

/* The caller's request was not at fault, so the code must not say that it was. */
static tensord_error *bad_reply(td_status status, td_error *err) {
  td_error_prefix(err, "bad reply");
  return td_client_error(status == TD_INVALID_ARGUMENT ? TD_INTERNAL : status, err);
}

/* Frees the reply if there is an error, which it returns. */
static tensord_error *unless(tensord_error *error, tensord_reply **reply) {
  if (!error) return NULL;
  tensord_reply_free(*reply);
  *reply = NULL;
  return error;
}

tensord_error *td_reply_decode(td_method method, td_received *received, tensord_reply **out_reply) {
  tensord_reply *reply = *out_reply = malloc(sizeof *reply);
  if (!reply) {
    td_received_free(received);
    return td_memory_error(sizeof *reply);
  }
  memset(reply, 0, offsetof(tensord_reply, arena));
  reply->received = received;
  td_arena_init(&reply->arena, reply->first_block, sizeof reply->first_block, MAX_DECODED_BYTES);
  td_error err;
  td_status status = decode(reply, reply_types[method], &err);
  return status == TD_OK ? NULL : unless(bad_reply(status, &err), out_reply);
}

tensord_error *td_reply_from(td_method method, const td_outcome *outcome,
                             tensord_reply **out_reply) {
  if (outcome->code == TD_OK) return td_reply_decode(method, outcome->received, out_reply);
  *out_reply = NULL;
  return td_outcome_error(outcome);
}

tensord_error *td_reply_unwrap(tensord_reply **reply) {
  const Tensord__V1__StreamReply *outer = (const Tensord__V1__StreamReply *)(*reply)->message;
  if (outer->outcome_case == TENSORD__V1__STREAM_REPLY__OUTCOME_ERROR) {
    const Tensord__V1__Error *error = outer->error;
    bool known = error->code > TD_OK && error->code <= TD_UNAUTHENTICATED;
    return unless(td_client_error_new(known ? (td_status)error->code : TD_UNKNOWN, error->reason,
                                      error->message),
                  reply);
  }
  if (outer->outcome_case != TENSORD__V1__STREAM_REPLY__OUTCOME_REPLY)
    return unless(td_bad_reply("it has neither a result nor an error"), reply);
  (*reply)->message = &outer->reply->base;
  td_error err;
  return unless(td_client_error(list_outputs(*reply, &err), &err), reply);
}

size_t td_reply_output_size(const tensord_reply *reply, size_t index) {
  const Tensord__V1__Tensor *message = reply->outputs[index].message;
  td_error err;
  td_type type;
  bool known = td_dtype_parse(message->dtype, &type.dtype, &err) == TD_OK &&
               td_type_make(type.dtype, message->shape, message->n_shape, &type, &err) == TD_OK;
  return known ? td_type_bytes(&type) : 0;
}

void td_reply_place_output(tensord_reply *reply, size_t index, const void *data, size_t bytes) {
  reply->outputs[index].shared = data;
  reply->outputs[index].bytes = bytes;
}

size_t tensord_reply_output_count(const tensord_reply *reply) { return reply->output_count; }

const tensord_tensor *tensord_reply_output(const tensord_reply *reply, size_t index) {
  return index < reply->output_count ? &reply->outputs[index] : NULL;
}

const char *tensord_reply_device(const tensord_reply *reply) { return call_reply(reply)->device; }
uint64_t tensord_reply_queue_ns(const tensord_reply *reply) { return call_reply(reply)->queue_ns; }
uint64_t tensord_reply_run_ns(const tensord_reply *reply) { return call_reply(reply)->run_ns; }
const char *tensord_reply_plan(const tensord_reply *reply) { return call_reply(reply)->plan; }
uint64_t tensord_reply_peak_bytes(const tensord_reply *reply) {
  return call_reply(reply)->peak_bytes;
}

const char *tensord_reply_model_version(const tensord_reply *reply) {
  return reply->model_version ? reply->model_version : "";
}

const char *tensord_tensor_name(const tensord_tensor *tensor) { return tensor->name; }
const char *tensord_tensor_dtype(const tensord_tensor *tensor) { return tensor->message->dtype; }
size_t tensord_tensor_rank(const tensord_tensor *tensor) { return tensor->message->n_shape; }
const int64_t *tensord_tensor_shape(const tensord_tensor *tensor) { return tensor->message->shape; }
size_t tensord_tensor_bytes(const tensord_tensor *tensor) { return tensor->bytes; }

bool tensord_tensor_extent_is_known(const tensord_tensor *tensor, size_t axis) {
  for (size_t i = 0; i < tensor->message->n_unknown_axes; i++)
    if (tensor->message->unknown_axes[i] == axis) return false;
  return true;
}

/* Callers index the data by the shape, so the two must agree. A dtype or a rank that only a newer
 * daemon knows cannot be checked. */
static tensord_error *check_elements(const tensord_tensor *tensor) {
  const Tensord__V1__Tensor *message = tensor->message;
  td_error err;
  td_type type;
  if (td_dtype_parse(message->dtype, &type.dtype, &err) != TD_OK || message->n_shape > TD_MAX_RANK)
    return NULL;
  if (td_type_make(type.dtype, message->shape, message->n_shape, &type, &err) != TD_OK)
    return bad_reply(TD_INTERNAL, &err);
  if (tensor->bytes == td_type_bytes(&type)) return NULL;
  if (tensor->bytes == 0)
    return td_client_error_new(
        TD_FAILED_PRECONDITION, "",
        "the tensor came without its elements, as when it is kept or after a dry run");
  return bad_reply(
      td_refuse(&err, MALFORMED, "%s%s needs %zu bytes, and %zu came", message->dtype,
                td_format_shape(&type.shape).text, td_type_bytes(&type), tensor->bytes),
      &err);
}

tensord_error *tensord_tensor_copy(const tensord_tensor *tensor, void *out, size_t capacity) {
  tensord_error *error = check_elements(tensor);
  if (error) return error;
  if (capacity < tensor->bytes) return td_no_room_error(tensor->bytes, capacity);
  if (tensor->shared)
    td_copy_in_parallel(out, tensor->shared, tensor->bytes);
  else
    td_wire_copy(&tensor->message->data, out);
  return NULL;
}

tensord_error *tensord_tensor_data(const tensord_tensor *tensor, const void **out_data) {
  *out_data = NULL;
  tensord_error *error = check_elements(tensor);
  if (error) return error;
  if ((*out_data = tensor->shared)) return NULL;
  tensord_tensor *cache = (tensord_tensor *)tensor;
  size_t bytes = td_align_up(tensor->message->data.len + 1, TD_DATA_ALIGNMENT);
  pthread_mutex_lock(&cache->lock);
  if (!cache->data && (cache->data = aligned_alloc(TD_DATA_ALIGNMENT, bytes)))
    td_wire_copy(&tensor->message->data, cache->data);
  *out_data = cache->data;
  pthread_mutex_unlock(&cache->lock);
  return *out_data ? NULL : td_memory_error(bytes);
}
