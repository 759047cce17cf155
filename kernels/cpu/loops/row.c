/* What softmax, the norms and attention do along a row. */
#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/vector.h"
#include "kernels/ops/exp.h"

/* So many vectors are in flight, so that none waits for the last. Each takes RUN terms, lane by
 * lane, before the total goes into an f64. */
enum { CHAINS = 4, RUN = 32 };

#if defined(__FMA__) || defined(__aarch64__)
/* Hidden scores lie far down, and are 0 at no cost. Only NaN and subnormal results are hard. */
#define DEFINE_EXP(s, T, Bits)                                                             \
  TD_INLINE void exp_below_##s(T *restrict out, const T *restrict x, T top, int64_t count, \
                               td_apply_loop *exp) {                                       \
    (void)exp;                                                                             \
    Bits hard = 0;                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                  \
      T power = x[i] - top, normal = td_exp_normal_##s(power);                             \
      out[i] = power >= -TD_EXP_NORMAL_##s ? normal : 0;                                   \
      hard |= ((power >= -TD_EXP_NORMAL_##s) | (power <= TD_EXP_ZERO_##s)) ? 0 : ~(Bits)0; \
    }                                                                                      \
    for (int64_t i = 0; hard && i < count; i++) out[i] = td_exp_##s(x[i] - top);           \
  }
#else
#define DEFINE_EXP(s, T, Bits)                                                             \
  TD_INLINE void exp_below_##s(T *restrict out, const T *restrict x, T top, int64_t count, \
                               td_apply_loop *exp) {                                       \
    T powers[256];                                                                         \
    for (int64_t done = 0; done < count; done += (int64_t)TD_COUNTOF(powers)) {            \
      int64_t piece = TD_MIN(count - done, (int64_t)TD_COUNTOF(powers));                   \
      for (int64_t i = 0; i < piece; i++) powers[i] = x[done + i] - top;                   \
      exp(out + done, powers, NULL, NULL, (size_t)piece);                                  \
    }                                                                                      \
  }
#endif

#define DEFINE_ROW(s, T, Bits)                                                                 \
  DEFINE_EXP(s, T, Bits)                                                                       \
  /* Passes over NaN in x. */                                                                  \
  TD_INLINE vector_##s larger_##s(vector_##s x, vector_##s top) {                              \
    __typeof__(x > top) wins = x > top;                                                        \
    return (vector_##s)(((__typeof__(wins))x & wins) | ((__typeof__(wins))top & ~wins));       \
  }                                                                                            \
  /* With a factor, x is first scaled where it lies, and added is added unless it is NULL. */  \
  TD_INLINE vector_##s score_##s(T *x, const T *factor, T scale, const T *added, int64_t i) {  \
    vector_##s y = load_##s(x + i);                                                            \
    if (factor) store_##s(x + i, y = added ? y * scale + load_##s(added + i) : y * scale);     \
    return y;                                                                                  \
  }                                                                                            \
  TD_INLINE T find_top_##s(T *x, const T *factor, const T *added, int64_t count) {             \
    T scale = factor ? *factor : 1, top = -INFINITY;                                           \
    vector_##s tops[CHAINS];                                                                   \
    TD_UNROLL for (int j = 0; j < CHAINS; j++) tops[j] = splat_##s(top);                       \
    int64_t i = 0;                                                                             \
    while (i + CHAINS * LANES_##s <= count) {                                                  \
      TD_UNROLL for (int j = 0; j < CHAINS; j++, i += LANES_##s) tops[j] =                     \
          larger_##s(score_##s(x, factor, scale, added, i), tops[j]);                          \
    }                                                                                          \
    for (; i + LANES_##s <= count; i += LANES_##s)                                             \
      tops[0] = larger_##s(score_##s(x, factor, scale, added, i), tops[0]);                    \
    vector_##s all = larger_##s(larger_##s(tops[0], tops[1]), larger_##s(tops[2], tops[3]));   \
    TD_UNROLL for (int j = 0; j < LANES_##s; j++) top = all[j] > top ? all[j] : top;           \
    for (; i < count; i++) {                                                                   \
      if (factor) x[i] = added ? x[i] * scale + added[i] : x[i] * scale;                       \
      top = x[i] > top ? x[i] : top;                                                           \
    }                                                                                          \
    return top;                                                                                \
  }                                                                                            \
  static double largest_##s(const void *x, int64_t count) {                                    \
    return find_top_##s((T *)x, NULL, NULL, count);                                            \
  }                                                                                            \
  TD_INLINE vector_##s add_term_##s(vector_##s sum, const T *x, bool squares, T centre) {      \
    vector_##s term = load_##s(x) - centre;                                                    \
    return squares ? TD_FMA_##s(term, term, sum) : sum + term;                                 \
  }                                                                                            \
  TD_INLINE double sum_terms_##s(const T *x, bool squares, T centre, int64_t count) {          \
    double total = 0;                                                                          \
    int64_t i = 0, whole = count - count % LANES_##s;                                          \
    while (i < whole) {                                                                        \
      vector_##s sums[CHAINS] = {{0}};                                                         \
      int64_t end = TD_MIN(whole, i + CHAINS * RUN * LANES_##s);                               \
      while (i + CHAINS * LANES_##s <= end) {                                                  \
        TD_UNROLL for (int j = 0; j < CHAINS; j++, i += LANES_##s) sums[j] =                   \
            add_term_##s(sums[j], x + i, squares, centre);                                     \
      }                                                                                        \
      for (; i < end; i += LANES_##s) sums[0] = add_term_##s(sums[0], x + i, squares, centre); \
      total += total_##s((sums[0] + sums[1]) + (sums[2] + sums[3]));                           \
    }                                                                                          \
    for (; i < count; i++) total += squares ? (x[i] - centre) * (x[i] - centre) : x[i];        \
    return total;                                                                              \
  }                                                                                            \
  static double sum_##s(const void *x, int64_t count) {                                        \
    return sum_terms_##s(x, false, 0, count);                                                  \
  }                                                                                            \
  static double sum_squares_##s(const void *x, double centre, int64_t count) {                 \
    return sum_terms_##s(x, true, (T)centre, count);                                           \
  }                                                                                            \
  static double exponentiate_##s(void *out, const void *x, double top, int64_t count,          \
                                 td_apply_loop *exp) {                                         \
    exp_below_##s(out, x, (T)top, count, exp);                                                 \
    return sum_##s(out, count);                                                                \
  }                                                                                            \
  static void rescale_##s(void *result, const void *elements, double centre, double factor,    \
                          const void *weights, const void *biases, int64_t count) {            \
    const T *x = elements, *weight = weights, *bias = biases;                                  \
    T *out = result, shift = (T)centre, scale = (T)factor;                                     \
    int64_t i = 0;                                                                             \
    for (; i + LANES_##s <= count; i += LANES_##s) {                                           \
      vector_##s y = (load_##s(x + i) - shift) * scale;                                        \
      if (weight) y *= load_##s(weight + i);                                                   \
      store_##s(out + i, bias ? y + load_##s(bias + i) : y);                                   \
    }                                                                                          \
    for (; i < count; i++) {                                                                   \
      T y = (x[i] - shift) * scale;                                                            \
      if (weight) y *= weight[i];                                                              \
      out[i] = bias ? y + bias[i] : y;                                                         \
    }                                                                                          \
  }                                                                                            \
  static double mask_##s(void *restrict scores, double factor, const void *restrict added,     \
                         const uint8_t *restrict shown, int64_t count) {                       \
    T *x = scores, scale = (T)factor;                                                          \
    if (!shown) return find_top_##s(x, &scale, added, count);                                  \
    for (int64_t i = 0; i < count; i++) {                                                      \
      T scaled = x[i] * scale;                                                                 \
      x[i] = shown[i] ? scaled : -INFINITY;                                                    \
    }                                                                                          \
    return largest_##s(x, count);                                                              \
  }

DEFINE_ROW(f32, float, int32_t)
DEFINE_ROW(f64, double, int64_t)

#define ROW_LOOPS(s) \
  (td_row_loops) { largest_##s, sum_##s, sum_squares_##s, exponentiate_##s, rescale_##s, mask_##s }

TD_DEFINE_FILL(row) {
  loops->row[TD_F32] = ROW_LOOPS(f32);
  loops->row[TD_F64] = ROW_LOOPS(f64);
}
