/* The body of an HTTP reply from a model. */
#ifndef TD_INFERENCE_JSON_RESPONSE_H
#define TD_INFERENCE_JSON_RESPONSE_H

#include "server/inference/exchange.h"

/* From the exchange's write. Binary results become attachments, which last until its release. */
TD_MUST_USE td_status td_json_write_response(td_exchange *exchange, td_http_reply *reply,
                                             td_error *err);

#endif
