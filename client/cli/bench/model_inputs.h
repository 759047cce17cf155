/* The inputs that a benchmark sends a model: those that are given, and the rest made to fit its
 * metadata. docs/bench.md gives the rules. */
#ifndef TD_BENCH_MODEL_INPUTS_H
#define TD_BENCH_MODEL_INPUTS_H

#include "client/cli/bench/scenario.h"
#include "client/cli/models/ports.h"

/* Fills one zeroed input for each of the metadata's. shape is NULL or a point of a sweep. Free them
 * whether or not this succeeds. */
TD_MUST_USE td_status td_model_inputs_make(const td_scenario *scenario, const td_entry *entry,
                                           const td_shape *shape, const tensord_info *metadata,
                                           td_input *out_inputs, td_error *err);

#endif
