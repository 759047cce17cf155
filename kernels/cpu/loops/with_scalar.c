/* Shortcuts for arithmetic on floats with a scalar, which stays in a register. */
#include "kernels/cpu/shortcut.h"

#define DEFINE_LOOP(name, T, expression)                                                    \
  static int name(void *restrict out, const void *restrict a, const void *b, const void *c, \
                  size_t count) {                                                           \
    (void)c;                                                                                \
    const T scalar = *(const T *)b;                                                         \
    for (size_t i = 0; i < count; i++) {                                                    \
      T x = ((const T *)a)[i];                                                              \
      ((T *)out)[i] = expression;                                                           \
    }                                                                                       \
    return 0;                                                                               \
  }

#define DEFINE_LOOPS(s, T)                   \
  DEFINE_LOOP(plus_##s, T, x + scalar)       \
  DEFINE_LOOP(times_##s, T, (x * scalar))    \
  DEFINE_LOOP(minus_##s, T, x - scalar)      \
  DEFINE_LOOP(taken_from_##s, T, scalar - x) \
  DEFINE_LOOP(over_##s, T, x / scalar)       \
  DEFINE_LOOP(under_##s, T, scalar / x)

DEFINE_LOOPS(f32, float)
DEFINE_LOOPS(f64, double)

/* clang-format off */
#define BOTH_SIDES(op, ID, scalar_last, scalar_first)                          \
  TD_SHORTCUT(scalar_last, TD_APPLY(op, ID, TD_ANY(0, ID), TD_SCALAR(1, ID))), \
  TD_SHORTCUT(scalar_first, TD_APPLY(op, ID, TD_SCALAR(1, ID), TD_ANY(0, ID)))

#define SHORTCUTS(s, ID)                          \
  BOTH_SIDES(add, ID, plus_##s, plus_##s),        \
  BOTH_SIDES(mul, ID, times_##s, times_##s),      \
  BOTH_SIDES(sub, ID, minus_##s, taken_from_##s), \
  BOTH_SIDES(div, ID, over_##s, under_##s)
/* clang-format on */

static const td_shortcut shortcuts[] = {SHORTCUTS(f32, TD_F32), SHORTCUTS(f64, TD_F64)};

TD_DEFINE_FILL(with_scalar) { td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts)); }
