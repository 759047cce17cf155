#include <limits.h>

#include "server/daemon/settings.h"
#include "tests/harness/check.h"

#define HASH "00112233445566778899aabbccddeeff00112233445566778899aabbccddeef"
#define SECRET "Zm9vYmFyZm9vYmFyZm9v-mFyZm9vYmFyZm9v_mFyZm8"
#define TENANT "tenants:\n- name: a\n  token_sha256: " HASH "0\n"

static td_options options;
static td_error err;

static td_status parse_bytes(const char *bytes, size_t length, char *flag) {
  static char *words[2] = {"--config=etc/t.yaml"};
  words[1] = flag;
  td_options_free(&options);
  return td_options_parse(flag ? 2 : 1, words, &(td_file_text){bytes, length}, &options, &err);
}

static td_status parse(const char *text, char *flag) {
  return parse_bytes(text, strlen(text), flag);
}

static void every_flag_is_a_key(void **state) {
  (void)state;
  for (const td_setting *row = td_setting_rows; row < td_setting_rows + td_setting_count; row++)
    for (int dashes = 0; dashes < 2; dashes++) {
      char text[64];
      snprintf(text, sizeof text, "%s: {}", dashes ? row->name : td_setting_key_of(row).text);
      assert_int_not_equal(parse(text, NULL), TD_OK);
      assert_mentions(err.text, row->flag_only ? "unknown key" : "expected a single value");
    }
}

static void paths_count_from_the_files_folder(void **state) {
  (void)state;
  assert_ok(
      parse("listen: [unix:s, 'unix:///run/s', '[::1]:80']\nhttp: unix:h\nstate_dir: /var/t\n"
            "tls: {cert: c.pem, client-ca: ../ca.pem}\ntls_key: k.pem",
            "--kernel-cache=k"));
  assert_int_equal(options.listen_count, 3);
  assert_string_equal(options.listen[0].path, "etc/s");
  assert_string_equal(options.listen[1].path, "/run/s");
  assert_string_equal(options.listen[2].host, "::1");
  assert_string_equal(options.http.path, "etc/h");
  assert_string_equal(options.state_dir, "/var/t");
  assert_string_equal(options.tls_cert, "etc/c.pem");
  assert_string_equal(options.tls_key, "etc/k.pem");
  assert_string_equal(options.tls_client_ca, "etc/../ca.pem");
  assert_string_equal(options.kernel_cache, "k");
}

static void a_flag_wins_and_the_file_must_still_be_right(void **state) {
  (void)state;
  const char *text = "listen: [a:1, b:2]\ninsecure: yes\nthreads: 2";
  assert_ok(parse(text, "--listen=c:3"));
  assert_true(options.listen_count == 1 && options.listen[0].port == 3);
  assert_true(options.insecure && options.threads == 2 && options.max_queued == 1024);
  assert_ok(parse(text, "--insecure=false"));
  assert_true(options.listen_count == 2 && !options.insecure);
  assert_int_not_equal(parse("threads: many", "--threads=1"), TD_OK);
}

static void tenants_have_their_limits(void **state) {
  (void)state;
  assert_ok(parse(TENANT
                  "  memory: {cpu: 2G, cuda: 1 GB, cuda:3: 0}\n  weight: 0.5\n  admin: on\n"
                  "  max_lease: 1h30m\n  max-queued: 7\n  max_sessions: 0\n  max_compilations: 2\n"
                  "  max_durable: 1.5k\n"
                  "- {name: no, anonymous: true, memory: 4M}\n"
                  "- {name: A, token_sha256: [" HASH "1, " HASH "F]}\n"
                  "- {name: 1.0, token_sha256: []}",
                  NULL));
  assert_int_equal(options.tenant_count, 4);
  const td_tenant_policy *t = options.tenants;
  assert_true(t->token_count == 1 && t->tokens->bytes[1] == 0x11 && t->tokens->bytes[31] == 0xf0);
  assert_int_equal(td_policy_memory(t, "host"), 2 * TD_GIB);
  assert_int_equal(td_policy_memory(t, "cuda:0"), 1000000000);
  assert_int_equal(td_policy_memory(t, "cuda:3"), 0);
  assert_true(t->weight == 0.5 && t->admin && !t->anonymous && t->max_lease_ns == 5400000000000);
  assert_true(t->max_queued == 7 && t->max_sessions == 0 && t->max_compilations == 2);
  assert_int_equal(t->max_durable_bytes, 1536);
  assert_string_equal(t[1].name, "no");
  assert_true(t[1].anonymous && !t[1].admin && t[1].weight == 1 && t[1].max_queued == INT_MAX);
  assert_true(t[1].host_memory == 4 * TD_MIB && t[1].gpu_memory == 4 * TD_MIB);
  assert_true(t[2].token_count == 2 && t[2].tokens[1].bytes[31] == 0xff);
  assert_true(!strcmp(t[3].name, "1.0") && !t[3].token_count && !t[3].anonymous);
}

static void a_file_reads_the_same_however_it_was_saved(void **state) {
  (void)state;
  static const char *const texts[] = {
      "memory: 2GiB\nclient_timeout: 90s\ninsecure: true",
      "\xef\xbb\xbfmemory: 2g\r\nclient-timeout: 1m30s\r\ninsecure: Yes\r\n",
      "---\n\"memory\": '2048 MiB'  # half\nclient_timeout: \"90\"\ninsecure: 'TRUE'\n...\n",
      "{\"memory\": 2147483648, \"client_timeout\": \"1.5 min\", \"insecure\": true}",
  };
  for (size_t i = 0; i < TD_COUNTOF(texts); i++) {
    assert_ok(parse(texts[i], NULL));
    assert_true(options.memory == 2 * TD_GIB && options.client_timeout_ns == 90000000000);
    assert_true(options.insecure);
  }
  static const uint16_t wide[] = u"\ufeffthreads: 3\r\n";
  assert_ok(parse_bytes((const char *)wide, sizeof wide - 2, NULL));
  assert_int_equal(options.threads, 3);
}

static void mistakes_name_the_line_and_the_key(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"\nmemroy: 1G", "etc/t.yaml:2: memroy: unknown key; did you mean 'memory'?"},
      {"memory: lots", ":1: memory: 'lots' is not a size"},
      {"memory:", ":1: memory: expected a single value, and found no value"},
      {"threads: [1, 2]", ":1: threads: expected a single value"},
      {"listen:\n- a:1\n- 7411", ":3: listen[1]: the address '7411' has no port"},
      {"listen: []", ":1: listen: the list is empty"},
      {"insecure: maybe", ":1: insecure: 'maybe' is not true or false"},
      {"client_timeout: 0", ":1: client_timeout: it must be longer than 0"},
      {"state_dir: ~/state", ":1: state_dir: only a shell expands ~"},
      {"max_queued: 1\nmax-queued: 2", ":2: max-queued: this key is given twice, first on line 1"},
      {"tls: {ca: x}", ":1: tls.ca: unknown key; expected cert, key or client_ca"},
      {"tls_key: a\ntls:\n  key: b", ":3: tls.key: this is also given as tls_key, on line 1"},
      {"tls: {}", ":1: tls: it needs cert and key"},
      {"tenants:\n# - name: a", ":1: tenants: there is no tenant"},
      {"tenants: []", ":1: tenants: there is no tenant"},
      {"tenants: {a: {}}", ":1: tenants: expected a list"},
      {"tenants:\n- admin: true", ":2: tenants[0]: a tenant needs a name"},
      {"tenants:\n- name: a", ":2: tenants[0]: a needs a token_sha256"},
      {"tenants:\n- name: a/b", ":2: tenants[0].name: 'a/b' is not a name"},
      {"tenants:\n- name: .a", "'.a' is not a name"},
      {"tenants:\n- name: " HASH "0", "has 64 characters, and the most is 63"},
      {"tenants:\n- {name: a, token_sha256: " HASH "}", "64 hex digits, and this has 63"},
      {"tenants:\n- {name: a, token_sha256: " HASH "0  -}", "character 65 is not one"},
      {"tenants:\n- {name: a, token_sha256: [a, b, c, d, e]}", "5 items, and the most is 4"},
      {"tenants:\n- name: a\n  token_sha256: E3B0C44298FC1C149AFBF4C8996FB924"
       "27ae41e4649b934ca495991b7852b855",
       "the hash of empty text"},
      {TENANT "- name: a", ":4: tenants[1].name: a is the name of tenants[0] too"},
      {TENANT "- {name: b, token_sha256: [" HASH "0]}",
       ":4: tenants[1].token_sha256[0]: the tenant a has this token"},
      {TENANT "  anonymous: true\n- {name: b, anonymous: true}",
       ":5: tenants[1].anonymous: the tenant a takes"},
      {TENANT "  wieght: 2", ":4: tenants[0].wieght: unknown key; did you mean 'weight'?"},
      {TENANT "  weight: 0", ":4: tenants[0].weight: '0' is not from 0.001 to 1000"},
      {TENANT "  weight: 1,5", "'1,5' is not a number"},
      {TENANT "  memory: 8", ":4: tenants[0].memory: '8' is neither 0 nor at least 1 KiB"},
      {TENANT "  memory: {gpu: 8G}", ":4: tenants[0].memory.gpu: unknown key; expected cpu, cuda"},
      {TENANT "  max_lease: 0s", ":4: tenants[0].max_lease: it must be longer than 0"},
      {TENANT "  max_queued: 0", ":4: tenants[0].max_queued: '0' is not a whole number from 1"},
      {TENANT TENANT, ":4: tenants: this key is given twice, first on line 1"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    if (parse(cases[i][0], NULL) == TD_OK) fail_msg("%s passed", cases[i][0]);
    assert_mentions(err.text, cases[i][1]);
  }
}

static void a_pasted_token_is_never_repeated(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"tenants:\n- {name: a, token_sha256: tdk_" SECRET "}", "this is the token itself"},
      {"tenants:\n- {name: a, token_sha256: [Bearer tdk_" SECRET "]}", "this is the token itself"},
      {"tenants:\n- {name: a, token_sha256: " SECRET "}", "64 hex digits"},
      {"tenants:\n- {name: a, token: tdk_" SECRET "}", "only a token's hash, as token_sha256"},
      {"tenants:\n- {name: a, token_sha256:tdk_" SECRET "}", "a colon needs a space"},
      {"tenants:\n- name: tdk_" SECRET, "this is a token, not a name"},
      {"tenants:\n- tdk_" SECRET, "found 'tdk_...'"},
      {"tdk_" SECRET ": 1", "tdk_...: unknown key"},
      {TENANT "  admin: tdk_" SECRET " tdk_" SECRET, "'tdk_... tdk_...' is not true"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    assert_int_not_equal(parse(cases[i][0], NULL), TD_OK);
    assert_mentions(err.text, cases[i][1]);
    if (strstr(err.text, "Zm9v")) fail_msg("%s", err.text);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_flag_is_a_key),
      cmocka_unit_test(paths_count_from_the_files_folder),
      cmocka_unit_test(a_flag_wins_and_the_file_must_still_be_right),
      cmocka_unit_test(tenants_have_their_limits),
      cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
      cmocka_unit_test(mistakes_name_the_line_and_the_key),
      cmocka_unit_test(a_pasted_token_is_never_repeated),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  td_options_free(&options);
  return failures;
}
