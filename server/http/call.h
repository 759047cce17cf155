/* One HTTP request, as the code that answers it sees it. A route's callbacks for one call all run
 * on one of the server's threads, and must not block. */
#ifndef TD_HTTP_CALL_H
#define TD_HTTP_CALL_H

#include "kernels/base/text.h"
#include "proto/wire/reader.h"
#include "server/tenant/tenant.h"

typedef struct {
  int code;                 /* 200 at first, */
  const char *content_type; /* and JSON. */
  td_text body;
  /* These follow the body. Large ones are sent from where they lie, so they must last until end. */
  const td_span *attachments;
  size_t attachment_count;
  const char *length_header; /* If set, a header of this name tells where the attachments begin. */
} td_http_reply;

enum { TD_HTTP_MAX_CAPTURES = 2 };

/* From start until td_http_finish(), it belongs to whichever thread the route gives it to. */
typedef struct {
  void *context;
  td_tenant *tenant;                          /* NULL for an open route. */
  const char *captures[TD_HTTP_MAX_CAPTURES]; /* In the pattern's order, and empty if left out. */
  td_span body;                               /* The tenant pays for it. */
  bool compressed;                            /* See td_http_inflate(). */
  td_http_reply reply;
  void *state; /* The route's state_bytes, which are not cleared. They last until end returns. */
} td_http_call;

typedef struct {
  /* "GET /v2/models/{model}". It must last: it names the route in logs and metrics. Braces capture
   * one segment of the path, and GET also answers HEAD. The first route that matches is taken. */
  const char *name;
  const char *alias; /* Optional: another pattern for the path. */
  bool open;         /* It needs no token, and gets no tenant. It can take no body. */
  /* On a listener that other hosts can reach, clients may know the daemon by any name. */
  bool any_host;
  bool does_work; /* A drain refuses it, and waits for it. */
  size_t max_body;
  const char *max_body_flag; /* What raises it, or NULL. */
  size_t state_bytes;
  void *context;
  td_call_counts *counts; /* May be NULL. */

  /* Optional. The headers are in and the body is not yet read. A failure ends the call. */
  td_status (*begin)(td_http_call *call, td_error *err);
  /* The request is whole. A failure is sent as {"error": ...}. */
  td_status (*answer)(td_http_call *call, td_error *err);
  /* In place of answer, for a route that calls td_http_finish(), at once or later. */
  void (*start)(td_http_call *call);
  /* Optional. The client is gone, or the server stops. It may come again, and may cross with the
   * finish. */
  void (*cancelled)(td_http_call *call);
  /* Optional. The last callback of a call that was started. The reply has left, or never will. */
  void (*end)(td_http_call *call);
} td_http_route;

/* NULL if it is absent. Only from a callback, and before the finish. */
const char *td_http_header(const td_http_call *call, const char *name);

/* Replaces a compressed body by what it stands for, within max_body. It may take a while. */
TD_MUST_USE td_status td_http_inflate(td_http_call *call, td_error *err);

/* Frees the body early. */
void td_http_drop_body(td_http_call *call);

/* Exactly once for each start, on any thread. err is read only after a failure. */
void td_http_finish(td_http_call *call, td_status status, const td_error *err);

#endif
