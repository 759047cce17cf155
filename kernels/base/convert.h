/* Casts of single elements whose dtypes are known only at run time. For loops that need no speed.
 * Pointers need no alignment. */
#ifndef TD_BASE_CONVERT_H
#define TD_BASE_CONVERT_H

#include "kernels/base/dtype.h"

/* What td_widen_NAME() in numeric.h gives for dtype: i64, u64, f32, f64 or c128. */
td_dtype td_wide_dtype(td_dtype dtype);

/* Converts as the cast op does. Where that refuses a complex number, this takes the real part. */
void td_convert(td_dtype to, void *out, td_dtype from, const void *element);

/* Whether every value of from is a value of to. */
bool td_converts_losslessly(td_dtype to, td_dtype from);

#endif
