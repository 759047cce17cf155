/* The words of a command line: literals, shapes and attributes. */
#include "client/cli/attributes.h"
#include "client/cli/input.h"
#include "kernels/base/text.h"
#include "tests/harness/check.h"

/* A row's text gives exactly want, or else an error that mentions refusal. */
typedef struct {
  const char *text, *want, *refusal;
} row;

static void check_rows(const row *rows, size_t count,
                       td_status (*describe)(const char *, td_text *, td_error *)) {
  for (const row *r = rows; r < rows + count; r++) {
    td_error err;
    td_text got = {0};
    bool ok = describe(r->text, &got, &err) == TD_OK;
    if (ok ? !r->want || strcmp(got.data, r->want) != 0 : r->want || !strstr(err.text, r->refusal))
      fail_msg("%s gives: %s", r->text, ok ? got.data : err.text);
    td_text_free(&got);
  }
}

static td_status describe_tensor(const char *text, td_text *out, td_error *err) {
  td_host_tensor tensor;
  TD_TRY(td_parse_tensor(text, &tensor, err));
  td_dtype dtype = tensor.type.dtype;
  td_text_printf(out, "%s%s", td_dtype_name(dtype), td_format_shape(&tensor.type.shape).text);
  for (size_t at = 0; at < td_type_bytes(&tensor.type); at += td_dtype_size(dtype))
    td_text_printf(out, " %s",
                   td_format_scalar(td_scalar_read(dtype, (char *)tensor.data + at)).text);
  free(tensor.data);
  return TD_OK;
}

static void literals(void **state) {
  (void)state;
  static const row rows[] = {
      {"[[1,2],[3,-4]]", .want = "i64[2,2] 1 2 3 -4"},
      {"[true,False]", .want = "bool[2] true false"},
      {"[true,2]", .want = "i64[2] 1 2"},
      {"[0,2.5,-0.5,1E2]", .want = "f64[4] 0 2.5 -0.5 100"},
      {"[]", .want = "f64[0]"},
      {"i8:[[],[]]", .want = "i8[2,0]"},
      {"u8:255", .want = "u8[] 255"},
      {"float16: [ 2049 ]", .want = "f16[1] 2048"},
      {"[9007199254740993]", .want = "i64[1] 9007199254740993"},
      {"[18446744073709551615,1]", .want = "u64[2] 18446744073709551615 1"},
      {"[NaN,-Infinity,\"inf\"]", .want = "f64[3] nan -inf inf"},
      {"\xef\xbb\xbf[\r\n\t1,\r\n\t2,\r\n]\r\n", .want = "i64[2] 1 2"},
      {"[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]", .want = "i64[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1] 1"},
      {"[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]", .refusal = "rank limit of 16"},
      {"[[1],[2,3]]", .refusal = "rows of 1 and of 2 along axis 1"},
      {"[1,[2]]", .refusal = "ragged"},
      {"[[],1]", .refusal = "ragged"},
      {"[1 2]", .refusal = "expected ',' or ']' at character 4"},
      {"[1,", .refusal = "found the end"},
      {"[1]]", .refusal = "expected the end"},
      {"[null]", .refusal = "expected a number"},
      {"[\"1\"]", .refusal = "expected a number"},
      {"[0x10]", .refusal = "expected a number"},
      {"[1,000, 2,500]", .refusal = "'000' at character 4 has a leading zero"},
      {"[1,050.5]", .refusal = "leading zero"},
      {"[18446744073709551616]", .refusal = "does not fit in 64 bits"},
      {"[-1,18446744073709551615]", .refusal = "neither i64 nor u64"},
      {"u8:[256]", .refusal = "256"},
      {"i32:[1.5]", .refusal = "1.5"},
      {"f33:[1]", .refusal = "'f33'"},
  };
  check_rows(rows, TD_COUNTOF(rows), describe_tensor);
}

static td_status describe_shape(const char *text, td_text *out, td_error *err) {
  td_type type;
  TD_TRY(td_parse_shape(text, TD_F32, &type, err));
  td_text_printf(out, "%s", td_format_shape(&type.shape).text);
  return TD_OK;
}

static void shapes(void **state) {
  (void)state;
  static const row rows[] = {
      {"16", .want = "[16]"},
      {"0x4", .want = "[0,4]"},
      {"2 X 3", .want = "[2,3]"},
      {"[2, 3]", .want = "[2,3]"},
      {"[]", .want = "[]"},
      {"2x", .refusal = "not a shape"},
      {"-1", .refusal = "not a shape"},
      {"1,000", .refusal = "not a shape"},
      {"99999999999999999999", .refusal = "not a shape"},
      {"4294967296x4294967296", .refusal = "overflows"},
  };
  check_rows(rows, TD_COUNTOF(rows), describe_shape);
}

static td_status describe_attribute(const char *text, td_text *out, td_error *err) {
  td_attributes attributes;
  td_attributes_init(&attributes);
  td_status status = td_attributes_add(&attributes, "first=1", err);
  if (status == TD_OK) status = td_attributes_add(&attributes, text, err);
  if (status == TD_OK) {
    const td_attr *attr = &attributes.items[1];
    td_text_printf(out, "%s",
                   attr->form == TD_VALUE_LIST     ? "list"
                   : attr->form == TD_VALUE_STRING ? td_quote(attr->string).text
                                                   : td_format_scalar(attr->scalar).text);
    for (size_t i = 0; i < attr->list_count; i++)
      td_text_printf(out, " %s", td_format_scalar(attr->list[i]).text);
  }
  td_attributes_free(&attributes);
  return status;
}

static void attributes(void **state) {
  (void)state;
  static const row rows[] = {
      {"axis=-1", .want = "-1"},
      {"keepdims=True", .want = "true"},
      {"dtype=f32", .want = "'f32'"},
      {"axis=0,2", .want = "list 0 2"},
      {"axis=[ 0, 2 ]", .want = "list 0 2"},
      {"axis=(0,)", .want = "list 0"},
      {"axis=[]", .want = "list"},
      {"axis=[", .refusal = "not closed"},
      {"axis=0,,1", .refusal = "not a number"},
      {"axis=[true]", .refusal = "a list holds"},
      {"first=2", .refusal = "given twice"},
      {"timeout=2", .refusal = "use --timeout"},
  };
  check_rows(rows, TD_COUNTOF(rows), describe_attribute);
}

static void a_word_that_names_no_file_goes_by_its_form(void **state) {
  (void)state;
  static const struct {
    const char *word;
    td_word_kind want;
  } rows[] = {
      {"-inf", TD_WORD_NUMBER},      {"i8:3", TD_WORD_LITERAL},   {"f33:[1]", TD_WORD_LITERAL},
      {"axis=0", TD_WORD_ATTRIBUTE}, {"@bias", TD_WORD_RESIDENT}, {"lr=3.npy", TD_WORD_FILE},
      {"[1].npz:a", TD_WORD_FILE},   {"absent", TD_WORD_FILE},
  };
  for (size_t i = 0; i < TD_COUNTOF(rows); i++)
    if (td_classify_word(rows[i].word) != rows[i].want) fail_msg("%s", rows[i].word);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(literals), cmocka_unit_test(shapes),
                                     cmocka_unit_test(attributes),
                                     cmocka_unit_test(a_word_that_names_no_file_goes_by_its_form)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
