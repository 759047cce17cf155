#include "client/cli/bench/check.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/result.h"
#include "kernels/ref/ref.h"

static td_status execute(const td_plan *plan, const td_element *scalars,
                         const td_workload *workload, void *out, td_error *err) {
  td_buffer slots[TD_MAX_OP_INPUTS + 1], *bound[TD_MAX_OP_INPUTS + 1];
  for (size_t i = 0; i <= workload->input_count; i++) {
    void *data = i < workload->input_count ? workload->inputs[i].data : out;
    slots[i] = (td_buffer){.data = data, .bytes = plan->slot_bytes[i], .references = 1};
    bound[i] = &slots[i];
  }
  td_host_pool *pool;
  td_backend *ref;
  TD_TRY(td_host_pool_create(0, &pool, err));
  td_status status = td_ref_open(pool, &ref, err);
  if (status == TD_OK) {
    status = td_backend_execute(ref, plan, bound, scalars, err);
    ref->vtable->destroy(ref);
  }
  td_host_pool_destroy(pool);
  return status;
}

static td_status compute_expected(const td_workload *workload, td_arena *arena, void *out,
                                  td_error *err) {
  size_t count = workload->input_count;
  td_program_input inputs[TD_MAX_OP_INPUTS];
  td_value_id values[TD_MAX_OP_INPUTS], result = (td_value_id)count;
  for (size_t i = 0; i < count; i++) {
    inputs[i] = (td_program_input){.operand.type = workload->inputs[i].type};
    values[i] = (td_value_id)i;
  }
  td_node node = {workload->op->name, values, count, workload->attributes->items,
                  workload->attributes->count};
  td_program program = {inputs, count, &node, 1, &result, .output_count = 1};
  td_graph graph;
  td_plan plan;
  const td_element *scalars;
  TD_TRY(td_program_validate(&program, arena, &graph, err));
  TD_TRY(td_plan_build(&graph, arena, &plan, &scalars, err));
  return execute(&plan, scalars, workload, out, err);
}

/* What is exact, or made of correctly rounded steps, must be equal. */
static void set_tolerance(const td_workload *workload, td_checker *checker) {
  const td_signature *signature = &workload->signature;
  if (signature->contracts.given & TD_CONTRACT_EXACT) return;
  if (workload->op->kind == TD_OP_REDUCTION) {
    double epsilon = ldexp(1, 1 - td_dtypes[signature->compute_dtype].digits);
    checker->relative = (16 + 4 * log2((double)td_workload_reduced_count(workload) + 1)) * epsilon;
    checker->ulps = 1;
  } else if (signature->contracts.max_ulp > 0.5f) {
    /* The reference is within the same bound of the truth, maybe on its other side. */
    checker->ulps = 2 * signature->contracts.max_ulp;
  }
}

td_status td_checker_make(const td_workload *workload, td_checker *out_checker, td_error *err) {
  td_checker *checker = out_checker;
  size_t bytes = td_type_bytes(&workload->signature.result);
  *checker = (td_checker){.type = workload->signature.result,
                          .expected = malloc(bytes + 1),
                          .received = malloc(bytes + 1),
                          .accepted = malloc(bytes + 1)};
  if (!checker->expected || !checker->received || !checker->accepted)
    return td_out_of_memory(err, 3 * bytes);
  set_tolerance(workload, checker);
  td_arena arena;
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  td_status status = compute_expected(workload, &arena, checker->expected, err);
  td_arena_free(&arena);
  if (status != TD_OK) return status;
  /* Both are touched now, so that no page fault lands in the measurement. */
  memcpy(checker->accepted, checker->expected, bytes);
  memcpy(checker->received, checker->expected, bytes);
  return TD_OK;
}

void td_checker_free(td_checker *checker) {
  free(checker->expected);
  free(checker->received);
  free(checker->accepted);
}

static double ulp(double value, td_dtype dtype) {
  double least_normal = dtype == TD_F16 ? 0x1p-14 : dtype == TD_F64 ? DBL_MIN : FLT_MIN;
  return ldexp(1, ilogb(fmax(fabs(value), least_normal)) + 1 - td_dtypes[dtype].digits);
}

static bool agree(const td_checker *checker, td_scalar got, td_scalar want) {
  if (got.u == want.u) return true;
  if (want.kind != TD_KIND_FLOAT) return false;
  if (!isfinite(want.f)) return isnan(want.f) && isnan(got.f);
  double allowed =
      checker->ulps * ulp(want.f, checker->type.dtype) + checker->relative * fabs(want.f);
  return allowed > 0 && fabs(got.f - want.f) <= allowed;
}

static td_status compare(const td_checker *checker, td_error *err) {
  td_dtype dtype = checker->type.dtype;
  size_t size = td_dtype_size(dtype), bytes = td_type_bytes(&checker->type);
  for (size_t offset = 0; offset < bytes; offset += size) {
    td_scalar got = td_scalar_read(dtype, (char *)checker->received + offset);
    td_scalar want = td_scalar_read(dtype, (char *)checker->expected + offset);
    if (!agree(checker, got, want))
      return td_fail(err, TD_INTERNAL, "element %zu is %s, and the reference gives %s",
                     offset / size, td_format_scalar(got).text, td_format_scalar(want).text);
  }
  return TD_OK;
}

static td_status receive(td_checker *checker, const tensord_reply *reply, td_error *err) {
  if (tensord_reply_output_count(reply) != 1)
    return td_fail(err, TD_INTERNAL, "it has %zu outputs, not one",
                   tensord_reply_output_count(reply));
  const tensord_tensor *tensor = tensord_reply_output(reply, 0);
  td_type type;
  TD_TRY(td_result_type(tensor, &type, err));
  if (type.dtype != checker->type.dtype || !td_shape_equal(&type.shape, &checker->type.shape))
    return td_fail(err, TD_INTERNAL, "it is %s %s, and the reference gives %s %s",
                   td_dtype_name(type.dtype), td_format_shape(&type.shape).text,
                   td_dtype_name(checker->type.dtype), td_format_shape(&checker->type.shape).text);
  tensord_error *error = tensord_tensor_copy(tensor, checker->received, td_type_bytes(&type));
  td_status status = error ? td_fail(err, TD_INTERNAL, "%s", tensord_error_message(error)) : TD_OK;
  tensord_error_free(error);
  return status;
}

td_status td_checker_judge(td_checker *checker, const tensord_reply *reply, td_error *err) {
  TD_TRY(receive(checker, reply, err));
  /* Ops are deterministic, so after the first reply this is all that it takes. */
  if (!memcmp(checker->received, checker->accepted, td_type_bytes(&checker->type))) return TD_OK;
  TD_TRY(compare(checker, err));
  void *spare = checker->accepted;
  checker->accepted = checker->received;
  checker->received = spare;
  return TD_OK;
}
