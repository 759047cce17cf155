/* Makes the loops of a row for both complex dtypes, from td_NAME_c64() and td_NAME_c128(). */
#ifndef TD_CPU_LOOPS_COMPLEX_H
#define TD_CPU_LOOPS_COMPLEX_H

#include "kernels/cpu/loops.h"
#include "kernels/ops/complex_arithmetic.h"

/* The parts are moved one by one, since the compiler vectorises no copy of a struct. */
#define TD_PARTS(s, from) td_make_##s(((const td_##s *)from)[i].re, ((const td_##s *)from)[i].im)
#define TD_OPERANDS_1(s) TD_PARTS(s, a)
#define TD_OPERANDS_2(s) TD_OPERANDS_1(s), TD_PARTS(s, b)
#define TD_OPERANDS_3(s) TD_OPERANDS_2(s), TD_PARTS(s, c)

#define TD_COMPLEX_LOOP(name, arity, s)                                                            \
  static int loop_##name##_##s(void *restrict out, const void *restrict a, const void *restrict b, \
                               const void *restrict c, size_t count) {                             \
    (void)b, (void)c;                                                                              \
    for (size_t i = 0; i < count; i++) {                                                           \
      td_##s z = td_##name##_##s(TD_OPERANDS_##arity(s));                                          \
      ((td_##s *)out)[i].re = z.re;                                                                \
      ((td_##s *)out)[i].im = z.im;                                                                \
    }                                                                                              \
    return 0;                                                                                      \
  }

#define TD_COMPLEX_LOOPS(name, arity) \
  TD_COMPLEX_LOOP(name, arity, c64) TD_COMPLEX_LOOP(name, arity, c128)

#define TD_SET_COMPLEX_LOOPS(name, arity)                 \
  loops->apply[TD_OP_##name][TD_C64] = loop_##name##_c64; \
  loops->apply[TD_OP_##name][TD_C128] = loop_##name##_c128;

#endif
