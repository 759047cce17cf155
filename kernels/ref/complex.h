/* Complex numbers in the reference backend, and in the judge. Private to kernels/ref. */
#ifndef TD_REF_COMPLEX_H
#define TD_REF_COMPLEX_H

#include "kernels/ref/routines.h"

typedef long double _Complex td_ref_complex;

/* The value of an element of any dtype, and the nearest element of a complex one. */
td_ref_complex td_ref_read_complex(td_dtype dtype, const void *element);
td_element td_ref_round_complex(td_dtype dtype, td_ref_complex value);

/* As td_ref_apply(). Math rows come from the C library, so they are a second opinion. */
td_element td_ref_apply_complex(const td_op *op, td_dtype dtype, const td_element *args);

td_ref_part td_ref_scan_complex;

/* Sets the slack of a complex result that has no bound in ULP, and leaves any other alone. */
TD_MUST_USE td_status td_find_slack(const td_ref_call *call, td_expectation *expected,
                                    td_error *err);

#endif
