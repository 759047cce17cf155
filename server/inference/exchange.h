/* One request to run a model, from its bytes to those of its reply, whichever transport brought it.
 * Reading and writing that would hold up a network thread are moved to a worker. */
#ifndef TD_INFERENCE_EXCHANGE_H
#define TD_INFERENCE_EXCHANGE_H

#include "server/engine/workers.h"
#include "server/inference/request.h"
#include "server/inference/service.h"

/* More text or typed contents than this is worth a thread hop. */
#define TD_EXCHANGE_LIGHT_BYTES (64 * TD_KIB)

/* An output, as the reply has it. */
typedef struct {
  const char *name;
  td_type type;
  bool is_text; /* Then it is BYTES of type.shape: each element is a 32-bit length and its text. */
  bool binary;
  const void *data;
  size_t bytes;
  td_buffer *buffer; /* That data lies in, or NULL. The reference is the exchange's. */
} td_infer_result;

static inline const char *td_result_datatype(const td_infer_result *result) {
  return result->is_text ? "BYTES" : td_dtypes[result->type.dtype].protocol_name;
}

typedef struct td_exchange td_exchange;

/* Each is called on any thread. */
typedef struct {
  td_status (*read)(td_exchange *exchange, td_error *err);  /* Fills in the request. */
  td_status (*write)(td_exchange *exchange, td_error *err); /* Makes a reply of the results. */
  /* Fires exactly once, maybe before td_exchange_start() returns, and must not block. Names that
   * were the model's are gone by then, but the results' data lasts until the release. */
  void (*done)(td_exchange *exchange, td_status status, const td_error *err);
  bool has_text_form; /* Outputs are printed unless they are asked for as binary. */
} td_exchange_transport;

struct td_exchange {
  const td_inference_service *service;
  td_infer_request request;
  td_arena arena; /* The tenant pays for it. */

  /* Set for write. */
  const td_model_info *model;
  char version[24];
  td_infer_result *results;
  size_t result_count;

  /* Its own. */
  const td_exchange_transport *transport;
  td_inference inference;
  td_hold hold;
  td_task task;
  int64_t began_ns;
  atomic_bool cancelled, submitted;
  td_status refusal; /* Of memory for the arena. */
  td_error refusal_text;
  _Alignas(16) char first_block[4 * TD_KIB];
};

void td_exchange_init(td_exchange *exchange, const td_inference_service *service,
                      const td_exchange_transport *transport, td_tenant *tenant,
                      int64_t deadline_ns);

/* Has the tenant pay for more memory, until the release. */
TD_MUST_USE td_status td_exchange_charge(td_exchange *exchange, size_t bytes, td_error *err);

/* Refuses a reply that is over --max-message. advice ends the message. */
TD_MUST_USE td_status td_exchange_check_reply(const td_exchange *exchange, size_t bytes,
                                              const char *advice, td_error *err);

/* Refuses to go on after a cancellation. */
TD_MUST_USE td_status td_exchange_check_wanted(const td_exchange *exchange, td_error *err);

/* With heavy, read is called on a worker. */
void td_exchange_start(td_exchange *exchange, bool heavy);

/* In place of the start: fires done with this failure. */
void td_exchange_fail(td_exchange *exchange, td_status status, const td_error *err);

/* Any thread may call, also after done and after the release. */
void td_exchange_cancel(td_exchange *exchange);

/* Not between the start and done. A second call does nothing. */
void td_exchange_release(td_exchange *exchange);

#endif
