/* Running sums and products. Every instruction set takes the same order. */
#include "kernels/base/portable.h"
#include "kernels/cpu/loops.h"

/* With fewer columns, each total stays in a register. */
enum { MANY_COLUMNS = 8 };

#define DEFINE_SCAN(name, T, Total, op)                                                          \
  static void name(void *restrict result, const void *restrict elements, void *restrict carried, \
                   int64_t steps, int64_t columns, int64_t pitch) {                              \
    T *out = result;                                                                             \
    const T *x = elements;                                                                       \
    Total *totals = carried;                                                                     \
    if (columns >= MANY_COLUMNS) {                                                               \
      for (; steps; steps--, out += pitch, x += pitch)                                           \
        for (int64_t j = 0; j < columns; j++) out[j] = (T)(totals[j] = totals[j] op x[j]);       \
      return;                                                                                    \
    }                                                                                            \
    for (int64_t j = 0; j < columns; j++) {                                                      \
      Total total = totals[j];                                                                   \
      _Pragma("GCC unroll 4") for (int64_t i = 0; i < steps; i++) out[j + i * pitch] =           \
          (T)(total = total op x[j + i * pitch]);                                                \
      totals[j] = total;                                                                         \
    }                                                                                            \
  }

DEFINE_SCAN(add_in_order_f32, float, double, +)
DEFINE_SCAN(add_f64, double, double, +)
DEFINE_SCAN(add_u64, uint64_t, uint64_t, +)
DEFINE_SCAN(mul_f32, float, double, *)
DEFINE_SCAN(mul_f64, double, double, *)
DEFINE_SCAN(mul_u64, uint64_t, uint64_t, *)

typedef float four_f32 __attribute__((vector_size(16)));
typedef double four_f64 __attribute__((vector_size(32)));

/* A lone column is summed four at a time, so that only one addition in four waits for another. In
 * this order too, the sums of numbers that are not negative never fall. */
static void add_f32(void *result, const void *elements, void *totals, int64_t steps,
                    int64_t columns, int64_t pitch) {
  float *out = result;
  const float *x = elements;
  if (pitch == 1) {
    const four_f64 nothing = {-0.0, -0.0, -0.0, -0.0};
    four_f64 total = nothing + *(double *)totals;
    for (; steps >= 4; steps -= 4, out += 4, x += 4) {
      four_f64 sums = {x[0], x[1], x[2], x[3]};
      sums += __builtin_shufflevector(nothing, sums, 0, 4, 2, 6);
      sums += __builtin_shufflevector(nothing, sums, 0, 1, 5, 5);
      four_f32 rounded = __builtin_convertvector(total + sums, four_f32);
      memcpy(out, &rounded, sizeof rounded);
      total += __builtin_shufflevector(sums, sums, 3, 3, 3, 3);
    }
    *(double *)totals = total[0];
  }
  if (steps) add_in_order_f32(out, x, totals, steps, columns, pitch);
}

TD_DEFINE_FILL(scan) {
  td_scan_loop **sums = loops->scan[0], **products = loops->scan[1];
  sums[TD_F32] = add_f32, sums[TD_F64] = add_f64, sums[TD_U64] = add_u64;
  products[TD_F32] = mul_f32, products[TD_F64] = mul_f64, products[TD_U64] = mul_u64;
}
