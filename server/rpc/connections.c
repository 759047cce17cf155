#include "server/rpc/connections.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/observe/log.h"

enum { MOST_LISTENERS = 256, PORTS = 1 << 16 };

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
  struct sockaddr_un local;
} socket_address;

typedef struct {
  _Alignas(64) _Atomic uint64_t sent, received;
  atomic_bool full;            /* The last write found no room. */
  _Atomic uint64_t unix_inode; /* Of the latest client here, if it is a Unix socket's. */

  struct record {
    uint64_t inode; /* 0 for none. */
    int port;       /* The client's; 0 on a Unix socket. */
    char host[INET6_ADDRSTRLEN];
    bool kept;
    int waiting, waited_before;
    int64_t unkept_for_ns; /* While descriptors are short. */
    int64_t full_for_ns;
    uint64_t taken_before; /* When that began. */
  } record;
} connection;

/* gRPC may close a descriptor at any time, and nothing here hears of it. So a record counts only
 * while the descriptor has its inode, and system calls go past libc, where a sanitizer would report
 * that race. */
static connection connections[TD_MAX_DESCRIPTORS];
static atomic_bool is_short;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Of the records, and what follows. */
static struct {
  int64_t timeout_ns;
  td_hook shortage;
  int grip, blank; /* Spare descriptors. */
  int fd_end;
  uint16_t latest_on_port[PORTS];
  int listener_count;
  td_address listeners[MOST_LISTENERS];
} table;

static void count(_Atomic uint64_t *counter, ssize_t bytes) {
  if (bytes > 0) atomic_store_explicit(counter, *counter + (uint64_t)bytes, memory_order_relaxed);
}

__attribute__((visibility("default"))) ssize_t td_sendmsg(int fd, const struct msghdr *message,
                                                          int flags) __asm__("sendmsg");
__attribute__((visibility("default"))) ssize_t td_recvmsg(int fd, struct msghdr *message,
                                                          int flags) __asm__("recvmsg");

ssize_t td_sendmsg(int fd, const struct msghdr *message, int flags) {
  ssize_t bytes = syscall(SYS_sendmsg, fd, message, flags);
  if ((unsigned)fd >= TD_MAX_DESCRIPTORS) return bytes;
  count(&connections[fd].sent, bytes);
  atomic_store_explicit(&connections[fd].full, bytes < 0 && errno == EAGAIN, memory_order_relaxed);
  return bytes;
}

ssize_t td_recvmsg(int fd, struct msghdr *message, int flags) {
  ssize_t bytes = syscall(SYS_recvmsg, fd, message, flags);
  if ((unsigned)fd < TD_MAX_DESCRIPTORS) count(&connections[fd].received, bytes);
  return bytes;
}

void td_connections_open(int64_t timeout_ns, td_hook shortage) {
  pthread_mutex_lock(&lock);
  table.timeout_ns = timeout_ns;
  table.shortage = shortage;
  table.grip = open("/dev/null", O_RDONLY | O_CLOEXEC);
  table.blank = open("/dev/null", O_RDONLY | O_CLOEXEC);
  pthread_mutex_unlock(&lock);
}

void td_connections_close(void) {
  pthread_mutex_lock(&lock);
  table.shortage = (td_hook){0};
  table.listener_count = 0;
  close(table.grip);
  close(table.blank);
  pthread_mutex_unlock(&lock);
}

bool td_connections_add_listener(const td_address *address) {
  pthread_mutex_lock(&lock);
  bool fits = table.listener_count < MOST_LISTENERS;
  if (fits) table.listeners[table.listener_count++] = *address;
  pthread_mutex_unlock(&lock);
  return fits;
}

/* The port is at the same place in both families. */
static int port_of(const socket_address *address) {
  return address->any.sa_family == AF_UNIX ? 0 : ntohs(address->v4.sin_port);
}

static bool is_ours(int listener) {
  socket_address own = {.local = {0}};
  if (syscall(SYS_getsockname, listener, &own.any, &(socklen_t){sizeof own})) return false;
  for (const td_address *at = table.listeners; at < table.listeners + table.listener_count; at++)
    if (at->is_unix ? !strncmp(at->path, own.local.sun_path, sizeof own.local.sun_path)
                    : at->port == port_of(&own))
      return true;
  return false;
}

static uint64_t inode_of(int fd) {
  struct stat info;
  return syscall(SYS_fstat, fd, &info) || !S_ISSOCK(info.st_mode) ? 0 : info.st_ino;
}

/* The clients of a Unix socket have no address, and gRPC tells calls' connections apart by nothing
 * else. So they are given one. Older versions of gRPC ask for it with getsockname(). */
#define UNIX_CLIENT "/tensord-link/"

static int get_name(long call, int fd, struct sockaddr *address, socklen_t *length) {
  uint64_t inode = (unsigned)fd < TD_MAX_DESCRIPTORS ? connections[fd].unix_inode : 0;
  if (!inode || *length < sizeof(struct sockaddr_un) || inode != inode_of(fd))
    return (int)syscall(call, fd, address, length);
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  snprintf(name.sun_path, sizeof name.sun_path, UNIX_CLIENT "%d/%" PRIu64, fd, inode);
  memcpy(address, &name, sizeof name);
  *length = sizeof name;
  return 0;
}

__attribute__((visibility("default"))) int td_getsockname(int fd, struct sockaddr *address,
                                                          socklen_t *length) __asm__("getsockname");
__attribute__((visibility("default"))) int td_getpeername(int fd, struct sockaddr *address,
                                                          socklen_t *length) __asm__("getpeername");

int td_getsockname(int fd, struct sockaddr *address, socklen_t *length) {
  return get_name(SYS_getsockname, fd, address, length);
}

int td_getpeername(int fd, struct sockaddr *address, socklen_t *length) {
  return get_name(SYS_getpeername, fd, address, length);
}

/* As gRPC writes it. */
static void write_host(const socket_address *address, char *host) {
  const struct in6_addr *v6 = &address->v6.sin6_addr;
  if (address->any.sa_family == AF_INET)
    inet_ntop(AF_INET, &address->v4.sin_addr, host, INET6_ADDRSTRLEN);
  else if (IN6_IS_ADDR_V4MAPPED(v6))
    inet_ntop(AF_INET, &v6->s6_addr[12], host, INET6_ADDRSTRLEN);
  else
    inet_ntop(AF_INET6, v6, host, INET6_ADDRSTRLEN);
}

/* Has the kernel find a host that vanished while its connection was idle. */
static void probe_when_idle(int fd) {
  int seconds = (int)TD_MIN(TD_MAX(table.timeout_ns / 1000000000, 10), 7200);
  setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){seconds / 4}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){4}, sizeof(int));
}

void td_connections_accepted(int listener, int fd) {
  pthread_mutex_lock(&lock);
  socket_address peer = {.local = {0}};
  if (is_ours(listener) && !syscall(SYS_getpeername, fd, &peer.any, &(socklen_t){sizeof peer})) {
    struct record *record = &connections[fd].record;
    *record = (struct record){.inode = inode_of(fd), .port = port_of(&peer)};
    connections[fd].full = false;
    connections[fd].unix_inode = record->port ? 0 : record->inode;
    table.fd_end = TD_MAX(table.fd_end, fd + 1);
    table.latest_on_port[record->port] = (uint16_t)fd;
    if (record->port) write_host(&peer, record->host);
    if (record->port && table.timeout_ns) probe_when_idle(fd);
  }
  pthread_mutex_unlock(&lock);
}

void td_connections_turned_away(void) {
  is_short = true;
  pthread_mutex_lock(&lock);
  td_hook_fire(table.shortage);
  pthread_mutex_unlock(&lock);
}

bool td_connections_are_short(void) { return atomic_exchange(&is_short, false); }

static bool is_open(int fd) {
  struct record *record = &connections[fd].record;
  if (record->inode && record->inode != inode_of(fd)) record->inode = 0;
  return record->inode;
}

static bool comes_from(int fd, const char *host, size_t host_length, long port) {
  const struct record *record = &connections[fd].record;
  return record->port == port && strlen(record->host) == host_length &&
         !memcmp(record->host, host, host_length) && is_open(fd);
}

/* Over TCP it is "ipv4:127.0.0.1:5000", "ipv6:[::1]:5000" or "ipv6:%5B::1%5D:5000". */
td_link td_connections_find(const char *peer) {
  static const char unix_client[] = "unix:" UNIX_CLIENT;
  if (!strncmp(peer, unix_client, strlen(unix_client))) {
    char *end;
    unsigned long fd = strtoul(peer + strlen(unix_client), &end, 10);
    bool valid = fd < TD_MAX_DESCRIPTORS && *end == '/';
    return valid ? (td_link){(int)fd, strtoull(end + 1, NULL, 10)} : (td_link){0};
  }
  if (strncmp(peer, "ipv4:", 5) != 0 && strncmp(peer, "ipv6:", 5) != 0) return (td_link){0};
  bool is_v4 = peer[3] == '4';
  const char *host = peer + 5;
  if (!is_v4) host += *host == '[' ? 1 : strspn(host, "%") + 2;
  size_t host_length = strcspn(host, is_v4 ? ":" : "%]");
  long port = strtol(strrchr(peer, ':') + 1, NULL, 10);
  pthread_mutex_lock(&lock);
  int fd = table.latest_on_port[(uint16_t)port];
  if (!comes_from(fd, host, host_length, port))
    for (fd = 0; fd < table.fd_end && !comes_from(fd, host, host_length, port);) fd++;
  td_link link = fd < table.fd_end ? (td_link){fd, connections[fd].record.inode} : (td_link){0};
  pthread_mutex_unlock(&lock);
  return link;
}

uint64_t td_connections_received(td_link link) {
  return link.inode ? connections[link.fd].received : 0;
}

/* What has been written and no longer waits in the socket. */
static uint64_t taken_from(int fd) {
  uint64_t sent = connections[fd].sent;
  int unsent = 0;
  syscall(SYS_ioctl, fd, SIOCOUTQ, &unsent);
  return sent - (uint64_t)unsent;
}

static struct record *record_of(td_link link) {
  struct record *record = &connections[link.fd].record;
  return link.inode && record->inode == link.inode ? record : NULL;
}

bool td_connections_measure(td_link link, bool outbound, td_traffic *out_traffic) {
  pthread_mutex_lock(&lock);
  struct record *record = record_of(link);
  if (record) {
    record->waiting++;
    *out_traffic = (td_traffic){outbound ? taken_from(link.fd) : connections[link.fd].received,
                                TD_MAX(record->waited_before, 1)};
  }
  pthread_mutex_unlock(&lock);
  return record;
}

void td_connections_keep(td_link link) {
  pthread_mutex_lock(&lock);
  struct record *record = record_of(link);
  if (record) record->kept = true;
  pthread_mutex_unlock(&lock);
}

/* gRPC then sees the end of the connection, and closes it. The copy cannot turn into another socket
 * between the check and the shutdown, and takes no new descriptor. */
static void hang_up(int fd, const char *why) {
  struct record *record = &connections[fd].record;
  if (syscall(SYS_dup3, fd, table.grip, O_CLOEXEC) < 0) return;
  if (inode_of(table.grip) == record->inode) {
    /* The kernel, too, is to drop what the client never read. */
    if (connections[fd].full)
      setsockopt(table.grip, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    shutdown(table.grip, SHUT_RDWR);
    td_log(TD_LOG_DEBUG, "closed a connection from %s: %s",
           record->port ? record->host : "a Unix socket", why);
  }
  syscall(SYS_dup3, table.blank, table.grip, O_CLOEXEC);
  record->inode = 0;
}

static void review_full(int fd, int64_t elapsed_ns) {
  struct record *record = &connections[fd].record;
  uint64_t taken = taken_from(fd);
  if (!record->full_for_ns || (int64_t)(taken - record->taken_before) >= (int64_t)TD_STRIDE_BYTES) {
    record->taken_before = taken;
    record->full_for_ns = 1;
  } else if ((record->full_for_ns += elapsed_ns) > table.timeout_ns) {
    hang_up(fd, "it has stopped reading");
  }
}

static bool is_silent(int fd) {
  struct tcp_info info = {0};
  syscall(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
  return TD_MIN(info.tcpi_last_data_recv, info.tcpi_last_data_sent) > table.timeout_ns / 1000000;
}

bool td_connections_review(int64_t elapsed_ns, bool evict) {
  bool any_full = false;
  pthread_mutex_lock(&lock);
  for (int fd = 0; table.timeout_ns && fd < table.fd_end; fd++) {
    struct record *record = &connections[fd].record;
    if (!record->inode) continue;
    if (connections[fd].full && is_open(fd)) {
      any_full = true;
      review_full(fd, elapsed_ns);
    } else {
      record->full_for_ns = 0;
    }
    bool is_spare = evict && record->port && !record->kept;
    record->unkept_for_ns = is_spare ? record->unkept_for_ns + elapsed_ns : 0;
    if (is_spare && is_open(fd) && (record->unkept_for_ns > table.timeout_ns || is_silent(fd)))
      hang_up(fd, "it is idle, and descriptors are short");
    record->waited_before = record->waiting;
    record->waiting = 0;
    record->kept = false;
  }
  pthread_mutex_unlock(&lock);
  return any_full;
}
