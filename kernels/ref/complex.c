#include "kernels/ref/complex.h"

#include <complex.h>
#undef complex /* It is also the name of a row. */

#include "kernels/base/convert.h"
#include "kernels/ops/complex_functions.h"
#include "kernels/ops/registry.h"

td_ref_complex td_ref_read_complex(td_dtype dtype, const void *element) {
  td_c128 z;
  td_convert(TD_C128, &z, dtype, element);
  return __builtin_complex((long double)z.re, (long double)z.im);
}

td_element td_ref_round_complex(td_dtype dtype, td_ref_complex value) {
  long double re = creall(value), im = cimagl(value);
  if (dtype == TD_C64) re = (float)re, im = (float)im;
  return td_scalar_cast(td_scalar_complex((double)re, (double)im), dtype);
}

#define ARGUMENTS_1 x[0]
#define ARGUMENTS_2 x[0], x[1]
#define ARGUMENTS_3 x[0], x[1], x[2]
#define APPLY_IN(name, arity, s)                                        \
  do {                                                                  \
    td_##s x[arity];                                                    \
    for (int i = 0; i < arity; i++) memcpy(&x[i], &args[i], sizeof *x); \
    td_##s z = td_##name##_##s(ARGUMENTS_##arity);                      \
    memcpy(&result, &z, sizeof z);                                      \
  } while (0)
#define APPLY(name, arity)         \
  case TD_OP_##name:               \
    if (dtype == TD_C64)           \
      APPLY_IN(name, arity, c64);  \
    else                           \
      APPLY_IN(name, arity, c128); \
    break;

static td_element apply_row(const td_op *op, td_dtype dtype, const td_element *args) {
  td_element result = {{0}};
  switch (op->id) {
    TD_EACH_COMPLEX_ARITHMETIC(APPLY)
    TD_EACH_COMPLEX_FUNCTION(APPLY)
    default: TD_ASSERT(!"the row takes complex numbers, and has no function for them");
  }
  return result;
}

static td_ref_complex log_of_one_more(td_ref_complex z) {
  long double x = creall(z), y = cimagl(z);
  if (!(cabsl(z) < 0.25L)) return clogl(__builtin_complex(1 + x, y));
  return __builtin_complex(log1pl(2 * x + x * x + y * y) / 2, atan2l(y, 1 + x));
}

static td_ref_complex exp_less_one(td_ref_complex z) {
  return fabsl(creall(z)) < 1 && isfinite(cimagl(z)) ? 2 * cexpl(z / 2) * csinhl(z / 2)
                                                     : cexpl(z) - 1;
}

static td_ref_complex log_to_base_2(td_ref_complex z) { return clogl(z) / logl(2); }
static td_ref_complex log_to_base_10(td_ref_complex z) { return clogl(z) / logl(10); }

static td_ref_complex (*const functions[TD_OP_COUNT])(td_ref_complex) = {
    [TD_OP_exp] = cexpl,          [TD_OP_expm1] = exp_less_one,
    [TD_OP_log] = clogl,          [TD_OP_log1p] = log_of_one_more,
    [TD_OP_log2] = log_to_base_2, [TD_OP_log10] = log_to_base_10,
    [TD_OP_sin] = csinl,          [TD_OP_cos] = ccosl,
    [TD_OP_tan] = ctanl,          [TD_OP_asin] = casinl,
    [TD_OP_acos] = cacosl,        [TD_OP_atan] = catanl,
    [TD_OP_sinh] = csinhl,        [TD_OP_cosh] = ccoshl,
    [TD_OP_tanh] = ctanhl,        [TD_OP_asinh] = casinhl,
    [TD_OP_acosh] = cacoshl,      [TD_OP_atanh] = catanhl,
};

td_element td_ref_apply_complex(const td_op *op, td_dtype dtype, const td_element *args) {
  if (op->form != TD_FORM_MATH) return apply_row(op, dtype, args);
  td_ref_complex z = td_ref_read_complex(dtype, &args[0]);
  if (op->id != TD_OP_pow) return td_ref_round_complex(dtype, functions[op->id](z));
  td_ref_complex w = td_ref_read_complex(dtype, &args[1]);
  if (z == 0 || !isfinite(cabsl(z)) || !isfinite(cabsl(w))) return apply_row(op, dtype, args);
  return td_ref_round_complex(dtype, cexpl(w * clogl(z)));
}

td_status td_ref_scan_complex(const td_ref_work *work) {
  const td_routine *routine = work->routine;
  const td_array *x = &routine->operands[0], *result = &routine->result;
  td_dtype dtype = x->type.dtype;
  int64_t count = x->type.shape.extents[1], inner = x->type.shape.extents[2];
  int64_t initial = result->type.shape.extents[1] - count;
  for (int64_t line = 0; line < x->type.shape.extents[0] * inner; line++) {
    TD_TRY(td_ref_check_cancelled(work));
    td_ref_complex total = routine->scan.multiplies;
    for (int64_t i = -initial; i < count; i++) {
      int64_t at[TD_MAX_RANK] = {line / inner, i, line % inner};
      if (i >= 0) {
        td_ref_complex z =
            td_ref_read_complex(dtype, td_ref_element(work, x, td_ref_position(x, at)));
        total = !i ? z : routine->scan.multiplies ? total * z : total + z;
      }
      at[1] += initial;
      memcpy(td_ref_element(work, result, td_ref_position(result, at)),
             td_ref_round_complex(dtype, total).bytes, td_dtype_size(dtype));
    }
  }
  return TD_OK;
}
