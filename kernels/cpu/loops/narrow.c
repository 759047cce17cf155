/* Shortcuts for f16 and bf16, which widen, compute and round in registers. */
#include "kernels/base/numeric.h"
#include "kernels/cpu/shortcut.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

/* Which operand is a scalar, and so already f32. */
typedef enum { NEITHER, FIRST, SECOND } scalar_side;

#define ARITHMETIC(op, x, y)       \
  ((op) == TD_OP_add   ? (x) + (y) \
   : (op) == TD_OP_sub ? (x) - (y) \
   : (op) == TD_OP_mul ? (x) * (y) \
                       : (x) / (y))

/* The upper half of the result is td_bf16_from_f32(x), unless x is a NaN with bits in its lower
 * half. Arithmetic gives such a NaN only if an operand is one. */
TD_INLINE uint32_t round_upper(float x) {
  uint32_t bits = td_bits_f32(x);
  return bits + 0x7fff + (bits >> 16 & 1);
}

TD_INLINE float lower_bf16(uint32_t pair) { return td_from_bits_f32(pair << 16); }
TD_INLINE float upper_bf16(uint32_t pair) { return td_from_bits_f32(pair & 0xffff0000); }

/* Takes one or two elements. A pair stays in its 32 bits throughout, so no vector is shuffled. */
TD_INLINE void compute_pair(td_op_id op, scalar_side side, float scalar, uint16_t *out,
                            const uint16_t *a, const uint16_t *b, size_t bytes) {
  uint32_t x = 0, y = 0;
  memcpy(&x, a, bytes);
  memcpy(&y, b, bytes);
  float lower = ARITHMETIC(op, side == FIRST ? scalar : lower_bf16(x),
                           side == SECOND ? scalar : lower_bf16(y));
  float upper = ARITHMETIC(op, side == FIRST ? scalar : upper_bf16(x),
                           side == SECOND ? scalar : upper_bf16(y));
  uint32_t pair = round_upper(lower) >> 16 | (round_upper(upper) & 0xffff0000);
  memcpy(out, &pair, bytes);
}

TD_INLINE void compute_bf16(td_op_id op, scalar_side side, float scalar, uint16_t *restrict out,
                            const uint16_t *a, const uint16_t *b, size_t count) {
  if (scalar != scalar) scalar = td_widen_bf16(td_bf16_from_f32(scalar));
  for (size_t i = 0; i < count / 2; i++)
    compute_pair(op, side, scalar, out + 2 * i, a + 2 * i, b + 2 * i, 4);
  if (count % 2) compute_pair(op, side, scalar, out + count - 1, a + count - 1, b + count - 1, 2);
}

#ifdef __F16C__
TD_INLINE __m256 load_f16(const uint16_t *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

TD_INLINE void compute_f16(td_op_id op, scalar_side side, float scalar, uint16_t *restrict out,
                           const uint16_t *a, const uint16_t *b, size_t count) {
  size_t i = 0;
  _Pragma("GCC unroll 2") for (; i < count / 8 * 8; i += 8) {
    __m256 x = side == FIRST ? _mm256_set1_ps(scalar) : load_f16(a + i);
    __m256 y = side == SECOND ? _mm256_set1_ps(scalar) : load_f16(b + i);
    _mm_storeu_si128((void *)(out + i),
                     _mm256_cvtps_ph(ARITHMETIC(op, x, y), _MM_FROUND_TO_NEAREST_INT));
  }
  for (; i < count; i++) {
    float x = side == FIRST ? scalar : _cvtsh_ss(a[i]),
          y = side == SECOND ? scalar : _cvtsh_ss(b[i]);
    out[i] = _cvtss_sh(ARITHMETIC(op, x, y), _MM_FROUND_TO_NEAREST_INT);
  }
}
#define EACH_DTYPE(X, ...) X(__VA_ARGS__, bf16, TD_BF16) X(__VA_ARGS__, f16, TD_F16)
#else
#define EACH_DTYPE(X, ...) X(__VA_ARGS__, bf16, TD_BF16)
#endif

#define EACH_SIDE(X, op) \
  EACH_DTYPE(X, op, NEITHER) EACH_DTYPE(X, op, FIRST) EACH_DTYPE(X, op, SECOND)
#define EACH_ARITHMETIC(X) EACH_SIDE(X, add) EACH_SIDE(X, sub) EACH_SIDE(X, mul) EACH_SIDE(X, div)

#define DEFINE_ARITHMETIC(op, side, name, ID)                                                    \
  static int op##_##side##_##name(void *out, const void *a, const void *b, const void *c,        \
                                  size_t count) {                                                \
    (void)c;                                                                                     \
    float scalar = side == NEITHER ? 0 : *(const float *)(side == FIRST ? a : b);                \
    compute_##name(TD_OP_##op, side, scalar, out, side == FIRST ? b : a, side == SECOND ? a : b, \
                   count);                                                                       \
    return 0;                                                                                    \
  }
EACH_ARITHMETIC(DEFINE_ARITHMETIC)

/* As signed integers, the floats from -0 to -inf are the lowest. */
#define DEFINE_RELU(name, minus_infinity)                                                          \
  static int relu_##name(void *restrict out, const void *restrict a, const void *b, const void *c, \
                         size_t count) {                                                           \
    (void)b, (void)c;                                                                              \
    const int16_t *x = a;                                                                          \
    for (size_t i = 0; i < count; i++)                                                             \
      ((int16_t *)out)[i] = (int16_t)(x[i] > (int16_t)(minus_infinity) ? x[i] : 0);                \
    return 0;                                                                                      \
  }
DEFINE_RELU(f16, 0xfc00)
DEFINE_RELU(bf16, 0xff80)

#define WIDENED(operand, ID) TD_CAST(TD_F32, TD_ANY(operand, ID))
#define OPERANDS_NEITHER(ID) WIDENED(0, ID), WIDENED(1, ID)
#define OPERANDS_FIRST(ID) TD_SCALAR(0, TD_F32), WIDENED(1, ID)
#define OPERANDS_SECOND(ID) WIDENED(0, ID), TD_SCALAR(1, TD_F32)
#define ARITHMETIC_SHORTCUT(op, side, name, ID) \
  TD_SHORTCUT(op##_##side##_##name, TD_CAST(ID, TD_APPLY(op, TD_F32, OPERANDS_##side(ID)))),

static const td_shortcut shortcuts[] = {
    TD_SHORTCUT(relu_f16, TD_CAST(TD_F16, TD_APPLY(relu, TD_F32, WIDENED(0, TD_F16)))),
    TD_SHORTCUT(relu_bf16, TD_CAST(TD_BF16, TD_APPLY(relu, TD_F32, WIDENED(0, TD_BF16)))),
    EACH_ARITHMETIC(ARITHMETIC_SHORTCUT)};

TD_DEFINE_FILL(narrow) { td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts)); }
