/* Functions that kernels use in place of libdevice's or the portable ones. */
#ifndef TD_CUDA_DEVICE_FUNCTIONS_H
#define TD_CUDA_DEVICE_FUNCTIONS_H

/* One instruction has the portable functions' rules for rounding, for NaN and for zeros. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TD_INLINE float td_native_maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TD_INLINE float td_native_minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TD_INLINE uint16_t td_native_bf16(float x) {
  uint16_t narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
}

#define td_bf16_from_f32 td_native_bf16
#define td_maximum_f32 td_native_maximum
#define td_minimum_f32 td_native_minimum
#endif

TD_INLINE float td_widen_f16_with_sign(uint16_t x) {
  return td_copysign_f32(td_widen_f16(x), td_widen_bf16(x));
}

/* From kernels/ops/exp.h, which comes before this file in the prelude. */
TD_INLINE float td_device_exp_f32(float x) {
  return td_exp_clamped_f32(
      td_minimum_f32(td_maximum_f32(x, TD_EXP_ZERO_f32), TD_EXP_INFINITE_f32));
}

#define expf td_device_exp_f32
#define exp td_exp_f64

/* From kernels/ops/pow.h. libdevice's logf and log are within 1 ULP. */
TD_INLINE float td_pow_f32(float x, float y) {
  if (td_pow_is_plain_f32(y)) return td_plain_pow_f32(x, y);
  return td_finish_pow_f32(x, y, td_positive_pow_f32(fabsf(x), y));
}

/* A number of twice the precision, as the sum of two. */
struct td_wide {
  double high, low;
};

TD_INLINE td_wide td_wide_product(td_wide a, td_wide b) {
  double high = a.high * b.high;
  double low = fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)));
  double sum = high + low;
  return {sum, low - (sum - high)};
}

/* Past this even a power of 2 is out of range. */
#define TD_WHOLE_POW_LIMIT 1100

/* For a finite x that is not 0. It is exact wherever the result can be. */
TD_INLINE double td_whole_pow_f64(double x, int n) {
  /* Between the square roots of 1/2 and 2, no power up to the limit overflows. */
  int scale;
  double fraction = frexp(x, &scale);
  if (fabs(fraction) < 0.7071) fraction *= 2, scale--;
  td_wide power = {1, 0}, square = {fraction, 0};
  _Pragma("unroll 1") for (int rest = n < 0 ? -n : n; rest; rest /= 2) {
    if (rest % 2) power = td_wide_product(power, square);
    square = td_wide_product(square, square);
  }
  if (n >= 0) return ldexp(power.high, scale * n);
  double r = 1 / power.high;
  return ldexp(fma(fma(-power.low, r, fma(-power.high, r, 1.0)), r, r), scale * n);
}

/* libdevice's pow is within 2 ULP, but makes 2.9999999999999996 of 3 to the 1. */
TD_INLINE double td_pow_f64(double x, double y) {
  if (td_pow_is_plain_f64(y)) return td_plain_pow_f64(x, y);
  bool whole = fabs(y) <= TD_WHOLE_POW_LIMIT && y == floor(y);
  return whole && x != 0 && x - x == 0 ? td_whole_pow_f64(x, (int)y) : pow(x, y);
}

#define powf td_pow_f32
#define pow td_pow_f64

/* The portable quotient goes through f64, in which most GPUs are slow. */
#undef TD_QUOTIENT
#define TD_QUOTIENT(x, y) ((T)((x) / (y)))

#endif
