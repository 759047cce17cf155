/* One loop for each pair of dtypes. */
#include "kernels/base/convert_inline.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"

#ifdef __F16C__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__F16C__) && !defined(__AVX512F__)
/* Rounds as td_bf16_from_f32() does, into the upper halves. */
TD_INLINE __m256i round_to_bf16(const float *from) {
  __m256 x = _mm256_loadu_ps(from);
  vector_u32 bits = (vector_u32)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (__m256i)_mm256_blendv_ps((__m256)rounded, (__m256)(bits | 0x400000),
                                   _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
}

/* The whole vectors of some common casts, for which the compiler finds longer loops. */
TD_INLINE size_t cast_by_hand(td_dtype to, void *out, td_dtype from, const void *in, size_t count) {
  size_t i = 0;
  for (; from == TD_F32 && to == TD_BF16 && i < count / 16 * 16; i += 16) {
    __m256i first = _mm256_srli_epi32(round_to_bf16((const float *)in + i), 16);
    __m256i second = _mm256_srli_epi32(round_to_bf16((const float *)in + i + 8), 16);
    _mm256_storeu_si256((void *)((uint16_t *)out + i),
                        _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), 0xd8));
  }
  for (; from == TD_BF16 && to == TD_F32 && i < count / 16 * 16; i += 16) {
    __m256i halves = _mm256_permute4x64_epi64(
        _mm256_loadu_si256((const void *)((const uint16_t *)in + i)), 0xd8);
    _mm256_storeu_si256((void *)((float *)out + i),
                        _mm256_unpacklo_epi16(_mm256_setzero_si256(), halves));
    _mm256_storeu_si256((void *)((float *)out + i + 8),
                        _mm256_unpackhi_epi16(_mm256_setzero_si256(), halves));
  }
  for (; from == TD_U8 && to == TD_F32 && i < count / 8 * 8; i += 8) {
    __m256i whole = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)((const uint8_t *)in + i)));
    _mm256_storeu_ps((float *)out + i, _mm256_cvtepi32_ps(whole));
  }
  /* The instruction gives the lowest integer for all that is out of range, and for NaN. */
  for (; from == TD_F32 && to == TD_I32 && i < count / 8 * 8; i += 8) {
    __m256 x = _mm256_loadu_ps((const float *)in + i);
    __m256i above = (__m256i)_mm256_cmp_ps(x, _mm256_set1_ps(0x1p31f), _CMP_GE_OQ);
    __m256i number = (__m256i)_mm256_cmp_ps(x, x, _CMP_ORD_Q);
    _mm256_storeu_si256((void *)((int32_t *)out + i), (_mm256_cvttps_epi32(x) ^ above) & number);
  }
  return i;
}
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
  i = cast_by_hand(to, out, from, in, count);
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

#if defined(__x86_64__) && !defined(__AVX512DQ__)
/* No vector instruction converts an i64. At 1.5 * 2^52 doubles step by 1, so one of up to 51 bits
 * can be added to the bits of that. Returns whether all were so small. */
TD_INLINE bool cast_small_i64(td_dtype to, void *restrict out, const uint64_t *restrict in,
                              size_t count) {
  uint64_t all = 0;
  for (size_t i = 0; i < count; i++) {
    double exact = td_from_bits_f64(td_bits_f64(0x1.8p52) + in[i]) - 0x1.8p52;
    all |= in[i] + ((uint64_t)1 << 51);
    if (to == TD_F32)
      ((float *)out)[i] = (float)exact;
    else
      ((double *)out)[i] = exact;
  }
  return all >> 52 == 0;
}
#endif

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
#if defined(__x86_64__) && !defined(__AVX512DQ__)
  if (from == TD_I64 && to == TD_F32 && cast_small_i64(TD_F32, out, (const void *)in, count))
    return;
  if (from == TD_I64 && to == TD_F64 && cast_small_i64(TD_F64, out, (const void *)in, count))
    return;
#endif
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
