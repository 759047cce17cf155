add_library(td_rpc STATIC accept.c call.c connections.c credentials.c cutoff.c intake.c listen.c
                          message.c outbox.c pem.c reply.c server.c settings.c tls.c watchdog.c)
target_link_libraries(td_rpc PUBLIC td_observe td_tenant td_wire
                             PRIVATE td_inflate td_grpc PkgConfig::OPENSSL)

include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES td_grpc)
check_symbol_exists(gpr_set_log_function grpc/support/log.h TD_HAVE_GPR_SET_LOG_FUNCTION)
target_sources(td_rpc PRIVATE library_log.c)
target_compile_definitions(td_rpc PRIVATE
  $<$<BOOL:${TD_HAVE_GPR_SET_LOG_FUNCTION}>:TD_HAVE_GPR_SET_LOG_FUNCTION>)
