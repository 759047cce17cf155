/* The store: its ordered set, publishing, tenants, leases under a clock that the test moves, and
 * its bounds. */
#include <stdio.h>
#include <string.h>

#include "kernels/backend/host_pool.h"
#include "kernels/base/clock.h"
#include "server/store/session.h"
#include "server/store/tree.h"
#include "tests/harness/check.h"

#define HOUR_NS ((int64_t)3600 * 1000000000)

static td_quota quotas[TD_MAX_MEMORIES];
static td_tenant tenant, other_tenant;
static td_host_pool *pool;
static td_tensor_store *store;
static td_caller caller;
static td_error err;
static int wakes;

static void count_wake(void *unused) {
  (void)unused;
  wakes++;
}

static td_status open_for(const td_caller *who, int64_t lease_ns) {
  return td_session_open(store, who, false, &(td_session_terms){lease_ns, TD_HOST_MEMORY}, &err);
}

static int set_up(void **state) {
  (void)state;
  quotas[TD_HOST_MEMORY] = (td_quota){.device = "host", .flag = "--memory", .limit = TD_GIB};
  td_tenant_init(&tenant, "one", quotas);
  td_tenant_init(&other_tenant, "other", quotas);
  other_tenant.number = 1;
  caller = (td_caller){&tenant, true, {{1}}};
  wakes = 0;
  assert_ok(td_host_pool_create(0, &pool, &err));
  assert_ok(td_store_create((td_hook){count_wake, NULL}, &store, &err));
  assert_ok(open_for(&caller, HOUR_NS));
  return 0;
}

static int tear_down(void **state) {
  (void)state;
  td_store_destroy(store);
  td_host_pool_destroy(pool);
  return quotas[TD_HOST_MEMORY].used != 0;
}

static td_resident make_tensor(int64_t bytes) {
  td_resident tensor = {.type = {TD_U8, {1, {bytes}}}};
  td_hold hold = {.account = &tenant.accounts[TD_HOST_MEMORY]};
  assert_ok(td_hold_resize(&hold, (size_t)bytes, &err));
  assert_ok(td_host_pool_alloc(pool, (size_t)bytes, &tensor.buffer, &err));
  td_hold_hand_over(&hold, tensor.buffer);
  return tensor;
}

static void put(td_ref ref, int64_t bytes) {
  td_resident tensor = make_tensor(bytes);
  assert_ok(td_store_publish(store, &caller, &ref, &tensor, 1, NULL, &err));
  td_buffer_release(tensor.buffer);
}

/* -1 if it is not found. */
static int64_t size_of(const td_caller *who, td_ref ref) {
  td_resident tensor;
  if (td_store_acquire(store, who, ref, &tensor, &err) != TD_OK) return -1;
  td_buffer_release(tensor.buffer);
  return tensor.type.shape.extents[0];
}

static td_tree_node nodes[200];

static int compare_index(const void *key, const td_tree_node *node) {
  return *(const int *)key - (int)(node - nodes);
}

static void the_tree_agrees_with_an_array(void **state) {
  (void)state;
  enum { COUNT = TD_COUNTOF(nodes) };
  td_tree tree = {.compare = compare_index};
  bool present[COUNT] = {false};
  unsigned seed = 1;
  for (int step = 0; step < 20000; step++) {
    int key = rand_r(&seed) % COUNT, probe = rand_r(&seed) % COUNT, after = probe + 1;
    if (present[key])
      td_tree_remove(&tree, &key);
    else
      td_tree_insert(&tree, &key, &nodes[key], (uint64_t)rand_r(&seed));
    present[key] = !present[key];

    while (after < COUNT && !present[after]) after++;
    td_tree_node *next = after < COUNT ? &nodes[after] : NULL;
    assert_ptr_equal(td_tree_find(&tree, &probe), present[probe] ? &nodes[probe] : NULL);
    assert_ptr_equal(td_tree_first_from(&tree, &probe), present[probe] ? &nodes[probe] : next);
    assert_ptr_equal(td_tree_first_after(&tree, &probe), next);
  }
}

static void publishing_is_all_or_nothing(void **state) {
  (void)state;
  put((td_ref){7, "w"}, 10);
  td_resident tensor = make_tensor(20), tensors[] = {tensor, tensor, tensor};
  size_t before = quotas[TD_HOST_MEMORY].used;
  td_ref refs[] = {{1, "w"}, {2, ""}, {7, ""}};
  assert_int_equal(td_store_publish(store, &caller, refs, tensors, 3, NULL, &err),
                   TD_ALREADY_EXISTS);
  quotas[TD_HOST_MEMORY].limit = before + 3 * TD_ENTRY_BYTES - 1;
  assert_int_equal(td_store_publish(store, &caller, refs, tensors, 2, NULL, &err),
                   TD_RESOURCE_EXHAUSTED);
  assert_int_equal(quotas[TD_HOST_MEMORY].used, before);
  assert_int_equal(size_of(&caller, (td_ref){1, ""}), -1);
  assert_int_equal(size_of(&caller, (td_ref){0, "w"}), 10);

  quotas[TD_HOST_MEMORY].limit++;
  assert_ok(td_store_publish(store, &caller, refs, tensors, 2, NULL, &err));
  assert_int_equal(size_of(&caller, (td_ref){0, "w"}), 20);
  assert_int_equal(td_store_report(store).bytes[TD_HOST_MEMORY], 10 + 20);
  td_buffer_release(tensor.buffer);
}

static void one_request_cannot_keep_two_tensors_in_one_place(void **state) {
  (void)state;
  assert_ok(td_store_check_vacant(store, &caller, (td_ref[]){{1, ""}, {0, "a"}, {0, "b"}, {2, ""}},
                                  4, &err));
  td_ref handles[] = {{3, "a"}, {1, ""}, {3, "b"}}, names[] = {{1, "a"}, {2, ""}, {0, "a"}};
  assert_int_equal(td_store_check_vacant(store, &caller, handles, 3, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "kept as handle 3");
  assert_int_equal(td_store_check_vacant(store, &caller, names, 3, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "kept as 'a'");
}

static void memory_is_refunded_when_its_last_user_is_done(void **state) {
  (void)state;
  td_resident held;
  put((td_ref){1, ""}, 100);
  assert_ok(td_store_acquire(store, &caller, (td_ref){1, ""}, &held, &err));
  td_store_free_handles(store, &caller, (uint64_t[]){0, 1, 1, 2}, 4);
  assert_int_equal(quotas[TD_HOST_MEMORY].used, 100);
  td_buffer_release(held.buffer);
  assert_int_equal(quotas[TD_HOST_MEMORY].used, 0);
}

static void tenants_do_not_see_each_other(void **state) {
  (void)state;
  td_caller stranger = {&other_tenant, true, caller.session};
  td_listed listed[3];
  put((td_ref){1, "w"}, 10);
  assert_int_equal(size_of(&stranger, (td_ref){0, "w"}), -1);
  assert_int_equal(size_of(&stranger, (td_ref){1, ""}), -1);
  assert_int_equal(td_store_list(store, &stranger, "", (td_ref){0, ""}, listed, 3), 0);
  assert_ok(td_session_close(store, &stranger, &err));
  assert_int_equal(td_store_list(store, &caller, "", (td_ref){0, ""}, listed, 3), 2);
}

static void a_pin_holds_off_expiry_but_not_a_close(void **state) {
  (void)state;
  put((td_ref){1, ""}, 10);
  td_session *pin = td_session_pin(store, &caller);
  assert_int_equal(td_store_expire(store, td_now_ns() + 2 * HOUR_NS), INT64_MAX);
  assert_int_equal(td_store_report(store).sessions, 1);
  wakes = 0;
  td_session_unpin(store, pin);
  assert_int_equal(wakes, 1);
  int64_t due = td_store_expire(store, td_now_ns());
  assert_int_equal(td_store_expire(store, due - 1), due);
  assert_int_equal(td_store_expire(store, due), INT64_MAX);
  assert_int_equal(quotas[TD_HOST_MEMORY].used, 0);

  assert_ok(open_for(&caller, HOUR_NS));
  pin = td_session_pin(store, &caller);
  assert_ok(td_session_close(store, &caller, &err));
  assert_int_equal(td_store_report(store).sessions, 0);
  td_session_unpin(store, pin);
}

static void only_an_earlier_deadline_wakes_the_loop(void **state) {
  (void)state;
  put((td_ref){1, ""}, 10);
  assert_ok(open_for(&caller, 2 * HOUR_NS));
  assert_int_equal(wakes, 1);
  assert_ok(open_for(&caller, HOUR_NS / 2));
  assert_int_equal(wakes, 2);
}

static td_status lapse;

static void note_lapse(td_watch *watch, td_status status, const td_error *why) {
  (void)watch, (void)why;
  lapse = status;
}

static void a_transfer_with_no_session_has_a_lease_of_its_own(void **state) {
  (void)state;
  td_watch watch = {.lapsed = note_lapse};
  assert_ok(td_watch_begin(store, &(td_caller){.tenant = &tenant}, false, &watch, &err));
  int64_t due = td_store_expire(store, td_now_ns());
  assert_true(due <= td_now_ns() + TD_DEFAULT_LEASE_NS);
  while (td_now_ns() + TD_DEFAULT_LEASE_NS <= due) continue;
  td_watch_renew(store, &watch);
  due = td_store_expire(store, due);
  assert_int_equal(lapse, TD_OK);
  td_store_expire(store, due);
  assert_int_equal(lapse, TD_DEADLINE_EXCEEDED);
  td_watch_end(store, &watch);
}

static void sessions_are_bounded(void **state) {
  (void)state;
  td_caller another = {&tenant, true, {{2}}};
  for (int i = 1; i <= TD_MAX_SESSIONS; i++) {
    memcpy(&another.session.bytes[4], &i, sizeof i);
    assert_int_equal(open_for(&another, HOUR_NS),
                     i < TD_MAX_SESSIONS ? TD_OK : TD_RESOURCE_EXHAUSTED);
  }
  assert_mentions(err.text, "16384 sessions");
  assert_ok(open_for(&caller, HOUR_NS));
}

static void handles_and_names_are_bounded(void **state) {
  (void)state;
  _Static_assert(TD_MAX_HANDLES == TD_MAX_NAMES, "one list serves both");
  static char names[TD_MAX_NAMES][8];
  static td_ref refs[TD_MAX_NAMES];
  put((td_ref){UINT64_MAX, "w"}, 1);
  for (int i = 0; i < TD_MAX_NAMES; i++) refs[i] = (td_ref){(uint64_t)i + 1, ""};
  assert_int_not_equal(td_store_check_vacant(store, &caller, refs, TD_MAX_HANDLES, &err), TD_OK);
  assert_mentions(err.text, "1048577 handles, and the limit is 1048576");
  for (int i = 0; i < TD_MAX_NAMES; i++) {
    snprintf(names[i], sizeof names[i], "%07d", i);
    refs[i] = (td_ref){0, names[i]};
  }
  assert_int_not_equal(td_store_check_vacant(store, &caller, refs, TD_MAX_NAMES, &err), TD_OK);
  assert_mentions(err.text, "1048577 names, and the limit is 1048576");
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void a_full_table_has_room_for_a_tenant_under_its_share(void **state) {
  (void)state;
  td_caller first = caller, second = {&other_tenant, true, {{0}}};
  td_caller *callers[] = {&first, &second};
  for (size_t i = 0; i < TD_COUNTOF(callers); i++) {
    uint32_t id = 1;
    do memcpy(callers[i]->session.bytes + 4, &id, sizeof id);
    while (open_for(callers[i], HOUR_NS) == TD_OK && id++);
    assert_int_equal(err.reason, TD_REASON_OUT_OF_MEMORY);
  }
  assert_int_equal(tenant.sessions, TD_MAX_SESSIONS);
  assert_int_equal(other_tenant.sessions, TD_MAX_SESSIONS / 2);
}

static td_status close_session_meanwhile(td_disk_step *step, td_error *step_err) {
  (void)step;
  return td_session_close(store, &caller, step_err);
}

static void a_name_follows_the_disk_though_its_session_ends(void **state) {
  (void)state;
  td_resident tensor = make_tensor(10);
  tensor.disk_bytes = 74;
  td_ref ref = {1, "w"}, name = {0, "w"};
  td_disk_step step = {close_session_meanwhile};
  assert_int_equal(td_store_publish(store, &caller, &ref, &tensor, 1, &step, &err), TD_NOT_FOUND);
  td_buffer_release(tensor.buffer);
  assert_int_equal(td_store_free(store, &caller, &name, 1, false, NULL, &err), TD_NEEDS_DISK);
  assert_int_equal(size_of(&caller, name), 10);
  assert_int_equal(tenant.durable_bytes, 74);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_tree_agrees_with_an_array),
      STORE_TEST(publishing_is_all_or_nothing),
      STORE_TEST(one_request_cannot_keep_two_tensors_in_one_place),
      STORE_TEST(memory_is_refunded_when_its_last_user_is_done),
      STORE_TEST(tenants_do_not_see_each_other),
      STORE_TEST(a_pin_holds_off_expiry_but_not_a_close),
      STORE_TEST(only_an_earlier_deadline_wakes_the_loop),
      STORE_TEST(a_transfer_with_no_session_has_a_lease_of_its_own),
      STORE_TEST(sessions_are_bounded),
      STORE_TEST(a_full_table_has_room_for_a_tenant_under_its_share),
      STORE_TEST(a_name_follows_the_disk_though_its_session_ends),
      STORE_TEST(handles_and_names_are_bounded),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
