/* Opens listeners. gRPC alone would take over a live socket, settle for some of a name's addresses,
 * and keep the cause of a failure to itself. So each address is checked here first. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netdb.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/rpc/internal.h"

static td_status refuse(td_error *err, const char *cause) {
  return td_fail(err, TD_FAILED_PRECONDITION, "%s", cause);
}

static td_status add_port(td_rpc_server *server, td_address *address, td_error *err) {
  grpc_server_credentials *credentials = address->is_unix
                                             ? grpc_insecure_server_credentials_create()
                                             : td_credentials_for_port(&server->credentials);
  if (!credentials) return td_refuse(err, OUT_OF_MEMORY, "out of memory");
  int port =
      grpc_server_add_http2_port(server->grpc, td_format_address_uri(address).text, credentials);
  grpc_server_credentials_release(credentials);
  if (port <= 0) return refuse(err, "gRPC could not bind it");
  address->port = port;
  if (!td_connections_add_listener(address)) return refuse(err, "there are too many addresses");
  return TD_OK;
}

/* Returns 0 or an errno. */
static int try_bind(const struct addrinfo *found) {
  int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
  if (fd < 0) return errno;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  int failure = bind(fd, found->ai_addr, found->ai_addrlen) ? errno : 0;
  close(fd);
  return failure;
}

static bool appears_before(const struct addrinfo *all, const struct addrinfo *one) {
  for (; all != one; all = all->ai_next)
    if (all->ai_addrlen == one->ai_addrlen && !memcmp(all->ai_addr, one->ai_addr, one->ai_addrlen))
      return true;
  return false;
}

static td_status listen_on_each(td_rpc_server *server, const struct addrinfo *all, int *port,
                                td_error *err) {
  int failure = EADDRNOTAVAIL, bound = 0;
  for (const struct addrinfo *found = all; found; found = found->ai_next) {
    td_address numeric = {.port = *port};
    if (appears_before(all, found) || getnameinfo(found->ai_addr, found->ai_addrlen, numeric.host,
                                                  sizeof numeric.host, NULL, 0, NI_NUMERICHOST))
      continue;
    if (!server->options.insecure && !td_address_is_loopback(&numeric))
      return refuse(err,
                    "other hosts could reach it, with no authentication and no encryption; "
                    "use a loopback address or a Unix socket, or allow it with --insecure");
    /* The port is at the same place in both families. */
    ((struct sockaddr_in *)found->ai_addr)->sin_port = htons((uint16_t)*port);
    failure = try_bind(found);
    ((struct sockaddr_in *)found->ai_addr)->sin_port = 0;
    /* localhost also names ::1 on a host without IPv6. */
    if (failure == EADDRNOTAVAIL || failure == EAFNOSUPPORT) continue;
    if (failure) return refuse(err, strerror(failure));
    TD_TRY(add_port(server, &numeric, err));
    *port = numeric.port;
    bound++;
  }
  return bound ? TD_OK : refuse(err, strerror(failure));
}

static td_status listen_tcp(td_rpc_server *server, td_address *address, td_error *err) {
  struct addrinfo *all;
  int failure =
      getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
  if (failure) return refuse(err, gai_strerror(failure));
  td_status status = listen_on_each(server, all, &address->port, err);
  freeaddrinfo(all);
  return status;
}

/* Passes if nothing is at the path, or a socket that nobody listens on, which gRPC replaces. */
static td_status check_vacant(const td_address *address, td_error *err) {
  struct stat info;
  if (lstat(address->path, &info)) return errno == ENOENT ? TD_OK : refuse(err, strerror(errno));
  if (!S_ISSOCK(info.st_mode)) return refuse(err, "the path exists and is not a socket");
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  memcpy(name.sun_path, address->path, sizeof address->path);
  int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return refuse(err, strerror(errno));
  int failure = connect(fd, (struct sockaddr *)&name, sizeof name) ? errno : 0;
  close(fd);
  if (failure == ECONNREFUSED) return TD_OK;
  bool live = !failure || failure == EAGAIN || failure == EPROTOTYPE;
  return refuse(err, strerror(live ? EADDRINUSE : failure));
}

/* Keeps two daemons that start at once from both finding the path vacant. The lock is on the
 * folder, so it leaves no file. It is advice only: where it cannot be had, the start goes on. */
static int lock_folder(const char *folder) {
  int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (int tries = 0; fd >= 0 && tries < 200; tries++) {
    if (!flock(fd, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK) break;
    usleep(10000);
  }
  return fd;
}

static td_status listen_unix(td_rpc_server *server, td_address *address, td_error *err) {
  td_address scratch = *address;
  const char *folder = dirname(scratch.path);
  if (access(folder, W_OK | X_OK))
    return td_fail(err, TD_FAILED_PRECONDITION, "its folder: %s", strerror(errno));
  int lock = lock_folder(folder);
  td_status status = check_vacant(address, err);
  if (status == TD_OK) status = add_port(server, address, err);
  if (lock >= 0) close(lock);
  return status;
}

td_status td_rpc_server_listen(td_rpc_server *server, td_address *address, td_error *err) {
  td_status status = (address->is_unix ? listen_unix : listen_tcp)(server, address, err);
  if (status != TD_OK) td_error_prefix(err, "cannot listen on %s", td_format_address(address).text);
  return status;
}
