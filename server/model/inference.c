#include "server/model/inference.h"

#include <stdlib.h>

#include "kernels/base/clock.h"
#include "server/model/batcher.h"

/* On TD_OK the inference is done, or will be. */
static td_status submit(td_inference *inference, int64_t now, td_error *err) {
  const td_model_info *model = &inference->model->info;
  size_t named = inference->output_name_count;
  size_t outputs = named ? TD_MIN(named, model->output_count) : model->output_count;
  size_t bytes = sizeof(td_inference_state) + outputs * sizeof(td_inference_output) +
                 model->input_count * sizeof(size_t) + model->output_count * sizeof(bool);
  td_inference_state *request = inference->state = calloc(1, bytes);
  if (!request) return td_out_of_memory(err, bytes);
  request->inference = inference;
  request->arrived_at = now;
  request->outputs = (td_inference_output *)(request + 1);
  request->places = (size_t *)(request->outputs + outputs);
  request->wanted = (bool *)(request->places + model->input_count);
  TD_TRY(td_ports_match_inputs(model, inference, request->places, &request->rows, err));
  TD_TRY(td_ports_match_outputs(model, inference, request->wanted, request->outputs, err));
  inference->outputs = request->outputs;
  inference->output_count = outputs;
  return td_batcher_submit(request, err);
}

void td_inference_submit(td_inference *inference) {
  int64_t now = td_now_ns();
  td_error err;
  td_status status = submit(inference, now, &err);
  if (status != TD_OK) td_batcher_refuse(inference, now, status, &err);
}

void td_inference_cancel(td_inference *inference) {
  /* In this order, so that a request which is not submitted yet will see the flag. */
  inference->cancelled = true;
  td_batcher *batcher = inference->submitted_to;
  if (batcher) td_batcher_cancel(batcher, inference);
}

void td_inference_release(td_inference *inference) {
  for (size_t i = 0; i < inference->output_count; i++)
    td_buffer_release(inference->outputs[i].buffer);
  inference->output_count = 0;
  free(inference->state);
  inference->state = NULL;
}
