/* Bounds on float sums, means and products, whose bits depend on the order of working. Private to
 * kernels/ref. */
#ifndef TD_REF_RANGES_H
#define TD_REF_RANGES_H

#include "kernels/ref/expect.h"

/* Sets expected->ranges, if its op is such a reduction over two elements or more. */
TD_MUST_USE td_status td_find_ranges(td_expectation *expected, td_error *err);

#endif
