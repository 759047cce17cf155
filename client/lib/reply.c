#include "client/lib/reply.h"

#include <pthread.h>
#include <stdlib.h>

#include "client/lib/error.h"
#include "kernels/base/shape.h"
#include "proto/wire/decode.h"
#include "tensord/v1/compute.pb-c.h"

enum { DATA_ALIGNMENT = 64 };

/* Of a reply apart from its tensor data, on the wire and once decoded. */
#define MAX_SMALL_BYTES (16 * TD_MIB)
#define MAX_DECODED_BYTES (256 * TD_MIB)

struct tensord_tensor {
  const Tensord__V1__Tensor *message;
  pthread_mutex_t lock;
  void *data; /* Made by the first tensord_tensor_data(). */
};

tensord_reply *td_reply_new(const ProtobufCMessageDescriptor *descriptor,
                            tensord_callback *callback, void *context) {
  tensord_reply *reply = malloc(sizeof *reply);
  if (!reply) return NULL;
  reply->descriptor = descriptor;
  reply->callback = callback;
  reply->context = context;
  reply->received = NULL;
  reply->output_count = 0;
  td_arena_init(&reply->arena, reply->first_block, sizeof reply->first_block, MAX_DECODED_BYTES);
  return reply;
}

void tensord_reply_free(tensord_reply *reply) {
  if (!reply) return;
  for (size_t i = 0; i < reply->output_count; i++) {
    pthread_mutex_destroy(&reply->outputs[i].lock);
    free(reply->outputs[i].data);
  }
  td_received_free(reply->received);
  td_arena_free(&reply->arena);
  free(reply);
}

static const Tensord__V1__CallReply *call_reply(const tensord_reply *reply) {
  return (const Tensord__V1__CallReply *)reply->message;
}

static td_status decode(tensord_reply *reply, td_error *err) {
  static const td_wire_rules rules = {
      .skip_unknown = true, .max_small_bytes = MAX_SMALL_BYTES, .max_items = MAX_SMALL_BYTES};
  size_t count = td_received_span_count(reply->received);
  td_span *spans = TD_ARENA_NEW(&reply->arena, td_span, count);
  if (!spans) return td_out_of_memory(err, count * sizeof *spans);
  td_received_spans(reply->received, spans);
  TD_TRY(
      td_wire_decode(reply->descriptor, spans, count, &rules, &reply->arena, &reply->message, err));
  if (reply->descriptor != &tensord__v1__call_reply__descriptor) return TD_OK;

  count = call_reply(reply)->n_outputs;
  reply->outputs = TD_ARENA_NEW(&reply->arena, tensord_tensor, count);
  if (!reply->outputs) return td_out_of_memory(err, count * sizeof *reply->outputs);
  for (size_t i = 0; i < count; i++)
    reply->outputs[i] =
        (tensord_tensor){call_reply(reply)->outputs[i], PTHREAD_MUTEX_INITIALIZER, NULL};
  reply->output_count = count;
  return TD_OK;
}

/* The caller's request was not at fault, so the code must not say that it was. */
static tensord_error *bad_reply(td_status status, td_error *err) {
  td_error_prefix(err, "bad reply");
  return td_client_error(status == TD_INVALID_ARGUMENT ? TD_INTERNAL : status, err);
}

void td_reply_arrived(void *context, const td_outcome *outcome) {
  tensord_reply *reply = context;
  tensord_callback *callback = reply->callback;
  void *callback_context = reply->context;
  tensord_error *error = NULL;
  if (outcome->code == TD_OK) {
    td_error err;
    reply->received = outcome->received;
    td_status status = decode(reply, &err);
    if (status != TD_OK) error = bad_reply(status, &err);
  } else {
    error = td_client_error_new(outcome->code, outcome->reason, outcome->message);
  }
  if (error) {
    tensord_reply_free(reply);
    reply = NULL;
  }
  callback(callback_context, reply, error);
}

size_t tensord_reply_output_count(const tensord_reply *reply) { return reply->output_count; }

const tensord_tensor *tensord_reply_output(const tensord_reply *reply, size_t index) {
  return index < reply->output_count ? &reply->outputs[index] : NULL;
}

const char *tensord_reply_device(const tensord_reply *reply) { return call_reply(reply)->device; }
uint64_t tensord_reply_queue_ns(const tensord_reply *reply) { return call_reply(reply)->queue_ns; }
uint64_t tensord_reply_run_ns(const tensord_reply *reply) { return call_reply(reply)->run_ns; }
const char *tensord_reply_plan(const tensord_reply *reply) { return call_reply(reply)->plan; }

const char *tensord_tensor_dtype(const tensord_tensor *tensor) { return tensor->message->dtype; }
size_t tensord_tensor_rank(const tensord_tensor *tensor) { return tensor->message->n_shape; }
const int64_t *tensord_tensor_shape(const tensord_tensor *tensor) { return tensor->message->shape; }
size_t tensord_tensor_bytes(const tensord_tensor *tensor) { return tensor->message->data.len; }

/* Callers index the data by the shape, so the two must agree. A dtype or a rank that only a newer
 * daemon knows cannot be checked. */
static tensord_error *check_elements(const Tensord__V1__Tensor *message) {
  td_error err;
  td_type type;
  if (td_dtype_parse(message->dtype, &type.dtype, &err) != TD_OK || message->n_shape > TD_MAX_RANK)
    return NULL;
  if (td_type_make(type.dtype, message->shape, message->n_shape, &type, &err) != TD_OK)
    return bad_reply(TD_INTERNAL, &err);
  if (message->data.len == td_type_bytes(&type)) return NULL;
  if (message->data.len == 0)
    return td_client_error_new(TD_FAILED_PRECONDITION, "",
                               "the tensor came without its elements, as after a dry run");
  return bad_reply(
      td_refuse(&err, MALFORMED, "%s%s needs %zu bytes, and %zu came", message->dtype,
                td_format_shape(&type.shape).text, td_type_bytes(&type), message->data.len),
      &err);
}

tensord_error *tensord_tensor_copy(const tensord_tensor *tensor, void *out, size_t capacity) {
  const ProtobufCBinaryData *data = &tensor->message->data;
  tensord_error *error = check_elements(tensor->message);
  if (error) return error;
  td_error err;
  if (capacity < data->len)
    return td_client_error(
        td_fail(&err, TD_INVALID_ARGUMENT, "the tensor has %zu bytes, and there is room for %zu",
                data->len, capacity),
        &err);
  td_wire_copy(data, out);
  return NULL;
}

tensord_error *tensord_tensor_data(const tensord_tensor *tensor, const void **out_data) {
  *out_data = NULL;
  tensord_error *error = check_elements(tensor->message);
  if (error) return error;
  tensord_tensor *cache = (tensord_tensor *)tensor;
  size_t bytes = td_align_up(tensor->message->data.len + 1, DATA_ALIGNMENT);
  pthread_mutex_lock(&cache->lock);
  if (!cache->data && (cache->data = aligned_alloc(DATA_ALIGNMENT, bytes)))
    td_wire_copy(&tensor->message->data, cache->data);
  *out_data = cache->data;
  pthread_mutex_unlock(&cache->lock);
  td_error err;
  return *out_data ? NULL : td_client_error(td_out_of_memory(&err, bytes), &err);
}
