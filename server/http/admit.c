/* Which route takes a request, and who may make it. */
#include <string.h>

#include "server/http/browser.h"
#include "server/http/internal.h"

const char *td_http_header(const td_http_call *call, const char *name) {
  return td_http.MHD_lookup_connection_value(td_http_connection_of(call)->link, MHD_HEADER_KIND,
                                             name);
}

/* A NUL would hide the rest of a path, and a slash would split a segment. Escaped, they name
 * nothing. */
size_t td_http_unescape(void *context, struct MHD_Connection *link, char *text) {
  (void)context, (void)link;
  bool keep = !strchr(text, '%') || strstr(text, "%00") || strcasestr(text, "%2f");
  return keep ? strlen(text) : td_http.MHD_http_unescape(text);
}

static const char *path_of(const td_http_entry *entry) {
  return strchr(entry->route.name, ' ') + 1;
}

static bool takes_verb(const td_http_entry *entry, const char *verb) {
  if (!strcmp(verb, "HEAD")) verb = "GET";
  size_t length = strlen(verb);
  return !strncmp(entry->route.name, verb, length) && entry->route.name[length] == ' ';
}

/* The path may have a slash more at its end. */
static bool matches(const char *pattern, const char *path, td_http_connection *connection) {
  for (int i = 0; i < TD_HTTP_MAX_CAPTURES; i++) connection->captures[i][0] = '\0';
  for (int captured = 0; *pattern; pattern++) {
    if (*pattern != '{') {
      if (*path++ != *pattern) return false;
      continue;
    }
    size_t length = strcspn(path, "/");
    if (!length || length >= sizeof *connection->captures) return false;
    *(char *)mempcpy(connection->captures[captured++], path, length) = '\0';
    path += length;
    pattern = strchr(pattern, '}');
  }
  return !path[*path == '/'];
}

/* Failing that, a route for another verb on the same path, or NULL. */
static const td_http_entry *find_route(td_http_connection *connection, const char *verb,
                                       const char *path) {
  const td_http_server *server = connection->thread->server;
  const td_http_entry *other = NULL;
  for (int i = 0; i < server->entry_count; i++) {
    const td_http_entry *entry = &server->entries[i];
    if (!matches(path_of(entry), path, connection) &&
        !(entry->route.alias && matches(entry->route.alias, path, connection)))
      continue;
    if (takes_verb(entry, verb)) return entry;
    other = entry;
  }
  return other;
}

/* That a token came proves nothing: a daemon with no tenants takes any. */
static bool is_open_to_all(td_directory *directory, const td_tenant *tenant) {
  td_credential none;
  td_error ignored;
  return td_directory_authenticate(directory, NULL, 0, &none, &ignored) == TD_OK &&
         none.tenant == tenant;
}

static td_status authenticate(td_http_connection *connection, td_error *err) {
  const td_http_server *server = connection->thread->server;
  const td_address *address = &server->listener.address;
  td_http_request *request = &connection->request;
  const char *authorization = td_http_header(&request->call, "Authorization");
  TD_TRY(td_directory_authenticate(server->directory, authorization,
                                   authorization ? strlen(authorization) : 0, &request->credential,
                                   err));
  if (!connection->tls && is_open_to_all(server->directory, request->credential.tenant)) {
    td_status status = td_http_check_host(td_http_header(&request->call, "Host"), address, err);
    bool any_host = request->entry && request->entry->route.any_host;
    if (status != TD_OK && (!any_host || td_address_is_loopback(address))) return status;
  }
  request->call.tenant = request->credential.tenant;
  connection->has_got_in = true;
  return TD_OK;
}

/* Counted first, so that a drain which sees no call in flight refuses this one. */
static td_status take_on(td_http_server *server, td_http_request *request, td_error *err) {
  request->in_flight = request->entry->route.does_work;
  if (request->in_flight) server->in_flight++;
  if (!request->in_flight || !server->draining) return TD_OK;
  return td_refuse(err, DRAINING, "the daemon is shutting down");
}

/* A stranger does not learn which paths there are. */
td_status td_http_admit(td_http_connection *connection, const char *verb, const char *path,
                        td_error *err) {
  td_http_request *request = &connection->request;
  td_http_call *call = &request->call;
  const td_http_entry *entry = request->entry = find_route(connection, verb, path);
  bool found = request->counted = entry && takes_verb(entry, verb);
  if (found) request->trace.method = entry->number;
  TD_TRY(td_http_check_site(td_http_header(call, "Origin"), td_http_header(call, "Sec-Fetch-Site"),
                            err));
  if (!found || !entry->route.open) TD_TRY(authenticate(connection, err));
  if (!entry)
    return td_refuse(err, NOT_FOUND,
                     "there is nothing at %s; models are under /v2/models, and metrics at /metrics",
                     td_quote(path).text);
  if (!found) {
    request->failure_code = MHD_HTTP_METHOD_NOT_ALLOWED;
    return td_refuse(err, UNIMPLEMENTED, "%s takes no %s", path_of(entry), td_quote(verb).text);
  }
  call->context = entry->route.context;
  call->state = connection->state;
  for (int i = 0; i < TD_HTTP_MAX_CAPTURES; i++) call->captures[i] = connection->captures[i];
  TD_TRY(take_on(connection->thread->server, request, err));
  if (entry->route.begin) TD_TRY(entry->route.begin(call, err));
  return td_http_expect_body(request, err);
}
