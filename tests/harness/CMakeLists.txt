add_library(td_harness STATIC one_op.c)
target_link_libraries(td_harness PUBLIC td_backend)

add_library(puppet_gpu MODULE puppet_gpu.c)
target_link_libraries(puppet_gpu PRIVATE td_ref)
set_target_properties(puppet_gpu PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

if(NOT TD_KERNELS_ONLY)
  add_executable(network_tool network_tool.c network.c)
  target_link_libraries(network_tool PRIVATE td_network)

  pkg_check_modules(PROBE_CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
  add_library(openssl_probe MODULE openssl_probe.c)
  target_link_libraries(openssl_probe PRIVATE PkgConfig::PROBE_CRYPTO)
endif()

# For tests that add its ops without loading a file.
add_library(td_example_plugin OBJECT ${PROJECT_SOURCE_DIR}/deploy/plugin/example.c)
target_include_directories(td_example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/kernels/include)
