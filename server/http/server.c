/* The threads. Each runs a libmicrohttpd daemon of its own, from a loop of its own. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/http/internal.h"

#define NS_PER_MS INT64_C(1000000)
#define ACCEPT_PAUSE_NS (50 * NS_PER_MS)
#define CONNECTION_BYTES (32 * TD_KIB) /* It bounds a request's headers. */
#define TLS_VERSIONS "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum { UNCHECKED_ROUNDS = 4, MOST_QUIET_ROUNDS = 32 };

/* What an event of a thread's epoll is for. Any other is a connection's address. */
enum { WAKE, LIBRARY, LISTENERS, SOURCES = LISTENERS + TD_HTTP_MAX_SOCKETS };

#define FOR_EACH_THREAD(thread, server)            \
  for (td_http_thread *thread = (server)->threads; \
       (thread) < (server)->threads + (server)->options.threads; (thread)++)

td_status td_http_server_create(td_address *address, const td_http_options *options,
                                td_http_server **out_server, td_error *err) {
  TD_TRY(td_http_load(err));
  size_t bytes = sizeof(td_http_server) + (size_t)options->threads * sizeof(td_http_thread);
  td_http_server *server = calloc(1, bytes);
  if (!server) return td_out_of_memory(err, bytes);
  server->options = *options;
  server->options.timeout_ns = TD_MIN(options->timeout_ns, INT64_MAX / 2);
  server->acceptor = server->threads;
  pthread_mutex_init(&server->tls_lock, NULL);
  FOR_EACH_THREAD(thread, server) {
    thread->server = server;
    thread->epoll = thread->wake_event = -1;
    pthread_mutex_init(&thread->lock, NULL);
    TAILQ_INIT(&thread->waiting);
    TAILQ_INIT(&thread->running);
    TAILQ_INIT(&thread->closing);
  }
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
  TD_ASSERT(server->entry_count < TD_HTTP_MAX_ROUTES && !(route->open && route->max_body));
  server->entries[server->entry_count++] =
      (td_http_entry){*route, td_meter_add_method(route->name)};
  server->state_bytes = TD_MAX(server->state_bytes, route->state_bytes);
}

void td_http_server_use_tls(td_http_server *server, td_http_tls *tls) {
  if (server && tls && !server->listener.address.is_unix) {
    pthread_mutex_lock(&server->tls_lock);
    tls = atomic_exchange(&server->tls, tls);
    pthread_mutex_unlock(&server->tls_lock);
  }
  td_http_tls_release(tls);
}

static int watch(const td_http_thread *thread, int how, int fd, int source, bool wanted) {
  struct epoll_event event = {wanted ? EPOLLIN : 0, .data.u64 = (uint64_t)source};
  return epoll_ctl(thread->epoll, how, fd, &event);
}

static void listen_if(td_http_thread *thread, bool wanted) {
  const td_http_listener *listener = &thread->server->listener;
  for (int i = 0; wanted != thread->listens && i < listener->count; i++)
    watch(thread, EPOLL_CTL_MOD, listener->sockets[i], LISTENERS + i, wanted);
  thread->listens = wanted;
}

/* The next connection goes to the thread that has the fewest. With no descriptor to be had the
 * listener stays readable, hence the pause. */
static void accept_one(td_http_thread *thread, int listener) {
  td_http_server *server = thread->server;
  if (server->acceptor != thread) return;
  if (!td_http_accept(thread, listener)) thread->accept_again_at_ns = td_now_ns() + ACCEPT_PAUSE_NS;
  td_http_thread *next = thread;
  FOR_EACH_THREAD(other, server) if (other->live <= next->live && other != thread) next = other;
  server->acceptor = next;
  if (next != thread) eventfd_write(next->wake_event, 1);
}

static bool some_socket_is_ready(td_http_thread *thread) {
  struct pollfd sockets[128];
  nfds_t count = 0;
  td_http_connection *connection;
  TAILQ_FOREACH(connection, &thread->waiting, place) {
    bool replying = connection->request.phase == TD_HTTP_REPLYING;
    sockets[count++] = (struct pollfd){connection->fd, .events = replying ? POLLOUT : POLLIN};
    if (count < TD_COUNTOF(sockets) && TAILQ_NEXT(connection, place)) continue;
    if (poll(sockets, count, 0)) return true;
    count = 0;
  }
  return false;
}

/* libmicrohttpd 0.9.75 also says so for as long as a TLS handshake waits for its client. So it is
 * believed while a socket is ready, and after that for enough rounds to empty its buffers. */
static bool has_work_in_hand(td_http_thread *thread) {
  MHD_UNSIGNED_LONG_LONG ms;
  if (td_http.MHD_get_timeout(thread->daemon, &ms) != MHD_YES) return false;
  if (thread->quiet_rounds >= UNCHECKED_ROUNDS && some_socket_is_ready(thread))
    thread->quiet_rounds = 0;
  if (thread->quiet_rounds++ < MOST_QUIET_ROUNDS) return true;
  td_http_watch_replies(thread);
  return false;
}

static int wait_ms(int64_t now, int64_t until) {
  return until == INT64_MAX ? -1 : (int)TD_MIN(td_ceil_div(until - now, NS_PER_MS), INT32_MAX);
}

static void handle_event(td_http_thread *thread, struct epoll_event event) {
  epoll_data_t source = event.data;
  eventfd_t count;
  if (source.u64 >= SOURCES) {
    td_http_attend(source.ptr, event.events);
  } else if (source.u64 >= LISTENERS) {
    accept_one(thread, thread->server->listener.sockets[source.u64 - LISTENERS]);
  } else if (source.u64 == WAKE) {
    eventfd_read(thread->wake_event, &count);
    td_http_resume_finished(thread);
  }
}

static void take_turn(td_http_thread *thread) {
  const td_http_server *server = thread->server;
  int64_t now = td_now_ns(), until = td_http_cut_off_the_late(thread, now);
  bool paused = now < thread->accept_again_at_ns;
  if (paused) until = TD_MIN(until, thread->accept_again_at_ns);
  listen_if(thread, server->acceptor == thread && !paused && !server->stopping);
  if (has_work_in_hand(thread)) until = now;
  struct epoll_event events[32];
  int count = epoll_wait(thread->epoll, events, TD_COUNTOF(events), wait_ms(now, until));
  if (count > 0) thread->quiet_rounds = 0;
  for (int i = 0; i < count; i++) handle_event(thread, events[i]);
  td_http.MHD_run(thread->daemon);
}

static void *serve(void *context) {
  td_http_thread *thread = context;
  while (!thread->server->stopping) take_turn(thread);
  td_http_connection *connection;
  TAILQ_FOREACH(connection, &thread->running, place) {
    shutdown(connection->fd, SHUT_RDWR); /* Clients retry after that, and not after CANCELLED. */
    td_http_cancel(connection);
  }
  while (!TAILQ_EMPTY(&thread->running)) take_turn(thread);
  return NULL;
}

/* libmicrohttpd asks for some source of certificates, but each session is given its own. */
static int no_certificate(void) { return -1; }

/* Sets errno after a failure. */
static bool set_up(td_http_thread *thread) {
  const td_http_server *server = thread->server;
  struct MHD_OptionItem settings[] = {
      {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)td_http_note_connection, thread},
      {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)td_http_completed, thread},
      {MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)td_http_unescape, thread},
      {MHD_OPTION_CONNECTION_LIMIT, INT_MAX, NULL},
      {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
      {server->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0, (void *)no_certificate},
      {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
      {MHD_OPTION_END, 0, NULL}};
  unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                   (server->tls ? MHD_USE_TLS : 0);
  thread->epoll = epoll_create1(EPOLL_CLOEXEC);
  thread->wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (thread->epoll < 0 || thread->wake_event < 0) return false;
  thread->daemon = td_http.MHD_start_daemon(flags, 0, NULL, NULL, td_http_handle, thread,
                                            MHD_OPTION_ARRAY, settings, MHD_OPTION_END);
  if (!thread->daemon) return false;
  for (int i = 0; i < server->listener.count; i++)
    if (watch(thread, EPOLL_CTL_ADD, server->listener.sockets[i], LISTENERS + i, false))
      return false;
  int library = td_http.MHD_get_daemon_info(thread->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
  return !watch(thread, EPOLL_CTL_ADD, library, LIBRARY, true) &&
         !watch(thread, EPOLL_CTL_ADD, thread->wake_event, WAKE, true);
}

td_status td_http_server_start(td_http_server *server, td_directory *directory, td_error *err) {
  server->directory = directory;
  FOR_EACH_THREAD(thread, server) {
    if (!set_up(thread))
      return td_fail(err, TD_UNAVAILABLE, "cannot start the HTTP server: %s", strerror(errno));
  }
  FOR_EACH_THREAD(thread, server) {
    int failure = pthread_create(&thread->id, NULL, serve, thread);
    if (failure)
      return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(failure));
    thread->started = true;
    pthread_setname_np(thread->id, "td-http");
  }
  return TD_OK;
}

void td_http_server_drain(td_http_server *server) {
  if (server) server->draining = true;
}

int td_http_server_calls_in_flight(td_http_server *server) {
  return server ? server->in_flight : 0;
}

void td_http_server_destroy(td_http_server *server) {
  if (!server) return;
  server->stopping = true;
  FOR_EACH_THREAD(thread, server) if (thread->started) eventfd_write(thread->wake_event, 1);
  FOR_EACH_THREAD(thread, server) if (thread->started) pthread_join(thread->id, NULL);
  FOR_EACH_THREAD(thread, server) {
    if (thread->daemon) td_http.MHD_stop_daemon(thread->daemon);
    td_http_close_lingerers(thread);
    if (thread->epoll >= 0) close(thread->epoll);
    if (thread->wake_event >= 0) close(thread->wake_event);
    pthread_mutex_destroy(&thread->lock);
  }
  td_http_listener_close(&server->listener);
  td_http_tls_release(server->tls);
  pthread_mutex_destroy(&server->tls_lock);
  free(server);
}
