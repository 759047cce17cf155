td_add_proto(td_infer_outline_proto ${PROJECT_SOURCE_DIR} server/inference/outline.proto)

add_library(td_inference STATIC classify.c contents.c describe.c exchange.c grpc.c grpc_infer.c
                                grpc_stream.c http.c request.c)
target_link_libraries(td_inference PUBLIC td_api PRIVATE td_inference_proto td_infer_outline_proto)
