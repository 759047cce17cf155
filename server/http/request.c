/* One request, from its headers to the end of its reply. */
#include <string.h>
#include <sys/eventfd.h>

#include "kernels/base/clock.h"
#include "server/http/internal.h"

/* The call whose start this thread is in. If it is finished there, it need not be suspended. */
static _Thread_local td_http_call *starting;

void td_http_finish(td_http_call *call, td_status status, const td_error *err) {
  td_http_connection *connection = td_http_connection_of(call);
  connection->request.status = status;
  if (status != TD_OK) connection->err = *err;
  if (starting == call) {
    starting = NULL;
    return;
  }
  td_http_thread *thread = connection->thread;
  pthread_mutex_lock(&thread->lock);
  connection->next_finished = thread->finished;
  thread->finished = connection;
  if (!connection->next_finished) eventfd_write(thread->wake_event, 1);
  pthread_mutex_unlock(&thread->lock);
}

static td_status recheck(td_http_connection *connection) {
  const td_http_request *request = &connection->request;
  if (request->status != TD_OK || !request->call.tenant) return request->status;
  return td_directory_recheck(connection->thread->server->directory, &request->credential,
                              &connection->err);
}

void td_http_resume_finished(td_http_thread *thread) {
  pthread_mutex_lock(&thread->lock);
  td_http_connection *connection = thread->finished;
  thread->finished = NULL;
  pthread_mutex_unlock(&thread->lock);
  for (; connection; connection = connection->next_finished) {
    connection->request.status = recheck(connection);
    connection->request.phase = TD_HTTP_FINISHED;
    td_http_await_client(connection);
    td_http.MHD_resume_connection(connection->link);
  }
}

static enum MHD_Result run(td_http_connection *connection) {
  td_http_request *request = &connection->request;
  const td_http_route *route = &request->entry->route;
  request->status = connection->thread->server->stopping
                        ? td_refuse(&connection->err, DRAINING, "the daemon is shutting down")
                        : recheck(connection);
  if (request->status == TD_OK && route->answer)
    request->status = route->answer(&request->call, &connection->err);
  if (request->status != TD_OK || route->answer) return td_http_respond(connection);
  request->started = true;
  starting = &request->call;
  route->start(&request->call);
  if (!starting) return td_http_respond(connection);
  starting = NULL;
  request->phase = TD_HTTP_RUNNING;
  td_http_await_route(connection);
  td_http.MHD_suspend_connection(connection->link);
  if (connection->has_hung_up) td_http_cancel(connection);
  return MHD_YES;
}

/* A reply at this point closes the connection, with the body unread. */
static enum MHD_Result begin(td_http_connection *connection, const char *verb, const char *path) {
  td_http_request *request = &connection->request;
  *request = (td_http_request){
      .phase = TD_HTTP_RECEIVING,
      .call.reply = {.code = MHD_HTTP_OK, .content_type = TD_HTTP_JSON},
      .trace = {.method = TD_METER_UNKNOWN_METHOD, .began_ns = td_now_ns()},
  };
  const char *id = td_http_header(&request->call, "X-Request-Id");
  if (id) td_trace_offer_id(&request->trace, id, strlen(id));
  request->status = td_http_admit(connection, verb, path, &connection->err);
  if (request->status == TD_OK) return MHD_YES;
  connection->has_unread_body = td_http_has_body(&request->call);
  return td_http_respond(connection);
}

/* libmicrohttpd cannot reply in the middle of a body, so after a failure the rest is dropped. */
static void receive(td_http_connection *connection, const char *data, size_t bytes) {
  td_http_request *request = &connection->request;
  if (request->status != TD_OK) return;
  size_t before = request->call.body.bytes;
  request->status = td_http_add_to_body(request, data, bytes, &connection->err);
  if (request->status != TD_OK)
    td_http_drop_body(&request->call);
  else if (!before || before / TD_HTTP_STRIDE_BYTES != (before + bytes) / TD_HTTP_STRIDE_BYTES)
    td_http_await_client(connection);
}

/* It comes when the headers are in, for each piece of the body, when the request is whole, and
 * after a resume. */
enum MHD_Result td_http_handle(void *context, struct MHD_Connection *link, const char *path,
                               const char *verb, const char *version, const char *upload,
                               size_t *upload_bytes, void **state) {
  (void)version;
  ((td_http_thread *)context)->quiet_rounds = 0;
  td_http_connection *connection = *state;
  if (!connection) {
    *state =
        td_http.MHD_get_connection_info(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return begin(*state, verb, path);
  }
  if (*upload_bytes) {
    receive(connection, upload, *upload_bytes);
    *upload_bytes = 0;
    return MHD_YES;
  }
  return connection->request.phase == TD_HTTP_RECEIVING ? run(connection)
                                                        : td_http_respond(connection);
}

static void record_unanswered(td_http_connection *connection) {
  td_error *err = &connection->err;
  if (connection->request.status == TD_OK)
    connection->request.status =
        connection->is_late
            ? td_refuse(err, CLIENT_TIMEOUT, "the client stalled in its request (--client-timeout)")
            : td_refuse(err, CANCELLED, "the connection was closed before the reply");
  td_http_record(connection);
}

void td_http_completed(void *context, struct MHD_Connection *link, void **state,
                       enum MHD_RequestTerminationCode how) {
  (void)link, (void)how;
  td_http_thread *thread = context;
  td_http_connection *connection = *state;
  if (!connection || connection->request.phase == TD_HTTP_IDLE) return;
  td_http_request *request = &connection->request;
  TD_ASSERT(request->phase != TD_HTTP_RUNNING);
  if (request->phase != TD_HTTP_REPLYING) record_unanswered(connection);
  td_text_free(&request->call.reply.body);
  td_http_drop_body(&request->call);
  if (request->started && request->entry->route.end) request->entry->route.end(&request->call);
  if (request->in_flight) thread->server->in_flight--;
  request->phase = TD_HTTP_IDLE;
  td_http_await_client(connection);
  thread->quiet_rounds = 0; /* The next request may have been read already. */
}
