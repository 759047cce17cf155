add_executable(fusion main.c draw.c)
target_link_libraries(fusion PRIVATE td_cpu td_ref td_harness)

if(TD_SANITIZE)
  add_test(NAME fusion_cpu COMMAND fusion cpu 1 200)
else()
  add_test(NAME fusion_cpu COMMAND fusion cpu 1 2000)
endif()

if(TARGET td_cuda AND NOT TD_SANITIZE AND NOT TD_KERNELS_ONLY)
  add_test(NAME cuda_fusion COMMAND fusion cuda 1 4)
  set_tests_properties(cuda_fusion PROPERTIES
                       ENVIRONMENT TENSORD_CUDA_MODULE=$<TARGET_FILE:tensord_cuda_standin>)
  add_test(NAME gpu_fusion COMMAND fusion cuda 1 40)
  set_tests_properties(gpu_fusion PROPERTIES SKIP_RETURN_CODE 77)
endif()
