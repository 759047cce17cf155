/* What is sent, counted and logged when a request is over. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/json/writer.h"
#include "server/http/internal.h"

/* Copying so much costs less than a second write. */
#define MOST_COPIED_BYTES (32 * TD_KIB)

enum { CLIENT_CLOSED_REQUEST = 499 };

static int code_for(td_status status, td_reason reason) {
  switch (status) {
    case TD_UNAUTHENTICATED: return MHD_HTTP_UNAUTHORIZED;
    case TD_PERMISSION_DENIED: return MHD_HTTP_FORBIDDEN;
    case TD_NOT_FOUND: return MHD_HTTP_NOT_FOUND;
    case TD_RESOURCE_EXHAUSTED:
      return reason == TD_REASON_TOO_LARGE ? MHD_HTTP_CONTENT_TOO_LARGE
                                           : MHD_HTTP_TOO_MANY_REQUESTS;
    case TD_CANCELLED: return CLIENT_CLOSED_REQUEST;
    case TD_UNAVAILABLE: return MHD_HTTP_SERVICE_UNAVAILABLE;
    case TD_DEADLINE_EXCEEDED: return MHD_HTTP_GATEWAY_TIMEOUT;
    case TD_INTERNAL: return MHD_HTTP_INTERNAL_SERVER_ERROR;
    default: return MHD_HTTP_BAD_REQUEST;
  }
}

static void describe_failure(td_http_request *request, const td_error *err) {
  td_http_reply *reply = &request->call.reply;
  td_text_free(&reply->body);
  int code = request->failure_code ? request->failure_code : code_for(request->status, err->reason);
  *reply = (td_http_reply){.code = code, .content_type = TD_HTTP_JSON};
  td_json_put(&reply->body, "{\"error\": ");
  td_json_put_string(&reply->body, err->text);
  td_json_put(&reply->body, "}\n");
}

static void add_header(struct MHD_Response *response, const char *name, const char *value) {
  td_http.MHD_add_response_header(response, name, value);
}

static void add_failure_headers(struct MHD_Response *response, td_http_request *request,
                                const td_error *err) {
  add_header(response, "Tensord-Reason", td_reason_name(err->reason));
  add_header(response, "Tensord-Request-Id", td_trace_id(&request->trace));
  if (request->status == TD_UNAUTHENTICATED) add_header(response, "WWW-Authenticate", "Bearer");
  if (request->failure_code != MHD_HTTP_METHOD_NOT_ALLOWED) return;
  char verb[16];
  const char *name = request->entry->route.name;
  snprintf(verb, sizeof verb, "%.*s", (int)strcspn(name, " "), name);
  add_header(response, "Allow", verb);
}

static struct MHD_Response *gather(const td_http_reply *reply) {
  size_t count = 1 + reply->attachment_count;
  struct MHD_IoVec *pieces = malloc(count * sizeof *pieces);
  if (!pieces) return NULL;
  pieces[0] = (struct MHD_IoVec){reply->body.data, reply->body.length};
  for (size_t i = 1; i < count; i++)
    pieces[i] = (struct MHD_IoVec){reply->attachments[i - 1].data, reply->attachments[i - 1].bytes};
  struct MHD_Response *response =
      td_http.MHD_create_response_from_iovec(pieces, (unsigned)count, NULL, NULL);
  free(pieces);
  return response;
}

/* It borrows all that it sends. NULL if memory ran out. */
static struct MHD_Response *make_response(td_http_reply *reply) {
  size_t length = reply->body.length, attached = 0;
  for (size_t i = 0; i < reply->attachment_count; i++) attached += reply->attachments[i].bytes;
  bool copies = attached <= MOST_COPIED_BYTES;
  for (size_t i = 0; copies && i < reply->attachment_count; i++)
    td_text_append(&reply->body, reply->attachments[i].data, reply->attachments[i].bytes);
  if (reply->body.failed) return NULL;
  struct MHD_Response *response =
      copies ? td_http.MHD_create_response_from_buffer(reply->body.length, reply->body.data,
                                                       MHD_RESPMEM_PERSISTENT)
             : gather(reply);
  if (response && reply->length_header) {
    char text[24];
    snprintf(text, sizeof text, "%zu", length);
    add_header(response, reply->length_header, text);
  }
  return response;
}

void td_http_record(td_http_connection *connection) {
  td_http_request *request = &connection->request;
  td_tenant *tenant = request->call.tenant;
  if (request->counted)
    td_count_call(request->entry->route.counts, tenant, request->status != TD_OK);
  td_trace_record(&request->trace, tenant ? tenant->number : TD_METER_NO_TENANT,
                  tenant ? tenant->name : NULL, request->status, &connection->err);
}

/* With no memory even for an error, the connection is closed. */
enum MHD_Result td_http_respond(td_http_connection *connection) {
  const td_http_server *server = connection->thread->server;
  td_http_request *request = &connection->request;
  td_http_reply *reply = &request->call.reply;
  td_http_drop_body(&request->call);
  struct MHD_Response *response = request->status == TD_OK ? make_response(reply) : NULL;
  if (request->status == TD_OK && !response)
    request->status =
        td_refuse(&connection->err, OUT_OF_MEMORY, "out of memory while writing the reply");
  td_http_record(connection);
  request->phase = TD_HTTP_REPLYING;
  if (!response) {
    describe_failure(request, &connection->err);
    if (!(response = make_response(reply))) return MHD_NO;
    add_failure_headers(response, request, &connection->err);
  }
  add_header(response, "Content-Type", reply->content_type);
  add_header(response, "Cache-Control", "no-store");
  add_header(response, "X-Content-Type-Options", "nosniff");
  /* Its client's certificate was checked against a CA that a reload may have replaced. */
  if (connection->tls != server->tls || server->draining)
    add_header(response, "Connection", "close");
  td_http_await_client(connection);
  enum MHD_Result queued =
      td_http.MHD_queue_response(connection->link, (unsigned)reply->code, response);
  td_http.MHD_destroy_response(response);
  return queued;
}
