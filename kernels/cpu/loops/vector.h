/* The widest vectors of the instruction set that is being compiled for. */
#ifndef TD_CPU_LOOPS_VECTOR_H
#define TD_CPU_LOOPS_VECTOR_H

#include "kernels/base/portable.h"

/* TD_FMA_s(a, b, c) is a * b + c, in one instruction where there is one. */
#if defined(__AVX512F__)
#define TD_VECTOR_BYTES 64
#define TD_FMA_f32(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)
#define TD_FMA_f64(a, b, c) __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)
#elif defined(__AVX2__)
#define TD_VECTOR_BYTES 32
#define TD_FMA_f32 __builtin_ia32_vfmaddps256
#define TD_FMA_f64 __builtin_ia32_vfmaddpd256
#elif defined(__aarch64__)
#include <arm_neon.h>
#define TD_VECTOR_BYTES 16
#define TD_FMA_f32(a, b, c) \
  (vector_f32) vfmaq_f32((float32x4_t)(c), (float32x4_t)(a), (float32x4_t)(b))
#define TD_FMA_f64(a, b, c) \
  (vector_f64) vfmaq_f64((float64x2_t)(c), (float64x2_t)(a), (float64x2_t)(b))
#else
#define TD_VECTOR_BYTES 16
#define TD_FMA_f32(a, b, c) ((a) * (b) + (c))
#define TD_FMA_f64 TD_FMA_f32
#endif

/* sum += a * b, with the sum left in its register. Given the choice of three instructions, GCC
 * moves a tile's sums about until they no longer fit. */
#if defined(__x86_64__) && defined(__FMA__)
#define TD_ADD_PRODUCT_f32(sum, a, b) \
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#define TD_ADD_PRODUCT_f64(sum, a, b) \
  __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define TD_ADD_PRODUCT_f32(sum, a, b) (sum) = TD_FMA_f32(a, b, sum)
#define TD_ADD_PRODUCT_f64(sum, a, b) (sum) = TD_FMA_f64(a, b, sum)
#endif
#define TD_ADD_PRODUCT_u16(sum, a, b) (sum) += (a) * (b)
#define TD_ADD_PRODUCT_u32 TD_ADD_PRODUCT_u16
#define TD_ADD_PRODUCT_u64 TD_ADD_PRODUCT_u16

/* A function that is copied for each size of tile, and a loop over that size. With a sanitizer's
 * checks, the copies would take minutes to compile. */
#ifdef TD_SANITIZED
#define TD_SIZED static __attribute__((noinline))
#define TD_UNROLL
#else
#define TD_SIZED TD_INLINE
#define TD_UNROLL _Pragma("GCC unroll 8")
#endif

#define TD_DEFINE_VECTOR(s, T)                                                      \
  typedef T vector_##s __attribute__((vector_size(TD_VECTOR_BYTES)));               \
  typedef T quarter_##s __attribute__((vector_size(16)));                           \
  enum { LANES_##s = TD_VECTOR_BYTES / sizeof(T) };                                 \
  TD_INLINE vector_##s load_##s(const T *from) {                                    \
    vector_##s x;                                                                   \
    memcpy(&x, from, sizeof x);                                                     \
    return x;                                                                       \
  }                                                                                 \
  TD_INLINE void store_##s(T *out, vector_##s x) { memcpy(out, &x, sizeof x); }     \
  TD_INLINE vector_##s splat_##s(T x) { return x - (vector_##s){0}; }               \
  TD_INLINE vector_##s rectify_##s(vector_##s x) {                                  \
    return (vector_##s)((__typeof__(x <= 0))x & ~(x <= 0));                         \
  }                                                                                 \
  TD_INLINE T total_##s(vector_##s x) {                                             \
    union {                                                                         \
      vector_##s whole;                                                             \
      quarter_##s parts[TD_VECTOR_BYTES / 16];                                      \
    } split = {x};                                                                  \
    quarter_##s sum = split.parts[0];                                               \
    TD_UNROLL for (int i = 1; i < TD_VECTOR_BYTES / 16; i++) sum += split.parts[i]; \
    T total = sum[0];                                                               \
    TD_UNROLL for (int i = 1; i < (int)(16 / sizeof(T)); i++) total += sum[i];      \
    return total;                                                                   \
  }

TD_DEFINE_VECTOR(f32, float)
TD_DEFINE_VECTOR(f64, double)
TD_DEFINE_VECTOR(u16, uint16_t)
TD_DEFINE_VECTOR(u32, uint32_t)
TD_DEFINE_VECTOR(u64, uint64_t)

#endif
