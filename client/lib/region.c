#include "client/lib/region.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/clock.h"

enum { ANSWER_TIMEOUT_MS = 1000 };

bool td_registry_init(td_registry *registry, const td_channel_settings *settings) {
  const td_address *address = &settings->address;
  registry->socket.sun_family = AF_UNIX;
  memcpy(registry->daemon_path, address->path, sizeof registry->daemon_path);
  snprintf(registry->packet, sizeof registry->packet, "%s%s%s", settings->session,
           settings->token ? " Bearer " : "", settings->token ? settings->token : "");
  char *path = registry->socket.sun_path;
  size_t room = sizeof registry->socket.sun_path;
  /* Whoever asks for TLS wants the daemon's identity checked, which this socket cannot do. */
  return address->is_unix && !settings->tls &&
         (size_t)snprintf(path, room, "%s.shm", address->path) < room;
}

bool td_registry_exists(const td_registry *registry) {
  return access(registry->socket.sun_path, F_OK) == 0;
}

static int make_memfd(size_t bytes) {
  int memfd = memfd_create("tensord", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memfd < 0) return -1;
  if (ftruncate(memfd, (off_t)bytes) == 0 &&
      fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
    return memfd;
  close(memfd);
  return -1;
}

bool td_region_map(td_region *region, size_t bytes) {
  int memfd = make_memfd(bytes);
  void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    memfd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, memfd, 0);
  if (data == MAP_FAILED) {
    if (memfd >= 0) close(memfd);
    return false;
  }
  *region = (td_region){data, bytes, memfd, PTHREAD_MUTEX_INITIALIZER, .link = -1};
  return true;
}

void td_region_unmap(td_region *region) {
  if (region->link >= 0) close(region->link);
  if (region->memfd >= 0) close(region->memfd);
  munmap(region->data, region->bytes);
  pthread_mutex_destroy(&region->lock);
}

/* In a folder that others may write to, another user could be listening under that name. */
static bool reaches_daemon(int link, const td_registry *registry) {
  struct ucred peer;
  struct stat daemon_socket;
  return connect(link, (const struct sockaddr *)&registry->socket, sizeof registry->socket) == 0 &&
         getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
         stat(registry->daemon_path, &daemon_socket) == 0 && peer.uid == daemon_socket.st_uid;
}

static bool offer(int link, const td_registry *registry, int memfd) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memfd)] = {0};
  struct iovec text = {(void *)registry->packet, strlen(registry->packet)};
  struct msghdr packet = {
      .msg_iov = &text, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct cmsghdr *rights = (struct cmsghdr *)control;
  rights->cmsg_len = CMSG_LEN(sizeof memfd);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), &memfd, sizeof memfd);
  return sendmsg(link, &packet, MSG_NOSIGNAL) == (ssize_t)text.iov_len;
}

static bool readable(int link, int timeout_ms) {
  int64_t start = td_now_ns();
  for (int64_t left = timeout_ms; left >= 0; left = timeout_ms - (td_now_ns() - start) / 1000000) {
    int ready = poll(&(struct pollfd){link, POLLIN, 0}, 1, (int)left);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
  return false;
}

static td_status read_answer(int link, uint64_t *out_id) {
  static const char ok[] = "ok ", expired[] = "error SESSION_EXPIRED";
  char answer[64] = {0};
  if (!readable(link, ANSWER_TIMEOUT_MS) || recv(link, answer, sizeof answer - 1, 0) <= 0)
    return TD_UNAVAILABLE;
  if (!strncmp(answer, expired, strlen(expired))) return TD_NOT_FOUND;
  if (strncmp(answer, ok, strlen(ok)) != 0) return TD_UNAVAILABLE;
  *out_id = strtoull(answer + strlen(ok), NULL, 10);
  return TD_OK;
}

static td_status link_up(td_region *region, const td_registry *registry) {
  if (region->link >= 0) close(region->link);
  region->link = -1;
  int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (link < 0) return TD_UNAVAILABLE;
  bool offered = reaches_daemon(link, registry) && offer(link, registry, region->memfd);
  td_status status = offered ? read_answer(link, &region->id) : TD_UNAVAILABLE;
  if (status == TD_OK)
    region->link = link;
  else
    close(link);
  return status;
}

td_status td_region_register(td_region *region, const td_registry *registry, uint64_t *out_id) {
  if (region->memfd < 0) return TD_UNAVAILABLE;
  pthread_mutex_lock(&region->lock);
  /* After its answer the daemon says nothing, so anything to read is the end of the link. */
  bool linked = region->link >= 0 && !readable(region->link, 0);
  td_status status = linked ? TD_OK : link_up(region, registry);
  *out_id = region->id;
  pthread_mutex_unlock(&region->lock);
  return status;
}
