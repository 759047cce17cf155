/* Lets kernels.py run the CPU backend in its own process, on NumPy's memory, through ctypes. */
#include <stdlib.h>

#include "kernels/cpu/cpu.h"
#include "tests/harness/one_op.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct {
  const char *dtype; /* NULL for a weak scalar, which is number. */
  double number;
  void *data;
  int64_t rank, extents[TD_MAX_RANK], strides[TD_MAX_RANK];
} bench_tensor;

static td_host_pool *memory;
static td_backend *cpu;
static td_error err;

EXPORT const char *bench_error(void) { return err.text; }

/* Returns the backend's description, or NULL. */
EXPORT const char *bench_open(int threads) {
  if (td_host_pool_create(TD_GIB, &memory, &err) != TD_OK ||
      td_cpu_open(&(td_cpu_options){.threads = threads}, memory, &cpu, &err) != TD_OK)
    return NULL;
  return cpu->description;
}

static td_status describe(const bench_tensor *tensor, td_program_input *out_input) {
  *out_input = (td_program_input){.strides = tensor->strides};
  td_operand *operand = &out_input->operand;
  if (!tensor->dtype) {
    operand->weak = true;
    int64_t whole = (int64_t)tensor->number;
    operand->scalar =
        (double)whole == tensor->number ? td_scalar_int(whole) : td_scalar_float(tensor->number);
    return TD_OK;
  }
  td_dtype dtype;
  TD_TRY(td_dtype_parse(tensor->dtype, &dtype, &err));
  return td_type_make(dtype, tensor->extents, (size_t)tensor->rank, &operand->type, &err);
}

/* Validates, plans and runs one op, as the daemon would. attrs holds numbers, or the name of a
 * dtype, under attr_names. out has room for the result. */
EXPORT int bench_run(const char *op, const bench_tensor *tensors, size_t count,
                     const char *const *attr_names, const bench_tensor *attr_values,
                     size_t attr_count, void *out) {
  td_program_input inputs[TD_MAX_OP_INPUTS];
  td_buffer borrowed[TD_MAX_OP_INPUTS + 1], *buffers[TD_MAX_OP_INPUTS + 1];
  for (size_t i = 0; i <= count; i++) {
    if (i < count) TD_TRY(describe(&tensors[i], &inputs[i]));
    borrowed[i] = (td_buffer){.data = i < count ? tensors[i].data : out, .bytes = SIZE_MAX};
    buffers[i] = &borrowed[i];
  }
  td_attr attrs[TD_MAX_OP_ATTRS];
  for (size_t i = 0; i < attr_count; i++) {
    td_program_input value;
    TD_TRY(describe(&attr_values[i], &value));
    attrs[i] = (td_attr){attr_names[i], value.operand.weak ? TD_VALUE_SCALAR : TD_VALUE_STRING,
                         value.operand.scalar, .string = attr_values[i].dtype};
  }
  td_one_op planned;
  td_status status = td_one_op_plan(op, inputs, count, attrs, attr_count, &planned, &err);
  if (status == TD_OK)
    status = td_backend_execute(cpu, &planned.plan, buffers, planned.scalars, &err);
  td_one_op_free(&planned);
  return status;
}
