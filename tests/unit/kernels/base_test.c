#include <math.h>

#include "kernels/base/arena.h"
#include "kernels/base/convert.h"
#include "kernels/base/scalar.h"
#include "kernels/base/shape.h"
#include "kernels/base/text.h"
#include "tests/harness/check.h"

static void casts_round_once(void **state) {
  (void)state;
  const struct {
    const char *name;
    td_scalar from;
    td_dtype to;
    uint64_t bits;
  } cases[] = {
      {"f64 just over an f16 tie", td_scalar_float(1 + 0x1p-11 + 0x1p-40), TD_F16, 0x3c01},
      {"f16 tie to even", td_scalar_float(1 + 0x1p-11), TD_F16, 0x3c00},
      {"f64 just under f16 overflow", td_scalar_float(65520 - 0x1p-30), TD_F16, 0x7bff},
      {"f16 overflow", td_scalar_float(65520), TD_F16, 0x7c00},
      {"just over half the least f16", td_scalar_float(0x1p-25 + 0x1p-70), TD_F16, 0x0001},
      {"f64 past f32 to bf16", td_scalar_float(-1e300), TD_BF16, 0xff80},
      {"i64 just over a bf16 tie", td_scalar_int(-((1LL << 62) + (1LL << 54) + 1)), TD_BF16,
       0xde81},
      {"i64 just over an f32 tie", td_scalar_int((1LL << 62) + (1LL << 38) + 1), TD_F32,
       0x5e800001},
      {"2^63 saturates", td_scalar_float(0x1p63), TD_I64, INT64_MAX},
      {"negative to unsigned", td_scalar_float(-3), TD_U32, 0},
      {"NaN to an integer", td_scalar_float(NAN), TD_I32, 0},
      {"NaN to bool", td_scalar_float(NAN), TD_BOOL, 1},
      {"an imaginary number to bool", td_scalar_complex(0, 1e-300), TD_BOOL, 1},
      {"both parts round", td_scalar_complex(1 + 0x1p-30, -1e300), TD_C64, 0xff8000003f800000},
      {"256 to bool", td_scalar_int(256), TD_BOOL, 1},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_element got = td_scalar_cast(cases[i].from, cases[i].to);
    const uint64_t want[TD_ELEMENT_WORDS] = {cases[i].bits};
    if (memcmp(&got, want, sizeof got) != 0) fail_msg("%s", cases[i].name);
  }
}

static void numbers_fit_or_are_refused(void **state) {
  (void)state;
  const struct {
    td_scalar number;
    td_dtype dtype;
    bool fits;
  } cases[] = {
      {td_scalar_int(-128), TD_I8, true},         {td_scalar_int(-129), TD_I8, false},
      {td_scalar_int(128), TD_I8, false},         {td_scalar_int(-1), TD_U64, false},
      {td_scalar_int(INT64_MIN), TD_I64, true},   {td_scalar_uint(1ULL << 63), TD_I64, false},
      {td_scalar_uint(UINT64_MAX), TD_U64, true}, {td_scalar_float(0x1p63), TD_I64, false},
      {td_scalar_float(-0x1p63), TD_I64, true},   {td_scalar_float(0.5), TD_I32, false},
      {td_scalar_float(NAN), TD_I32, false},      {td_scalar_float(INFINITY), TD_U8, false},
      {td_scalar_int(2), TD_BOOL, false},         {td_scalar_float(1e300), TD_F16, true},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_element element;
    td_error err;
    if ((td_scalar_fit(cases[i].number, cases[i].dtype, &element, &err) == TD_OK) != cases[i].fits)
      fail_msg("%s in %s", td_format_scalar(cases[i].number).text, td_dtype_name(cases[i].dtype));
  }
}

static void untrusted_shapes_are_checked(void **state) {
  (void)state;
  static const struct {
    size_t rank;
    int64_t extents[TD_MAX_RANK + 1];
    const char *mentions;
  } cases[] = {
      {2, {3, -1}, "negative"},
      {2, {1LL << 31, 1LL << 30}, "overflows"},
      {3, {0, 1LL << 40, 1LL << 40}, "overflows"},
      {TD_MAX_RANK + 1, {0}, "rank 17"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    td_type type;
    td_error err;
    assert_int_equal(td_type_make(TD_F32, cases[i].extents, cases[i].rank, &type, &err),
                     TD_INVALID_ARGUMENT);
    assert_mentions(err.text, cases[i].mentions);
  }
}

static void quoted_text_is_printable_and_short(void **state) {
  (void)state;
  assert_string_equal(td_quote("a\n'\x1b\xc3").text, "'a\\x0a\\x27\\x1b\\xc3'");
  char long_name[1000];
  memset(long_name, 0xff, sizeof long_name);
  assert_mentions(td_quote_bytes(long_name, sizeof long_name).text, "\\xff...'");
  assert_string_equal(td_format_size(128 * TD_MIB).text, "128 MiB");
  assert_string_equal(td_format_size(128 * TD_MIB + 1).text, "128.0 MiB (134217729 bytes)");
}

static void context_never_overruns_a_message(void **state) {
  (void)state;
  td_error err;
  assert_int_equal(td_refuse(&err, QUEUE_FULL, "%2000d", 1), TD_RESOURCE_EXHAUSTED);
  td_error_prefix(&err, "node %d", 7);
  assert_memory_equal(err.text, "node 7:  ", 9);
  assert_int_equal(strlen(err.text), sizeof err.text - 1);
  assert_string_equal(td_reason_name(err.reason), "QUEUE_FULL");
}

static void an_arena_stops_at_its_limit(void **state) {
  (void)state;
  char first[100];
  td_arena arena;
  td_arena_init(&arena, first + 1, sizeof first - 1, 10000);
  assert_null(td_arena_alloc(&arena, SIZE_MAX / 2, 4));
  size_t given = 0;
  for (char *item; (item = td_arena_alloc(&arena, 1, 32)); given += 32) {
    assert_int_equal((uintptr_t)item % 16 + (uintptr_t)item[31], 0);
    memset(item, 1, 32);
  }
  assert_in_range(given, 9900, 10000 + sizeof first);
  td_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(casts_round_once),
      cmocka_unit_test(numbers_fit_or_are_refused),
      cmocka_unit_test(untrusted_shapes_are_checked),
      cmocka_unit_test(quoted_text_is_printable_and_short),
      cmocka_unit_test(context_never_overruns_a_message),
      cmocka_unit_test(an_arena_stops_at_its_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
