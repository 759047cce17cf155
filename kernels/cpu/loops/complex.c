/* The loops of complex arithmetic. The compiler vectorises them. */
#include "kernels/cpu/loops/complex.h"

TD_EACH_COMPLEX_ARITHMETIC(TD_COMPLEX_LOOPS)

TD_DEFINE_FILL(complex) { TD_EACH_COMPLEX_ARITHMETIC(TD_SET_COMPLEX_LOOPS) }
