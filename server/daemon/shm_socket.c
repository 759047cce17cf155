#include "server/daemon/shm_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/store/region.h"
#include "server/store/session.h"

/* Past this many connections that have yet to send their packet, the oldest is closed. */
enum { MOST_SILENT = 1024, LONGEST_SILENCE_MS = 30000, ACCEPT_PAUSE_MS = 200 };

typedef struct connection {
  uv_poll_t poll;
  td_shm_socket *shm;
  int fd;
  uint64_t connected_ms;
  td_credential credential;
  td_caller caller;
  uint64_t region; /* 0 while it is silent. */
  td_watch watch;
  TAILQ_ENTRY(connection) link;
} connection;

TAILQ_HEAD(connection_list, connection);

struct td_shm_socket {
  uv_poll_t poll;
  uv_timer_t pause, silence;
  int closed_handles;
  int fd;
  struct sockaddr_un name;
  td_tensor_store *store;
  td_directory *directory;
  struct connection_list silent, sharing;
  int silent_count;
};

static void free_data(uv_handle_t *handle) { free(handle->data); }

static void hang_up(connection *peer) {
  td_shm_socket *shm = peer->shm;
  td_watch_end(shm->store, &peer->watch);
  if (peer->region) td_region_remove(shm->store, &peer->caller, peer->region);
  TAILQ_REMOVE(peer->region ? &shm->sharing : &shm->silent, peer, link);
  shm->silent_count -= !peer->region;
  uv_close((uv_handle_t *)&peer->poll, free_data);
  close(peer->fd);
}

/* This may run on any thread. The loop then sees the connection end. */
static void session_ended(td_watch *watch, td_status status, const td_error *err) {
  (void)status, (void)err;
  shutdown(TD_CONTAINER_OF(watch, connection, watch)->fd, SHUT_RDWR);
}

typedef struct {
  char text[8192];
  ssize_t length;
  int fds[4];
  size_t fd_count;
  bool fds_lost;
} packet;

/* The kernel closes the descriptors for which there is no room. */
static void receive(int fd, packet *out) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof out->fds)];
  struct msghdr message = {.msg_iov = &(struct iovec){out->text, sizeof out->text},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = sizeof control};
  out->length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
  out->fds_lost = message.msg_flags & MSG_CTRUNC;
  out->fd_count = 0;
  const struct cmsghdr *header = out->length < 0 ? NULL : CMSG_FIRSTHDR(&message);
  if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) return;
  out->fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
  memcpy(out->fds, CMSG_DATA(header), out->fd_count * sizeof(int));
}

/* The packet is the session's id, and may go on with a space and an authorization header's value.
 */
static td_status identify(connection *peer, const packet *in, td_error *err) {
  const char *end = in->text + in->length, *space = memchr(in->text, ' ', (size_t)in->length);
  TD_TRY(td_directory_authenticate(peer->shm->directory, space ? space + 1 : NULL,
                                   space ? (size_t)(end - space - 1) : 0, &peer->credential, err));
  peer->caller = (td_caller){.tenant = peer->credential.tenant, .has_session = true};
  return td_session_id_parse(in->text, (size_t)((space ? space : end) - in->text),
                             &peer->caller.session, err);
}

static td_status share(connection *peer, const packet *in, td_error *err) {
  td_shm_socket *shm = peer->shm;
  TD_TRY(identify(peer, in, err));
  if (in->fds_lost && !in->fd_count)
    return td_refuse(err, OUT_OF_MEMORY, "the daemon is at its limit of open files");
  if (in->fd_count != 1 || in->fds_lost)
    return td_fail(err, TD_INVALID_ARGUMENT, "the packet must bring one descriptor, and has %s",
                   in->fd_count ? "more" : "none");
  uint64_t region;
  TD_TRY(td_watch_begin(shm->store, &peer->caller, true, &peer->watch, err));
  TD_TRY(td_region_add(shm->store, &peer->caller, in->fds[0], &region, err));
  peer->region = region;
  TAILQ_REMOVE(&shm->silent, peer, link);
  shm->silent_count--;
  TAILQ_INSERT_TAIL(&shm->sharing, peer, link);
  return TD_OK;
}

/* Returns whether the connection goes on. */
static bool answer(connection *peer, const packet *in) {
  td_error err;
  char text[sizeof err.text + 64];
  bool shared = share(peer, in, &err) == TD_OK;
  int length =
      shared ? snprintf(text, sizeof text, "ok %" PRIu64, peer->region)
             : snprintf(text, sizeof text, "error %s: %s", td_reason_name(err.reason), err.text);
  return send(peer->fd, text, (size_t)length, MSG_NOSIGNAL) == length && shared;
}

static void peer_readable(uv_poll_t *poll, int failure, int events) {
  (void)events;
  connection *peer = poll->data;
  packet in;
  receive(peer->fd, &in);
  if (!failure && in.length < 0 && (errno == EAGAIN || errno == EINTR)) return;
  bool goes_on = !failure && in.length > 0 && !peer->region && answer(peer, &in);
  for (size_t i = 0; i < in.fd_count; i++) close(in.fds[i]);
  if (!goes_on) hang_up(peer);
}

static void drop_silent(uv_timer_t *timer) {
  td_shm_socket *shm = timer->data;
  for (connection *oldest; (oldest = TAILQ_FIRST(&shm->silent)); hang_up(oldest)) {
    uint64_t waited_ms = uv_now(timer->loop) - oldest->connected_ms;
    if (waited_ms >= LONGEST_SILENCE_MS) continue;
    uv_timer_start(timer, drop_silent, LONGEST_SILENCE_MS - waited_ms, 0);
    return;
  }
}

static void welcome(td_shm_socket *shm, int fd) {
  connection *peer = calloc(1, sizeof *peer);
  if (!peer || uv_poll_init(shm->poll.loop, &peer->poll, fd)) {
    free(peer);
    close(fd);
    return;
  }
  peer->poll.data = peer;
  peer->shm = shm;
  peer->fd = fd;
  peer->connected_ms = uv_now(shm->poll.loop);
  peer->watch.lapsed = session_ended;
  TAILQ_INSERT_TAIL(&shm->silent, peer, link);
  uv_poll_start(&peer->poll, UV_READABLE, peer_readable);
  if (++shm->silent_count > MOST_SILENT) hang_up(TAILQ_FIRST(&shm->silent));
  drop_silent(&shm->silence);
}

static void resume_accepting(uv_timer_t *pause);

static void accept_one(uv_poll_t *poll, int failure, int events) {
  (void)failure, (void)events;
  td_shm_socket *shm = poll->data;
  int fd = accept4(shm->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (fd >= 0) {
    welcome(shm, fd);
  } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
    /* Out of descriptors, the socket stays readable, and the loop would spin. */
    uv_poll_stop(poll);
    uv_timer_start(&shm->pause, resume_accepting, ACCEPT_PAUSE_MS, 0);
  }
}

static void resume_accepting(uv_timer_t *pause) {
  uv_poll_start(&((td_shm_socket *)pause->data)->poll, UV_READABLE, accept_one);
}

/* Removes a socket on which nobody listens, as a killed daemon leaves it, and nothing else. */
static void remove_if_stale(const struct sockaddr_un *name) {
  struct stat info;
  if (lstat(name->sun_path, &info) || !S_ISSOCK(info.st_mode)) return;
  int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return;
  if (connect(fd, (const struct sockaddr *)name, sizeof *name) && errno == ECONNREFUSED)
    unlink(name->sun_path);
  close(fd);
}

/* Returns 0 or an errno. The umask gives it the mode of the socket beside it. */
static int listen_at(uv_loop_t *loop, td_shm_socket *shm) {
  remove_if_stale(&shm->name);
  shm->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (shm->fd < 0) return errno;
  int failure = bind(shm->fd, (struct sockaddr *)&shm->name, sizeof shm->name) ? errno : 0;
  if (!failure) {
    failure = listen(shm->fd, SOMAXCONN) ? errno : -uv_poll_init(loop, &shm->poll, shm->fd);
    if (failure) unlink(shm->name.sun_path);
  }
  if (failure) close(shm->fd);
  return failure;
}

td_status td_shm_socket_open(uv_loop_t *loop, td_tensor_store *store, td_directory *directory,
                             const char *path, td_shm_socket **out_socket, td_error *err) {
  td_shm_socket *shm = malloc(sizeof *shm);
  if (!shm) return td_out_of_memory(err, sizeof *shm);
  *shm = (td_shm_socket){.name.sun_family = AF_UNIX, .store = store, .directory = directory};
  size_t room = sizeof shm->name.sun_path;
  bool fits = (size_t)snprintf(shm->name.sun_path, room, "%s.shm", path) < room;
  int failure = fits ? listen_at(loop, shm) : ENAMETOOLONG;
  if (failure) {
    free(shm);
    return td_fail(err, TD_FAILED_PRECONDITION, "cannot listen on %s.shm: %s", path,
                   strerror(failure));
  }
  TAILQ_INIT(&shm->silent);
  TAILQ_INIT(&shm->sharing);
  uv_timer_init(loop, &shm->pause);
  uv_timer_init(loop, &shm->silence);
  shm->poll.data = shm->pause.data = shm->silence.data = shm;
  resume_accepting(&shm->pause);
  *out_socket = shm;
  return TD_OK;
}

void td_shm_socket_drop_revoked(td_shm_socket *shm) {
  if (!shm) return;
  for (connection *peer = TAILQ_FIRST(&shm->sharing), *next; peer; peer = next) {
    next = TAILQ_NEXT(peer, link);
    td_error ignored;
    if (td_directory_recheck(shm->directory, &peer->credential, &ignored) != TD_OK) hang_up(peer);
  }
}

static void handle_closed(uv_handle_t *handle) {
  td_shm_socket *shm = handle->data;
  if (++shm->closed_handles == 3) free(shm);
}

void td_shm_socket_close(td_shm_socket *shm) {
  if (!shm) return;
  unlink(shm->name.sun_path);
  while (!TAILQ_EMPTY(&shm->silent)) hang_up(TAILQ_FIRST(&shm->silent));
  while (!TAILQ_EMPTY(&shm->sharing)) hang_up(TAILQ_FIRST(&shm->sharing));
  uv_close((uv_handle_t *)&shm->silence, handle_closed);
  uv_close((uv_handle_t *)&shm->pause, handle_closed);
  uv_close((uv_handle_t *)&shm->poll, handle_closed);
  close(shm->fd);
}
