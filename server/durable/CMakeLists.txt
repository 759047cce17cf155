add_library(td_durable STATIC change.c durable.c file.c folder.c restore.c)
target_link_libraries(td_durable PUBLIC td_store td_engine PRIVATE PkgConfig::JANSSON PkgConfig::OPENSSL)
