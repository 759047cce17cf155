#include "kernels/ops/registry.h"

#include "tests/harness/check.h"
#include "tests/harness/one_op.h"

static void public_rows_are_complete(void **state) {
  (void)state;
  static const char *const reserved[] = {"device", "require", "dry_run", "timeout"};
  for (const td_op *op = td_ops; op < td_ops + TD_OP_COUNT; op++) {
    const td_op *found = NULL;
    td_error err;
    assert_int_equal(td_op_find(op->name, &found, &err), op->internal ? TD_NOT_FOUND : TD_OK);
    if (op->internal) continue;
    assert_ptr_equal(found, op);
    for (const char *const *alias = op->aliases; alias && *alias; alias++) {
      assert_ok(td_op_find(*alias, &found, &err));
      assert_ptr_equal(found, op);
    }
    assert_true(op->category && op->description && op->type_rule && op->shape_rule);
    int count = 0;
    while (op->inputs[count].name) assert_non_null(op->inputs[count++].description);
    assert_in_range(count, 1, TD_MAX_OP_INPUTS);
    for (count = 0; op->attrs && op->attrs[count].name; count++)
      for (size_t i = 0; i < TD_COUNTOF(reserved); i++)
        assert_string_not_equal(op->attrs[count].name, reserved[i]);
    assert_in_range(count, 0, TD_MAX_OP_ATTRS);
  }
}

static void a_wrong_name_gets_the_nearest(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"sigmod", "'sigmoid'"},       {"ADD", "'add'"},      {"multiply", "'mul'"},
      {"subtract", "'sub'"},         {"rleu", "'relu'"},    {"arg_max", "'argmax'"},
      {"tensor.ad", "'tensor.add'"}, {"a\nb", "'a\\x0ab'"}, {"", "no op"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    const td_op *op;
    td_error err;
    assert_int_equal(td_op_find(cases[i][0], &op, &err), TD_NOT_FOUND);
    assert_mentions(err.text, cases[i][1]);
  }
}

static void bad_attributes_name_the_cause(void **state) {
  (void)state;
  const td_scalar many[TD_MAX_RANK + 1] = {td_scalar_int(0), td_scalar_int(-2)};
  const struct {
    const char *op;
    td_attr attr;
    const char *mentions;
  } cases[] = {
      {"sum",
       {"axis", .scalar = td_scalar_float(1)},
       "sum: an axis must be an integer, got the float 1"},
      {"sum",
       {"axis", .scalar = td_scalar_uint(UINT64_MAX)},
       "18446744073709551615 is out of range"},
      {"sum", {"axis", .scalar = td_scalar_int(INT64_MIN)}, "out of range for rank 2"},
      {"sum", {"axis", TD_VALUE_LIST, .list = many, .list_count = 2}, "axis 0 is repeated"},
      {"sum", {"axis", TD_VALUE_LIST, .list = many, .list_count = 17}, "lists 17 axes"},
      {"sum", {"axis", TD_VALUE_STRING, .string = "0"}, "got '0'"},
      {"sum", {"keepdims", .scalar = td_scalar_int(2)}, "true or false, got 2"},
      {"sum", {"dtype", TD_VALUE_STRING, .string = "f8"}, "unknown dtype 'f8'"},
      {"sum", {"dtype", TD_VALUE_STRING, .string = "bool"}, "would be bool"},
      {"argmax", {"axis", TD_VALUE_LIST, .list = many}, "a list of 0"},
      {"max", {"dtype", TD_VALUE_STRING, .string = "f32"}, "it takes axis, keepdims"},
      {"relu", {"alpha", .scalar = td_scalar_int(1)}, "it takes none"},
      {"cast", {0}, "attribute dtype is required"},
  };
  td_program_input x = {.operand.type = {TD_F32, {2, {2, 3}}}};
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_one_op planned;
    td_error err;
    size_t attr_count = cases[i].attr.name != NULL;
    assert_int_equal(td_one_op_plan(cases[i].op, &x, 1, &cases[i].attr, attr_count, &planned, &err),
                     TD_INVALID_ARGUMENT);
    assert_mentions(err.text, cases[i].mentions);
    td_one_op_free(&planned);
  }
}

static void a_result_whose_size_overflows_is_refused(void **state) {
  (void)state;
  td_program_input inputs[] = {{.operand.type = {TD_U8, {2, {1LL << 32, 1}}}},
                               {.operand.type = {TD_U8, {1, {1LL << 32}}}}};
  td_one_op planned;
  td_error err;
  assert_int_equal(td_one_op_plan("add", inputs, 2, NULL, 0, &planned, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "overflows");
  td_one_op_free(&planned);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(public_rows_are_complete),
      cmocka_unit_test(a_wrong_name_gets_the_nearest),
      cmocka_unit_test(bad_attributes_name_the_cause),
      cmocka_unit_test(a_result_whose_size_overflows_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
