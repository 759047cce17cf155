#include "kernels/ops/promote.h"

td_dtype td_float_for(td_dtype dtype) {
  if (td_is_floating(dtype)) return dtype;
  return td_dtype_size(dtype) <= 2 ? TD_F32 : TD_F64;
}

/* The narrowest dtype of a kind with at least these digits, or TD_DTYPE_COUNT. */
static td_dtype narrowest(td_kind kind, int digits) {
  int i = 0;
  while (i < TD_DTYPE_COUNT && (td_dtypes[i].kind != kind || td_dtypes[i].digits < digits)) i++;
  return (td_dtype)i;
}

td_dtype td_complex_for(td_dtype dtype) {
  return narrowest(TD_KIND_COMPLEX, td_dtypes[td_float_for(dtype)].digits);
}

static td_dtype wider(td_dtype a, td_dtype b) {
  if (a == TD_DTYPE_COUNT || a == b) return b;
  /* f16 and bf16: neither holds the other. */
  if (td_dtype_size(a) == td_dtype_size(b)) return TD_F32;
  return td_dtype_size(a) > td_dtype_size(b) ? a : b;
}

td_status td_promote(const td_dtype *dtypes, size_t count, unsigned weak_kinds, td_dtype *out_dtype,
                     td_error *err) {
  const td_dtype none = TD_DTYPE_COUNT;
  td_dtype widest[TD_KIND_COUNT];
  for (int kind = 0; kind < TD_KIND_COUNT; kind++) widest[kind] = none;
  for (size_t i = 0; i < count; i++) {
    td_kind kind = td_dtype_kind(dtypes[i]);
    widest[kind] = wider(widest[kind], dtypes[i]);
  }

  td_dtype sign = widest[TD_KIND_SIGNED], no_sign = widest[TD_KIND_UNSIGNED], dtype;
  if (widest[TD_KIND_COMPLEX] != none) {
    dtype = widest[TD_KIND_COMPLEX];
    if (widest[TD_KIND_FLOAT] != none) dtype = wider(dtype, td_complex_for(widest[TD_KIND_FLOAT]));
  } else if (widest[TD_KIND_FLOAT] != none) {
    dtype = widest[TD_KIND_FLOAT];
  } else if (sign != none && no_sign != none) {
    dtype = narrowest(TD_KIND_SIGNED, TD_MAX(td_dtypes[sign].digits, td_dtypes[no_sign].digits));
    if (dtype == none)
      return td_fail(err, TD_INVALID_ARGUMENT, "no dtype holds both %s and %s; cast one of them",
                     td_dtype_name(no_sign), td_dtype_name(sign));
  } else if (sign != none || no_sign != none) {
    dtype = sign != none ? sign : no_sign;
  } else {
    dtype = count ? TD_BOOL : TD_I64;
  }

  if (weak_kinds & 1u << TD_KIND_COMPLEX)
    dtype = td_complex_for(dtype);
  else if (weak_kinds & 1u << TD_KIND_FLOAT)
    dtype = td_float_for(dtype);
  else if (dtype == TD_BOOL && weak_kinds & ~(1u << TD_KIND_BOOL))
    dtype = TD_I64;
  *out_dtype = dtype;
  return TD_OK;
}
