# Builds NAME.c in the current folder as a fuzzer, and adds a short run of it as a test. The sources
# of the libraries in COVER are compiled in, so that the fuzzer sees their branches. The folder's
# seed.sh gets SEED_TOOL and the folder to fill.
function(td_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SEED_TOOL;MAX_LENGTH;SECONDS" "COVER;LINK")
  if(NOT arg_SECONDS)
    set(arg_SECONDS 10)
  endif()
  add_executable(${name} ${name}.c)
  foreach(library ${arg_COVER})
    get_target_property(folder ${library} SOURCE_DIR)
    get_target_property(sources ${library} SOURCES)
    list(TRANSFORM sources PREPEND ${folder}/)
    target_sources(${name} PRIVATE ${sources})
  endforeach()
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE ${arg_LINK})
  add_test(NAME ${name}
    COMMAND sh -ec "sh ${CMAKE_CURRENT_SOURCE_DIR}/seed.sh ${arg_SEED_TOOL} corpus
      $<TARGET_FILE:${name}> -seed=1 -max_total_time=${arg_SECONDS} -max_len=${arg_MAX_LENGTH} corpus")
endfunction()

add_subdirectory(case)
add_subdirectory(expression)
add_subdirectory(formats)
add_subdirectory(http_body)
add_subdirectory(onnx)
add_subdirectory(model_config)
add_subdirectory(scenario)
add_subdirectory(wire)
