add_library(td_fair STATIC fair.c floor.c)
target_link_libraries(td_fair PUBLIC td_base)

add_library(td_backend STATIC bind.c gpu_module.c host_pool.c wait.c)
target_link_libraries(td_backend PUBLIC td_fair td_program ${CMAKE_DL_LIBS})
target_compile_definitions(td_backend PRIVATE TD_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
