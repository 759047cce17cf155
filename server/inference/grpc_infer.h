/* What ModelInfer and ModelStreamInfer share. */
#ifndef TD_INFERENCE_GRPC_INFER_H
#define TD_INFERENCE_GRPC_INFER_H

#include "server/inference/exchange.h"

#define TD_INFERENCE_METHOD(name) "/inference.GRPCInferenceService/" name

typedef struct td_grpc_infer td_grpc_infer;

/* Fires exactly once, on any thread, and must not block. Nothing is held by then but the reply,
 * which it takes over. A stream gets one for a failure too, unless there was no memory for it. */
typedef void td_grpc_infer_done(td_grpc_infer *infer, td_status status, const td_error *err,
                                td_rpc_message reply);

struct td_grpc_infer {
  td_rpc *rpc;
  bool streamed;
  td_grpc_infer_done *done;
  td_rpc_message message, reply;
  const ProtobufCMessage *decoded;
  td_exchange exchange;
};

/* The call's context is its td_inference_service. */
void td_grpc_infer_init(td_grpc_infer *infer, td_rpc *rpc, bool streamed, td_grpc_infer_done *done);

/* Takes over the request. */
void td_grpc_infer_start(td_grpc_infer *infer, td_rpc_message request);

/* All of a method but its state and its callbacks. */
td_rpc_method td_grpc_infer_method(const char *path, td_inference_service *service);

void td_serve_model_infer(td_rpc_server *server, td_inference_service *service);
void td_serve_model_stream_infer(td_rpc_server *server, td_inference_service *service);

#endif
