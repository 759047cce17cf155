add_library(td_daemon STATIC config_file.c config_tenants.c daemon.c options.c reload.c
            settings.c shm_socket.c tuning.c)
target_link_libraries(td_daemon PUBLIC td_api td_config PRIVATE PkgConfig::LIBUV)

add_executable(tensord main.c)
target_link_libraries(tensord PRIVATE td_daemon)
install(TARGETS tensord)
