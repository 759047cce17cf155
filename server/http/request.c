/* One request: who may make it, which route takes it, and its reply. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "server/http/browser.h"
#include "server/http/internal.h"

#define JSON "application/json"

static const char *header(struct MHD_Connection *link, const char *name) {
  return td_http.MHD_lookup_connection_value(link, MHD_HEADER_KIND, name);
}

static const char *path_of(const td_http_entry *entry) {
  return strchr(entry->route.name, ' ') + 1;
}

static bool takes_verb(const td_http_entry *entry, const char *verb) {
  if (!strcmp(verb, "HEAD")) verb = "GET";
  size_t length = strlen(verb);
  return !strncmp(entry->route.name, verb, length) && entry->route.name[length] == ' ';
}

/* Failing that, a route for another verb on the same path, or NULL. */
static const td_http_entry *find_route(const td_http_server *server, const char *verb,
                                       const char *path) {
  const td_http_entry *found = NULL;
  for (const td_http_entry *entry = server->entries; entry < server->entries + server->entry_count;
       entry++)
    if (!strcmp(path_of(entry), path) && (!found || takes_verb(entry, verb))) found = entry;
  return found;
}

/* That a token came proves nothing: a daemon with no tenants takes any. */
static bool is_open_to_all(td_directory *directory, const td_tenant *tenant) {
  td_credential none;
  td_error ignored;
  return td_directory_authenticate(directory, NULL, 0, &none, &ignored) == TD_OK &&
         none.tenant == tenant;
}

static td_status authenticate(const td_http_server *server, struct MHD_Connection *link,
                              td_http_connection *connection, td_error *err) {
  const char *authorization = header(link, "Authorization");
  td_credential credential;
  TD_TRY(td_directory_authenticate(server->directory, authorization,
                                   authorization ? strlen(authorization) : 0, &credential, err));
  if (!connection->tls && is_open_to_all(server->directory, credential.tenant))
    TD_TRY(td_http_check_host(header(link, "Host"), &server->listener.address, err));
  connection->tenant = credential.tenant;
  connection->has_got_in = true;
  return TD_OK;
}

static bool has_body(struct MHD_Connection *link) {
  const char *length = header(link, "Content-Length");
  return header(link, "Transfer-Encoding") || (length && length[strspn(length, "0")]);
}

/* All that can be refused on the headers. A stranger does not learn which paths there are. */
static td_status admit(const td_http_server *server, struct MHD_Connection *link,
                       td_http_connection *connection, const char *verb, const char *path,
                       td_error *err) {
  const td_http_entry *entry = connection->entry = find_route(server, verb, path);
  bool matches = entry && takes_verb(entry, verb);
  if (matches) connection->trace.method = entry->number;
  TD_TRY(td_http_check_site(header(link, "Origin"), header(link, "Sec-Fetch-Site"), err));
  if (!matches || !entry->route.open) TD_TRY(authenticate(server, link, connection, err));
  if (!entry)
    return td_refuse(err, NOT_FOUND, "there is nothing at %s; metrics are at /metrics",
                     td_quote(path).text);
  if (!matches)
    return td_refuse(err, UNIMPLEMENTED, "%s takes no %s", path_of(entry), td_quote(verb).text);
  if (has_body(link)) return td_refuse(err, TOO_LARGE, "%s takes no body", entry->route.name);
  return TD_OK;
}

static int code_for(td_status status, td_reason reason) {
  switch (status) {
    case TD_UNAUTHENTICATED: return MHD_HTTP_UNAUTHORIZED;
    case TD_PERMISSION_DENIED: return MHD_HTTP_FORBIDDEN;
    case TD_NOT_FOUND: return MHD_HTTP_NOT_FOUND;
    case TD_UNIMPLEMENTED: return MHD_HTTP_METHOD_NOT_ALLOWED;
    case TD_RESOURCE_EXHAUSTED:
      return reason == TD_REASON_TOO_LARGE ? MHD_HTTP_CONTENT_TOO_LARGE
                                           : MHD_HTTP_TOO_MANY_REQUESTS;
    case TD_UNAVAILABLE: return MHD_HTTP_SERVICE_UNAVAILABLE;
    case TD_INTERNAL: return MHD_HTTP_INTERNAL_SERVER_ERROR;
    default: return MHD_HTTP_BAD_REQUEST;
  }
}

static void describe_failure(td_http_reply *reply, td_status status, const td_error *err) {
  td_text_free(&reply->body);
  *reply = (td_http_reply){.code = code_for(status, err->reason), .content_type = JSON};
  td_text_printf(&reply->body, "{\"error\": \"");
  for (const unsigned char *c = (const unsigned char *)err->text; *c; c++) {
    bool plain = *c >= ' ' && *c <= '~' && !strchr("\"\\<>", *c);
    td_text_printf(&reply->body, plain ? "%c" : "\\u%04x", *c);
  }
  td_text_printf(&reply->body, "\"}\n");
}

static void add_header(struct MHD_Response *response, const char *name, const char *value) {
  td_http.MHD_add_response_header(response, name, value);
}

static void add_failure_headers(struct MHD_Response *response, td_http_connection *connection,
                                td_status status, const td_error *err) {
  add_header(response, "Tensord-Reason", td_reason_name(err->reason));
  add_header(response, "Tensord-Request-Id", td_trace_id(&connection->trace));
  if (status == TD_UNAUTHENTICATED) add_header(response, "WWW-Authenticate", "Bearer");
  if (status != TD_UNIMPLEMENTED) return;
  char verb[16];
  const char *name = connection->entry->route.name;
  snprintf(verb, sizeof verb, "%.*s", (int)strcspn(name, " "), name);
  add_header(response, "Allow", verb);
}

/* Takes over the reply. With no memory even for an error, the connection is closed. */
static enum MHD_Result respond(const td_http_server *server, struct MHD_Connection *link,
                               td_http_connection *connection, td_http_reply *reply,
                               td_status status, const td_error *err) {
  const td_tenant *tenant = connection->tenant;
  td_trace_record(&connection->trace, tenant ? tenant->number : TD_METER_NO_TENANT,
                  tenant ? tenant->name : NULL, status, err);
  if (status != TD_OK) describe_failure(reply, status, err);
  struct MHD_Response *response = reply->body.failed
                                      ? NULL
                                      : td_http.MHD_create_response_from_buffer_with_free_callback(
                                            reply->body.length, reply->body.data, free);
  if (!response) {
    td_text_free(&reply->body);
    return MHD_NO;
  }
  add_header(response, "Content-Type", reply->content_type);
  add_header(response, "Cache-Control", "no-store");
  add_header(response, "X-Content-Type-Options", "nosniff");
  /* Its client's certificate was checked against a CA that a reload may have replaced. */
  if (connection->tls != server->tls) add_header(response, "Connection", "close");
  if (status != TD_OK) add_failure_headers(response, connection, status, err);
  connection->deadline_ns = td_now_ns() + server->timeout_ns;
  connection->replying = true;
  enum MHD_Result queued = td_http.MHD_queue_response(link, (unsigned)reply->code, response);
  td_http.MHD_destroy_response(response);
  return queued;
}

/* It comes when the headers are in, and again when the request is whole. A reply to the first
 * closes the connection, with the body unread. */
enum MHD_Result td_http_handle(void *context, struct MHD_Connection *link, const char *path,
                               const char *verb, const char *version, const char *upload,
                               size_t *upload_bytes, /* NOLINT(readability-non-const-parameter) */
                               void **state) {
  (void)version, (void)upload, (void)upload_bytes;
  const td_http_server *server = context;
  td_http_connection *connection = *state;
  td_http_reply reply = {.code = MHD_HTTP_OK, .content_type = JSON};
  td_error err;
  td_status status;
  if (connection) {
    const td_http_route *route = &connection->entry->route;
    status = route->answer(route->context, connection->tenant, &reply, &err);
    if (status == TD_OK && reply.body.failed)
      status = td_refuse(&err, OUT_OF_MEMORY, "out of memory while writing the reply");
  } else {
    *state = connection =
        td_http.MHD_get_connection_info(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    connection->tenant = NULL;
    connection->trace = (td_trace){.method = TD_METER_UNKNOWN_METHOD, .began_ns = td_now_ns()};
    const char *id = header(link, "X-Request-Id");
    if (id) td_trace_offer_id(&connection->trace, id, strlen(id));
    status = admit(server, link, connection, verb, path, &err);
    if (status == TD_OK) return MHD_YES;
  }
  return respond(server, link, connection, &reply, status, &err);
}

void td_http_completed(void *context, struct MHD_Connection *link, void **state,
                       enum MHD_RequestTerminationCode how) {
  (void)link, (void)how;
  td_http_server *server = context;
  td_http_connection *connection = *state;
  if (!connection) return;
  connection->replying = false;
  connection->deadline_ns = td_now_ns() + server->timeout_ns;
  server->quiet_rounds = 0; /* The next request may have been read already. */
}
