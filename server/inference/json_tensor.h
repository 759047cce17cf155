/* The data of an input, as JSON. */
#ifndef TD_INFERENCE_JSON_TENSOR_H
#define TD_INFERENCE_JSON_TENSOR_H

#include "proto/json/reader.h"
#include "server/inference/request.h"

/* Reads a list, flat or nested, straight into row-major elements in the reader's arena. Nesting
 * that belies the shape is refused, and so is a value that the type cannot hold. */
TD_MUST_USE td_status td_json_read_tensor(td_json *json, const td_type *type,
                                          const void **out_data);

#endif
