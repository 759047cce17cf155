/* The rows' arithmetic on complex numbers, as C and as CUDA (see kernels/base/portable.h). Row NAME
 * computes with td_NAME_c64() and td_NAME_c128(). An answer that is real or bool is in the real
 * part, and the node's last cast takes it from there.
 *
 * Each step is one of IEEE 754's basic operations, so every device gives the same bits. Nothing
 * branches, so that loops over these vectorise. complex_functions.h has the other rows. */
#ifndef TD_OPS_COMPLEX_ARITHMETIC_H
#define TD_OPS_COMPLEX_ARITHMETIC_H

#ifndef __CUDACC_RTC__
#include "kernels/base/numeric.h"
#endif

/* clang-format off */
/* X(row, arity) */
#define TD_EACH_COMPLEX_ARITHMETIC(X)                                                     \
  X(add, 2) X(sub, 2) X(mul, 2) X(div, 2) X(reciprocal, 1) X(negative, 1) X(abs, 1)       \
  X(round, 1) X(equal, 2) X(not_equal, 2) X(logical_not, 1) X(has_infinity, 1) X(where, 3) \
  X(imag, 1) X(complex, 2) X(conjugate, 1) X(times_i, 1)
/* clang-format on */

#define TD_INFINITY td_from_bits_f64(0x7ff0000000000000u)

/* -x. Where GCC 12 sees a difference of products beside a sum of them, it fuses one product into
 * each, whatever it was told. It does not see through this. */
TD_INLINE float td_flipped_c64(float x) { return td_from_bits_f32(td_bits_f32(x) ^ 0x80000000u); }
TD_INLINE double td_flipped_c128(double x) {
  return td_from_bits_f64(td_bits_f64(x) ^ 0x8000000000000000u);
}

#define TD_DEFINE_COMPLEX_ARITHMETIC(s, Z, F, f)                                                   \
  TD_INLINE Z td_add_##s(Z a, Z b) { return td_make_##s(a.re + b.re, a.im + b.im); }               \
  TD_INLINE Z td_sub_##s(Z a, Z b) { return td_make_##s(a.re - b.re, a.im - b.im); }               \
  TD_INLINE Z td_mul_##s(Z a, Z b) {                                                               \
    return td_make_##s(a.re * b.re + td_flipped_##s(a.im) * b.im, a.re * b.im + a.im * b.re);      \
  }                                                                                                \
  TD_INLINE Z td_negative_##s(Z a) { return td_make_##s(-a.re, -a.im); }                           \
  TD_INLINE Z td_conjugate_##s(Z a) { return td_make_##s(a.re, -a.im); }                           \
  TD_INLINE Z td_times_i_##s(Z a) { return td_make_##s(-a.im, a.re); }                             \
  TD_INLINE Z td_round_##s(Z a) { return td_make_##s(rint##f(a.re), rint##f(a.im)); }              \
  TD_INLINE Z td_imag_##s(Z a) { return td_make_##s(a.im, 0); }                                    \
  TD_INLINE Z td_complex_##s(Z a, Z b) { return td_make_##s(a.re, b.re); }                         \
  TD_INLINE Z td_truth_##s(int holds) { return td_make_##s(holds ? (F)1 : (F)0, 0); }              \
  TD_INLINE Z td_equal_##s(Z a, Z b) { return td_truth_##s((a.re == b.re) & (a.im == b.im)); }     \
  TD_INLINE Z td_not_equal_##s(Z a, Z b) { return td_truth_##s((a.re != b.re) | (a.im != b.im)); } \
  TD_INLINE Z td_logical_not_##s(Z a) { return td_truth_##s((a.re == 0) & (a.im == 0)); }          \
  TD_INLINE Z td_has_infinity_##s(Z a) {                                                           \
    F x = fabs##f(a.re), y = fabs##f(a.im), infinity = (F)TD_INFINITY;                             \
    return td_truth_##s((x == infinity) | (y == infinity));                                        \
  }                                                                                                \
  TD_INLINE Z td_where_##s(Z a, Z b, Z c) {                                                        \
    return td_make_##s(a.re != 0 ? b.re : c.re, a.re != 0 ? b.im : c.im);                          \
  }

TD_DEFINE_COMPLEX_ARITHMETIC(c64, td_c64, float, f)
TD_DEFINE_COMPLEX_ARITHMETIC(c128, td_c128, double, )

TD_INLINE td_c128 td_scaled(td_c128 z, double by) { return td_make_c128(z.re * by, z.im * by); }

/* The larger magnitude of the two parts. With a NaN it may be either part's. */
TD_INLINE double td_larger_part(td_c128 z) {
  return fabs(z.re) > fabs(z.im) ? fabs(z.re) : fabs(z.im);
}

/* The modulus, where the squares are in range. An infinite part outweighs a NaN. */
TD_INLINE double td_plain_modulus(td_c128 z) {
  double x = fabs(z.re), y = fabs(z.im), root = sqrt(x * x + y * y), infinity = TD_INFINITY;
  return ((x == infinity) | (y == infinity)) ? infinity : root;
}

TD_INLINE double td_modulus(td_c128 z) {
  double size = td_larger_part(z);
  double in = size > 0x1p500 ? 0x1p-600 : size < 0x1p-500 ? 0x1p600 : 1;
  double out = size > 0x1p500 ? 0x1p600 : size < 0x1p-500 ? 0x1p-600 : 1;
  return td_plain_modulus(td_scaled(z, in)) * out;
}

TD_INLINE td_c128 td_abs_c128(td_c128 a) { return td_make_c128(td_modulus(a), 0); }
TD_INLINE td_c64 td_abs_c64(td_c64 a) {
  return td_make_c64((float)td_plain_modulus(td_widen_c64(a)), 0);
}

/* Smith's method: a / b is the result over *out_divisor, and nothing is squared. A divisor that is
 * real or imaginary divides each part by itself, so an infinite part leaves the other alone. */
TD_INLINE td_c128 td_quotient_parts(td_c128 a, td_c128 b, double *out_divisor) {
  /* Where b's imaginary part is the larger, both are turned by a right angle. */
  int turns = fabs(b.im) > fabs(b.re);
  double x = turns ? a.im : a.re, y = turns ? -a.re : a.im;
  double p = turns ? b.im : b.re, q = turns ? -b.re : b.im;
  double ratio = q / p, re = x + y * ratio, im = y + td_flipped_c128(x) * ratio,
         divisor = p + q * ratio;
  *out_divisor = q == 0 ? p : divisor;
  return td_make_c128(q == 0 ? x : re, q == 0 ? y : im);
}

TD_INLINE td_c64 td_div_c64(td_c64 a, td_c64 b) {
  double divisor;
  td_c128 parts = td_quotient_parts(td_widen_c64(a), td_widen_c64(b), &divisor);
  return td_c64_from_c128(td_scaled(parts, 1 / divisor));
}

/* Takes a number away from the ends of the range, where the sums in a quotient would leave it. */
TD_INLINE double td_inward(double size, double if_large, double if_small) {
  return size > 0x1p1022 ? if_large : size < 0x1p-960 ? if_small : 1;
}

TD_INLINE td_c128 td_div_c128(td_c128 a, td_c128 b) {
  int has_sums = (b.re != 0) & (b.im != 0);
  double top = has_sums ? td_larger_part(a) : 1, divisor;
  double bottom = td_inward(has_sums ? td_larger_part(b) : 1, 0.5, 0x1p120);
  td_c128 parts =
      td_quotient_parts(td_scaled(a, td_inward(top, 0.5, 0x1p120)), td_scaled(b, bottom), &divisor);
  return td_scaled(td_make_c128(parts.re / divisor, parts.im / divisor),
                   bottom * td_inward(top, 2, 0x1p-120));
}

TD_INLINE td_c64 td_reciprocal_c64(td_c64 a) { return td_div_c64(td_make_c64(1, 0), a); }
TD_INLINE td_c128 td_reciprocal_c128(td_c128 a) { return td_div_c128(td_make_c128(1, 0), a); }

#endif
