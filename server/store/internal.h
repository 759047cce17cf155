/* What the store's own files share. Each function here needs the lock, unless it says otherwise. */
#ifndef TD_STORE_INTERNAL_H
#define TD_STORE_INTERNAL_H

#include <pthread.h>

#include "server/store/region.h"
#include "server/store/session.h"
#include "server/store/tree.h"

/* A handle or a name. */
typedef struct td_entry {
  td_tree_node node;
  struct td_entry *next; /* While it is in no tree: before it is published, or once retired. */
  td_hold charge;
  td_tenant *tenant;
  td_resident tensor; /* One of no bytes has a buffer too, by which it is counted. */
  uint64_t handle;
  char name[];
} td_entry;

typedef struct td_region {
  td_buffer mapping;
  uint64_t id;
  struct td_region *next;
} td_region;

LIST_HEAD(td_watch_list, td_watch);

struct td_session {
  td_tree_node node;
  LIST_ENTRY(td_session) link;
  td_caller key;
  td_session_terms terms;
  int64_t due_ns;
  int pins;
  bool ended; /* The last unpin frees it. */
  td_tree handles;
  td_region *regions;
  int region_count;
  struct td_watch_list watches;
};

/* Unmapping memory can be slow, so what is retired under the lock is released after it. */
typedef struct {
  td_entry *entries;
  td_region *regions;
} td_retired;

struct td_tensor_store {
  pthread_mutex_t lock;
  td_tree sessions, names;
  LIST_HEAD(, td_session) session_list;
  struct td_watch_list lone_watches;
  td_store_use use;
  int region_count;
  uint64_t last_region, random;
  td_hook wake;
  int64_t wake_ns; /* When td_store_expire() is next expected. */
  td_retired retired;
};

void td_store_lock(td_tensor_store *store);
/* Also releases what was retired. */
void td_store_unlock(td_tensor_store *store);

uint64_t td_store_random(td_tensor_store *store);

/* These renew the session. The first gives NULL if there is none. */
td_session *td_session_find(td_tensor_store *store, const td_caller *caller);
TD_MUST_USE td_status td_session_require(td_tensor_store *store, const td_caller *caller,
                                         td_session **out_session, td_error *err);

int td_compare_handles(const void *key, const td_tree_node *node);
int td_compare_names(const void *key, const td_tree_node *node);
void td_retire_entries(td_tensor_store *store, td_tree *tree);
void td_retire_regions(td_tensor_store *store, td_session *session);

/* Frees a list. It needs no lock. */
void td_free_entries(td_entry *entries);

#endif
