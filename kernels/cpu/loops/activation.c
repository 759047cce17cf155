/* Shortcuts for the recipes of the activations, for processors that have a fused multiply-add. In a
 * tile whose elements are all moderate, no clamp or rescaling in arithmetic.h has an effect, and
 * they are left out. A longer pass would be a chain of steps that a processor cannot overlap. */
#include "kernels/cpu/loops/scalar.h"
#include "kernels/cpu/shortcut.h"
#include "kernels/ops/exp.h"

#if defined(__FMA__) || defined(__aarch64__)

/* X(name, the row that gives the power, the row that takes its exp) */
#define EACH_ACTIVATION(X, ...)                   \
  X(sigmoid, minus_abs, logistic, __VA_ARGS__)    \
  X(silu, silu_power, logistic_gate, __VA_ARGS__) \
  X(gelu, gelu_power, logistic_gate, __VA_ARGS__) \
  X(gelu_erf, gaussian_power, normal_gate, __VA_ARGS__)

/* Each returns whether x was moderate, and otherwise leaves anything in out. */
#define DEFINE_MODERATE(s, T, Bits, fabs)                                                   \
  TD_INLINE Bits is_beyond_##s(T x, T limit) { return fabs(x) <= limit ? 0 : ~(Bits)0; }    \
  TD_INLINE bool exp_of_minus_abs_##s(T *restrict out, const T *restrict x, size_t count) { \
    Bits beyond = 0;                                                                        \
    for (size_t i = 0; i < count; i++)                                                      \
      beyond |= is_beyond_##s(x[i], 64), out[i] = td_exp_normal_##s(-fabs(x[i]));           \
    return !beyond;                                                                         \
  }                                                                                         \
  TD_INLINE bool gate_##s(T *restrict e, const T *restrict x, size_t count) {               \
    for (size_t i = 0; i < count; i++) e[i] = x[i] * (x[i] < 0 ? e[i] : 1) / (1 + e[i]);    \
    return true;                                                                            \
  }                                                                                         \
  TD_INLINE bool moderate_sigmoid_##s(T *restrict out, const T *restrict x, size_t count) { \
    if (!exp_of_minus_abs_##s(out, x, count)) return false;                                 \
    for (size_t i = 0; i < count; i++) out[i] = (x[i] < 0 ? out[i] : 1) / (1 + out[i]);     \
    return true;                                                                            \
  }                                                                                         \
  TD_INLINE bool moderate_silu_##s(T *restrict out, const T *restrict x, size_t count) {    \
    return exp_of_minus_abs_##s(out, x, count) && gate_##s(out, x, count);                  \
  }                                                                                         \
  TD_INLINE bool moderate_gelu_##s(T *restrict out, const T *restrict x, size_t count) {    \
    Bits beyond = 0;                                                                        \
    for (size_t i = 0; i < count; i++)                                                      \
      beyond |= is_beyond_##s(x[i], (T)9.9), out[i] = td_gelu_power_##s(x[i]);              \
    if (beyond) return false;                                                               \
    for (size_t i = 0; i < count; i++) out[i] = td_exp_normal_##s(out[i]);                  \
    return gate_##s(out, x, count);                                                         \
  }

DEFINE_MODERATE(f32, float, uint32_t, fabsf)
DEFINE_MODERATE(f64, double, uint64_t, fabs)

TD_INLINE bool moderate_gelu_erf_f32(float *restrict out, const float *restrict x, size_t count) {
  enum { BLOCK = 256 };
  for (size_t length; count; count -= length, x += length, out += length) {
    length = TD_MIN(count, BLOCK);
    float reciprocals[BLOCK];
    uint32_t beyond = 0;
    for (size_t i = 0; i < length; i++) {
      beyond |= is_beyond_f32(x[i], 13);
      reciprocals[i] = 1 / (fabsf(x[i]) + 4), out[i] = x[i] * x[i] * -0.5f;
    }
    if (beyond) return false;
    for (size_t i = 0; i < length; i++) out[i] = td_exp_normal_f32(out[i]);
    for (size_t i = 0; i < length; i++) {
      float tail = out[i] * td_tail_series_f32(fabsf(x[i]), reciprocals[i]);
      out[i] = x[i] * (x[i] < 0 ? tail : 1 - tail);
    }
  }
  return true;
}

/* Beside its long polynomial, the clamps cost little. */
#define moderate_gelu_erf_f64(out, x, count) false

#define DEFINE_LOOP(name, power, gate, s, T, Bits)                                                 \
  static int name##_##s(void *restrict to, const void *restrict a, const void *b, const void *c,   \
                        size_t count) {                                                            \
    (void)b, (void)c;                                                                              \
    const T *x = a;                                                                                \
    T *out = to;                                                                                   \
    if (moderate_##name##_##s(out, x, count)) return 0;                                            \
    Bits fault = 0;                                                                                \
    for (size_t i = 0; i < count; i++) out[i] = td_exp_##s(one_##power##_##s(x[i], 0, 0, &fault)); \
    for (size_t i = 0; i < count; i++) out[i] = one_##gate##_##s(x[i], out[i], 0, &fault);         \
    return 0;                                                                                      \
  }

EACH_ACTIVATION(DEFINE_LOOP, f32, float, uint32_t)
EACH_ACTIVATION(DEFINE_LOOP, f64, double, uint64_t)

#define SHORTCUT(name, power, gate, s, ID)                  \
  TD_SHORTCUT(name##_##s, TD_APPLY(gate, ID, TD_ANY(0, ID), \
                                   TD_APPLY(exp, ID, TD_APPLY(power, ID, TD_ANY(0, ID))))),

static const td_shortcut shortcuts[] = {EACH_ACTIVATION(SHORTCUT, f32, TD_F32)
                                            EACH_ACTIVATION(SHORTCUT, f64, TD_F64)};

TD_DEFINE_FILL(activation) {
  td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts));
#define SET_LOOP(name, power, gate, s, ID) loops->apply[TD_OP_##name][ID] = name##_##s;
  EACH_ACTIVATION(SET_LOOP, f32, TD_F32)
  EACH_ACTIVATION(SET_LOOP, f64, TD_F64)
}
#else
TD_DEFINE_FILL(activation) { (void)loops; }
#endif
