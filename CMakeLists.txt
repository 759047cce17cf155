cmake_minimum_required(VERSION 3.22)
project(tensord VERSION 0.1.0 DESCRIPTION "A tensor compute daemon" LANGUAGES C)

option(TD_TESTS "Build the tests and benchmarks" OFF)
option(TD_KERNELS_ONLY "Build only kernels/, which needs no library but SLEEF" OFF)
option(TD_WERROR "Treat warnings as errors" OFF)
set(TD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# What is installed still finds a gRPC or a CUDA that is not among the system's libraries.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE TD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wvla $<$<BOOL:${TD_WERROR}>:-Werror>)
# Results are exact to the bit, so a multiply and an add never contract. The other two flags let
# loops with comparisons vectorise, and change no value.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)
if(TD_SANITIZE)
  # Optimising instrumented code takes six times as long, so only the busy folders ask for it.
  add_compile_options(-O0 -g1 -fsanitize=${TD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  set(TD_OPTIMISE_BUSY -O1)
  add_link_options(-fsanitize=${TD_SANITIZE})
endif()

# Headers are named from the root: "kernels/base/status.h". Generated ones mirror that in gen/.
set(TD_GENERATED ${PROJECT_BINARY_DIR}/gen)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${TD_GENERATED})

# A folder may use only the folders above it.
add_subdirectory(kernels)
if(NOT TD_KERNELS_ONLY)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client)
  add_subdirectory(deploy)
endif()

if(TD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
