#include "server/http/listen.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

/* Returns 0 or an errno. name gets the port that was picked. */
static int add_socket(td_http_listener *listener, struct sockaddr *name, socklen_t length) {
  int fd = socket(name->sa_family, SOCKET_TYPE, 0), on = 1;
  if (fd < 0) return errno;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(fd, name, length) || listen(fd, SOMAXCONN) || getsockname(fd, name, &length)) {
    int failure = errno;
    close(fd);
    return failure;
  }
  listener->sockets[listener->count++] = fd;
  return 0;
}

/* What a daemon that was killed leaves behind. */
static bool is_dead_socket(const struct sockaddr_un *name) {
  struct stat info;
  if (lstat(name->sun_path, &info) || !S_ISSOCK(info.st_mode)) return false;
  int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
  if (fd < 0) return false;
  bool dead = connect(fd, (const struct sockaddr *)name, sizeof *name) && errno == ECONNREFUSED;
  close(fd);
  return dead;
}

/* These two return the cause of a failure, or NULL. */

static const char *listen_unix(td_http_listener *listener) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  memcpy(name.sun_path, listener->address.path, sizeof listener->address.path);
  if (is_dead_socket(&name)) unlink(name.sun_path);
  int failure = add_socket(listener, (struct sockaddr *)&name, sizeof name);
  return failure ? strerror(failure) : NULL;
}

static bool was_bound(const struct addrinfo *all, const struct addrinfo *one) {
  while (all->ai_addrlen != one->ai_addrlen ||
         memcmp(all->ai_addr, one->ai_addr, one->ai_addrlen) != 0)
    all = all->ai_next;
  return all != one;
}

static const char *listen_tcp(td_http_listener *listener) {
  struct addrinfo *all, hints = {.ai_socktype = SOCK_STREAM};
  int failure = getaddrinfo(listener->address.host, NULL, &hints, &all);
  if (failure) return gai_strerror(failure);
  for (struct addrinfo *one = all; one && !failure && listener->count < TD_HTTP_MAX_SOCKETS;
       one = one->ai_next) {
    in_port_t *port = &((struct sockaddr_in *)one->ai_addr)->sin_port; /* IPv6 has it there too. */
    *port = htons((uint16_t)listener->address.port);
    if (was_bound(all, one)) continue;
    failure = add_socket(listener, one->ai_addr, one->ai_addrlen);
    listener->address.port = ntohs(*port);
    if (failure == EADDRNOTAVAIL || failure == EAFNOSUPPORT) failure = 0; /* ::1 with no IPv6. */
  }
  freeaddrinfo(all);
  if (!failure && !listener->count) failure = EADDRNOTAVAIL;
  return failure ? strerror(failure) : NULL;
}

td_status td_http_listener_open(td_http_listener *listener, const td_address *address,
                                td_error *err) {
  listener->address = *address;
  const char *cause = address->is_unix ? listen_unix(listener) : listen_tcp(listener);
  if (!cause) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot listen on %s: %s",
                 td_format_address(address).text, cause);
}

void td_http_listener_close(td_http_listener *listener) {
  if (listener->count && listener->address.is_unix) unlink(listener->address.path);
  while (listener->count) close(listener->sockets[--listener->count]);
}
