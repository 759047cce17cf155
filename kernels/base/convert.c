#include "kernels/base/convert.h"

#include "kernels/base/numeric.h"

/* Keeps the dtype called bool from expanding on its way through nested macros. */
#undef bool

td_dtype td_wide_dtype(td_dtype dtype) {
  if (td_is_float(dtype)) return td_working_dtype(dtype);
  return dtype == TD_U64 ? TD_U64 : TD_I64;
}

typedef union {
  int64_t i64;
  uint64_t u64;
  float f32;
  double f64;
} wide_value;

static wide_value widen(td_dtype from, const void *element) {
  wide_value wide = {0};
  switch (from) {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits) \
  case TD_##ID: {                                                     \
    T stored;                                                         \
    memcpy(&stored, element, sizeof stored);                          \
    __auto_type value = td_widen_##name(stored);                      \
    memcpy(&wide, &value, sizeof value);                              \
    break;                                                            \
  }
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    case TD_DTYPE_COUNT: break;
  }
  return wide;
}

void td_convert(td_dtype to, void *out, td_dtype from, const void *element) {
  wide_value wide = widen(from, element);
  td_dtype via = td_wide_dtype(from);
  switch (to) {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits) \
  case TD_##ID: {                                                     \
    T value = via == TD_I64   ? TD_NARROW(name, wide.i64)             \
              : via == TD_U64 ? TD_NARROW(name, wide.u64)             \
              : via == TD_F32 ? TD_NARROW(name, wide.f32)             \
                              : TD_NARROW(name, wide.f64);            \
    memcpy(out, &value, sizeof value);                                \
    break;                                                            \
  }
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    case TD_DTYPE_COUNT: break;
  }
}

_Bool td_converts_losslessly(td_dtype to, td_dtype from) {
  if (to == from || from == TD_BOOL) return true;
  if (td_is_float(from)) return td_is_float(to) && td_dtype_size(to) > td_dtype_size(from);
  if (td_dtype_kind(from) == TD_KIND_SIGNED && td_dtype_kind(to) == TD_KIND_UNSIGNED) return false;
  return td_dtypes[to].digits >= td_dtypes[from].digits;
}
