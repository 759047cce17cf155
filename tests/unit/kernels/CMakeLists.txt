td_add_test(base_test td_base)
td_add_test(registry_test td_harness)
td_add_test(program_test td_cpu td_ref)
td_add_test(planner_test td_program)
td_add_test(routine_plan_test td_cpu)
td_add_test(creation_test td_cpu)
td_add_test(shortcut_test td_cpu td_harness td_ref)
td_add_test(gather_test td_cpu td_harness)
td_add_test(expect_test td_ref)
td_add_test(host_pool_test td_backend)
td_add_test(pool_test td_cpu)
td_add_test(cpu_sort_test td_cpu td_ref td_harness)
td_add_test(cpu_test td_cpu td_harness)
if(TD_SANITIZE)
  target_compile_definitions(cpu_test PRIVATE TD_SANITIZED)
endif()

# The instruction sets that this build has, as strings with commas between them.
get_target_property(levels td_cpu TD_LEVELS)
list(JOIN levels "\",\"" levels)
set_property(TARGET cpu_test creation_test gather_test shortcut_test
             APPEND PROPERTY COMPILE_DEFINITIONS "TD_LEVELS=\"${levels}\"")

add_test(NAME op_reference_is_current
  COMMAND sh -c "\"$@\" | diff ${PROJECT_SOURCE_DIR}/docs/ops.md -" sh
          ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:op_reference>)
td_add_test(fair_test td_fair)
td_add_test(plugin_test td_plugin)
