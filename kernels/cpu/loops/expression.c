/* One loop for each expression row and working dtype. The compiler vectorises them. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/scalar.h"

#define TD_LOOP(name, arity, ID, suffix, T, U, expression)                                       \
  static int loop_##name##suffix(void *restrict out, const void *restrict a,                     \
                                 const void *restrict b, const void *restrict c, size_t count) { \
    const T *x = a, *y = arity > 1 ? b : a, *z = arity > 2 ? c : a;                              \
    U fault = 0;                                                                                 \
    for (size_t i = 0; i < count; i++)                                                           \
      ((T *)out)[i] = one_##name##suffix(x[i], y[i], z[i], &fault);                              \
    return fault != 0;                                                                           \
  }
#include "kernels/ops/rows.h"

TD_DEFINE_FILL(expression) {
#define TD_LOOP(name, arity, ID, suffix, ...) loops->apply[TD_OP_##name][ID] = loop_##name##suffix;
#include "kernels/ops/rows.h"
  for (int op = 0; op < TD_OP_COUNT; op++) loops->apply[op][TD_BOOL] = loops->apply[op][TD_U8];
}
