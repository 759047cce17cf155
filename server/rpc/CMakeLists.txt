add_library(td_rpc STATIC accept.c call.c intake.c listen.c message.c outbox.c reply.c server.c
                          settings.c)
target_link_libraries(td_rpc PUBLIC td_observe td_wire PRIVATE PkgConfig::GRPC)
