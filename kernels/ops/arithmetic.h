/* What the expressions in ops.def may use, as C and as CUDA (see kernels/base/portable.h).
 *
 * Whoever compiles an expression declares these around it, and casts its value to T:
 *   T        the type that it computes in: an integer type, float or double; uint8_t for bool
 *   U        an unsigned type in which T wraps: uint64_t if T has 8 bytes, and else uint32_t
 *   a, b, c  the operands, of type T; only as many as the row's arity are used
 *   fault    an int, into which the expression ORs 1 if it has no value for these operands
 * Nothing but TD_POWER branches, so that loops over expressions vectorise. */
#ifndef TD_OPS_ARITHMETIC_H
#define TD_OPS_ARITHMETIC_H

#ifndef __CUDACC_RTC__
#include "kernels/base/numeric.h"
#include "kernels/ops/philox.h"
#endif

/* Calls name_f32 or name_f64, whichever suits the float type T. */
#define TD_FLOAT(name, ...) \
  (sizeof(T) == 4 ? (T)name##_f32(__VA_ARGS__) : (T)name##_f64(__VA_ARGS__))

/* The same for a function of <math.h>. */
#define TD_LIBM(name, x) (sizeof(T) == 4 ? (T)name##f((float)(x)) : (T)name((double)(x)))

#define TD_BITS ((U)(8 * sizeof(T)))

/* x / y, truncated, where y is not 0 and the quotient fits. SIMD units cannot divide integers, and
 * a float with more bits than T never rounds a quotient up to the next whole number. */
#define TD_QUOTIENT(x, y)                                   \
  (sizeof(T) < 4    ? (T)(int32_t)((float)(x) / (float)(y)) \
   : sizeof(T) == 4 ? (T)((double)(x) / (double)(y))        \
                    : (T)((x) / (y)))

/* Whether a truncated remainder r of a division by y differs from the floored one. */
#define TD_SIGNS_DIFFER(r, y) (((r) != 0) & (((r) < 0) != ((y) < 0)))

/* x to the power y, by repeated squaring. It wraps. */
#define TD_POWER(x, y) \
  (sizeof(T) == 8 ? (T)td_power_u64((U)(x), (U)(y)) : (T)td_power_u32((U)(x), (U)(y)))

#define TD_DEFINE_POWER(s, U)                          \
  TD_INLINE U td_power_##s(U x, U y) {                 \
    U power = 1;                                       \
    for (; y; y >>= 1, x *= x) power *= y & 1 ? x : 1; \
    return power;                                      \
  }

TD_DEFINE_POWER(u32, uint32_t)
TD_DEFINE_POWER(u64, uint64_t)

#define TD_DEFINE_FLOAT_HELPERS(s, F, Bits, fabs, sqrt, floor, copysign)                         \
  /* IEEE 754-2019's: NaN propagates and -0 is below +0, so the order of a reduction cannot      \
   * show. The two selections differ only for those, and then the OR of their bits is right. */  \
  TD_INLINE F td_minimum_##s(F a, F b) {                                                         \
    return td_from_bits_##s(td_bits_##s(a < b ? a : b) | td_bits_##s(b < a ? b : a));            \
  }                                                                                              \
  TD_INLINE F td_maximum_##s(F a, F b) {                                                         \
    Bits both = td_bits_##s(a > b ? a : b) & td_bits_##s(b > a ? b : a);                         \
    return td_from_bits_##s(both | (((a != a) | (b != b)) ? ~(Bits)0 : 0));                      \
  }                                                                                              \
  TD_INLINE F td_abs_##s(F a) { return fabs(a); }                                                \
  TD_INLINE F td_copysign_##s(F a, F b) { return copysign(a, b); }                               \
  TD_INLINE F td_sqrt_##s(F a) { return sqrt(a); }                                               \
  /* Python's a % b, from r = fmod(a, b). */                                                     \
  TD_INLINE F td_floor_remainder_##s(F r, F b) {                                                 \
    return r == 0 ? copysign((F)0, b) : TD_SIGNS_DIFFER(r, b) ? r + b : r;                       \
  }                                                                                              \
  /* Python's a // b, from r = fmod(a, b). a - r is a multiple of b, so q is nearly whole. */    \
  TD_INLINE F td_floor_quotient_##s(F a, F b, F r) {                                             \
    F q = (a - r) / b - (TD_SIGNS_DIFFER(r, b) ? (F)1 : (F)0);                                   \
    F whole = floor(q), plain = a / b;                                                           \
    whole += q - whole > (F)0.5 ? (F)1 : (F)0;                                                   \
    return b == 0 ? plain : q == 0 ? copysign((F)0, plain) : whole;                              \
  }                                                                                              \
  /* Far down, where a gate is 0, any finite number in place of -inf keeps NaN out. */           \
  TD_INLINE F td_above_minus_inf_##s(F a) { return a < (F)-1e4 ? (F)-1e4 : a; }                  \
  /* Below -64 the power is raised by 35, which is exact, and td_logistic_gate divides e^35      \
   * out again. Otherwise e^a would be subnormal, and lose bits, where a e^a is still normal. */ \
  TD_INLINE F td_silu_power_##s(F a) { return a < (F)-64 ? a + (F)35 : -fabs(a); }               \
  /* (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel for negative z. This is -|2z|. exp  \
   * magnifies its error, so most of it comes from the exact term 2|a|. */                       \
  TD_INLINE F td_gelu_power_##s(F a) {                                                           \
    F x = fabs(a);                                                                               \
    return x * ((F)0.4042308783942692882 - (F)0.071354816272600248776 * (x * x)) - (x + x);      \
  }                                                                                              \
  /* a * sigmoid(z), from e = exp(-|z|), where z has the sign of a. */                           \
  TD_INLINE F td_gate_numerator_##s(F a, F e) {                                                  \
    return td_above_minus_inf_##s(a) * (a < 0 ? e : (F)1);                                       \
  }                                                                                              \
  TD_INLINE F td_gate_denominator_##s(F a, F e) {                                                \
    return a < (F)-64 ? (F)1586013452313430.728 : (F)1 + e;                                      \
  }                                                                                              \
  TD_INLINE F td_logistic_gate_##s(F a, F e) {                                                   \
    return td_gate_numerator_##s(a, e) / td_gate_denominator_##s(a, e);                          \
  }                                                                                              \
  /* a * Phi(a), from Phi(-|a|), and from g = exp(-a^2 / 2). */                                  \
  TD_INLINE F td_gate_from_tail_##s(F a, F tail) {                                               \
    return td_above_minus_inf_##s(a) * (a < 0 ? tail : (F)1 - tail);                             \
  }                                                                                              \
  TD_INLINE F td_normal_gate_##s(F a, F g) {                                                     \
    return td_gate_from_tail_##s(a, g * td_tail_ratio_##s(fabs(a)));                             \
  }

/* A float's bits count up with its magnitude. a and b are values of the dtype s, held in F. */
#define TD_DEFINE_NEXTAFTER(s, F, Bits, bits, from_bits)                         \
  TD_INLINE F td_nextafter_##s(F a, F b) {                                       \
    Bits sign = (Bits)1 << (8 * sizeof(Bits) - 1), least = b < 0 ? sign + 1 : 1; \
    Bits next = (Bits)(bits(a) + ((a < b) == (a > 0) ? (Bits)1 : (Bits)-1));     \
    F moved = from_bits(a == 0 ? least : next);                                  \
    return ((a < b) | (a > b)) ? moved : a == b ? b : a + b;                     \
  }

TD_DEFINE_NEXTAFTER(f16, float, uint16_t, td_f16_from_f32, td_widen_f16)
TD_DEFINE_NEXTAFTER(bf16, float, uint16_t, td_bf16_from_f32, td_widen_bf16)
TD_DEFINE_NEXTAFTER(f32, float, uint32_t, td_bits_f32, td_from_bits_f32)
TD_DEFINE_NEXTAFTER(f64, double, uint64_t, td_bits_f64, td_from_bits_f64)

/* One step of Horner's rule, in one instruction where there is one. */
#if defined(__FMA__) || defined(__aarch64__) || defined(__CUDACC_RTC__)
TD_INLINE float td_step_f32(float p, float x, float k) { return fmaf(p, x, k); }
TD_INLINE double td_step_f64(double p, double x, double k) { return fma(p, x, k); }
#else
TD_INLINE float td_step_f32(float p, float x, float k) { return p * x + k; }
TD_INLINE double td_step_f64(double p, double x, double k) { return p * x + k; }
#endif

/* 1 / x, where both are normal. A GPU's division would test for the other cases, and branch. */
TD_INLINE float td_normal_reciprocal_f32(float x) {
#ifdef __CUDA_ARCH__
  float r;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  return fmaf(fmaf(-x, r, 1.0f), r, r);
#else
  return 1.0f / x;
#endif
}

/* The normal distribution's tail over its Gaussian: Phi(-x) * exp(x^2 / 2), for x >= 0. SLEEF's
 * erfc takes several times as long as this and an exp together, and the rounding of its argument
 * x / sqrt(2) would cost most of the error bound. Each polynomial is the Chebyshev interpolant of
 * that function times (x + k), in u = (x - k) / (x + k), up to where the Gaussian underflows. */
TD_INLINE float td_tail_series_f32(float x, float r) {
  float u = (x - 4.0f) * r, v = u * u;
  float even = 0.000434930021f, odd = 0.00160431281f;
  even = td_step_f32(even, v, -0.00368264699f), odd = td_step_f32(odd, v, -0.00758433282f);
  even = td_step_f32(even, v, 0.0604405162f), odd = td_step_f32(odd, v, -0.186510618f);
  even = td_step_f32(even, v, 0.387134148f), odd = td_step_f32(odd, v, -0.607897205f);
  return td_step_f32(td_step_f32(even, u, odd), u, 0.755285173f) * r;
}

TD_INLINE float td_tail_ratio_f32(float x) {
  x = x < 15.0f ? x : 15.0f;
  return td_tail_series_f32(x, td_normal_reciprocal_f32(x + 4.0f));
}

TD_INLINE double td_tail_ratio_f64(double x) {
  x = x < 39.0 ? x : 39.0;
  double r = 1.0 / (x + 5.0), u = (x - 5.0) * r, v = u * u;
  double odd = 2.22493876771644329e-9, even = 7.63041041787318234e-9;
  odd = td_step_f64(odd, v, -1.06182741742393764e-8);
  even = td_step_f64(even, v, -6.66752933922757159e-8);
  odd = td_step_f64(odd, v, 4.37584159828557488e-8);
  even = td_step_f64(even, v, 4.34439072637645847e-7);
  odd = td_step_f64(odd, v, -3.37496520352463191e-7);
  even = td_step_f64(even, v, -2.77032094414695228e-6);
  odd = td_step_f64(odd, v, 3.98118274153257746e-6);
  even = td_step_f64(even, v, 1.66817036097726794e-5);
  odd = td_step_f64(odd, v, -4.97628531650301359e-5);
  even = td_step_f64(even, v, -5.93758661673607092e-5);
  odd = td_step_f64(odd, v, 5.44899062695852058e-4);
  even = td_step_f64(even, v, -7.97869374891193326e-4);
  odd = td_step_f64(odd, v, -2.99337676909447282e-3);
  even = td_step_f64(even, v, 2.07950667975698564e-2);
  odd = td_step_f64(odd, v, -6.9118638706479819e-2);
  even = td_step_f64(even, v, 0.165020366170500695);
  odd = td_step_f64(odd, v, -0.313533156671297106);
  even = td_step_f64(even, v, 0.495305615969974136);
  odd = td_step_f64(odd, v, -0.665382502890056787);
  return td_step_f64(td_step_f64(even, u, odd), u, 0.769193049750062966) * r;
}

TD_DEFINE_FLOAT_HELPERS(f32, float, uint32_t, fabsf, sqrtf, floorf, copysignf)
TD_DEFINE_FLOAT_HELPERS(f64, double, uint64_t, fabs, sqrt, floor, copysign)

#endif
