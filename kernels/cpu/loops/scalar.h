/* Every expression row as an inline function of one element, for each dtype: one_add_f32(). */
#ifndef TD_CPU_LOOPS_SCALAR_H
#define TD_CPU_LOOPS_SCALAR_H

#include "kernels/ops/arithmetic.h"

/* fault has the width of the operands, so that it shares their vector lanes. */
#define TD_LOOP(name, arity, ID, suffix, Type, Wrapping, expression)               \
  TD_INLINE Type one_##name##suffix(Type a, Type b, Type c, Wrapping *out_fault) { \
    typedef Type T;                                                                \
    typedef Wrapping U;                                                            \
    int fault = 0;                                                                 \
    (void)a, (void)b, (void)c;                                                     \
    T result = (T)expression;                                                      \
    *out_fault |= (U)fault;                                                        \
    return result;                                                                 \
  }
#include "kernels/ops/rows.h"

#endif
