/* Conversions of one element between dtypes, as C and as CUDA (see portable.h).
 *
 * A cast is td_DST_from_WIDE(td_widen_SRC(x)). Widening is exact, and gives an i64, u64, f32, f64
 * or c128. So a new dtype adds six functions here and not one for each pair, and the compiler folds
 * the two halves together. Nothing branches, so that loops over these vectorise.
 * From a complex number, bool looks at both parts and the other real dtypes take the real one. */
#ifndef TD_BASE_NUMERIC_H
#define TD_BASE_NUMERIC_H

#ifndef __CUDACC_RTC__
#include "kernels/base/portable.h"
#endif

/* A GPU moves a complex number as one word. */
#ifdef __CUDACC_RTC__
#define TD_ONE_WORD(bytes) alignas(bytes)
#else
#define TD_ONE_WORD(bytes)
#endif

#define TD_DEFINE_COMPLEX(s, F)                      \
  typedef struct TD_ONE_WORD(2 * sizeof(F)) td_##s { \
    F re, im;                                        \
  } td_##s;                                          \
  TD_INLINE td_##s td_make_##s(F re, F im) {         \
    td_##s z = {re, im};                             \
    return z;                                        \
  }

TD_DEFINE_COMPLEX(c64, float)
TD_DEFINE_COMPLEX(c128, double)

TD_INLINE int64_t td_widen_bool(uint8_t x) { return x != 0; }
TD_INLINE int64_t td_widen_i8(int8_t x) { return x; }
TD_INLINE int64_t td_widen_i16(int16_t x) { return x; }
TD_INLINE int64_t td_widen_i32(int32_t x) { return x; }
TD_INLINE int64_t td_widen_i64(int64_t x) { return x; }
TD_INLINE int64_t td_widen_u8(uint8_t x) { return x; }
TD_INLINE int64_t td_widen_u16(uint16_t x) { return x; }
TD_INLINE int64_t td_widen_u32(uint32_t x) { return x; }
TD_INLINE uint64_t td_widen_u64(uint64_t x) { return x; }
TD_INLINE float td_widen_f32(float x) { return x; }
TD_INLINE double td_widen_f64(double x) { return x; }
TD_INLINE td_c128 td_widen_c64(td_c64 x) { return td_make_c128(x.re, x.im); }
TD_INLINE td_c128 td_widen_c128(td_c128 x) { return x; }
TD_INLINE float td_widen_bf16(uint16_t x) { return td_from_bits_f32((uint32_t)x << 16); }

TD_INLINE uint16_t td_bf16_from_f32(float x) {
  uint32_t bits = td_bits_f32(x);
  uint32_t rounded = bits + 0x7fffu + ((bits >> 16) & 1u);
  return (uint16_t)((x != x ? bits | 0x400000u : rounded) >> 16);
}

#ifdef __CUDA_ARCH__
TD_INLINE float td_widen_f16(uint16_t x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
}

TD_INLINE uint16_t td_f16_from_f32(float x) {
  uint16_t half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}
#else
TD_INLINE float td_widen_f16(uint16_t x) {
  int32_t magnitude = x & 0x7fff;
  uint32_t rebiased = ((uint32_t)magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
  uint32_t subnormal = td_bits_f32((float)magnitude * 0x1p-24f);
  return td_from_bits_f32((magnitude < 0x400 ? subnormal : rebiased) | (x & 0x8000u) << 16);
}

TD_INLINE uint16_t td_f16_from_f32(float x) {
  uint32_t bits = td_bits_f32(x), magnitude = bits & 0x7fffffffu;
  /* At 0.5 an f32 steps by 2^-24, as an f16 subnormal does, so the addition does the rounding. */
  uint32_t subnormal = td_bits_f32(td_from_bits_f32(magnitude) + 0.5f) - td_bits_f32(0.5f);
  uint32_t normal = (magnitude - (112u << 23) + 0xfffu + ((magnitude >> 13) & 1u)) >> 13;
  uint32_t half = magnitude < 113u << 23 ? subnormal : normal;
  half = magnitude >= 143u << 23 ? 0x7c00u : half;
  half = magnitude > 0x7f800000u ? 0x7e00u : half;
  return (uint16_t)(half | ((bits >> 16) & 0x8000u));
}
#endif

/* These round to odd: toward zero, with the last bit set if anything was lost. A second rounding,
 * to fewer bits, then gives what one rounding of the original would have. */
TD_INLINE float td_odd_from_f64(double x) {
  float nearest = (float)x;
  double back = nearest;
  uint32_t toward_zero = td_bits_f32(nearest) - (fabs(back) > fabs(x) ? 1u : 0u);
  return td_from_bits_f32(toward_zero | (back != x ? 1u : 0u));
}

TD_INLINE float td_odd_from_u64(uint64_t x) {
  uint64_t sticky = (x & ~(uint64_t)0x7ff) | ((x & 0x7ff) ? 0x800 : 0);
  return td_odd_from_f64((double)(x >> 53 ? sticky : x));
}

TD_INLINE float td_odd_from_i64(int64_t x) {
  float magnitude = td_odd_from_u64(x < 0 ? 0 - (uint64_t)x : (uint64_t)x);
  return x < 0 ? -magnitude : magnitude;
}

/* An integer that f32 would round is past f16's range either way. */
TD_INLINE uint16_t td_f16_from_i64(int64_t x) { return td_f16_from_f32((float)x); }
TD_INLINE uint16_t td_f16_from_u64(uint64_t x) { return td_f16_from_f32((float)x); }
TD_INLINE uint16_t td_f16_from_f64(double x) { return td_f16_from_f32(td_odd_from_f64(x)); }
TD_INLINE uint16_t td_bf16_from_i64(int64_t x) { return td_bf16_from_f32(td_odd_from_i64(x)); }
TD_INLINE uint16_t td_bf16_from_u64(uint64_t x) { return td_bf16_from_f32(td_odd_from_u64(x)); }
TD_INLINE uint16_t td_bf16_from_f64(double x) { return td_bf16_from_f32(td_odd_from_f64(x)); }

#define TD_DEFINE_FROM_INTEGERS(name, T, expression)            \
  TD_INLINE T name##_from_i64(int64_t x) { return expression; } \
  TD_INLINE T name##_from_u64(uint64_t x) { return expression; }

#define TD_DEFINE_FROM_ALL(name, T, expression)               \
  TD_DEFINE_FROM_INTEGERS(name, T, expression)                \
  TD_INLINE T name##_from_f32(float x) { return expression; } \
  TD_INLINE T name##_from_f64(double x) { return expression; }

TD_DEFINE_FROM_ALL(td_bool, uint8_t, x != 0)
TD_DEFINE_FROM_ALL(td_f32, float, (float)x)
TD_DEFINE_FROM_ALL(td_f64, double, (double)x)
TD_DEFINE_FROM_ALL(td_c64, td_c64, td_make_c64((float)x, 0))
TD_DEFINE_FROM_ALL(td_c128, td_c128, td_make_c128((double)x, 0))

#define TD_DEFINE_FROM_REAL_PART(name, T) \
  TD_INLINE T name##_from_c128(td_c128 x) { return name##_from_f64(x.re); }

TD_DEFINE_FROM_REAL_PART(td_f16, uint16_t)
TD_DEFINE_FROM_REAL_PART(td_bf16, uint16_t)
TD_DEFINE_FROM_REAL_PART(td_f32, float)
TD_DEFINE_FROM_REAL_PART(td_f64, double)
TD_INLINE uint8_t td_bool_from_c128(td_c128 x) { return (x.re != 0) | (x.im != 0); }
TD_INLINE td_c64 td_c64_from_c128(td_c128 x) { return td_make_c64((float)x.re, (float)x.im); }
TD_INLINE td_c128 td_c128_from_c128(td_c128 x) { return x; }

/* Truncates and saturates; NaN gives 0. low and end, one past the largest value, are exact. */
#define TD_DEFINE_SATURATING(name, T, from, F, low, end, largest) \
  TD_INLINE T name##_from_##from(F x) {                           \
    F raised = x < (F)(low) ? (F)(low) : x;                       \
    T inside = (T)(raised < (F)(end) ? raised : (F)0);            \
    return x >= (F)(end) ? (T)(largest) : inside;                 \
  }

#define TD_DEFINE_INTEGER(name, T, low, end, largest)           \
  TD_DEFINE_FROM_INTEGERS(name, T, (T)x)                        \
  TD_DEFINE_SATURATING(name, T, f32, float, low, end, largest)  \
  TD_DEFINE_SATURATING(name, T, f64, double, low, end, largest) \
  TD_DEFINE_FROM_REAL_PART(name, T)

TD_DEFINE_INTEGER(td_i8, int8_t, -0x1p7, 0x1p7, 0x7f)
TD_DEFINE_INTEGER(td_i16, int16_t, -0x1p15, 0x1p15, 0x7fff)
TD_DEFINE_INTEGER(td_i32, int32_t, -0x1p31, 0x1p31, 0x7fffffff)
TD_DEFINE_INTEGER(td_i64, int64_t, -0x1p63, 0x1p63, 0x7fffffffffffffff)
TD_DEFINE_INTEGER(td_u8, uint8_t, 0, 0x1p8, 0xff)
TD_DEFINE_INTEGER(td_u16, uint16_t, 0, 0x1p16, 0xffff)
TD_DEFINE_INTEGER(td_u32, uint32_t, 0, 0x1p32, 0xffffffffu)
TD_DEFINE_INTEGER(td_u64, uint64_t, 0, 0x1p64, 0xffffffffffffffffu)

#endif
