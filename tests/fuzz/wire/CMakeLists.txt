# The code under test is compiled in, so that the fuzzer sees its branches.
add_executable(fuzz_wire fuzz_wire.c ${PROJECT_SOURCE_DIR}/server/api/request.c
                         ${PROJECT_SOURCE_DIR}/server/api/tensor.c)
foreach(library td_wire td_ops td_program)
  get_target_property(folder ${library} SOURCE_DIR)
  get_target_property(sources ${library} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/)
  target_sources(fuzz_wire PRIVATE ${sources})
endforeach()
target_compile_options(fuzz_wire PRIVATE -fsanitize=fuzzer)
target_link_options(fuzz_wire PRIVATE -fsanitize=fuzzer)
target_link_libraries(fuzz_wire PRIVATE td_base td_proto)

add_test(NAME fuzz_wire
  COMMAND sh -ec "sh ${CMAKE_CURRENT_SOURCE_DIR}/seed.sh ${PROTOC} corpus
                  $<TARGET_FILE:fuzz_wire> -seed=1 -max_total_time=10 -max_len=512 corpus")
