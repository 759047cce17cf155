/* Opens a network, and describes it. */
#include <stdlib.h>

#include "kernels/base/text.h"
#include "kernels/ref/ref.h"
#include "server/network/state.h"

static td_status make_port(const td_onnx_port *from, const char *role, td_port *to, td_error *err) {
  *to = (td_port){from->name, .any_rank = !from->has_shape, .shape = from->shape};
  for (size_t i = 0; i < from->axis_names.count; i++)
    to->axis_names[i] = from->axis_names.items[i][0] ? from->axis_names.items[i] : NULL;
  td_status status = TD_OK;
  if (!from->name[0])
    status = td_fail(err, TD_INVALID_ARGUMENT, "it has no name");
  else if (from->other_kind)
    status = td_fail(err, TD_UNIMPLEMENTED, "it is %s, and only tensors are supported",
                     from->other_kind);
  else
    status = td_onnx_dtype(from->data_type, &to->dtype, err);
  if (status != TD_OK) td_error_prefix(err, "%s %s", role, td_quote(from->name).text);
  return status;
}

static td_status make_signature(td_network *network, td_error *err) {
  const td_onnx_graph *graph = network->model.graph;
  size_t input_count = network->flow.input_ports.count, output_count = graph->outputs.count;
  if (!output_count) return td_fail(err, TD_INVALID_ARGUMENT, "the graph has no outputs");
  td_port *ports = td_onnx_alloc(&network->model, input_count + output_count, sizeof *ports);
  if (!ports) return td_onnx_no_memory(&network->model, err);
  for (size_t i = 0; i < input_count; i++)
    TD_TRY(make_port(network->flow.input_ports.items[i], "input", &ports[i], err));
  for (size_t i = 0; i < output_count; i++)
    TD_TRY(make_port(&graph->outputs.items[i], "output", &ports[input_count + i], err));
  network->info =
      (td_network_info){ports, ports + input_count, input_count, .output_count = output_count};
  return TD_OK;
}

static td_status load(td_network *network, const char *folder, const char *file, td_error *err) {
  const td_network_options *options = &network->options;
  td_onnx_memory memory = {options->pool, options->take, options->give_back, options->owner};
  TD_TRY(td_onnx_read(folder, file, &memory, &network->model, err));
  TD_TRY(td_link(&network->model, &network->flow, err));
  TD_TRY(make_signature(network, err));
  TD_TRY(td_ref_open(options->pool, &network->reference, err));
  TD_TRY(td_fold_weights(network, err));
  TD_TRY(td_arrange_weights(network, err));
  return td_try_network(network, err);
}

td_status td_network_open(const char *folder, const char *file, const td_network_options *options,
                          td_network **out_network, td_error *err) {
  *out_network = NULL;
  td_network *network = calloc(1, sizeof *network);
  if (!network) return td_out_of_memory(err, sizeof *network);
  network->options = *options;
  td_status status = load(network, folder, file, err);
  if (status == TD_OK)
    *out_network = network;
  else
    td_network_close(network);
  return status;
}

void td_network_close(td_network *network) {
  if (!network) return;
  if (network->reference) network->reference->vtable->destroy(network->reference);
  td_onnx_free(&network->model);
  free(network);
}

const td_network_info *td_network_describe(const td_network *network) { return &network->info; }

td_buffer *td_network_take_weight(td_network *network, size_t weight) {
  td_onnx_tensor *tensor = network->weights.items[weight];
  td_buffer *buffer = td_buffer_retain(tensor->buffer);
  if (!td_stays_on_host(tensor)) td_onnx_tensor_drop(tensor);
  return buffer;
}
