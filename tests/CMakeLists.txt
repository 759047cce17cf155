pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Test programs stay out of bin/, one level down so that ../lib is the same folder for them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/testbin)

# Builds NAME.c in the current folder as a cmocka test, linked with the other arguments.
function(td_add_test name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(harness)
add_subdirectory(conform)
add_subdirectory(unit)
add_subdirectory(fusion)
if(TD_KERNELS_ONLY)
  return()
endif()
add_subdirectory(bench)
add_subdirectory(gpu)
add_subdirectory(fault)
if(TD_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID MATCHES Clang)
  add_subdirectory(fuzz)
endif()
