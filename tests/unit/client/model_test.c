/* The fuzzer's second opinion must object by itself, as it has to when ref shares a fault. */
#include "client/cli/fuzz/model.h"

#include <math.h>

#include "kernels/ops/registry.h"
#include "tests/harness/check.h"
#include "tests/harness/nodes.h"

static void it_knows_the_promotions(void **state) {
  (void)state;
  static const struct {
    const char *op;
    td_dtype a, b, right;
  } cases[] = {
      {"add", TD_I8, TD_U8, TD_I16},          {"add", TD_U32, TD_I16, TD_I64},
      {"mul", TD_F16, TD_BF16, TD_F32},       {"sub", TD_I64, TD_F16, TD_F16},
      {"true_div", TD_U16, TD_U8, TD_F32},    {"true_div", TD_I16, TD_U16, TD_F64},
      {"maximum", TD_BOOL, TD_BOOL, TD_BOOL}, {"less", TD_F64, TD_I8, TD_BOOL},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_operand inputs[] = {{.type.dtype = cases[i].a}, {.type.dtype = cases[i].b}};
    td_ref_call call = {cases[i].op, inputs, 2, NULL, 0, 0};
    const td_op *op;
    td_error err;
    assert_ok(td_op_find(call.op, &op, &err));
    for (td_dtype got = 0; got < TD_DTYPE_COUNT; got++)
      if ((td_model_check_dtype(op, &call, got, &err) == TD_OK) != (got == cases[i].right))
        fail_msg("row %zu, with %s", i, td_dtype_name(got));
  }
}

typedef struct {
  const char *op;
  td_dtype dtype;
  size_t input_count;
  double x[3]; /* The scalar inputs, or the elements of a reduction's one input. */
  double right, wrong;
} example;

static bool accepts(const example *e, double answer) {
  bool reduces = e->input_count == 0;
  td_element elements[3];
  _Alignas(td_element) unsigned char packed[sizeof elements];
  td_operand inputs[3];
  for (size_t i = 0, size = td_dtype_size(e->dtype); i < 3; i++) {
    elements[i] = td_scalar_cast(td_scalar_float(e->x[i]), e->dtype);
    memcpy(packed + i * size, &elements[i], size);
    inputs[i] = (td_operand){.type.dtype = e->dtype, .constant = &elements[i]};
  }
  if (reduces) inputs[0] = (td_operand){.type = {e->dtype, {1, {3}}}, .constant = packed};
  td_ref_call call = {e->op, inputs, reduces ? 1 : e->input_count, NULL, 0, 0};
  td_expectation expected;
  td_error err;
  assert_ok(td_expect(&call, &expected, &err));
  td_element element = td_scalar_cast(td_scalar_float(answer), expected.signature.result.dtype);
  td_operand got = {.type = expected.signature.result, .constant = &element};
  td_status status = td_model_check_values(&expected, &call, &got, &err);
  td_expectation_free(&expected);
  return status == TD_OK;
}

static void it_knows_the_values(void **state) {
  (void)state;
  static const example cases[] = {
      {"relu", TD_F32, 1, {NAN}, NAN, 0},
      {"maximum", TD_F16, 2, {1, NAN}, NAN, 1},
      {"minimum", TD_F64, 2, {0, -0.0}, -0.0, 0},
      {"less_equal", TD_F32, 2, {NAN, NAN}, 0, 1},
      {"floor_div", TD_I8, 2, {-7, 2}, -4, -3},
      {"div", TD_I8, 2, {-128, -1}, -128, 127},
      {"remainder", TD_F32, 2, {-7, 2}, 1, -1},
      {"scalar_sub", TD_U8, 2, {1, 2}, 255, 0},
      {"add", TD_F32, 2, {1, 0x1p-25}, 1, 1 + 0x1p-23},
      {"add", TD_BF16, 2, {256, 3}, 260, 256},
      {"gelu", TD_F32, 1, {1}, 0.841192, 0.841345},
      {"gelu_erf", TD_F32, 1, {1}, 0.8413447, 0.841192},
      {"silu", TD_F32, 1, {-INFINITY}, -0.0, NAN},
      {"max", TD_F32, 0, {1, NAN, 2}, NAN, 2},
      {"argmax", TD_I32, 0, {1, 5, 5}, 1, 2},
      {"argmin", TD_F32, 0, {0, -0.0, 1}, 0, 1},
      {"argmin", TD_F32, 0, {1, NAN, NAN}, 1, 2},
      {"mean", TD_I16, 0, {-1, -1, -2}, -2, -1},
      {"all", TD_F32, 0, {NAN, 1, 2}, 1, 0},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++)
    if (!accepts(&cases[i], cases[i].right) || accepts(&cases[i], cases[i].wrong))
      fail_msg("row %zu, %s", i, cases[i].op);
}

static void it_rounds_a_tie_to_even(void **state) {
  (void)state;
  /* 257 lies between 256 and 258, whose bits end in 0 and in 1. */
  static const uint16_t even = 0x4380, odd = 0x4381;
  td_operand input = {.type.dtype = TD_I32, .constant = &(int32_t){257}};
  td_attr dtype = {"dtype", TD_VALUE_STRING, .string = "bf16"};
  td_ref_call call = {"cast", &input, 1, &dtype, 1, 0};
  td_expectation expected;
  td_error err;
  assert_ok(td_expect(&call, &expected, &err));
  td_operand got = {.type = expected.signature.result, .constant = &even};
  assert_ok(td_model_check_values(&expected, &call, &got, &err));
  got.constant = &odd;
  assert_int_equal(td_model_check_values(&expected, &call, &got, &err), TD_INTERNAL);
  assert_mentions(err.text, "is 258, and the op's definition gives 256");
  td_expectation_free(&expected);
}

static void it_knows_the_views(void **state) {
  (void)state;
  static const int8_t x[] = {0, 1, 2, 3, 4, 5}, wrong[] = {0, 1, 2, 3, 5, 4};
  const struct {
    const char *op;
    td_attr attr;
    td_shape shape;
    int8_t right[6];
  } cases[] = {
      {"slice", LIST("step", -1), {2, {2, 3}}, {3, 4, 5, 0, 1, 2}},
      {"slice", LIST("start", -1), {2, {1, 3}}, {3, 4, 5}},
      {"reshape", LIST("shape", -1), {1, {6}}, {0, 1, 2, 3, 4, 5}},
      {"permute_dims", {0}, {2, {3, 2}}, {0, 3, 1, 4, 2, 5}},
  };
  td_operand input = {.type = {TD_I8, {2, {2, 3}}}, .constant = x};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_ref_call call = {cases[i].op, &input, 1, &cases[i].attr, cases[i].attr.name != NULL, 0};
    td_operand got = {.type = {TD_I8, cases[i].shape}, .constant = cases[i].right};
    const td_op *op;
    td_error err;
    assert_ok(td_op_find(call.op, &op, &err));
    assert_ok(td_model_check_view(op, &call, &got, &err));
    got.constant = wrong;
    assert_int_equal(td_model_check_view(op, &call, &got, &err), TD_INTERNAL);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(it_knows_the_promotions),
      cmocka_unit_test(it_knows_the_values),
      cmocka_unit_test(it_knows_the_views),
      cmocka_unit_test(it_rounds_a_tie_to_even),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
