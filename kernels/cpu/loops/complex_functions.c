/* The loops of the complex elementary functions. They take one element at a time, so they are
 * compiled once, for every instruction set. */
#include "kernels/ops/complex_functions.h"

#include "kernels/cpu/loops/complex.h"

TD_EACH_COMPLEX_FUNCTION(TD_COMPLEX_LOOPS)

void td_fill_complex_functions(td_loops *loops) { TD_EACH_COMPLEX_FUNCTION(TD_SET_COMPLEX_LOOPS) }
