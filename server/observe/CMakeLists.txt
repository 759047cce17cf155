add_library(td_observe STATIC log.c)
target_link_libraries(td_observe PUBLIC td_base)
