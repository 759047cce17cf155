/* Uploads: in one message if the tensor is small or can be shared, and otherwise in chunks. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/lib/error.h"
#include "client/lib/info.h"
#include "client/lib/invocation.h"
#include "client/lib/options.h"
#include "client/lib/pipe.h"
#include "client/lib/retry.h"
#include "client/lib/sharing.h"
#include "kernels/base/shape.h"

enum { CHUNKS_IN_FLIGHT = 4 };

typedef struct {
  tensord_client *client;
  int64_t deadline;
  Tensord__V1__Ref keep;
  td_shared_input input;
  Tensord__V1__PutRequest first;
  uint64_t bytes;
  const char *data; /* Or else: */
  tensord_reader *reader;
  void *context;
  char *buffers; /* The latest chunks that the reader gave. */
  size_t chunk_bytes;
  uint64_t read;
} upload;

/* Spares the upload of what would be refused at its end. The daemon judges types that this library
 * does not know. */
static td_status check_length(const Tensord__V1__Tensor *tensor, uint64_t bytes, td_error *err) {
  td_type type;
  if (td_dtype_parse(tensor->dtype, &type.dtype, err) != TD_OK ||
      td_type_make(type.dtype, tensor->shape, tensor->n_shape, &type, err) != TD_OK ||
      td_type_bytes(&type) == bytes)
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "put: %s%s needs %zu bytes, and %" PRIu64 " were given",
                 tensor->dtype, td_format_shape(&type.shape).text, td_type_bytes(&type), bytes);
}

static td_status prepare(upload *put, tensord_ref as, const char *dtype, const int64_t *shape,
                         size_t rank, const tensord_call_options *given, td_error *err) {
  tensord_call_options options;
  TD_TRY(td_read_resident_options(given, &as, &options, err));
  put->deadline = td_deadline_of(&options);
  TD_TRY(td_ref_message(as, &put->keep, err));
  if (!dtype || (!shape && rank))
    return td_fail(err, TD_INVALID_ARGUMENT, "a tensor's %s is NULL", dtype ? "shape" : "dtype");
  Tensord__V1__Tensor *tensor = &put->input.tensor;
  tensord__v1__tensor__init(tensor);
  tensord__v1__shared_bytes__init(&put->input.place);
  tensor->dtype = (char *)dtype;
  tensor->shape = (int64_t *)shape;
  tensor->n_shape = rank;
  tensord__v1__put_request__init(&put->first);
  put->first.keep = &put->keep;
  put->first.tensor = tensor;
  put->first.durable = (options.flags & TENSORD_CALL_DURABLE) != 0;
  put->first.shared = (options.flags & TENSORD_CALL_SHARED) != 0;
  if (options.device) put->first.device = (char *)options.device;
  return check_length(tensor, put->bytes, err);
}

/* Leaves out_reply NULL, with no error, if chunks must be tried. */
static tensord_error *send_whole(upload *put, tensord_reply **out_reply) {
  tensord_client *client = put->client;
  td_sharing sharing = {&put->input, .input_count = 1};
  put->input.tensor.data = put->input.elements =
      (ProtobufCBinaryData){put->bytes, (uint8_t *)put->data};
  tensord_error *error = NULL;
  if (put->bytes >= TD_SHARED_MIN_BYTES) error = td_share_waiting(client, &sharing, put->deadline);
  if (!error && (sharing.bytes || put->bytes <= client->session.chunk_bytes)) {
    /* A region's number means nothing in another session, so that message is not sent again. */
    td_session_use use = sharing.bytes      ? TD_SESSION_READS
                         : put->keep.handle ? TD_SESSION_STORES
                                            : TD_SESSION_UNUSED;
    const td_invocation what = {
        .method = TD_METHOD_PUT, &put->first.base, use, put->deadline, .once = true};
    error = td_invoke(client, &what, out_reply);
  }
  if (!error) client->shared_traffic += sharing.bytes;
  td_sharing_end(&sharing, !error);
  put->input.tensor.data = (ProtobufCBinaryData){0};
  if (!td_worth_sending_inline(client->pool, error)) return error;
  tensord_error_free(error);
  return NULL;
}

/* Stops without an error if the call has ended, which then has its own. */
static tensord_error *send_chunks(upload *put, td_pipe *pipe, sem_t returned[CHUNKS_IN_FLIGHT],
                                  bool *out_ended) {
  tensord_error *error = td_pipe_send(pipe, &put->first.base, NULL, out_ended);
  Tensord__V1__PutRequest message = TENSORD__V1__PUT_REQUEST__INIT;
  for (uint64_t sent = 0; sent < put->bytes && !*out_ended; sent += put->chunk_bytes) {
    size_t slot = sent / put->chunk_bytes % CHUNKS_IN_FLIGHT;
    td_sem_wait(&returned[slot]);
    message.chunk.len = TD_MIN(put->chunk_bytes, put->bytes - sent);
    message.chunk.data =
        (uint8_t *)(put->reader ? put->buffers + slot * put->chunk_bytes : put->data + sent);
    if (put->reader && sent == put->read) {
      if (!put->reader(put->context, message.chunk.data, message.chunk.len)) {
        sem_post(&returned[slot]);
        return td_client_error_new(TD_CANCELLED, "", "the reader gave up the put");
      }
      put->read += message.chunk.len;
    }
    error = td_pipe_send(pipe, &message.base, &returned[slot], out_ended);
  }
  if (!error) td_duplex_end(pipe->exchange);
  return error;
}

static tensord_error *send_in_chunks(upload *put, tensord_reply **out_reply) {
  /* What has been read cannot be read again, so the session must be there. It also has the limits.
   */
  tensord_error *error = td_open_session(put->client, put->deadline);
  if (error) return error;
  if (!put->buffers) put->chunk_bytes = put->client->session.chunk_bytes;
  size_t buffer_bytes = CHUNKS_IN_FLIGHT * put->chunk_bytes;
  if (put->reader && !put->buffers && !(put->buffers = malloc(buffer_bytes)))
    return td_memory_error(buffer_bytes);
  td_pipe pipe;
  if ((error = td_pipe_open(&pipe, put->client, TD_METHOD_PUT, put->deadline))) return error;
  sem_t returned[CHUNKS_IN_FLIGHT];
  for (int i = 0; i < CHUNKS_IN_FLIGHT; i++) sem_init(&returned[i], 0, 1);
  bool cut_short;
  error = send_chunks(put, &pipe, returned, &cut_short);
  if (!error) error = td_pipe_receive(&pipe, out_reply);
  error = td_pipe_close(&pipe, error);
  for (int i = 0; i < CHUNKS_IN_FLIGHT; i++) {
    td_sem_wait(&returned[i]);
    sem_destroy(&returned[i]);
  }
  /* The daemon stores nothing before it has the last byte. */
  if (cut_short && td_error_fate(error) == TD_FATE_LOST) td_error_set_fate(error, TD_FATE_UNSENT);
  return error;
}

static tensord_error *ask_for_receipt(upload *put, tensord_reply **out_reply) {
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_invocation what = {.session_use = TD_SESSION_READS, .deadline = put->deadline};
  what.message = td_receipt_request(TD_METHOD_PUT, &put->first.base, &arena, &what.method);
  tensord_error *error =
      what.message ? td_invoke(put->client, &what, out_reply) : td_memory_error(sizeof what);
  td_arena_free(&arena);
  return error;
}

static tensord_error *send_with_retries(upload *put, tensord_reply **out_reply) {
  const ProtobufCMessage *request = &put->first.base;
  bool fresh = td_claim_handles(TD_METHOD_PUT, request);
  td_retry retry = {0};
  tensord_error *error;
  do {
    tensord_reply_free(*out_reply);
    *out_reply = NULL;
    error = put->reader ? NULL : send_whole(put, out_reply);
    if (!error && !*out_reply) error = send_in_chunks(put, out_reply);
    if (td_retry_met_itself(&retry, TD_METHOD_PUT, request, error)) {
      if (fresh) {
        tensord_error_free(error);
        error = ask_for_receipt(put, out_reply);
      }
      if (error) error = td_retry_doubt(&retry, error);
    }
    if (!error) break;
    bool first_chunks_gone = put->read > CHUNKS_IN_FLIGHT * put->chunk_bytes;
    td_effect effect =
        first_chunks_gone ? TD_EFFECT_UNREPEATABLE : td_effect_of(TD_METHOD_PUT, request);
    error = td_retry_wait(&retry, put->client, effect, put->deadline, error);
  } while (!error);
  td_retry_end(&retry);
  free(put->buffers);
  return error;
}

static tensord_error *store(upload *put, tensord_ref as, const char *dtype, const int64_t *shape,
                            size_t rank, const tensord_call_options *options,
                            tensord_info **out_info) {
  td_error err;
  td_status status = prepare(put, as, dtype, shape, rank, options, &err);
  tensord_error *error =
      status == TD_OK ? td_client_enter(put->client) : td_client_error(status, &err);
  if (error) return error;
  tensord_reply *reply = NULL;
  error = send_with_retries(put, &reply);
  if (!error && reply)
    return td_client_leave(put->client, td_info_wrap(reply, reply->message, out_info));
  tensord_reply_free(reply);
  return td_client_leave(put->client, error ? error : td_bad_reply("a put ended without one"));
}

tensord_error *tensord_put(tensord_client *client, tensord_ref as, const char *dtype,
                           const int64_t *shape, size_t rank, const void *data, size_t bytes,
                           const tensord_call_options *options, tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  if (!data && bytes) return td_null_error("a tensor's data");
  upload put = {client, .bytes = bytes, .data = data};
  return store(&put, as, dtype, shape, rank, options, out_info);
}

tensord_error *tensord_put_from(tensord_client *client, tensord_ref as, const char *dtype,
                                const int64_t *shape, size_t rank, tensord_reader *reader,
                                void *context, uint64_t bytes, const tensord_call_options *options,
                                tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  if (!reader) return td_null_error("the reader");
  upload put = {client, .bytes = bytes, .reader = reader, .context = context};
  return store(&put, as, dtype, shape, rank, options, out_info);
}
