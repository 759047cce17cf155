#include "client/cli/bench/workload.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/input.h"
#include "kernels/ops/registry.h"

/* Bit i of scalars makes input i rank 0. */
static td_status try_shapes(td_workload *workload, const td_type *type, unsigned scalars,
                            td_error *err) {
  td_operand operands[TD_MAX_OP_INPUTS];
  const td_operand *pointers[TD_MAX_OP_INPUTS];
  for (size_t i = 0; i < workload->input_count; i++) {
    workload->inputs[i].type = scalars >> i & 1 ? (td_type){.dtype = type->dtype} : *type;
    operands[i] = (td_operand){.type = workload->inputs[i].type};
    pointers[i] = &operands[i];
  }
  return td_op_resolve(workload->op, pointers, workload->input_count, workload->attributes->items,
                       workload->attributes->count, &workload->signature, err);
}

/* The registry has no list of the inputs that must be scalars, so it is asked until it agrees. An
 * op with one input gets the shape that was asked for or an error. */
static td_status choose_shapes(td_workload *workload, const td_type *type, td_error *err) {
  size_t count = workload->input_count;
  td_status status = try_shapes(workload, type, 0, err);
  td_error ignored;
  for (size_t kept = count; status != TD_OK && count > 1 && kept-- > 0;)
    if (try_shapes(workload, type, ~0u << kept, &ignored) == TD_OK) return TD_OK;
  if (status != TD_OK) td_error_prefix(err, "%s", workload->op->name);
  return status;
}

int64_t td_workload_reduced_count(const td_workload *workload) {
  const td_shape *shape = &workload->inputs[0].type.shape;
  int64_t count = 1;
  for (int i = 0; i < shape->rank; i++)
    if (workload->signature.reduced_axes >> i & 1) count *= shape->extents[i];
  return count;
}

/* Magnitudes stay where every op's error bound holds, and reductions get values on which their
 * error is small beside the result: sums do not cancel, and products are mostly of ones. */
static void fill(const td_workload *workload, td_host_tensor *tensor, unsigned short seed[3]) {
  const td_op *combine = workload->op->combine;
  td_dtype dtype = tensor->type.dtype;
  bool has_sign = combine != &td_ops[TD_OP_add] &&
                  (td_is_float(dtype) || td_dtype_kind(dtype) == TD_KIND_SIGNED);
  double ones =
      combine == &td_ops[TD_OP_mul] ? 1 - 8.0 / (double)td_workload_reduced_count(workload) : 0;
  size_t size = td_dtype_size(dtype), bytes = td_type_bytes(&tensor->type);
  for (size_t offset = 0; offset < bytes; offset += size) {
    double draw = erand48(seed), value = td_is_float(dtype) ? 0.5 + 2 * draw : 1 + 100 * draw;
    if (ones > 0 && erand48(seed) < ones) value = 1;
    if (has_sign && jrand48(seed) < 0) value = -value;
    memcpy((char *)tensor->data + offset, td_scalar_cast(td_scalar_float(value), dtype).bytes,
           size);
  }
}

static td_status check_sendable(size_t bytes, td_error *err) {
  if (bytes < 2 * TD_GIB) return TD_OK;
  return td_refuse(err, TOO_LARGE, "%s of data cannot be sent: a call carries less than 2 GiB",
                   td_format_size(bytes).text);
}

td_status td_workload_make(const char *op, const td_type *type, td_attributes *attributes,
                           td_workload *out_workload, td_error *err) {
  td_workload *workload = out_workload;
  *workload = (td_workload){.attributes = attributes};
  TD_TRY(td_op_find(op, &workload->op, err));
  for (const td_input_spec *spec = workload->op->inputs; spec->name && !spec->optional; spec++)
    workload->input_count++;
  TD_TRY(choose_shapes(workload, type, err));
  for (size_t i = 0; i < workload->input_count; i++)
    workload->input_bytes =
        td_add_saturating(workload->input_bytes, td_type_bytes(&workload->inputs[i].type));
  TD_TRY(check_sendable(workload->input_bytes, err));
  TD_TRY(check_sendable(td_type_bytes(&workload->signature.result), err));

  unsigned short seed[3] = {0x7411, 0x7411, 0x7411};
  workload->request = tensord_request_new(op);
  for (size_t i = 0; i < workload->input_count; i++) {
    td_host_tensor *input = &workload->inputs[i];
    input->data = malloc(td_type_bytes(&input->type) + 1);
    if (!input->data) return td_out_of_memory(err, td_type_bytes(&input->type));
    fill(workload, input, seed);
    td_add_tensor_input(workload->request, input);
  }
  return td_attributes_apply(attributes, workload->request, err);
}

void td_workload_free(td_workload *workload) {
  tensord_request_free(workload->request);
  for (size_t i = 0; i < workload->input_count; i++) free(workload->inputs[i].data);
}
