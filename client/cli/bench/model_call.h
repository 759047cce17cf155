/* A scenario's entry that calls a model, on any server of the Open Inference Protocol. There is no
 * reference to compute, so a first reply is held to the metadata, and later ones to the first. */
#ifndef TD_BENCH_MODEL_CALL_H
#define TD_BENCH_MODEL_CALL_H

#include "client/cli/bench/scenario.h"
#include "client/cli/command.h"
#include "client/cli/input.h"

typedef struct {
  tensord_request *request;
  size_t bytes_sent, bytes_received;
  td_text description; /* "minilm(input_ids i64 [8,128], attention_mask i64 [8,128])" */

  tensord_info *metadata;
  td_input *inputs; /* By the metadata's. */
  size_t input_count;
  tensord_reply *first;
} td_model_call;

/* Asks for the metadata, makes the inputs and calls the model once. It reports its own failure.
 * shape is NULL or a point of a sweep. Free the call whether or not this succeeds. */
TD_MUST_USE td_exit td_model_call_open(const td_command_line *line, const td_scenario *scenario,
                                       const td_entry *entry, const td_shape *shape,
                                       tensord_client *client, td_model_call **out_call);

/* Any thread may call. */
TD_MUST_USE td_status td_model_call_check(const td_model_call *call, const tensord_reply *reply,
                                          td_error *err);

/* Takes NULL too. */
void td_model_call_free(td_model_call *call);

#endif
