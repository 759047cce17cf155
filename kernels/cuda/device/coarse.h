/* Rows for a node whose result is rounded to f16 or bf16. With half the bytes to move, the exact
 * exp and division would set the pace. The GPU's approximations are off by under 2^-17, which is a
 * hundredth of a 16-bit ULP. */
#ifndef TD_CUDA_DEVICE_COARSE_H
#define TD_CUDA_DEVICE_COARSE_H

#ifdef __CUDA_ARCH__
/* Subnormal results are kept, since bf16 has them. */
TD_INLINE float td_coarse_exp2(float x) {
  asm("ex2.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

/* x and its reciprocal are normal. */
TD_INLINE float td_coarse_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#else
TD_INLINE float td_coarse_exp2(float x) { return exp2f(x); }
TD_INLINE float td_coarse_reciprocal(float x) { return 1 / x; }
#endif

TD_INLINE float td_coarse_exp(float x) { return td_coarse_exp2(x * 0x1.715476p0f); }

TD_INLINE float td_coarse_logistic(float a, float e) {
  return (a < 0 ? e : 1) * td_coarse_reciprocal(1 + e);
}

TD_INLINE float td_coarse_logistic_gate(float a, float e) {
  return td_gate_numerator_f32(a, e) * td_coarse_reciprocal(td_gate_denominator_f32(a, e));
}

TD_INLINE float td_coarse_normal_gate(float a, float g) {
  float x = fminf(fabsf(a), 15);
  return td_gate_from_tail_f32(a, g * td_tail_series_f32(x, td_coarse_reciprocal(x + 4)));
}

#endif
