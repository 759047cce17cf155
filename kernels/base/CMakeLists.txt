add_library(td_base STATIC arena.c convert.c dtype.c scalar.c shape.c spans.c status.c text.c)
target_link_libraries(td_base PUBLIC m Threads::Threads)

# Adds a source to target that defines the string name as the bytes of the other arguments' files.
function(td_embed target name)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  set(output ${TD_GENERATED}/embedded/${name}.c)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ REGEX "^[^/]" OUTPUT_VARIABLE inputs)
  add_custom_command(OUTPUT ${output} DEPENDS ${inputs} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DINPUTS=${inputs}" -DOUTPUT=${output} -P ${script})
  target_sources(${target} PRIVATE ${output})
endfunction()
