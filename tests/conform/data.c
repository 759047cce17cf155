#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conform/conform.h"
#include "tests/harness/one_op.h"

enum { EDGE_COUNT = 32 };

static td_scalar float_edge(td_dtype dtype, size_t which) {
  static const double shared[] = {0, 1, 0.5, 3, 2.5, 88.5, 91, 104, 715, 0x1p31, 65520.0, INFINITY};
  /* The smallest subnormal, the smallest normal and the largest. */
  static const double own[TD_DTYPE_COUNT][3] = {
      [TD_F16] = {0x1p-24, 0x1p-14, 65504},
      [TD_BF16] = {0x1p-133, 0x1p-126, 0x1.fep127},
      [TD_F32] = {0x1p-149, FLT_MIN, FLT_MAX},
      [TD_F64] = {0x1p-1074, DBL_MIN, DBL_MAX},
  };
  size_t i = which / 2;
  double x = i < TD_COUNTOF(shared) ? shared[i] : i < 15 ? own[dtype][i - TD_COUNTOF(shared)] : NAN;
  return td_scalar_float(which % 2 ? -x : x);
}

static td_scalar integer_edge(td_dtype dtype, size_t which) {
  uint64_t top = (uint64_t)1 << (8 * td_dtype_size(dtype) - 1);
  const uint64_t values[EDGE_COUNT / 2] = {
      0,       1,       2,       3,  7, 100, 255, 257, 2049, 65520, 16777217, 0x20000000000001u,
      top / 2, top - 2, top - 1, top};
  return td_scalar_uint(which % 2 ? 0 - values[which / 2] : values[which / 2]);
}

static td_element any_bits(td_dtype dtype, uint64_t bits) {
  td_element element = {{0}};
  memcpy(element.bytes, &bits, td_dtype_size(dtype));
  return element;
}

/* The two inputs begin with every pair of edge values. Then come random ones of all sizes. */
static td_element elementwise_value(td_dtype dtype, size_t input, size_t i, size_t count,
                                    uint64_t *random) {
  uint64_t bits = td_test_random(random), choice = td_test_random(random) % 4;
  if (dtype == TD_BOOL) return any_bits(dtype, choice < 2 ? 0 : choice == 2 ? 1 : bits);
  bool pairs = count > EDGE_COUNT * EDGE_COUNT && i < EDGE_COUNT * EDGE_COUNT;
  if (pairs || choice == 0) {
    size_t which = (!pairs ? bits : input % 2 ? i / EDGE_COUNT : i) % EDGE_COUNT;
    return td_scalar_cast(
        td_is_float(dtype) ? float_edge(dtype, which) : integer_edge(dtype, which), dtype);
  }
  if (choice == 1) return any_bits(dtype, bits);
  if (!td_is_float(dtype)) return td_scalar_cast(td_scalar_int((int64_t)bits >> bits % 64), dtype);
  return td_scalar_cast(td_scalar_float((td_test_uniform(random) - 0.5) * 16), dtype);
}

/* Floats are tenths, so that many quotients lie just beside a whole number. */
static td_element plain_value(td_dtype dtype, uint64_t *random) {
  uint64_t bits = td_test_random(random);
  int64_t x = ((int64_t)td_test_random(random) >> (33 + bits % 30));
  if (td_is_float(dtype))
    return td_scalar_cast(td_scalar_float((double)(x % 3000 | 1) / 10), dtype);
  return td_scalar_cast(td_scalar_int(td_dtype_kind(dtype) == TD_KIND_SIGNED ? x : llabs(x)),
                        dtype);
}

/* Rare values come about once in each result's elements, so that any of them may decide it. */
static td_element reduction_value(const conform_case *test, uint64_t reduced, uint64_t *random) {
  const td_op *op = test->op;
  td_dtype dtype = test->types[0].dtype;
  bool is_float = td_is_float(dtype);
  bool floats_on_the_way =
      is_float || dtype == TD_BOOL ||
      (test->named_dtype != TD_DTYPE_COUNT && td_is_floating(test->named_dtype));
  bool rare = td_test_random(random) % (reduced + 1) == 0;
  uint64_t bits = td_test_random(random);
  int combine = op->combine->id;

  double x;
  if (test->data == DATA_ROUNDED) {
    x = td_test_uniform(random) - 0.4;
    if (combine == TD_OP_mul) x = 1 + (x - 0.1) / sqrt((double)reduced);
  } else if (is_float && rare && bits % 4 == 0) {
    x = bits & 4 ? NAN : bits & 8 ? INFINITY : -INFINITY;
  } else if (dtype == TD_BOOL || !strcmp(td_op_type_rule_name(op), "truth")) {
    bool truth = combine == TD_OP_add ? bits & 1 : (combine == TD_OP_maximum) == rare;
    if (dtype == TD_BOOL) return any_bits(dtype, truth ? bits % 255 + 1 : 0);
    x = truth ? (double)(bits % 100 + 1) : bits & 1 ? 0.0 : -0.0;
  } else if (combine == TD_OP_add || combine == TD_OP_mul) {
    if (!floats_on_the_way) return any_bits(dtype, bits | (combine == TD_OP_mul));
    x = combine == TD_OP_add ? (double)(bits % 17) - 8 : (rare ? 2 : 1) * (bits & 16 ? -1 : 1);
    if (td_dtype_kind(dtype) == TD_KIND_UNSIGNED) x = fabs(x);
  } else {
    /* Most elements are mild, and the extreme is usually tied. */
    if (td_test_random(random) % (reduced / 6 + 1) == 0 && !is_float)
      return td_scalar_cast(
          integer_edge(dtype, bits % 2 ? bits % 4 : EDGE_COUNT - 1 - bits / 2 % 4), dtype);
    x = td_test_random(random) % (reduced / 3 + 1) == 0 ? 0 : (double)(bits % 50 + 2);
    if (is_float) x = x == 0 ? (bits & 1 ? 0.0 : -0.0) : combine == TD_OP_maximum ? -x : x;
  }
  return td_scalar_cast(td_scalar_float(x), dtype);
}

/* The edge values take turns as the parts, so that each input meets every pair of them. */
static td_element complex_value(const conform_case *test, size_t input, size_t i, size_t count,
                                uint64_t reduced, uint64_t *random) {
  td_dtype dtype = test->types[input].dtype, part = td_part_dtype(dtype);
  double x[2];
  for (size_t k = 0; k < 2; k++) {
    conform_case real = *test;
    real.types[0].dtype = part;
    td_element value = test->op->kind == TD_OP_REDUCTION ? reduction_value(&real, reduced, random)
                       : test->data == DATA_PLAIN
                           ? plain_value(part, random)
                           : elementwise_value(part, k, input ? i * 37 % count : i, count, random);
    x[k] = td_scalar_read(part, &value).f;
  }
  if (test->op->combine == &td_ops[TD_OP_mul]) { /* Long products stay near the unit circle. */
    double angle = 7 * td_test_uniform(random);
    x[1] = x[0] * sin(angle);
    x[0] *= cos(angle);
  }
  return td_scalar_cast(td_scalar_complex(x[0], x[1]), dtype);
}

/* One fault would hide every other result, so a second operand raises one only if asked to. */
static td_element integer_operand(const td_op *op, td_dtype dtype, td_element value, bool faults) {
  td_scalar number = td_scalar_read(dtype, &value);
  if (op->id != TD_OP_pow)
    return faults ? any_bits(dtype, 0) : number.u ? value : any_bits(dtype, 1);
  bool negative = number.kind == TD_KIND_SIGNED && number.i < 0;
  return faults ? any_bits(dtype, UINT64_MAX) : negative ? any_bits(dtype, ~number.u) : value;
}

uint64_t conform_seed(const conform_case *test, size_t input) {
  uint64_t seed = input;
  for (const char *c = test->name; *c; c++) seed = seed * 131 + (unsigned char)*c;
  return seed;
}

void conform_fill(const conform_case *test, size_t input, void *out_elements) {
  uint64_t random = conform_seed(test, input);
  const td_type *type = &test->types[input];
  size_t count = (size_t)td_shape_count(&type->shape), size = td_dtype_size(type->dtype);
  uint64_t reduced = 1;
  for (int axis = 0; axis < type->shape.rank; axis++)
    if (!test->axes || test->axes >> axis & 1) reduced *= (uint64_t)type->shape.extents[axis];
  td_dtype first = test->types[0].dtype;
  bool may_fault = input == 1 && test->input_count == 2 && !test->op->true_if &&
                   !td_is_floating(type->dtype) && !td_is_floating(first) &&
                   (type->dtype != TD_BOOL || first != TD_BOOL);

  for (size_t i = 0; i < count; i++) {
    td_element value = td_is_complex(type->dtype)
                           ? complex_value(test, input, i, count, reduced, &random)
                       : test->op->kind == TD_OP_REDUCTION ? reduction_value(test, reduced, &random)
                       : (test->data == DATA_PLAIN || test->data == DATA_FAULT)
                           ? plain_value(type->dtype, &random)
                           : elementwise_value(type->dtype, input, i, count, &random);
    if (may_fault)
      value =
          integer_operand(test->op, type->dtype, value, test->data == DATA_FAULT && i == count - 1);
    memcpy((char *)out_elements + i * size, &value, size);
  }
}
