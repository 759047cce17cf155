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

/* 64-bit integers divide one at a time. Most are small, though, and a tile of those takes the
 * vector path of 32-bit ones. bias brings the small ones to the bottom of the unsigned range. */
TD_INLINE bool divide_small(int64_t *restrict out, const int64_t *restrict x,
                            const int64_t *restrict y, size_t count, uint64_t bias) {
  uint64_t bits = 0, zeros = 0;
  for (size_t i = 0; i < count; i++) {
    bits |= ((uint64_t)x[i] + bias) | ((uint64_t)y[i] + bias);
    zeros |= y[i] == 0;
  }
  if (zeros || bits >> 31) return false;
  for (size_t i = 0; i < count; i++)
    out[i] = (int32_t)((double)(int32_t)x[i] / (double)(int32_t)y[i]);
  return true;
}

static int divide_i64(void *out, const void *a, const void *b, const void *c, size_t count) {
  return divide_small(out, a, b, count, 1 << 30) ? 0 : loop_div_i64(out, a, b, c, count);
}

static int divide_u64(void *out, const void *a, const void *b, const void *c, size_t count) {
  return divide_small(out, a, b, count, 0) ? 0 : loop_div_u64(out, a, b, c, count);
}

/* The row's loop over an exponent's bits does not vectorise, so here it is the outer one. It runs
 * from the highest bit that any exponent has. Wrapping powers have the same bits for either sign.
 */
#define DEFINE_POWER(bits, U)                                                                      \
  static int power_u##bits(void *restrict out, const void *restrict a, const void *restrict b,     \
                           const void *c, size_t count) {                                          \
    (void)c;                                                                                       \
    typedef uint##bits##_t T;                                                                      \
    const T *x = a, *y = b;                                                                        \
    T *power = out, any = 0;                                                                       \
    for (size_t i = 0; i < count; i++) any |= y[i];                                                \
    T bit = (T)((uint64_t)1 << (63 - __builtin_clzll(any | 1)));                                   \
    for (size_t i = 0; i < count; i++) {                                                           \
      T base = x[i];                                                                               \
      power[i] = y[i] & bit ? base : 1;                                                            \
    }                                                                                              \
    while (bit >>= 1) {                                                                            \
      for (size_t i = 0; i < count; i++) {                                                         \
        T base = x[i];                                                                             \
        power[i] = (T)((U)power[i] * power[i] * (T)(y[i] & bit ? base : 1));                       \
      }                                                                                            \
    }                                                                                              \
    return 0;                                                                                      \
  }                                                                                                \
  static int power_i##bits(void *out, const void *a, const void *b, const void *c, size_t count) { \
    int##bits##_t any = 0;                                                                         \
    for (size_t i = 0; i < count; i++) any |= ((const int##bits##_t *)b)[i];                       \
    return power_u##bits(out, a, b, c, count) | (any < 0);                                         \
  }

DEFINE_POWER(8, uint32_t)
DEFINE_POWER(16, uint32_t)
DEFINE_POWER(32, uint32_t)
DEFINE_POWER(64, uint64_t)

TD_DEFINE_FILL(expression) {
#define TD_LOOP(name, arity, ID, suffix, ...) loops->apply[TD_OP_##name][ID] = loop_##name##suffix;
#include "kernels/ops/rows.h"
  loops->apply[TD_OP_div][TD_I64] = divide_i64;
  loops->apply[TD_OP_div][TD_U64] = divide_u64;
  td_apply_loop **power = loops->apply[TD_OP_integer_pow];
  power[TD_I8] = power_i8, power[TD_I16] = power_i16, power[TD_I32] = power_i32;
  power[TD_U8] = power_u8, power[TD_U16] = power_u16, power[TD_U32] = power_u32;
  power[TD_I64] = power_i64, power[TD_U64] = power_u64;
  for (int op = 0; op < TD_OP_COUNT; op++) loops->apply[op][TD_BOOL] = loops->apply[op][TD_U8];
}
