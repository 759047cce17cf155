#include "server/observe/log_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int descriptor = -1;
/* What a terminal or a socket did not take of the last line. It goes out before the next. */
static char rest[PIPE_BUF];
static size_t rest_length;

/* stderr's flags are shared with the parent, so it stays blocking. A pipe or a socket that polls as
 * writable takes a line at once. A terminal may not, so it is opened anew. */
static int open_sink(void) {
  int fd = isatty(STDERR_FILENO)
               ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
               : -1;
  return fd >= 0 ? fd : STDERR_FILENO;
}

static size_t write_some(const char *bytes, size_t length) {
  struct pollfd sink = {.fd = descriptor, .events = POLLOUT};
  ssize_t written = poll(&sink, 1, 0) > 0 ? write(descriptor, bytes, length) : 0;
  return written < 0 ? 0 : (size_t)written;
}

static void keep_rest(const char *bytes, size_t length, size_t written) {
  rest_length = length - written;
  memmove(rest, bytes + written, rest_length);
}

bool td_log_sink_write(const char *line, size_t length) {
  int caller_errno = errno;
  pthread_mutex_lock(&lock);
  if (descriptor < 0) descriptor = open_sink();
  if (rest_length) keep_rest(rest, rest_length, write_some(rest, rest_length));
  size_t written = rest_length ? 0 : write_some(line, length);
  if (written) keep_rest(line, length, written);
  pthread_mutex_unlock(&lock);
  errno = caller_errno;
  return written;
}
