/* Which dtype several operands meet in. docs/semantics.md has the table. */
#ifndef TD_OPS_PROMOTE_H
#define TD_OPS_PROMOTE_H

#include "kernels/base/dtype.h"

/* The dtype of a result that must be a float: f32 from bool and 8 or 16 bits, f64 from wider. A
 * complex dtype stays as it is. */
td_dtype td_float_for(td_dtype dtype);

/* The narrowest complex dtype whose parts hold that float. */
td_dtype td_complex_for(td_dtype dtype);

/* Promotes typed operands with each other, and then with weak scalars. Bit k of weak_kinds says
 * that one of td_kind k is among those. The order of the operands never matters. */
TD_MUST_USE td_status td_promote(const td_dtype *dtypes, size_t count, unsigned weak_kinds,
                                 td_dtype *out_dtype, td_error *err);

#endif
