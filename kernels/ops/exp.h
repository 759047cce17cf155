/* e^x within 1 ULP, subnormal results included, for processors that have a fused multiply-add. As C
 * and as CUDA (see kernels/base/portable.h). Every step is an IEEE operation, so all of them give
 * the same bits.
 *
 * Every activation rests on it. libdevice promises only 2 ULP in f32, which is too loose for the
 * bounds of sigmoid and silu, and a call to SLEEF for each vector takes over twice as long. */
#ifndef TD_OPS_EXP_H
#define TD_OPS_EXP_H

#ifndef __CUDACC_RTC__
#include "kernels/base/portable.h"
#endif

/* (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2, by the polynomial that gives e^r the least relative
 * error. */
TD_INLINE float td_exp_series_f32(float r) {
  float p = fmaf(0x1.6a2352p-10f, r, 0x1.123a6cp-7f);
  return fmaf(fmaf(fmaf(p, r, 0x1.5558f4p-5f), r, 0x1.55549p-3f), r, 0x1.fffffcp-2f);
}

/* The same, by its Chebyshev interpolant. */
TD_INLINE double td_exp_series_f64(double r) {
  double s = r * r;
  double odd = fma(0x1.af38a9b0ec855p-26, s, 0x1.71de0dae63bb3p-19);
  double even = fma(0x1.289185613a3d6p-22, s, 0x1.a019b90d2ae7ap-16);
  odd = fma(fma(odd, s, 0x1.a01a01a7c41d5p-13), s, 0x1.11111111109b3p-7);
  even = fma(fma(even, s, 0x1.6c16c1788bd90p-10), s, 0x1.5555555553d63p-5);
  return fma(fma(odd, s, 0x1.5555555555556p-3), r, fma(even, s, 0x1.0000000000001p-1));
}

/* Gives e^r and n, where x = n ln 2 + r. n is in two's complement. */
TD_INLINE float td_exp_split_f32(float x, uint32_t *out_n) {
  /* At 1.5 * 2^23 floats step by 1, so the sum holds n in its low bits. */
  float sum = fmaf(x, 0x1.715476p0f, 0x1.8p23f), n = sum - 0x1.8p23f;
  float r = fmaf(n, 0x1.05c61p-29f, fmaf(n, -0x1.62e43p-1f, x));
  *out_n = td_bits_f32(sum) - td_bits_f32(0x1.8p23f);
  return fmaf(fmaf(td_exp_series_f32(r), r, 1.0f), r, 1.0f);
}

TD_INLINE double td_exp_split_f64(double x, uint64_t *out_n) {
  double sum = fma(x, 0x1.71547652b82fep0, 0x1.8p52), n = sum - 0x1.8p52;
  double r = fma(n, -0x1.abc9e3b39803fp-56, fma(n, -0x1.62e42fefa39efp-1, x));
  *out_n = td_bits_f64(sum) - td_bits_f64(0x1.8p52);
  return fma(fma(td_exp_series_f64(r), r, 1.0), r, 1.0);
}

#define TD_DEFINE_EXP(s, F, Bits, fraction_bits, bias)                                             \
  /* For NaN, and from TD_EXP_ZERO_s to TD_EXP_INFINITE_s. */                                      \
  TD_INLINE F td_exp_clamped_##s(F x) {                                                            \
    Bits n;                                                                                        \
    F p = td_exp_split_##s(x, &n);                                                                 \
    /* 2^n may be out of range, so it comes as two factors, of which only the second can round. */ \
    Bits exponents = n + 2 * (bias), half = exponents / 2;                                         \
    return p * td_from_bits_##s(half << (fraction_bits)) *                                         \
           td_from_bits_##s((exponents - half) << (fraction_bits));                                \
  }                                                                                                \
  TD_INLINE F td_exp_##s(F x) {                                                                    \
    return td_exp_clamped_##s(x < TD_EXP_ZERO_##s       ? TD_EXP_ZERO_##s                          \
                              : x > TD_EXP_INFINITE_##s ? TD_EXP_INFINITE_##s                      \
                                                        : x);                                      \
  }                                                                                                \
  /* The same bits for less work, where |x| <= TD_EXP_NORMAL_s, so that the result is normal. */   \
  TD_INLINE F td_exp_normal_##s(F x) {                                                             \
    Bits n, p = td_bits_##s(td_exp_split_##s(x, &n));                                              \
    return td_from_bits_##s(p + (n << (fraction_bits)));                                           \
  }

#define TD_EXP_NORMAL_f32 87.0f
#define TD_EXP_NORMAL_f64 708.0
#define TD_EXP_ZERO_f32 (-104.0f)
#define TD_EXP_ZERO_f64 (-746.0)
#define TD_EXP_INFINITE_f32 89.0f
#define TD_EXP_INFINITE_f64 710.0

TD_DEFINE_EXP(f32, float, uint32_t, 23, 127)
TD_DEFINE_EXP(f64, double, uint64_t, 52, 1023)

#endif
