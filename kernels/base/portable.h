/* The ground for source that is compiled twice: as C for the CPU, and as text by NVRTC for the
 * GPU. NVRTC has no standard headers, so such a file includes others only on the host, and the
 * CUDA backend joins the files in order: this one, numeric.h, then those in kernels/ops. */
#ifndef TD_BASE_PORTABLE_H
#define TD_BASE_PORTABLE_H

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#define TD_INLINE static __device__ __forceinline__
#else
#include <math.h>
#include <stdint.h>
#include <string.h>
#define TD_INLINE static inline __attribute__((always_inline, unused))
#endif

#define TD_DEFINE_BIT_CAST(name, To, From) \
  TD_INLINE To name(From from) {           \
    To to;                                 \
    memcpy(&to, &from, sizeof to);         \
    return to;                             \
  }

TD_DEFINE_BIT_CAST(td_bits_f32, uint32_t, float)
TD_DEFINE_BIT_CAST(td_bits_f64, uint64_t, double)
TD_DEFINE_BIT_CAST(td_from_bits_f32, float, uint32_t)
TD_DEFINE_BIT_CAST(td_from_bits_f64, double, uint64_t)

#endif
