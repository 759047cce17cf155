add_library(td_onnx STATIC files.c model.c read.c reader.c tensor.c)
target_link_libraries(td_onnx PUBLIC td_backend)
