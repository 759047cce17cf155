/* Runs a model once, and tells what it was lowered to. lowering.py drives it.
 *
 *   network_tool FOLDER PRECISION SHAPE...
 *
 * A shape is as "2,3". The inputs' bytes come on stdin. Out go a line of JSON and the outputs'
 * bytes, or the error on stderr with its code as the exit status. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cpu/cpu.h"
#include "tests/harness/network.h"

enum { MAX_INPUTS = 64 };

static td_status read_input(const td_rig *rig, char *text, td_type *type, td_buffer **out_buffer,
                            td_error *err) {
  while (*text && type->shape.rank < TD_MAX_RANK)
    type->shape.extents[type->shape.rank++] = strtoll(text + (*text == ','), &text, 10);
  size_t bytes = td_type_bytes(type);
  TD_TRY(td_host_pool_alloc(rig->pool, bytes, out_buffer, err));
  TD_ASSERT(!bytes || fread((*out_buffer)->data, 1, bytes, stdin) == bytes);
  return TD_OK;
}

static void report(const td_rig *rig, const td_trial *trial) {
  const td_plan *plan = &trial->plan;
  printf(
      "{\"weight_bytes\": %zu, \"most_taken\": %zu, \"steps\": %zu, \"specialise_ms\": %.2f, "
      "\"nodes\": [",
      td_network_describe(rig->network)->weight_bytes, rig->most_taken, plan->step_count,
      (double)trial->specialise_ns / 1e6);
  for (size_t i = 0; i < trial->variant->program.node_count; i++) {
    const td_node *node = &trial->variant->program.nodes[i];
    printf("%s[\"%s\", \"%s\"]", i ? ", " : "", node->op,
           td_dtype_name(trial->graph.nodes[i].signature.result.dtype));
  }
  printf("], \"outputs\": [");
  for (size_t i = 0; i < plan->output_count; i++)
    printf("%s[\"%s\", %s]", i ? ", " : "", td_dtypes[plan->output_types[i].dtype].long_name,
           td_format_shape(&plan->output_types[i].shape).text);
  printf("]}\n");
  for (size_t i = 0; i < plan->output_count; i++)
    if (td_type_bytes(&plan->output_types[i]))
      fwrite(trial->slots[plan->input_count + i]->data, 1, td_type_bytes(&plan->output_types[i]),
             stdout);
}

static td_status run(const td_rig *rig, char **shapes, size_t count, td_error *err) {
  const td_network_info *info = td_network_describe(rig->network);
  if (count != info->input_count || count > MAX_INPUTS)
    return td_fail(err, TD_FAILED_PRECONDITION, "the model has %zu inputs", info->input_count);
  td_type types[MAX_INPUTS] = {0};
  td_buffer *inputs[MAX_INPUTS] = {0};
  td_trial trial = {0};
  td_status status = TD_OK;
  for (size_t i = 0; i < count && status == TD_OK; i++) {
    types[i].dtype = info->inputs[i].dtype;
    status = read_input(rig, shapes[i], &types[i], &inputs[i], err);
  }
  if (status == TD_OK) status = td_rig_run(rig, types, inputs, &trial, err);
  if (status == TD_OK) report(rig, &trial);
  td_trial_free(&trial);
  for (size_t i = 0; i < count; i++) td_buffer_release(inputs[i]);
  return status;
}

int main(int argc, char **argv) {
  td_error err;
  td_dtype precision;
  td_rig rig = {.limit = 4 * TD_GIB, .allowed_ns = INT64_MAX};
  TD_ASSERT(argc >= 3 && td_dtype_parse(argv[2], &precision, &err) == TD_OK);
  TD_ASSERT(td_host_pool_create(0, &rig.pool, &err) == TD_OK);
  TD_ASSERT(td_cpu_open(&(td_cpu_options){0}, rig.pool, &rig.backend, &err) == TD_OK);
  td_status status = td_rig_open(&rig, argv[1], "model.onnx", precision, &err);
  if (status == TD_OK) status = run(&rig, argv + 3, (size_t)argc - 3, &err);
  if (status != TD_OK) fprintf(stderr, "%s\n", err.text);
  td_rig_close(&rig);
  rig.backend->vtable->destroy(rig.backend);
  td_host_pool_destroy(rig.pool);
  return (int)status;
}
