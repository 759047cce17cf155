/* What server.c, which keeps the connections, shares with request.c, which answers on them. */
#ifndef TD_HTTP_INTERNAL_H
#define TD_HTTP_INTERNAL_H

#include <pthread.h>

#include "server/http/library.h"
#include "server/http/listen.h"
#include "server/http/server.h"
#include "server/observe/trace.h"

typedef struct {
  td_http_route route;
  int number; /* For the meter. */
} td_http_entry;

typedef struct {
  int fd; /* -1 in a free slot. */
  bool cut_off, replying;
  bool has_got_in; /* It has made a request as some tenant. */
  int64_t deadline_ns;
  td_http_tls *tls;

  /* Of the current request. */
  const td_http_entry *entry;
  td_tenant *tenant;
  td_trace trace;
} td_http_connection;

enum { TD_HTTP_MAX_ROUTES = 16 };

struct td_http_server {
  td_http_listener listener;
  int64_t timeout_ns;
  td_directory *directory;
  td_http_entry entries[TD_HTTP_MAX_ROUTES];
  int entry_count;

  _Atomic(td_http_tls *) next_tls;
  int stop_event;
  pthread_t thread;
  bool started;

  /* The thread's own. */
  struct MHD_Daemon *daemon;
  td_http_tls *tls;
  int64_t accept_again_at_ns;
  int quiet_rounds;
  /* The last few are for newcomers, while those that make way for them close. */
  td_http_connection connections[TD_HTTP_MAX_CONNECTIONS + TD_HTTP_MAX_SOCKETS];
};

/* libmicrohttpd's callbacks for a request, and for the end of its reply. */
enum MHD_Result td_http_handle(void *context, struct MHD_Connection *link, const char *path,
                               const char *verb, const char *version, const char *upload,
                               size_t *upload_bytes, void **state);
void td_http_completed(void *context, struct MHD_Connection *link, void **state,
                       enum MHD_RequestTerminationCode how);

#endif
