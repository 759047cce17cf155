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
  td_tree_node shared_node;
  struct td_entry *next; /* While it is in no tree: before it is published, or once retired. */
  struct td_entry *next_loan, **loan_link; /* The second is NULL unless it borrows its buffer. */
  td_hold charge;
  td_tenant *tenant;
  td_session *session; /* Of a handle. */
  td_resident tensor;  /* One of no bytes has a buffer too, by which it is counted. */
  uint64_t handle;
  const char *name; /* The end of text. */
  char text[];      /* OWNER/NAME if it is shared, and else the name. */
} td_entry;

/* In a session's tree only the handle counts, and in the tree of names only the rest. */
typedef struct {
  const td_tenant *tenant;
  td_ref ref;
} td_entry_key;

static inline td_entry *td_entry_at(const td_tree_node *node) {
  return node ? TD_CONTAINER_OF(node, td_entry, node) : NULL;
}

static inline td_entry *td_shared_entry_at(const td_tree_node *node) {
  return node ? TD_CONTAINER_OF(node, td_entry, shared_node) : NULL;
}

static inline td_entry_key td_key_of(const td_entry *entry) {
  return (td_entry_key){entry->tenant, {entry->handle, entry->name}};
}

static inline td_entry *td_entry_find(const td_tree *tree, const td_tenant *tenant, td_ref ref) {
  return td_entry_at(td_tree_find(tree, &(td_entry_key){tenant, ref}));
}

/* The places in a table that all tenants draw on. */
typedef struct {
  size_t total, holders;
  size_t held[TD_MAX_TENANTS];
} td_places;

typedef struct td_region {
  td_buffer mapping;
  uint64_t id;
  struct td_region *next;
} td_region;

LIST_HEAD(td_watch_list, td_watch);

struct td_session {
  td_tree_node node, number_node;
  LIST_ENTRY(td_session) link;
  uint64_t number;
  td_caller key;
  td_session_terms terms;
  int64_t opened_ns, used_ns, due_ns;
  int pins;
  bool ended; /* The last unpin frees it. */
  td_tree handles;
  size_t handle_bytes;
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
  td_tree sessions, session_numbers, names;
  td_tree shared; /* Its keys are OWNER/NAME. */
  LIST_HEAD(, td_session) session_list;
  struct td_watch_list lone_watches;
  td_store_use use;
  td_places session_places, name_places, region_places;
  bool absent[TD_MAX_TENANTS];
  /* Each tenant's regions are numbered apart, so that the numbers tell nothing of the others. */
  uint64_t first_region, regions_numbered[TD_MAX_TENANTS];
  uint64_t random;
  td_hook wake;
  int64_t wake_ns; /* When td_store_expire() is next expected. */
  td_retired retired;
};

void td_store_lock(td_tensor_store *store);
/* Also releases what was retired. */
void td_store_unlock(td_tensor_store *store);

uint64_t td_store_random(td_tensor_store *store);

/* A full table still has room for a tenant that holds less than an even share of it. */
bool td_places_have_room(const td_places *places, const td_tenant *tenant, size_t more,
                         size_t limit);
void td_places_take(td_places *places, const td_tenant *tenant);
void td_places_return(td_places *places, const td_tenant *tenant);

/* Count an entry's buffer as resident, and no longer so. After either, settle the buffer. */
void td_count_in(td_tensor_store *store, td_entry *entry);
void td_count_out(td_tensor_store *store, td_entry *entry);

/* If only borrowers lead to the tensor, one of them is charged for it from now on. A borrower whose
 * limit has no room for that loses its handles to it. */
void td_settle(td_tensor_store *store, const td_resident *tensor);

bool td_is_borrowed(const td_buffer *buffer, const td_tenant *tenant);

/* These renew the session. The first gives NULL if there is none. */
td_session *td_session_find(td_tensor_store *store, const td_caller *caller);
TD_MUST_USE td_status td_session_require(td_tensor_store *store, const td_caller *caller,
                                         td_session **out_session, td_error *err);

int td_compare_handles(const void *key, const td_tree_node *node);
int td_compare_names(const void *key, const td_tree_node *node);
int td_compare_shared(const void *key, const td_tree_node *node);

/* These leave settling to the caller. The second takes NULL too. */
void td_insert_entry(td_tensor_store *store, td_entry *entry);
void td_remove_entry(td_tensor_store *store, td_entry *entry);

void td_retire_entry(td_tensor_store *store, td_entry *entry); /* Takes NULL too. */
void td_retire_entries(td_tensor_store *store, td_tree *tree);
void td_retire_regions(td_tensor_store *store, td_session *session);

/* Needs no lock. A ref to store under is a ref to read, but for OWNER/NAME. */
TD_MUST_USE td_status td_check_ref(td_ref ref, bool to_store, td_error *err);

TD_MUST_USE td_status td_look_up(td_tensor_store *store, const td_caller *caller, td_ref ref,
                                 td_entry **out_entry, td_error *err);

/* Frees a list. It needs no lock. */
void td_free_entries(td_entry *entries);

#endif
