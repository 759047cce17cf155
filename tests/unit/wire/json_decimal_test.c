#include <math.h>
#include <stdio.h>

#include "kernels/base/scalar.h"
#include "proto/json/decimal.h"
#include "tests/harness/check.h"

#define REFUSED UINT64_C(0xbad)

static uint64_t read_bits(const char *text, td_dtype dtype) {
  td_decimal number;
  uint64_t bits = 0;
  bool whole = td_decimal_scan(text, text + strlen(text), &number) && !text[number.length];
  return whole && td_decimal_store(&number, dtype, &bits) ? bits : REFUSED;
}

static td_scalar_text print(td_dtype dtype, uint64_t bits) {
  td_scalar_text out;
  *td_decimal_print(dtype, &bits, out.text) = '\0';
  return out;
}

static void reads_exactly(void **state) {
  (void)state;
  static const struct {
    const char *text;
    td_dtype dtype;
    uint64_t want;
  } cases[] = {
      {"18446744073709551615", TD_U64, UINT64_MAX},
      {"18446744073709551616", TD_U64, REFUSED},
      {"184467440737095516150e-1", TD_U64, UINT64_MAX},
      {"-9223372036854775808", TD_I64, UINT64_C(1) << 63},
      {"9223372036854775808", TD_I64, REFUSED},
      {"9007199254740993.000000000000000", TD_I64, 9007199254740993},
      {"1.00000000000000000000000001", TD_I64, REFUSED},
      {"1.5", TD_I32, REFUSED},
      {"1.2E+2", TD_I8, 120},
      {"-128", TD_I8, 0x80},
      {"-129", TD_I8, REFUSED},
      {"-0", TD_U8, 0},
      {"-1", TD_U8, REFUSED},
      {"0e99999999999999999999", TD_U8, 0},
      {"1e99999999999999999999", TD_U64, REFUSED},
      {"2", TD_BOOL, REFUSED},
      {"NaN", TD_I32, REFUSED},
      {"NaN", TD_F32, 0x7fc00000},
      {"-Infinity", TD_F16, 0xfc00},
      {"-0", TD_F32, 0x80000000},
      {"1e39", TD_F32, 0x7f800000},
      {"-1e-400", TD_F64, UINT64_C(1) << 63},
      {"2.4703282292062328e-324", TD_F64, 1},
      {"2.4703282292062327e-324", TD_F64, 0},
      /* Halfway between two values, and just past that, where rounding twice goes wrong. */
      {"1.000000059604644775390625", TD_F32, 0x3f800000},
      {"1.000000059604644775390625000000001", TD_F32, 0x3f800001},
      {"-1.00048828125000000000001", TD_F16, 0xbc01},
      {"7.038531e-26", TD_F32, 0x15ae43fd},
      {"", TD_F32, REFUSED},
      {"-", TD_F32, REFUSED},
      {"01", TD_F32, REFUSED},
      {"1.", TD_F32, REFUSED},
      {".5", TD_F32, REFUSED},
      {"1e+", TD_F32, REFUSED},
      {"Inf", TD_F32, REFUSED},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    uint64_t got = read_bits(cases[i].text, cases[i].dtype);
    if (got != cases[i].want) fail_msg("'%s' gave %llx", cases[i].text, (unsigned long long)got);
  }
}

static void prints_as_python_would(void **state) {
  (void)state;
  static const char *const cases[TD_DTYPE_COUNT][10] = {
      [TD_I64] = {"0", "-9223372036854775808", "9223372036854775807"},
      [TD_U64] = {"18446744073709551615", "10000000000000000000"},
      [TD_F32] = {"0.1", "-0.0", "100.0", "0.0001", "1e-5", "1e-45", "3.4028235e38", "NaN"},
      [TD_F64] = {"5e-324", "1e23", "1.7976931348623157e308", "0.30000000000000004", "-Infinity",
                  "1000000000000000.0", "1e16"},
  };
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
    for (const char *const *text = cases[dtype]; *text; text++)
      assert_string_equal(print(dtype, read_bits(*text, dtype)).text, *text);
  /* A reader that goes by way of a double would misread 7.038531e-26. */
  assert_string_equal(print(TD_F32, 0x15ae43fd).text, "7.0385307e-26");
}

static int significant_digits(const char *text) {
  int count = 0, zeros = 0;
  for (text += strspn(text, "-0."); *text && *text != 'e'; text++) {
    count += *text != '.';
    if (*text != '.') zeros = *text == '0' ? zeros + 1 : 0;
  }
  return count - zeros;
}

static bool libc_reads(const char *text, td_dtype dtype, uint64_t bits) {
  return !memcmp(td_scalar_cast(td_scalar_float(strtod(text, NULL)), dtype).bytes, &bits, 8);
}

static void check_round_trip(td_dtype dtype, uint64_t bits) {
  double x = td_scalar_read(dtype, &bits).f;
  if (!isfinite(x)) return;
  td_scalar_text ours = print(dtype, bits), other;
  if (read_bits(ours.text, dtype) != bits || !libc_reads(ours.text, dtype, bits))
    fail_msg("%s %a does not come back from %s", td_dtype_name(dtype), x, ours.text);
  int digits = significant_digits(ours.text);
  snprintf(other.text, sizeof other.text, "%.*e", TD_MAX(digits - 2, 0), x);
  if (digits > 1 && libc_reads(other.text, dtype, bits) && read_bits(other.text, dtype) == bits)
    fail_msg("%s is shorter than %s", other.text, ours.text);
}

static void floats_come_back_from_the_fewest_digits(void **state) {
  (void)state;
  uint64_t random = 1;
  for (uint64_t i = 0; i <= UINT16_MAX; i++) {
    random = random * 6364136223846793005 + 1442695040888963407;
    check_round_trip(TD_F16, i);
    check_round_trip(TD_BF16, i);
    check_round_trip(TD_F32, random >> 32);
    check_round_trip(TD_F64, random);
    if (i < 2048) check_round_trip(TD_F64, i << 52);
    if (i < 256) check_round_trip(TD_F32, i << 23);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_exactly),
      cmocka_unit_test(prints_as_python_would),
      cmocka_unit_test(floats_come_back_from_the_fewest_digits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
