/* The typed contents of a gRPC request's input. */
#ifndef TD_INFERENCE_CONTENTS_H
#define TD_INFERENCE_CONTENTS_H

#include "server/inference/request.h"

/* Gives the elements, in arena. Each part is an encoded InferTensorContents that td_wire_decode()
 * has found. A value that the type cannot hold is refused. */
TD_MUST_USE td_status td_contents_read(const ProtobufCBinaryData *parts, size_t part_count,
                                       const td_type *type, td_arena *arena, const void **out_data,
                                       td_error *err);

#endif
