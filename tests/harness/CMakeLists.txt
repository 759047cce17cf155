add_library(td_harness STATIC one_op.c)
target_link_libraries(td_harness PUBLIC td_backend)
