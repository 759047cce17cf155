#include "client/cli/bench/histogram.h"

#include "tests/harness/check.h"

static void quantiles_round_up_by_under_a_thousandth(void **state) {
  (void)state;
  static const int64_t steps[] = {1, 7, 1000003, INT64_MAX / 1000};
  for (size_t i = 0; i < TD_COUNTOF(steps); i++) {
    td_histogram histogram = {.bits = TD_HISTOGRAM_FINE};
    assert_int_equal(td_histogram_quantile(&histogram, 0.5), 0);
    for (int64_t n = 1000; n > 0; n--) td_histogram_add(&histogram, n * steps[i], 1);
    for (int per_mille = 1; per_mille < 1000; per_mille++) {
      uint64_t exact = (uint64_t)(per_mille * steps[i]);
      assert_in_range(td_histogram_quantile(&histogram, per_mille / 1000.0), exact,
                      exact + exact / 1000);
    }
    assert_int_equal(td_histogram_quantile(&histogram, 1), 1000 * steps[i]);
    assert_int_equal(histogram.min, steps[i]);
    td_histogram_free(&histogram);
  }
}

static void a_merge_has_the_samples_of_both(void **state) {
  (void)state;
  td_histogram slow = {.bits = TD_HISTOGRAM_COARSE}, fast = slow;
  td_histogram_add(&slow, 1000000, 2);
  td_histogram_add(&fast, 20, 98);
  td_histogram_merge(&slow, &fast);
  td_spread spread = td_histogram_spread(&slow);
  assert_true(spread.min == 20 && spread.p95 == 20 && spread.p99 == 1000000);
  assert_true(spread.mean == (2000000 + 98 * 20) / 100.0);
  td_histogram_free(&slow);
  td_histogram_free(&fast);
}

static void the_curve_ends_where_the_samples_do(void **state) {
  (void)state;
  td_histogram histogram = {.bits = TD_HISTOGRAM_FINE};
  td_curve_point curve[TD_MAX_CURVE_POINTS];
  assert_int_equal(td_histogram_curve(&histogram, curve), 0);
  for (int64_t n = 1; n <= 1000; n++) td_histogram_add(&histogram, n, 1);
  size_t count = td_histogram_curve(&histogram, curve);
  assert_true(curve[0].latency_ns == 1 && curve[count - 1].latency_ns == 999);
  for (size_t i = 1; i < count; i++) assert_true(curve[i].share > curve[i - 1].share);
  td_histogram_free(&histogram);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_round_up_by_under_a_thousandth),
                                     cmocka_unit_test(a_merge_has_the_samples_of_both),
                                     cmocka_unit_test(the_curve_ends_where_the_samples_do)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
