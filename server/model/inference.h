/* One request to a model, whichever transport it came by. It runs as a job of the engine, alone or
 * in a batch with others of its tenant. */
#ifndef TD_MODEL_INFERENCE_H
#define TD_MODEL_INFERENCE_H

#include "server/model/model.h"

typedef struct {
  const char *name;
  td_type type; /* From td_type_make(). The front end has checked that it has that many bytes. */
} td_inference_input;

typedef struct {
  const td_model_port *port;
  td_type type;
  /* The row-major elements are in buffer, from offset on, in host memory. Batch mates share it. The
   * reference is the inference's, and is NULL for no bytes. */
  td_buffer *buffer;
  size_t offset;
} td_inference_output;

typedef struct td_inference td_inference;

/* The front end owns it. It starts from zeros, fills in the first part, and keeps it and all that
 * it points to alive, and charged to the tenant, until done. In every case it ends with
 * td_inference_release(). */
struct td_inference {
  td_model *model; /* The front end's reference. */
  td_tenant *tenant;
  const td_inference_input *inputs; /* In any order. They are checked against the model. */
  size_t input_count;
  const char *const *output_names; /* None means all. */
  size_t output_name_count;
  int64_t deadline_ns; /* By td_now_ns(); INT64_MAX for none. */
  /* Copies bytes of inputs[input], from offset on. Any threads may call it, at once, until done. */
  void (*load)(td_inference *inference, size_t input, size_t offset, size_t bytes, void *out);
  /* Fires exactly once, on any thread, maybe before td_inference_submit() returns, and must not
   * block. It may release the inference. */
  void (*done)(td_inference *inference, td_status status, const td_error *err);

  /* Set for done, on TD_OK: in the order of output_names, or else in the model's output_order. */
  const td_inference_output *outputs;
  size_t output_count;

  /* The model's own. */
  struct td_inference_state *state;
  atomic_bool cancelled;
  _Atomic(struct td_batcher *) submitted_to;
  struct td_inference_state
      *pending; /* The state while it waits or runs. Under the batcher's lock. */
};

/* Does not block. */
void td_inference_submit(td_inference *inference);

/* A waiting request never runs, and a running one stops soon unless it has batch mates. Any thread
 * may call, at any time for as long as the inference's memory lasts, also after its release. */
void td_inference_cancel(td_inference *inference);

/* Not between submit and done. A second call does nothing. */
void td_inference_release(td_inference *inference);

#endif
