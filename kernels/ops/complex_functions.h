/* The elementary functions of complex numbers, as C and as CUDA, named as in complex_arithmetic.h.
 * They have the branch cuts and the special cases of C99's Annex G, so the sign of a zero says on
 * which side of a cut a number lies. c64 is computed in c128, and rounded once. */
#ifndef TD_OPS_COMPLEX_FUNCTIONS_H
#define TD_OPS_COMPLEX_FUNCTIONS_H

/* These are too long to copy into each use. */
#ifdef __CUDACC_RTC__
#define TD_CALLED static __device__ __noinline__
#else
#include "kernels/ops/complex_arithmetic.h"
#define TD_CALLED static __attribute__((unused))
#endif

/* clang-format off */
/* X(row, arity) */
#define TD_EACH_COMPLEX_FUNCTION(X)                                                          \
  X(sign, 1) X(sqrt, 1) X(exp, 1) X(expm1, 1) X(log, 1) X(log1p, 1) X(log2, 1) X(log10, 1)   \
  X(sin, 1) X(cos, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(sinh, 1) X(cosh, 1)       \
  X(tanh, 1) X(asinh, 1) X(acosh, 1) X(atanh, 1) X(pow, 2)
/* clang-format on */

#define TD_NAN td_from_bits_f64(0x7ff8000000000000u)
#define TD_LN_2 0.693147180559945309417
#define TD_HALF_PI 1.57079632679489661923

TD_INLINE int td_is_finite(double x) { return fabs(x) < TD_INFINITY; }

/* Whether a part is infinite, or so large that 1 is nothing beside the number. */
TD_INLINE int td_is_vast(td_c128 z) { return fabs(z.re) > 0x1p500 || fabs(z.im) > 0x1p500; }

TD_INLINE td_c128 td_over_i(td_c128 z) { return td_make_c128(z.im, -z.re); }

TD_CALLED td_c128 td_sign_c128(td_c128 z) {
  if (z.re != z.re || z.im != z.im) return td_make_c128(TD_NAN, TD_NAN);
  if (z.re == 0 && z.im == 0) return td_make_c128(0, 0);
  if (td_is_finite(z.re) != td_is_finite(z.im))
    return td_make_c128(copysign(td_is_finite(z.re) ? 0.0 : 1.0, z.re),
                        copysign(td_is_finite(z.im) ? 0.0 : 1.0, z.im));
  z = td_scaled(z, td_inward(td_larger_part(z), 0.5, 0x1p120));
  double modulus = td_modulus(z);
  return td_make_c128(z.re / modulus, z.im / modulus);
}

TD_CALLED td_c128 td_sqrt_c128(td_c128 z) {
  if (fabs(z.im) == TD_INFINITY) return td_make_c128(TD_INFINITY, z.im);
  if (z.re == 0 && z.im == 0) return td_make_c128(0, z.im);
  double size = td_larger_part(z);
  td_c128 w = td_scaled(z, td_inward(size, 0.25, 0x1p120));
  double larger = sqrt(0.5 * (fabs(w.re) + td_modulus(w))) * td_inward(size, 2, 0x1p-60);
  double smaller = fabs(z.im) / (2 * larger);
  return z.re < 0 ? td_make_c128(smaller, copysign(larger, z.im))
                  : td_make_c128(larger, copysign(smaller, z.im));
}

/* z * factor * e^power, whose parts may be in range although the exponential is not. */
TD_CALLED td_c128 td_times_exp(td_c128 z, double factor, double power) {
  for (int i = 0; i < 2 && power > 700; i++, power -= 700)
    z = td_scaled(z, 1.0142320547350045094553e304);
  return td_scaled(z, factor * exp(power));
}

TD_INLINE td_c128 td_on_circle(double angle) { return td_make_c128(cos(angle), sin(angle)); }

TD_CALLED td_c128 td_exp_c128(td_c128 z) {
  if (z.im == 0) return td_make_c128(exp(z.re), z.im);
  if (fabs(z.re) == TD_INFINITY && !td_is_finite(z.im))
    return z.re < 0 ? td_make_c128(0, 0) : td_make_c128(z.re, TD_NAN);
  return td_times_exp(td_on_circle(z.im), 1, z.re);
}

TD_CALLED td_c128 td_expm1_c128(td_c128 z) {
  if (z.im == 0) return td_make_c128(z.re == 0 ? 0 : expm1(z.re), z.im);
  td_c128 power = td_exp_c128(z);
  if (!(fabs(z.re) < 1)) return td_make_c128(power.re - 1, power.im);
  double half = sin(0.5 * z.im);
  return td_make_c128(expm1(z.re) * cos(z.im) - 2 * half * half, power.im);
}

TD_CALLED double td_log_modulus(td_c128 z) {
  double x = td_larger_part(z), y = fabs(z.re) > fabs(z.im) ? z.im : z.re;
  if (x > 0.7 && x < 1.5) return 0.5 * log1p((x - 1) * (x + 1) + y * y);
  double scale = td_inward(x, 0.5, 0x1p120);
  double shift = scale < 1 ? TD_LN_2 : scale > 1 ? -120 * TD_LN_2 : 0;
  return log(td_modulus(td_scaled(z, scale))) + shift;
}

TD_CALLED td_c128 td_log_c128(td_c128 z) {
  return td_make_c128(td_log_modulus(z), atan2(z.im, z.re));
}

TD_CALLED td_c128 td_log1p_c128(td_c128 z) {
  if (z.im == 0 && z.re >= -1) return td_make_c128(log1p(z.re), z.im);
  if (!(z.re > -0.5 && z.re < 1 && fabs(z.im) < 1))
    return td_log_c128(td_make_c128(1 + z.re, z.im));
  return td_make_c128(0.5 * log1p(z.re * (2 + z.re) + z.im * z.im), atan2(z.im, 1 + z.re));
}

TD_INLINE td_c128 td_log2_c128(td_c128 z) {
  return td_scaled(td_log_c128(z), 1.44269504088896340736);
}

TD_INLINE td_c128 td_log10_c128(td_c128 z) {
  return td_scaled(td_log_c128(z), 0.434294481903251827651);
}

TD_CALLED td_c128 td_sinh_c128(td_c128 z) {
  if (z.im == 0) return td_make_c128(sinh(z.re), z.im);
  if (!td_is_finite(z.im))
    return td_make_c128(z.re == 0 || !td_is_finite(z.re) ? z.re : TD_NAN, TD_NAN);
  td_c128 w = td_on_circle(z.im);
  if (fabs(z.re) > 700)
    return td_times_exp(td_make_c128(z.re < 0 ? -w.re : w.re, w.im), 0.5, fabs(z.re));
  return td_make_c128(sinh(z.re) * w.re, cosh(z.re) * w.im);
}

TD_CALLED td_c128 td_cosh_c128(td_c128 z) {
  if (z.im == 0) return td_make_c128(cosh(z.re), copysign(1.0, z.re) * z.im);
  if (!td_is_finite(z.im))
    return td_make_c128(td_is_finite(z.re) ? TD_NAN : fabs(z.re), z.re == 0 ? 0 : TD_NAN);
  td_c128 w = td_on_circle(z.im);
  if (fabs(z.re) > 700)
    return td_times_exp(td_make_c128(w.re, z.re < 0 ? -w.im : w.im), 0.5, fabs(z.re));
  return td_make_c128(cosh(z.re) * w.re, sinh(z.re) * w.im);
}

TD_CALLED td_c128 td_tanh_c128(td_c128 z) {
  if (z.im == 0) return td_make_c128(tanh(z.re), z.im);
  if (!td_is_finite(z.im)) {
    if (fabs(z.re) == TD_INFINITY) return td_make_c128(copysign(1.0, z.re), copysign(0.0, z.im));
    return td_make_c128(z.re == 0 ? z.re : TD_NAN, TD_NAN);
  }
  td_c128 w = td_on_circle(z.im);
  if (fabs(z.re) > 22)
    return td_make_c128(copysign(1.0, z.re), 4 * w.re * w.im * exp(-2 * fabs(z.re)));
  /* Half of cosh 2x + cos 2y, without the cancellation near the poles. */
  double s = sinh(z.re), divisor = s * s + w.re * w.re;
  return td_make_c128(s * cosh(z.re) / divisor, w.re * w.im / divisor);
}

TD_INLINE td_c128 td_sin_c128(td_c128 z) { return td_over_i(td_sinh_c128(td_times_i_c128(z))); }
TD_INLINE td_c128 td_cos_c128(td_c128 z) { return td_cosh_c128(td_times_i_c128(z)); }
TD_INLINE td_c128 td_tan_c128(td_c128 z) { return td_over_i(td_tanh_c128(td_times_i_c128(z))); }

/* asin z, or with from_axis, the conjugate of acos z. These are Kahan's forms, in the roots of
 * 1 - z and 1 + z, in which no sum cancels. */
TD_CALLED td_c128 td_arc(td_c128 z, int from_axis) {
  if (td_is_vast(z))
    return td_make_c128(from_axis ? atan2(fabs(z.im), z.re) : atan2(z.re, fabs(z.im)),
                        copysign(td_log_modulus(z) + TD_LN_2, z.im));
  if (z.re == 0) return td_make_c128(from_axis ? TD_HALF_PI : z.re, asinh(z.im));
  td_c128 p = td_sqrt_c128(td_make_c128(1 - z.re, -z.im));
  td_c128 q = td_sqrt_c128(td_make_c128(1 + z.re, z.im));
  return td_make_c128(from_axis ? 2 * atan2(p.re, q.re) : atan2(z.re, p.re * q.re - p.im * q.im),
                      asinh(p.re * q.im - p.im * q.re));
}

TD_INLINE td_c128 td_asin_c128(td_c128 z) { return td_arc(z, 0); }
TD_INLINE td_c128 td_acos_c128(td_c128 z) { return td_conjugate_c128(td_arc(z, 1)); }
TD_INLINE td_c128 td_asinh_c128(td_c128 z) { return td_over_i(td_arc(td_times_i_c128(z), 0)); }

TD_INLINE td_c128 td_acosh_c128(td_c128 z) {
  td_c128 arc = td_arc(z, 1);
  return td_make_c128(fabs(arc.im), copysign(arc.re, z.im));
}

TD_CALLED td_c128 td_atanh_c128(td_c128 z) {
  double x = fabs(z.re), y = z.im;
  if (td_is_vast(z)) {
    int infinite = x == TD_INFINITY || fabs(y) == TD_INFINITY;
    double re = infinite ? 0 : td_reciprocal_c128(z).re;
    return td_make_c128(copysign(re, z.re), y != y || re != re ? TD_NAN : copysign(TD_HALF_PI, y));
  }
  if (x == 0) return td_make_c128(z.re, atan(y));
  double re = x == 1 && fabs(y) < 0x1p-500 ? 0.5 * (TD_LN_2 - log(fabs(y)))
                                           : 0.25 * log1p(4 * x / ((1 - x) * (1 - x) + y * y));
  return td_make_c128(copysign(re, z.re), 0.5 * atan2(2 * y, (1 - x) * (1 + x) - y * y));
}

TD_INLINE td_c128 td_atan_c128(td_c128 z) { return td_over_i(td_atanh_c128(td_times_i_c128(z))); }

/* A small whole power is multiplied out, so that i squared is -1 and no more. */
TD_CALLED td_c128 td_pow_c128(td_c128 z, td_c128 w) {
  if (w.im == 0 && w.re == 0) return td_make_c128(1, 0);
  if (w.im == 0 && w.re == 1) return z;
  if (w.im == 0 && fabs(w.re) <= 100 && w.re == floor(w.re)) {
    int count = (int)fabs(w.re);
    td_c128 square = z;
    for (; count % 2 == 0; count /= 2) square = td_mul_c128(square, square);
    td_c128 power = square;
    while (count /= 2) {
      square = td_mul_c128(square, square);
      if (count % 2) power = td_mul_c128(power, square);
    }
    if (td_is_finite(power.re) && td_is_finite(power.im) && td_larger_part(power) > 0x1p-1020)
      return w.re < 0 ? td_reciprocal_c128(power) : power;
  }
  return td_exp_c128(td_mul_c128(w, td_log_c128(z)));
}

#define TD_WIDENED_1(name) \
  TD_INLINE td_c64 name##_c64(td_c64 a) { return td_c64_from_c128(name##_c128(td_widen_c64(a))); }
#define TD_WIDENED_2(name)                                                  \
  TD_INLINE td_c64 name##_c64(td_c64 a, td_c64 b) {                         \
    return td_c64_from_c128(name##_c128(td_widen_c64(a), td_widen_c64(b))); \
  }
#define TD_WIDENED(name, arity) TD_WIDENED_##arity(td_##name)
TD_EACH_COMPLEX_FUNCTION(TD_WIDENED)

#endif
