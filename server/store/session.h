/* Sessions, which own handles and shared memory for as long as their lease lasts. Any thread may
 * call. */
#ifndef TD_STORE_SESSION_H
#define TD_STORE_SESSION_H

#include <sys/queue.h>

#include "server/store/store.h"

typedef struct td_session td_session;

/* Of all tenants, but one that is under its share may pass it. */
enum { TD_MAX_SESSIONS = 16384 };

#define TD_SHORTEST_LEASE_NS ((int64_t)100 * 1000000)
#define TD_DEFAULT_LEASE_NS ((int64_t)600 * 1000000000)
#define TD_LONGEST_LEASE_NS ((int64_t)24 * 3600 * 1000000000)

typedef struct {
  int64_t lease_ns;
  int memory; /* Where its puts go. */
} td_session_terms;

/* Begins the caller's session with the terms. If it is open, its lease is set, and so is its memory
 * unless keep_memory. The terms are then the session's, within the tenant's max_lease. */
TD_MUST_USE td_status td_session_open(td_tensor_store *store, const td_caller *caller,
                                      bool keep_memory, td_session_terms *terms, td_error *err);

TD_MUST_USE td_status td_session_renew(td_tensor_store *store, const td_caller *caller,
                                       td_session_terms *out_terms, td_error *err);

/* It is no error if the session has ended already. */
TD_MUST_USE td_status td_session_close(td_tensor_store *store, const td_caller *caller,
                                       td_error *err);

typedef struct {
  uint64_t number; /* Random, and not 0. */
  const td_tenant *tenant;
  td_session_terms terms;
  int64_t age_ns, idle_ns;
  size_t handles, handle_bytes, region_bytes;
} td_session_report;

/* Describes up to room sessions whose numbers are above after, in order, and returns how many.
 * They are one tenant's, or with NULL everyone's. */
size_t td_session_list(td_tensor_store *store, const td_tenant *tenant, uint64_t after,
                       td_session_report *out_reports, size_t room);

/* Ends any tenant's session, and says whose it was. */
TD_MUST_USE td_status td_session_evict(td_tensor_store *store, uint64_t number,
                                       const td_tenant **out_tenant, td_error *err);

/* Keeps the caller's session from expiring under a job, though it can still be closed. Gives NULL
 * if the caller has none open. Unpinning starts the lease again, and takes NULL too. */
td_session *td_session_pin(td_tensor_store *store, const td_caller *caller);
void td_session_unpin(td_tensor_store *store, td_session *session);

/* Something that waits on a client, and must not do so for ever: a transfer, or the connection
 * that shares a region. It lapses when its session ends. With no session it has a default lease of
 * its own. The owner starts from zeros and sets lapsed. */
typedef struct td_watch {
  /* Fires at most once, on any thread, with the store locked. It must not block or call the store.
   * err says why. */
  void (*lapsed)(struct td_watch *watch, td_status status, const td_error *err);

  td_session *session;
  int64_t due_ns;
  bool active;
  LIST_ENTRY(td_watch) link;
} td_watch;

/* Ties the watch to the caller's session if needs_session, or if that is open. */
TD_MUST_USE td_status td_watch_begin(td_tensor_store *store, const td_caller *caller,
                                     bool needs_session, td_watch *watch, td_error *err);

/* There has been progress: the lease starts again. */
void td_watch_renew(td_tensor_store *store, td_watch *watch);

/* After this lapsed does not fire. Takes a watch that has lapsed or never began, too. */
void td_watch_end(td_tensor_store *store, td_watch *watch);

/* Ends what is overdue at now_ns, by td_now_ns(). Returns when to call again, or INT64_MAX. */
int64_t td_store_expire(td_tensor_store *store, int64_t now_ns);

#endif
