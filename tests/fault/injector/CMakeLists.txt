td_wrappers_in(system_calls memory.c disk.c)
td_wrappers_in(cache_calls caches.c)

add_executable(tensord_faulty ${PROJECT_SOURCE_DIR}/server/daemon/main.c
               caches.c control.c disk.c ledger.c memory.c)
target_link_libraries(tensord_faulty PRIVATE td_daemon ${CMAKE_DL_LIBS})
set_target_properties(tensord_faulty PROPERTIES ENABLE_EXPORTS ON)
td_wrap(tensord_faulty ${system_calls} ${cache_calls})

if(TARGET td_cuda)
  # In a library of its own, the stand-in's allocations are not taken for the daemon's.
  add_library(standin_alone SHARED)
  target_link_libraries(standin_alone PRIVATE td_standin)
  target_link_libraries(tensord_faulty PRIVATE standin_alone td_cuda_headers)
  target_compile_definitions(tensord_faulty PRIVATE HAS_STANDIN)

  td_add_cuda_module(tensord_cuda_faulty standin_alone)
  target_sources(tensord_cuda_faulty PRIVATE module.c)
  td_wrappers_in(module_calls module.c)
  td_wrap(tensord_cuda_faulty ${system_calls} ${module_calls})
  add_dependencies(tensord_cuda_faulty tensord_faulty)
endif()
