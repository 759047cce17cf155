/* Downloads: through shared memory if the tensor may be large, and otherwise in chunks. */
#include <stdlib.h>

#include "client/lib/error.h"
#include "client/lib/info.h"
#include "client/lib/invocation.h"
#include "client/lib/options.h"
#include "client/lib/pipe.h"
#include "client/lib/retry.h"
#include "client/lib/sharing.h"
#include "proto/wire/decode.h"

#define PIECE_BYTES TD_MIB /* The most that a writer gets at once. */

typedef struct {
  tensord_client *client;
  char *out; /* The caller's memory, or with a writer room for one piece. */
  size_t capacity;
  tensord_writer *writer;
  void *context;

  int64_t deadline;
  Tensord__V1__GetRequest request;
  tensord_reply *first; /* It has the info. */
  uint64_t received;
} download;

static const Tensord__V1__GetReply *message_of(const tensord_reply *reply) {
  return (const Tensord__V1__GetReply *)reply->message;
}

static tensord_error *hand_to_writer(const download *get, size_t bytes) {
  if (get->writer(get->context, (const tensord_info *)message_of(get->first)->info, get->out,
                  bytes))
    return NULL;
  return td_client_error_new(TD_CANCELLED, "", "the writer gave up the get");
}

static tensord_error *take_info(const download *get) {
  const Tensord__V1__TensorInfo *info = message_of(get->first)->info;
  if (!info) return td_bad_reply("a get began without the tensor's type");
  if (get->writer) return hand_to_writer(get, 0);
  return info->bytes > get->capacity ? td_no_room_error(info->bytes, get->capacity) : NULL;
}

/* Leaves get->first NULL, with no error, if chunks must be tried. */
static tensord_error *fetch_shared(download *get) {
  tensord_client *client = get->client;
  td_shared_output output = {&get->request.into, .wanted = get->capacity};
  td_sharing sharing = {.outputs = &output, .output_count = 1};
  tensord_error *error = td_share_waiting(client, &sharing, get->deadline);
  if (!error && sharing.bytes) {
    const td_invocation what = {
        .method = TD_METHOD_GET, &get->request.base, TD_SESSION_READS, get->deadline, .once = true};
    error = td_invoke(client, &what, &get->first);
  }
  if (get->first && !(error = take_info(get))) {
    get->received = message_of(get->first)->info->bytes;
    td_copy_in_parallel(get->out, sharing.output_data, get->received);
    client->shared_traffic += get->received;
  }
  td_sharing_end(&sharing, !error);
  if (get->first || !td_worth_sending_inline(client->pool, error)) return error;
  tensord_error_free(error);
  return NULL;
}

static tensord_error *take_chunk(download *get, const ProtobufCBinaryData *chunk) {
  if (chunk->len > message_of(get->first)->info->bytes - get->received)
    return td_bad_reply("a get ran past the tensor's length");
  if (!get->writer && chunk->len) td_wire_copy(chunk, get->out + get->received);
  get->received += chunk->len;
  tensord_error *error = NULL;
  for (size_t at = 0; get->writer && at < chunk->len && !error; at += PIECE_BYTES) {
    size_t bytes = TD_MIN(PIECE_BYTES, chunk->len - at);
    td_wire_copy_part(chunk, at, bytes, get->out);
    error = hand_to_writer(get, bytes);
  }
  return error;
}

/* malloc gives the top of its heap back to the system as soon as that is free, and faulting it in
 * again for the next chunks would halve the rate. So the chunk that lies highest stays until the
 * end, and the others reuse the memory under it. */
static void free_the_lower(tensord_reply **highest, tensord_reply *reply) {
  if (!*highest || td_received_top(reply->received) > td_received_top((*highest)->received)) {
    tensord_reply *lower = *highest;
    *highest = reply;
    reply = lower;
  }
  tensord_reply_free(reply);
}

static tensord_error *fetch_chunks(download *get) {
  tensord_client *client = get->client;
  bool opens = get->request.tensor->handle && !client->session.open;
  tensord_error *error = opens ? td_open_session(client, get->deadline) : NULL;
  td_pipe pipe;
  if (!error) error = td_pipe_open(&pipe, client, TD_METHOD_GET, get->deadline);
  if (error) return error;
  bool ended;
  error = td_pipe_send(&pipe, &get->request.base, NULL, &ended);
  td_duplex_end(pipe.exchange);
  tensord_reply *highest = NULL;
  for (tensord_reply *reply; !error && !(error = td_pipe_receive(&pipe, &reply)) && reply;) {
    if (!get->first) {
      get->first = reply;
      error = take_info(get);
    }
    if (!error) error = take_chunk(get, &message_of(reply)->chunk);
    if (reply != get->first) free_the_lower(&highest, reply);
  }
  tensord_reply_free(highest);
  return td_pipe_close(&pipe, error);
}

/* What a writer has been given cannot be taken back, so from then on a failure is final. */
static tensord_error *fetch_with_retries(download *get) {
  td_retry retry = {0};
  tensord_error *error;
  for (;;) {
    error = get->capacity >= TD_SHARED_MIN_BYTES ? fetch_shared(get) : NULL;
    if (!error && !get->first) error = fetch_chunks(get);
    if (!error || (get->writer && get->first)) break;
    if ((error = td_retry_wait(&retry, get->client, TD_EFFECT_NONE, get->deadline, error))) break;
    tensord_reply_free(get->first);
    get->first = NULL;
    get->received = 0;
  }
  td_retry_end(&retry);
  return error;
}

static tensord_error *fetch(download *get, tensord_ref tensor, const tensord_call_options *given,
                            tensord_info **out_info) {
  td_error err;
  tensord_call_options options;
  Tensord__V1__Ref ref = TENSORD__V1__REF__INIT;
  td_status status = td_read_resident_options(given, NULL, &options, &err);
  if (status == TD_OK) status = td_ref_message(tensor, &ref, &err);
  tensord_error *error =
      status == TD_OK ? td_client_enter(get->client) : td_client_error(status, &err);
  if (error) return error;
  get->deadline = td_deadline_of(&options);
  tensord__v1__get_request__init(&get->request);
  get->request.tensor = &ref;
  error = fetch_with_retries(get);
  get->request.tensor = NULL;
  const Tensord__V1__TensorInfo *info = get->first ? message_of(get->first)->info : NULL;
  if (!error && info && get->received == info->bytes)
    return td_client_leave(get->client, td_info_wrap(get->first, &info->base, out_info));
  tensord_reply_free(get->first);
  return td_client_leave(
      get->client, error ? error : td_bad_reply("a get stopped short of the tensor's length"));
}

tensord_error *tensord_get(tensord_client *client, tensord_ref tensor, void *out, size_t capacity,
                           const tensord_call_options *options, tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  if (!out && capacity) return td_null_error("the memory to get into");
  return fetch(&(download){client, out, .capacity = capacity}, tensor, options, out_info);
}

tensord_error *tensord_get_to(tensord_client *client, tensord_ref tensor, tensord_writer *writer,
                              void *context, const tensord_call_options *options,
                              tensord_info **out_info) {
  if (out_info) *out_info = NULL;
  if (!writer) return td_null_error("the writer");
  char *piece = malloc(PIECE_BYTES);
  if (!piece) return td_memory_error(PIECE_BYTES);
  tensord_error *error = fetch(&(download){client, piece, .writer = writer, .context = context},
                               tensor, options, out_info);
  free(piece);
  return error;
}
