add_library(td_conform STATIC cases.c check.c data.c layout.c routine_cases.c routine_check.c)
target_link_libraries(td_conform PUBLIC td_ref td_harness)
target_compile_options(td_conform PRIVATE ${TD_OPTIMISE_BUSY})
add_executable(conform main.c)
target_link_libraries(conform PRIVATE td_conform td_cpu)

get_target_property(levels td_cpu TD_LEVELS)
set(TD_CONFORM_FLAGS "" CACHE STRING "More flags for the CPU's conformance tests, such as --sample=9")
list(TRANSFORM levels PREPEND --isa= OUTPUT_VARIABLE level_flags)
add_test(NAME conform_cpu COMMAND conform --backend cpu ${level_flags} ${TD_CONFORM_FLAGS})

# The test above passes over a level that the processor lacks. These show it as skipped.
foreach(isa ${levels})
  add_test(NAME conform_has_${isa} COMMAND conform --backend cpu --isa ${isa} --sample 10)
  set_tests_properties(conform_has_${isa} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
