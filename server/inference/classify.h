/* Triton's classification extension. */
#ifndef TD_INFERENCE_CLASSIFY_H
#define TD_INFERENCE_CLASSIFY_H

#include "server/inference/exchange.h"

/* Replaces a result by its highest elements, at most so many for each row of a batch, as text of
 * the form "VALUE:INDEX" or "VALUE:INDEX:LABEL". Equals keep their order, and NaN comes last. */
TD_MUST_USE td_status td_classify(td_exchange *exchange, const td_model_port *port,
                                  uint64_t classes, td_infer_result *result, td_error *err);

#endif
