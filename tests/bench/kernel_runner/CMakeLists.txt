add_library(kernel_runner MODULE memory.c runner.c)
target_link_libraries(kernel_runner PRIVATE td_cpu)
set_source_files_properties(memory.c PROPERTIES COMPILE_OPTIONS -O3)
