#include "kernels/ref/element.h"

#include "kernels/ops/arithmetic.h"
#include "kernels/ops/plugin.h"
#include "kernels/ref/complex.h"

typedef bool expression_fn(const td_element *args, td_element *out_result);

#define TD_LOOP(name, arity, ID, suffix, Type, Wrapping, expression)                 \
  static bool apply_##name##suffix(const td_element *args, td_element *out_result) { \
    typedef Type T;                                                                  \
    typedef Wrapping U __attribute__((unused));                                      \
    T a, b, c;                                                                       \
    int fault = 0;                                                                   \
    memcpy(&a, &args[0], sizeof a);                                                  \
    memcpy(&b, &args[1], sizeof b);                                                  \
    memcpy(&c, &args[2], sizeof c);                                                  \
    T result = (T)expression;                                                        \
    memcpy(out_result, &result, sizeof result);                                      \
    return fault;                                                                    \
  }
#include "kernels/ops/rows.h"

static expression_fn *const expressions[TD_OP_COUNT][TD_DTYPE_COUNT] = {
#define TD_LOOP(name, arity, ID, suffix, ...) [TD_OP_##name][ID] = apply_##name##suffix,
#include "kernels/ops/rows.h"
};

#define ARGUMENTS_1 a
#define ARGUMENTS_2 a, b

static long double apply_math(const td_op *op, long double a, long double b) {
  /* glibc's powl(-inf, -2^63) is inf on x86. */
  if (op->id == TD_OP_pow && isinf(a)) return pow((double)a, (double)b);
#define TD_MATH(name, arity, ...) \
  if (op->id == TD_OP_##name) return name##l(ARGUMENTS_##arity);
#include "kernels/ops/rows.h"
  TD_ASSERT(op->form == TD_FORM_MATH);
  return NAN;
}

long double td_ref_read(td_dtype dtype, td_element element) {
  return td_scalar_read(dtype, element.bytes).f;
}

td_element td_ref_round(td_dtype dtype, long double value) {
  return td_scalar_cast(td_scalar_float(dtype == TD_F32 ? (float)value : (double)value), dtype);
}

bool td_ref_apply(const td_op *op, td_dtype dtype, const td_element *args, td_element *out_result) {
  if (td_is_complex(dtype)) {
    *out_result = td_ref_apply_complex(op, dtype, args);
    return false;
  }
  const td_plugin_op *row = td_as_plugin(op);
  if (row) {
    row->loops[dtype](out_result, (const void *const[]){&args[0], &args[1], &args[2]}, 1);
    return false;
  }
  if (op->form == TD_FORM_EXPRESSION)
    return expressions[op->id][dtype == TD_BOOL ? TD_U8 : dtype](args, out_result);
  long double value = apply_math(op, td_ref_read(dtype, args[0]), td_ref_read(dtype, args[1]));
  *out_result = td_ref_round(dtype, value);
  return false;
}
