/* What the contracts let a device answer, and what they do not. */
#include "kernels/ref/expect.h"

#include <float.h>
#include <math.h>

#include "tests/harness/check.h"

static td_operand vector(td_dtype dtype, const void *elements, int64_t count) {
  return (td_operand){.type = {dtype, {1, {count}}}, .constant = elements};
}

/* Whether op of one f32 vector may give got, which has one element. */
static bool allows(const char *op, const float *x, int64_t count, float got) {
  td_operand input = vector(TD_F32, x, count);
  td_expectation expected;
  td_error err;
  assert_ok(td_expect(&(td_ref_call){op, &input, 1, NULL, 0}, &expected, &err));
  td_status status = td_expectation_check(&expected, &expected.signature.result, &got, &err);
  td_expectation_free(&expected);
  return status == TD_OK;
}

static void each_op_has_its_own_room(void **state) {
  (void)state;
  const float eps = FLT_EPSILON, big = FLT_MAX, tiny = 0x1p-100f;
  const struct {
    const char *name, *op;
    int64_t count;
    float x[4], got;
    bool allowed;
  } cases[] = {
      {"correctly rounded", "sqrt", 1, {1}, 1 + eps, false},
      {"4 ULP", "exp", 1, {0}, 1 + 4 * eps, true},
      {"5 ULP", "exp", 1, {0}, 1 + 5 * eps, false},
      {"saturated", "exp", 1, {100}, big, false},
      {"a lost NaN", "tanh", 1, {NAN}, 1, false},
      {"another NaN", "tanh", 1, {NAN}, -NAN, true},
      {"a lost sign", "tanh", 1, {-0.0f}, 0, false},
      {"gelu's tail", "gelu", 1, {-20}, -5e-9f, true},
      {"past gelu's tail", "gelu", 1, {-20}, -5e-8f, false},
      {"gelu near 0", "gelu", 1, {1e-9f}, 1e-9f, false},
      {"a subnormal sigmoid", "sigmoid", 1, {-100}, 0, true},
      {"a normal sigmoid", "sigmoid", 1, {-80}, 0, false},
      {"a sum that cancels", "sum", 4, {1e8f, 1, -1e8f, 1}, 1, true},
      {"a sum without its tail", "sum", 4, {1, 1, 1, 1e-4f}, 3, false},
      {"a sum of either zero", "sum", 2, {-0.0f, -0.0f}, 0, true},
      {"a sum that may overflow", "sum", 3, {big, big, -big}, INFINITY, true},
      {"but not downward", "sum", 4, {big, big, -1, -1}, -INFINITY, false},
      {"a sum that may meet both ends", "sum", 4, {big, big, -big, -big}, NAN, true},
      {"a sum that loses an infinity", "sum", 2, {INFINITY, 1}, big, false},
      {"a sum that loses a NaN", "sum", 4, {big, big, NAN, 1}, INFINITY, false},
      {"a NaN from nowhere", "sum", 2, {1, 2}, NAN, false},
      {"a mean", "mean", 2, {1, 3}, 2 + 2 * eps, true},
      {"a mean over another count", "mean", 3, {1, 3, 0}, 2, false},
      {"a product that may underflow", "prod", 3, {tiny, tiny, 1 / tiny}, 0, true},
      {"a product with the wrong sign", "prod", 3, {tiny, -tiny, 1 / tiny}, tiny, false},
      {"a product without a factor", "prod", 3, {2, 3, 1.001f}, 6, false},
      {"zero times an overflow", "prod", 3, {big, big, 0}, NAN, true},
      {"zero times a number", "prod", 3, {2, 3, 0}, tiny, false},
      {"a zero product that loses its sign", "prod", 2, {-2, 0}, 0, false},
      {"a zero product that gains a sign", "prod", 2, {2, 0}, -0.0f, false},
      {"an underflow with its sign", "prod", 3, {tiny, 1 / tiny, -tiny}, -0.0f, true},
      {"an underflow without it", "prod", 3, {tiny, 1 / tiny, -tiny}, 0, false},
      {"an extreme", "max", 2, {1, 0}, 1 + eps, false},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++)
    if (allows(cases[i].op, cases[i].x, cases[i].count, cases[i].got) != cases[i].allowed)
      fail_msg("%s was %s", cases[i].name, cases[i].allowed ? "refused" : "allowed");
}

static void a_sum_has_the_room_of_its_own_elements(void **state) {
  (void)state;
  const float x[] = {1e8f, 1, -1e8f, 1}, near[] = {8, 2}, far[] = {0, 3};
  td_operand input = {.type = {TD_F32, {2, {2, 2}}}, .constant = x};
  td_attr axis = {"axis", TD_VALUE_SCALAR, .scalar = td_scalar_int(0)};
  td_expectation expected;
  td_error err;
  assert_ok(td_expect(&(td_ref_call){"sum", &input, 1, &axis, 1}, &expected, &err));
  td_type type = expected.signature.result;
  assert_ok(td_expectation_check(&expected, &type, near, &err));
  assert_int_equal(td_expectation_check(&expected, &type, far, &err), TD_INTERNAL);
  assert_mentions(err.text, "element 1 is 3, and the reference gives 2 (from");
  type.dtype = TD_I32;
  assert_int_equal(td_expectation_check(&expected, &type, near, &err), TD_INTERNAL);
  assert_mentions(err.text, "it is i32 [2], and the reference gives f32 [2]");
  td_expectation_free(&expected);
}

static void a_zero_divisor_is_a_fault(void **state) {
  (void)state;
  const int32_t x[] = {1, 0};
  td_operand inputs[] = {vector(TD_I32, x, 2), vector(TD_I32, x, 2)};
  td_expectation expected;
  td_error err;
  assert_int_equal(td_expect(&(td_ref_call){"div", inputs, 2, NULL, 0}, &expected, &err),
                   TD_INVALID_ARGUMENT);
  assert_int_equal(err.reason, TD_REASON_ARITHMETIC);
  td_expectation_free(&expected);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_op_has_its_own_room),
      cmocka_unit_test(a_sum_has_the_room_of_its_own_elements),
      cmocka_unit_test(a_zero_divisor_is_a_fault),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
