#include "proto/wire/address.h"
#include "proto/wire/units.h"
#include "tests/harness/check.h"

#define SECOND INT64_C(1000000000)
enum { REFUSED = -1 };

typedef struct {
  const char *text;
  int64_t want;
} amount;

static void addresses(void **state) {
  (void)state;
  static const struct {
    const char *text, *uri;
    bool loopback;
  } cases[] = {
      {"127.0.0.1:7411", "127.0.0.1:7411", true},
      {"127.9.9.9:0", "127.9.9.9:0", true},
      {"LocalHost:65535", "LocalHost:65535", true},
      {"[::1]:80", "[::1]:80", true},
      {"[::ffff:127.0.0.1]:80", "[::ffff:127.0.0.1]:80", true},
      {"unix:a b%?.sock", "unix:a%20b%25%3F.sock", true},
      {"unix:///run/s", "unix:/run/s", true},
      {"unix://s", "unix:/%2Fs", true},
      {"0.0.0.0:80", "0.0.0.0:80", false},
      {"[::]:80", "[::]:80", false},
      {"[fe80::1%eth0]:80", "[fe80::1%eth0]:80", false},
      {"127.0.0.1.example:80", "127.0.0.1.example:80", false},
      {"localhost.example:80", "localhost.example:80", false},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_address address, again;
    td_error err;
    assert_ok(td_address_parse(cases[i].text, &address, &err));
    assert_string_equal(td_format_address_uri(&address).text, cases[i].uri);
    if (td_address_is_loopback(&address) != cases[i].loopback) fail_msg("%s", cases[i].text);
    assert_ok(td_address_parse(td_format_address(&address).text, &again, &err));
    assert_string_equal(td_format_address_uri(&again).text, cases[i].uri);
  }
}

static void bad_addresses(void **state) {
  (void)state;
  char long_path[sizeof "unix:" + TD_MAX_SOCKET_PATH + 1] = "unix:";
  memset(long_path + strlen(long_path), 'x', TD_MAX_SOCKET_PATH + 1);
  const char *const cases[][2] = {
      {"", "no port"},         {"host", "no port"},         {"host:", "no port"},
      {"[::1]", "no port"},    {":80", "no host"},          {"[]:80", "no host"},
      {"host:65536", "65535"}, {"host:-1", "65535"},        {"host:80x", "65535"},
      {"::1:80", "invalid"},   {"[nothing]:80", "invalid"}, {"a b:80", "invalid"},
      {"unix:", "no path"},    {"http://host:80", "a URL"}, {long_path, "108 bytes"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_address address;
    td_error err;
    if (td_address_parse(cases[i][0], &address, &err) == TD_OK) fail_msg("%s", cases[i][0]);
    assert_mentions(err.text, cases[i][1]);
  }
}

static void sizes(void **state) {
  (void)state;
  static const amount cases[] = {
      {"0", 0},
      {"4096", 4096},
      {"512M", 512 << 20},
      {"512MiB", 512 << 20},
      {"2 GB", 2000000000},
      {"1.5g", 3 << 29},
      {" 1kb ", 1000},
      {".5Ki", 512},
      {"0.1 MB", 100000},
      {"9223372036854775807", INT64_MAX},
      {"", REFUSED},
      {"M", REFUSED},
      {"-1", REFUSED},
      {"1e3", REFUSED},
      {"1,5G", REFUSED},
      {"1.2.3", REFUSED},
      {"1G2", REFUSED},
      {"8388608T", REFUSED},
      {"999999999999999999999999999999999999999T", REFUSED},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    size_t bytes;
    td_error err;
    int64_t got = td_parse_size(cases[i].text, &bytes, &err) == TD_OK ? (int64_t)bytes : REFUSED;
    if (got != cases[i].want) fail_msg("'%s' gave %lld", cases[i].text, (long long)got);
  }
}

static void durations(void **state) {
  (void)state;
  static const amount cases[] = {
      {"0", 0},
      {"10", 10 * SECOND},
      {"0.1s", SECOND / 10},
      {"250 ms", SECOND / 4},
      {"7us", 7000},
      {"2min", 120 * SECOND},
      {"1h30m", 5400 * SECOND},
      {"1 day 1 s", 86401 * SECOND},
      {"", REFUSED},
      {"1h30", REFUSED},
      {"1 2s", REFUSED},
      {"-1s", REFUSED},
      {"1y", REFUSED},
      {"100000d100000d", REFUSED},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    int64_t ns;
    td_error err;
    int64_t got = td_parse_duration(cases[i].text, &ns, &err) == TD_OK ? ns : REFUSED;
    if (got != cases[i].want) fail_msg("'%s' gave %lld", cases[i].text, (long long)got);
  }
}

static void counts(void **state) {
  (void)state;
  static const amount cases[] = {
      {"1", 1},      {"010", 10},      {"0", REFUSED},   {"11", REFUSED},
      {"", REFUSED}, {"2.5", REFUSED}, {"0x2", REFUSED}, {"18446744073709551618", REFUSED},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    int64_t count;
    td_error err;
    int64_t got = td_parse_count(cases[i].text, 1, 10, &count, &err) == TD_OK ? count : REFUSED;
    if (got != cases[i].want) fail_msg("'%s' gave %lld", cases[i].text, (long long)got);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(addresses), cmocka_unit_test(bad_addresses), cmocka_unit_test(sizes),
      cmocka_unit_test(durations), cmocka_unit_test(counts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
