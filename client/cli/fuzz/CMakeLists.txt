add_library(td_fuzz_case STATIC case.c case_read.c case_write.c literals.c)
target_link_libraries(td_fuzz_case PUBLIC td_ops PkgConfig::JANSSON)

set(embed ${PROJECT_SOURCE_DIR}/kernels/cuda/embed.cmake)
set(prelude ${TD_GENERATED}/client/cli/fuzz/script_prelude.c)
add_custom_command(OUTPUT ${prelude} DEPENDS script_prelude.py ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DINPUTS=${CMAKE_CURRENT_SOURCE_DIR}/script_prelude.py -DOUTPUT=${prelude}
          -DNAME=td_script_prelude -P ${embed})
add_library(td_fuzz_draw STATIC coverage.c data.c draft.c draw.c features.c flaws.c script.c shapes.c
  typings.c ${prelude})
target_link_libraries(td_fuzz_draw PUBLIC td_fuzz_case td_program m)
