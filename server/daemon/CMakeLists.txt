add_library(td_daemon STATIC
  check.c config_file.c config_tenants.c daemon.c handover.c http.c notify.c options.c plugins.c
  recovery.c reload.c settings.c shm_socket.c tuning.c upkeep.c)
target_link_libraries(td_daemon PUBLIC td_api td_inference td_config td_plugin PkgConfig::OPENSSL
                                PRIVATE PkgConfig::LIBUV)

add_executable(tensord main.c)
target_link_libraries(tensord PRIVATE td_daemon)
install(TARGETS tensord COMPONENT server)
