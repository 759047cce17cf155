add_executable(tensord_annotated ${PROJECT_SOURCE_DIR}/server/daemon/main.c handoffs.c)
target_link_libraries(tensord_annotated PRIVATE td_daemon)
td_wrappers_in(handoffs handoffs.c)
td_wrap(tensord_annotated ${handoffs})

# All that tests/fault/soak.py needs of this build.
add_custom_target(races DEPENDS tensord_annotated)
if(TARGET tensord_cuda_standin)
  add_dependencies(races tensord_cuda_standin)
endif()
