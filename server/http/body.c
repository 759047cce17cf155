/* A request's body. Its tenant pays before any memory is taken for it. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/wire/inflate.h"
#include "server/http/internal.h"

/* libmicrohttpd has checked that it is a number. */
static size_t declared_bytes(const td_http_call *call) {
  const char *length = td_http_header(call, "Content-Length");
  return length ? strtoull(length, NULL, 10) : 0;
}

bool td_http_has_body(const td_http_call *call) {
  return declared_bytes(call) || td_http_header(call, "Transfer-Encoding");
}

static td_status check_size(const td_http_route *route, size_t bytes, const char *verb,
                            td_error *err) {
  if (bytes <= route->max_body) return TD_OK;
  return td_refuse(err, TOO_LARGE, "the request %s %s, and the limit of a message is %s (%s)", verb,
                   td_format_size(bytes).text, td_format_size(route->max_body).text,
                   route->max_body_flag ? route->max_body_flag : route->name);
}

/* Near its tenant's limit, a body gets no more room than it needs. */
static td_status make_room(td_http_request *request, size_t bytes, td_error *err) {
  td_hold *hold = &request->body_hold;
  if (bytes <= hold->bytes) return TD_OK;
  size_t ample = TD_MIN(hold->bytes + hold->bytes / 2, request->entry->route.max_body);
  hold->account = &request->call.tenant->accounts[TD_HOST_MEMORY];
  if (ample <= bytes || td_hold_resize(hold, ample, err) != TD_OK)
    TD_TRY(td_hold_resize(hold, bytes, err));
  void *data = realloc((void *)request->call.body.data, hold->bytes);
  if (!data) return td_out_of_memory(err, hold->bytes);
  request->call.body.data = data;
  return TD_OK;
}

static td_status read_encodings(td_http_request *request, td_error *err) {
  const char *transfer = td_http_header(&request->call, "Transfer-Encoding");
  if (transfer && strcasecmp(transfer, "chunked") != 0)
    return td_refuse(err, UNIMPLEMENTED, "the Transfer-Encoding %s is not supported; use chunked",
                     td_quote(transfer).text);
  const char *name = td_http_header(&request->call, "Content-Encoding");
  if (!name || !strcasecmp(name, "identity")) return TD_OK;
  request->call.compressed = !strcasecmp(name, "gzip") || !strcasecmp(name, "deflate");
  if (request->call.compressed) return TD_OK;
  request->failure_code = MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
  return td_refuse(err, UNIMPLEMENTED,
                   "the Content-Encoding %s is not supported; use gzip, deflate or none",
                   td_quote(name).text);
}

td_status td_http_expect_body(td_http_request *request, td_error *err) {
  const td_http_route *route = &request->entry->route;
  if (!td_http_has_body(&request->call)) return TD_OK;
  if (!route->max_body) return td_refuse(err, TOO_LARGE, "%s takes no body", route->name);
  TD_TRY(read_encodings(request, err));
  size_t bytes = declared_bytes(&request->call);
  TD_TRY(check_size(route, bytes, "has", err));
  return make_room(request, bytes, err);
}

static td_status append(td_http_request *request, const void *data, size_t bytes, const char *verb,
                        td_error *err) {
  td_span *body = &request->call.body;
  if (!bytes) return TD_OK;
  TD_TRY(check_size(&request->entry->route, body->bytes + bytes, verb, err));
  TD_TRY(make_room(request, body->bytes + bytes, err));
  memcpy((char *)body->data + body->bytes, data, bytes);
  body->bytes += bytes;
  return TD_OK;
}

td_status td_http_add_to_body(td_http_request *request, const char *data, size_t bytes,
                              td_error *err) {
  return append(request, data, bytes, "has at least", err);
}

void td_http_drop_body(td_http_call *call) {
  free((void *)call->body.data);
  call->body = (td_span){0};
  td_hold_release(&td_http_connection_of(call)->request.body_hold);
}

static td_status append_inflated(void *request, td_span piece, td_error *err) {
  return append(request, piece.data, piece.bytes, "inflates to at least", err);
}

td_status td_http_inflate(td_http_call *call, td_error *err) {
  if (!call->compressed) return TD_OK;
  td_http_request *request = &td_http_connection_of(call)->request;
  td_span packed = call->body;
  td_hold hold = request->body_hold;
  call->body = (td_span){0};
  call->compressed = false;
  request->body_hold = (td_hold){0};
  td_status status = td_inflate(&packed, 1, "the body is not as its Content-Encoding says",
                                append_inflated, request, err);
  free((void *)packed.data);
  td_hold_release(&hold);
  return status;
}
