#include "client/lib/invocation.h"

#include <stdlib.h>

#include "client/lib/error.h"
#include "client/lib/reply.h"
#include "client/lib/retry.h"

/* It takes what it is given, and returns an error if it has started nothing more. */
typedef tensord_error *next_step(tensord_pending *call, tensord_reply *reply, tensord_error *error);

struct tensord_pending {
  atomic_int references;
  pthread_mutex_t lock;  /* Guards the next two. */
  td_exchange *exchange; /* The latest. */
  bool cancelled;

  /* The rest belongs to the step that is running. */
  tensord_client *client;
  td_invocation what;
  tensord_callback *callback;
  void *context;
  td_method awaited;
  next_step *next;
  bool opened;      /* It has opened the session, which it does once at most. */
  bool may_share;   /* It computes, and shared memory has not failed it. */
  bool plans_first; /* Its outputs may be large. */
  bool fresh;       /* The handles that it keeps were unused before it. */
  td_retry retry;
  td_sharing sharing;
  tensord_error *shared_error; /* Why it went inline. */
  td_arena arena;
  _Alignas(16) char first_block[512]; /* Holds a small call, and keeps all this under 1 KiB. */
};

void tensord_pending_cancel(tensord_pending *pending) {
  if (!pending) return;
  pthread_mutex_lock(&pending->lock);
  pending->cancelled = true;
  if (pending->exchange) td_exchange_cancel(pending->exchange);
  pthread_mutex_unlock(&pending->lock);
}

void tensord_pending_free(tensord_pending *pending) {
  if (!pending || --pending->references) return;
  if (pending->exchange) td_exchange_release(pending->exchange);
  pthread_mutex_destroy(&pending->lock);
  free(pending);
}

static void clean_up(tensord_pending *call, bool succeeded) {
  td_sharing_end(&call->sharing, succeeded);
  td_retry_end(&call->retry);
  tensord_error_free(call->shared_error);
  tensord_request_free((tensord_request *)call->what.request);
  td_arena_free(&call->arena);
}

static void finish(tensord_pending *call, tensord_reply *reply, tensord_error *error) {
  error = td_session_explain(&call->client->session, error);
  clean_up(call, !error);
  call->callback(call->context, reply, error);
  tensord_pending_free(call);
}

static tensord_error *retry(tensord_pending *call, tensord_error *error);

static void arrived(void *context, const td_outcome *outcome) {
  tensord_pending *call = context;
  /* Whoever started the exchange has finished with the call once it lets go of the lock. */
  pthread_mutex_lock(&call->lock);
  pthread_mutex_unlock(&call->lock);
  tensord_reply *reply;
  tensord_error *error = td_reply_from(call->awaited, outcome, &reply);
  error = call->next(call, reply, error);
  if (error && !call->what.once) error = retry(call, error);
  if (error) finish(call, NULL, error);
}

/* With no encoding it is a pause. */
static td_status start_exchange(tensord_pending *call, const td_wire_encoding *encoding,
                                int64_t deadline, bool stateless, td_error *err) {
  const td_exchange_spec spec = {call->awaited, deadline, arrived, call, stateless};
  td_channel *channel = call->client->channel;
  pthread_mutex_lock(&call->lock);
  if (call->exchange) td_exchange_release(call->exchange);
  call->exchange = NULL;
  td_status status = call->cancelled ? td_fail(err, TD_CANCELLED, "the call was cancelled")
                     : encoding ? td_exchange_start(channel, &spec, encoding, &call->exchange, err)
                                : td_pause_start(channel, &spec, &call->exchange, err);
  pthread_mutex_unlock(&call->lock);
  return status;
}

/* Once this succeeds the call belongs to the next step, and may be gone. */
static tensord_error *send_message(tensord_pending *call, td_method method,
                                   const ProtobufCMessage *message, next_step *next) {
  _Alignas(16) char stack[3 * TD_WIRE_BORROW_BYTES];
  td_arena arena;
  td_arena_init(&arena, stack, sizeof stack, SIZE_MAX);
  call->awaited = method;
  call->next = next;
  td_error err;
  td_wire_encoding encoding;
  td_status status = td_wire_encode(message, &arena, &encoding, &err);
  if (status == TD_OK)
    status = start_exchange(call, &encoding, call->what.deadline, td_is_stateless(method, message),
                            &err);
  td_arena_free(&arena);
  return td_client_error(status, &err);
}

static tensord_error *begin(tensord_pending *call);

static tensord_error *after_opening(tensord_pending *call, tensord_reply *reply,
                                    tensord_error *error) {
  if (!error) error = td_session_opened(&call->client->session, reply);
  tensord_reply_free(reply);
  bool refused = tensord_error_code(error) == TENSORD_RESOURCE_EXHAUSTED;
  if (error && !(refused && call->what.session_use == TD_SESSION_UNUSED)) return error;
  if (error) call->may_share = false;
  tensord_error_free(error);
  return begin(call);
}

static tensord_error *after_pause(tensord_pending *call, tensord_reply *reply,
                                  tensord_error *error) {
  (void)reply;
  if (tensord_error_code(error) != TENSORD_DEADLINE_EXCEEDED) return error;
  tensord_error_free(error);
  call->opened = false; /* The daemon may have restarted. */
  return begin(call);
}

static tensord_error *after_answer(tensord_pending *call, tensord_reply *reply,
                                   tensord_error *error);

static tensord_error *retry(tensord_pending *call, tensord_error *error) {
  td_effect effect = td_effect_of(call->what.method, call->what.message);
  /* Only a step that prepares for the request was lost. */
  if (call->next != after_answer && td_error_fate(error) == TD_FATE_LOST)
    td_error_set_fate(error, TD_FATE_UNSENT);
  int64_t time;
  error = td_retry_plan(&call->retry, call->client, effect, call->what.deadline, error, &time);
  if (error) return error;
  call->next = after_pause;
  td_error err;
  return td_client_error(start_exchange(call, NULL, time, false, &err), &err);
}

static tensord_error *after_receipt(tensord_pending *call, tensord_reply *reply,
                                    tensord_error *error) {
  if (error)
    return td_error_fate(error) == TD_FATE_FINAL ? td_retry_doubt(&call->retry, error) : error;
  if (call->awaited == TD_METHOD_RUN) {
    ((Tensord__V1__CallReply *)reply->message)->plan = "";
    ((Tensord__V1__CallReply *)reply->message)->peak_bytes = 0;
  }
  finish(call, reply, NULL);
  return NULL;
}

/* A try whose reply was lost has taken effect, unless the handle was in use before it. */
static tensord_error *ask_for_receipt(tensord_pending *call, tensord_error *error) {
  td_method method;
  const ProtobufCMessage *request =
      call->fresh ? td_receipt_request(call->what.method, call->what.message, &call->arena, &method)
                  : NULL;
  if (!request) return td_retry_doubt(&call->retry, error);
  tensord_error_free(error);
  return send_message(call, method, request, after_receipt);
}

/* Begins again if the daemon has refused the request for a cause that the client can remove. */
static tensord_error *recover(tensord_pending *call, tensord_error *error) {
  tensord_client *client = call->client;
  bool shared = call->sharing.bytes != 0, too_large = td_error_is(error, TD_REASON_TOO_LARGE);
  bool expired = td_session_expired(&client->session, error);
  td_sharing_end(&call->sharing, false);
  if (td_retry_met_itself(&call->retry, call->what.method, call->what.message, error))
    return ask_for_receipt(call, error);
  if (expired && call->what.session_use == TD_SESSION_READS) return error;
  if (expired && !call->opened && (shared || call->what.session_use == TD_SESSION_STORES)) {
    tensord_error_free(error);
  } else if (shared && td_worth_sending_inline(client->pool, error)) {
    call->may_share = false;
    call->shared_error = error;
  } else if (too_large && call->shared_error) { /* The first error is the one to act on. */
    tensord_error_free(error);
    error = call->shared_error;
    call->shared_error = NULL;
    return error;
  } else if (too_large && call->may_share && !call->plans_first && call->sharing.output_count &&
             td_pool_usable(client->pool)) {
    call->plans_first = true;
    tensord_error_free(error);
  } else {
    return error;
  }
  return begin(call);
}

static bool has_large_output(const tensord_reply *reply) {
  for (size_t i = 0; i < reply->output_count; i++)
    if (tensord_tensor_bytes(tensord_reply_output(reply, i)) >= TD_SHARED_MIN_BYTES) return true;
  return false;
}

static tensord_error *after_answer(tensord_pending *call, tensord_reply *reply,
                                   tensord_error *error) {
  if (error) return recover(call, error);
  if (call->may_share) {
    td_sharing_hand_over(&call->sharing, reply);
    call->client->shared_traffic += call->sharing.bytes;
    if (call->sharing.output_count) call->client->large_replies = has_large_output(reply);
  }
  finish(call, reply, NULL);
  return NULL;
}

static tensord_error *after_plan(tensord_pending *call, tensord_reply *plan, tensord_error *error) {
  if (error) return recover(call, error);
  td_share_planned_outputs(&call->sharing, call->client->pool, plan);
  tensord_reply_free(plan);
  return send_message(call, call->what.method, call->what.message, after_answer);
}

static tensord_error *plan(tensord_pending *call) {
  if (call->what.method == TD_METHOD_CALL) {
    Tensord__V1__CallRequest dry = *(Tensord__V1__CallRequest *)call->what.message;
    dry.dry_run = true;
    return send_message(call, TD_METHOD_CALL, &dry.base, after_plan);
  }
  Tensord__V1__RunRequest dry = *(Tensord__V1__RunRequest *)call->what.message;
  dry.dry_run = true;
  dry.n_free = 0;
  return send_message(call, TD_METHOD_RUN, &dry.base, after_plan);
}

static bool all_inputs_shared(const td_sharing *sharing) {
  for (size_t i = 0; i < sharing->input_count; i++)
    if (!sharing->inputs[i].tensor.shared) return false;
  return true;
}

static tensord_error *begin(tensord_pending *call) {
  tensord_client *client = call->client;
  td_sharing *sharing = &call->sharing;
  bool shares = call->may_share && (sharing->input_count || call->plans_first) &&
                td_pool_usable(client->pool);
  /* Sharing may be what finds out that the session is gone. */
  if (shares && client->session.open) td_share_inputs(sharing, client->pool);
  if ((shares || call->what.session_use != TD_SESSION_UNUSED) && !client->session.open &&
      !call->opened) {
    td_sharing_end(sharing, true);
    call->opened = true;
    return send_message(call, TD_METHOD_OPEN_SESSION, td_session_opening(&client->session),
                        after_opening);
  }
  /* The dry run would send an inline input a second time. */
  if (shares && call->plans_first && all_inputs_shared(sharing)) return plan(call);
  return send_message(call, call->what.method, call->what.message, after_answer);
}

static td_status take_request(tensord_pending *call, const tensord_request *request,
                              td_error *err) {
  td_invocation *what = &call->what;
  const tensord_call_options *options = what->options;
  TD_TRY(td_request_message(request, options, true, &call->arena, &what->message, err));
  TD_ASSERT(request);
  what->request = td_request_retain(request);
  what->session_use = request->session_use;
  bool is_call = what->message->descriptor == &tensord__v1__call_request__descriptor;
  what->method = request->inference ? TD_METHOD_INFER : is_call ? TD_METHOD_CALL : TD_METHOD_RUN;
  if (!call->client->may_share || request->inference || options->flags & TENSORD_CALL_DRY_RUN)
    return TD_OK;
  if (!td_sharing_prepare(&call->sharing, what->message, &call->arena))
    return td_out_of_memory(err, sizeof call->sharing);
  call->may_share = true;
  call->plans_first =
      call->sharing.output_count && (call->sharing.input_count || call->client->large_replies);
  return TD_OK;
}

tensord_error *td_invoke_async(tensord_client *client, const td_invocation *what,
                               tensord_callback *callback, void *context,
                               tensord_pending **out_pending) {
  td_error err;
  tensord_pending *call = malloc(sizeof *call);
  if (!call) return td_memory_error(sizeof *call);
  *call = (tensord_pending){.references = out_pending ? 2 : 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .client = client,
                            .what = *what,
                            .callback = callback,
                            .context = context};
  call->what.request = NULL;
  td_arena_init(&call->arena, call->first_block, sizeof call->first_block, SIZE_MAX);
  if (out_pending) *out_pending = call;
  tensord_error *error =
      what->message ? NULL : td_client_error(take_request(call, what->request, &err), &err);
  if (!error && call->what.session_use != TD_SESSION_UNUSED)
    call->fresh = td_claim_handles(call->what.method, call->what.message);
  if (!error) error = begin(call);
  if (!error) return NULL;
  if (out_pending) *out_pending = NULL;
  clean_up(call, false);
  call->references = 1;
  tensord_pending_free(call);
  return error;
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

tensord_error *td_invoke(tensord_client *client, const td_invocation *what,
                         tensord_reply **out_reply) {
  waiter wait = {0};
  sem_init(&wait.ended, 0, 0);
  tensord_error *error = td_invoke_async(client, what, wake, &wait, NULL);
  if (!error) td_sem_wait(&wait.ended);
  sem_destroy(&wait.ended);
  *out_reply = wait.reply;
  return error ? error : wait.error;
}

/* Opening would replace a lost session in silence. */
static tensord_error *notice_loss(tensord_client *client, int64_t deadline) {
  Tensord__V1__RenewSessionRequest request = TENSORD__V1__RENEW_SESSION_REQUEST__INIT;
  const td_invocation what = {
      .method = TD_METHOD_RENEW_SESSION, .message = &request.base, .deadline = deadline};
  tensord_reply *reply;
  tensord_error *error = td_invoke(client, &what, &reply);
  tensord_reply_free(reply);
  if (!td_error_is(error, TD_REASON_SESSION_EXPIRED)) return error;
  tensord_error_free(error);
  return NULL;
}

tensord_error *td_open_session(tensord_client *client, int64_t deadline) {
  tensord_error *error =
      client->session.open && td_highest_handle() ? notice_loss(client, deadline) : NULL;
  if (error) return error;
  const td_invocation what = {.method = TD_METHOD_OPEN_SESSION,
                              .message = td_session_opening(&client->session),
                              .deadline = deadline};
  tensord_reply *reply;
  error = td_invoke(client, &what, &reply);
  if (!error) error = td_session_opened(&client->session, reply);
  tensord_reply_free(reply);
  return error;
}

tensord_error *td_share_waiting(tensord_client *client, td_sharing *sharing, int64_t deadline) {
  for (bool opened = false; td_pool_usable(client->pool); opened = true) {
    if (client->session.open) {
      td_share_inputs(sharing, client->pool);
      td_share_outputs(sharing, client->pool);
    }
    if (client->session.open || opened) break;
    td_sharing_end(sharing, true);
    tensord_error *error = td_open_session(client, deadline);
    if (error) return error;
  }
  return NULL;
}
