/* What the files of this folder share. */
#ifndef TD_HTTP_INTERNAL_H
#define TD_HTTP_INTERNAL_H

#include <pthread.h>
#include <sys/queue.h>

#include "server/http/library.h"
#include "server/http/listen.h"
#include "server/http/server.h"
#include "server/observe/trace.h"

#define TD_HTTP_JSON "application/json"
#define TD_HTTP_STRIDE_BYTES (64 * TD_KIB)

typedef struct {
  td_http_route route;
  int number; /* For the meter. */
} td_http_entry;

/* It starts as zeros. */
typedef struct {
  enum {
    TD_HTTP_IDLE,
    TD_HTTP_RECEIVING,
    TD_HTTP_RUNNING,  /* The route has it, and libmicrohttpd leaves the connection alone. */
    TD_HTTP_FINISHED, /* The reply is about to be queued. */
    TD_HTTP_REPLYING,
  } phase;
  td_http_call call;
  const td_http_entry *entry; /* It may be for another verb. */
  td_credential credential;
  td_trace trace;
  bool counted, in_flight, started;
  td_hold body_hold; /* For the body's capacity. */
  td_status status;
  int failure_code; /* Where the status does not tell it; otherwise 0. */
} td_http_request;

typedef struct td_http_thread td_http_thread;
typedef TAILQ_HEAD(td_http_connections, td_http_connection) td_http_connections;

typedef struct td_http_connection {
  td_http_thread *thread;
  struct MHD_Connection *link; /* NULL while it lingers. */
  int fd;
  td_http_tls *tls;
  td_http_connections *list; /* One of its thread's three. */
  TAILQ_ENTRY(td_http_connection) place;
  struct td_http_connection *next_finished;
  int64_t deadline_ns;
  uint64_t bytes_taken; /* By the client, when that was last looked up. */
  bool has_got_in;      /* It has made a request as some tenant. */
  bool has_hung_up, is_late;
  bool has_unread_body;
  int nudges;

  td_http_request request;
  td_error err;
  char captures[TD_HTTP_MAX_CAPTURES][256];
  _Alignas(16) char state[];
} td_http_connection;

/* Each has its own connections. Only one at a time accepts. */
struct td_http_thread {
  td_http_server *server;
  pthread_t id;
  bool started;
  int wake_event;
  atomic_int live; /* Connections that wait or run. */
  pthread_mutex_t lock;
  td_http_connection *finished; /* Under the lock, with the latest first. */

  /* The thread's own. */
  int epoll;
  struct MHD_Daemon *daemon;
  td_http_connections waiting; /* For their clients, in the order of their deadlines. */
  td_http_connections running, closing;
  td_http_connection *newcomer;
  bool listens;
  int64_t accept_again_at_ns;
  int quiet_rounds;
};

enum { TD_HTTP_MAX_ROUTES = 16 };

struct td_http_server {
  td_http_options options;
  td_http_listener listener;
  td_directory *directory;
  td_http_entry entries[TD_HTTP_MAX_ROUTES];
  int entry_count;
  size_t state_bytes; /* The most of any route. */

  pthread_mutex_t tls_lock; /* For changing tls, and for taking a reference to it. */
  _Atomic(td_http_tls *) tls;
  _Atomic(td_http_thread *) acceptor;
  atomic_bool draining, stopping;
  atomic_int in_flight;
  td_http_thread threads[];
};

static inline td_http_connection *td_http_connection_of(const td_http_call *call) {
  return TD_CONTAINER_OF(call, td_http_connection, request.call);
}

/* connection.c */

/* False if there is no room, memory or descriptor for one now. */
bool td_http_accept(td_http_thread *thread, int listener);
/* Gives the client the whole timeout from now. */
void td_http_await_client(td_http_connection *connection);
/* Stops its clock. */
void td_http_await_route(td_http_connection *connection);
void td_http_cancel(td_http_connection *connection);
/* The thread's own epoll has reported it. It may be gone afterwards. */
void td_http_attend(td_http_connection *connection, uint32_t events);
/* Has that epoll report each connection that is in mid-reply, once it can take more. */
void td_http_watch_replies(td_http_thread *thread);
/* Returns when the next will be late. */
int64_t td_http_cut_off_the_late(td_http_thread *thread, int64_t now);
/* After libmicrohttpd has stopped. */
void td_http_close_lingerers(td_http_thread *thread);

/* admit.c: all that can be refused on the headers. */
TD_MUST_USE td_status td_http_admit(td_http_connection *connection, const char *verb,
                                    const char *path, td_error *err);

/* body.c */
bool td_http_has_body(const td_http_call *call);
TD_MUST_USE td_status td_http_expect_body(td_http_request *request, td_error *err);
TD_MUST_USE td_status td_http_add_to_body(td_http_request *request, const char *data, size_t bytes,
                                          td_error *err);

/* reply.c. The first counts and logs the request's status. The second does that and replies. */
void td_http_record(td_http_connection *connection);
enum MHD_Result td_http_respond(td_http_connection *connection);

/* request.c: hands the calls that other threads have finished back to libmicrohttpd. */
void td_http_resume_finished(td_http_thread *thread);

/* libmicrohttpd's callbacks. The context is the thread. */
void td_http_note_connection(void *context, struct MHD_Connection *link, void **state,
                             enum MHD_ConnectionNotificationCode event);
size_t td_http_unescape(void *context, struct MHD_Connection *link, char *text);
enum MHD_Result td_http_handle(void *context, struct MHD_Connection *link, const char *path,
                               const char *verb, const char *version, const char *upload,
                               size_t *upload_bytes, void **state);
void td_http_completed(void *context, struct MHD_Connection *link, void **state,
                       enum MHD_RequestTerminationCode how);

#endif
