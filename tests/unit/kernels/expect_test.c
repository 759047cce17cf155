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
  assert_ok(td_expect(&(td_ref_call){op, &input, 1, NULL, 0, 0}, &expected, &err));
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
  assert_ok(td_expect(&(td_ref_call){"sum", &input, 1, &axis, 1, 0}, &expected, &err));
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
  assert_int_equal(td_expect(&(td_ref_call){"div", inputs, 2, NULL, 0, 0}, &expected, &err),
                   TD_INVALID_ARGUMENT);
  assert_int_equal(err.reason, TD_REASON_ARITHMETIC);
  td_expectation_free(&expected);
}

/* The results are NumPy's, in f64. Each is allowed, and a part in 10,000 more is not. */
static void a_routine_has_little_room(void **state) {
  (void)state;
  static const float x[] = {1, -0.5f, 2, 0.25f};
  const td_operand row = vector(TD_F32, x, 4),
                   matrix = {.type = {TD_F32, {2, {2, 2}}}, .constant = x},
                   image = {.type = {TD_F32, {3, {1, 2, 2}}}, .constant = x};
  const td_attr one = {"padding", .scalar = td_scalar_int(1)},
                down = {"axis", .scalar = td_scalar_int(0)},
                two = {"window", .scalar = td_scalar_int(2)},
                silu = {"activation", TD_VALUE_STRING, .string = "silu"};
  const struct {
    const char *op;
    td_operand input;
    size_t input_count;
    const td_attr *attr;
    float want[4];
  } cases[] = {
      {"matmul", row, 2, NULL, {5.3125f}},
      {"matmul", row, 2, &silu, {5.28644f}},
      {"conv", image, 2, &one, {0, 5.3125f, 0}},
      {"avg_pool", image, 1, &two, {0.25f, 1.125f}},
      {"softmax", matrix, 1, &down, {0.26894142f, 0.3208213f, 0.73105858f, 0.6791787f}},
      {"log_softmax", matrix, 1, &down, {-1.3132617f, -1.136871f, -0.31326169f, -0.38687101f}},
      {"layer_norm", matrix, 1, NULL, {0.99999111f, -0.99999111f, 0.99999347f, -0.99999347f}},
      {"rms_norm", matrix, 1, NULL, {1.2649009f, -0.63245047f, 1.4032894f, 0.17541117f}},
      {"attention", matrix, 3, NULL, {1.6087216f, -0.043458792f, 1.8244505f, 0.11833788f}},
      {"cumulative_sum", row, 1, NULL, {1, 0.5f, 2.5f, 2.75f}},
      {"cumulative_prod", row, 1, NULL, {1, -0.5f, -1, -0.25f}},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_operand inputs[] = {cases[i].input, cases[i].input, cases[i].input};
    td_ref_call call = {cases[i].op,   inputs,          cases[i].input_count,
                        cases[i].attr, !!cases[i].attr, 0};
    td_expectation expected;
    td_error err;
    assert_ok(td_expect(&call, &expected, &err));
    const td_type *type = &expected.signature.result;
    if (td_expectation_check(&expected, type, cases[i].want, &err) != TD_OK)
      fail_msg("%s: %s", cases[i].op, err.text);
    for (int64_t at = 0; at < td_shape_count(&type->shape); at++) {
      float got[4];
      memcpy(got, cases[i].want, sizeof got);
      got[at] += 1e-4f * fmaxf(fabsf(got[at]), 1);
      if (td_expectation_check(&expected, type, got, &err) == TD_OK)
        fail_msg("%s: element %d may be %g", cases[i].op, (int)at, got[at]);
    }
    td_expectation_free(&expected);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_op_has_its_own_room),
      cmocka_unit_test(a_sum_has_the_room_of_its_own_elements),
      cmocka_unit_test(a_routine_has_little_room),
      cmocka_unit_test(a_zero_divisor_is_a_fault),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
