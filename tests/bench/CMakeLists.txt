add_subdirectory(kernel_runner)
add_subdirectory(transport_peers)

add_executable(planning planning.c)
target_link_libraries(planning PRIVATE td_daemon)
add_subdirectory(resident_driver)
