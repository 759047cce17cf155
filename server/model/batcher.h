/* Decides which requests run together, and when. Each tenant has a line of its own for each model.
 *
 * A request waits only while an earlier batch of its line is under way. A second batch starts
 * beside that one when it is full or its oldest member has waited out the model's delay, and a
 * third does not. A batch that fails is tried again in halves, until the request at fault is alone.
 * Any thread may call. */
#ifndef TD_MODEL_BATCHER_H
#define TD_MODEL_BATCHER_H

#include "server/model/batch.h"

/* max_waiting is for all lines together. */
TD_MUST_USE td_status td_batcher_create(int max_waiting, td_batcher **out_batcher, td_error *err);

/* Every model must be gone. Takes NULL too. */
void td_batcher_destroy(td_batcher *batcher);

/* On TD_OK the inference is done, or will be. */
TD_MUST_USE td_status td_batcher_submit(td_inference_state *request, td_error *err);

/* Counts an inference that was not taken, and tells its owner. */
void td_batcher_refuse(td_inference *inference, int64_t arrived_at, td_status status,
                       const td_error *err);

void td_batcher_cancel(td_batcher *batcher, td_inference *inference);

typedef struct {
  td_model_statistics totals; /* Without the sizes of batches. */
  int waiting;
} td_line_report;

/* Returns false if the tenant has not used the model. */
bool td_batcher_report(td_model *model, int tenant, td_line_report *out_report);

#endif
