add_library(td_rpc STATIC accept.c call.c connections.c credentials.c cutoff.c intake.c listen.c
                          message.c outbox.c pem.c reply.c server.c settings.c tls.c watchdog.c)
target_link_libraries(td_rpc PUBLIC td_observe td_tenant td_wire
                             PRIVATE PkgConfig::GRPC PkgConfig::OPENSSL)
