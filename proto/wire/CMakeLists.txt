add_library(td_wire STATIC address.c decode.c encode.c reader.c units.c)
target_link_libraries(td_wire PUBLIC td_base PkgConfig::PROTOBUF_C)
