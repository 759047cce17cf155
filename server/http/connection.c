/* Who has a connection, and for how long. libmicrohttpd only speaks the protocol: its own limit
 * would let silent clients shut the others out, and its own timeout never ends one that trickles.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/http/internal.h"

#define HANG_UP (EPOLLRDHUP | EPOLLONESHOT)

enum { NUDGES = 32 };

static bool watch(td_http_connection *connection, int how, uint32_t events) {
  return !epoll_ctl(connection->thread->epoll, how, connection->fd,
                    &(struct epoll_event){events, .data.ptr = connection});
}

/* libmicrohttpd 0.9.75 misses the end of a stream that came along with the last bytes. A shutdown
 * is news to it, so after a hang-up it gets one in each of the next rounds in which it reads. */
static void nudge(td_http_connection *connection) {
  if (connection->request.phase > TD_HTTP_RECEIVING || connection->nudges++ >= NUDGES) return;
  shutdown(connection->fd, SHUT_RD);
  watch(connection, EPOLL_CTL_MOD, HANG_UP);
}

/* list may be NULL. */
static void move_to(td_http_connection *connection, td_http_connections *list) {
  td_http_thread *thread = connection->thread;
  TD_ASSERT(thread);
  bool was_live = connection->list && connection->list != &thread->closing;
  bool is_live = list && list != &thread->closing;
  if (is_live != was_live) thread->live += is_live ? 1 : -1;
  if (connection->list) TAILQ_REMOVE(connection->list, connection, place);
  connection->list = list;
  if (list) TAILQ_INSERT_TAIL(list, connection, place);
}

void td_http_await_client(td_http_connection *connection) {
  td_http_thread *thread = connection->thread;
  if (connection->list == &thread->closing) return;
  connection->deadline_ns = td_now_ns() + thread->server->options.timeout_ns;
  move_to(connection, &thread->waiting);
  connection->nudges = 0;
  if (connection->has_hung_up) nudge(connection);
}

void td_http_await_route(td_http_connection *connection) {
  move_to(connection, &connection->thread->running);
}

void td_http_cancel(td_http_connection *connection) {
  td_http_request *request = &connection->request;
  if (request->phase == TD_HTTP_RUNNING && request->entry->route.cancelled)
    request->entry->route.cancelled(&request->call);
}

/* Whoever reads the socket then finds it dead, and closes it. */
static void cut_off(td_http_connection *connection) {
  shutdown(connection->fd, SHUT_RDWR);
  move_to(connection, &connection->thread->closing);
}

static void forget(td_http_connection *connection) {
  move_to(connection, NULL);
  free(connection);
}

static void stop_lingering(td_http_connection *connection) {
  watch(connection, EPOLL_CTL_DEL, 0);
  close(connection->fd);
  forget(connection);
}

/* Most clients send all of a body before they look for a reply, and closing on them would reset the
 * connection and lose the refusal. So the socket is kept, and what comes is dropped. */
static void linger(td_http_connection *connection) {
  connection->link = NULL;
  connection->has_got_in = false;
  connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
  if (connection->fd < 0)
    forget(connection);
  else if (!watch(connection, EPOLL_CTL_ADD, EPOLLIN))
    stop_lingering(connection);
}

/* A socket takes bytes long after it stops counting as writable, and libmicrohttpd watches it only
 * once it has refused some. */
void td_http_watch_replies(td_http_thread *thread) {
  td_http_connection *connection;
  TAILQ_FOREACH(connection, &thread->waiting, place) {
    if (connection->link && connection->request.phase == TD_HTTP_REPLYING)
      watch(connection, EPOLL_CTL_MOD,
            EPOLLOUT | (connection->has_hung_up ? EPOLLONESHOT : HANG_UP));
  }
}

void td_http_attend(td_http_connection *connection, uint32_t events) {
  if (connection->link && events == EPOLLOUT) {
    if (!connection->has_hung_up) watch(connection, EPOLL_CTL_MOD, HANG_UP);
    return;
  }
  if (connection->link) {
    connection->has_hung_up = true;
    td_http_cancel(connection);
    nudge(connection);
    return;
  }
  char dropped[TD_HTTP_STRIDE_BYTES];
  ssize_t bytes = recv(connection->fd, dropped, sizeof dropped, MSG_DONTWAIT);
  if (!bytes || (bytes < 0 && errno != EAGAIN) || connection->list == &connection->thread->closing)
    stop_lingering(connection);
}

void td_http_close_lingerers(td_http_thread *thread) {
  td_http_connections *lists[] = {&thread->waiting, &thread->closing};
  for (size_t i = 0; i < TD_COUNTOF(lists); i++)
    for (td_http_connection *next, *at = TAILQ_FIRST(lists[i]); at; at = next) {
      next = TAILQ_NEXT(at, place);
      stop_lingering(at);
    }
}

static void welcome(td_http_connection *connection, struct MHD_Connection *link) {
  td_http_server *server = connection->thread->server;
  connection->link = link;
  td_http_await_client(connection);
  /* libmicrohttpd does not watch a connection while a route has it. */
  watch(connection, EPOLL_CTL_ADD, HANG_UP);
  if (!server->tls) return;
  pthread_mutex_lock(&server->tls_lock);
  connection->tls = td_http_tls_attach(
      server->tls,
      td_http.MHD_get_connection_info(link, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session);
  pthread_mutex_unlock(&server->tls_lock);
}

void td_http_note_connection(void *context, struct MHD_Connection *link, void **state,
                             enum MHD_ConnectionNotificationCode event) {
  td_http_thread *thread = context;
  if (event == MHD_CONNECTION_NOTIFY_STARTED) {
    TD_ASSERT(thread->newcomer);
    welcome(*state = thread->newcomer, link);
    thread->newcomer = NULL;
    return;
  }
  td_http_connection *connection = *state;
  td_http_tls_release(connection->tls);
  watch(connection, EPOLL_CTL_DEL, 0);
  if (connection->has_unread_body && !connection->has_hung_up)
    linger(connection);
  else
    forget(connection);
}

/* The one that has waited longest, of those that lose least. */
static td_http_connection *least_missed(td_http_thread *thread) {
  td_http_connection *connection, *idle = NULL;
  TAILQ_FOREACH(connection, &thread->waiting, place) {
    if (!connection->has_got_in) return connection;
    if (!idle && connection->request.phase == TD_HTTP_IDLE) idle = connection;
  }
  return idle ? idle : TAILQ_FIRST(&thread->waiting);
}

bool td_http_accept(td_http_thread *thread, int listener) {
  const td_http_server *server = thread->server;
  bool full = thread->live >= server->options.max_connections / server->options.threads;
  if (full && TAILQ_EMPTY(&thread->waiting)) return false;
  struct sockaddr_storage peer;
  socklen_t length = sizeof peer;
  int fd = accept4(listener, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd < 0) return false;
  td_http_connection *connection = malloc(sizeof *connection + server->state_bytes);
  if (!connection) {
    close(fd); /* Left in the backlog, its client would wait. */
    return true;
  }
  *connection = (td_http_connection){.thread = thread, .fd = fd};
  thread->newcomer = connection;
  if (full) cut_off(least_missed(thread));
  td_http.MHD_add_connection(thread->daemon, fd, (struct sockaddr *)&peer, length);
  free(thread->newcomer); /* Unless it was welcomed. */
  thread->newcomer = NULL;
  return true;
}

/* Whether it has taken a stride since the last look. Only TCP can tell. */
static bool is_taking_reply(td_http_connection *connection) {
  struct tcp_info info = {0};
  if (connection->request.phase != TD_HTTP_REPLYING ||
      getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}))
    return false;
  uint64_t before = connection->bytes_taken;
  connection->bytes_taken = info.tcpi_bytes_acked;
  return connection->bytes_taken - before >= TD_HTTP_STRIDE_BYTES;
}

int64_t td_http_cut_off_the_late(td_http_thread *thread, int64_t now) {
  for (td_http_connection *first; (first = TAILQ_FIRST(&thread->waiting));) {
    if (first->deadline_ns > now) return first->deadline_ns;
    first->is_late = !is_taking_reply(first);
    if (first->is_late)
      cut_off(first);
    else
      td_http_await_client(first);
  }
  return INT64_MAX;
}
