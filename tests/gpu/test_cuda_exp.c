/* The f32 exp of the kernels, which gives the same bits on the host. With the argument "all" this
 * tries every float, in about a minute. */
#include "kernels/ops/exp.h"
#include "tests/gpu/testing.h"

static uint64_t stride = 1021;

static void it_is_within_one_ulp(void **state) {
  (void)state;
  double worst = 0;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride) {
    float x = td_from_bits_f32((uint32_t)bits), got = td_exp_f32(x);
    double want = exp((double)x);
    if (!isfinite((float)want)) {
      EXPECT(isnan(x) ? isnan(got) : got == INFINITY, "exp(%a) gave %a", x, got);
      continue;
    }
    double binade = td_from_bits_f64(td_bits_f64(want) & 0x7ff0000000000000);
    double error = fabs(got - want) / TD_MAX(binade * 0x1p-23, 0x1p-149);
    EXPECT(error < 1, "exp(%a) gave %a, which is off by %.3f ULP", x, got, error);
    worst = TD_MAX(worst, error);
  }
  print_message("the largest error is %.4f ULP\n", worst);
}

static void limits_are_exact(void **state) {
  (void)state;
  static const float cases[][2] = {
      {0.0f, 1}, {-0.0f, 1}, {-INFINITY, 0}, {INFINITY, INFINITY}, {-104, 0}, {-103.5f, 0x1p-149f}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++)
    assert_int_equal(td_bits_f32(td_exp_f32(cases[i][0])), td_bits_f32(cases[i][1]));
}

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], "all") == 0) stride = 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_is_within_one_ulp),
      cmocka_unit_test(limits_are_exact),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
