#include "kernels/base/convert.h"

#include "kernels/base/convert_inline.h"

td_dtype td_wide_dtype(td_dtype dtype) {
  if (td_is_complex(dtype)) return TD_C128;
  if (td_is_float(dtype)) return td_working_dtype(dtype);
  return dtype == TD_U64 ? TD_U64 : TD_I64;
}

void td_convert(td_dtype to, void *out, td_dtype from, const void *element) {
  td_convert_inline(to, out, from, element);
}

bool td_converts_losslessly(td_dtype to, td_dtype from) {
  if (to == from || from == TD_BOOL) return true;
  if (td_is_complex(to)) return td_converts_losslessly(td_part_dtype(to), td_part_dtype(from));
  if (td_is_complex(from)) return false;
  if (td_is_float(from)) return td_is_float(to) && td_dtype_size(to) > td_dtype_size(from);
  if (td_dtype_kind(from) == TD_KIND_SIGNED && td_dtype_kind(to) == TD_KIND_UNSIGNED) return false;
  return td_dtypes[to].digits >= td_dtypes[from].digits;
}
