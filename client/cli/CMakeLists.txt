# Everything but main(), so that tests can link it.
add_library(td_cli STATIC
  attributes.c cmd_ops.c cmd_run.c cmd_status.c command.c connect.c float_digits.c input.c literal.c
  print_json.c print_numpy.c result.c terminal.c
  bench/check.c bench/cmd_bench.c bench/closed_loop.c bench/histogram.c bench/report.c
  bench/workload.c)
target_link_libraries(td_cli PUBLIC libtensord td_formats td_wire td_ref td_backend td_program td_ops
                                    PkgConfig::JANSSON)

add_executable(tensorctl main.c)
target_link_libraries(tensorctl PRIVATE td_cli)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tensorctl PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}"
                                           BUILD_RPATH_USE_ORIGIN ON)
install(TARGETS tensorctl)
