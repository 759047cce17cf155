add_subdirectory(expr)
add_subdirectory(fuzz)
add_subdirectory(bench/report)

pkg_check_modules(CLI_CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncurses)

# Everything but main(), so that tests can link it. It and the reports use each other.
add_library(td_cli STATIC
  attributes.c cmd_eval.c cmd_ls.c cmd_ops.c cmd_resident.c cmd_run.c cmd_status.c command.c
  connect.c float_digits.c input.c interrupt.c job.c literal.c plugins.c print_json.c print_numpy.c
  progress.c result.c sink.c terminal.c transfer.c
  bench/alarm.c bench/auditor.c bench/cmd_bench.c bench/diagnosis.c bench/effort.c
  bench/entry_data.c bench/entry_program.c bench/flags.c bench/forecast.c bench/generator.c
  bench/histogram.c bench/live.c bench/mix.c bench/model_call.c bench/model_inputs.c
  bench/ready_entry.c bench/recorder.c bench/scenario.c bench/scenario_file.c bench/scenario_mix.c
  bench/schedule.c bench/search.c bench/series.c bench/silence.c bench/timeline.c bench/verdicts.c
  fuzz/campaign.c fuzz/cmd_fuzz.c fuzz/edit.c fuzz/findings.c fuzz/folder.c fuzz/judge.c
  fuzz/listing.c fuzz/model_dtypes.c fuzz/model_values.c fuzz/model_views.c fuzz/shrink.c
  fuzz/trace.c
  keys/certificate.c keys/cmd_cert.c keys/cmd_token.c keys/names.c keys/new_files.c
  models/cmd_infer.c models/cmd_models.c models/outputs.c models/ports.c
  top/cmd_top.c top/poller.c top/screen.c top/snapshot.c top/view.c)
target_link_libraries(td_cli
  PUBLIC libtensord td_formats td_wire td_ref td_backend td_program td_ops td_expr
         PkgConfig::JANSSON Threads::Threads td_config td_plugin td_bench_report td_fuzz_draw
  PRIVATE PkgConfig::CLI_CRYPTO PkgConfig::NCURSES)

add_executable(tensorctl main.c)
target_link_libraries(tensorctl PRIVATE td_cli)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tensorctl PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}"
                                           BUILD_RPATH_USE_ORIGIN ON)
install(TARGETS tensorctl COMPONENT cli)
