add_library(td_daemon STATIC daemon.c options.c shm_socket.c tuning.c)
target_link_libraries(td_daemon PUBLIC td_api PRIVATE PkgConfig::LIBUV)

add_executable(tensord main.c)
target_link_libraries(tensord PRIVATE td_daemon)
install(TARGETS tensord)
