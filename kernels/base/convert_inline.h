/* The body of td_convert(). With constant dtypes it folds to the bare cast, so the CPU's vector
 * loops are made from it too. */
#ifndef TD_BASE_CONVERT_INLINE_H
#define TD_BASE_CONVERT_INLINE_H

#include "kernels/base/dtype.h"
#include "kernels/base/numeric.h"

typedef struct {
  td_dtype dtype; /* Says which member is set. */
  int64_t i64;
  uint64_t u64;
  float f32;
  double f64;
  td_c128 c128;
} td_wide;

TD_INLINE td_wide td_wide_i64(int64_t x) { return (td_wide){TD_I64, .i64 = x}; }
TD_INLINE td_wide td_wide_u64(uint64_t x) { return (td_wide){TD_U64, .u64 = x}; }
TD_INLINE td_wide td_wide_f32(float x) { return (td_wide){TD_F32, .f32 = x}; }
TD_INLINE td_wide td_wide_f64(double x) { return (td_wide){TD_F64, .f64 = x}; }
TD_INLINE td_wide td_wide_c128(td_c128 x) { return (td_wide){TD_C128, .c128 = x}; }

/* clang-format off */
#define TD_WIDE(x) \
  _Generic((x), int64_t: td_wide_i64, uint64_t: td_wide_u64, float: td_wide_f32, \
           double: td_wide_f64, td_c128: td_wide_c128)(x)
/* clang-format on */

TD_INLINE td_wide td_widen(td_dtype from, const void *element) {
  switch (from) {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits) \
  case TD_##ID: {                                                     \
    T stored;                                                         \
    memcpy(&stored, element, sizeof stored);                          \
    return TD_WIDE(td_widen_##name(stored));                          \
  }
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    default: __builtin_unreachable();
  }
}

TD_INLINE void td_convert_inline(td_dtype to, void *out, td_dtype from, const void *element) {
  td_wide wide = td_widen(from, element);
  /* Vector units convert 32-bit integers and not 64-bit ones. f32 holds these exactly. */
  bool narrow =
      from == TD_BOOL || from == TD_I8 || from == TD_U8 || from == TD_I16 || from == TD_U16;
  if (narrow && (to == TD_F16 || to == TD_BF16 || to == TD_F32 || to == TD_F64))
    wide = td_wide_f32((float)(int32_t)wide.i64);
  switch (to) {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits)    \
  case TD_##ID: {                                                        \
    T value = wide.dtype == TD_I64   ? td_##name##_from_i64(wide.i64)    \
              : wide.dtype == TD_U64 ? td_##name##_from_u64(wide.u64)    \
              : wide.dtype == TD_F32 ? td_##name##_from_f32(wide.f32)    \
              : wide.dtype == TD_F64 ? td_##name##_from_f64(wide.f64)    \
                                     : td_##name##_from_c128(wide.c128); \
    memcpy(out, &value, sizeof value);                                   \
    break;                                                               \
  }
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    default: __builtin_unreachable();
  }
}

#endif
