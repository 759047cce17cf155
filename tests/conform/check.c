#include <math.h>
#include <string.h>

#include "kernels/ref/expect.h"
#include "tests/conform/conform.h"
#include "tests/harness/one_op.h"

/* Floats in the order of their values, one apart. */
static int64_t ordinal(td_dtype dtype, const void *element) {
  uint64_t bits = 0, sign = (uint64_t)1 << (8 * td_dtype_size(dtype) - 1);
  memcpy(&bits, element, td_dtype_size(dtype));
  return bits & sign ? -(int64_t)(bits - sign) : (int64_t)bits;
}

bool conform_agree(td_dtype dtype, const void *got, const void *want, double ulps,
                   double absolute) {
  if (td_same_element(dtype, got, want)) return true;
  if (!td_is_float(dtype)) return false;
  double x = td_scalar_read(dtype, got).f, y = td_scalar_read(dtype, want).f;
  if ((ulps == 0 && absolute == 0) || !isfinite(x) || !isfinite(y)) return false;
  return fabsl((long double)ordinal(dtype, got) - (long double)ordinal(dtype, want)) <= ulps ||
         fabs(x - y) <= absolute;
}

/* One run of a case. */
typedef struct {
  td_status status;
  td_error err;
  td_signature signature;
  bool calls_math; /* Other than fmod, which is exact. */
  td_buffer *result;
} outcome;

static size_t make_attrs(const conform_case *test, td_scalar *axes, td_attr *attrs) {
  size_t count = 0, axis_count = 0;
  for (int axis = 0; axis < TD_MAX_RANK; axis++)
    if (test->axes >> axis & 1) axes[axis_count++] = td_scalar_int(axis);
  if (axis_count)
    attrs[count++] = (td_attr){"axis", TD_VALUE_LIST, .list = axes, .list_count = axis_count};
  for (const td_attr *attr = test->attrs; attr && attr->name; attr++) attrs[count++] = *attr;
  if (test->named_dtype != TD_DTYPE_COUNT)
    attrs[count++] =
        (td_attr){"dtype", TD_VALUE_STRING, .string = td_dtype_name(test->named_dtype)};
  for (const td_attr_spec *spec = test->op->attrs; spec && spec->name; spec++) {
    if (spec->type != TD_ATTR_NUMBER) continue;
    int whole = 3 + 2 * (int)count;
    attrs[count++] =
        (td_attr){spec->name, TD_VALUE_SCALAR,
                  .scalar = td_is_float(test->types[0].dtype) ? td_scalar_float(whole / -7.0)
                                                              : td_scalar_int(whole)};
  }
  return count;
}

static bool calls_math(const td_plan *plan) {
  for (size_t step = 0; step < plan->step_count; step++) {
    const td_group *group = &plan->steps[step].group;
    for (const td_instr *instr = group->instrs; instr < group->instrs + group->instr_count; instr++)
      if (instr->code == TD_INSTR_APPLY && instr->op->math && instr->op->id != TD_OP_fmod)
        return true;
  }
  return false;
}

static void run(const conform_case *test, td_buffer *const *data, bool dense, td_backend *backend,
                outcome *out) {
  td_program_input inputs[TD_MAX_OP_INPUTS];
  int64_t strides[TD_MAX_OP_INPUTS][TD_MAX_RANK];
  td_buffer *buffers[TD_MAX_OP_INPUTS + 1] = {0};
  for (size_t i = 0; i < test->input_count; i++) {
    const td_type *type = &test->types[i];
    layout how = test->layouts[i];
    if (how == LAYOUT_WEAK)
      inputs[i] = (td_program_input){
          .operand = {.weak = true, .scalar = td_scalar_read(type->dtype, data[i]->data)}};
    else if (dense || how == LAYOUT_DENSE)
      inputs[i] = (td_program_input){.operand.type = *type}, buffers[i] = td_buffer_retain(data[i]);
    else
      buffers[i] = conform_lay_out(type, data[i]->data, how, strides[i], &inputs[i]);
  }
  td_scalar axes[TD_MAX_RANK];
  td_attr attrs[TD_MAX_OP_ATTRS];
  size_t attr_count = make_attrs(test, axes, attrs);

  td_one_op planned;
  out->status = td_one_op_plan(test->op->name, inputs, test->input_count, attrs, attr_count,
                               &planned, &out->err);
  if (out->status == TD_OK) {
    out->signature = planned.signature;
    out->calls_math = calls_math(&planned.plan);
    out->result = conform_buffer(td_type_bytes(&planned.signature.result));
    buffers[test->input_count] = out->result;
    out->status = td_backend_execute(backend, &planned.plan, buffers, planned.scalars, &out->err);
  }
  td_one_op_free(&planned);
  for (size_t i = 0; i < test->input_count; i++) td_buffer_release(buffers[i]);
}

typedef struct {
  double ulps, absolute;
} tolerance;

/* Whatever calls no math function and has no order to choose must match ref bit for bit. */
static tolerance tolerance_of(const conform_case *test, const outcome *want) {
  const td_signature *signature = &want->signature;
  if (test->op->id == TD_OP_logaddexp)
    return (tolerance){signature->contracts.max_ulp,
                       td_tail_allowance(test->op, signature->result.dtype, NAN, 0)};
  if (test->op->kind == TD_OP_ELEMENTWISE)
    return (tolerance){want->calls_math ? signature->contracts.max_ulp : 0, 0};
  int64_t results = td_shape_count(&signature->result.shape);
  if (test->data != DATA_ROUNDED || results == 0) return (tolerance){0, 0};

  double count = (double)td_shape_count(&test->types[0].shape) / (double)results;
  double epsilon = ldexp(1, -td_dtypes[signature->compute_dtype].digits);
  /* Each element is below 1 in a sum, and a product stays below 8. */
  if (test->op->combine->id == TD_OP_mul) return (tolerance){1, 8 * count * epsilon};
  return (tolerance){1, log2(count + 1) * epsilon * (test->op->averages ? 1 : count)};
}

static bool compare(const outcome *got, const outcome *want, tolerance within, const char *against,
                    td_error *err) {
  if (got->status != want->status ||
      (got->status != TD_OK && strcmp(got->err.text, want->err.text) != 0)) {
    td_error_set(err, TD_REASON_INTERNAL, "got %s (%s), and %s gave %s (%s)",
                 td_status_name(got->status), got->err.text, against, td_status_name(want->status),
                 want->err.text);
    return false;
  }
  if (got->result && !conform_guards_hold(got->result)) {
    td_error_set(err, TD_REASON_INTERNAL, "it wrote outside its output");
    return false;
  }
  if (got->status != TD_OK) return true;
  TD_ASSERT(got->result);
  td_dtype dtype = want->signature.result.dtype;
  for (size_t at = 0, size = td_dtype_size(dtype); at < want->result->bytes; at += size) {
    const char *x = (char *)got->result->data + at, *y = (char *)want->result->data + at;
    if (conform_agree(dtype, x, y, within.ulps, within.absolute)) continue;
    td_error_set(err, TD_REASON_INTERNAL, "element %zu is %s, and %s gave %s", at / size,
                 td_format_scalar(td_scalar_read(dtype, x)).text, against,
                 td_format_scalar(td_scalar_read(dtype, y)).text);
    return false;
  }
  return true;
}

/* The judge knows the room around a complex result. A sum of whole numbers gets none. */
static bool needs_judge(const conform_case *test, const outcome *got) {
  if (got->status != TD_OK || !td_is_complex(got->signature.compute_dtype)) return false;
  return got->calls_math || test->data == DATA_ROUNDED || test->op->combine == &td_ops[TD_OP_mul];
}

static bool judge(const conform_case *test, td_buffer *const *data, const outcome *got,
                  td_error *err) {
  td_operand inputs[TD_MAX_OP_INPUTS];
  for (size_t i = 0; i < test->input_count; i++) {
    inputs[i] = (td_operand){.type = test->types[i], .constant = data[i]->data};
    if (test->layouts[i] == LAYOUT_WEAK)
      inputs[i] = (td_operand){true, .scalar = td_scalar_read(test->types[i].dtype, data[i]->data)};
  }
  td_scalar axes[TD_MAX_RANK];
  td_attr attrs[TD_MAX_OP_ATTRS];
  td_ref_call call = {
      test->op->name, inputs, test->input_count, attrs, make_attrs(test, axes, attrs), 0};
  td_expectation expected;
  td_status status = td_expect(&call, &expected, err);
  if (status == TD_OK)
    status = td_expectation_check(&expected, &got->signature.result, got->result->data, err);
  td_expectation_free(&expected);
  if (status == TD_OK && !conform_guards_hold(got->result))
    status = td_fail(err, TD_INTERNAL, "it wrote outside its output");
  return status == TD_OK;
}

/* want is ref's run, which the first backend that needs it makes. */
static bool check_backend(const conform_case *test, td_buffer *const *data, td_backend *backend,
                          td_backend *ref, outcome *want, td_error *err) {
  outcome got = {0}, dense = {0};
  run(test, data, false, backend, &got);
  bool judged = needs_judge(test, &got);
  if (!judged && want->status == TD_OK && !want->result) run(test, data, true, ref, want);
  tolerance within = judged ? (tolerance){1, 0} : tolerance_of(test, want);
  bool passed = judged ? judge(test, data, &got, err) : compare(&got, want, within, "ref", err);

  /* Even where there is a tolerance, the layout must not change a bit. */
  bool laid_out = false;
  for (size_t i = 0; i < test->input_count; i++)
    laid_out |= test->layouts[i] != LAYOUT_DENSE && test->layouts[i] != LAYOUT_WEAK;
  if (passed && laid_out && (within.ulps > 0 || within.absolute > 0)) {
    run(test, data, true, backend, &dense);
    passed = compare(&got, &dense, (tolerance){0, 0}, "the dense layout", err);
  }
  td_buffer_release(got.result);
  td_buffer_release(dense.result);
  return passed;
}

td_backend *conform_check(const conform_case *test, td_backend *const *backends, td_backend *ref,
                          td_error *err) {
  if (test->op->kind == TD_OP_ROUTINE || test->op->form == TD_FORM_CREATION) {
    while (*backends && conform_check_routine(test, *backends, err)) backends++;
    return *backends;
  }
  td_buffer *data[TD_MAX_OP_INPUTS] = {0};
  for (size_t i = 0; i < test->input_count; i++) {
    data[i] = conform_buffer(td_type_bytes(&test->types[i]));
    conform_fill(test, i, data[i]->data);
  }
  outcome want = {0};
  while (*backends && check_backend(test, data, *backends, ref, &want, err)) backends++;
  td_buffer_release(want.result);
  for (size_t i = 0; i < test->input_count; i++) td_buffer_release(data[i]);
  return *backends;
}
