/* A call from its arrival, through its requests, to its end. */
#include <grpc/byte_buffer.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/base/text.h"
#include "server/rpc/rpc.h"

/* The first block holds all that describes an ordinary call, which so takes one allocation. */
#define FIRST_ARENA_BYTES (6 * TD_KIB)
#define ARENA_LIMIT (16 * TD_MIB)
/* A reply that has been written may still lie in the socket's buffer, and closing the socket then
 * can lose it. This allows for a slow link. */
enum { DELIVERY_NS_PER_BYTE = 200 };
/* They need never end, and each holds memory that no quota counts, and maybe a descriptor. */
enum { MOST_STREAMS_OF_A_TENANT = 4096 };

void *td_rpc_context(const td_rpc *rpc) { return rpc->method->context; }
td_tenant *td_rpc_tenant(const td_rpc *rpc) { return rpc->credential.tenant; }
void *td_rpc_state(td_rpc *rpc) { return rpc->memory; }
td_arena *td_rpc_arena(td_rpc *rpc) { return &rpc->arena; }
int64_t td_rpc_deadline(const td_rpc *rpc) { return rpc->deadline_ns; }
size_t td_rpc_declared_bytes(const td_rpc *rpc) { return rpc->declared_bytes; }

bool td_rpc_was_reset(const td_rpc *rpc) { return grpc_call_failed_before_recv_message(rpc->call); }

bool td_rpc_header(const td_rpc *rpc, const char *name, td_span *out_value) {
  const grpc_metadata_array *headers = &rpc->arrival->headers;
  for (size_t i = headers->count; i--;) {
    const grpc_metadata *header = &headers->metadata[i];
    if (grpc_slice_str_cmp(header->key, name)) continue;
    *out_value = (td_span){GRPC_SLICE_START_PTR(header->value), GRPC_SLICE_LENGTH(header->value)};
    return true;
  }
  return false;
}

void td_rpc_start_batch(td_rpc *rpc, const grpc_op *ops, size_t count, td_event *event) {
  grpc_call_error failure = grpc_call_start_batch(rpc->call, ops, count, event, NULL);
  TD_ASSERT(failure == GRPC_CALL_OK);
}

void td_rpc_release(td_rpc *rpc) {
  if (--rpc->references) return;
  td_rpc_server *server = rpc->server;
  td_network_thread *thread = rpc->thread;
  td_watchdog_remove(rpc);
  if (rpc->is_counted_stream) td_rpc_tenant(rpc)->streams--;
  if (rpc->begun && rpc->method->end) rpc->method->end(rpc);
  td_rpc_drop(rpc, &rpc->request);
  td_intake_expect(&server->intake, &rpc->intake_share, 0);
  if (rpc->arena.taken >= TD_NOTABLE_MESSAGE_BYTES) td_hook_fire(server->options.freed);
  td_arena_free(&rpc->arena);
  td_rpc_drop(rpc, &rpc->reply);
  grpc_slice_unref(rpc->details);
  grpc_slice_unref(rpc->trailers[1].value);
  grpc_call_unref(rpc->call);
  td_rpc_rest(rpc);
  free(rpc->cutoff);
  free(rpc);
  thread->unsettled--;
}

void td_rpc_lose_client(td_rpc *rpc) {
  if (rpc->client_gone) return;
  rpc->client_gone = true;
  if (rpc->has_had_request && !td_rpc_is_finished(rpc) && rpc->method->cancelled)
    rpc->method->cancelled(rpc);
}

static void closed(td_event *event, bool ok) {
  td_rpc *rpc = TD_CONTAINER_OF(event, td_rpc, close_event);
  if (rpc->was_cancelled || !ok) td_rpc_lose_client(rpc);
  td_rpc_release(rpc);
}

/* Asks to hear of the call's end, and frees its arrival for the next call. */
static void finish_arriving(td_rpc *rpc) {
  grpc_op op = {GRPC_OP_RECV_CLOSE_ON_SERVER,
                .data.recv_close_on_server.cancelled = &rpc->was_cancelled};
  td_rpc_start_batch(rpc, &op, 1, &rpc->close_event);
  td_rpc_await_next(rpc->arrival);
  rpc->arrival = NULL;
}

/* Only the network thread writes the count. */
static void note_moved(td_rpc *rpc, size_t bytes) {
  atomic_store_explicit(&rpc->vigil.moved, rpc->vigil.moved + bytes, memory_order_relaxed);
}

/* Keeps a drain waiting until a large reply that has been written should have arrived. */
static void allow_for_delivery(td_rpc *rpc, bool written) {
  if (!written || rpc->client_gone || rpc->reply.length < TD_NOTABLE_MESSAGE_BYTES) return;
  int64_t unsent = (int64_t)TD_MIN(rpc->reply.length, TD_SOCKET_BUFFER_BYTES);
  int64_t due = td_now_ns() + unsent * DELIVERY_NS_PER_BYTE, latest = rpc->server->delivered_at;
  while (due > latest && !atomic_compare_exchange_weak(&rpc->server->delivered_at, &latest, due))
    continue;
}

static void sent(td_event *event, bool ok) {
  td_rpc *rpc = TD_CONTAINER_OF(event, td_rpc, send_event);
  allow_for_delivery(rpc, ok && !rpc->method->passive);
  note_moved(rpc, rpc->reply.length);
  td_rpc_drop(rpc, &rpc->reply);
  rpc->outlet &= ~(unsigned)TD_SENDING;
  if (rpc->owes_status) td_rpc_send_cutoff(rpc);
  td_error err;
  td_status status = rpc->cutoff ? TD_OK : td_rpc_recheck(rpc, &err);
  if (status != TD_OK) td_rpc_abort(rpc, status, &err);
  rpc->method->sent(rpc);
  td_rpc_release(rpc);
}

static void finished(td_event *event, bool ok) {
  td_rpc *rpc = TD_CONTAINER_OF(event, td_rpc, finish_event);
  allow_for_delivery(rpc, ok);
  td_rpc_release(rpc);
}

static void woken(td_event *event, bool ok) {
  (void)ok;
  const td_rpc_waker *waker = TD_CONTAINER_OF(event, td_rpc_waker, event);
  td_rpc *rpc = waker->rpc;
  if (!td_rpc_is_finished(rpc)) waker->woken(rpc);
  td_rpc_release(rpc);
}

static td_event *arm(td_rpc *rpc, td_rpc_waker *waker) {
  waker->rpc = rpc;
  waker->event.handle = woken;
  rpc->references++;
  return &waker->event;
}

/* An empty batch is done at once. */
void td_rpc_wake(td_rpc *rpc, td_rpc_waker *waker) {
  td_rpc_start_batch(rpc, NULL, 0, arm(rpc, waker));
}

void td_rpc_yield(td_rpc *rpc, td_rpc_waker *waker) {
  arm(rpc, waker)->next = rpc->thread->yielded;
  rpc->thread->yielded = &waker->event;
}

void td_rpc_rest(td_rpc *rpc) {
  if (rpc->in_flight) rpc->thread->in_flight--;
  atomic_store_explicit(&rpc->in_flight, false, memory_order_relaxed);
}

td_status td_rpc_resume(td_rpc *rpc, td_error *err) {
  /* Counted first, so that a drain which sees no call in flight refuses this one. */
  bool rested = !rpc->in_flight;
  if (rested) rpc->thread->in_flight++;
  atomic_store_explicit(&rpc->in_flight, true, memory_order_relaxed);
  if (!rpc->server->draining) return TD_OK;
  if (rested) td_rpc_rest(rpc);
  return td_refuse(err, DRAINING, "the daemon is shutting down");
}

/* On TD_OK the method has been given the request. */
static td_status hand_over(td_rpc *rpc, td_error *err) {
  const td_rpc_method *method = rpc->method;
  if (td_rpc_is_compressed(&rpc->request) && !method->inflates)
    return td_refuse(err, UNIMPLEMENTED, "%s takes no gzip or deflate; turn compression off",
                     method->path);
  ProtobufCMessage *request = NULL;
  if (!method->message)
    TD_TRY(td_rpc_decode(rpc, &rpc->request, &method->rules, &rpc->arena, &request, err));
  rpc->has_had_request = true;
  if (method->message) {
    td_rpc_message taken = rpc->request;
    rpc->request = (td_rpc_message){0};
    method->message(rpc, taken);
  } else {
    method->request(rpc, request);
  }
  return TD_OK;
}

/* Whether what a read gave, which may be the end of a stream, is to be acted on. */
static td_status check_read(const td_rpc *rpc, bool ok, td_error *err) {
  if (!ok || rpc->client_gone)
    return td_refuse(err, CANCELLED, "the call ended before its request had arrived");
  if (!rpc->request.bytes && !rpc->method->streams_requests)
    return td_refuse(err, MALFORMED, "the call has no complete request message");
  return td_rpc_recheck(rpc, err);
}

static void deliver(td_rpc *rpc, bool ok) {
  td_error err;
  td_status status = check_read(rpc, ok, &err);
  if (status == TD_OK && rpc->request.bytes) {
    status = hand_over(rpc, &err);
    if (status == TD_OK) return;
  }
  if (rpc->method->requests_ended)
    rpc->method->requests_ended(rpc, status, &err);
  else
    td_rpc_finish(rpc, status, &err);
}

static void request_arrived(td_event *event, bool ok) {
  td_rpc *rpc = TD_CONTAINER_OF(event, td_rpc, read_event);
  size_t bytes = rpc->arriving ? grpc_byte_buffer_length(rpc->arriving) : 0;
  rpc->request = (td_rpc_message){.bytes = rpc->arriving, .length = bytes};
  rpc->arriving = NULL;
  atomic_store_explicit(&rpc->vigil.reading, false, memory_order_relaxed);
  note_moved(rpc, bytes);
  if (bytes >= TD_NOTABLE_MESSAGE_BYTES) {
    td_intake_expect(&rpc->server->intake, &rpc->intake_share, bytes);
    rpc->request.intake_share = bytes;
    rpc->intake_share = 0;
  } else if (!rpc->request.bytes || !rpc->method->streams_requests) {
    /* A stream of small requests keeps its share from one to the next, which saves a lock. */
    td_intake_expect(&rpc->server->intake, &rpc->intake_share, 0);
  }
  /* gRPC may have buffered any amount of a request that never arrived. */
  if (!rpc->request.bytes) td_hook_fire(rpc->server->options.freed);
  if (!td_rpc_is_finished(rpc)) deliver(rpc, ok);
  if (rpc->arrival) finish_arriving(rpc);
  td_rpc_release(rpc);
}

static size_t first_arena_bytes(const td_rpc_method *method) {
  return method->message ? 0 : FIRST_ARENA_BYTES;
}

static void expect_request(td_rpc *rpc) {
  td_intake_expect(&rpc->server->intake, &rpc->intake_share, td_rpc_expected_bytes(rpc));
}

static void start_read(td_rpc *rpc) {
  const td_rpc_method *method = rpc->method;
  td_arena_free(&rpc->arena);
  td_arena_init(&rpc->arena, rpc->memory + method->state_bytes, first_arena_bytes(method),
                ARENA_LIMIT);
  td_watchdog_note_read(rpc);
  grpc_op op = {GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &rpc->arriving};
  rpc->references++;
  td_rpc_start_batch(rpc, &op, 1, &rpc->read_event);
}

void td_rpc_read(td_rpc *rpc) {
  td_rpc_drop(rpc, &rpc->request);
  expect_request(rpc);
  start_read(rpc);
}

/* A small request mostly comes with its headers. It then needs no room in the intake, whose lock
 * all threads share, and it is answered before anything that can wait. This is the network thread,
 * so the request cannot be delivered meanwhile. */
static void read_first(td_rpc *rpc) {
  start_read(rpc);
  if (td_rpc_next_is_in(rpc) && !rpc->method->streams_requests) return;
  expect_request(rpc);
  finish_arriving(rpc);
}

/* gRPC sets the pointer before it posts the event, and may be doing so on another thread. */
bool td_rpc_next_is_in(const td_rpc *rpc) {
  return __atomic_load_n(&rpc->arriving, __ATOMIC_RELAXED);
}

static td_status parse_length(td_span value, size_t *out_bytes, td_error *err) {
  const char *text = (const char *)value.data;
  size_t length = value.bytes, bytes = 0, i = 0;
  for (; i < length && text[i] >= '0' && text[i] <= '9' && bytes < SIZE_MAX / 16; i++)
    bytes = bytes * 10 + (size_t)(text[i] - '0');
  if (!length || i < length)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the tensord-bytes header is %s, and must be the request's length in decimal",
                   td_quote_bytes(text, length).text);
  *out_bytes = bytes;
  return TD_OK;
}

static td_status authenticate(td_rpc *rpc, td_error *err) {
  td_span value = {0};
  (void)td_rpc_header(rpc, "authorization", &value);
  return td_directory_authenticate(rpc->server->directory, (const char *)value.data, value.bytes,
                                   &rpc->credential, err);
}

static td_status count_stream(td_rpc *rpc, td_error *err) {
  td_tenant *tenant = td_rpc_tenant(rpc);
  rpc->is_counted_stream = tenant->streams++ < MOST_STREAMS_OF_A_TENANT || tenant->admin;
  if (rpc->is_counted_stream) return TD_OK;
  tenant->streams--;
  return td_refuse(err, QUOTA, "the tenant %s has %d open streams, which is the limit",
                   tenant->name, MOST_STREAMS_OF_A_TENANT);
}

/* All that can be refused before a byte of the request is read. */
static td_status check_headers(td_rpc *rpc, const td_arrival *arrival, td_error *err) {
  const td_rpc_method *method = rpc->method;
  if (!method->needs_no_token) TD_TRY(authenticate(rpc, err));
  if (!method->path)
    return td_refuse(err, UNIMPLEMENTED, "tensord " TD_VERSION " has no method %s",
                     td_quote_bytes((const char *)GRPC_SLICE_START_PTR(arrival->details.method),
                                    GRPC_SLICE_LENGTH(arrival->details.method))
                         .text);
  if (!method->passive) TD_TRY(td_rpc_resume(rpc, err));
  td_span length;
  if (td_rpc_header(rpc, "tensord-bytes", &length))
    TD_TRY(parse_length(length, &rpc->declared_bytes, err));
  TD_TRY(td_rpc_check_length(method, rpc->declared_bytes, err));
  if (method->may_idle) TD_TRY(count_stream(rpc, err));
  rpc->begun = true;
  return method->begin ? method->begin(rpc, err) : TD_OK;
}

/* gRPC's monotonic clock has another epoch than ours. */
static int64_t convert_deadline(gpr_timespec deadline) {
  if (deadline.tv_sec == INT64_MAX) return INT64_MAX;
  gpr_timespec left = gpr_time_sub(deadline, gpr_now(deadline.clock_type));
  if (left.tv_sec > INT32_MAX) return INT64_MAX;
  return left.tv_sec < 0 ? 0 : td_now_ns() + left.tv_sec * 1000000000 + left.tv_nsec;
}

void td_rpc_begin(td_arrival *arrival, const td_route *route) {
  const td_rpc_method *method = &route->method;
  td_rpc *rpc = malloc(sizeof *rpc + method->state_bytes + first_arena_bytes(method));
  if (!rpc) {
    td_rpc_turn_away(arrival);
    td_rpc_await_next(arrival);
    return;
  }
  *rpc = (td_rpc){.server = arrival->thread->server,
                  .thread = arrival->thread,
                  .method = method,
                  .call = arrival->call,
                  .arrival = arrival,
                  .deadline_ns = convert_deadline(arrival->details.deadline),
                  .references = 2,
                  .read_event = {.handle = request_arrived},
                  .close_event = {.handle = closed},
                  .send_event = {.handle = sent},
                  .finish_event = {.handle = finished}};
  memset(rpc->memory, 0, method->state_bytes - method->unset_bytes);
  rpc->trace.method = route->number;
  td_rpc_restart_clock(rpc);
  td_span id;
  if (td_rpc_header(rpc, "x-request-id", &id)) td_trace_offer_id(&rpc->trace, id.data, id.bytes);
  /* Made now, since a stream's outcomes may be recorded on two threads at once. */
  if (method->streams_requests) (void)td_trace_id(&rpc->trace);
  rpc->thread->unsettled++;

  td_error err;
  td_status status = check_headers(rpc, arrival, &err);
  td_watchdog_add(rpc);
  if (status == TD_OK) {
    read_first(rpc);
  } else {
    td_rpc_finish(rpc, status, &err);
    finish_arriving(rpc);
  }
}
