td_add_fuzzer(fuzz_scenario COVER td_config LINK td_cli SEED_TOOL ${PROJECT_SOURCE_DIR}/docs/scenarios
              MAX_LENGTH 2048 SECONDS 5)
foreach(name scenario scenario_file scenario_mix entry_program)
  target_sources(fuzz_scenario PRIVATE ${PROJECT_SOURCE_DIR}/client/cli/bench/${name}.c)
endforeach()
