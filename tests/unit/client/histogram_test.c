#include "client/cli/bench/histogram.h"

#include "tests/harness/check.h"

static void quantiles_round_up_by_under_a_thousandth(void **state) {
  (void)state;
  static td_histogram histogram;
  static const int64_t steps[] = {1, 7, 1000003, INT64_MAX / 1000};
  for (size_t i = 0; i < TD_COUNTOF(steps); i++) {
    memset(&histogram, 0, sizeof histogram);
    assert_int_equal(td_histogram_quantile(&histogram, 500), 0);
    for (int64_t n = 1000; n > 0; n--) td_histogram_add(&histogram, n * steps[i]);
    for (unsigned per_mille = 1; per_mille < 1000; per_mille += 83) {
      int64_t exact = per_mille * steps[i];
      assert_in_range(td_histogram_quantile(&histogram, per_mille), exact, exact + exact / 1000);
    }
    assert_int_equal(td_histogram_quantile(&histogram, 1000), 1000 * steps[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_round_up_by_under_a_thousandth)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
