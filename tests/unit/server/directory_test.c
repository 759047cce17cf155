#include "server/tenant/directory.h"

#include <pthread.h>
#include <stdio.h>

#include "server/tenant/tokens.h"
#include "tests/harness/check.h"

enum { RELOADS = 2000 };

typedef struct {
  char text[32];
} header;

static td_quota quotas[TD_MAX_MEMORIES];
static td_tenant_policy policies[TD_MAX_TENANTS - 1];

static header header_of(size_t tenant, int token) {
  header out;
  snprintf(out.text, sizeof out.text, "Bearer %zu-%d", tenant, token);
  return out;
}

static int open_directory(void **state) {
  for (size_t i = 0; i < TD_COUNTOF(policies); i++) {
    policies[i] = td_default_policy();
    snprintf(policies[i].name, sizeof policies[i].name, "%zu", i);
    policies[i].token_count = TD_MAX_TOKENS;
    for (int j = 0; j < TD_MAX_TOKENS; j++) {
      header value = header_of(i, j);
      if (!td_token_from_header(value.text, strlen(value.text), &policies[i].tokens[j])) return -1;
    }
  }
  td_error err;
  return (int)td_directory_create(quotas, (td_directory **)state, &err);
}

static int close_directory(void **state) {
  td_directory_destroy(*state);
  return 0;
}

static td_credential show(td_directory *directory, size_t tenant, int token) {
  header value = header_of(tenant, token);
  td_credential credential;
  td_error err;
  td_status status =
      td_directory_authenticate(directory, value.text, strlen(value.text), &credential, &err);
  assert_int_equal(status, credential.tenant ? TD_OK : TD_UNAUTHENTICATED);
  return credential;
}

static void a_full_directory_gives_each_token_its_own_tenant(void **state) {
  td_error err;
  assert_int_equal(td_directory_apply(*state, policies, TD_COUNTOF(policies), &err), TD_OK);
  for (size_t i = 0; i < TD_COUNTOF(policies); i++) {
    td_tenant *owner = td_directory_find(*state, policies[i].name);
    for (int j = 0; j < TD_MAX_TOKENS; j++) assert_ptr_equal(show(*state, i, j).tenant, owner);
    assert_null(show(*state, i, TD_MAX_TOKENS).tenant);
  }
}

static void every_bit_of_the_hash_counts(void **state) {
  td_error err;
  for (size_t bit = 0; bit < 8 * sizeof(td_token_hash); bit++) {
    td_tenant_policy near = policies[0];
    near.tokens[0].bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    assert_int_equal(td_directory_apply(*state, &near, 1, &err), TD_OK);
    assert_null(show(*state, 0, 0).tenant);
  }
}

static atomic_bool reloaded_enough;

/* Tenant 4 is in each edition, at another place. */
static void *reload(void *directory) {
  td_error err;
  for (int i = 0; i < RELOADS; i++)
    if (td_directory_apply(directory, policies + i % 5, 5, &err) != TD_OK) break;
  reloaded_enough = true;
  return NULL;
}

static void a_token_that_stays_is_never_refused_during_reloads(void **state) {
  td_error err;
  assert_int_equal(td_directory_apply(*state, policies, 5, &err), TD_OK);
  td_credential staying = show(*state, 4, 0), going = show(*state, 0, 0);
  pthread_t reloader;
  assert_int_equal(pthread_create(&reloader, NULL, reload, *state), 0);
  int wrong = 0;
  while (!reloaded_enough)
    wrong += show(*state, 4, 1).tenant != staying.tenant || show(*state, 9, 0).tenant ||
             td_directory_recheck(*state, &staying, &err) != TD_OK;
  pthread_join(reloader, NULL);
  assert_int_equal(wrong, 0);
  assert_int_equal(td_directory_recheck(*state, &going, &err), TD_UNAUTHENTICATED);
}

#define WITH_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, open_directory, close_directory)

int main(void) {
  const struct CMUnitTest tests[] = {
      WITH_DIRECTORY(a_full_directory_gives_each_token_its_own_tenant),
      WITH_DIRECTORY(every_bit_of_the_hash_counts),
      WITH_DIRECTORY(a_token_that_stays_is_never_refused_during_reloads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
