#include "client/lib/mutator.h"

#include "tests/harness/check.h"

static void only_a_known_grpc_gets_a_mutator(void **state) {
  (void)state;
  static const struct {
    const char *version;
    bool fits;
  } cases[] = {{"29.0.0", true},  {"56.0.0", true},  {"37.0.0-dev", true},
               {"28.0.0", false}, {"57.0.0", false}, {"290.0.0", false},
               {"1.51.1", false}, {"29x", false},    {"", false}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++)
    if (td_mutator_fits(cases[i].version) != cases[i].fits) fail_msg("'%s'", cases[i].version);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_known_grpc_gets_a_mutator)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
