td_add_proto(td_infer_outline_proto ${PROJECT_SOURCE_DIR} server/inference/outline.proto)

# What reads a request's bytes, and needs nothing of the daemon.
add_library(td_infer_request STATIC contents.c json_request.c json_tensor.c request.c)
target_link_libraries(td_infer_request PUBLIC td_json td_wire PRIVATE td_inference_proto)

add_library(td_inference STATIC classify.c describe.c exchange.c grpc.c grpc_infer.c grpc_stream.c
                                http.c http_infer.c json_response.c)
target_link_libraries(td_inference PUBLIC td_api td_model
                                   PRIVATE td_infer_request td_inference_proto td_infer_outline_proto)
