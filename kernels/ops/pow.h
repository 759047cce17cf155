/* x to the power y, as C and as CUDA (see kernels/base/portable.h). It follows arithmetic.h. */
#ifndef TD_OPS_POW_H
#define TD_OPS_POW_H

#ifndef __CUDACC_RTC__
#include "kernels/ops/arithmetic.h"
#endif

/* Squares, cubes and square roots are most powers, and have short formulas, of which only the cube
 * is not correctly rounded. Every element with such an exponent must take its formula, so that its
 * bits do not depend on its neighbours. */
#define TD_DEFINE_PLAIN_POW(s, F, infinity)                                              \
  TD_INLINE int td_pow_is_plain_##s(F y) { return (y == 2) | (y == 3) | (y == (F)0.5); } \
  TD_INLINE F td_plain_pow_##s(F x, F y) {                                               \
    if (y != (F)0.5) return y == 2 ? x * x : x * x * x;                                  \
    /* Unlike sqrt, pow makes -0 and -inf positive. */                                   \
    return td_sqrt_##s(x == -td_from_bits_##s(infinity) ? -x : x + (F)0);                \
  }

TD_DEFINE_PLAIN_POW(f32, float, 0x7f800000u)
TD_DEFINE_PLAIN_POW(f64, double, 0x7ff0000000000000u)

/* log2 of a finite x > 0, to 35 bits. The polynomial is the Chebyshev interpolant of
 * log2(1 + r) / r, where 1 + r lies between the square roots of 1/2 and 2. */
TD_INLINE double td_pow_log2(float x) {
  uint32_t bits = td_bits_f32(x < 0x1p-126f ? x * 0x1p23f : x);
  int32_t exponent = (int32_t)(bits - 0x3f3504f3u) >> 23;
  double r = td_from_bits_f32(bits - ((uint32_t)exponent << 23)) - 1.0f, s = r * r;
  double even = 0x1.35673f9ab58eep-4, odd = -0x1.21af70ff7cfb9p-3;
  even = td_step_f64(even, s, 0x1.28dbd42637e10p-3);
  odd = td_step_f64(odd, s, -0x1.25de4a1fddffep-3);
  even = td_step_f64(even, s, 0x1.453051785d02cp-3);
  odd = td_step_f64(odd, s, -0x1.7131ef8466d40p-3);
  even = td_step_f64(even, s, 0x1.a63df125246e5p-3);
  odd = td_step_f64(odd, s, -0x1.ec7352cbb349fp-3);
  even = td_step_f64(even, s, 0x1.277658c208d4ep-2);
  odd = td_step_f64(odd, s, -0x1.71546f48707f2p-2);
  even = td_step_f64(even, s, 0x1.ec709ea6a0fd9p-2);
  odd = td_step_f64(odd, s, -0x1.715476572cc3ep-1);
  even = td_step_f64(even, s, 0x1.71547652a44dbp+0);
  return td_step_f64(td_step_f64(odd, r, even), r, exponent - (x < 0x1p-126f ? 23 : 0));
}

/* 2^z for |z| <= 1000, to 33 bits, by the interpolant of (2^r - 1) / r. */
TD_INLINE float td_pow_exp2(double z) {
  /* At 1.5 * 2^52 doubles step by 1, so the sum holds the nearest whole number in its low bits. */
  double sum = z + 0x1.8p52, r = z - (sum - 0x1.8p52);
  double p = td_step_f64(0x1.00a789469e231p-16, r, 0x1.444010561a7e1p-13);
  p = td_step_f64(td_step_f64(p, r, 0x1.5d879c2586da1p-10), r, 0x1.3b2a1b60c5331p-7);
  p = td_step_f64(td_step_f64(p, r, 0x1.c6b08d89c014bp-5), r, 0x1.ebfbe046013e2p-3);
  p = td_step_f64(td_step_f64(p, r, 0x1.62e42fefa35f3p-1), r, 1.0);
  return (float)td_from_bits_f64(td_bits_f64(p) + (td_bits_f64(sum) << 52));
}

/* Within 1 ULP, for a finite x > 0 and a finite y. libdevice's powf may be 4 ULP from the rounded
 * result, and so more than 4 from the true one, and SLEEF's takes twice as long. */
TD_INLINE float td_positive_pow_f32(float x, float y) {
  double z = y * td_pow_log2(x);
  z = z > -1000 ? z : -1000;
  return td_pow_exp2(z < 1000 ? z : 1000);
}

/* GCC turns a chain of ?: back into branches, and then does not vectorise. */
TD_INLINE uint32_t td_pow_pick(int condition, uint32_t a, uint32_t b) {
  return b ^ ((a ^ b) & (0 - (uint32_t)condition));
}

/* IEEE 754's pow, given td_positive_pow_f32(|x|, y), which is ignored where that does not apply. */
TD_INLINE float td_finish_pow_f32(float x, float y, float positive) {
  const uint32_t one = 0x3f800000, all_even = 0x4b800000, infinity = 0x7f800000, nan = 0x7fc00000;
  uint32_t size = td_bits_f32(fabsf(x)), count = td_bits_f32(fabsf(y));
  float capped = td_from_bits_f32(count < all_even ? count : all_even);
  int32_t whole = (int32_t)capped;
  int fraction = (float)whole != capped;
  uint32_t limit = td_pow_pick((size < one) == (y < 0), infinity, 0);
  uint32_t power = td_pow_pick((size == 0) | (size == infinity) | (count == infinity), limit,
                               td_bits_f32(positive));
  power = td_pow_pick(size == one, one, power);
  power |= td_pow_pick(fraction, 0, td_bits_f32(x) & (uint32_t)whole << 31);
  power =
      td_pow_pick((size > infinity) | (count > infinity) | ((x < 0) & (size < infinity) & fraction),
                  nan, power);
  return td_from_bits_f32(td_pow_pick((x == 1) | (count == 0), one, power));
}

#endif
