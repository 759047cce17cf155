#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "proto/wire/abseil.h"
#include "server/observe/meter.h"
#include "server/rpc/accept.h"
#include "server/rpc/internal.h"
#include "server/rpc/library_log.h"
#include "server/rpc/settings.h"

td_status td_rpc_server_create(const td_rpc_options *options, td_rpc_server **out_server,
                               td_error *err) {
  size_t bytes = sizeof(td_rpc_server) + (size_t)options->threads * sizeof(td_network_thread);
  td_rpc_server *server = calloc(1, bytes);
  if (!server) return td_out_of_memory(err, bytes);
  server->options = *options;
  server->route_count = 1; /* The first takes unknown methods. */
  td_accept_prepare();
  td_capture_grpc_log();
  td_abseil_skip_deadlock_search();
  grpc_init();
  td_credentials_init(&server->credentials, options->tls);
  td_intake_init(&server->intake, options->memory_limit);
  td_watchdog_init(server);
  server->grpc = td_rpc_new_grpc_server(server->intake.quota, options->client_timeout_ns);
  for (int i = 0; i < options->threads; i++) {
    server->threads[i].server = server;
    server->threads[i].queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server->grpc, server->threads[i].queue, NULL);
  }
  *out_server = server;
  return TD_OK;
}

void td_rpc_server_add(td_rpc_server *server, const td_rpc_method *method) {
  /* With no payload gRPC announces a call on its headers, so it can be refused unread. */
  void *registration = method->rare ? NULL
                                    : grpc_server_register_method(server->grpc, method->path, NULL,
                                                                  GRPC_SRM_PAYLOAD_NONE, 0);
  TD_ASSERT((registration || method->rare) && server->route_count < TD_MAX_ROUTES);
  server->routes[server->route_count++] =
      (td_route){*method, registration, td_meter_add_method(method->path + 1)};
}

static void await_call(td_arrival *arrival) {
  grpc_server *grpc = arrival->thread->server->grpc;
  grpc_completion_queue *queue = arrival->thread->queue;
  grpc_call_error failure =
      arrival->route->registration
          ? grpc_server_request_registered_call(grpc, arrival->route->registration, &arrival->call,
                                                &arrival->details.deadline, &arrival->headers, NULL,
                                                queue, queue, &arrival->event)
          : grpc_server_request_call(grpc, &arrival->call, &arrival->details, &arrival->headers,
                                     queue, queue, &arrival->event);
  TD_ASSERT(failure == GRPC_CALL_OK);
}

void td_rpc_await_next(td_arrival *arrival) {
  arrival->headers.count = 0; /* The array is kept for the next call. */
  if (!arrival->route->registration) {
    grpc_call_details_destroy(&arrival->details);
    grpc_call_details_init(&arrival->details);
  }
  await_call(arrival);
}

/* The route that takes unknown methods also takes the rare ones. */
static const td_route *route_of(const td_arrival *arrival) {
  const td_rpc_server *server = arrival->thread->server;
  for (int i = 1; !arrival->route->registration && i < server->route_count; i++)
    if (!grpc_slice_str_cmp(arrival->details.method, server->routes[i].method.path))
      return &server->routes[i];
  return arrival->route;
}

/* Waiting fails only once the server shuts down. */
static void call_arrived(td_event *event, bool ok) {
  td_arrival *arrival = TD_CONTAINER_OF(event, td_arrival, event);
  if (ok) {
    td_rpc_begin(arrival, route_of(arrival));
  } else {
    grpc_call_details_destroy(&arrival->details);
    grpc_metadata_array_destroy(&arrival->headers);
    arrival->thread->unsettled--;
  }
}

static grpc_completion_type await_event(td_network_thread *thread, gpr_timespec deadline) {
  grpc_event next = grpc_completion_queue_next(thread->queue, deadline, NULL);
  atomic_store_explicit(&thread->has_pulse, true, memory_order_relaxed);
  td_event *event = next.tag;
  if (next.type == GRPC_OP_COMPLETE) event->handle(event, next.success);
  return next.type;
}

/* Returns false if no event was there. */
static bool handle_event(td_network_thread *thread) {
  return await_event(thread, gpr_inf_past(GPR_CLOCK_MONOTONIC)) == GRPC_OP_COMPLETE;
}

/* gRPC polls when it finds the queue empty, except the first time after an event, and then sees to
 * one socket. If other calls keep the queue full, the wait is cut short. */
static void resume_yielded(td_network_thread *thread) {
  enum { MOST_TRIES = 256, QUIET_TRIES = 4 };
  for (int i = 0, quiet = 0; i < MOST_TRIES && quiet < QUIET_TRIES; i++)
    quiet = handle_event(thread) ? 0 : quiet + 1;
  td_event *event = thread->yielded;
  thread->yielded = NULL;
  for (td_event *next; event; event = next) {
    next = event->next;
    event->handle(event, true);
  }
}

static gpr_timespec next_pulse(const td_rpc_server *server) {
  int64_t ms = server->options.pulse_ms;
  return ms ? gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(ms, GPR_TIMESPAN))
            : gpr_inf_future(GPR_CLOCK_MONOTONIC);
}

static void *serve(void *argument) {
  td_network_thread *thread = argument;
  gpr_timespec due = next_pulse(thread->server);
  for (grpc_completion_type got; (got = await_event(thread, due)) != GRPC_QUEUE_SHUTDOWN;) {
    if (got == GRPC_QUEUE_TIMEOUT) due = next_pulse(thread->server);
    while (thread->yielded) resume_yielded(thread);
  }
  return NULL;
}

bool td_rpc_server_has_pulse(td_rpc_server *server) {
  bool all = true;
  for (int i = 0; i < server->options.threads; i++)
    all &= atomic_exchange(&server->threads[i].has_pulse, false);
  return all;
}

/* A build of gRPC with assertions, as Debian's is, searches all that is posted for each event. So
 * the slots of one method slow down the calls of all. */
static size_t accept_slots(const td_route *route) {
  if (route->method.rare) return 0;
  return route->method.frequent ? TD_RPC_ACCEPT_SLOTS : 2;
}

td_status td_rpc_server_start(td_rpc_server *server, td_directory *directory, td_error *err) {
  server->directory = directory;
  const td_route *routes = server->routes, *end = routes + server->route_count;
  size_t per_thread = 0;
  for (const td_route *route = routes; route < end; route++) per_thread += accept_slots(route);
  size_t count = (size_t)server->options.threads * per_thread;
  server->arrivals = calloc(count, sizeof(td_arrival));
  if (!server->arrivals) return td_out_of_memory(err, count * sizeof(td_arrival));
  grpc_server_start(server->grpc);
  td_arrival *next = server->arrivals;
  for (int i = 0; i < server->options.threads; i++)
    for (const td_route *route = routes; route < end; route++)
      for (size_t slot = 0; slot < accept_slots(route); slot++) {
        *next = (td_arrival){{.handle = call_arrived}, &server->threads[i], .route = route};
        grpc_call_details_init(&next->details);
        server->threads[i].unsettled++;
        await_call(next++);
      }
  int failure = td_watchdog_start(server);
  for (int i = 0; !failure && i < server->options.threads; i++) {
    td_network_thread *thread = &server->threads[i];
    failure = pthread_create(&thread->id, NULL, serve, thread);
    thread->started = !failure;
    if (!failure) pthread_setname_np(thread->id, "td-network");
  }
  if (failure) return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
  return TD_OK;
}

void td_rpc_server_set_tls(td_rpc_server *server, td_tls *tls) {
  td_credentials_replace(&server->credentials, tls);
}

void td_rpc_server_drain(td_rpc_server *server) { server->draining = true; }

int td_rpc_server_calls_in_flight(td_rpc_server *server) {
  int count = 0;
  for (int i = 0; i < server->options.threads; i++) count += server->threads[i].in_flight;
  return count;
}

bool td_rpc_server_drained(td_rpc_server *server) {
  return !td_rpc_server_calls_in_flight(server) && td_now_ns() >= server->delivered_at;
}

static void shut_down(td_event *event, bool ok) {
  (void)ok;
  TD_CONTAINER_OF(event, td_rpc_server, shut_down)->threads[0].unsettled--;
}

static bool is_settled(const td_rpc_server *server) {
  for (int i = 0; i < server->options.threads; i++)
    if (server->threads[i].unsettled) return false;
  return true;
}

void td_rpc_server_stop(td_rpc_server *server) {
  if (!server) return;
  server->draining = true;
  server->threads[0].unsettled++;
  server->shut_down.handle = shut_down;
  /* A call that reaches a server in shutdown gets CANCELLED from gRPC. Closing the connections
   * first gives it UNAVAILABLE, which clients retry. */
  grpc_server_cancel_all_calls(server->grpc);
  grpc_server_shutdown_and_notify(server->grpc, server->threads[0].queue, &server->shut_down);
  grpc_server_cancel_all_calls(server->grpc);
  while (!is_settled(server)) {
    /* After a start that failed, some queues have no thread. */
    for (int i = 0; i < server->options.threads; i++)
      while (!server->threads[i].started && handle_event(&server->threads[i])) continue;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
  td_watchdog_stop(server);
  for (int i = 0; i < server->options.threads; i++) {
    td_network_thread *thread = &server->threads[i];
    grpc_completion_queue_shutdown(thread->queue);
    if (thread->started)
      pthread_join(thread->id, NULL);
    else
      serve(thread);
  }
}

void td_rpc_server_destroy(td_rpc_server *server) {
  if (!server) return;
  grpc_server_destroy(server->grpc);
  for (int i = 0; i < server->options.threads; i++)
    grpc_completion_queue_destroy(server->threads[i].queue);
  td_intake_destroy(&server->intake);
  grpc_shutdown_blocking();
  td_watchdog_destroy(server);
  td_credentials_destroy(&server->credentials);
  free(server->arrivals);
  free(server);
}
