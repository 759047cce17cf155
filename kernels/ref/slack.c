/* How far a complex result may be from ref's. The error of a sum or a product grows with the sizes
 * of what went into it, and those are found by the same op on real numbers. */
#include <complex.h>
#undef complex /* It is also the name of a row. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/ops/registry.h"
#include "kernels/ref/complex.h"

typedef long double measure(td_ref_complex z, size_t input);

static long double size_of(td_ref_complex z, size_t input) {
  (void)input;
  return fabsl(creall(z)) + fabsl(cimagl(z));
}

/* A NaN stays one in both. */
static long double growth_of(td_ref_complex z, size_t input) {
  (void)input;
  return cabsl(z) < 1 ? 1 : cabsl(z);
}

static long double decay_of(td_ref_complex z, size_t input) {
  (void)input;
  return cabsl(z) > 1 || z == 0 ? 1 : cabsl(z);
}

static long double leverage_of(td_ref_complex z, size_t input) {
  return input ? cabsl(z) : 1 + cabsl(clogl(z));
}

static td_status measure_input(td_operand *input, size_t number, td_dtype dtype, measure *of,
                               td_arena *arena, td_error *err) {
  size_t count = input->weak ? 1 : (size_t)td_shape_count(&input->type.shape);
  double *sizes = TD_ARENA_NEW(arena, double, count);
  if (!sizes) return td_out_of_memory(err, count * sizeof *sizes);
  td_dtype own = input->type.dtype;
  for (size_t i = 0; i < count; i++) {
    td_scalar x = input->scalar;
    if (!input->weak)
      x = td_scalar_read(own, (const char *)input->constant + i * td_dtype_size(own));
    sizes[i] = (double)of(td_ref_read_complex(dtype, td_scalar_cast(x, dtype).bytes), number);
  }
  *input = (td_operand){.type = {TD_F64, input->type.shape}, .constant = sizes};
  return TD_OK;
}

/* Runs op as the call would be run, but in f64, on a measure of each element. */
static td_status measure_call(const td_ref_call *call, const td_expectation *expected,
                              const char *op, measure *of, td_expectation *out, td_error *err) {
  td_operand inputs[TD_MAX_OP_INPUTS];
  td_attr attrs[TD_MAX_OP_ATTRS];
  td_ref_call real = {op, inputs, call->input_count, attrs, 0, call->absent};
  for (size_t i = 0; i < call->attr_count; i++)
    if (strcmp(call->attrs[i].name, "dtype") != 0) attrs[real.attr_count++] = call->attrs[i];
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_status status = TD_OK;
  for (size_t i = 0; i < call->input_count && status == TD_OK; i++) {
    inputs[i] = call->inputs[i];
    if (!(call->absent >> i & 1) && !expected->op->inputs[i].fixes_shape)
      status = measure_input(&inputs[i], i, expected->signature.result.dtype, of, &arena, err);
  }
  if (status == TD_OK) status = td_expect(&real, out, err);
  td_arena_free(&arena);
  return status;
}

/* The most elements that go into one of the result. */
static double term_count(const td_expectation *expected, size_t results) {
  const td_shape *x = &expected->input.type.shape;
  if (expected->op->kind == TD_OP_REDUCTION) return (double)td_shape_count(x) / (double)results;
  if (expected->op->id == TD_OP_matmul) return 2 * (double)x->extents[x->rank - 1] + 2;
  return (double)x->extents[(uint8_t)expected->signature.settings.axis];
}

/* second is for products alone. */
static double slack_at(const td_expectation *expected, double terms, size_t i, double first,
                       double second) {
  td_dtype dtype = expected->signature.result.dtype;
  bool single = dtype == TD_C64;
  double epsilon = single ? FLT_EPSILON : DBL_EPSILON, least = single ? FLT_MIN : DBL_MIN;
  double safe = (single ? FLT_MAX : DBL_MAX) / 4;
  double size = (double)cabsl(
      td_ref_read_complex(dtype, (const char *)expected->values + i * td_dtype_size(dtype)));
  switch (expected->op->id) {
    case TD_OP_pow: {
      double ulps = 8 * (1 + first) + 1;
      return ulps * epsilon < 0.01 && size < safe ? ulps * td_ulp(td_part_dtype(dtype), size)
                                                  : INFINITY;
    }
    case TD_OP_prod:
    case TD_OP_cumulative_prod:
      return first < safe && second > least / epsilon ? size * expm1(2 * terms * epsilon)
                                                      : INFINITY;
    case TD_OP_sum:
    case TD_OP_mean:
      if (!(first * (expected->op->averages ? terms : 1) < safe)) return INFINITY;
      return (4 * log2(terms) + 1) * epsilon * first + least * epsilon;
    default: return first < safe ? terms * (epsilon * first + least) : INFINITY;
  }
}

td_status td_find_slack(const td_ref_call *call, td_expectation *expected, td_error *err) {
  int id = expected->op->id;
  bool multiplies = id == TD_OP_prod || id == TD_OP_cumulative_prod, is_pow = id == TD_OP_pow;
  bool adds =
      id == TD_OP_sum || id == TD_OP_mean || id == TD_OP_cumulative_sum || id == TD_OP_matmul;
  size_t count = (size_t)td_shape_count(&expected->signature.result.shape);
  if (!td_is_complex(expected->signature.result.dtype) || !count || !(multiplies || adds || is_pow))
    return TD_OK;
  double terms = is_pow ? 1 : term_count(expected, count);
  if (terms == 0) return TD_OK;
  if (!(expected->slack = calloc(count, sizeof *expected->slack)))
    return td_out_of_memory(err, count * sizeof *expected->slack);

  td_expectation first = {0}, second = {0};
  td_status status = measure_call(call, expected, is_pow ? "mul" : call->op,
                                  is_pow       ? leverage_of
                                  : multiplies ? growth_of
                                               : size_of,
                                  &first, err);
  if (status == TD_OK && multiplies)
    status = measure_call(call, expected, call->op, decay_of, &second, err);
  for (size_t i = 0; status == TD_OK && i < count; i++)
    expected->slack[i] = slack_at(expected, terms, i, ((const double *)first.values)[i],
                                  multiplies ? ((const double *)second.values)[i] : 0);
  td_expectation_free(&first);
  td_expectation_free(&second);
  return status;
}
