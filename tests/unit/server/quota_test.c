#include <pthread.h>

#include "server/tenant/tenant.h"
#include "tests/harness/check.h"

static void a_reservation_is_all_or_nothing(void **state) {
  (void)state;
  static const struct {
    size_t held, wanted, used_after;
    const char *reason, *says;
  } cases[] = {
      {0, 40, 100, NULL, NULL},
      {10, 50, 100, NULL, NULL},
      {10, 4, 54, NULL, NULL},
      {0, 41, 60, "OUT_OF_MEMORY",
       "needs 41 bytes of host memory; resident tensors and other requests hold 60"},
      {10, 100, 60, "OUT_OF_MEMORY", "hold 50 bytes of the limit of 100 bytes (--memory)"},
      {60, 101, 60, "TOO_LARGE", "needs 101 bytes of host memory, and the limit is 100"},
      {0, SIZE_MAX, 60, "TOO_LARGE", "needs over"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_quota quota = {"host", "--memory", .limit = 100, .used = 60};
    td_error err;
    td_status status = td_quota_reserve(&quota, cases[i].held, cases[i].wanted, &err);
    assert_int_equal(quota.used, cases[i].used_after);
    assert_int_equal(status, cases[i].reason ? TD_RESOURCE_EXHAUSTED : TD_OK);
    if (!cases[i].reason) continue;
    assert_string_equal(td_reason_name(err.reason), cases[i].reason);
    assert_mentions(err.text, cases[i].says);
  }
}

static void count_call(void *calls) { ++*(int *)calls; }
static void keep(td_buffer *buffer) { (void)buffer; }

static void a_buffer_stays_charged_until_its_last_release(void **state) {
  (void)state;
  int notices = 0;
  td_quota quotas[TD_MAX_MEMORIES] = {
      {"host", "--memory", .limit = 100, .freed = {count_call, &notices}, .notable_bytes = 30}};
  td_tenant tenant;
  td_tenant_init(&tenant, "vision", quotas);
  td_hold hold = {.account = &tenant.accounts[TD_HOST_MEMORY]};
  td_error err;
  assert_ok(td_hold_resize(&hold, 50, &err));
  assert_int_equal(td_hold_resize(&hold, 101, &err), TD_RESOURCE_EXHAUSTED);

  td_buffer buffer = {.bytes = 30, .references = 2, .destroy = keep};
  td_hold_hand_over(&hold, &buffer);
  assert_ptr_equal(((td_account *)buffer.owner)->tenant, &tenant);
  td_hold_release(&hold);
  td_hold_release(&hold);
  td_buffer_release(&buffer);
  assert_true(quotas[0].used == 30 && notices == 0);
  td_buffer_release(&buffer);
  assert_true(quotas[0].used == 0 && notices == 1);
}

static void a_tenant_is_held_to_its_own_limit_and_told_nothing_of_others(void **state) {
  (void)state;
  static const struct {
    size_t limit, wanted;
    bool admin;
    const char *reason, *says;
  } cases[] = {
      {30, 20, false, NULL, NULL},
      {30, 21, false, "QUOTA", "the tenant vision hold 10 bytes of its limit of 30 bytes (memory)"},
      {30, 31, false, "TOO_LARGE", "the limit of the tenant vision is 30 bytes (memory)"},
      {30, 101, false, "TOO_LARGE", "the limit is 100 bytes (--memory)"},
      {9, 6, false, "QUOTA", "hold 10 bytes of its limit of 9 bytes"},
      {SIZE_MAX, 34, false, "OUT_OF_MEMORY", "of the limit of 100 bytes (--memory) is not free"},
      {SIZE_MAX, 34, true, "OUT_OF_MEMORY", "hold 67 bytes"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_quota quotas[TD_MAX_MEMORIES] = {{"host", "--memory", .limit = 100, .used = 57}};
    td_tenant tenant;
    td_tenant_init(&tenant, "vision", quotas);
    td_account *account = &tenant.accounts[TD_HOST_MEMORY];
    td_hold earlier = {account, 0}, hold = {account, 0};
    td_error err;
    assert_ok(td_hold_resize(&earlier, 10, &err));
    account->limit = cases[i].limit;
    tenant.admin = cases[i].admin;
    assert_int_equal(td_hold_resize(&hold, cases[i].wanted, &err),
                     cases[i].reason ? TD_RESOURCE_EXHAUSTED : TD_OK);
    assert_true(account->used == 10 + hold.bytes && quotas[0].used == 67 + hold.bytes);
    if (cases[i].reason) {
      assert_string_equal(td_reason_name(err.reason), cases[i].reason);
      assert_mentions(err.text, cases[i].says);
    }
    assert_ok(td_hold_resize(&earlier, 1, &err));
    td_hold_release(&earlier);
    td_hold_release(&hold);
    assert_true(account->used == 0 && quotas[0].used == 57);
  }
}

static void small_refunds_are_noticed_once_they_add_up(void **state) {
  (void)state;
  int notices = 0;
  td_quota quota = {.used = 3 * TD_QUOTA_STEP_BYTES + TD_KIB,
                    .freed = {count_call, &notices},
                    .notable_bytes = TD_MIB};
  td_quota_refund(&quota, TD_KIB);
  assert_int_equal(notices, 0);
  while (quota.used) td_quota_refund(&quota, TD_KIB);
  assert_int_equal(notices, 3);
}

/* Returns NULL unless the quota was ever over its limit. */
static void *compete(void *argument) {
  td_quota *quota = argument;
  for (int i = 0; i < 20000; i++) {
    td_error err;
    if (td_quota_reserve(quota, 0, 60, &err) != TD_OK) continue;
    if (quota->used > quota->limit) return quota;
    td_quota_refund(quota, 60);
  }
  return NULL;
}

static void threads_never_pass_the_limit_together(void **state) {
  (void)state;
  td_quota quota = {"host", "--memory", .limit = 100};
  pthread_t other;
  assert_int_equal(pthread_create(&other, NULL, compete, &quota), 0);
  void *mine = compete(&quota), *theirs;
  pthread_join(other, &theirs);
  assert_true(!mine && !theirs && !quota.used);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_reservation_is_all_or_nothing),
      cmocka_unit_test(a_buffer_stays_charged_until_its_last_release),
      cmocka_unit_test(a_tenant_is_held_to_its_own_limit_and_told_nothing_of_others),
      cmocka_unit_test(small_refunds_are_noticed_once_they_add_up),
      cmocka_unit_test(threads_never_pass_the_limit_together),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
