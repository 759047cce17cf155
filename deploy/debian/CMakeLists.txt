# `cpack -G DEB` makes a package of each component. stage.cmake adds what only Debian wants.
set(CPACK_PACKAGE_CONTACT "The tensord project <packages@tensord.invalid>" CACHE STRING
    "The Maintainer field of the Debian packages")
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/stage.cmake)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# CPack would put the project's summary above each package's own.
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "")

# The other arguments are pairs of a CPACK_DEBIAN_<COMPONENT>_PACKAGE_ suffix and its value.
function(td_add_package component name description)
  string(TOUPPER CPACK_DEBIAN_${component} prefix)
  set(CPACK_COMPONENTS_ALL ${CPACK_COMPONENTS_ALL} ${component} PARENT_SCOPE)
  set(${prefix}_PACKAGE_NAME ${name} PARENT_SCOPE)
  set(${prefix}_PACKAGE_SOURCE tensord PARENT_SCOPE)
  set(${prefix}_DESCRIPTION ${description} PARENT_SCOPE)
  while(ARGN)
    list(POP_FRONT ARGN field value)
    set(${prefix}_PACKAGE_${field} ${value} PARENT_SCOPE)
  endwhile()
endfunction()

set(same "(= ${PROJECT_VERSION})")

# The daemon opens libmicrohttpd only for --http, so dpkg-shlibdeps does not see it.
td_add_package(server tensord "tensor compute daemon
Runs tensor ops, fused programs and ONNX models for clients that connect
over gRPC or HTTP. This package has the daemon and its systemd service, and
computes on the CPU."
  SECTION science DEPENDS "adduser, libmicrohttpd12 (>= 0.9.75)"
  RECOMMENDS tensorctl SUGGESTS tensord-cuda)
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/server/)

td_add_package(cli tensorctl "command-line client of the tensord daemon
Runs ops and models on a daemon, stores tensors in it, watches it and
measures it. The daemon may be on another host."
  SECTION science DEPENDS "libtensord0 ${same}")

td_add_package(library libtensord0 "C client library of the tensord daemon
Lets a program run ops and models on a daemon, and keep tensors in it.
This package has the shared library."
  SECTION libs)
file(CONFIGURE OUTPUT shlibs CONTENT "libtensord 0 libtensord0 (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/shlibs
                                               ${CMAKE_CURRENT_BINARY_DIR}/triggers)

td_add_package(dev libtensord-dev "development files for the tensord daemon
The C headers, the pkg-config and CMake files of libtensord, and the
definitions of the daemon's protocols."
  SECTION libdevel DEPENDS "libtensord0 ${same}")

if(TARGET tensord_cuda)
  get_directory_property(cuda DIRECTORY ${PROJECT_SOURCE_DIR}/kernels/cuda DEFINITION TD_CUDA_VERSION)
  get_directory_property(libraries DIRECTORY ${PROJECT_SOURCE_DIR}/kernels/cuda DEFINITION TD_CUDA_LIBRARIES)
  list(TRANSFORM libraries REPLACE "/[^/]*$" "")
  list(APPEND CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${libraries})
  string(REGEX MATCH "^[0-9]+" major ${cuda})
  string(REPLACE . - release ${cuda})
  # These are the names in NVIDIA's repository. CUDA is as often installed in other ways.
  td_add_package(cuda tensord-cuda "CUDA backend of the tensord daemon
Lets the daemon compute on NVIDIA GPUs. It needs NVIDIA's driver, and the
runtime and NVRTC of CUDA ${major}."
    SECTION science DEPENDS "tensord ${same}"
    RECOMMENDS "cuda-cudart-${release}, cuda-nvrtc-${release}"
    SUGGESTS "libcublas-${release}, libcudnn9-cuda-${major}")
  foreach(script postinst postrm)
    configure_file(cuda/reload-units cuda/${script} COPYONLY)
    list(APPEND CPACK_DEBIAN_CUDA_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/cuda/${script})
  endforeach()
endif()

include(CPack)
