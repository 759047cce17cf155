# Finds the CUDA runtime and NVRTC, and sets TD_CUDA_MISSING to the reason if it cannot. CMake's own
# module wants nvcc and unversioned libraries, and NVIDIA's Python wheels have neither.
set(TD_CUDA_ROOT "" CACHE PATH "The only place to look for CUDA: a folder with include and lib")

if(TD_CUDA_ROOT)
  set(where PATHS ${TD_CUDA_ROOT} NO_DEFAULT_PATH)
else()
  set(where HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda)
endif()

# Nothing is cached, so a toolkit that is installed or replaced later is noticed.
find_path(TD_CUDA_INCLUDE cuda_runtime_api.h ${where} PATH_SUFFIXES include NO_CACHE)
if(NOT TD_CUDA_INCLUDE)
  set(TD_CUDA_MISSING "no cuda_runtime_api.h was found; set CUDA_HOME or -DTD_CUDA_ROOT")
  return()
endif()

file(STRINGS ${TD_CUDA_INCLUDE}/cuda_runtime_api.h version REGEX "^#define CUDART_VERSION +[0-9]+")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "0${version} / 1000")
math(EXPR minor "0${version} % 1000 / 10")
set(TD_CUDA_VERSION ${major}.${minor})
# The runtime has loaded compiled kernels since 12.8.
if(TD_CUDA_VERSION VERSION_LESS 12.8)
  set(TD_CUDA_MISSING "${TD_CUDA_INCLUDE} has CUDA ${TD_CUDA_VERSION}, and 12.8 or later is needed")
  return()
endif()

foreach(header nvrtc.h crt/host_defines.h)
  if(NOT EXISTS ${TD_CUDA_INCLUDE}/${header})
    set(TD_CUDA_MISSING "${TD_CUDA_INCLUDE} has no ${header}")
    return()
  endif()
endforeach()

# The libraries must belong to those headers.
get_filename_component(root ${TD_CUDA_INCLUDE}/.. ABSOLUTE)
foreach(name cudart nvrtc)
  find_library(td_${name}_path NAMES lib${name}.so.${major} PATHS ${root}
               PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH NO_CACHE)
  if(NOT td_${name}_path)
    set(TD_CUDA_MISSING "${root} has no lib${name}.so.${major}")
    return()
  endif()
  list(APPEND TD_CUDA_LIBRARIES ${td_${name}_path})
endforeach()

# cuDNN is installed apart from the toolkit: among the system's headers, or as a wheel of its own.
find_path(TD_CUDNN_INCLUDE cudnn_graph.h HINTS ${TD_CUDA_INCLUDE} ${root}/../cudnn/include NO_CACHE)
