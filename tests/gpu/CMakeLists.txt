# cuda_* tests need no GPU. gpu_* tests need one, and report themselves as skipped without it.
if(NOT TARGET td_cuda)
  add_test(NAME cuda COMMAND sh -c "echo 'skipped: the CUDA module was not built'; exit 77")
  set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_subdirectory(standin)

add_library(td_cuda_samples STATIC samples.c)
target_link_libraries(td_cuda_samples PUBLIC td_cuda td_ref td_harness)
add_library(td_cuda_fixture STATIC fixture.c)
target_link_libraries(td_cuda_fixture PUBLIC td_cuda_samples PkgConfig::CMOCKA)

td_add_test(test_cuda_exp td_base)
td_add_test(test_cuda_nvrtc td_cuda_samples td_cuda_libraries td_plugin td_example_plugin)
td_add_test(test_cuda_kernels td_cuda_samples td_standin)
foreach(name cache failures networks streams)
  td_add_test(test_cuda_${name} td_cuda_fixture td_standin)
endforeach()
td_add_test(test_cuda_routines td_conform td_standin)
set_tests_properties(test_cuda_networks PROPERTIES SKIP_RETURN_CODE 77)

# The time goes into compilers, which sanitizers do not see into, so such a build does less.
if(TD_SANITIZE)
  set(sample 30)
  set(architectures 90)
else()
  set(sample 400)
  set(architectures 75,90)
endif()
target_compile_definitions(test_cuda_nvrtc PRIVATE ARCHITECTURES=${architectures})
add_test(NAME cuda_conform COMMAND conform --backend cuda:0 --sample ${sample})
set_tests_properties(cuda_conform PROPERTIES
                     ENVIRONMENT TENSORD_CUDA_MODULE=$<TARGET_FILE:tensord_cuda_standin>)

add_executable(test_gpu_kernels test_cuda_kernels.c)
target_link_libraries(test_gpu_kernels PRIVATE PkgConfig::CMOCKA td_cuda_samples td_cuda_libraries)
add_test(NAME gpu_kernels COMMAND test_gpu_kernels)
add_executable(test_gpu_routines test_cuda_routines.c)
target_link_libraries(test_gpu_routines PRIVATE PkgConfig::CMOCKA td_conform td_cuda td_cuda_libraries)
add_test(NAME gpu_routines COMMAND test_gpu_routines)
add_test(NAME gpu_conform COMMAND conform --backend cuda:0 --sample 1000)
set_tests_properties(gpu_kernels gpu_routines gpu_conform PROPERTIES SKIP_RETURN_CODE 77)

add_library(gpu_runner MODULE bench_runner.c)
target_link_libraries(gpu_runner PRIVATE td_harness)
