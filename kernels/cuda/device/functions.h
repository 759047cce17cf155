/* Functions that kernels use in place of libdevice's or the portable ones. */
#ifndef TD_CUDA_DEVICE_FUNCTIONS_H
#define TD_CUDA_DEVICE_FUNCTIONS_H

/* From kernels/ops/exp.h, which comes before this file in the prelude. */
#define expf td_exp_f32
#define exp td_exp_f64

/* From kernels/ops/pow.h. In f64, libdevice's pow is within 2 ULP. Its logf and log are within 1.
 */
TD_INLINE float td_pow_f32(float x, float y) {
  if (td_pow_is_plain_f32(y)) return td_plain_pow_f32(x, y);
  return td_finish_pow_f32(x, y, td_positive_pow_f32(fabsf(x), y));
}

TD_INLINE double td_pow_f64(double x, double y) {
  return td_pow_is_plain_f64(y) ? td_plain_pow_f64(x, y) : pow(x, y);
}

#define powf td_pow_f32
#define pow td_pow_f64

/* The portable quotient goes through f64, in which most GPUs are slow. */
#undef TD_QUOTIENT
#define TD_QUOTIENT(x, y) ((T)((x) / (y)))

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

#endif
