/* The methods. Each is one asynchronous exchange, which the blocking forms wait for. */
#include <semaphore.h>

#include "client/lib/client.h"
#include "client/lib/error.h"
#include "client/lib/info.h"
#include "client/lib/options.h"
#include "client/lib/request.h"

typedef struct {
  td_method method;
  const tensord_request *request;  /* For Call, */
  const ProtobufCMessage *message; /* and for the others. */
  const tensord_call_options *options;
} invocation;

static const ProtobufCMessageDescriptor *const reply_types[TD_METHOD_COUNT] = {
    [TD_METHOD_CALL] = &tensord__v1__call_reply__descriptor,
    [TD_METHOD_LIST_OPS] = &tensord__v1__list_ops_reply__descriptor,
    [TD_METHOD_STATUS] = &tensord__v1__status_reply__descriptor,
};

static td_status encode(const invocation *what, td_arena *arena, td_exchange_spec *spec,
                        td_error *err) {
  tensord_call_options options;
  TD_TRY(td_read_call_options(what->options, &options, err));
  spec->timeout = options.timeout;
  if (what->message) return td_wire_encode(what->message, arena, &spec->request, err);
  Tensord__V1__CallRequest message;
  TD_TRY(td_request_message(what->request, &options, arena, &message, err));
  return td_wire_encode(&message.base, arena, &spec->request, err);
}

static tensord_error *start(tensord_client *client, const invocation *what,
                            tensord_callback *callback, void *context, td_exchange **out_exchange) {
  _Alignas(16) char stack[3 * TD_WIRE_BORROW_BYTES];
  td_arena arena;
  td_arena_init(&arena, stack, sizeof stack, SIZE_MAX);
  td_error err;
  tensord_reply *reply = td_reply_new(reply_types[what->method], callback, context);
  td_exchange_spec spec = {.method = what->method, .done = td_reply_arrived, .context = reply};
  td_status status =
      reply ? encode(what, &arena, &spec, &err) : td_out_of_memory(&err, sizeof *reply);
  if (status == TD_OK) status = td_channel_start(client->channel, &spec, out_exchange, &err);
  if (status != TD_OK) tensord_reply_free(reply);
  td_arena_free(&arena);
  return td_client_error(status, &err);
}

tensord_error *tensord_call_async(tensord_client *client, const tensord_request *request,
                                  const tensord_call_options *options, tensord_callback *callback,
                                  void *context, tensord_pending **out_pending) {
  if (out_pending) *out_pending = NULL;
  if (!callback) return td_client_error_new(TD_INVALID_ARGUMENT, "", "the callback is NULL");
  return start(client, &(invocation){TD_METHOD_CALL, request, NULL, options}, callback, context,
               (td_exchange **)out_pending);
}

void tensord_pending_cancel(tensord_pending *pending) {
  if (pending) td_exchange_cancel((td_exchange *)pending);
}

void tensord_pending_free(tensord_pending *pending) {
  if (pending) td_exchange_release((td_exchange *)pending);
}

typedef struct {
  sem_t ended;
  tensord_reply *reply;
  tensord_error *error;
} waiter;

static void wake(void *context, tensord_reply *reply, tensord_error *error) {
  waiter *wait = context;
  wait->reply = reply;
  wait->error = error;
  sem_post(&wait->ended);
}

static tensord_error *start_and_wait(tensord_client *client, const invocation *what,
                                     tensord_reply **out_reply) {
  *out_reply = NULL;
  if (td_channel_is_own_thread(client->channel))
    return td_client_error_new(TD_FAILED_PRECONDITION, "",
                               "a blocking call from a callback would wait for ever; use "
                               "tensord_call_async()");
  waiter wait = {0};
  sem_init(&wait.ended, 0, 0);
  tensord_error *error = start(client, what, wake, &wait, NULL);
  while (!error && sem_wait(&wait.ended) != 0) continue; /* A signal handler ran. */
  sem_destroy(&wait.ended);
  *out_reply = wait.reply;
  return error ? error : wait.error;
}

tensord_error *tensord_call(tensord_client *client, const tensord_request *request,
                            const tensord_call_options *options, tensord_reply **out_reply) {
  return start_and_wait(client, &(invocation){TD_METHOD_CALL, request, NULL, options}, out_reply);
}

static tensord_error *ask(tensord_client *client, const invocation *what, tensord_info **out_info) {
  *out_info = NULL;
  td_error err;
  tensord_reply *reply;
  tensord_error *error = start_and_wait(client, what, &reply);
  return error ? error : td_client_error(td_info_wrap(reply, out_info, &err), &err);
}

tensord_error *tensord_status(tensord_client *client, const tensord_call_options *options,
                              tensord_info **out_info) {
  Tensord__V1__StatusRequest message = TENSORD__V1__STATUS_REQUEST__INIT;
  return ask(client, &(invocation){TD_METHOD_STATUS, NULL, &message.base, options}, out_info);
}

tensord_error *tensord_list_ops(tensord_client *client, const char *name,
                                const tensord_call_options *options, tensord_info **out_info) {
  Tensord__V1__ListOpsRequest message = TENSORD__V1__LIST_OPS_REQUEST__INIT;
  if (name) message.name = (char *)name;
  return ask(client, &(invocation){TD_METHOD_LIST_OPS, NULL, &message.base, options}, out_info);
}
