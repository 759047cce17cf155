/* Lets tests/bench/gpu.py run one op at a time on cuda:0, on tensors that stay there, through
 * ctypes. A function that gives a status leaves its message for gpu_error(). */
#include <semaphore.h>

#include "kernels/backend/gpu_module.h"
#include "tests/harness/one_op.h"

#define EXPORT __attribute__((visibility("default")))

enum { MOST_INPUTS = 3, MOST_LAUNCHES = 64 };

static td_backend *gpu;
static td_error err;

/* The op in hand. */
static td_program_input inputs[MOST_INPUTS];
static int64_t input_strides[MOST_INPUTS][TD_MAX_RANK];
static size_t input_count;
static td_buffer *buffers[MOST_INPUTS + 1];
static td_one_op planned;
static td_run *run;

static sem_t finished;
static atomic_int launch_status;

EXPORT const char *gpu_error(void) { return err.text; }
EXPORT const char *gpu_description(void) { return gpu->description; }

EXPORT int gpu_open(void) {
  const td_gpu_module *module;
  sem_init(&finished, 0, 0);
  TD_TRY(td_gpu_module_load(&module, &err));
  return module->open(0, &(td_gpu_options){0}, &gpu, &err);
}

/* A backend copies only as part of a plan, so this one casts bytes to bytes. */
static td_status copy(td_buffer *to, td_buffer *from) {
  td_program_input bytes = {.operand.type = {TD_U8, {1, {(int64_t)from->bytes}}}};
  td_attr dtype = {"dtype", TD_VALUE_STRING, .string = "u8"};
  td_one_op cast;
  td_status status = td_one_op_plan("cast", &bytes, 1, &dtype, 1, &cast, &err);
  if (status == TD_OK)
    status = td_backend_execute(gpu, &cast.plan, (td_buffer *[]){from, to}, cast.scalars, &err);
  td_one_op_free(&cast);
  return status;
}

/* Uploads the next input, whose elements fill data in some order. Strides count elements. */
EXPORT int gpu_add_input(const char *dtype_name, size_t rank, const int64_t *extents,
                         const int64_t *strides, void *data) {
  TD_ASSERT(input_count < MOST_INPUTS);
  td_dtype dtype;
  td_type type;
  TD_TRY(td_dtype_parse(dtype_name, &dtype, &err));
  TD_TRY(td_type_make(dtype, extents, rank, &type, &err));
  size_t i = input_count++, bytes = td_type_bytes(&type);
  for (size_t axis = 0; axis < rank; axis++) input_strides[i][axis] = strides[axis];
  inputs[i] = (td_program_input){.operand.type = type, .strides = input_strides[i]};
  TD_TRY(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, bytes, &buffers[i], &err));
  return copy(buffers[i], &(td_buffer){.data = data, .bytes = bytes});
}

/* The op may have one attribute, which is text or else a number. Its result must have that size. */
EXPORT int gpu_prepare(const char *op, const char *attr_name, const char *text, int64_t number,
                       size_t result_bytes) {
  td_attr attr = {attr_name, text ? TD_VALUE_STRING : TD_VALUE_SCALAR, td_scalar_int(number),
                  .string = text};
  TD_TRY(td_one_op_plan(op, inputs, input_count, &attr, attr_name != NULL, &planned, &err));
  size_t bytes = td_type_bytes(planned.plan.output_types);
  if (bytes != result_bytes)
    return td_fail(&err, TD_INTERNAL, "the result has %zu bytes, and not %zu", bytes, result_bytes);
  TD_TRY(gpu->vtable->alloc(gpu, TD_MEMORY_DEVICE, bytes, &buffers[input_count], &err));
  return gpu->vtable->prepare(gpu, &planned.plan, &run, &err);
}

static void note_done(td_launch *launch, td_status status, const td_error *why) {
  (void)launch;
  int none = TD_OK;
  if (status != TD_OK && atomic_compare_exchange_strong(&launch_status, &none, status)) err = *why;
  sem_post(&finished);
}

/* Submits that many launches at once, and waits for them all. */
EXPORT int gpu_launch(int count) {
  static td_launch launches[MOST_LAUNCHES];
  TD_ASSERT(count <= MOST_LAUNCHES);
  launch_status = TD_OK;
  for (int i = 0; i < count; i++) {
    td_error why;
    launches[i] = (td_launch){.buffers = buffers, .scalars = planned.scalars, .done = note_done};
    td_status status = gpu->vtable->submit(gpu, run, &launches[i], &why);
    if (status != TD_OK) note_done(&launches[i], status, &why);
  }
  while (count) count -= sem_wait(&finished) == 0;
  return launch_status;
}

EXPORT int gpu_read_result(void *data) {
  td_buffer *result = buffers[input_count];
  return copy(&(td_buffer){.data = data, .bytes = result->bytes}, result);
}

/* Drops the op in hand, however far it got. */
EXPORT void gpu_clear(void) {
  if (run) gpu->vtable->discard(gpu, run);
  td_one_op_free(&planned);
  for (size_t i = 0; i < TD_COUNTOF(buffers); i++) {
    td_buffer_release(buffers[i]);
    buffers[i] = NULL;
  }
  planned = (td_one_op){0};
  run = NULL;
  input_count = 0;
}
