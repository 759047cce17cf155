add_library(td_json STATIC decimal.c reader.c writer.c)
target_link_libraries(td_json PUBLIC td_base PkgConfig::PROTOBUF_C PRIVATE Threads::Threads m)
