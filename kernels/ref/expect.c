#include "kernels/ref/expect.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/registry.h"
#include "kernels/ref/complex.h"
#include "kernels/ref/ranges.h"
#include "kernels/ref/ref.h"
#include "kernels/ref/routines.h"

static td_status execute(const td_ref_call *call, const td_plan *plan, const td_element *scalars,
                         td_arena *arena, td_expectation *out, td_error *err) {
  size_t count = call->input_count + 1;
  td_buffer *slots = TD_ARENA_NEW(arena, td_buffer, count),
            **bound = TD_ARENA_NEW(arena, td_buffer *, count);
  if (!slots || !bound) return td_out_of_memory(err, count * sizeof *slots);
  for (size_t i = 0; i < count; i++) {
    void *data = i < call->input_count ? (void *)call->inputs[i].constant : out->values;
    slots[i] = (td_buffer){.data = data, .bytes = plan->slot_bytes[i], .references = 1};
    bound[i] = &slots[i];
  }
  td_host_pool *pool;
  td_backend *ref;
  TD_TRY(td_host_pool_create(0, &pool, err));
  td_status status = td_ref_open(pool, &ref, err);
  if (status == TD_OK) {
    td_ref_keep_ranges(ref, out->ranges);
    status = td_backend_execute(ref, plan, bound, scalars, err);
    ref->vtable->destroy(ref);
  }
  td_host_pool_destroy(pool);
  if (status == TD_OK) out->signature.result = td_plan_output_type(plan, 0, out->values);
  return status;
}

/* Whether the plan has a routine whose bits depend on the order of working. */
static bool has_ranges(const td_expectation *expected, const td_plan *plan) {
  if (expected->op->exactness == TD_EXACT_ALWAYS || !td_is_float(expected->signature.result.dtype))
    return false;
  for (const td_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->kind == TD_STEP_ROUTINE && step->routine->kind != TD_ROUTINE_SCATTER) return true;
  return false;
}

/* A routine's ranges lie as its result did, so they follow that through a last copy. */
static td_status order_ranges(const td_plan *plan, td_expectation *expected, td_error *err) {
  const td_step *last = &plan->steps[plan->step_count - 1];
  if (last->kind == TD_STEP_ROUTINE) return TD_OK;
  td_array from = {.type.shape = last->group.shape};
  memcpy(from.strides, last->group.loads->strides, sizeof from.strides);
  size_t count = (size_t)td_shape_count(&from.type.shape);
  td_range *ranges = calloc(count, sizeof *ranges);
  if (!ranges) return td_out_of_memory(err, count * sizeof *ranges);
  int64_t index[TD_MAX_RANK] = {0}, i = 0;
  do ranges[i++] = expected->ranges[td_ref_position(&from, index)];
  while (td_ref_next(&from.type.shape, from.type.shape.rank, index));
  free(expected->ranges);
  expected->ranges = ranges;
  return TD_OK;
}

static td_status compute(const td_ref_call *call, td_arena *arena, td_expectation *out,
                         td_error *err) {
  size_t count = call->input_count;
  td_program_input *inputs = TD_ARENA_NEW(arena, td_program_input, count);
  td_value_id *ids = TD_ARENA_NEW(arena, td_value_id, count), result = (td_value_id)count;
  if (!inputs || !ids) return td_out_of_memory(err, count * sizeof *inputs);
  for (size_t i = 0; i < count; i++) {
    inputs[i] = (td_program_input){.operand = call->inputs[i]};
    ids[i] = i < TD_MAX_OP_INPUTS && call->absent >> i & 1 ? TD_NO_VALUE : (td_value_id)i;
  }
  td_node node = {call->op, ids, count, call->attrs, call->attr_count};
  td_program program = {inputs, count, &node, 1, &result, .output_count = 1};
  td_graph graph;
  td_plan plan;
  const td_element *scalars;
  TD_TRY(td_program_validate(&program, arena, &graph, err));
  TD_TRY(td_plan_build(&graph, arena, &plan, &scalars, err));
  out->op = graph.nodes[0].op;
  out->signature = graph.nodes[0].signature;
  out->input = graph.values[0];
  size_t bytes = plan.slot_bytes[count];
  out->values = malloc(bytes + 1);
  if (!out->values) return td_out_of_memory(err, bytes);
  if (!has_ranges(out, &plan)) return execute(call, &plan, scalars, arena, out, err);

  size_t elements = (size_t)td_shape_count(&out->signature.result.shape);
  out->ranges = calloc(elements, sizeof *out->ranges);
  if (!out->ranges) return td_out_of_memory(err, elements * sizeof *out->ranges);
  TD_TRY(execute(call, &plan, scalars, arena, out, err));
  return order_ranges(&plan, out, err);
}

/* What is exact, or made of correctly rounded steps, must have ref's bits. */
static double ulps_of(const td_op *op, const td_signature *signature) {
  double bound = signature->contracts.max_ulp;
  if (bound <= 0.5) return 0;
  /* ref rounds a math function correctly, and anything to f16 or bf16 nearly so. In a recipe it
   * keeps the same bound as the device, maybe on the other side of the truth. */
  bool ref_is_nearest =
      op->form == TD_FORM_MATH || signature->result.dtype != signature->compute_dtype;
  return ref_is_nearest ? bound + 0.5 : 2 * bound;
}

td_status td_expect(const td_ref_call *call, td_expectation *out_expected, td_error *err) {
  *out_expected = (td_expectation){0};
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_status status = compute(call, &arena, out_expected, err);
  td_arena_free(&arena);
  if (status != TD_OK) return status;
  out_expected->ulps = ulps_of(out_expected->op, &out_expected->signature);
  TD_TRY(td_find_slack(call, out_expected, err));
  return td_find_ranges(out_expected, err);
}

void td_expectation_free(td_expectation *expected) {
  free(expected->values);
  free(expected->ranges);
  free(expected->slack);
  *expected = (td_expectation){0};
}

static double least_normal(td_dtype dtype) {
  return dtype == TD_F16 ? 0x1p-14 : dtype == TD_F64 ? DBL_MIN : FLT_MIN;
}

double td_ulp(td_dtype dtype, double value) {
  return ldexp(1, ilogb(fmax(fabs(value), least_normal(dtype))) + 1 - td_dtypes[dtype].digits);
}

double td_tail_allowance(const td_op *op, td_dtype dtype, double x, double y) {
  if (op->id == TD_OP_logaddexp)
    return fabs(y) < 1 ? op->max_ulp * td_ulp(td_working_dtype(dtype), 1) : 0;
  if (isinf(x)) return 0;
  if ((op->id == TD_OP_gelu || op->id == TD_OP_gelu_erf) && x < -3)
    return dtype == TD_F32 ? 1e-8 : dtype == TD_F64 ? 2e-17 : 0;
  bool only_where_normal = op->id == TD_OP_sigmoid || op->id == TD_OP_silu;
  return only_where_normal && fabs(y) < least_normal(dtype) ? least_normal(dtype) : 0;
}

bool td_shows_sign_of_nan(const td_op *op, const td_operand *last) {
  td_dtype dtype = last->type.dtype;
  if ((op->id != TD_OP_signbit && op->id != TD_OP_copysign) || !td_is_float(dtype)) return false;
  for (size_t at = 0; at < td_type_bytes(&last->type); at += td_dtype_size(dtype))
    if (isnan(td_scalar_read(dtype, (const char *)last->constant + at).f)) return true;
  return false;
}

bool td_same_element(td_dtype dtype, const void *a, const void *b) {
  if (!memcmp(a, b, td_dtype_size(dtype))) return true;
  if (td_is_complex(dtype)) {
    td_dtype part = td_part_dtype(dtype);
    size_t size = td_dtype_size(part);
    return td_same_element(part, a, b) &&
           td_same_element(part, (const char *)a + size, (const char *)b + size);
  }
  return td_is_float(dtype) && isnan(td_scalar_read(dtype, a).f) &&
         isnan(td_scalar_read(dtype, b).f);
}

int64_t td_first_difference(const td_type *type, const void *a, const void *b) {
  size_t size = td_dtype_size(type->dtype), bytes = td_type_bytes(type);
  if (!bytes || !memcmp(a, b, bytes)) return -1;
  for (size_t at = 0; at < bytes; at += size)
    if (!td_same_element(type->dtype, (const char *)a + at, (const char *)b + at))
      return (int64_t)(at / size);
  return -1;
}

/* Only for an op whose result has the shape of its first input. */
static double input_at(const td_expectation *expected, size_t index) {
  const td_operand *input = &expected->input;
  td_scalar x = input->scalar;
  if (!input->weak)
    x = td_scalar_read(input->type.dtype,
                       (const char *)input->constant + index * td_dtype_size(input->type.dtype));
  td_element wide = td_scalar_cast(x, TD_F64);
  return td_scalar_read(TD_F64, &wide).f;
}

static bool is_near(const td_expectation *expected, size_t index, double got, double want) {
  if (expected->ranges) {
    td_range range = expected->ranges[index];
    /* No order of working changes the sign of a product, even of one that is zero. */
    bool multiplies = expected->op->id == TD_OP_prod;
    if (multiplies && got == 0 && !signbit(got) != !signbit(range.high)) return false;
    return isnan(got) ? range.may_be_nan : got >= range.low && got <= range.high;
  }
  /* Two that are equal here are zeros of different signs. */
  if (expected->ulps == 0 || !isfinite(got) || !isfinite(want) || got == want) return false;
  td_dtype dtype = expected->signature.result.dtype;
  double error = fabs(got - want);
  if (error <= expected->ulps * td_ulp(dtype, want)) return true;
  double x = expected->op->inputs[1].name ? NAN : input_at(expected, index);
  return error <= 2 * td_tail_allowance(expected->op, dtype, x, want);
}

/* Beside a NaN a part may have either sign. At the edge of the range an infinity is one step past
 * the largest number. */
static bool is_part_near(td_dtype part, double got, double want, double other, double room) {
  if (isnan(got) || isnan(want)) return isnan(got) && isnan(want);
  if (isnan(other)) got = copysign(got, want);
  double top = part == TD_F32 ? FLT_MAX : DBL_MAX;
  return fabs(fmin(fmax(got, -top), top) - fmin(fmax(want, -top), top)) <= room;
}

static bool is_complex_near(const td_expectation *expected, size_t index, td_scalar got,
                            td_scalar want) {
  td_dtype part = td_part_dtype(expected->signature.result.dtype);
  if (!expected->slack && expected->ulps == 0) return false;
  double size = hypot(isfinite(want.f) ? want.f : 0, isfinite(want.imag) ? want.imag : 0);
  double room =
      expected->slack ? expected->slack[index] : expected->ulps * td_ulp(part, fmin(size, DBL_MAX));
  return isinf(room) || (is_part_near(part, got.f, want.f, want.imag, room) &&
                         is_part_near(part, got.imag, want.imag, want.f, room));
}

static td_status differ(const td_expectation *expected, size_t index, td_scalar got, td_scalar want,
                        td_error *err) {
  char room[160] = "";
  const td_range *range = expected->ranges ? &expected->ranges[index] : NULL;
  if (range && range->low < range->high)
    snprintf(room, sizeof room, " (from %s to %s will do)",
             td_format_scalar(td_scalar_float(range->low)).text,
             td_format_scalar(td_scalar_float(range->high)).text);
  else if (expected->slack)
    snprintf(room, sizeof room, " (within %g will do)", expected->slack[index]);
  else if (expected->ulps > 0 && isfinite(want.f))
    snprintf(room, sizeof room, " (within %g ULP will do)", expected->ulps);
  return td_fail(err, TD_INTERNAL, "element %zu is %s, and the reference gives %s%s", index,
                 td_format_scalar(got).text, td_format_scalar(want).text, room);
}

td_status td_expectation_check(const td_expectation *expected, const td_type *type,
                               const void *elements, td_error *err) {
  const td_type *wanted = &expected->signature.result;
  td_dtype dtype = wanted->dtype;
  if (type->dtype != dtype || !td_shape_equal(&type->shape, &wanted->shape))
    return td_fail(err, TD_INTERNAL, "it is %s %s, and the reference gives %s %s",
                   td_dtype_name(type->dtype), td_format_shape(&type->shape).text,
                   td_dtype_name(dtype), td_format_shape(&wanted->shape).text);
  int64_t first = td_first_difference(type, elements, expected->values);
  if (first < 0) return TD_OK;
  size_t size = td_dtype_size(dtype), count = (size_t)td_shape_count(&type->shape);
  for (size_t i = (size_t)first; i < count; i++) {
    const char *x = (const char *)elements + i * size, *y = (char *)expected->values + i * size;
    if (td_same_element(dtype, x, y)) continue;
    td_scalar got = td_scalar_read(dtype, x), want = td_scalar_read(dtype, y);
    if (dtype == TD_BOOL) got = td_scalar_int(*(const uint8_t *)x);
    if (td_is_complex(dtype) && is_complex_near(expected, i, got, want)) continue;
    if (!td_is_float(dtype) || !is_near(expected, i, got.f, want.f))
      return differ(expected, i, got, want, err);
  }
  return TD_OK;
}
