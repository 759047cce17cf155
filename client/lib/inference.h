/* Where the Open Inference Protocol's tensors differ from the library's. */
#ifndef TD_CLIENT_INFERENCE_H
#define TD_CLIENT_INFERENCE_H

#include "inference/v2/inference.pb-c.h"
#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* "FP32" for "f32". A name that is unknown here is left for the server to judge. */
const char *td_datatype_of(const char *dtype);

/* Gives a CallReply with the response's outputs and their raw contents, if it has those. */
TD_MUST_USE td_status td_inference_as_call(const Inference__ModelInferResponse *response,
                                           td_arena *arena, ProtobufCMessage **out_message,
                                           td_error *err);

/* Turns an output's typed contents, which other servers may send, into the raw form. out_data is
 * aligned, and for the caller to free(). */
TD_MUST_USE td_status
td_inference_unpack(const Inference__ModelInferResponse__InferOutputTensor *output, void **out_data,
                    size_t *out_bytes, td_error *err);

#endif
