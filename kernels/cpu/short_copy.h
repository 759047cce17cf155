/* Private to kernels/cpu. */
#ifndef TD_CPU_SHORT_COPY_H
#define TD_CPU_SHORT_COPY_H

#include "kernels/base/portable.h"

#ifdef __AVX2__
typedef char copy_unit __attribute__((vector_size(32), aligned(1), may_alias));
#else
typedef char copy_unit __attribute__((vector_size(16), aligned(1), may_alias));
#endif

/* A memcpy for up to about a kilobyte. Where GCC knows that a size is so small, it makes a string
 * instruction that is slow to start, and where it does not, the call is as slow. */
TD_INLINE void copy_short(char *out, const char *from, size_t bytes) {
  const size_t unit = sizeof(copy_unit);
  if (bytes < unit) {
    __asm__("" : "+r"(bytes));
    memcpy(out, from, bytes);
    return;
  }
#pragma GCC unroll 2
  for (size_t at = 0; at < bytes - unit; at += unit) {
    *(copy_unit *)(out + at) = *(const copy_unit *)(from + at);
    __asm__(""); /* Keeps it a loop. */
  }
  *(copy_unit *)(out + bytes - unit) = *(const copy_unit *)(from + bytes - unit);
}

#endif
