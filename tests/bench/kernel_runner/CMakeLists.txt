add_library(kernel_runner MODULE runner.c)
target_link_libraries(kernel_runner PRIVATE td_cpu)
