/* Shortcuts for the rows that make or read a bool, and for clip. */
#include "kernels/cpu/loops/vector.h"
#include "kernels/cpu/shortcut.h"
#include "kernels/ops/arithmetic.h"

#if TD_VECTOR_BYTES == 32
#include <immintrin.h>

/* Stores 32 bools, from as many masks of size bytes. The compiler would take twice the steps. */
TD_INLINE void store_truths(uint8_t *out, const __m256i *masks, size_t size) {
  __m256i words[4];
  TD_UNROLL for (size_t k = 0; k < 4; k++) words[k] =
      size == 4
          ? masks[k]
          : _mm256_permute4x64_epi64(_mm256_packs_epi32(masks[2 * k], masks[2 * k + 1]), 0xd8);
  __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(words[0], words[1]),
                                     _mm256_packs_epi32(words[2], words[3]));
  bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  _mm256_storeu_si256((void *)out, bytes & _mm256_set1_epi8(1));
}

#define TEST_WIDE_VECTORS(T, expression)                         \
  for (; sizeof(T) >= 4 && i < count / 32 * 32; i += 32) {       \
    __m256i masks[8];                                            \
    TD_UNROLL for (size_t k = 0; k < sizeof(T); k++) {           \
      T __attribute__((vector_size(32))) x, y;                   \
      memcpy(&x, (const char *)((const T *)a + i) + k * 32, 32); \
      memcpy(&y, (const char *)((const T *)b + i) + k * 32, 32); \
      masks[k] = (__m256i)(expression);                          \
    }                                                            \
    store_truths((uint8_t *)out + i, masks, sizeof(T));          \
  }
#else
#define TEST_WIDE_VECTORS(T, expression)
#endif

#define DEFINE_TEST(name, T, expression)                                              \
  static int name(void *restrict out, const void *restrict a, const void *restrict b, \
                  const void *c, size_t count) {                                      \
    (void)c;                                                                          \
    size_t i = 0;                                                                     \
    TEST_WIDE_VECTORS(T, expression)                                                  \
    for (; i < count; i++) {                                                          \
      T x = ((const T *)a)[i], y = ((const T *)b)[i];                                 \
      ((uint8_t *)out)[i] = expression;                                               \
    }                                                                                 \
    return 0;                                                                         \
  }

/* X(name, ID, T, the dtype whose loops of equality it uses) */
#define EACH_FLOAT(X) X(f32, TD_F32, float, f32) X(f64, TD_F64, double, f64)
#define EACH_UNSIGNED(X)    \
  X(u8, TD_U8, uint8_t, u8) \
  X(u16, TD_U16, uint16_t, u16) X(u32, TD_U32, uint32_t, u32) X(u64, TD_U64, uint64_t, u64)
#define EACH_SIGNED(X)     \
  X(i8, TD_I8, int8_t, u8) \
  X(i16, TD_I16, int16_t, u16) X(i32, TD_I32, int32_t, u32) X(i64, TD_I64, int64_t, u64)

#define DEFINE_ORDER(s, ID, T, same) \
  DEFINE_TEST(less_##s, T, x < y)    \
  DEFINE_TEST(less_equal_##s, T, x <= y)
#define DEFINE_EQUALITY(s, ID, T, same) \
  DEFINE_TEST(equal_##s, T, x == y)     \
  DEFINE_TEST(not_equal_##s, T, x != y)

/* The scalar c is the answer where a and b are equal. */
#define DEFINE_CLAMPED(s, ID, T, same)                                                \
  static int less_clamped_##s(void *out, const void *a, const void *b, const void *c, \
                              size_t count) {                                         \
    return (*(const T *)c ? less_equal_##s : less_##s)(out, a, b, c, count);          \
  }
#define DEFINE_CLAMPED_EQUALITY(s, ID, T, same)                                             \
  static int equal_clamped_##s(void *out, const void *a, const void *b, const void *c,      \
                               size_t count) {                                              \
    return *(const T *)c ? equal_##s(out, a, b, c, count) : (memset(out, 0, count), 0);     \
  }                                                                                         \
  static int not_equal_clamped_##s(void *out, const void *a, const void *b, const void *c,  \
                                   size_t count) {                                          \
    return *(const T *)c ? (memset(out, 1, count), 0) : not_equal_##s(out, a, b, c, count); \
  }

/* memcpy, since the elements may be floats. */
#define DEFINE_WHERE(s, ID, T, same)                                                       \
  static int where_##s(void *restrict out, const void *restrict a, const void *restrict b, \
                       const void *restrict c, size_t count) {                             \
    for (size_t i = 0; i < count; i++) {                                                   \
      T x, y;                                                                              \
      memcpy(&x, (const T *)b + i, sizeof x);                                              \
      memcpy(&y, (const T *)c + i, sizeof y);                                              \
      x = ((const uint8_t *)a)[i] ? x : y;                                                 \
      memcpy((T *)out + i, &x, sizeof x);                                                  \
    }                                                                                      \
    return 0;                                                                              \
  }

/* One comparison with each end is enough, unless an end is NaN, or a zero that the other zero would
 * have to replace. */
#define DEFINE_CLIP(s, ID, T, same)                                                             \
  static int clip_##s(void *restrict out, const void *restrict a, const void *b, const void *c, \
                      size_t count) {                                                           \
    const T *x = a, low = *(const T *)b, high = *(const T *)c;                                  \
    if (low <= high && low != 0 && high != 0) {                                                 \
      for (size_t i = 0; i < count; i++) {                                                      \
        T raised = low > x[i] ? low : x[i];                                                     \
        ((T *)out)[i] = high < raised ? high : raised;                                          \
      }                                                                                         \
    } else {                                                                                    \
      for (size_t i = 0; i < count; i++)                                                        \
        ((T *)out)[i] = td_minimum_##s(td_maximum_##s(x[i], low), high);                        \
    }                                                                                           \
    return 0;                                                                                   \
  }

/* clang-format off */
EACH_FLOAT(DEFINE_ORDER) EACH_UNSIGNED(DEFINE_ORDER) EACH_SIGNED(DEFINE_ORDER)
EACH_FLOAT(DEFINE_EQUALITY) EACH_UNSIGNED(DEFINE_EQUALITY)
EACH_UNSIGNED(DEFINE_CLAMPED) EACH_SIGNED(DEFINE_CLAMPED) EACH_UNSIGNED(DEFINE_CLAMPED_EQUALITY)
EACH_UNSIGNED(DEFINE_WHERE)
EACH_FLOAT(DEFINE_CLIP)
DEFINE_TEST(logical_and, uint8_t, (x != 0) & (y != 0))
DEFINE_TEST(logical_or, uint8_t, (x | y) != 0)
DEFINE_TEST(logical_xor, uint8_t, (x != 0) ^ (y != 0))

#define TEST(loop, op, ID, ...) TD_SHORTCUT(loop, TD_CAST(TD_BOOL, TD_APPLY(op, ID, __VA_ARGS__))),
#define COMPARISONS(s, ID, T, same)                                     \
  TEST(less_##s, less, ID, TD_ANY(0, ID), TD_ANY(1, ID))                \
  TEST(less_##s, greater, ID, TD_ANY(1, ID), TD_ANY(0, ID))             \
  TEST(less_equal_##s, less_equal, ID, TD_ANY(0, ID), TD_ANY(1, ID))    \
  TEST(less_equal_##s, greater_equal, ID, TD_ANY(1, ID), TD_ANY(0, ID)) \
  TEST(equal_##same, equal, ID, TD_ANY(0, ID), TD_ANY(1, ID))           \
  TEST(not_equal_##same, not_equal, ID, TD_ANY(0, ID), TD_ANY(1, ID))

#define CLAMPED(op, s, ID) TEST(op##_##s, op, ID, TD_ANY(0, ID), TD_ANY(1, ID), TD_SCALAR(2, ID))
#define CLAMPED_COMPARISONS(s, ID, T, same) \
  CLAMPED(less_clamped, s, ID) CLAMPED(equal_clamped, same, ID) CLAMPED(not_equal_clamped, same, ID)

#define TRUTH(operand, ID) TD_CAST(ID, TD_ANY(operand, TD_BOOL))
#define LOGIC(loop, op) \
  TD_SHORTCUT(loop, TD_APPLY(op, TD_BOOL, TRUTH(0, TD_BOOL), TRUTH(1, TD_BOOL))),

#define WHERE(s, ID, T, same) \
  TD_SHORTCUT(where_##same, TD_APPLY(where, ID, TRUTH(0, ID), TD_ANY(1, ID), TD_ANY(2, ID))),
#define NARROW_WHERE(ID)                                                                \
  TD_SHORTCUT(where_u16, TD_CAST(ID, TD_APPLY(where, TD_F32, TRUTH(0, TD_F32),          \
                                              TD_CAST(TD_F32, TD_ANY(1, ID)),           \
                                              TD_CAST(TD_F32, TD_ANY(2, ID))))),

#define CLIP(s, ID, T, same)                                                                      \
  TD_SHORTCUT(clip_##s, TD_APPLY(minimum, ID, TD_APPLY(maximum, ID, TD_ANY(0, ID), TD_SCALAR(1, ID)), \
                                 TD_SCALAR(2, ID))),

static const td_shortcut shortcuts[] = {
    EACH_FLOAT(COMPARISONS) EACH_UNSIGNED(COMPARISONS) EACH_SIGNED(COMPARISONS)
    EACH_UNSIGNED(CLAMPED_COMPARISONS) EACH_SIGNED(CLAMPED_COMPARISONS)
    LOGIC(logical_and, bitwise_and) LOGIC(logical_or, bitwise_or) LOGIC(logical_xor, bitwise_xor)
    EACH_UNSIGNED(WHERE) EACH_SIGNED(WHERE) WHERE(f32, TD_F32, float, u32) WHERE(f64, TD_F64, double, u64)
    NARROW_WHERE(TD_F16) NARROW_WHERE(TD_BF16)
    EACH_FLOAT(CLIP)
};
/* clang-format on */

TD_DEFINE_FILL(compare) { td_add_shortcuts(loops, shortcuts, TD_COUNTOF(shortcuts)); }
