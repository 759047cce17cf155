/* The most used math rows, for processors that have a fused multiply-add. Nothing branches, and
 * every step is an IEEE operation, so loops over these vectorise and their tails give the same
 * bits.
 *
 * quick_NAME() is within 3 ULP for the usual operands. For the others it sets bits in *hard, and
 * the caller takes a slower way. hard has the width of the operands, to share their vector lanes.
 *
 * The f32 polynomials have the least relative error in the result, and the f64 ones are Chebyshev
 * interpolants. */
#ifndef TD_CPU_LOOPS_ELEMENTARY_H
#define TD_CPU_LOOPS_ELEMENTARY_H

#include "kernels/base/macros.h"
#include "kernels/ops/exp.h"

/* At this number floats step by 1, so a sum with it holds a whole number in its low bits. */
#define ROUNDER_f32 0x1.8p23f
#define ROUNDER_f64 0x1.8p52
#define FRACTION_BITS_f32 23
#define FRACTION_BITS_f64 52
#define LEAST_NORMAL_f32 0x1p-126f
#define LEAST_NORMAL_f64 0x1p-1022
#define LARGEST_ANGLE_f32 0x1p16f
#define LARGEST_ANGLE_f64 0x1p30

/* Each is a sum, whose later terms make up for the rounding of the earlier. */
static const float pi_f32[] = {0x1.921fb6p1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f};
static const double pi_f64[] = {0x1.921fb54442d18p1, 0x1.1a62633145c07p-53, -0x1.f1976b8p-109};
static const float ln2_f32[] = {0x1.62e43p-1f, -0x1.05c61p-29f};
static const double ln2_f64[] = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
static const float twelfth_f32[] = {0x1.555556p-4f, -0x1.555556p-29f};
static const double twelfth_f64[] = {0x1.5555555555555p-4, 0x1.5555555555555p-58};

/* Polynomials, from the constant term up. This is (sin r - r) / r^3 in r^2, for |r| <= pi / 2. */
static const float sine_f32[] = {-0x1.55554cp-3f, 0x1.110ed4p-7f, -0x1.9f6f2p-13f, 0x1.5da7f2p-19f};
static const double sine_f64[] = {
    -0x1.5555555555555p-3,  0x1.1111111111107p-7,  -0x1.a01a01a018aa4p-13, 0x1.71de3a5456157p-19,
    -0x1.ae6455a19c839p-26, 0x1.61240148670ffp-33, -0x1.ae5132b2ff2f5p-41, 0x1.89a3c52cec7fcp-49};

/* For 1 + r between the square roots of 1/2 and 2, and u = r / (1 + r / 2), log(1 + r) is
 *   r + r^2 log_f32(r),  u + u^3 log_f64(u^2),  and more closely  u + u^3 / 12 + u^5 long_log(u^2).
 */
static const float log_f32[] = {-0x1.fffffap-2f, 0x1.5556f2p-2f, -0x1.0004acp-2f, 0x1.98d314p-3f,
                                -0x1.535adap-3f, 0x1.3180ccp-3f, -0x1.251208p-3f, 0x1.65faf4p-4f};
static const double log_f64[] = {
    0x1.5555555555558p-4,  0x1.99999999952d8p-7,  0x1.2492492df26cep-9, 0x1.c71c62e40b94ep-12,
    0x1.7462b5152e8b5p-14, 0x1.39fe52a20dae1p-16, 0x1.2b58f4c8d6f65p-18};
static const float long_log_f32[] = {0x1.999ap-7f, 0x1.24528p-9f, 0x1.dfa10ep-12f};
static const double long_log_f64[] = {
    0x1.999999999999ap-7,  0x1.2492492492521p-9,  0x1.c71c71c6eaa18p-12, 0x1.745d177a95909p-14,
    0x1.3b1395d249d31p-16, 0x1.1118c7da52b4fp-18, 0x1.df7ccb1154ccdp-21, 0x1.e02e594eb7c1dp-23};

/* -log(erfc x) / x - 1, from 0 to 4. */
static const float erf_f32[] = {0x1.06ebaep-3f,   0x1.45f29p-1f,   0x1.a523d8p-4f,
                                -0x1.3cc2bep-6f,  0x1.dc1fc6p-13f, 0x1.43300ap-10f,
                                -0x1.8726acp-12f, 0x1.4acba4p-15f};

/* (atan t - t) / t^3 in t^2, from 0 to 1. */
static const float atan_f32[] = {-0x1.5554dcp-2f, 0x1.9978eep-3f, -0x1.230ab2p-3f, 0x1.b4dffep-4f,
                                 -0x1.355464p-4f, 0x1.61f8bcp-5f, -0x1.0c262ap-6f, 0x1.7ec704p-9f};

#define POLYNOMIAL(name, s, x) horner_##s(name##_##s, TD_COUNTOF(name##_##s), x)

#define DEFINE_PARTS(s, F, Bits, Signed, f)                                                        \
  TD_INLINE F horner_##s(const F *terms, int count, F x) {                                         \
    F sum = terms[count - 1];                                                                      \
    _Pragma("GCC unroll 8") for (int i = count - 2; i >= 0; i--) sum = fma##f(sum, x, terms[i]);   \
    return sum;                                                                                    \
  }                                                                                                \
  TD_INLINE void require_##s(int usual, Bits *hard) { *hard |= usual ? 0 : ~(Bits)0; }             \
  /* Whether x is positive, normal and finite. The sum takes those to the top of the signed range. \
   */                                                                                              \
  TD_INLINE int is_normal_##s(F x) {                                                               \
    const Bits least = td_bits_##s(LEAST_NORMAL_##s);                                              \
    return (Signed)(td_bits_##s(x) + least) >= (Signed)(2 * least);                                \
  }                                                                                                \
  TD_INLINE Bits sign_##s(F x) { return td_bits_##s(x) & td_bits_##s((F)-0.0); }                   \
  /* The sign of -1 to the power of the whole number in a sum with ROUNDER. */                     \
  TD_INLINE Bits parity_##s(F sum) { return td_bits_##s(sum) << (8 * sizeof(F) - 1); }             \
  TD_INLINE F flip_##s(F x, Bits sign) { return td_from_bits_##s(td_bits_##s(x) ^ sign); }         \
  /* A normal x > 0 times scale = 2^shift is 1 + rest, between the square roots of 1/2 and 2. */   \
  typedef struct {                                                                                 \
    F shift, scale, rest;                                                                          \
  } scaled_##s;                                                                                    \
  TD_INLINE scaled_##s scale_##s(F x) {                                                            \
    const Bits one = td_bits_##s(1), least = td_bits_##s((F)M_SQRT1_2);                            \
    const Bits fraction = td_bits_##s(LEAST_NORMAL_##s) - 1, rounder = td_bits_##s(ROUNDER_##s);   \
    Bits raised = td_bits_##s(x) + (one - least);                                                  \
    return (scaled_##s){td_from_bits_##s(rounder | one >> FRACTION_BITS_##s) -                     \
                            td_from_bits_##s(rounder | raised >> FRACTION_BITS_##s),               \
                        td_from_bits_##s(2 * one - (raised & ~fraction)),                          \
                        td_from_bits_##s((raised & fraction) + least) - 1};                        \
  }                                                                                                \
  /* For |x| <= TD_EXP_NORMAL, and NaN. */                                                         \
  TD_INLINE F expm1_##s(F x) {                                                                     \
    F sum = fma##f(x, (F)M_LOG2E, ROUNDER_##s), n = sum - ROUNDER_##s;                             \
    F r = fma##f(n, -ln2_##s[1], fma##f(n, -ln2_##s[0], x));                                       \
    F power = td_from_bits_##s((td_bits_##s(sum) << FRACTION_BITS_##s) + td_bits_##s(1));          \
    return fma##f(fma##f(r * r, td_exp_series_##s(r), r), power, power - 1);                       \
  }                                                                                                \
  /* sin(x - n pi), where that angle is at most pi / 2 in size. */                                 \
  TD_INLINE F turned_sine_##s(F x, F n, Bits *hard) {                                              \
    F r = fma##f(n, -pi_##s[2], fma##f(n, -pi_##s[1], fma##f(n, -pi_##s[0], x))), q = r * r;       \
    require_##s(x <= LARGEST_ANGLE_##s, hard);                                                     \
    /* It may round past 1 or -1. The bits of either sign count up with the magnitude. */          \
    Signed sine = (Signed)td_bits_##s(fma##f(r * q, POLYNOMIAL(sine, s, q), r)),                   \
           one = (Signed)td_bits_##s(1);                                                           \
    Bits capped = (Bits)(sine < one ? sine : one);                                                 \
    return td_from_bits_##s(capped < td_bits_##s(-1) ? capped : td_bits_##s(-1));                  \
  }

DEFINE_PARTS(f32, float, uint32_t, int32_t, f)
DEFINE_PARTS(f64, double, uint64_t, int64_t, )

TD_INLINE float log_of_rest_f32(float r) { return fmaf(r * r, POLYNOMIAL(log, f32, r), r); }

/* u is also r - u r / 2, in which its own rounding counts for little. */
TD_INLINE double log_of_rest_f64(double r) {
  double half = r * 0.5, u = r / (1 + half), q = u * u;
  return fma(-u, fma(-q, POLYNOMIAL(log, f64, q), half), r);
}

#define DEFINE_FUNCTIONS(s, F, Bits, f)                                                          \
  /* log(x / 2^shift), for a normal x > 0. */                                                    \
  TD_INLINE F shifted_log_##s(F x, F shift) {                                                    \
    scaled_##s at = scale_##s(x);                                                                \
    return fma##f(at.shift + shift, -ln2_##s[0], log_of_rest_##s(at.rest));                      \
  }                                                                                              \
  /* Adding -0 changes nothing, so the compiler leaves it out. */                                \
  TD_INLINE F quick_log_##s(F x, Bits *hard) {                                                   \
    require_##s(is_normal_##s(x), hard);                                                         \
    return shifted_log_##s(x, (F)-0.0);                                                          \
  }                                                                                              \
  /* The same bits for a normal x, and right for a subnormal one too. */                         \
  TD_INLINE F positive_log_##s(F x) {                                                            \
    int tiny = x < LEAST_NORMAL_##s;                                                             \
    return shifted_log_##s(tiny ? x * (F)0x1p64 : x, tiny ? 64 : 0);                             \
  }                                                                                              \
  /* The logarithm of any x, given one that is right if x is positive and finite. */             \
  TD_INLINE F finish_log_##s(F x, F positive) {                                                  \
    F limit = x == 0 ? -INFINITY : x < 0 ? NAN : x;                                              \
    return ((x > 0) & (x < INFINITY)) ? positive : limit;                                        \
  }                                                                                              \
  /* 1 + x may round, so the rest comes from x itself. */                                        \
  TD_INLINE F quick_log1p_##s(F x, Bits *hard) {                                                 \
    require_##s((x > -1) & (x < 1 / LEAST_NORMAL_##s), hard);                                    \
    scaled_##s at = scale_##s(1 + x);                                                            \
    return fma##f(at.shift, -ln2_##s[0], log_of_rest_##s(fma##f(x, at.scale, -(1 - at.scale)))); \
  }                                                                                              \
  TD_INLINE F quick_expm1_##s(F x, Bits *hard) {                                                 \
    require_##s(fabs##f(x) <= TD_EXP_NORMAL_##s, hard);                                          \
    return copysign##f(expm1_##s(x), x);                                                         \
  }                                                                                              \
  TD_INLINE F quick_tanh_##s(F x, const Bits *hard) {                                            \
    (void)hard;                                                                                  \
    F twice = fabs##f(x + x), grown = expm1_##s(twice > 40 ? 40 : twice);                        \
    return flip_##s(grown / (grown + 2), sign_##s(x));                                           \
  }                                                                                              \
  TD_INLINE F quick_sin_##s(F x, Bits *hard) {                                                   \
    F size = fabs##f(x), sum = fma##f(size, (F)M_1_PI, ROUNDER_##s);                             \
    return flip_##s(turned_sine_##s(size, sum - ROUNDER_##s, hard),                              \
                    parity_##s(sum) ^ sign_##s(x));                                              \
  }                                                                                              \
  TD_INLINE F quick_cos_##s(F x, Bits *hard) {                                                   \
    F size = fabs##f(x), sum = fma##f(size, (F)M_1_PI, (F)0.5) + ROUNDER_##s;                    \
    return flip_##s(turned_sine_##s(size, sum - ROUNDER_##s - (F)0.5, hard), parity_##s(sum));   \
  }

DEFINE_FUNCTIONS(f32, float, uint32_t, f)
DEFINE_FUNCTIONS(f64, double, uint64_t, )

/* For x >= 0. expm1 of it is -erf x, which rounds to -1 from 4 on. */
TD_INLINE float log_erfc_f32(float x) {
  x = x > 4 ? 4 : x;
  return -fmaf(x, POLYNOMIAL(erf, f32, x), x);
}

TD_INLINE float quick_atan2_f32(float y, float x, uint32_t *hard) {
  float rise = fabsf(y), run = fabsf(x);
  float t = (rise > run ? run : rise) / (rise > run ? rise : run), q = t * t;
  require_f32(t == t, hard); /* Two zeros or two infinities have no quotient. */
  float angle = fmaf(t * q, POLYNOMIAL(atan, f32, q), t);
  angle = rise > run ? pi_f32[0] / 2 - angle : angle;
  return flip_f32(x < 0 ? pi_f32[0] - angle : angle, sign_f32(y));
}

/* exp magnifies the error of y log x, so that is kept as a sum of two floats. NAME_lost is what the
 * rounding of NAME lost. Only the last step of the power rounds by much, so it is exact where the
 * dtype can hold it. */
#define DEFINE_POW(s, F, Bits, f)                                                            \
  TD_INLINE F long_logarithm_##s(F x, F *out_lost) {                                         \
    scaled_##s at = scale_##s(x);                                                            \
    F r = at.rest, half = r * (F)0.5, inverse = 1 / (1 + half);                              \
    F u = r * inverse, u_lost = fma##f(-u, half, r - u) * inverse;                           \
    F q = u * u, cube = q * u, cube_lost = fma##f(fma##f(u, u, -q), u, fma##f(q, u, -cube)); \
    F series = POLYNOMIAL(long_log, s, q), factor = fma##f(q, series, twelfth_##s[0]);       \
    F factor_lost = fma##f(q, series, twelfth_##s[0] - factor) + twelfth_##s[1];             \
    F near = fma##f(cube, factor, u), lost = fma##f(q * (F)0.25, u_lost, u_lost);            \
    lost = fma##f(cube, factor_lost, fma##f(cube_lost, factor, lost));                       \
    lost = fma##f(at.shift, -ln2_##s[1], lost + fma##f(cube, factor, u - near));             \
    F whole = fma##f(at.shift, -ln2_##s[0], near);                                           \
    *out_lost = lost + (fma##f(at.shift, -ln2_##s[0], -whole) + near);                       \
    return whole;                                                                            \
  }                                                                                          \
  /* e^(z + lost), where |z| <= TD_EXP_NORMAL. */                                            \
  TD_INLINE F long_exp_##s(F z, F lost) {                                                    \
    F sum = fma##f(z, (F)M_LOG2E, ROUNDER_##s), n = sum - ROUNDER_##s;                       \
    F r = fma##f(n, -ln2_##s[0], z), r_lost = fma##f(n, -ln2_##s[1], lost);                  \
    F line = 1 + r, rest = fma##f(r * r, td_exp_series_##s(r), 1 - line + r);                \
    F power = line + fma##f(line + rest, r_lost, rest);                                      \
    return td_from_bits_##s(td_bits_##s(power) + (td_bits_##s(sum) << FRACTION_BITS_##s));   \
  }                                                                                          \
  /* x^y, from the long logarithm of |x|. */                                                 \
  TD_INLINE F raise_##s(F x, F y, F logarithm, F lost, Bits *hard) {                         \
    F z = y * logarithm, power = long_exp_##s(z, fma##f(y, lost, fma##f(y, logarithm, -z))); \
    F sum = y + ROUNDER_##s;                                                                 \
    int whole = (sum - ROUNDER_##s == y) & (fabs##f(y) < ROUNDER_##s / 4),                   \
        zero = (x == 0) & (y > 0);                                                           \
    int normal = is_normal_##s(fabs##f(x)) & (fabs##f(z) <= TD_EXP_NORMAL_##s);              \
    require_##s((normal | zero) & (whole | (sign_##s(x) == 0)), hard);                       \
    return flip_##s(zero ? 0 : power, sign_##s(x) & parity_##s(sum));                        \
  }                                                                                          \
  TD_INLINE F quick_pow_##s(F x, F y, Bits *hard) {                                          \
    F lost, logarithm = long_logarithm_##s(fabs##f(x), &lost);                               \
    return raise_##s(x, y, logarithm, lost, hard);                                           \
  }

DEFINE_POW(f32, float, uint32_t, f)
DEFINE_POW(f64, double, uint64_t, )

#endif
