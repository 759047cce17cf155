#include "kernels/base/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/base/convert.h"
#include "kernels/base/numeric.h"

static const td_dtype holder[TD_KIND_COUNT] = {
    [TD_KIND_BOOL] = TD_I64,
    [TD_KIND_SIGNED] = TD_I64,
    [TD_KIND_UNSIGNED] = TD_U64,
    [TD_KIND_FLOAT] = TD_F64,
};

td_scalar td_scalar_read(td_dtype dtype, const void *element) {
  if (td_is_complex(dtype)) {
    td_c128 z;
    td_convert(TD_C128, &z, dtype, element);
    return td_scalar_complex(z.re, z.im);
  }
  td_scalar scalar = {.kind = td_dtype_kind(dtype)};
  td_convert(holder[scalar.kind], &scalar.u, dtype, element);
  return scalar;
}

td_element td_scalar_cast(td_scalar scalar, td_dtype dtype) {
  td_element element = {{0}};
  if (scalar.kind == TD_KIND_COMPLEX)
    td_convert(dtype, element.bytes, TD_C128, &(td_c128){scalar.f, scalar.imag});
  else
    td_convert(dtype, element.bytes, holder[scalar.kind], &scalar.u);
  return element;
}

/* scalar is a whole number, and dtype is bool or an integer. */
static bool in_range(td_scalar scalar, td_dtype dtype) {
  int digits = td_dtypes[dtype].digits;
  bool has_sign = td_dtype_kind(dtype) == TD_KIND_SIGNED;
  if (scalar.kind == TD_KIND_FLOAT)
    return scalar.f < ldexp(1, digits) && scalar.f >= (has_sign ? -ldexp(1, digits) : 0);
  uint64_t largest = UINT64_MAX >> (64 - digits);
  if (scalar.kind != TD_KIND_UNSIGNED && scalar.i < 0) return has_sign && ~scalar.u <= largest;
  return scalar.u <= largest;
}

td_status td_scalar_fit(td_scalar scalar, td_dtype dtype, td_element *out_element, td_error *err) {
  if (scalar.kind == TD_KIND_COMPLEX && !td_is_complex(dtype))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is complex, and %s is real",
                   td_format_scalar(scalar).text, td_dtype_name(dtype));
  if (!td_is_floating(dtype)) {
    if (scalar.kind == TD_KIND_FLOAT && scalar.f != floor(scalar.f))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is not a whole number, as %s needs",
                     td_format_scalar(scalar).text, td_dtype_name(dtype));
    if (!in_range(scalar, dtype))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is out of range for %s",
                     td_format_scalar(scalar).text, td_dtype_name(dtype));
  }
  *out_element = td_scalar_cast(scalar, dtype);
  return TD_OK;
}

td_scalar_text td_format_scalar(td_scalar scalar) {
  td_scalar_text out;
  if (scalar.kind == TD_KIND_BOOL) {
    snprintf(out.text, sizeof out.text, "%s", scalar.i ? "true" : "false");
  } else if (scalar.kind == TD_KIND_SIGNED) {
    snprintf(out.text, sizeof out.text, "%" PRId64, scalar.i);
  } else if (scalar.kind == TD_KIND_UNSIGNED) {
    snprintf(out.text, sizeof out.text, "%" PRIu64, scalar.u);
  } else if (scalar.kind == TD_KIND_COMPLEX) {
    snprintf(out.text, sizeof out.text, "%.26s%c%.26sj",
             td_format_scalar(td_scalar_float(scalar.f)).text, signbit(scalar.imag) ? '-' : '+',
             td_format_scalar(td_scalar_float(fabs(scalar.imag))).text);
  } else {
    for (int digits = 15; digits <= 17; digits++) {
      snprintf(out.text, sizeof out.text, "%.*g", digits, scalar.f);
      if (strtod(out.text, NULL) == scalar.f) break;
    }
  }
  return out;
}
