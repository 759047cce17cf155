#include "server/model/config.h"
#include "server/model/text_file.h"
#include "tests/harness/check.h"

static td_arena arena = {.limit = SIZE_MAX};

static int free_arena(void **state) {
  (void)state;
  td_arena_free(&arena);
  return 0;
}

static char *tidy(const char *source) {
  char *text = td_arena_printf(&arena, "%s", source);
  td_error err;
  assert_ok(td_text_file_tidy(text, strlen(text), &err));
  return text;
}

static void every_spelling_reads_the_same(void **state) {
  (void)state;
  static const char *const spellings[] = {
      "max_batch_size: 8\ninput [\n {\n  name: \"x\xc3\xa9\"\n  data_type: TYPE_INT64\n"
      "  dims: [ -1, 16 ]\n }\n]\ndynamic_batching { }\n",
      "\xef\xbb\xbf# caf\xe9\r\nmax_batch_size: 8 # Or so.\r\ninput {\r\nname: 'x\\303\\251'\r\n"
      "data_type: TYPE_INT64\r\ndims: -1\r\ndims: 16\r\n}\r\ndynamic_batching: {}",
      "# Old Mac.\rmax_batch_size 010;input:<name:\"x\" '\\u00e9',data_type:TYPE_INT64,"
      "dims:[-1,0x10,]>,output:[],dynamic_batching{}# The end",
      "\tdynamic_batching{}input:[{dims[-1]dims[16]name\"\\x78\\U000000e9\"data_type TYPE_INT64},]"
      "max_batch_size:8",
  };
  for (size_t i = 0; i < TD_COUNTOF(spellings); i++) {
    td_model_config config;
    td_error err;
    assert_ok(td_model_config_parse(tidy(spellings[i]), &arena, &config, &err));
    assert_true(config.max_batch_size == 8 && config.batches && !*config.ignored);
    assert_true(config.input_count == 1 && !config.output_count);
    assert_string_equal(config.inputs->name, "x\xc3\xa9");
    assert_true(config.inputs->has_dtype && config.inputs->dtype == TD_I64);
    assert_string_equal(td_format_shape(&config.inputs->dims).text, "[-1,16]");
  }
}

static void a_refusal_has_the_line_and_the_cause(void **state) {
  (void)state;
  static const struct {
    const char *text, *says;
  } cases[] = {
      {"\r\n\r\nmax_bacth_size: 1",
       "line 3: there is no setting 'max_bacth_size'; did you mean "
       "max_batch_size?"},
      {"input { name: 'x' dim: 1 }", "input: there is no setting 'dim'; did you mean dims?"},
      {"max_batch_size: 1\nmax_batch_size: 2", "line 2: max_batch_size is set twice"},
      {"max_batch_size: -1", "a whole number from 0 to 2147483647"},
      {"max_batch_size: 1.5", "a whole number"},
      {"max_batch_size: 99999999999999999999", "a whole number"},
      {"max_batch_size: \"8\"", "with no quotes"},
      {"max_batch_size: ${size}", "a template's variables"},
      {"max_batch_size = 8", "expected a value, but found '= 8'"},
      {"// size\n", "a comment begins with #"},
      {"name: \xe2\x80\x9cm\xe2\x80\x9d", "a curly quote"},
      {"name: m", "name takes a string in quotes"},
      {"name: \"m\n\"", "line 1: a string has no closing \""},
      {"name: \"m\\", "a bad escape"},
      {"name: \"a\\0\"", "a bad escape"},
      {"name: \"caf\xe9\"", "not UTF-8"},
      {"\ninput {\n name: 'x'\n", "line 2: 'input' has no closing }"},
      {"input [ { name: 'x' } { name: 'y' } ]", "expected a comma or ]"},
      {"input { name: 'x' } }", "expected the name of a setting"},
      {"input { dims: 1 }", "the input has no name"},
      {"input { dims: [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] }", "over 16 axes"},
      {"input { data_type: TYPE_STRING }", "strings are not supported"},
      {"input { format: NCHW }", "format takes FORMAT_NONE"},
      {"input { allow_ragged_batch: true }", "allow_ragged_batch is not supported"},
      {"output { label_filename: 'a/../../b' }", "leads out of the model's folder"},
      {"default_model_filename: '/a.onnx'", "leads out of the model's folder"},
      {"sequence_batching {}", "sequence_batching is not supported"},
      {"batch_input [{}]", "batch_input is not supported"},
      {"model_transaction_policy { decoupled: True }", "decoupled is not supported"},
      {"sequence_batching {} backend: 'python'", "the backend is 'python', and only ONNX"},
      {"version_policy { all {} latest {} }", "only one of"},
      {"version_policy { specific { versions: [] } }", "lists no versions"},
      {"instance_group { gpus: 32 }", "from 0 to 31"},
      {"parameters { key: 'precision' value { string_value: 'int8' } }", "may be f32, f16 or bf16"},
      {"parameters { key: 'precison' }", "did you mean precision?"},
      {"optimization { a { b { parameters { key: 'precision_mode' value: 'FP16' } } } }",
       "precision_mode 'FP16' changes the results"},
      {"a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{a{", "nested over 32 deep"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_model_config config;
    td_error err;
    if (td_model_config_parse(tidy(cases[i].text), &arena, &config, &err) == TD_OK)
      fail_msg("%s was taken", cases[i].text);
    assert_mentions(err.text, cases[i].says);
  }
}

static void what_is_ignored_is_named_once(void **state) {
  (void)state;
  const char *text =
      "instance_group [{count: 2 gpus: [1, 3]}, {count: 1}] model_warmup [{}, {}]\n"
      "parameters [{key: 'execution_mode'}, {key: 'precision' value: {string_value: 'FP16'}}]\n"
      "optimization { graph { level: 1 } } dynamic_batching { preferred_batch_size: [4, 8] }";
  td_model_config config;
  td_error err;
  assert_ok(td_model_config_parse(text, &arena, &config, &err));
  assert_string_equal(config.ignored,
                      "instance_group.count, model_warmup, parameters.'execution_mode', "
                      "optimization, dynamic_batching.preferred_batch_size, dynamic_batching (it "
                      "needs max_batch_size)");
  assert_true(config.precision == TD_F16 && config.gpus == 10 && !config.batches);
}

static void a_label_keeps_its_line(void **state) {
  (void)state;
  static const char *const files[] = {"cat \n\t\n big dog\n", "\357\273\277cat\r\n\r\n big dog",
                                      "cat\r\r big dog\r", "cat\r\r\n\r\r\n big dog\r\r\n"};
  const char *const *lines;
  size_t count;
  td_error err;
  for (size_t i = 0; i < TD_COUNTOF(files); i++) {
    assert_ok(td_text_file_lines(tidy(files[i]), &arena, &lines, &count, &err));
    assert_int_equal(count, 3);
    assert_true(!strcmp(lines[0], "cat") && !*lines[1] && !strcmp(lines[2], " big dog"));
  }
  assert_int_not_equal(td_text_file_lines(tidy("a\ncaf\xe9"), &arena, &lines, &count, &err), TD_OK);
  assert_mentions(err.text, "line 2 is not UTF-8");
  assert_int_not_equal(td_text_file_lines(tidy(""), &arena, &lines, &count, &err), TD_OK);
  char wide[] =
      "\xff\xfe"
      "a\0b\0";
  assert_int_not_equal(td_text_file_tidy(wide, sizeof wide - 1, &err), TD_OK);
  assert_mentions(err.text, "UTF-16");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_spelling_reads_the_same),
      cmocka_unit_test(a_refusal_has_the_line_and_the_cause),
      cmocka_unit_test(what_is_ignored_is_named_once),
      cmocka_unit_test(a_label_keeps_its_line),
  };
  return cmocka_run_group_tests(tests, NULL, free_arena);
}
