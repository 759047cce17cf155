if(NOT TARGET td_cuda)
  add_test(NAME cuda COMMAND sh -c "echo 'skipped: the CUDA module was not built'; exit 77")
  set_tests_properties(cuda PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_subdirectory(standin)
