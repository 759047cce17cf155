#include <math.h>
#include <string.h>

#include "client/cli/fuzz/model.h"
#include "kernels/ops/registry.h"

/* Holds every value of every dtype, since it has at least 64 bits of precision. */
typedef long double number;

static number number_of(td_scalar x) {
  return x.kind == TD_KIND_FLOAT ? x.f : x.kind == TD_KIND_UNSIGNED ? (number)x.u : (number)x.i;
}

static number power_of_two(int exponent) { return (number)((uint64_t)1 << (exponent - 1)) * 2; }

/* To nearest, and a tie to even. */
static number rounded(number x, td_dtype dtype) {
  if (!isfinite(x) || x == 0) return x;
  int highest = dtype == TD_F16 ? 15 : dtype == TD_F64 ? 1023 : 127;
  int last_place = TD_MAX(ilogbl(x), 1 - highest) + 1 - td_dtypes[dtype].digits;
  x = ldexpl(rintl(ldexpl(x, -last_place)), last_place);
  return x != 0 && ilogbl(x) > highest ? copysignl(INFINITY, x) : x;
}

static number wrapped(__int128 x, td_dtype dtype) {
  int spare = 64 - 8 * (int)td_dtype_size(dtype);
  uint64_t top = (uint64_t)x << spare;
  return td_dtype_kind(dtype) == TD_KIND_SIGNED ? (number)((int64_t)top >> spare) : top >> spare;
}

static number converted(td_scalar scalar, td_dtype dtype) {
  number x = number_of(scalar);
  if (dtype == TD_BOOL && scalar.kind == TD_KIND_COMPLEX) return scalar.f != 0 || scalar.imag != 0;
  if (dtype == TD_BOOL) return x != 0;
  if (td_is_float(dtype)) return rounded(x, dtype);
  if (scalar.kind != TD_KIND_FLOAT) return wrapped(scalar.u, dtype);
  number above = power_of_two(td_dtypes[dtype].digits);
  number lowest = td_dtype_kind(dtype) == TD_KIND_SIGNED ? -above : 0;
  /* Adding 0 turns -0 into 0. */
  return isnan(x) ? 0 : fminl(fmaxl(truncl(x), lowest), above - 1) + 0;
}

static td_scalar element_of(const td_operand *operand, int64_t index) {
  if (operand->weak) return operand->scalar;
  td_dtype dtype = operand->type.dtype;
  return td_scalar_read(dtype,
                        (const char *)operand->constant + (size_t)index * td_dtype_size(dtype));
}

/* NaN beats everything, and +0 is above -0. */
static number extreme(number a, number b, bool largest) {
  if (isnan(a) || isnan(b)) return NAN;
  if (a == b) return (signbit(a) != 0) == largest ? b : a;
  return (a > b) == largest ? a : b;
}

static number gate(number x, number share) { return x == -INFINITY ? 0 : x * share; }
static number logistic(number x) { return 1 / (1 + expl(-x)); }

/* The op of which another is a form. */
static int basic_op(int id) {
  static const int forms[][2] = {{TD_OP_add_scalar, TD_OP_add}, {TD_OP_scalar_add, TD_OP_add},
                                 {TD_OP_sub_scalar, TD_OP_sub}, {TD_OP_scalar_sub, TD_OP_sub},
                                 {TD_OP_mul_scalar, TD_OP_mul}, {TD_OP_scalar_mul, TD_OP_mul},
                                 {TD_OP_scale, TD_OP_mul},      {TD_OP_div_scalar, TD_OP_div},
                                 {TD_OP_scalar_div, TD_OP_div}, {TD_OP_true_div, TD_OP_div}};
  for (size_t i = 0; i < TD_COUNTOF(forms); i++)
    if (forms[i][0] == id) return forms[i][1];
  return id;
}

/* These three return whether they know the op. The first has those that only pick or compare. */
static bool apply_to_any(int id, number a, number b, number c, number *out) {
  switch (id) {
    case TD_OP_maximum: return *out = extreme(a, b, true), true;
    case TD_OP_minimum: return *out = extreme(a, b, false), true;
    case TD_OP_relu: return *out = extreme(a, 0, true), true;
    case TD_OP_where: return *out = a != 0 ? b : c, true;
    case TD_OP_clip: return *out = extreme(extreme(a, b, true), c, false), true;
    case TD_OP_sign: return *out = isnan(a) ? a : (a > 0) - (a < 0), true;
    case TD_OP_real:
    case TD_OP_conj: return *out = a, true;
    case TD_OP_imag: return *out = 0, true;
    case TD_OP_floor: return *out = floorl(a), true;
    case TD_OP_ceil: return *out = ceill(a), true;
    case TD_OP_trunc: return *out = truncl(a), true;
    case TD_OP_round: return *out = rintl(a), true;
    case TD_OP_copysign: return *out = copysignl(a, b), true;
    case TD_OP_signbit: return *out = signbit(a) != 0, true;
    case TD_OP_isnan: return *out = isnan(a) != 0, true;
    case TD_OP_isinf: return *out = isinf(a) != 0, true;
    case TD_OP_isfinite: return *out = isfinite(a) != 0, true;
    case TD_OP_logical_and: return *out = a != 0 && b != 0, true;
    case TD_OP_logical_or: return *out = a != 0 || b != 0, true;
    case TD_OP_logical_xor: return *out = (a != 0) != (b != 0), true;
    case TD_OP_logical_not: return *out = a == 0, true;
    case TD_OP_equal: return *out = a == b, true;
    case TD_OP_not_equal: return *out = a != b, true;
    case TD_OP_less: return *out = a < b, true;
    case TD_OP_less_equal: return *out = a <= b, true;
    case TD_OP_greater: return *out = a > b, true;
    case TD_OP_greater_equal: return *out = a >= b, true;
    default: return false;
  }
}

static bool apply_to_floats(int id, number a, number b, number *out) {
  switch (id) {
    case TD_OP_add: return *out = a + b, true;
    case TD_OP_sub: return *out = a - b, true;
    case TD_OP_mul: return *out = a * b, true;
    case TD_OP_div: return *out = a / b, true;
    case TD_OP_abs: return *out = fabsl(a), true;
    case TD_OP_negative: return *out = -a, true;
    case TD_OP_square: return *out = a * a, true;
    case TD_OP_reciprocal: return *out = 1 / a, true;
    case TD_OP_sqrt: return *out = sqrtl(a), true;
    case TD_OP_fused_add_relu: return *out = extreme(a + b, 0, true), true;
    case TD_OP_sigmoid: return *out = logistic(a), true;
    case TD_OP_silu: return *out = gate(a, logistic(a)), true;
    case TD_OP_gelu_erf: return *out = gate(a, erfcl(-a / sqrtl(2)) / 2), true;
    case TD_OP_gelu:
      return *out = gate(a, logistic(sqrtl(8 / acosl(-1)) * (a + 0.044715L * a * a * a))), true;
    case TD_OP_remainder:
      *out = fmodl(a, b);
      if (*out != 0 && (*out < 0) != (b < 0)) *out += b;
      return true;
    default: return false;
  }
}

static __int128 floor_quotient(__int128 a, __int128 b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* The result is right in its low 64 bits. */
static bool apply_to_integers(int id, __int128 a, __int128 b, __int128 *out) {
  switch (id) {
    case TD_OP_add: return *out = a + b, true;
    case TD_OP_sub: return *out = a - b, true;
    case TD_OP_mul: return *out = (__int128)(uint64_t)a * (int64_t)b, true;
    case TD_OP_abs: return *out = a < 0 ? -a : a, true;
    case TD_OP_negative: return *out = -a, true;
    case TD_OP_div: return b && (*out = a / b, true);
    case TD_OP_fmod: return b && (*out = a % b, true);
    case TD_OP_floor_div: return b && (*out = floor_quotient(a, b), true);
    case TD_OP_remainder: return b && (*out = a - floor_quotient(a, b) * b, true);
    default: return false;
  }
}

typedef struct {
  const td_expectation *expected;
  const td_ref_call *call;
  td_dtype operands, result;
} model;

typedef struct {
  number value;
  number error; /* 0 asks for this very value, and for its sign if it is a zero. */
} opinion;

/* Input i where it meets an element of the result. */
static number operand(const model *m, size_t i, int64_t at) {
  if (i >= m->call->input_count) return 0;
  const td_op *op = m->expected->op;
  const td_operand *input = &m->call->inputs[i];
  const td_shape *own = &input->type.shape, *all = &m->expected->signature.result.shape;
  int64_t index = 0, stride = 1;
  for (int back = 1; !input->weak && back <= own->rank; back++) {
    int64_t extent = all->extents[all->rank - back];
    if (own->extents[own->rank - back] > 1) index += at % extent * stride, stride *= extent;
    at /= extent;
  }
  td_scalar x = element_of(input, index);
  if (op->id == TD_OP_where && i == 0) return number_of(x);
  bool narrows = op->id == TD_OP_where || (m->result == TD_BOOL && !op->true_if);
  if (!input->weak || narrows) return converted(x, m->operands);
  if (!op->true_if) return converted(x, td_working_dtype(m->operands));
  return td_is_float(m->operands) ? converted(x, m->operands) : number_of(x);
}

static bool elementwise(const model *m, int64_t at, opinion *out) {
  const td_op *op = m->expected->op;
  int id = basic_op(op->id);
  if (id == TD_OP_cast) {
    out->value = converted(element_of(m->call->inputs, at), m->result);
    return true;
  }
  number a = operand(m, 0, at), b = operand(m, 1, at);
  if (apply_to_any(id, a, b, operand(m, 2, at), &out->value)) {
    if (td_is_float(m->result)) out->value = rounded(out->value, m->result);
    return true;
  }
  if (!td_is_float(m->operands)) {
    __int128 whole;
    if (!apply_to_integers(id, (__int128)a, (__int128)b, &whole)) return false;
    out->value = wrapped(whole, m->result);
    return true;
  }
  if (!apply_to_floats(id, a, b, &out->value)) return false;
  double y = (double)out->value;
  if (!isfinite(y)) return out->value = y, true;
  /* A little over the bound, since f16 and bf16 round by way of f32, and long double rounds too. */
  number ulps = fmax(m->expected->signature.contracts.max_ulp, 0.5) + 1.0 / 256;
  out->error = fmaxl(ulps * td_ulp(m->result, y), td_tail_allowance(op, m->result, (double)a, y));
  return true;
}

/* Where the input has element k of those that go into one of the result. */
static int64_t source_index(const td_shape *shape, uint32_t reduced, int64_t at, int64_t k) {
  int64_t index = 0, stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    int64_t *rest = reduced >> axis & 1 ? &k : &at;
    index += *rest % shape->extents[axis] * stride;
    *rest /= shape->extents[axis];
    stride *= shape->extents[axis];
  }
  return index;
}

/* Float sums and products are left out, since their ranges do not come from the rows. */
static bool reduction(const model *m, int64_t at, opinion *out) {
  const td_signature *signature = &m->expected->signature;
  const td_operand *input = &m->expected->input;
  int id = m->expected->op->id;
  bool whole = !td_is_float(m->operands);
  bool picks = id == TD_OP_argmax || id == TD_OP_argmin;
  bool largest = id == TD_OP_max || id == TD_OP_argmax || id == TD_OP_any;
  bool selects = picks || largest || id == TD_OP_min || id == TD_OP_all;
  if (!selects && !(whole && (id == TD_OP_sum || id == TD_OP_prod || id == TD_OP_mean)))
    return false;

  int64_t count = td_shape_count(&input->type.shape) / td_shape_count(&signature->result.shape);
  int64_t place = 0;
  bool as_given = !input->weak && input->type.dtype == m->operands;
  number best = id == TD_OP_all;
  uint64_t total = id == TD_OP_prod;
  for (int64_t k = 0; k < count; k++) {
    int64_t index = source_index(&input->type.shape, signature->reduced_axes, at, k);
    td_scalar given = element_of(input, index);
    number x = as_given ? number_of(given) : converted(given, m->operands);
    if (selects) {
      number next = k ? extreme(best, x, largest) : x;
      if (!isnan(best) && next != best) place = k;
      best = next;
    } else {
      uint64_t bits = x < 0 ? (uint64_t)(int64_t)x : (uint64_t)x;
      total = id == TD_OP_prod ? total * bits : total + bits;
    }
  }
  __int128 sum = td_dtype_kind(m->result) == TD_KIND_SIGNED ? (__int128)(int64_t)total : total;
  if (id == TD_OP_mean && count) sum = floor_quotient(sum, count);
  out->value = picks ? (number)place : selects ? best : wrapped(sum, m->result);
  return true;
}

static bool agrees(number got, opinion want, td_dtype dtype) {
  if (isnan(got) || isnan(want.value)) return isnan(got) && isnan(want.value);
  if (want.error == 0) return got == want.value && !signbit(got) == !signbit(want.value);
  if (!isinf(got)) return fabsl(got - want.value) <= want.error;
  return got == rounded(want.value + copysignl(want.error, got), dtype);
}

static td_scalar_text format(number x, td_dtype dtype) {
  if (td_is_float(dtype)) return td_format_scalar(td_scalar_float((double)x));
  return td_format_scalar(x < 0 ? td_scalar_int((int64_t)x) : td_scalar_uint((uint64_t)x));
}

td_status td_model_check_values(const td_expectation *expected, const td_ref_call *call,
                                const td_operand *got, td_error *err) {
  const td_op *op = expected->op;
  if (op->kind == TD_OP_VIEW) return td_model_check_view(op, call, got, err);
  model m = {expected, call, td_model_operand_dtype(op, call), got->type.dtype};
  if (m.operands == TD_DTYPE_COUNT || td_is_complex(m.operands) || td_is_complex(m.result) ||
      (op->kind != TD_OP_ELEMENTWISE && op->kind != TD_OP_REDUCTION))
    return TD_OK;
  int64_t count = td_shape_count(&got->type.shape);
  for (int64_t at = 0; at < count; at += td_model_stride(count)) {
    opinion want = {0};
    if (!(op->kind == TD_OP_REDUCTION ? reduction : elementwise)(&m, at, &want)) return TD_OK;
    number x = number_of(element_of(got, at));
    if (!agrees(x, want, m.result))
      return td_fail(err, TD_INTERNAL, "element %lld is %s, and the op's definition gives %s",
                     (long long)at, format(x, m.result).text, format(want.value, m.result).text);
  }
  return TD_OK;
}
