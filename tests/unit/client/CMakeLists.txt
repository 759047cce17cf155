td_add_test(words_test td_cli)
td_add_test(scenario_test td_cli)
td_add_test(forecast_test td_cli td_cpu)
td_add_test(model_test td_cli)
td_add_test(histogram_test td_cli)
td_add_test(schedule_test td_cli)
td_add_test(recorder_test td_cli)
td_add_test(mutator_test td_cli)

# These need servers, so tests/e2e/test_c_*.py run them.
add_library(td_client_calls STATIC calls.c)
target_link_libraries(td_client_calls PUBLIC libtensord PkgConfig::CMOCKA Threads::Threads)
foreach(name api_test resident_api_test program_api_test stream_api_test shared_api_test
             retry_api_test)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE td_client_calls)
endforeach()

# For tests/e2e/test_bench_reports.py.
add_executable(report_samples report_samples.c)
target_link_libraries(report_samples PRIVATE td_cli)

td_add_test(draw_test td_fuzz_draw)
td_add_test(case_test td_fuzz_draw)
add_executable(case_tool case_tool.c)
target_link_libraries(case_tool PRIVATE td_fuzz_draw)
