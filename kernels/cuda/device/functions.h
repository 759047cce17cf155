/* Functions that kernels use in place of libdevice's or the portable ones, as C and as CUDA. */
#ifndef TD_CUDA_DEVICE_FUNCTIONS_H
#define TD_CUDA_DEVICE_FUNCTIONS_H

#ifndef __CUDACC_RTC__
#include "kernels/base/portable.h"
#endif

/* e^x within 1 ULP, subnormal results included. The bounds of sigmoid and silu rest on that, and
 * libdevice promises only 2. Every step is an IEEE operation, so the host gives the same bits. */
TD_INLINE float td_exp_f32(float x) {
  x = x < -104.0f ? -104.0f : x;
  x = x > 89.0f ? 89.0f : x;
  /* x = n ln 2 + r. At 1.5 * 2^23 floats step by 1, so the sum holds n in its low bits. */
  float sum = fmaf(x, 0x1.715476p0f, 0x1.8p23f), n = sum - 0x1.8p23f;
  float r = fmaf(n, 0x1.05c61p-29f, fmaf(n, -0x1.62e43p-1f, x));
  /* The polynomial of least relative error for |r| <= ln 2 / 2. */
  float p = fmaf(0x1.6a2352p-10f, r, 0x1.123a6cp-7f);
  p = fmaf(fmaf(fmaf(p, r, 0x1.5558f4p-5f), r, 0x1.55549p-3f), r, 0x1.fffffcp-2f);
  p = fmaf(fmaf(p, r, 1.0f), r, 1.0f);
  /* 2^n may be out of range, so it comes as two factors, of which only the second can round. */
  uint32_t exponents = td_bits_f32(sum) - td_bits_f32(0x1.8p23f) + 2 * 127, half = exponents / 2;
  return p * td_from_bits_f32(half << 23) * td_from_bits_f32((exponents - half) << 23);
}

#ifdef __CUDACC_RTC__
#define expf td_exp_f32
#endif

/* One instruction has the portable functions' rules for NaN and for zeros. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TD_INLINE float td_native_maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TD_INLINE float td_native_minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

#define td_maximum_f32 td_native_maximum
#define td_minimum_f32 td_native_minimum
#endif

#endif
