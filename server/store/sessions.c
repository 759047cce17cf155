/* The store itself, its sessions and their leases. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/base/clock.h"
#include "kernels/base/text.h"
#include "server/store/internal.h"

static int hex_value(char digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  int lower = digit | ('a' - 'A');
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

td_status td_session_id_parse(const char *text, size_t length, td_session_id *out_id,
                              td_error *err) {
  bool valid = length == 2 * sizeof out_id->bytes;
  for (size_t i = 0; valid && i < length; i += 2) {
    int high = hex_value(text[i]), low = hex_value(text[i + 1]);
    valid = high >= 0 && low >= 0;
    out_id->bytes[i / 2] = (uint8_t)(high * 16 + low);
  }
  if (valid) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a session id, which is 32 hex digits",
                 td_quote_bytes(text, length).text);
}

static int compare_sessions(const void *key, const td_tree_node *node) {
  const td_caller *a = key, *b = &TD_CONTAINER_OF(node, td_session, node)->key;
  if (a->tenant != b->tenant) return (uintptr_t)a->tenant < (uintptr_t)b->tenant ? -1 : 1;
  return memcmp(&a->session, &b->session, sizeof a->session);
}

static td_session *numbered_at(const td_tree_node *node) {
  return node ? TD_CONTAINER_OF(node, td_session, number_node) : NULL;
}

static int compare_numbers(const void *key, const td_tree_node *node) {
  uint64_t a = *(const uint64_t *)key, b = numbered_at(node)->number;
  return (a > b) - (a < b);
}

td_status td_store_create(td_hook wake, td_tensor_store **out_store, td_error *err) {
  td_tensor_store *store = malloc(sizeof *store);
  if (!store) return td_out_of_memory(err, sizeof *store);
  /* Regions are numbered on from the time, so that an id from before a restart finds none. */
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  *store = (td_tensor_store){
      .lock = PTHREAD_MUTEX_INITIALIZER,
      .sessions = {.compare = compare_sessions},
      .session_numbers = {.compare = compare_numbers},
      .names = {.compare = td_compare_names},
      .shared = {.compare = td_compare_shared},
      .first_region = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000,
      .wake = wake,
      .wake_ns = INT64_MAX};
  if (getrandom(&store->random, sizeof store->random, GRND_NONBLOCK) < 0)
    store->random = (uint64_t)now.tv_nsec;
  store->random |= 1;
  *out_store = store;
  return TD_OK;
}

uint64_t td_store_random(td_tensor_store *store) {
  store->random ^= store->random << 13;
  store->random ^= store->random >> 7;
  store->random ^= store->random << 17;
  return store->random;
}

void td_store_lock(td_tensor_store *store) { pthread_mutex_lock(&store->lock); }

void td_store_unlock(td_tensor_store *store) {
  td_retired retired = store->retired;
  store->retired = (td_retired){0};
  pthread_mutex_unlock(&store->lock);
  td_free_entries(retired.entries);
  for (td_region *next; retired.regions; retired.regions = next) {
    next = retired.regions->next;
    td_buffer_release(&retired.regions->mapping);
  }
}

static int64_t expect(td_tensor_store *store, int64_t due_ns) {
  if (due_ns < store->wake_ns) {
    store->wake_ns = due_ns;
    td_hook_fire(store->wake);
  }
  return due_ns;
}

static void start_lease(td_tensor_store *store, td_session *session) {
  int64_t longest_ns = TD_MAX((int64_t)session->key.tenant->max_lease_ns, TD_SHORTEST_LEASE_NS);
  session->terms.lease_ns = TD_MIN(session->terms.lease_ns, longest_ns);
  session->due_ns = expect(store, session->used_ns + session->terms.lease_ns);
}

static void renew(td_tensor_store *store, td_session *session) {
  session->used_ns = td_now_ns();
  start_lease(store, session);
}

td_session *td_session_find(td_tensor_store *store, const td_caller *caller) {
  td_tree_node *node = caller->has_session ? td_tree_find(&store->sessions, caller) : NULL;
  if (!node) return NULL;
  td_session *session = TD_CONTAINER_OF(node, td_session, node);
  renew(store, session);
  return session;
}

static td_status check_has_id(const td_caller *caller, td_error *err) {
  if (caller->has_session) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "this needs a session: send 32 random hex digits as the tensord-session header, "
                 "and call OpenSession");
}

td_status td_session_require(td_tensor_store *store, const td_caller *caller,
                             td_session **out_session, td_error *err) {
  TD_TRY(check_has_id(caller, err));
  if ((*out_session = td_session_find(store, caller))) return TD_OK;
  return td_refuse(err, SESSION_EXPIRED,
                   "the session is not open: its lease ran out, it was closed, evicted or never "
                   "opened, or the daemon has restarted");
}

static td_status check_may_open(td_tensor_store *store, const td_tenant *tenant, td_error *err) {
  if (store->absent[tenant->number])
    return td_refuse(err, BAD_TOKEN, "the tenant is no longer configured");
  size_t open = tenant->sessions;
  int limit = tenant->max_sessions;
  if (open >= (size_t)limit)
    return td_refuse(err, QUOTA,
                     "the tenant would have %zu sessions open, and its limit is %d (max_sessions)",
                     open + 1, limit);
  if (td_places_have_room(&store->session_places, tenant, 1, TD_MAX_SESSIONS)) return TD_OK;
  return td_refuse(err, OUT_OF_MEMORY,
                   "the tenant has %zu sessions open, and the limit is %d for all tenants together",
                   open, TD_MAX_SESSIONS);
}

/* Nine digits, to be typed. A count would tell a tenant how busy the others are, and would lead an
 * admin to another session after a restart. */
static uint64_t pick_number(td_tensor_store *store) {
  enum { LOWEST = 100000000, CHOICES = 9 * LOWEST };
  for (;;) {
    uint64_t number;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) < 0) number = td_store_random(store);
    number = LOWEST + number % CHOICES;
    if (!td_tree_find(&store->session_numbers, &number)) return number;
  }
}

static td_status begin_session(td_tensor_store *store, const td_caller *caller,
                               td_session **out_session, td_error *err) {
  TD_TRY(check_may_open(store, caller->tenant, err));
  td_session *session = malloc(sizeof *session);
  if (!session) return td_out_of_memory(err, sizeof *session);
  *session = (td_session){.number = pick_number(store),
                          .key = *caller,
                          .opened_ns = td_now_ns(),
                          .handles = {.compare = td_compare_handles}};
  caller->tenant->sessions++;
  td_places_take(&store->session_places, caller->tenant);
  td_tree_insert(&store->session_numbers, &session->number, &session->number_node,
                 td_store_random(store));
  td_tree_insert(&store->sessions, caller, &session->node, td_store_random(store));
  LIST_INSERT_HEAD(&store->session_list, session, link);
  *out_session = session;
  return TD_OK;
}

static void detach(td_watch *watch) {
  LIST_REMOVE(watch, link);
  watch->active = false;
}

static void end_session(td_tensor_store *store, td_session *session, const char *why) {
  for (td_watch *watch; (watch = LIST_FIRST(&session->watches));) {
    td_error err;
    detach(watch);
    watch->lapsed(watch, td_refuse(&err, SESSION_EXPIRED, "the session has ended: %s", why), &err);
  }
  td_retire_entries(store, &session->handles);
  td_retire_regions(store, session);
  td_tree_remove(&store->sessions, &session->key);
  td_tree_remove(&store->session_numbers, &session->number);
  LIST_REMOVE(session, link);
  session->key.tenant->sessions--;
  td_places_return(&store->session_places, session->key.tenant);
  session->ended = true;
  if (!session->pins) free(session);
}

td_status td_session_open(td_tensor_store *store, const td_caller *caller, bool keep_memory,
                          td_session_terms *terms, td_error *err) {
  TD_TRY(check_has_id(caller, err));
  td_store_lock(store);
  td_session *session = td_session_find(store, caller);
  if (session && keep_memory) terms->memory = session->terms.memory;
  td_status status = session ? TD_OK : begin_session(store, caller, &session, err);
  if (status == TD_OK) {
    session->terms = *terms;
    renew(store, session);
    *terms = session->terms;
  }
  td_store_unlock(store);
  return status;
}

td_status td_session_renew(td_tensor_store *store, const td_caller *caller,
                           td_session_terms *out_terms, td_error *err) {
  td_store_lock(store);
  td_session *session;
  td_status status = td_session_require(store, caller, &session, err);
  if (status == TD_OK) *out_terms = session->terms;
  td_store_unlock(store);
  return status;
}

td_status td_session_close(td_tensor_store *store, const td_caller *caller, td_error *err) {
  TD_TRY(check_has_id(caller, err));
  td_store_lock(store);
  td_session *session = td_session_find(store, caller);
  if (session) end_session(store, session, "it was closed");
  /* With nothing left to expire, the timer can be stopped. */
  if (session && !store->sessions.count) td_hook_fire(store->wake);
  td_store_unlock(store);
  return TD_OK;
}

td_status td_session_evict(td_tensor_store *store, uint64_t number, const td_tenant **out_tenant,
                           td_error *err) {
  td_store_lock(store);
  td_session *session = numbered_at(td_tree_find(&store->session_numbers, &number));
  bool found = session != NULL;
  if (found) {
    *out_tenant = session->key.tenant;
    end_session(store, session, "an admin evicted it");
  }
  td_store_unlock(store);
  if (found) return TD_OK;
  return td_fail(err, TD_NOT_FOUND, "no open session has the number %" PRIu64, number);
}

static td_session_report report(const td_session *session, int64_t now_ns) {
  td_session_report out = {.number = session->number,
                           .tenant = session->key.tenant,
                           .terms = session->terms,
                           .age_ns = now_ns - session->opened_ns,
                           .idle_ns = session->pins ? 0 : now_ns - session->used_ns,
                           .handles = session->handles.count,
                           .handle_bytes = session->handle_bytes};
  for (const td_region *region = session->regions; region; region = region->next)
    out.region_bytes += region->mapping.bytes;
  return out;
}

size_t td_session_list(td_tensor_store *store, const td_tenant *tenant, uint64_t after,
                       td_session_report *out_reports, size_t room) {
  size_t count = 0;
  td_store_lock(store);
  int64_t now_ns = td_now_ns();
  while (count < room) {
    const td_session *session = numbered_at(td_tree_first_after(&store->session_numbers, &after));
    if (!session) break;
    if (!tenant || session->key.tenant == tenant) out_reports[count++] = report(session, now_ns);
    after = session->number;
  }
  td_store_unlock(store);
  return count;
}

void td_store_follow(td_tensor_store *store, td_directory *directory) {
  td_store_lock(store);
  for (int i = 0; i < td_directory_count(directory); i++)
    store->absent[i] = !td_directory_is_active(directory, td_directory_at(directory, i));
  for (td_session *session = LIST_FIRST(&store->session_list), *next; session; session = next) {
    next = LIST_NEXT(session, link);
    if (store->absent[session->key.tenant->number])
      end_session(store, session, "its tenant is no longer configured");
    else
      start_lease(store, session);
  }
  td_store_unlock(store);
}

td_session *td_session_pin(td_tensor_store *store, const td_caller *caller) {
  if (!caller->has_session) return NULL;
  td_store_lock(store);
  td_session *session = td_session_find(store, caller);
  if (session) session->pins++;
  td_store_unlock(store);
  return session;
}

void td_session_unpin(td_tensor_store *store, td_session *session) {
  if (!session) return;
  td_store_lock(store);
  session->pins--;
  if (!session->ended)
    renew(store, session);
  else if (!session->pins)
    free(session);
  td_store_unlock(store);
}

td_status td_watch_begin(td_tensor_store *store, const td_caller *caller, bool needs_session,
                         td_watch *watch, td_error *err) {
  td_store_lock(store);
  td_session *session = td_session_find(store, caller);
  td_status status =
      !session && needs_session ? td_session_require(store, caller, &session, err) : TD_OK;
  if (status == TD_OK) {
    watch->session = session;
    watch->active = true;
    if (!session) watch->due_ns = expect(store, td_now_ns() + TD_DEFAULT_LEASE_NS);
    LIST_INSERT_HEAD(session ? &session->watches : &store->lone_watches, watch, link);
  }
  td_store_unlock(store);
  return status;
}

void td_watch_renew(td_tensor_store *store, td_watch *watch) {
  td_store_lock(store);
  if (watch->active && watch->session)
    renew(store, watch->session);
  else if (watch->active)
    watch->due_ns = expect(store, td_now_ns() + TD_DEFAULT_LEASE_NS);
  td_store_unlock(store);
}

void td_watch_end(td_tensor_store *store, td_watch *watch) {
  td_store_lock(store);
  if (watch->active) {
    detach(watch);
    if (!store->sessions.count && LIST_EMPTY(&store->lone_watches)) td_hook_fire(store->wake);
  }
  td_store_unlock(store);
}

int64_t td_store_expire(td_tensor_store *store, int64_t now_ns) {
  int64_t next_ns = INT64_MAX;
  td_store_lock(store);
  for (td_session *session = LIST_FIRST(&store->session_list), *next; session; session = next) {
    next = LIST_NEXT(session, link);
    if (session->due_ns > now_ns)
      next_ns = TD_MIN(next_ns, session->due_ns);
    else if (!session->pins)
      end_session(store, session, "its lease ran out");
  }
  for (td_watch *watch = LIST_FIRST(&store->lone_watches), *next; watch; watch = next) {
    next = LIST_NEXT(watch, link);
    if (watch->due_ns > now_ns) {
      next_ns = TD_MIN(next_ns, watch->due_ns);
      continue;
    }
    td_error err;
    td_status status = td_refuse(&err, DEADLINE, "the transfer made no progress for %d minutes",
                                 (int)(TD_DEFAULT_LEASE_NS / 1000000000 / 60));
    detach(watch);
    watch->lapsed(watch, status, &err);
  }
  store->wake_ns = next_ns;
  td_store_unlock(store);
  return next_ns;
}

td_store_use td_store_report(td_tensor_store *store) {
  td_store_lock(store);
  td_store_use use = store->use;
  use.sessions = store->sessions.count;
  td_store_unlock(store);
  return use;
}

void td_store_destroy(td_tensor_store *store) {
  if (!store) return;
  td_store_lock(store);
  for (td_session *session = LIST_FIRST(&store->session_list), *next; session; session = next) {
    next = LIST_NEXT(session, link);
    TD_ASSERT(!session->pins && LIST_EMPTY(&session->watches));
    end_session(store, session, "");
  }
  td_retire_entries(store, &store->names);
  td_store_unlock(store);
  pthread_mutex_destroy(&store->lock);
  free(store);
}
