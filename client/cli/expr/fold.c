/* Python's arithmetic on numbers, as far as 64 bits hold the integers. */
#include <math.h>
#include <string.h>

#include "client/cli/expr/parser.h"
#include "kernels/ops/complex_functions.h"

__extension__ typedef __int128 wide;

static wide as_integer(td_scalar x) { return x.kind == TD_KIND_UNSIGNED ? (wide)x.u : (wide)x.i; }

/* A long double holds every 64-bit integer and every double. */
static long double exactly(td_scalar x) {
  return x.kind == TD_KIND_FLOAT ? (long double)x.f : (long double)as_integer(x);
}

static bool is(const char *symbol, const char *other) { return !strcmp(symbol, other); }

static bool compare(const char *symbol, long double a, long double b) {
  if (*symbol == '!') return a != b;
  if (a == b) return symbol[1] == '=';
  return *symbol == '<' ? a < b : *symbol == '>' && a > b;
}

/* These two return false if the result overflows. */
static bool integer_power(wide base, wide exponent, wide *out) {
  for (*out = 1; exponent; exponent /= 2)
    if ((exponent % 2 && __builtin_mul_overflow(*out, base, out)) ||
        (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
      return false;
  return true;
}

static bool integer_result(const char *symbol, wide a, wide b, wide *out) {
  if (is(symbol, "**")) return integer_power(a, b, out);
  if (is(symbol, "*")) return !__builtin_mul_overflow(a, b, out);
  if (is(symbol, "+") || is(symbol, "-")) {
    *out = is(symbol, "+") ? a + b : a - b;
    return true;
  }
  wide floor = a / b - (a % b != 0 && (a < 0) != (b < 0));
  *out = is(symbol, "//") ? floor : a - floor * b;
  return true;
}

static double float_result(const char *symbol, double a, double b) {
  if (is(symbol, "+")) return a + b;
  if (is(symbol, "-")) return a - b;
  if (is(symbol, "*")) return a * b;
  if (is(symbol, "/")) return a / b;
  if (is(symbol, "**")) return pow(a, b);
  double rest = fmod(a, b);
  bool wraps = rest != 0 && (rest < 0) != (b < 0);
  if (is(symbol, "%")) return wraps ? rest + b : rest != 0 ? rest : copysign(0, b);
  /* The quotient is whole but for rounding. */
  double quotient = (a - rest) / b - wraps, whole = floor(quotient);
  return quotient != 0 ? whole + (quotient - whole > 0.5) : copysign(0, a / b);
}

static td_c128 as_complex(td_scalar x) {
  return td_make_c128(x.kind == TD_KIND_COMPLEX ? x.f : (double)exactly(x), x.imag);
}

static td_status fold_complex(const char *symbol, td_scalar a, td_scalar b, td_scalar *out_number,
                              td_error *err) {
  td_c128 x = as_complex(a), y = as_complex(b), z;
  if (is(symbol, "==") || is(symbol, "!=")) {
    *out_number = td_scalar_bool((x.re == y.re && x.im == y.im) == is(symbol, "=="));
    return TD_OK;
  }
  if (is(symbol, "/") && y.re == 0 && y.im == 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "division by zero");
  if (is(symbol, "+"))
    z = td_add_c128(x, y);
  else if (is(symbol, "-"))
    z = td_sub_c128(x, y);
  else if (is(symbol, "*")) /* A sign in front comes as a real factor, and turns zeros too. */
    z = a.kind == TD_KIND_COMPLEX ? td_mul_c128(x, y) : td_scaled(y, x.re);
  else if (is(symbol, "/"))
    z = td_div_c128(x, y);
  else if (is(symbol, "**"))
    z = td_pow_c128(x, y);
  else
    return td_fail(err, TD_INVALID_ARGUMENT, "complex numbers have no %s", symbol);
  *out_number = td_scalar_complex(z.re, z.im);
  return TD_OK;
}

td_status td_fold(const char *symbol, td_scalar a, td_scalar b, td_scalar *out_number,
                  td_error *err) {
  if (a.kind == TD_KIND_COMPLEX || b.kind == TD_KIND_COMPLEX)
    return fold_complex(symbol, a, b, out_number, err);
  if (strchr("<>=!", *symbol)) {
    *out_number = td_scalar_bool(compare(symbol, exactly(a), exactly(b)));
    return TD_OK;
  }
  double x = (double)exactly(a), y = (double)exactly(b);
  bool power = is(symbol, "**"), finite = isfinite(x) && isfinite(y);
  if (power ? finite && x == 0 && y < 0 : strchr("/%", *symbol) && y == 0)
    return td_fail(err, TD_INVALID_ARGUMENT, "division by zero");

  if (a.kind == TD_KIND_FLOAT || b.kind == TD_KIND_FLOAT || is(symbol, "/") || (power && y < 0)) {
    *out_number = td_scalar_float(float_result(symbol, x, y));
    if (!power || !finite || isfinite(out_number->f)) return TD_OK;
    return td_fail(err, TD_INVALID_ARGUMENT, "the power is %s",
                   isnan(out_number->f) ? "not a real number" : "too large for a float");
  }
  wide result;
  if (!integer_result(symbol, as_integer(a), as_integer(b), &result) || result < INT64_MIN ||
      result > UINT64_MAX)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the result does not fit in 64 bits; for a float, add a point to a number");
  *out_number =
      result > INT64_MAX ? td_scalar_uint((uint64_t)result) : td_scalar_int((int64_t)result);
  return TD_OK;
}
