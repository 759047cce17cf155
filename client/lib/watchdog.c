/* gRPC cannot abandon a write. While one is stuck in a full socket, the calls that have bytes in it
 * outlast their deadlines and cancels, and not even keepalive closes the connection. Those bytes
 * may be the caller's own memory, so such a call cannot just be left behind. Shutting the socket
 * down fails the write, and gRPC then tidies up and dials again as after any lost link. */
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/channel_internal.h"
#include "client/lib/mutator.h"
#include "kernels/base/clock.h"

#define CHECK_NS (TD_SECOND_NS / 4)

enum {
  OVERDUE_CHECKS = 3, /* In a row, with a full socket and a call that should have ended. */
  SILENT_CHECKS = 80, /* In a row, with a full socket in which nothing has moved. */
  MAX_SOCKETS = 16,   /* One that is in use, beside those that are being dialled or drained. */
};

/* gRPC may close the descriptor at any time, so the inode says whether it is still that socket. */
typedef struct {
  int fd;
  dev_t device;
  ino_t inode;
  int unsent_bytes, silent_checks;
} known_socket;

struct td_watchdog {
  grpc_socket_mutator mutator; /* gRPC may hold it for longer than the channel lives. */
  td_channel *channel;
  td_timer timer;
  pthread_mutex_t lock; /* Guards the rest. */
  known_socket sockets[MAX_SOCKETS];
  size_t count;
};

static bool is_socket(int fd, const known_socket *socket) {
  struct stat now;
  return fstat(fd, &now) == 0 && now.st_dev == socket->device && now.st_ino == socket->inode;
}

static void forget_closed(td_watchdog *watchdog) {
  for (size_t i = watchdog->count; i-- > 0;)
    if (!is_socket(watchdog->sockets[i].fd, &watchdog->sockets[i]))
      watchdog->sockets[i] = watchdog->sockets[--watchdog->count];
}

static bool note_socket(int fd, grpc_socket_mutator *mutator) {
  td_watchdog *watchdog = (td_watchdog *)mutator;
  struct stat status;
  pthread_mutex_lock(&watchdog->lock);
  forget_closed(watchdog);
  if (watchdog->count < MAX_SOCKETS && fstat(fd, &status) == 0)
    watchdog->sockets[watchdog->count++] =
        (known_socket){fd, status.st_dev, .inode = status.st_ino};
  pthread_mutex_unlock(&watchdog->lock);
  return true;
}

/* The copy cannot become another file between the test and the shutdown. */
static void cut(const known_socket *socket) {
  int copy = fcntl(socket->fd, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (is_socket(copy, socket)) shutdown(copy, SHUT_RDWR);
  close(copy);
}

static bool is_full(const known_socket *socket, int *out_unsent_bytes) {
  struct pollfd room = {socket->fd, .events = POLLOUT};
  return poll(&room, 1, 0) == 0 && ioctl(socket->fd, SIOCOUTQ, out_unsent_bytes) == 0 &&
         *out_unsent_bytes > 0;
}

/* Returns whether any is full. */
static bool check_sockets(td_watchdog *watchdog, bool heard, bool overdue) {
  bool any = false;
  pthread_mutex_lock(&watchdog->lock);
  forget_closed(watchdog);
  for (known_socket *each = watchdog->sockets; each < watchdog->sockets + watchdog->count; each++) {
    int unsent_bytes = 0;
    bool full = is_full(each, &unsent_bytes);
    bool silent = full && !heard && unsent_bytes == each->unsent_bytes;
    each->silent_checks = silent ? each->silent_checks + 1 : 0;
    each->unsent_bytes = unsent_bytes;
    if (full && (overdue || each->silent_checks >= SILENT_CHECKS)) cut(each);
    any |= full;
  }
  pthread_mutex_unlock(&watchdog->lock);
  return any;
}

static void check(void *context) {
  td_watchdog *watchdog = context;
  td_channel *channel = watchdog->channel;
  bool full = check_sockets(watchdog, atomic_exchange(&channel->heard, false), false);
  bool overdue = false;
  int64_t now = td_now_ns();
  pthread_mutex_lock(&channel->lock);
  td_exchange *each;
  LIST_FOREACH(each, &channel->exchanges, in_flight) {
    bool late = each->cancelled || (each->spec.deadline && each->spec.deadline < now);
    bool stuck = full && late && (!each->is_duplex || td_duplex_is_sending(each));
    each->overdue_checks = stuck ? each->overdue_checks + 1 : 0;
    overdue |= each->overdue_checks >= OVERDUE_CHECKS;
  }
  channel->watched = !LIST_EMPTY(&channel->exchanges) && td_timer_set(&watchdog->timer, CHECK_NS);
  pthread_mutex_unlock(&channel->lock);
  if (overdue) check_sockets(watchdog, true, true);
}

void td_watchdog_wake(td_watchdog *watchdog) {
  watchdog->channel->watched = td_timer_set(&watchdog->timer, CHECK_NS);
}

static int compare(void *a, void *b) {
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_mutators(grpc_socket_mutator *a, grpc_socket_mutator *b) {
  return compare(a, b);
}

static void destroy(grpc_socket_mutator *mutator) {
  pthread_mutex_destroy(&((td_watchdog *)mutator)->lock);
  free(mutator);
}

static void *retain(void *mutator) {
  gpr_ref(&((grpc_socket_mutator *)mutator)->references);
  return mutator;
}

static void release(void *mutator) {
  if (gpr_unref(&((grpc_socket_mutator *)mutator)->references)) destroy(mutator);
}

td_watchdog *td_watchdog_new(td_channel *channel) {
  static const td_mutator_vtable vtable = {note_socket, compare_mutators, destroy, NULL};
  td_watchdog *watchdog = malloc(sizeof *watchdog);
  if (!watchdog) return NULL;
  *watchdog = (td_watchdog){{.vtable = &vtable}, channel, .lock = PTHREAD_MUTEX_INITIALIZER};
  gpr_ref_init(&watchdog->mutator.references, 1);
  td_timer_init(&watchdog->timer, check, watchdog);
  return watchdog;
}

grpc_arg td_watchdog_arg(td_watchdog *watchdog) {
  static const grpc_arg_pointer_vtable vtable = {retain, release, compare};
  /* gRPC ignores a key that it does not know, and the watchdog then has no socket to watch. */
  char *key = td_mutator_fits(grpc_version_string()) ? GRPC_ARG_SOCKET_MUTATOR : "tensord.unused";
  return (grpc_arg){GRPC_ARG_POINTER, key, {.pointer = {watchdog, &vtable}}};
}

void td_watchdog_close(td_watchdog *watchdog) {
  td_timer_stop(&watchdog->timer);
  /* A stuck write that no call waits for would keep its socket open for ever. */
  check_sockets(watchdog, true, true);
  release(watchdog);
}
