/* One loop for each pair of dtypes. */
#include "kernels/base/convert_inline.h"
#include "kernels/cpu/loops.h"

#ifdef __F16C__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* Converts the whole vectors that have an instruction of their own, and returns how many elements
 * that was. The instructions round as numeric.h does. */
TD_INLINE size_t cast_in_hardware(td_dtype to, void *out, td_dtype from, const void *in,
                                  size_t count) {
  size_t i = 0;
#ifdef __AVX512F__
  for (; from == TD_F16 && to == TD_F32 && i + 16 <= count; i += 16) {
    __m256i halves = _mm256_loadu_si256((const void *)((const uint16_t *)in + i));
    _mm512_storeu_ps((float *)out + i, _mm512_cvtph_ps(halves));
  }
  for (; from == TD_F32 && to == TD_F16 && i + 16 <= count; i += 16) {
    __m512 floats = _mm512_loadu_ps((const float *)in + i);
    _mm256_storeu_si256((void *)((uint16_t *)out + i),
                        _mm512_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }
#elif defined(__F16C__)
  for (; from == TD_F16 && to == TD_F32 && i + 8 <= count; i += 8) {
    __m128i halves = _mm_loadu_si128((const void *)((const uint16_t *)in + i));
    _mm256_storeu_ps((float *)out + i, _mm256_cvtph_ps(halves));
  }
  for (; from == TD_F32 && to == TD_F16 && i + 8 <= count; i += 8) {
    __m256 floats = _mm256_loadu_ps((const float *)in + i);
    _mm_storeu_si128((void *)((uint16_t *)out + i),
                     _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }
#elif defined(__aarch64__)
  for (; from == TD_F16 && to == TD_F32 && i + 4 <= count; i += 4) {
    float16x4_t halves = vreinterpret_f16_u16(vld1_u16((const uint16_t *)in + i));
    vst1q_f32((float *)out + i, vcvt_f32_f16(halves));
  }
  for (; from == TD_F32 && to == TD_F16 && i + 4 <= count; i += 4) {
    float16x4_t halves = vcvt_f16_f32(vld1q_f32((const float *)in + i));
    vst1_u16((uint16_t *)out + i, vreinterpret_u16_f16(halves));
  }
#endif
  (void)to, (void)out, (void)from, (void)in, (void)count;
  return i;
}

/* The casts of complex numbers that plans have. The parts are moved one by one, since the compiler
 * vectorises no copy of a struct. */
#define DEFINE_COMPLEX_CASTS(s, F)                                                                \
  TD_INLINE void cast_to_##s(td_##s *restrict out, td_dtype part, td_dtype from, size_t size,     \
                             const char *restrict in, size_t count) {                             \
    bool pairs = from == TD_C64 || from == TD_C128;                                               \
    for (size_t i = 0; i < count; i++) {                                                          \
      F re, im = 0;                                                                               \
      td_convert_inline(part, &re, td_part_dtype(from), in + i * size);                           \
      if (pairs) td_convert_inline(part, &im, td_part_dtype(from), in + i * size + size / 2);     \
      out[i].re = re;                                                                             \
      out[i].im = im;                                                                             \
    }                                                                                             \
  }                                                                                               \
  TD_INLINE void cast_from_##s(td_dtype to, void *restrict out, const td_##s *restrict in,        \
                               size_t count) {                                                    \
    TD_ASSERT(to == TD_BOOL || td_dtype_size(to) == sizeof(F));                                   \
    if (to == TD_BOOL)                                                                            \
      for (size_t i = 0; i < count; i++) ((uint8_t *)out)[i] = (in[i].re != 0) | (in[i].im != 0); \
    else                                                                                          \
      for (size_t i = 0; i < count; i++) ((F *)out)[i] = in[i].re;                                \
  }

DEFINE_COMPLEX_CASTS(c64, float)
DEFINE_COMPLEX_CASTS(c128, double)

TD_INLINE void cast_between_reals(td_dtype to, void *restrict out, td_dtype from, size_t size,
                                  const char *restrict in, size_t count) {
  switch (to) {
#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits)                \
  case TD_##ID:                                                                      \
    for (size_t i = cast_in_hardware(TD_##ID, out, from, in, count); i < count; i++) \
      td_convert_inline(TD_##ID, (T *)out + i, from, in + i * size);                 \
    break;
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
    default: break;
  }
}

TD_INLINE void cast_from(td_dtype to, void *restrict out, td_dtype from, size_t size,
                         const void *restrict in, size_t count) {
  if (to == TD_C64)
    cast_to_c64(out, TD_F32, from, size, in, count);
  else if (to == TD_C128)
    cast_to_c128(out, TD_F64, from, size, in, count);
  else if (from == TD_C64)
    cast_from_c64(to, out, in, count);
  else if (from == TD_C128)
    cast_from_c128(to, out, in, count);
  else
    cast_between_reals(to, out, from, size, in, count);
}

#define TD_DTYPE(ID, name, long_name, protocol_name, kind, T, digits)               \
  static void cast_##name(td_dtype to, void *restrict out, const void *restrict in, \
                          size_t count) {                                           \
    cast_from(to, out, TD_##ID, sizeof(T), in, count);                              \
  }
#include "kernels/base/dtypes.def"
#undef TD_DTYPE

TD_DEFINE_FILL(cast) {
#define TD_DTYPE(ID, name, ...) loops->cast[TD_##ID] = cast_##name;
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
}
