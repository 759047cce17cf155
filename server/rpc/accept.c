#include "server/rpc/accept.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "server/observe/log.h"
#include "server/rpc/connections.h"

#define WARNING_PERIOD_NS INT64_C(60000000000)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int spare = -1;
static int64_t next_warning_at;

void td_accept_prepare(void) {
  pthread_mutex_lock(&lock);
  if (spare < 0) spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
  pthread_mutex_unlock(&lock);
}

static void report_shortage(void) {
  pthread_mutex_lock(&lock);
  bool warn = td_now_ns() >= next_warning_at;
  if (warn) next_warning_at = td_now_ns() + WARNING_PERIOD_NS;
  pthread_mutex_unlock(&lock);
  if (warn) td_log(TD_LOG_WARNING, "turning connections away: too many open files (ulimit -n)");
  td_connections_turned_away();
}

/* Closes the connection that has waited longest, so that its client hears of it. Returns false if
 * none waits, or if another thread took the spare's place. */
static bool turn_one_away(int listener) {
  pthread_mutex_lock(&lock);
  if (spare >= 0) close(spare);
  spare = -1;
  int fd = (int)syscall(SYS_accept4, listener, NULL, NULL, SOCK_CLOEXEC);
  if (fd >= 0) close(fd);
  pthread_mutex_unlock(&lock);
  if (fd >= 0) report_shortage();
  return fd >= 0;
}

/* The name in C differs, because glibc declares the address as a union of its own. */
__attribute__((visibility("default"))) int td_accept4(int listener, struct sockaddr *address,
                                                      socklen_t *length,
                                                      int flags) __asm__("accept4");

int td_accept4(int listener, struct sockaddr *address, socklen_t *length, int flags) {
  int failure;
  do {
    td_accept_prepare();
    int fd = (int)syscall(SYS_accept4, listener, address, length, flags);
    failure = fd < 0 ? errno : ECONNABORTED;
    if (fd >= TD_MAX_DESCRIPTORS) {
      close(fd);
      report_shortage();
    } else if (fd >= 0) {
      td_connections_accepted(listener, fd);
      return fd;
    }
  } while (failure == EINTR || failure == ECONNABORTED ||
           ((failure == EMFILE || failure == ENFILE) && turn_one_away(listener)));
  td_accept_prepare();
  /* These two mean that the listener has been closed. Any other failure passes. */
  errno = failure == EBADF || failure == EINVAL ? failure : EAGAIN;
  return -1;
}
