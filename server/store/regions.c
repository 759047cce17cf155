/* Shared memory: which descriptors are safe to map, and their mappings. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "server/store/internal.h"

/* What is checked here cannot change later, and means that touching the mapping raises no SIGBUS:
 * the file cannot shrink, and a hole in it, unlike one on hugetlbfs, is simply filled again. The
 * seals come first, since asking for them never waits on a file system. */
static td_status check_descriptor(int fd, size_t *out_bytes, td_error *err) {
  int seals = fcntl(fd, F_GET_SEALS), needed = F_SEAL_SHRINK | F_SEAL_GROW;
  if (seals < 0) return td_fail(err, TD_INVALID_ARGUMENT, "the descriptor is not a memfd");
  if ((seals & needed) != needed)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the descriptor must be a memfd sealed with F_SEAL_SHRINK and F_SEAL_GROW");
  struct statfs system;
  struct stat file;
  if (fstatfs(fd, &system) || system.f_type != TMPFS_MAGIC || fstat(fd, &file))
    return td_fail(err, TD_INVALID_ARGUMENT, "the memfd must be on tmpfs, without MFD_HUGETLB");
  if (!file.st_size) return td_fail(err, TD_INVALID_ARGUMENT, "the memfd is empty");
  *out_bytes = (size_t)file.st_size;
  return TD_OK;
}

static void unmap(td_buffer *mapping) {
  munmap(mapping->data, mapping->bytes);
  free(TD_CONTAINER_OF(mapping, td_region, mapping));
}

static td_status map(int fd, size_t bytes, td_region **out_region, td_error *err) {
  td_region *region = malloc(sizeof *region);
  if (!region) return td_out_of_memory(err, sizeof *region);
  void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) {
    int failure = errno;
    free(region);
    if (failure == ENOMEM) return td_out_of_memory(err, bytes);
    return td_fail(err, TD_INVALID_ARGUMENT, "the memfd cannot be mapped for writing: %s",
                   strerror(failure));
  }
  *region =
      (td_region){.mapping = {.data = data, .bytes = bytes, .references = 1, .destroy = unmap}};
  *out_region = region;
  return TD_OK;
}

static td_status enter(td_tensor_store *store, const td_caller *caller, td_region *region,
                       td_error *err) {
  td_session *session;
  TD_TRY(td_session_require(store, caller, &session, err));
  const td_tenant *tenant = caller->tenant;
  if (session->region_count == TD_MAX_SESSION_REGIONS ||
      !td_places_have_room(&store->region_places, tenant, 1, TD_MAX_REGIONS))
    return td_refuse(err, OUT_OF_MEMORY,
                     "the session has %d regions and the tenant %zu, and the limits are %d for a "
                     "session and %d for all tenants together",
                     session->region_count, store->region_places.held[tenant->number],
                     TD_MAX_SESSION_REGIONS, TD_MAX_REGIONS);
  region->id = store->first_region + ++store->regions_numbered[tenant->number];
  region->next = session->regions;
  session->regions = region;
  session->region_count++;
  td_places_take(&store->region_places, tenant);
  return TD_OK;
}

td_status td_region_add(td_tensor_store *store, const td_caller *caller, int fd, uint64_t *out_id,
                        td_error *err) {
  size_t bytes;
  TD_TRY(check_descriptor(fd, &bytes, err));
  td_hold hold = {.account = &caller->tenant->accounts[TD_HOST_MEMORY]};
  td_status status = td_hold_resize(&hold, bytes, err);
  if (status != TD_OK) td_error_prefix(err, "the region");
  td_region *region = NULL;
  if (status == TD_OK) status = map(fd, bytes, &region, err);
  if (status == TD_OK) td_hold_hand_over(&hold, &region->mapping);
  td_hold_release(&hold);
  TD_TRY(status);

  td_store_lock(store);
  status = enter(store, caller, region, err);
  *out_id = region->id;
  td_store_unlock(store);
  if (status != TD_OK) td_buffer_release(&region->mapping);
  return status;
}

/* The link that points at the region, or at NULL. */
static td_region **find(td_session *session, uint64_t id) {
  td_region **link = &session->regions;
  while (*link && (*link)->id != id) link = &(*link)->next;
  return link;
}

static void retire(td_tensor_store *store, td_session *session, td_region **link) {
  td_region *region = *link;
  if (!region) return;
  *link = region->next;
  session->region_count--;
  td_places_return(&store->region_places, session->key.tenant);
  region->next = store->retired.regions;
  store->retired.regions = region;
}

void td_retire_regions(td_tensor_store *store, td_session *session) {
  while (session->regions) retire(store, session, &session->regions);
}

/* It leaves the lease alone: a connection that closes is no sign of life. */
void td_region_remove(td_tensor_store *store, const td_caller *caller, uint64_t id) {
  td_store_lock(store);
  td_tree_node *node = td_tree_find(&store->sessions, caller);
  td_session *session = node ? TD_CONTAINER_OF(node, td_session, node) : NULL;
  if (session) retire(store, session, find(session, id));
  td_store_unlock(store);
}

typedef struct {
  td_buffer buffer;
  td_buffer *mapping;
} window;

static void close_window(td_buffer *buffer) {
  window *own = TD_CONTAINER_OF(buffer, window, buffer);
  td_buffer_release(own->mapping);
  free(own);
}

static td_status open_window(td_tensor_store *store, const td_caller *caller, uint64_t id,
                             uint64_t offset, uint64_t length, td_buffer **out_buffer,
                             td_error *err) {
  td_session *session;
  TD_TRY(td_session_require(store, caller, &session, err));
  td_region *region = *find(session, id);
  if (!region)
    return td_fail(err, TD_NOT_FOUND,
                   "the session has no region %" PRIu64
                   ": it was never registered, or its connection has closed",
                   id);
  td_buffer *mapping = &region->mapping;
  if (offset > mapping->bytes || length > mapping->bytes - offset)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%" PRIu64 " bytes at offset %" PRIu64
                   " run past the end of the region, which has %zu",
                   length, offset, mapping->bytes);
  window *own = malloc(sizeof *own);
  if (!own) return td_out_of_memory(err, sizeof *own);
  *own =
      (window){{(char *)mapping->data + offset, length, .references = 1, .destroy = close_window},
               td_buffer_retain(mapping)};
  *out_buffer = &own->buffer;
  return TD_OK;
}

td_status td_region_acquire(td_tensor_store *store, const td_caller *caller, uint64_t id,
                            uint64_t offset, uint64_t length, td_buffer **out_buffer,
                            td_error *err) {
  if (offset % TD_BUFFER_ALIGNMENT)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the offset in shared memory is %" PRIu64 ", and must be a multiple of %d",
                   offset, TD_BUFFER_ALIGNMENT);
  td_store_lock(store);
  td_status status = open_window(store, caller, id, offset, length, out_buffer, err);
  td_store_unlock(store);
  return status;
}
