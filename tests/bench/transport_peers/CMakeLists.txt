pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc gpr)
add_executable(no_work_server no_work_server.c)
target_link_libraries(no_work_server PRIVATE td_daemon td_proto PkgConfig::GRPC)
