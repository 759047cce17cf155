/* The math rows, as explicit calls to SLEEF, except where elementary.h is quicker. SLEEF's tail is
 * padded to a whole vector, so that an element's bits do not depend on where it lies. */
#include <math.h>
#include <sleef.h>
#include <string.h>

#include "kernels/cpu/loops/elementary.h"
#include "kernels/cpu/shortcut.h"
#include "kernels/ops/pow.h"

/* Sleef_finz_exp f8 _u10 avx2, and the like. Without finz or cinz, sin, cos and tan choose their
 * method by the whole vector, so an element's bits would depend on its neighbours. */
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#define SLEEF_f32(name, accuracy) Sleef_finz_##name##f16_##accuracy##avx512f
#define SLEEF_f64(name, accuracy) Sleef_finz_##name##d8_##accuracy##avx512f
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32 };
#define SLEEF_f32(name, accuracy) Sleef_finz_##name##f8_##accuracy##avx2
#define SLEEF_f64(name, accuracy) Sleef_finz_##name##d4_##accuracy##avx2
#elif defined(__SSE2__)
enum { VECTOR_BYTES = 16 };
#define SLEEF_f32(name, accuracy) Sleef_cinz_##name##f4_##accuracy##sse2
#define SLEEF_f64(name, accuracy) Sleef_cinz_##name##d2_##accuracy##sse2
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16 };
#define SLEEF_f32(name, accuracy) Sleef_finz_##name##f4_##accuracy##advsimd
#define SLEEF_f64(name, accuracy) Sleef_finz_##name##d2_##accuracy##advsimd
#else
#error "tensord runs on x86-64 and aarch64"
#endif

enum { MENDED_AT_ONCE = 64, RAISED_AT_ONCE = 256 };

#define ARGUMENTS_1 x
#define ARGUMENTS_2 x, y

#define DEFINE_LOOP(name, arity, accuracy, suffix, T)                                      \
  static inline void vector_##name##suffix(T *out, const T *a, const T *b, size_t lanes) { \
    typedef T vector __attribute__((vector_size(VECTOR_BYTES)));                           \
    vector x = (vector){0} + 1, y = x;                                                     \
    memcpy(&x, a, lanes * sizeof(T));                                                      \
    if (arity > 1) memcpy(&y, b, lanes * sizeof(T));                                       \
    x = SLEEF##suffix(name, accuracy)(ARGUMENTS_##arity);                                  \
    memcpy(out, &x, lanes * sizeof(T));                                                    \
  }                                                                                        \
  static int loop_##name##suffix(void *out, const void *a, const void *b, const void *c,   \
                                 size_t count) {                                           \
    (void)c;                                                                               \
    const size_t lanes = VECTOR_BYTES / sizeof(T);                                         \
    const T *x = a, *y = arity > 1 ? b : a;                                                \
    size_t i = 0;                                                                          \
    for (; i + lanes <= count; i += lanes)                                                 \
      vector_##name##suffix((T *)out + i, x + i, y + i, lanes);                            \
    if (i < count) vector_##name##suffix((T *)out + i, x + i, y + i, count % lanes);       \
    return 0;                                                                              \
  }

#define TD_MATH(name, arity, accuracy, ...)       \
  DEFINE_LOOP(name, arity, accuracy, _f32, float) \
  DEFINE_LOOP(name, arity, accuracy, _f64, double)
#include "kernels/ops/rows.h"

/* SLEEF's fmod is undefined where the quotient overflows, and inexact near the ends of the range.
 * Such operands are rare, and the C library's takes them one at a time. */
#define DEFINE_WHOLE_FMOD(suffix, T, fabs, fmod, huge, tiny)                            \
  static inline int is_extreme##suffix(T a, T b) {                                      \
    return (fabs(a) > fabs(b) * (huge)) | (fabs(a) > (huge)) | (fabs(b) < (tiny));      \
  }                                                                                     \
  static int whole_fmod##suffix(void *out, const void *a, const void *b, const void *c, \
                                size_t count) {                                         \
    const T *x = a, *y = b;                                                             \
    loop_fmod##suffix(out, a, b, c, count);                                             \
    int any = 0;                                                                        \
    for (size_t i = 0; i < count; i++) any |= is_extreme##suffix(x[i], y[i]);           \
    for (size_t i = 0; any && i < count; i++)                                           \
      if (is_extreme##suffix(x[i], y[i])) ((T *)out)[i] = fmod(x[i], y[i]);             \
    return 0;                                                                           \
  }

DEFINE_WHOLE_FMOD(_f32, float, fabsf, fmodf, 1e30f, 1e-25f)
DEFINE_WHOLE_FMOD(_f64, double, fabs, fmod, 1e280, 1e-270)

/* These overflow early in SLEEF, or lose subnormals. The C library's takes such operands again. */
#define DEFINE_WHOLE(name, suffix, T, fabs, libm, tiny, huge)                                \
  static int whole_##name##suffix(void *restrict out, const void *restrict a, const void *b, \
                                  const void *c, size_t count) {                             \
    const T *x = a;                                                                          \
    loop_##name##suffix(out, a, b, c, count);                                                \
    int any = 0;                                                                             \
    for (size_t i = 0; i < count; i++) any |= IS_OUTSIDE(fabs(x[i]), tiny, huge);            \
    for (size_t i = 0; any && i < count; i++)                                                \
      if (IS_OUTSIDE(fabs(x[i]), tiny, huge)) ((T *)out)[i] = libm(x[i]);                    \
    return 0;                                                                                \
  }
#define IS_OUTSIDE(size, tiny, huge) ((((size) < (tiny)) & ((size) > 0)) | ((size) > (huge)))

/* The name, and the largest magnitude that SLEEF takes in f32 and in f64. */
#define EACH_LIMITED(X)  \
  X(sinh, 88.0f, 709.0)  \
  X(cosh, 88.0f, 709.0)  \
  X(expm1, 88.0f, 709.0) \
  X(asinh, 1e19f, 1e154) \
  X(acosh, 1e19f, 1e154) \
  X(log1p, 1e37f, 1e306)

#define DEFINE_LIMITED(name, huge_f32, huge_f64)                    \
  DEFINE_WHOLE(name, _f32, float, fabsf, name##f, 1e-36f, huge_f32) \
  DEFINE_WHOLE(name, _f64, double, fabs, name, 1e-305, huge_f64)
EACH_LIMITED(DEFINE_LIMITED)

static int any_pow_f32(void *restrict to, const void *restrict a, const void *restrict b,
                       const void *c, size_t count) {
  (void)c;
  const float *x = a, *y = b;
  float *out = to;
  int special = 0;
  for (size_t i = 0; i < count; i++) {
    out[i] = td_positive_pow_f32(fabsf(x[i]), y[i]);
    special |= !(x[i] > 0) | !(x[i] + fabsf(y[i]) < INFINITY);
  }
  for (size_t i = 0; special && i < count; i++) out[i] = td_finish_pow_f32(x[i], y[i], out[i]);
  return 0;
}

/* SLEEF's pow overflows a little early, so the C library's takes infinite results again. */
static int any_pow_f64(void *restrict to, const void *restrict a, const void *restrict b,
                       const void *c, size_t count) {
  const double *x = a, *y = b;
  double *out = to;
  loop_pow_f64(out, x, y, c, count);
  int any = 0;
  for (size_t i = 0; i < count; i++) any |= fabs(out[i]) == INFINITY;
  for (size_t i = 0; any && i < count; i++)
    if (fabs(out[i]) == INFINITY) out[i] = pow(x[i], y[i]);
  return 0;
}

#if defined(__FMA__) || defined(__aarch64__)
#define HAS_FMA 1
#define GENERAL_POW(suffix) quick_loop_pow##suffix

#define DEFINE_FMA_LOOPS(suffix, T, Bits, fma, trunc, fabs, copysign, whole_numbers_end)    \
  static int quick_exp##suffix(void *restrict out, const void *restrict a, const void *b,   \
                               const void *c, size_t count) {                               \
    (void)b, (void)c;                                                                       \
    const T *x = a;                                                                         \
    Bits hard = 0;                                                                          \
    for (size_t i = 0; i < count; i++) {                                                    \
      ((T *)out)[i] = td_exp_normal##suffix(x[i]);                                          \
      hard |= fabs(x[i]) <= TD_EXP_NORMAL##suffix ? 0 : ~(Bits)0;                           \
    }                                                                                       \
    for (size_t i = 0; hard && i < count; i++) ((T *)out)[i] = td_exp##suffix(x[i]);        \
    return 0;                                                                               \
  }                                                                                         \
  /* A small rounded quotient is at most one too high, and either way the rest is exact. */ \
  static int quick_fmod##suffix(void *restrict out, const void *restrict a,                 \
                                const void *restrict b, const void *c, size_t count) {      \
    int hard = 0;                                                                           \
    for (size_t i = 0; i < count; i++) {                                                    \
      T x = fabs(((const T *)a)[i]), y = fabs(((const T *)b)[i]);                           \
      T quotient = trunc(x / y), rest = fma(-quotient, y, x);                               \
      ((T *)out)[i] = copysign(rest < 0 ? rest + y : rest, ((const T *)a)[i]);              \
      hard |= !(quotient < (whole_numbers_end)) | (rest != rest);                           \
    }                                                                                       \
    return hard ? whole_fmod##suffix(out, a, b, c, count) : 0;                              \
  }

DEFINE_FMA_LOOPS(_f32, float, uint32_t, fmaf, truncf, fabsf, copysignf, 0x1p23f)
DEFINE_FMA_LOOPS(_f64, double, uint64_t, fma, trunc, fabs, copysign, 0x1p52)

#define OPERANDS_1(i) x[i]
#define OPERANDS_2(i) x[i], y[i]

/* Replaces the results of hard operands, and no others, with those of a loop that takes any. */
#define DEFINE_MEND(name, arity, suffix, T, Bits, library)                                   \
  static int mend_##name##suffix(T *restrict out, const T *restrict x, const T *restrict y,  \
                                 size_t count) {                                             \
    for (size_t first = 0; first < count; first += MENDED_AT_ONCE) {                         \
      size_t length = TD_MIN(count - first, MENDED_AT_ONCE);                                 \
      Bits hard[MENDED_AT_ONCE] = {0}, any = 0;                                              \
      for (size_t i = 0; i < length; i++) {                                                  \
        quick_##name##suffix(OPERANDS_##arity(first + i), &hard[i]);                         \
        any |= hard[i];                                                                      \
      }                                                                                      \
      if (!any) continue;                                                                    \
      T right[MENDED_AT_ONCE];                                                               \
      library##_##name##suffix(right, x + first, y + first, NULL, length);                   \
      for (size_t i = 0; i < length; i++) { /* A masked store may be slow. */                \
        Bits kept = td_bits##suffix(out[first + i]) & ~hard[i];                              \
        out[first + i] = td_from_bits##suffix(kept | (td_bits##suffix(right[i]) & hard[i])); \
      }                                                                                      \
    }                                                                                        \
    return 0;                                                                                \
  }

#define DEFINE_QUICK(name, arity, suffix, T, Bits)                                            \
  static int quick_loop_##name##suffix(void *restrict out, const void *restrict a,            \
                                       const void *restrict b, const void *c, size_t count) { \
    (void)c;                                                                                  \
    const T *x = a, *y = arity > 1 ? b : a;                                                   \
    Bits hard = 0;                                                                            \
    for (size_t i = 0; i < count; i++)                                                        \
      ((T *)out)[i] = quick_##name##suffix(OPERANDS_##arity(i), &hard);                       \
    return hard ? mend_##name##suffix(out, x, y, count) : 0;                                  \
  }

/* The name, the arity, and the prefix of the loop for hard operands. */
#define EACH_QUICK_F64(X) \
  X(log1p, 1, whole) X(expm1, 1, whole) X(tanh, 1, loop) X(sin, 1, loop) X(cos, 1, loop)
#define EACH_QUICK_F32(X) EACH_QUICK_F64(X) X(atan2, 2, loop)

#define DEFINE_QUICK_F32(name, arity, library)             \
  DEFINE_MEND(name, arity, _f32, float, uint32_t, library) \
  DEFINE_QUICK(name, arity, _f32, float, uint32_t)
#define DEFINE_QUICK_F64(name, arity, library)              \
  DEFINE_MEND(name, arity, _f64, double, uint64_t, library) \
  DEFINE_QUICK(name, arity, _f64, double, uint64_t)
EACH_QUICK_F32(DEFINE_QUICK_F32)
EACH_QUICK_F64(DEFINE_QUICK_F64)

/* Zeros are common under a logarithm, as in an entropy, so it has a mend that needs no library. */
#define DEFINE_QUICK_LOG(suffix, T, Bits)                                                       \
  static int mend_log##suffix(T *restrict out, const T *restrict x, const T *y, size_t count) { \
    (void)y;                                                                                    \
    Bits subnormal = 0;                                                                         \
    for (size_t i = 0; i < count; i++) {                                                        \
      out[i] = finish_log##suffix(x[i], out[i]);                                                \
      require##suffix(!((x[i] > 0) & (x[i] < LEAST_NORMAL##suffix)), &subnormal);               \
    }                                                                                           \
    for (size_t i = 0; subnormal && i < count; i++)                                             \
      out[i] = finish_log##suffix(x[i], positive_log##suffix(x[i]));                            \
    return 0;                                                                                   \
  }                                                                                             \
  DEFINE_QUICK(log, 1, suffix, T, Bits)

DEFINE_QUICK_LOG(_f32, float, uint32_t)
DEFINE_QUICK_LOG(_f64, double, uint64_t)

/* erf and pow take two passes. In one, an element's chain of steps would be too long for the
 * processor to overlap the next. */
static int quick_loop_erf_f32(void *restrict to, const void *restrict a, const void *b,
                              const void *c, size_t count) {
  (void)b, (void)c;
  const float *x = a;
  float *out = to;
  for (size_t i = 0; i < count; i++) out[i] = log_erfc_f32(fabsf(x[i]));
  for (size_t i = 0; i < count; i++) out[i] = copysignf(expm1_f32(out[i]), x[i]);
  return 0;
}

#define DEFINE_QUICK_POW(suffix, T, Bits, fabs)                                                \
  DEFINE_MEND(pow, 2, suffix, T, Bits, any)                                                    \
  static int quick_loop_pow##suffix(T *restrict out, const T *restrict x, const T *restrict y, \
                                    const void *c, size_t count) {                             \
    (void)c;                                                                                   \
    Bits hard = 0;                                                                             \
    for (size_t first = 0; first < count; first += RAISED_AT_ONCE) {                           \
      size_t end = TD_MIN(count, first + RAISED_AT_ONCE);                                      \
      T lost[RAISED_AT_ONCE];                                                                  \
      for (size_t i = first; i < end; i++)                                                     \
        out[i] = long_logarithm##suffix(fabs(x[i]), &lost[i - first]);                         \
      for (size_t i = first; i < end; i++)                                                     \
        out[i] = raise##suffix(x[i], y[i], out[i], lost[i - first], &hard);                    \
    }                                                                                          \
    return hard ? mend_pow##suffix(out, x, y, count) : 0;                                      \
  }

DEFINE_QUICK_POW(_f32, float, uint32_t, fabsf)
DEFINE_QUICK_POW(_f64, double, uint64_t, fabs)
#else
#define GENERAL_POW(suffix) any_pow##suffix

/* SLEEF's f64 exp overflows early too. */
static int whole_exp_f64(void *restrict out, const void *restrict a, const void *b, const void *c,
                         size_t count) {
  const double *x = a;
  loop_exp_f64(out, a, b, c, count);
  for (size_t i = 0; i < count; i++)
    if (x[i] > TD_EXP_NORMAL_f64) ((double *)out)[i] = exp(x[i]);
  return 0;
}
#endif

#define DEFINE_WHOLE_POW(suffix, T, Bits)                                                       \
  TD_INLINE void plain_pow##suffix(T *restrict out, const T *restrict x, T y, size_t count) {   \
    for (size_t i = 0; i < count; i++) out[i] = td_plain_pow##suffix(x[i], y);                  \
  }                                                                                             \
  static void spread_pow##suffix(T *out, const T *x, T y, size_t count) {                       \
    T exponents[RAISED_AT_ONCE];                                                                \
    for (size_t i = 0; i < TD_MIN(count, RAISED_AT_ONCE); i++) exponents[i] = y;                \
    for (size_t i = 0; i < count; i += RAISED_AT_ONCE)                                          \
      GENERAL_POW(suffix)(out + i, x + i, exponents, NULL, TD_MIN(count - i, RAISED_AT_ONCE));  \
  }                                                                                             \
  /* All the exponents are the same. */                                                         \
  static int fixed_pow##suffix(void *out, const void *a, const void *b, const void *c,          \
                               size_t count) {                                                  \
    (void)c;                                                                                    \
    T y = *(const T *)b;                                                                        \
    if (y == 2)                                                                                 \
      plain_pow##suffix(out, a, 2, count);                                                      \
    else if (y == 3)                                                                            \
      plain_pow##suffix(out, a, 3, count);                                                      \
    else if (y == (T)0.5)                                                                       \
      plain_pow##suffix(out, a, (T)0.5, count);                                                 \
    else                                                                                        \
      spread_pow##suffix(out, a, y, count);                                                     \
    return 0;                                                                                   \
  }                                                                                             \
  static int whole_pow##suffix(void *out, const void *a, const void *b, const void *c,          \
                               size_t count) {                                                  \
    const T *x = a, *y = b;                                                                     \
    Bits varies = 0, plain = 0;                                                                 \
    for (size_t i = 0; i < count; i++) varies |= td_bits##suffix(y[i]) ^ td_bits##suffix(y[0]); \
    if (!varies) return fixed_pow##suffix(out, a, b, c, count);                                 \
    GENERAL_POW(suffix)(out, x, y, c, count);                                                   \
    for (size_t i = 0; i < count; i++) plain |= td_pow_is_plain##suffix(y[i]);                  \
    for (size_t i = 0; plain && i < count; i++)                                                 \
      if (td_pow_is_plain##suffix(y[i])) ((T *)out)[i] = td_plain_pow##suffix(x[i], y[i]);      \
    return 0;                                                                                   \
  }

DEFINE_WHOLE_POW(_f32, float, uint32_t)
DEFINE_WHOLE_POW(_f64, double, uint64_t)

static const td_shortcut shortcuts[] = {
    TD_SHORTCUT(fixed_pow_f32, TD_APPLY(pow, TD_F32, TD_ANY(0, TD_F32), TD_SCALAR(1, TD_F32))),
    TD_SHORTCUT(fixed_pow_f64, TD_APPLY(pow, TD_F64, TD_ANY(0, TD_F64), TD_SCALAR(1, TD_F64))),
};

TD_DEFINE_FILL(math) {
  td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts));
#define TD_MATH(name, ...)                                \
  loops->apply[TD_OP_##name][TD_F32] = loop_##name##_f32; \
  loops->apply[TD_OP_##name][TD_F64] = loop_##name##_f64;
#include "kernels/ops/rows.h"
#define USE_WHOLE(name, ...)                               \
  loops->apply[TD_OP_##name][TD_F32] = whole_##name##_f32; \
  loops->apply[TD_OP_##name][TD_F64] = whole_##name##_f64;
  EACH_LIMITED(USE_WHOLE)
  loops->apply[TD_OP_fmod][TD_F32] = whole_fmod_f32;
  loops->apply[TD_OP_fmod][TD_F64] = whole_fmod_f64;
  loops->apply[TD_OP_pow][TD_F32] = whole_pow_f32;
  loops->apply[TD_OP_pow][TD_F64] = whole_pow_f64;
#ifdef HAS_FMA
  loops->apply[TD_OP_exp][TD_F32] = quick_exp_f32;
  loops->apply[TD_OP_exp][TD_F64] = quick_exp_f64;
  loops->apply[TD_OP_fmod][TD_F32] = quick_fmod_f32;
  loops->apply[TD_OP_fmod][TD_F64] = quick_fmod_f64;
#define USE_QUICK_F32(name, ...) loops->apply[TD_OP_##name][TD_F32] = quick_loop_##name##_f32;
#define USE_QUICK_F64(name, ...) loops->apply[TD_OP_##name][TD_F64] = quick_loop_##name##_f64;
  loops->apply[TD_OP_erf][TD_F32] = quick_loop_erf_f32;
  loops->apply[TD_OP_log][TD_F32] = quick_loop_log_f32;
  loops->apply[TD_OP_log][TD_F64] = quick_loop_log_f64;
  EACH_QUICK_F32(USE_QUICK_F32)
  EACH_QUICK_F64(USE_QUICK_F64)
#else
  loops->apply[TD_OP_exp][TD_F64] = whole_exp_f64;
#endif
}
