/* Both directions scale by a power of ten in long double, which is off by less than SLACK. Only the
 * rare number for which that could matter goes to strtod. */
#include "proto/json/decimal.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/convert_inline.h"
#include "kernels/base/scalar.h"

_Static_assert(LDBL_MANT_DIG >= 64, "a long double holds any 64-bit integer");
#define SLACK 0x1p-62L
#define DOUBLE_SLACK 0x1p-50 /* The same after rounding to a double, and with digits cut. */

enum { MOST_POWER = 345 };

static long double powers[2 * MOST_POWER + 1];
static pthread_once_t powers_once = PTHREAD_ONCE_INIT;

static void fill_powers(void) {
  for (int i = -MOST_POWER; i <= MOST_POWER; i++) {
    char text[16];
    snprintf(text, sizeof text, "1e%d", i);
    powers[MOST_POWER + i] = strtold(text, NULL);
  }
}

static long double power_of_ten(int64_t exponent) {
  pthread_once(&powers_once, fill_powers);
  return powers[MOST_POWER + exponent];
}

static bool is_digit(const char *at, const char *end) {
  return at < end && (unsigned char)(*at - '0') < 10;
}

/* Digits that no longer fit raise the exponent, and set full. */
static inline const char *scan_digits(const char *at, const char *end, td_decimal *n, bool *full) {
  uint64_t digits = n->digits;
  for (; is_digit(at, end) && digits < UINT64_MAX / 10; at++)
    digits = digits * 10 + (unsigned)(*at - '0');
  for (; is_digit(at, end); at++) {
    unsigned digit = (unsigned)(*at - '0');
    *full |= digits > (UINT64_MAX - digit) / 10;
    if (!*full) digits = digits * 10 + digit;
    n->exponent += *full;
    n->cut |= *full && digit;
  }
  n->digits = digits;
  return at;
}

/* These two return the end, or NULL. */

static const char *scan_finite(const char *at, const char *end, td_decimal *n) {
  bool full = false;
  if (*at == '0' && is_digit(at + 1, end)) return NULL;
  at = scan_digits(at, end, n, &full);
  if (at < end && *at == '.') {
    const char *fraction = ++at;
    if (!is_digit(at, end)) return NULL;
    at = scan_digits(at, end, n, &full);
    n->exponent -= at - fraction;
  }
  if (at == end || (*at != 'e' && *at != 'E')) return at;
  bool negative = ++at < end && *at == '-';
  at += negative || (at < end && *at == '+');
  if (!is_digit(at, end)) return NULL;
  int64_t exponent = 0;
  for (; is_digit(at, end); at++) exponent = TD_MIN(exponent * 10 + *at - '0', INT32_MAX);
  n->exponent += negative ? -exponent : exponent;
  return at;
}

static const char *scan_word(const char *at, const char *end, td_decimal *n) {
  n->kind = at < end && *at == 'N' ? TD_DECIMAL_NAN : TD_DECIMAL_INFINITE;
  const char *word = n->kind == TD_DECIMAL_NAN ? "NaN" : "Infinity";
  size_t length = strlen(word);
  return (size_t)(end - at) >= length && !memcmp(at, word, length) ? at + length : NULL;
}

bool td_decimal_scan(const char *text, const char *end, td_decimal *out_number) {
  td_decimal n = {text, .negative = text < end && *text == '-'};
  const char *at = text + n.negative;
  at = is_digit(at, end) ? scan_finite(at, end, &n) : scan_word(at, end, &n);
  if (!at || at - text > TD_DECIMAL_MAX_READ) return false;
  n.length = (size_t)(at - text);
  *out_number = n;
  return true;
}

static void put_bits(uint64_t bits, td_dtype dtype, void *out) {
  switch (td_dtype_size(dtype)) {
    case 1: memcpy(out, &bits, 1); break;
    case 2: memcpy(out, &bits, 2); break;
    case 4: memcpy(out, &bits, 4); break;
    default: memcpy(out, &bits, 8);
  }
}

static bool store_integer(const td_decimal *n, td_dtype dtype, void *out) {
  if (n->kind != TD_DECIMAL_FINITE || n->cut) return false;
  uint64_t size = n->digits, largest = UINT64_MAX >> (64 - td_dtypes[dtype].digits);
  for (int64_t e = n->exponent; size && e < 0; e++, size /= 10)
    if (size % 10) return false;
  for (int64_t e = n->exponent; size && e > 0; e--)
    if (__builtin_mul_overflow(size, 10, &size)) return false;
  if (n->negative) largest = td_dtype_kind(dtype) == TD_KIND_SIGNED ? largest + 1 : 0;
  put_bits(n->negative ? -size : size, dtype, out);
  return size <= largest;
}

static inline uint64_t bits_of(td_dtype dtype, double x) {
  if (dtype == TD_F16) return td_f16_from_f64(x);
  if (dtype == TD_BF16) return td_bf16_from_f64(x);
  uint64_t wide;
  uint32_t narrow;
  memcpy(&wide, &x, sizeof wide);
  memcpy(&narrow, &(float){(float)x}, sizeof narrow);
  return dtype == TD_F32 ? narrow : wide;
}

static inline double value_of(td_dtype dtype, uint64_t bits) {
  double x;
  td_convert_inline(TD_F64, &x, dtype, (uint64_t[TD_ELEMENT_WORDS]){bits});
  return x;
}

static double read_rounding(const char *text, int mode) {
  fesetround(mode);
  volatile double x = strtod(text, NULL);
  fesetround(FE_TONEAREST);
  return x;
}

/* Of the two doubles around a number, the odd one rounds to a narrower type as the number does. */
static uint64_t round_slowly(const td_decimal *n, td_dtype dtype) {
  char text[TD_DECIMAL_MAX_READ + 1];
  *(char *)mempcpy(text, n->text, n->length) = '\0';
  if (dtype == TD_F64) return bits_of(dtype, strtod(text, NULL));
  double below = read_rounding(text, FE_DOWNWARD), above = read_rounding(text, FE_UPWARD);
  return bits_of(dtype, bits_of(TD_F64, below) & 1 ? below : above);
}

static uint64_t round_to(const td_decimal *n, td_dtype dtype) {
  if (n->kind == TD_DECIMAL_NAN) return bits_of(dtype, NAN);
  if (n->kind == TD_DECIMAL_INFINITE) return bits_of(dtype, n->negative ? -INFINITY : INFINITY);
  if (llabs(n->exponent) > MOST_POWER || (n->cut && dtype == TD_F64)) return round_slowly(n, dtype);
  long double x = n->digits * power_of_ten(n->exponent);
  double low, high;
  if (dtype == TD_F64) {
    low = (double)(x * (1 - SLACK)), high = (double)(x * (1 + SLACK));
  } else {
    low = (double)x * (1 - DOUBLE_SLACK), high = (double)x * (1 + DOUBLE_SLACK);
  }
  uint64_t bits = bits_of(dtype, low),
           sign = (uint64_t)n->negative << (8 * td_dtype_size(dtype) - 1);
  return bits == bits_of(dtype, high) ? bits | sign : round_slowly(n, dtype);
}

bool td_decimal_store(const td_decimal *number, td_dtype dtype, void *out_element) {
  if (!td_is_float(dtype)) return store_integer(number, dtype, out_element);
  put_bits(round_to(number, dtype), dtype, out_element);
  return true;
}

static char *put(char *out, const char *text) { return mempcpy(out, text, strlen(text)); }

static int count_digits(uint64_t x) {
  int count = 1;
  for (uint64_t bound = 10; count < 20 && x >= bound; bound *= 10) count++;
  return count;
}

/* Writes the last count digits, and returns the number that the others make. */
static uint64_t put_digits(char *out, uint64_t x, int count) {
  for (; count--; x /= 10) out[count] = (char)('0' + x % 10);
  return x;
}

static char *print_whole(char *out, uint64_t x) {
  int count = count_digits(x);
  put_digits(out, x, count);
  return out + count;
}

/* In Python's layout, where a float never looks like an integer. */
static char *lay_out(char *out, uint64_t digits, int exponent) {
  int count = count_digits(digits), point = count + exponent;
  bool scientific = point < -3 || point > 16;
  int decimals = scientific ? count - 1 : -exponent;
  for (; !scientific && decimals < 1; decimals++) digits *= 10;
  int whole = scientific ? 1 : TD_MAX(point, 1);
  put_digits(out, put_digits(out + whole + 1, digits, decimals), whole);
  out[whole] = '.';
  out += whole + (decimals > 0) + decimals;
  if (!scientific) return out;
  return print_whole(put(out, point > 0 ? "e" : "e-"), (uint64_t)abs(point - 1));
}

/* Of the numbers from low to high that end in the most zeros, prints the nearest to twice / 2. */
static char *print_roundest(char *out, uint64_t low, uint64_t twice, uint64_t high, int exponent,
                            uint64_t *out_chosen) {
  uint64_t unit = 1;
  for (; (low + 9) / 10 <= high / 10; low = (low + 9) / 10, high /= 10, twice /= 10, exponent++)
    unit *= 10;
  uint64_t digits = TD_MIN(TD_MAX((twice + 1) / 2, low), high);
  *out_chosen = digits * unit;
  return lay_out(out, digits, exponent);
}

static bool reads_back(const char *text, const char *end, td_dtype dtype, double x) {
  td_decimal n;
  return td_decimal_scan(text, end, &n) && round_to(&n, dtype) == bits_of(dtype, x) &&
         bits_of(dtype, value_of(TD_F64, round_to(&n, TD_F64))) == bits_of(dtype, x);
}

/* Rounds down. A cast of a long double would change the processor's rounding mode twice. */
static inline uint64_t floor_of(long double x) {
  int64_t nearest = __builtin_llrintl(x);
  return (uint64_t)(nearest - (nearest > x));
}

/* x is positive and finite. Whatever lies between the points halfway to its neighbours means x. */
static char *print_float(char *out, td_dtype dtype, double x) {
  uint64_t bits = bits_of(dtype, x), chosen;
  double below = x - value_of(dtype, bits - 1), above = value_of(dtype, bits + 1) - x;
  if (isinf(above)) above = below;
  int exponent = (ilogb(x) * 78913 >> 18) - (dtype == TD_F64 ? 17 : 9); /* By log10(2). */
  long double scale = power_of_ten(-exponent), middle = x * scale;
  long double slack = middle * (dtype == TD_F64 ? SLACK : DOUBLE_SLACK);
  long double low = (x - below / 2.0L) * scale, high = (x + above / 2.0L) * scale;
  uint64_t twice = floor_of(2 * middle);
  char *end = print_roundest(out, floor_of(low - slack) + 1, twice, floor_of(high + slack),
                             exponent, &chosen);
  if ((chosen > low + slack && chosen < high - slack) || reads_back(out, end, dtype, x)) return end;
  bool too_low = chosen < middle;
  return print_roundest(out, too_low ? chosen + 1 : floor_of(low + slack) + 1, twice,
                        too_low ? floor_of(high - slack) : chosen - 1, exponent, &chosen);
}

char *td_decimal_print(td_dtype dtype, const void *element, char *out) {
  td_wide wide = td_widen(dtype, element);
  if (dtype == TD_BOOL) return put(out, wide.i64 ? "true" : "false");
  if (dtype == TD_U64) return print_whole(out, wide.u64);
  if (!td_is_float(dtype)) {
    if (wide.i64 < 0) *out++ = '-';
    return print_whole(out, wide.i64 < 0 ? -(uint64_t)wide.i64 : (uint64_t)wide.i64);
  }
  double x = dtype == TD_F64 ? wide.f64 : wide.f32;
  if (isnan(x)) return put(out, "NaN");
  *out = '-';
  out += signbit(x) != 0;
  if (x == 0) return put(out, "0.0");
  return isinf(x) ? put(out, "Infinity") : print_float(out, dtype, fabs(x));
}
