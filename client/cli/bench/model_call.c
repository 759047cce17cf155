#include "client/cli/bench/model_call.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/entry_program.h"
#include "client/cli/bench/model_inputs.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

/* The first call may wait for a plan or a kernel to be made, so --timeout is not for it. */
enum { METADATA_SECONDS = 30, FIRST_CALL_SECONDS = 600 };

/* Of an output's largest magnitude. Another batch sums in another order, maybe in bf16. */
static const double TOLERANCE = 0.05;

static td_status make_request(const td_scenario *scenario, const td_entry *entry,
                              const td_shape *shape, td_model_call *call, td_error *err) {
  size_t count = tensord_info_count(call->metadata, "inputs");
  if (!(call->inputs = calloc(count + 1, sizeof *call->inputs)))
    return td_out_of_memory(err, count * sizeof *call->inputs);
  call->input_count = count;
  TD_TRY(td_model_inputs_make(scenario, entry, shape, call->metadata, call->inputs, err));
  call->request = tensord_request_new_inference(entry->text, entry->version);
  td_text_printf(&call->description, "%s(", entry->text);
  for (size_t i = 0; i < count; i++) {
    const char *name = td_port_at(call->metadata, "inputs", i).name;
    const td_host_tensor *tensor = &call->inputs[i].tensor;
    td_add_named_input(call->request, name, tensor);
    call->bytes_sent += td_type_bytes(&tensor->type);
    td_text_printf(&call->description, "%s%s %s %s", i ? ", " : "", name,
                   td_dtype_name(tensor->type.dtype), td_format_shape(&tensor->type.shape).text);
  }
  td_text_printf(&call->description, ")");
  return call->description.failed ? td_out_of_memory(err, call->description.length) : TD_OK;
}

static td_exit report_refusal(const td_command_line *line, const td_entry *entry,
                              const char *attempt, tensord_error *error) {
  td_error err;
  td_error_set(&err, TD_REASON_BAD_REQUEST, "%s%s%s: %s", entry->origin ? entry->origin : "",
               entry->origin ? ": " : "", attempt, tensord_error_message(error));
  return td_report_error_as(line, error, err.text);
}

td_exit td_model_call_open(const td_command_line *line, const td_scenario *scenario,
                           const td_entry *entry, const td_shape *shape, tensord_client *client,
                           td_model_call **out_call) {
  td_error err;
  td_model_call *call = *out_call = calloc(1, sizeof *call);
  if (!call) return td_report_failure(line, td_out_of_memory(&err, sizeof *call), &err);
  tensord_call_options options = {sizeof options, .timeout = METADATA_SECONDS};
  tensord_error *error =
      tensord_model_metadata(client, entry->text, entry->version, &options, &call->metadata);
  if (error) return report_refusal(line, entry, "cannot get the model's metadata", error);
  td_status status = td_entry_blame(entry, make_request(scenario, entry, shape, call, &err), &err);
  if (status == TD_INVALID_ARGUMENT) return td_report_usage(line, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);

  options.timeout = FIRST_CALL_SECONDS;
  error = tensord_call(client, call->request, &options, &call->first);
  if (error) return report_refusal(line, entry, "the first call failed", error);
  const tensord_tensor *output;
  for (size_t i = 0; (output = tensord_reply_output(call->first, i)); i++)
    call->bytes_received += tensord_tensor_bytes(output);
  return TD_EXIT_DONE;
}

/* index is where it is likely to be. NULL if it is not there. */
static const tensord_tensor *output_named(const tensord_reply *reply, const char *name,
                                          size_t index) {
  for (size_t i = 0, count = tensord_reply_output_count(reply); i < count; i++) {
    const tensord_tensor *output = tensord_reply_output(reply, (index + i) % count);
    if (!strcmp(tensord_tensor_name(output), name)) return output;
  }
  return NULL;
}

static td_status read_output(const tensord_tensor *output, td_host_tensor *out_tensor,
                             td_error *err) {
  if (!output) return td_fail(err, TD_INTERNAL, "it is missing");
  TD_TRY(td_result_type(output, &out_tensor->type, err));
  const void *data;
  tensord_error *error = tensord_tensor_data(output, &data);
  td_status status = error ? td_fail(err, TD_INTERNAL, "%s", tensord_error_message(error)) : TD_OK;
  tensord_error_free(error);
  out_tensor->data = (void *)data;
  return status;
}

static td_scalar element(const td_host_tensor *tensor, int64_t index) {
  td_dtype dtype = tensor->type.dtype;
  return td_scalar_read(dtype, (const char *)tensor->data + (size_t)index * td_dtype_size(dtype));
}

static td_status compare_floats(const td_host_tensor *got, const td_host_tensor *first,
                                td_error *err) {
  int64_t count = td_shape_count(&first->type.shape);
  double largest = 0;
  for (int64_t i = 0; i < count; i++)
    if (isfinite(element(first, i).f)) largest = fmax(largest, fabs(element(first, i).f));
  for (int64_t i = 0; i < count; i++) {
    double x = element(got, i).f, y = element(first, i).f;
    if (x == y || (isnan(x) && isnan(y)) || fabs(x - y) <= TOLERANCE * largest) continue;
    return td_fail(err, TD_INTERNAL,
                   "element %" PRId64
                   " is %g, and was %g in the first reply (--no-check suits a "
                   "model that is random)",
                   i, x, y);
  }
  return TD_OK;
}

/* Near ties may change some indices and classes. */
static td_status compare_integers(const td_host_tensor *got, const td_host_tensor *first,
                                  td_error *err) {
  int64_t count = td_shape_count(&first->type.shape), changed = 0;
  for (int64_t i = 0; i < count; i++) changed += element(got, i).u != element(first, i).u;
  if (2 * changed <= count) return TD_OK;
  return td_fail(err, TD_INTERNAL,
                 "%" PRId64 " of %" PRId64
                 " elements differ from the first reply (--no-check suits "
                 "a model that is random)",
                 changed, count);
}

static td_status check_output(const td_cli_port *port, const tensord_tensor *output,
                              const tensord_tensor *first_output, td_error *err) {
  if (!port->has_dtype && output) return TD_OK;
  td_host_tensor got, first;
  TD_TRY(read_output(output, &got, err));
  TD_TRY(read_output(first_output, &first, err));
  /* For a rank that they do not know, servers give no axes or [-1]. */
  bool any_rank = !port->shape.rank || (port->shape.rank == 1 && port->shape.extents[0] < 0);
  if (got.type.dtype != port->dtype || !(any_rank || td_port_fits(port, &got.type.shape)))
    return td_fail(err, TD_INTERNAL, "it is %s, and the metadata says %s%s",
                   td_format_type(&got.type).text, port->dtype_name,
                   td_format_shape(&port->shape).text);
  if (got.type.dtype != first.type.dtype || !td_shape_equal(&got.type.shape, &first.type.shape))
    return td_fail(err, TD_INTERNAL, "it is %s, and was %s in the first reply",
                   td_format_type(&got.type).text, td_format_type(&first.type).text);
  if (!memcmp(got.data, first.data, td_type_bytes(&got.type))) return TD_OK;
  return (td_is_float(port->dtype) ? compare_floats : compare_integers)(&got, &first, err);
}

td_status td_model_call_check(const td_model_call *call, const tensord_reply *reply,
                              td_error *err) {
  for (size_t i = 0; i < tensord_info_count(call->metadata, "outputs"); i++) {
    td_cli_port port = td_port_at(call->metadata, "outputs", i);
    td_status status = check_output(&port, output_named(reply, port.name, i),
                                    output_named(call->first, port.name, i), err);
    if (status != TD_OK) td_error_prefix(err, "output %s", td_quote(port.name).text);
    TD_TRY(status);
  }
  return TD_OK;
}

void td_model_call_free(td_model_call *call) {
  if (!call) return;
  tensord_reply_free(call->first);
  tensord_request_free(call->request);
  for (size_t i = 0; i < call->input_count; i++) td_input_free(&call->inputs[i]);
  free(call->inputs);
  tensord_info_free(call->metadata);
  td_text_free(&call->description);
  free(call);
}
