add_executable(resident_driver calls.c main.c transfers.c)
target_link_libraries(resident_driver PRIVATE libtensord Threads::Threads)
