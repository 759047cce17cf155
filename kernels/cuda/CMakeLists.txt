include(find.cmake)
pkg_check_modules(CRYPTO QUIET IMPORTED_TARGET libcrypto)
if(NOT TD_CUDA_MISSING AND NOT CRYPTO_FOUND)
  set(TD_CUDA_MISSING "OpenSSL's libcrypto was not found (libssl-dev)")
endif()
if(TD_CUDA_MISSING)
  message(STATUS "Building without the CUDA module: ${TD_CUDA_MISSING}")
  return()
endif()
message(STATUS "Building the CUDA module with CUDA ${TD_CUDA_VERSION} from ${TD_CUDA_INCLUDE}")

add_library(td_cuda_headers INTERFACE)
target_include_directories(td_cuda_headers SYSTEM INTERFACE ${TD_CUDA_INCLUDE})
add_library(td_cuda_libraries OBJECT libraries/loader.c)
target_link_libraries(td_cuda_libraries PUBLIC td_base td_cuda_headers ${TD_CUDA_LIBRARIES} ${CMAKE_DL_LIBS})

# These two are loaded at run time, so only their headers are needed. cublasLt.h includes
# nv/target, which is in a wheel of its own.
if(EXISTS ${TD_CUDA_INCLUDE}/cublasLt.h AND EXISTS ${TD_CUDA_INCLUDE}/nv/target)
  target_compile_definitions(td_cuda_headers INTERFACE TD_HAS_CUBLASLT)
else()
  message(NOTICE "The CUDA module will use neither cuBLASLt nor cuDNN, so models will be slower: "
                 "${TD_CUDA_INCLUDE} lacks cublasLt.h or nv/target (see docs/gpu.md)")
endif()
if(TD_CUDNN_INCLUDE)
  target_compile_definitions(td_cuda_headers INTERFACE TD_HAS_CUDNN)
  target_include_directories(td_cuda_headers SYSTEM INTERFACE ${TD_CUDNN_INCLUDE})
else()
  message(NOTICE "The CUDA module will not use cuDNN: no cudnn.h of version 9 was found")
endif()

# Whoever links this adds CUDA's libraries, or the tests' stand-in for them.
add_library(td_cuda STATIC compiler.c cuda.c device.c device_pool.c disk_cache.c emit.c
            execute.c kernel_cache.c pass.c pinned_pool.c queue.c replay.c run.c stream.c
            libraries/cublaslt.c libraries/cudnn.c libraries/libraries.c libraries/trial.c
            libraries/way.c routines/index_stages.c routines/network_stages.c routines/stage.c)
target_link_libraries(td_cuda PUBLIC td_fair td_program td_cuda_headers PkgConfig::CRYPTO ${CMAKE_DL_LIBS})
td_embed(td_cuda td_cuda_prelude ../base/portable.h ../base/numeric.h ../ops/philox.h
         ../ops/arithmetic.h
         ../ops/exp.h ../ops/pow.h device/params.h device/functions.h device/coarse.h
         device/access.cuh device/templates.cuh)
td_embed(td_cuda td_cuda_complex_source ../ops/complex_arithmetic.h ../ops/complex_functions.h
         device/complex.cuh)
td_embed(td_cuda td_cuda_common_source routines/params.h routines/common.cuh)
td_embed(td_cuda td_cuda_filter_source routines/move.cuh routines/filter.cuh)
foreach(name attention move order pool product rows)
  td_embed(td_cuda td_cuda_${name}_source routines/${name}.cuh)
endforeach()

function(td_add_cuda_module name runtime)
  add_library(${name} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/module.c)
  target_link_libraries(${name} PRIVATE td_cuda ${runtime})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tensord)
endfunction()

td_add_cuda_module(tensord_cuda td_cuda_libraries)
install(TARGETS tensord_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/tensord COMPONENT cuda)
