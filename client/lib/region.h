/* A sealed memfd, and its registration with the daemon. Any thread may call. */
#ifndef TD_CLIENT_REGION_H
#define TD_CLIENT_REGION_H

#include <pthread.h>
#include <sys/un.h>

#include "client/lib/channel.h"
#include "client/lib/credentials.h"

/* Where regions are registered, and for whom. */
typedef struct {
  struct sockaddr_un socket;
  char daemon_path[TD_MAX_SOCKET_PATH + 1];
  char packet[TD_SESSION_DIGITS + sizeof " Bearer " + TD_MAX_TOKEN_BYTES];
} td_registry;

typedef struct {
  char *data;
  size_t bytes;
  int memfd;            /* -1 for plain memory, where the system has no memfd to give. */
  pthread_mutex_t lock; /* Guards the rest. */
  int link; /* The registration lasts as long as this connection. -1 if there is none. */
  uint64_t id;
} td_region;

/* Returns false if the address can have no registry. */
bool td_registry_init(td_registry *registry, const td_channel_settings *settings);

bool td_registry_exists(const td_registry *registry);

/* The memory is zeroed. Returns false if there is none. */
TD_MUST_USE bool td_region_map(td_region *region, size_t bytes);

/* The daemon's own mapping lasts as long as its jobs need it. */
void td_region_unmap(td_region *region);

/* Gives the daemon's number for the region, and first registers it if it never was or the daemon
 * has let it go. That blocks, for a second at most. Fails with TD_NOT_FOUND if the session is
 * unknown, and otherwise with TD_UNAVAILABLE. */
TD_MUST_USE td_status td_region_register(td_region *region, const td_registry *registry,
                                         uint64_t *out_id);

#endif
