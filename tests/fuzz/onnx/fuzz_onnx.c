/* Loads the bytes as a model, and runs whatever loads. The count of the bytes picks the precision
 * and the open extents. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"
#include "tests/harness/network.h"

enum { MAX_INPUTS = 8, MAX_INPUT_BYTES = 1 << 16 };

static td_host_pool *pool;
static td_backend *backend;
/* The model is a link in a folder of its own, so external data can name no other file. */
static char folder[] = "/tmp/fuzz_onnx.XXXXXX", path[sizeof folder + 16];
static int file;

static void clean_up(void) {
  unlink(path);
  rmdir(folder);
}

static void set_up(void) {
  td_error err;
  TD_ASSERT(td_host_pool_create(0, &pool, &err) == TD_OK);
  TD_ASSERT(td_cpu_open(&(td_cpu_options){.threads = 1}, pool, &backend, &err) == TD_OK);
  TD_ASSERT((file = memfd_create("model", 0)) >= 0 && mkdtemp(folder));
  char target[32];
  snprintf(target, sizeof target, "/proc/self/fd/%d", file);
  snprintf(path, sizeof path, "%s/model.onnx", folder);
  TD_ASSERT(symlink(target, path) == 0 && atexit(clean_up) == 0);
}

static bool make_input(const td_port *port, size_t choice, td_type *type, td_buffer **out_buffer) {
  td_error err;
  td_shape shape = port->shape;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.extents[axis] == TD_ANY_EXTENT) shape.extents[axis] = (int64_t)(choice % 5);
  if (td_type_make(port->dtype, shape.extents, (size_t)shape.rank, type, &err) != TD_OK ||
      td_type_bytes(type) > MAX_INPUT_BYTES)
    return false;
  TD_ASSERT(td_host_pool_alloc(pool, td_type_bytes(type), out_buffer, &err) == TD_OK);
  size_t size = td_dtype_size(port->dtype);
  for (size_t i = 0; i < td_type_bytes(type) / size; i++) {
    td_element element = td_scalar_cast(td_scalar_uint((choice + i) % 3), port->dtype);
    memcpy((char *)(*out_buffer)->data + i * size, element.bytes, size);
  }
  return true;
}

static td_status run(const td_rig *rig, size_t choice, td_error *err) {
  const td_network_info *info = td_network_describe(rig->network);
  td_type types[MAX_INPUTS];
  td_buffer *inputs[MAX_INPUTS] = {0};
  bool made = info->input_count <= MAX_INPUTS;
  for (size_t i = 0; made && i < info->input_count; i++)
    made = make_input(&info->inputs[i], choice, &types[i], &inputs[i]);
  td_trial trial = {0};
  td_status status = made ? td_rig_run(rig, types, inputs, &trial, err) : TD_OK;
  for (size_t i = 0; made && status == TD_OK && i < info->output_count; i++)
    TD_ASSERT(trial.plan.output_types[i].dtype == info->outputs[i].dtype);
  td_trial_free(&trial);
  for (size_t i = 0; i < MAX_INPUTS; i++) td_buffer_release(inputs[i]);
  return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const td_dtype precisions[] = {TD_F32, TD_F32, TD_F16, TD_BF16};
  if (!pool) set_up();
  TD_ASSERT(ftruncate(file, 0) == 0 && pwrite(file, bytes, size, 0) == (ssize_t)size);
  td_rig rig = {pool, backend, .limit = 8 * TD_MIB, .allowed_ns = 2000000};
  td_error err = {0};
  td_status status = td_rig_open(&rig, folder, "model.onnx", precisions[size % 4], &err);
  if (status == TD_OK) status = run(&rig, size, &err);
  TD_ASSERT(status == TD_OK || (status != TD_INTERNAL && status != TD_ABORTED && err.text[0]));
  td_rig_close(&rig);
  return 0;
}
