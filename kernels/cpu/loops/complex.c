/* The loops of complex arithmetic. The compiler vectorises them. */
#include "kernels/cpu/loops/complex.h"

#include "kernels/cpu/shortcut.h"

TD_EACH_COMPLEX_ARITHMETIC(TD_COMPLEX_LOOPS)

#ifdef __AVX2__
#include <immintrin.h>

/* The compiler would sort the parts into vectors of their own, and back. Here they stay in pairs.
 * The last three arguments are the permutations that give the real parts twice, the imaginary ones
 * twice, and the two swapped. */
#define DEFINE_PRODUCT(s, V, p, real, imaginary, swapped)                                          \
  static int multiply_##s(void *out, const void *a, const void *b, const void *c, size_t count) {  \
    size_t done = count * sizeof(td_##s) / sizeof(V) * sizeof(V);                                  \
    for (size_t at = 0; at < done; at += sizeof(V)) {                                              \
      V x = _mm256_loadu_##p((const void *)((const char *)a + at));                                \
      V y = _mm256_loadu_##p((const void *)((const char *)b + at));                                \
      V crossed = _mm256_permute_##p(x, imaginary) * _mm256_permute_##p(y, swapped);               \
      _mm256_storeu_##p((void *)((char *)out + at),                                                \
                        _mm256_addsub_##p(_mm256_permute_##p(x, real) * y, crossed));              \
    }                                                                                              \
    size_t rest = count - done / sizeof(td_##s);                                                   \
    return rest ? loop_mul_##s((char *)out + done, (const char *)a + done, (const char *)b + done, \
                               c, rest)                                                            \
                : 0;                                                                               \
  }

DEFINE_PRODUCT(c64, __m256, ps, 0xa0, 0xf5, 0xb1)
DEFINE_PRODUCT(c128, __m256d, pd, 0x0, 0xf, 0x5)
#endif

#define DEFINE_MODULUS(s, F)                                                                       \
  static int modulus_##s(void *restrict out, const void *restrict a, const void *b, const void *c, \
                         size_t count) {                                                           \
    (void)b, (void)c;                                                                              \
    for (size_t i = 0; i < count; i++) ((F *)out)[i] = td_abs_##s(TD_PARTS(s, a)).re;              \
    return 0;                                                                                      \
  }

DEFINE_MODULUS(c64, float)
DEFINE_MODULUS(c128, double)

#ifdef __AVX2__
/* The plain root differs only where it is NaN, since an infinite part outweighs that. */
static int quick_modulus_c64(void *out, const void *a, const void *b, const void *c, size_t count) {
  const float *parts = a;
  __m128 nans = _mm_setzero_ps();
  size_t i = 0;
  for (; i < count / 4 * 4; i += 4) {
    __m256d first = _mm256_cvtps_pd(_mm_loadu_ps(parts + 2 * i));
    __m256d second = _mm256_cvtps_pd(_mm_loadu_ps(parts + 2 * i + 4));
    first *= first, second *= second;
    __m256d sums = _mm256_unpacklo_pd(first, second) + _mm256_unpackhi_pd(first, second);
    __m128 roots = _mm256_cvtpd_ps(_mm256_sqrt_pd(sums));
    nans = _mm_or_ps(nans, _mm_cmpunord_ps(roots, roots));
    _mm_storeu_ps((float *)out + i, _mm_permute_ps(roots, 0xd8));
  }
  if (_mm_movemask_ps(nans)) i = 0;
  return i < count ? modulus_c64((float *)out + i, parts + 2 * i, b, c, count - i) : 0;
}
#else
#define quick_modulus_c64 modulus_c64
#endif

static const td_shortcut shortcuts[] = {
    TD_SHORTCUT(quick_modulus_c64, TD_CAST(TD_F32, TD_APPLY(abs, TD_C64, TD_ANY(0, TD_C64)))),
    TD_SHORTCUT(modulus_c128, TD_CAST(TD_F64, TD_APPLY(abs, TD_C128, TD_ANY(0, TD_C128)))),
};

TD_DEFINE_FILL(complex) {
  TD_EACH_COMPLEX_ARITHMETIC(TD_SET_COMPLEX_LOOPS)
#ifdef __AVX2__
  loops->apply[TD_OP_mul][TD_C64] = multiply_c64;
  loops->apply[TD_OP_mul][TD_C128] = multiply_c128;
#endif
  td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts));
}
