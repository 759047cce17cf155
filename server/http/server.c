/* The thread and its connections. libmicrohttpd only speaks the protocol: its own limit would let
 * silent clients shut the others out, and its own timeout never ends a client that trickles. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/http/internal.h"

#define NS_PER_MS INT64_C(1000000)
#define ACCEPT_PAUSE_NS (50 * NS_PER_MS)
#define CONNECTION_BYTES (32 * TD_KIB) /* It bounds a request's headers. */
#define TLS_VERSIONS "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum { MOST_QUIET_ROUNDS = 32 };

#define FOR_EACH_SLOT(slot, server)                      \
  for (td_http_connection *slot = (server)->connections; \
       (slot) < (server)->connections + TD_COUNTOF((server)->connections); (slot)++)

td_status td_http_server_create(td_address *address, int64_t timeout_ns,
                                td_http_server **out_server, td_error *err) {
  TD_TRY(td_http_load(err));
  td_http_server *server = calloc(1, sizeof *server);
  if (!server) return td_out_of_memory(err, sizeof *server);
  server->timeout_ns = TD_MIN(timeout_ns, INT64_MAX / 2);
  server->stop_event = -1;
  FOR_EACH_SLOT(slot, server) slot->fd = -1;
  td_status status = td_http_listener_open(&server->listener, address, err);
  if (status != TD_OK) {
    td_http_server_destroy(server);
    return status;
  }
  *address = server->listener.address;
  *out_server = server;
  return TD_OK;
}

void td_http_server_add(td_http_server *server, const td_http_route *route) {
  TD_ASSERT(server->entry_count < TD_HTTP_MAX_ROUTES);
  server->entries[server->entry_count++] =
      (td_http_entry){*route, td_meter_add_method(route->name)};
}

void td_http_server_use_tls(td_http_server *server, td_http_tls *tls) {
  if (server && !server->listener.address.is_unix) tls = atomic_exchange(&server->next_tls, tls);
  td_http_tls_release(tls);
}

static void adopt_next_tls(td_http_server *server) {
  td_http_tls *next = atomic_exchange(&server->next_tls, NULL);
  if (!next) return;
  td_http_tls_release(server->tls);
  server->tls = next;
}

static td_http_connection *free_slot(td_http_server *server) {
  FOR_EACH_SLOT(slot, server) if (slot->fd < 0) return slot;
  return NULL;
}

static void note_connection(void *context, struct MHD_Connection *link, void **state,
                            enum MHD_ConnectionNotificationCode event) {
  td_http_server *server = context;
  td_http_connection *connection = *state;
  if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
    td_http_tls_release(connection->tls);
    connection->fd = -1;
    return;
  }
  *state = connection = free_slot(server);
  TD_ASSERT(connection);
  *connection = (td_http_connection){
      .fd = td_http.MHD_get_connection_info(link, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
      .deadline_ns = td_now_ns() + server->timeout_ns};
  if (server->tls)
    connection->tls = td_http_tls_attach(
        server->tls,
        td_http.MHD_get_connection_info(link, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
}

static bool is_live(const td_http_connection *slot) { return slot->fd >= 0 && !slot->cut_off; }

/* libmicrohttpd then finds the socket dead, and closes it. */
static void cut_off(td_http_connection *connection) {
  shutdown(connection->fd, SHUT_RDWR);
  connection->cut_off = true;
}

static bool goes_before(const td_http_connection *a, const td_http_connection *b) {
  return a->has_got_in != b->has_got_in ? b->has_got_in : a->deadline_ns < b->deadline_ns;
}

static void make_room(td_http_server *server) {
  td_http_connection *first = NULL;
  int live = 0;
  FOR_EACH_SLOT(slot, server) {
    if (!is_live(slot)) continue;
    live++;
    if (!first || goes_before(slot, first)) first = slot;
  }
  if (live >= TD_HTTP_MAX_CONNECTIONS) cut_off(first);
}

/* With no descriptor to be had the listener stays readable, hence the pause. */
static void accept_one(td_http_server *server, int listener) {
  struct sockaddr_storage peer;
  socklen_t length = sizeof peer;
  int fd = free_slot(server)
               ? accept4(listener, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK)
               : -1;
  if (fd < 0) {
    server->accept_again_at_ns = td_now_ns() + ACCEPT_PAUSE_NS;
    return;
  }
  make_room(server);
  td_http.MHD_add_connection(server->daemon, fd, (struct sockaddr *)&peer, length);
}

/* Returns when the next will be late. */
static int64_t cut_off_the_late(td_http_server *server, int64_t now) {
  int64_t next = INT64_MAX;
  FOR_EACH_SLOT(slot, server) {
    if (is_live(slot) && slot->deadline_ns <= now) cut_off(slot);
    if (is_live(slot)) next = TD_MIN(next, slot->deadline_ns);
  }
  return next;
}

static bool some_socket_is_ready(td_http_server *server) {
  struct pollfd sockets[TD_COUNTOF(server->connections)];
  nfds_t count = 0;
  FOR_EACH_SLOT(slot, server) {
    if (slot->fd >= 0)
      sockets[count++] = (struct pollfd){slot->fd, .events = slot->replying ? POLLOUT : POLLIN};
  }
  return poll(sockets, count, 0) != 0;
}

/* libmicrohttpd 0.9.75 also says so for as long as a TLS handshake waits for its client. So it is
 * believed while a socket is ready, and after that for enough rounds to empty its buffers. */
static bool has_work_in_hand(td_http_server *server) {
  MHD_UNSIGNED_LONG_LONG ms;
  if (td_http.MHD_get_timeout(server->daemon, &ms) != MHD_YES) return false;
  if (some_socket_is_ready(server)) server->quiet_rounds = 0;
  return server->quiet_rounds++ < MOST_QUIET_ROUNDS;
}

static int wait_ms(int64_t now, int64_t until) {
  return until == INT64_MAX ? -1 : (int)TD_MIN(td_ceil_div(until - now, NS_PER_MS), INT32_MAX);
}

static void *serve(void *context) {
  td_http_server *server = context;
  enum { STOP, LIBRARY, LISTENERS };
  struct pollfd watched[LISTENERS + TD_HTTP_MAX_SOCKETS] = {
      [STOP] = {server->stop_event, .events = POLLIN},
      [LIBRARY] = {td_http.MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                   .events = POLLIN}};
  for (int i = 0; i < server->listener.count; i++)
    watched[LISTENERS + i] = (struct pollfd){server->listener.sockets[i], .events = POLLIN};

  while (!watched[STOP].revents) {
    int64_t now = td_now_ns(), until = cut_off_the_late(server, now);
    bool paused = now < server->accept_again_at_ns;
    if (paused) until = TD_MIN(until, server->accept_again_at_ns);
    if (has_work_in_hand(server)) until = now;
    nfds_t count = LISTENERS + (paused ? 0 : (nfds_t)server->listener.count);
    int ready = poll(watched, count, wait_ms(now, until));
    if (ready < 0) continue;
    if (ready) server->quiet_rounds = 0;
    adopt_next_tls(server);
    for (nfds_t i = LISTENERS; i < count; i++)
      if (watched[i].revents) accept_one(server, watched[i].fd);
    td_http.MHD_run(server->daemon);
  }
  return NULL;
}

/* libmicrohttpd asks for some source of certificates, but each session is given its own. */
static int no_certificate(void) { return -1; }

td_status td_http_server_start(td_http_server *server, td_directory *directory, td_error *err) {
  server->directory = directory;
  adopt_next_tls(server);
  struct MHD_OptionItem settings[] = {
      {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)note_connection, server},
      {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)td_http_completed, server},
      {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
      {server->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, (void *)no_certificate},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
      {MHD_OPTION_END, 0, NULL}};
  unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | (server->tls ? MHD_USE_TLS : 0);
  server->stop_event = eventfd(0, EFD_CLOEXEC);
  if (server->stop_event >= 0)
    server->daemon = td_http.MHD_start_daemon(flags, 0, NULL, NULL, td_http_handle, server,
                                              MHD_OPTION_ARRAY, settings, MHD_OPTION_END);
  if (!server->daemon)
    return td_fail(err, TD_UNAVAILABLE, "cannot start the HTTP server: %s", strerror(errno));
  int failure = pthread_create(&server->thread, NULL, serve, server);
  if (failure) return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
  server->started = true;
  pthread_setname_np(server->thread, "td-http");
  return TD_OK;
}

void td_http_server_destroy(td_http_server *server) {
  if (!server) return;
  if (server->started) {
    eventfd_write(server->stop_event, 1);
    pthread_join(server->thread, NULL);
  }
  if (server->daemon) td_http.MHD_stop_daemon(server->daemon);
  if (server->stop_event >= 0) close(server->stop_event);
  td_http_listener_close(&server->listener);
  td_http_tls_release(server->tls);
  td_http_tls_release(server->next_tls);
  free(server);
}
