/* The body of an HTTP request to run a model. Any thread may call. */
#ifndef TD_INFERENCE_JSON_REQUEST_H
#define TD_INFERENCE_JSON_REQUEST_H

#include "kernels/base/arena.h"
#include "proto/wire/reader.h"
#include "server/inference/request.h"

/* Says how much of a body is JSON. Binary tensors follow that. */
#define TD_JSON_LENGTH_HEADER "Inference-Header-Content-Length"

/* Fills in all of a request but its model and version. The first json_bytes of the body are JSON.
 * The sources of binary inputs point into the rest, and all else lies in arena. */
TD_MUST_USE td_status td_json_read_request(td_span body, size_t json_bytes, td_arena *arena,
                                           td_infer_request *request, td_error *err);

#endif
